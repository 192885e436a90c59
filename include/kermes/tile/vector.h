/* fp32 on RDNA, whose matrix unit has none. A lane makes 2 by 4 sums of each product of slabs.
 *
 * Two multiply-adds issue as one only if their sums differ in parity and their operands in register
 * bank. So each two take neighbouring depths into neighbouring sums, and empty assembly tells the
 * compiler where to keep them. Source: the RDNA3 ISA manual, "Dual Issue VALU". */
#pragma once

#include <kermes/tile/chip.h>

// clang-format off
#define KRM_PIN_PAIR(even, odd) \
    case even: __asm__ volatile("" : "+{v" #even "}"(*x), "+{v" #odd "}"(*y)); break;
#define KRM_PIN_TEN(t) \
    KRM_PIN_PAIR(t##0, t##1) KRM_PIN_PAIR(t##2, t##3) KRM_PIN_PAIR(t##4, t##5) \
    KRM_PIN_PAIR(t##6, t##7) KRM_PIN_PAIR(t##8, t##9)

/* Keeps a wave's sums `index` and `index` + 1 in v20 and up, if they are among its first 70. */
KRM_DEVICE void krm_pin_sums(uint32_t index, float *x, float *y)
{
    switch (20 + index) {
    KRM_PIN_TEN(2) KRM_PIN_TEN(3) KRM_PIN_TEN(4) KRM_PIN_TEN(5) // NOLINT(bugprone-branch-clone)
    KRM_PIN_TEN(6) KRM_PIN_TEN(7) KRM_PIN_TEN(8)
    default: break;
    }
}
// clang-format on

#define KRM_UNPINNED 100
#if defined(__GFX11__) || defined(__GFX12__)
#define KRM_DUAL_ISSUE true
#else
#define KRM_DUAL_ISSUE false
#endif

/* Round `round`, from 0 to 7, of the product of `count` slabs with one. A round has two values of
 * `across`, which stay in the operand cache. `index` numbers sums[0] among the wave's products, or
 * is KRM_UNPINNED. */
KRM_DEVICE void krm_multiply_round(const krm_slab *own, krm_slab *across, krm_product *sums,
                                   uint32_t count, uint32_t index, uint32_t round)
{
    typedef KRM_VECTOR(float, 4) floats;
    uint32_t k = round % 4, q = round / 4 * 2;
    if (k == 0) {
        krm_chunk_pair both = krm_join(across->parts[q], across->parts[q + 1]);
        __asm__("" : "+v"(both));
        across->parts[q] = both.lo;
        across->parts[q + 1] = both.hi;
    }
    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * count; i++) {
        floats row = (floats)own[i / 2].parts[i % 2];
        krm_product *sum = &sums[i / 2];
        uint32_t e = i % 2 * 4 + q;
        float x = __builtin_fmaf(row[k], ((floats)across->parts[q])[k], (*sum)[e]);
        float y = __builtin_fmaf(row[k ^ 1], ((floats)across->parts[q + 1])[k ^ 1], (*sum)[e + 1]);
        if (k == 0 && KRM_DUAL_ISSUE)
            krm_pin_sums(8 * index + 4 * i + q, &x, &y);
        __asm__ volatile("" : "+v"(x), "+v"(y)); /* so that the fence holds them */
        (*sum)[e] = x;
        (*sum)[e + 1] = y;
        __builtin_amdgcn_sched_barrier(0);
    }
}
