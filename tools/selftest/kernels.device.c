/* The selftest's kernels: those that its rungs check, and then those that it times. */
#include "tools/selftest/kernels.h"

#include <kermes/tile.h>

KRM_KERNEL(64) empty(void)
{
}

KRM_KERNEL(1024) report_place(uint32_t *out, uint8_t tiny, mixed_arguments mixed, double wide)
{
    uint32_t place = 0, sizes = 0;
    for (int axis = 2; axis >= 0; axis--) {
        place = place * krm_grid_size(axis) * krm_block_size(axis) + krm_global_index(axis);
        sizes = sizes << 8 | krm_grid_size(axis) << 4 | krm_block_size(axis);
    }
    out[place] = place + (sizes << 8) + tiny + mixed.small + (uint32_t)(mixed.large >> 20) +
                 (uint32_t)mixed.real + (uint32_t)wide;
}

/* Each thread sums words that the threads of other waves wrote. */
KRM_KERNEL(STIR_THREADS) sum_shared(uint32_t *out, uint32_t dynamic_words)
{
    KRM_SHARED uint32_t fixed[LDS_STATIC_WORDS];
    KRM_DYNAMIC_SHARED uint32_t dynamic[];
    uint32_t thread = krm_thread_index(0), block = krm_block_index(0), sum = 0;
    for (uint32_t i = thread; i < LDS_STATIC_WORDS; i += STIR_THREADS)
        fixed[i] = i * i + block;
    for (uint32_t i = thread; i < dynamic_words; i += STIR_THREADS)
        dynamic[i] = (LDS_STATIC_WORDS + i) * (LDS_STATIC_WORDS + i) + block;
    krm_barrier();
    for (uint32_t i = STIR_THREADS - 1 - thread; i < LDS_STATIC_WORDS; i += STIR_THREADS)
        sum += fixed[i];
    for (uint32_t i = STIR_THREADS - 1 - thread; i < dynamic_words; i += STIR_THREADS)
        sum += dynamic[i];
    out[krm_global_index(0)] = sum;
}

KRM_KERNEL(STIR_THREADS) use_scratch(uint32_t *out)
{
    out[krm_global_index(0)] = shuffled(krm_global_index(0) * 0x9E3779B1u);
}

KRM_KERNEL(STIR_THREADS)
stir(const uint32_t *restrict from, uint32_t *restrict to, uint32_t blocks, uint32_t step)
{
    uint32_t block = krm_block_index(0), thread = krm_thread_index(0);
    to[block * STIR_THREADS + thread] = stirred(from, blocks, block, thread, step);
}

KRM_KERNEL(1) count_down(uint32_t *left)
{
    --*left;
}

KRM_KERNEL(1) set_grid(uint32_t *grid, uint32_t blocks)
{
    grid[0] = blocks, grid[1] = grid[2] = 1;
}

/* Stays until the host sets `open`, or for so many ticks of the 100 MHz clock. */
KRM_KERNEL(64) gate(uint32_t *open, uint32_t *out, uint64_t ticks)
{
    uint64_t start = __builtin_readsteadycounter();
    while (!__atomic_load_n(open, __ATOMIC_ACQUIRE) &&
           __builtin_readsteadycounter() - start < ticks)
        __builtin_amdgcn_s_sleep(32);
    if (krm_thread_index(0) == 0)
        out[krm_block_index(0)] = krm_block_index(0) + 1;
}

#define WALK(link)                                                 \
    do {                                                           \
        for (uint32_t pass = 0; pass < passes; pass++) {           \
            KRM_UNROLL                                             \
            for (uint32_t i = 0; i < CHAIN_LINKS; i++)             \
                at = (((link) & w.zero) + at + w.stride) & w.mask; \
        }                                                          \
        *out = at;                                                 \
    } while (0)

