/* Copies and casts, of rows in order or by index. */
#define EVERY_TYPE true
#include "kernels/layers/tile.h"

KRM_KERNEL(LAYER_MAX_THREADS) convert(layer_arguments arguments)
{
    fetch_arguments(sizeof arguments);
    place to = own_place(&arguments.cut), from = to;
    bool indexed = arguments.tensors[LAYER_INDICES].bytes;
    if (indexed && to.end) {
        from.row = *word_of_row(&arguments, LAYER_INDICES, to.row);
        from.end = from.row < arguments.table_rows ? to.end : 0;
    }
    tile x = load_tile(&arguments, LAYER_X, from);
    if (from.end != to.end)
        x = (tile){};
    if (arguments.tensors[LAYER_OTHER].bytes) {
        tile scale = load_tile(&arguments, LAYER_OTHER, to);
        EACH_RUN(r) x.runs[r] *= scale.runs[r];
    }
    store_tile(&arguments, LAYER_Y, to, x);
}
