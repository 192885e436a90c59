/* Summarises each piece of a row of logits, or gives the argmax of a row that is one piece. */
#include "kernels/layers/logits.h"

KRM_DEVICE bool has_nan(tile x)
{
    bool found = false;
    EACH_ELEMENT(r, i)
    if (i % 2)
        found |= __builtin_isunordered(x.runs[r][i - 1], x.runs[r][i]);
    return found;
}

/* An absent element is -infinity and comes after all that exist, so it never wins. */
KRM_DEVICE uint64_t best_of(tile x, float largest, place at)
{
    bool nan = has_nan(x);
    if (krm_wave_any(nan)) {
        largest = nan ? INFINITY : largest;
        EACH_ELEMENT(r, i) x.runs[r][i] = isnan(x.runs[r][i]) ? INFINITY : nan ? 0 : x.runs[r][i];
    }
    uint32_t first = 0;
    EPILOGUE_EACH(back, TILE_RUNS * LAYER_RUN)
    {
        uint32_t i = TILE_RUNS * LAYER_RUN - 1 - back;
        first = x.runs[i / LAYER_RUN][i % LAYER_RUN] == largest ? i : first;
    }
    return rank_of(nan ? NAN : largest,
                   at.column + first / LAYER_RUN * at.step + first % LAYER_RUN);
}

KRM_KERNEL(LAYER_MAX_THREADS) summary(layer_arguments arguments)
{
    fetch_arguments(sizeof arguments);
    const layer_cut *cut = &arguments.cut;
    place first = own_place(cut);
    layer_summary own = {0, LEAST_PEAK, 0};
    bool weighs = arguments.logits.log2_scale != 0;
#pragma clang loop unroll(disable)
    for (uint32_t pass = 0; pass < cut->passes; pass++) {
        place at = in_pass(first, pass);
        tile x = fill_absent(load_tile(&arguments, LAYER_X, at), at, -INFINITY);
        float largest = largest_of(x, -INFINITY);
        if (weighs) {
            float peak = __builtin_fmaxf(own.peak, largest);
            own.mass = own.mass * weight_of(&arguments, own.peak, peak) +
                       sum_of(weights_of(&arguments, x, peak));
            own.peak = peak;
        }
        own.best = __builtin_elementwise_max(own.best, best_of(x, largest, at));
    }
    layer_summary piece = {.best = group_max(own.best, 0, cut->group)};
    if (weighs) {
        piece.peak = group_max(own.peak, LEAST_PEAK, cut->group);
        piece.mass = group_sum(own.mass * weight_of(&arguments, own.peak, piece.peak), cut->group);
    }
    if (krm_thread_index(0) || !first.end)
        return;
    if (arguments.logits.summaries)
        summaries_of(&arguments, first.row)[first.piece] = piece;
    else
        *word_of_row(&arguments, LAYER_Y, first.row) = index_in(piece.best);
}