#define WORD_AT(base) (*(const uint32_t *)((const char *)(base) + at))
#define TIMED(threads, name)                                                                  \
    KRM_KERNEL(threads)                                                                       \
    name([[maybe_unused]] const void *restrict data, uint32_t *restrict out, uint32_t passes, \
         [[maybe_unused]] walk w)

KRM_DEVICE uint32_t opaque_scalar(uint32_t value)
{
    __asm__ volatile("" : "+s"(value));
    return value;
}

/* In a kernel for one thread, LLVM would make every load a scalar one. */
TIMED(64, walk_vector)
{
    uint32_t at = krm_opaque(w.start);
    WALK(WORD_AT(data));
}

TIMED(64, walk_shared)
{
    KRM_SHARED uint32_t words[LDS_STATIC_WORDS];
    uint32_t at = krm_opaque(w.start);
    for (uint32_t i = 0; i <= w.mask; i += w.stride)
        words[i / 4] = i;
    WALK(WORD_AT(words));
}

/* What the walks cost without their loads. */
TIMED(64, walk_vector_idle)
{
    uint32_t at = krm_opaque(w.start);
    WALK(krm_opaque(at));
}

TIMED(1, walk_scalar)
{
    uint32_t at = w.start;
    WALK(WORD_AT(data));
}

TIMED(1, walk_scalar_idle)
{
    uint32_t at = w.start;
    WALK(opaque_scalar(at));
}

TIMED(STIR_THREADS, read_stream)
{
    krm_chunk sum = 0;
    uint32_t at =
        w.start +
        (krm_block_index(0) * passes * CHAIN_LINKS * STIR_THREADS + krm_thread_index(0)) * 16;
    for (uint32_t pass = 0; pass < passes; pass++) {
        KRM_UNROLL
        for (uint32_t i = 0; i < CHAIN_LINKS; i++, at += 16 * STIR_THREADS)
            sum |= *(const krm_chunk *)((const char *)data + (at & w.mask));
    }
    if ((sum.x | sum.y | sum.z | sum.w) & w.zero)
        *out = 0;
}

/* Every chip starts 64 lanes of these in each cycle of a CU. */
TIMED(STIR_THREADS, vector_load)
{
    uint32_t a = w.start, b = a, c = a, d = a;
    for (uint32_t pass = 0; pass < passes; pass++)
        __asm__ volatile(".rept %4\n v_not_b32 %0, %0\n v_not_b32 %1, %1\n v_not_b32 %2, %2\n"
                         "v_not_b32 %3, %3\n .endr"
                         : "+v"(a), "+v"(b), "+v"(c), "+v"(d)
                         : "n"(VECTOR_BURST / 4));
    if ((a | b | c | d) & w.zero)
        *out = 0;
}

/* The operands are random, since power follows the bits that change. It reports how deep each
 * product is. */
TIMED(STIR_THREADS, matrix_load)
{
    krm_slab slabs[2];
    krm_product sums[4] = {};
    uint32_t bits = krm_global_index(0) & ~16u; /* RDNA3 wants a wave's two halves alike */
    KRM_UNROLL
    for (uint32_t i = 0; i < 32; i++) {
        bits = bits * 0x9E3779B1u + 1;
        slabs[i / 16].parts[i / 4 % 4][i % 4] = (bits & 0x87FF87FF) | 0x38003800;
    }
    for (uint32_t pass = 0; pass < passes; pass++) {
        KRM_UNROLL
        for (uint32_t i = 0; i < MATRIX_BURST; i++)
            sums[i % 4] =
                krm_multiply_parts(KRM_ELEMENT_F16, slabs[i % 2], slabs[i / 2 % 2], sums[i % 4]);
    }
    uint32_t kept = (uint32_t)(sums[0] + sums[1] + sums[2] + sums[3])[0] & w.zero;
    if (kept || krm_global_index(0) == 0)
        *out = KRM_SLAB_DEPTH(KRM_ELEMENT_F16);
}
