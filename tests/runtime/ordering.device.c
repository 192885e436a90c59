/* Kernels for the tests of barriers and graphs. None says `restrict`. */
#include "tests/runtime/ordering.h"

#include <kermes/device.h>

KRM_DEVICE void mix_words(uint32_t *out, const uint32_t *a, const uint32_t *b, uint32_t count,
                          uint32_t salt)
{
    for (uint32_t i = krm_global_index(0); i < count; i += krm_grid_size(0) * MIX_THREADS)
        out[i] = mixed(a[i], b[i], salt);
}

/* These three take the same bytes, and do the same. */
KRM_KERNEL(MIX_THREADS) mix(uint32_t *out, uint32_t *a, uint32_t *b, uint32_t count, uint32_t salt)
{
    mix_words(out, a, b, count, salt);
}

KRM_KERNEL(MIX_THREADS) mix_structure(mix_operands operands)
{
    mix_words(operands.out, operands.a, operands.b, operands.count, operands.salt);
}

KRM_KERNEL(MIX_THREADS)
mix_unknown(uintptr_t out, uintptr_t a, uintptr_t b, uint32_t count, uint32_t salt)
{
    mix_words((uint32_t *)out, (const uint32_t *)a, (const uint32_t *)b, count, salt);
}

/* It reads only the first word of `b`, through the scalar cache, and spills. */
KRM_KERNEL(MIX_THREADS)
mix_first(uint32_t *out, uint32_t *a, uint32_t *b, uint32_t count, uint32_t salt)
{
    volatile uint32_t kept[8];
    kept[salt % 8] = *b;
    for (uint32_t i = krm_thread_index(0); i < count && !krm_block_index(0); i += MIX_THREADS)
        out[i] = mixed(a[i], kept[salt % 8], salt);
}

KRM_KERNEL(1) put(uint32_t *word, uint32_t value)
{
    *word = value;
}

KRM_KERNEL(1) put_before(uint32_t *end, uint32_t value)
{
    end[-1] = value;
}

KRM_KERNEL(1) step(uint32_t *word, uint32_t by)
{
    *word += by;
}

/* On some chips the checker cannot tell a release store from a plain one. */
KRM_DEVICE void raise_flag(uint32_t *flag, uint32_t value)
{
    (void)__atomic_exchange_n(flag, value, __ATOMIC_SEQ_CST);
}

KRM_KERNEL(1) raise(uint32_t *flag, uint32_t value)
{
    raise_flag(flag, value);
}

KRM_KERNEL(1) put_and_raise(uint32_t *word, uint32_t value, uint32_t *flag)
{
    *word = value;
    raise_flag(flag, 1);
}

KRM_KERNEL(1) locate_arguments(uint64_t *out)
{
    *out = (uint64_t)__builtin_amdgcn_kernarg_segment_ptr();
}

/* Each block adds to a total what its place and the grid make of it. */
KRM_KERNEL(2) count_blocks(uint32_t *total)
{
    uint32_t grid = krm_grid_size(0) | krm_grid_size(1) << 4 | krm_grid_size(2) << 8;
    __scoped_atomic_fetch_add(total, grid, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

[[gnu::visibility("default")]] uint32_t left, right;

KRM_KERNEL(1) step_left(void)
{
    left++;
}

KRM_KERNEL(1) step_right(void)
{
    right++;
}
