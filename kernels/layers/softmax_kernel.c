/* Softmax. A group takes a whole row, or else one tile of a row that has been summarised. */
#include "kernels/layers/logits.h"

typedef struct totals {
    float peak, mass;
} totals;

/* This thread's share of them. */
KRM_DEVICE totals add_summaries(const layer_arguments *arguments, uint32_t row)
{
    totals sum = {LEAST_PEAK, 0};
    const KRM_GLOBAL layer_summary *summaries = summaries_of(arguments, row);
    for (uint32_t i = krm_thread_index(0); i < arguments->logits.summary_count;
         i += arguments->cut.group) {
        float peak = __builtin_fmaxf(sum.peak, summaries[i].peak);
        sum = (totals){peak, sum.mass * weight_of(arguments, sum.peak, peak) +
                                 summaries[i].mass * weight_of(arguments, summaries[i].peak, peak)};
    }
    return sum;
}

KRM_KERNEL(LAYER_MAX_THREADS) softmax(layer_arguments arguments)
{
    fetch_arguments(sizeof arguments);
    const layer_cut *cut = &arguments.cut;
    place first = own_place(cut);
    totals own = {LEAST_PEAK, 0}, row = {};
#pragma clang loop unroll(disable)
    for (uint32_t step = 0; step < 2 * cut->passes - 1; step++) {
        place at = in_step(first, step, cut->passes);
        tile x = fill_absent(load_tile(&arguments, LAYER_X, at), at, -INFINITY);
        float peak = step < cut->passes ? largest_of(x, own.peak) : own.peak;
        tile y = weights_of(&arguments, x, peak);
        if (step < cut->passes)
            own = (totals){peak, own.mass * weight_of(&arguments, own.peak, peak) + sum_of(y)};
        if (step + 1 < cut->passes)
            continue;
        if (step + 1 == cut->passes) {
            uint32_t group = choice(cut->group);
            totals share = arguments.logits.summaries ? add_summaries(&arguments, at.row) : own;
            row.peak = group_max(share.peak, LEAST_PEAK, group);
            row.mass = group_sum(share.mass * weight_of(&arguments, share.peak, row.peak), group);
            row.mass = row.mass == 0 ? 1 : row.mass; /* all are -infinity */
        }
        if (arguments.logits.scale != 0) {
            float offset = krm_fast_log(row.mass);
            EACH_RUN(r) y.runs[r] = (x.runs[r] - row.peak) * arguments.logits.scale - offset;
        } else {
            float factor = weight_of(&arguments, peak, row.peak) / row.mass;
            EACH_RUN(r) y.runs[r] *= factor;
        }
        store_tile(&arguments, LAYER_Y, at, y);
    }
}
