/* Adds up the parts of a GEMM's split tiles, always in the same order, and finishes them. */
#include "kernels/gemm/tiling.h"

KRM_KERNEL(GEMM_REDUCE_THREADS) gemm_reduce(gemm_reduce_arguments arguments)
{
    gemm_tiling tiling = arguments.tiling;
    uint32_t shift = arguments.m_shift + arguments.n_shift;
    uint32_t first = krm_block_index(0) * GEMM_REDUCE_ELEMENTS;
    uint32_t tile = tiling.whole + (first >> shift);
    uint32_t within = first % (1u << shift) + krm_thread_index(0) * EPILOGUE_RUN;
    position corner = tile_position(tiling, tile);
    epilogue_place at = {{krm_block_index(2), krm_block_index(1)},
                         (corner.m << arguments.m_shift) + (within >> arguments.n_shift),
                         (corner.n << arguments.n_shift) + within % (1u << arguments.n_shift)};
    if (at.m >= arguments.epilogue.m || at.n >= arguments.epilogue.n)
        return;

    epilogue_run sum;
    add_partials(partials_of(tiling, tile, 1u << shift), within, 0, 1, 4, arguments.integers, &sum);
    if (arguments.integers)
        sum = run_of_integers(&arguments.epilogue, sum);
    finish_run(&arguments.epilogue, at, sum);
}
