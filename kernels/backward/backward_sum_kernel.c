/* Adds up the parts of dV or dK, where several blocks have shared one key head's query heads. */
#include "kernels/backward/rows.h"

typedef KRM_VECTOR(float, 8) eight_floats __attribute__((aligned(16)));

KRM_KERNEL(BACKWARD_ROW_THREADS) backward_sum(backward_sum_arguments a)
{
    row_share share = share_of(a.rows), part = share;
    attention_tensor parts = krm_block_index(1) ? a.parts[1] : a.parts[0];
    attention_tensor sums = krm_block_index(1) ? a.sums[1] : a.sums[0];
    attention_range rows = {0, a.rows.rows};
    if (a.batch.key_starts)
        rows = (attention_range){attention_start(a.batch.key_starts, 0, rows.end),
                                 attention_start(a.batch.key_starts, a.batch.sequences, rows.end)};
    if (share.column >= a.rows.head_size)
        return;
    eight_floats totals[BACKWARD_ROWS_PER_LANE] = {};
    for (part.head = share.head * a.count; part.head < (share.head + 1) * a.count; part.head++) {
        KRM_UNROLL
        for (uint32_t i = 0; i < BACKWARD_ROWS_PER_LANE; i++) {
            uint32_t row = krm_min(share.first + i * share.step, a.rows.rows - 1);
            totals[i] += *(KRM_GLOBAL eight_floats *)(float_at(parts, part, row) + share.column);
        }
    }
    KRM_UNROLL
    for (uint32_t i = 0; i < BACKWARD_ROWS_PER_LANE; i++) {
        uint32_t row = share.first + i * share.step;
        krm_run total = KRM_BITS_AS(krm_run, totals[i]);
        if (row >= rows.first && row < rows.end)
            *chunk_at(sums, share, row) = a.rows.is_bf16 ? krm_narrow_run(KRM_ELEMENT_BF16, total)
                                                         : krm_narrow_run(KRM_ELEMENT_F16, total);
    }
}
