/* Works out the two numbers that the main kernel needs of each query. */
#include "kernels/backward/rows.h"

KRM_DEVICE float dot(krm_element type, krm_chunk x, krm_chunk y)
{
    float sum = 0;
    KRM_UNROLL
    for (uint32_t e = 0; e < 8; e++)
        sum = __builtin_fmaf(krm_widen_element(type, x, e), krm_widen_element(type, y, e), sum);
    return sum;
}

KRM_KERNEL(BACKWARD_ROW_THREADS) backward_delta(backward_delta_arguments a)
{
    row_share share = share_of(a.rows);
    bool has_column = share.column < a.rows.head_size, leads = share.column == 0;
    share.column = has_column ? share.column : 0;
    krm_chunk o[BACKWARD_ROWS_PER_LANE], d_o[BACKWARD_ROWS_PER_LANE];
    float log_sum_exp[BACKWARD_ROWS_PER_LANE], delta[BACKWARD_ROWS_PER_LANE];
    KRM_UNROLL
    for (uint32_t i = 0; i < BACKWARD_ROWS_PER_LANE; i++) {
        uint32_t row = krm_min(share.first + i * share.step, a.rows.rows - 1);
        o[i] = *chunk_at(a.o, share, row);
        d_o[i] = *chunk_at(a.d_o, share, row);
        log_sum_exp[i] = *float_at(a.log_sum_exp, share, row);
    }
    krm_schedule_fence();
    KRM_UNROLL
    for (uint32_t i = 0; i < BACKWARD_ROWS_PER_LANE; i++) {
        float sum = a.rows.is_bf16 ? dot(KRM_ELEMENT_BF16, o[i], d_o[i])
                                   : dot(KRM_ELEMENT_F16, o[i], d_o[i]);
        delta[i] = has_column ? sum : 0;
    }
    for (uint32_t bit = 0; bit < a.rows.lane_shift; bit++) {
        KRM_UNROLL
        for (uint32_t i = 0; i < BACKWARD_ROWS_PER_LANE; i++)
            delta[i] += krm_shuffle_xor(delta[i], 1u << bit);
    }
    KRM_UNROLL
    for (uint32_t i = 0; i < BACKWARD_ROWS_PER_LANE; i++) {
        uint32_t row = share.first + i * share.step;
        if (!leads || row >= a.rows.rows)
            continue;
        /* A query that sees no key gives every key a weight of zero. */
        *float_at(a.statistics[0], share, row) =
            log_sum_exp[i] == ATTENTION_HIDDEN ? ATTENTION_HIDDEN : -log_sum_exp[i] * a.factor;
        *float_at(a.statistics[1], share, row) = -delta[i];
    }
}
