/* RMSNorm and LayerNorm. A group takes a whole row. */
#include "kernels/layers/tile.h"

typedef struct moments {
    float count, mean, squares; /* the squares are of differences from the mean */
} moments;

KRM_DEVICE tile load_sum(const layer_arguments *arguments, place at)
{
    tile x = load_tile(arguments, LAYER_X, at);
    if (arguments->tensors[LAYER_OTHER].bytes) {
        tile residual = load_tile(arguments, LAYER_OTHER, at);
        EACH_RUN(r) x.runs[r] += residual.runs[r];
    }
    return x;
}

KRM_DEVICE float sum_of_squares(tile x)
{
    epilogue_run squares = {};
    EACH_RUN(r) squares += x.runs[r] * x.runs[r];
    return sum_of_run(squares);
}

/* Differences are taken before they are squared, so a large mean costs no precision. Source: Chan,
 * Golub and LeVeque's pairwise update. */
KRM_DEVICE moments add_centred(moments before, tile x, place at)
{
    uint32_t elements = 0;
    EACH_RUN(r) elements += count_in(at, r);
    float count = (float)elements, mean = sum_of(x) / (elements ? count : 1);
    EACH_RUN(r) x.runs[r] -= mean;
    float squares = sum_of_squares(fill_absent(x, at, 0));
    float share = elements ? count / (before.count + count) : 0, shift = mean - before.mean;
    return (moments){before.count + count, before.mean + shift * share,
                     before.squares + squares + shift * before.count * share * shift};
}

KRM_KERNEL(LAYER_MAX_THREADS) norm(layer_arguments arguments)
{
    fetch_arguments(sizeof arguments);
    const layer_cut *cut = &arguments.cut;
    place first = own_place(cut);
    moments own = {};
    float mean = 0, scale = 0;
#pragma clang loop unroll(disable)
    for (uint32_t step = 0; step < 2 * cut->passes - 1; step++) {
        place at = in_step(first, step, cut->passes);
        tile x = load_sum(&arguments, at);
        if (step < cut->passes) {
            x = fill_absent(x, at, 0);
            if (choice(arguments.norm.centred))
                own = add_centred(own, x, at);
            else
                own.squares += sum_of_squares(x);
        }
        if (step + 1 < cut->passes)
            continue;
        if (step + 1 == cut->passes) {
            uint32_t group = choice(cut->group);
            if (choice(arguments.norm.centred)) {
                mean = group_sum(own.count * own.mean, group) / (float)cut->columns;
                own.squares += own.count * (own.mean - mean) * (own.mean - mean);
            }
            float variance = group_sum(own.squares, group) / (float)cut->columns;
            scale = krm_rsqrtf(variance + arguments.norm.epsilon);
        }
        if (tensor_of(&arguments, LAYER_SUM).bytes)
            store_tile(&arguments, LAYER_SUM, at, x);
        EACH_RUN(r) x.runs[r] = (x.runs[r] - mean) * scale;
#pragma clang loop unroll(disable)
        for (layer_role role = LAYER_WEIGHT; role <= LAYER_BIAS; role++) {
            if (!tensor_of(&arguments, role).bytes)
                continue;
            tile term = load_tile(&arguments, role, at);
            if (role == LAYER_WEIGHT)
                EACH_RUN(r) x.runs[r] *= term.runs[r];
            else
                EACH_RUN(r) x.runs[r] += term.runs[r];
        }
        store_tile(&arguments, LAYER_Y, at, x);
    }
}
