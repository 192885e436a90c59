#include <kermes/device.h>

#include "print_cases.h"

KRM_KERNEL(1) formats(int n)
{
    PRINT_CASES(printf, n);
}

KRM_KERNEL(1) format_from(const char *format, const char *text)
{
    printf(format, text, text, text);
}

KRM_KERNEL(256) lines(int count, const char *padding, uint32_t *dropped)
{
    for (int i = 0; i < count; i++)
        if (printf("%u %d%s\n", krm_global_index(0), i, padding) < 0)
            krm_atomic_add(dropped, 1);
}

KRM_KERNEL(1) print_then_wait(uint32_t *gate)
{
    printf("waiting\n");
    while (!__scoped_atomic_load_n(gate, __ATOMIC_RELAXED, KRM_SCOPE_SYSTEM)) {
    }
}

/* The failing thread's block has a barrier ahead, and its store must not happen. */
KRM_KERNEL(256) fails(uint32_t limit, uint32_t *reached)
{
    uint32_t i = krm_global_index(0);
    if (i == limit)
        printf("about to fail\n");
#line 1000 "a folder/kernel.c"
    assert(i % 1000 < limit);
    krm_barrier();
    reached[i] = 1;
}

/* Another wave waits for the one that fails, and the host then ends the wait. */
KRM_KERNEL(128) strands(uint32_t *gate)
{
    assert(krm_thread_index(0) != 0);
    while (!__scoped_atomic_load_n(gate, __ATOMIC_RELAXED, KRM_SCOPE_SYSTEM)) {
    }
}
