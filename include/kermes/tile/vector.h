/* fp32 on RDNA, whose matrix unit has none. A lane makes 2 by 4 sums of each product of slabs.
 *
 * Two multiply-adds issue as one only if their sums differ in parity and their operands in register
 * bank, and each bank gives one register a cycle. So four neighbouring sums take four different
 * depths, which spreads every operand over all four banks, and empty assembly tells the compiler
 * where to keep the sums. Source: the RDNA3 ISA manual, "Dual Issue VALU". */
#pragma once

#include <kermes/tile/chip.h>

// clang-format off
#define KRM_PIN_PAIR(even, odd) \
    case even: __asm__ volatile("" : "+{v" #even "}"(*x), "+{v" #odd "}"(*y)); break;
#define KRM_PIN_TEN(t) \
    KRM_PIN_PAIR(t##0, t##1) KRM_PIN_PAIR(t##2, t##3) KRM_PIN_PAIR(t##4, t##5) \
    KRM_PIN_PAIR(t##6, t##7) KRM_PIN_PAIR(t##8, t##9)

/* Keeps a wave's sums `index` and `index` + 1 in v2 and up, if they are among its first 128. */
KRM_DEVICE void krm_pin_sums(uint32_t index, float *x, float *y)
{
    switch (2 + index) {
    KRM_PIN_TEN() KRM_PIN_TEN(1) KRM_PIN_TEN(2) KRM_PIN_TEN(3) // NOLINT(bugprone-branch-clone)
    KRM_PIN_TEN(4) KRM_PIN_TEN(5) KRM_PIN_TEN(6) KRM_PIN_TEN(7) KRM_PIN_TEN(8)
    KRM_PIN_TEN(9) KRM_PIN_TEN(10) KRM_PIN_TEN(11) KRM_PIN_TEN(12)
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

/* Round `round`, from 0 to 7, of the product of `count` slabs with one. A round has four values of
 * `across`, which stay in the operand cache. `index` numbers sums[0] among the wave's products, or
 * is KRM_UNPINNED. */
KRM_DEVICE void krm_multiply_round(const krm_slab *own, krm_slab *across, krm_product *sums,
                                   uint32_t count, uint32_t index, uint32_t round)
{
    typedef KRM_VECTOR(float, 4) floats;
    typedef KRM_VECTOR(uint32_t, 16) chunks;
    if (round == 0) {
        chunks all = __builtin_shufflevector(krm_join(across->parts[0], across->parts[1]),
                                             krm_join(across->parts[2], across->parts[3]), 0, 1, 2,
                                             3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        __asm__("" : "+v"(all));
        *across = (krm_slab){{all.lo.lo, all.lo.hi, all.hi.lo, all.hi.hi}};
    }
    KRM_UNROLL
    for (uint32_t pair = 0; pair < 2 * count; pair++) {
        uint32_t i = round % 2 * count + pair / 2, q = pair % 2 * 2, k = round / 2 ^ q;
        floats row = (floats)own[i / 2].parts[i % 2];
        krm_product *sum = &sums[i / 2];
        uint32_t e = i % 2 * 4 + q;
        float x = __builtin_fmaf(row[k], ((floats)across->parts[q])[k], (*sum)[e]);
        float y = __builtin_fmaf(row[k ^ 1], ((floats)across->parts[q + 1])[k ^ 1], (*sum)[e + 1]);
        if (round < 2 && KRM_DUAL_ISSUE)
            krm_pin_sums(8 * index + 4 * i + q, &x, &y);
        __asm__ volatile("" : "+v"(x), "+v"(y)); /* so that the fence holds them */
        (*sum)[e] = x;
        (*sum)[e + 1] = y;
        __builtin_amdgcn_sched_barrier(0);
    }
}
