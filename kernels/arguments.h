/* A kernel's arguments start in no cache, and the compiler loads each where it is first used. So a
 * short kernel can spend most of its time on their misses, one after another. */
#pragma once

#include <kermes/device.h>

/* Waits for all of their lines at once, up to eight. */
KRM_DEVICE void fetch_arguments(uint32_t bytes)
{
    const uint32_t line = 64;
    const __attribute__((address_space(4))) uint32_t *words =
        __builtin_amdgcn_kernarg_segment_ptr();
    uint32_t __attribute__((ext_vector_type(8))) firsts = {};
#pragma clang loop unroll(full)
    for (uint32_t i = 0; i < 8 && i * line < bytes; i++)
        firsts[i] = words[i * line / sizeof *words];
    __asm__ volatile("" : : "s"(firsts));
}
