/* Copies X, which is contiguous from row to row, into Y, which is contiguous along its rows. A
 * thread turns a square of whole runs over in its registers. The cut's rows count those squares. */
#include "kernels/layers/tile.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TRANSPOSE(name, element)                                                              \
    do {                                                                                      \
        const KRM_GLOBAL element *from = (KRM_GLOBAL element *)x.data + offset_in(x, corner); \
        KRM_GLOBAL element *to = (KRM_GLOBAL element *)y.data + offset_in(y, corner);         \
        EPILOGUE_VECTOR(element) columns[LAYER_RUN], row;                                     \
        EPILOGUE_EACH(j, LAYER_RUN)                                                           \
        columns[j] = (EPILOGUE_VECTOR(element)) *                                             \
                     (KRM_GLOBAL unaligned_##name *)(from + j * x.inner_stride);              \
        EPILOGUE_EACH(i, LAYER_RUN)                                                           \
        {                                                                                     \
            EPILOGUE_EACH(j, LAYER_RUN) row[j] = columns[j][i];                               \
            *(KRM_GLOBAL unaligned_##name *)(to + i * y.row_stride) = (packed_##name)row;     \
        }                                                                                     \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

KRM_KERNEL(TRANSPOSE_GROUP *TRANSPOSE_GROUP) transpose(layer_arguments arguments)
{
    fetch_arguments(sizeof arguments);
    const layer_cut *cut = &arguments.cut;
    place at = own_place(cut);
    if (!at.end)
        return;
    /* Blocks go down diagonals, so that neither side keeps to a few memory channels. */
    at = place_in(cut, at.row, (at.piece + at.row / TRANSPOSE_GROUP) % cut->pieces,
                  krm_thread_index(0), cut->group);
    if (!has_run(at, 0))
        return;
    gemm_matrix x = arguments.tensors[LAYER_X].matrix, y = arguments.tensors[LAYER_Y].matrix;
    epilogue_place corner = element_at(at.row * LAYER_RUN, at.column);
    if (arguments.tensors[LAYER_X].bytes == 1)
        TRANSPOSE(octets, uint8_t);
    else if (arguments.tensors[LAYER_X].bytes == 2)
        TRANSPOSE(halves, uint16_t);
    else
        TRANSPOSE(words, uint32_t);
}
