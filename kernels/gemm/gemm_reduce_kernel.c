/* Adds up the parts of a GEMM's split tiles, always in the same order, and finishes them. */
#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/tiling.h"

constexpr uint32_t AT_ONCE = 4;

KRM_KERNEL(GEMM_REDUCE_THREADS) gemm_reduce(gemm_reduce_arguments arguments)
{
    typedef epilogue_words aligned_words __attribute__((aligned(16)));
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

    const KRM_GLOBAL float *from = partials_of(tiling, tile, 0, 1u << shift) + within;
    epilogue_run sum = {};
    for (uint32_t part = 0; part < tiling.parts; part += AT_ONCE) {
        epilogue_words loaded[AT_ONCE];
        EPILOGUE_EACH(i, AT_ONCE)
        {
            loaded[i] =
                *(const KRM_GLOBAL aligned_words *)(from +
                                                    (krm_min(part + i, tiling.parts - 1) << shift));
        }
        EPILOGUE_EACH(i, AT_ONCE)
        {
            epilogue_words bits = loaded[i] & (part + i < tiling.parts ? ~0u : 0);
            sum = arguments.integers ? (epilogue_run)((epilogue_words)sum + bits)
                                     : sum + (epilogue_run)bits;
        }
    }
    if (arguments.integers)
        sum = run_of_integers(&arguments.epilogue, sum);
    finish_run(&arguments.epilogue, at, sum, EPILOGUE_RUN);
}
