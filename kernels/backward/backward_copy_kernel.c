/* Copies a tensor whose layout the other kernels do not take into one that they do, or back. */
#include "kernels/backward/rows.h"

KRM_KERNEL(BACKWARD_ROW_THREADS) backward_copy(backward_copy_arguments a)
{
    row_share share = share_of(a.rows);
    uint32_t lanes = 1u << a.rows.lane_shift, first_column = share.column / 8;
#pragma clang loop unroll(disable)
    for (uint32_t i = 0; i < BACKWARD_ROWS_PER_LANE; i++) {
        uint32_t row = share.first + i * share.step;
        if (row >= a.rows.rows)
            return;
        auto from = (const KRM_GLOBAL uint16_t *)row_at(a.from, share.batch, share.head, row);
        auto to = (KRM_GLOBAL uint16_t *)row_at(a.to, share.batch, share.head, row);
        uint16_t values[8];
        KRM_UNROLL
        for (uint32_t e = 0; e < 8; e++)
            values[e] =
                from[krm_min(first_column + e * lanes, a.from_size - 1) * a.from.inner_stride];
        KRM_UNROLL
        for (uint32_t e = 0; e < 8; e++) {
            uint32_t column = first_column + e * lanes;
            if (column < a.rows.head_size)
                to[column * a.to.inner_stride] = column < a.from_size ? values[e] : 0;
        }
    }
}
