/* Kernels for the runtime's tests. */
#include <kermes/device.h>

#include "tests/runtime/kernels.h"

KRM_KERNEL(1) increment(uint32_t *counter)
{
    ++*counter;
}

KRM_KERNEL(256) add(uint32_t *sum, const uint32_t *a, const uint32_t *b)
{
    uint32_t i = krm_thread_index(0);
    sum[i] = a[i] + b[i];
}

KRM_KERNEL(1) record(uint32_t *log, uint32_t index, uint32_t value)
{
    log[index] = value;
}

KRM_KERNEL(1) nothing(void)
{
}

KRM_KERNEL(1) gate(uint32_t *open)
{
    while (!__atomic_load_n(open, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(8);
}

KRM_KERNEL(1024) where(geometry *out)
{
    geometry mine;
    uint32_t index = 0;
    const uint32_t packet[3] = {__builtin_amdgcn_grid_size_x(), __builtin_amdgcn_grid_size_y(),
                                __builtin_amdgcn_grid_size_z()};
    for (int axis = 2; axis >= 0; axis--) {
        mine.thread[axis] = krm_thread_index(axis);
        mine.block[axis] = krm_block_index(axis);
        mine.block_size[axis] = krm_block_size(axis);
        mine.grid_size[axis] = krm_grid_size(axis);
        mine.packet_threads[axis] = packet[axis];
        index = index * krm_grid_size(axis) * krm_block_size(axis) + krm_global_index(axis);
    }
    out[index] = mine;
}

KRM_KERNEL(1)
echo(echoed *out, uint8_t byte, uint16_t half, double real, bundle bundle, uint32_t last)
{
    out->byte = byte;
    out->half = half;
    out->real = real;
    out->bundle = bundle;
    out->last = last;
}

KRM_DYNAMIC_SHARED uint32_t dynamic_words[];

/* Reverses `count` words through dynamic LDS, adding words that went through static LDS. */
KRM_KERNEL(128) reverse(uint32_t *data, uint32_t count)
{
    KRM_SHARED uint32_t squares[STATIC_SHARED_WORDS];
    uint32_t thread = krm_thread_index(0);
    if (thread < STATIC_SHARED_WORDS)
        squares[thread] = thread * thread;
    for (uint32_t i = thread; i < count; i += 128)
        dynamic_words[i] = data[i];
    krm_barrier();
    for (uint32_t i = thread; i < count; i += 128)
        data[i] = dynamic_words[count - 1 - i] + squares[i % STATIC_SHARED_WORDS];
}

#define PRIVATE_ARRAY_KERNEL(words)               \
    KRM_KERNEL(64) private_##words(uint32_t *out) \
    {                                             \
        volatile uint32_t mine[words];            \
        uint32_t thread = krm_global_index(0);    \
        for (uint32_t i = 0; i < (words); i++)    \
            mine[i] = thread * 1000 + i;          \
        krm_barrier();                            \
        out[thread] = mine[thread % (words)];     \
    }
PRIVATE_ARRAY_KERNEL(20)
PRIVATE_ARRAY_KERNEL(300)

/* Constants, data, zeroed data, pointers in data and a call: each kind of relocation. */
#define EXPORTED [[gnu::visibility("default")]]
static const uint32_t primes[] = {2, 3, 5, 7, 11, 13};
EXPORTED uint32_t exported[4] = {100, 200, 300, 400};
static uint32_t hidden[2] = {1000, 2000};
EXPORTED KRM_GLOBAL uint32_t *pointers[2] = {(KRM_GLOBAL uint32_t *)&exported[2],
                                             (KRM_GLOBAL uint32_t *)&hidden[1]};
EXPORTED alignas(4096) uint32_t zeroed[3000];

[[gnu::noinline]] static uint32_t prime(uint32_t index)
{
    return primes[index];
}

KRM_KERNEL(1) globals(uint32_t *out, uint32_t index)
{
    out[0] = prime(index);
    out[1] = exported[index];
    out[2] = *pointers[0] + *pointers[1];
    out[3] = zeroed[2999]++;
    uintptr_t address = (uintptr_t)zeroed;
    __asm__("" : "+v"(address)); /* or the compiler would assume the alignment */
    out[4] = address % 4096;
}

[[gnu::noinline]] static uint32_t fibonacci(uint32_t n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KRM_KERNEL(1) recursive(uint32_t *out)
{
    *out = fibonacci(*out);
}
