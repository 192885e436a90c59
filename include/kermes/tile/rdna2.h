/* RDNA2, which has no matrix unit: dot products in wave32. A lane holds a whole row of each
 * operand, and DPP brings it the eight rows of `across` that it needs from its neighbours.
 * Source: the RDNA2 ISA manual, "Data Parallel Processing" and "Buffer Resource". */
#pragma once

#define KRM_WAVE 32
#define KRM_LANE_DEPTH 16
#define KRM_RAW_BUFFER 0x31014000 /* OOB_SELECT 3, RESOURCE_LEVEL 1 and a valid format */
#include <kermes/tile/fragment.h>

/* The first eight lanes of each half-wave hold the rows that it has results for. */
KRM_DEVICE uint32_t krm_across_row(void)
{
    return krm_product_start() + krm_thread_index(0) % 8;
}

/* Adds to sum e the product of this lane's `mine` and the `theirs` of its half-wave's lane e. */
#define KRM_TERM(e) " %" #e ", %[shared], %[own] row_share:" #e "\n"
// clang-format off
#define KRM_ADD_PRODUCTS(op, sums, mine, theirs)                                                 \
    __asm__ volatile(op KRM_TERM(0) op KRM_TERM(1) op KRM_TERM(2) op KRM_TERM(3)                 \
                     op KRM_TERM(4) op KRM_TERM(5) op KRM_TERM(6) op KRM_TERM(7)                 \
                     : "+&v"((sums)[0]), "+&v"((sums)[1]), "+&v"((sums)[2]), "+&v"((sums)[3]),   \
                       "+&v"((sums)[4]), "+&v"((sums)[5]), "+&v"((sums)[6]), "+&v"((sums)[7])    \
                     : [own] "v"(mine), [shared] "v"(theirs))
// clang-format on

/* Assembly keeps each shared or widened value beside its use. Given builtins, the compiler may
 * hold them all for the next multiplication, and they outnumber the registers. It is volatile so
 * that it stays where every lane is active. */
KRM_DEVICE void krm_multiply_pair(krm_element type, uint32_t own, uint32_t across, float sums[8])
{
    if (type == KRM_ELEMENT_F16) {
        KRM_ADD_PRODUCTS("v_dot2c_f32_f16", sums, own, across);
        return;
    }
    if (type == KRM_ELEMENT_I8) {
        KRM_ADD_PRODUCTS("v_dot4c_i32_i8", sums, own, across);
        return;
    }
    /* There is no dot product for bf16, which is the upper half of an fp32. */
    float wide[4];
    __asm__ volatile("v_lshlrev_b32 %0, 16, %[across]\n"
                     "v_lshlrev_b32 %1, 16, %[own]\n"
                     "v_and_b32 %2, 0xFFFF0000, %[across]\n"
                     "v_and_b32 %3, 0xFFFF0000, %[own]\n"
                     : "=&v"(wide[0]), "=&v"(wide[1]), "=&v"(wide[2]), "=&v"(wide[3])
                     : [own] "v"(own), [across] "v"(across));
    KRM_ADD_PRODUCTS("v_fmac_f32", sums, wide[1], wide[0]);
    KRM_ADD_PRODUCTS("v_fmac_f32", sums, wide[3], wide[2]);
}

KRM_DEVICE krm_product krm_multiply(krm_element type, krm_fragment own, krm_fragment across,
                                    krm_product sum)
{
    float s[8] = {sum[0], sum[1], sum[2], sum[3], sum[4], sum[5], sum[6], sum[7]};
    KRM_UNROLL
    for (uint32_t pair = 0; pair < 8; pair++)
        krm_multiply_pair(type, own[pair], across[pair], s);
    return (krm_product){s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]};
}

#define KRM_SLAB_PARTS(type) 2

KRM_DEVICE krm_product krm_multiply_parts(krm_element type, krm_slab own, krm_slab across,
                                          krm_product sum)
{
    return krm_multiply(type, krm_join(own.parts[0], own.parts[1]),
                        krm_join(across.parts[0], across.parts[1]), sum);
}
