/* The kernels that hip_client.c launches through AMD's HIP. */
#include <kermes/device.h>

KRM_KERNEL(256)
multiply_add(float *out, const float *a, const float *b, float scale, uint32_t count)
{
    uint32_t i = krm_global_index(0);
    if (i < count)
        out[i] = a[i] * scale + b[i];
}

/* One step of a recurrence, so that any two steps out of order change the result. */
KRM_KERNEL(256) step(uint32_t *values, uint32_t addend)
{
    uint32_t i = krm_global_index(0);
    values[i] = values[i] * 3 + addend;
}

KRM_KERNEL(256) sum(uint32_t *total, const uint32_t *values)
{
    KRM_DYNAMIC_SHARED uint32_t partial[];
    uint32_t thread = krm_thread_index(0);
    partial[thread] = values[krm_global_index(0)];
    for (uint32_t half = krm_block_size(0) / 2; half; half /= 2) {
        krm_barrier();
        if (thread < half)
            partial[thread] += partial[thread + half];
    }
    if (thread == 0)
        __scoped_atomic_fetch_add(total, partial[0], __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}

KRM_KERNEL(256) transpose(uint32_t *out, const uint32_t *in, uint32_t rows, uint32_t columns)
{
    KRM_SHARED uint32_t tile[16][17];
    uint32_t x = krm_thread_index(0), y = krm_thread_index(1);
    uint32_t row = krm_block_index(1) * 16, column = krm_block_index(0) * 16;
    tile[y][x] = in[(row + y) * columns + column + x];
    krm_barrier();
    out[(column + y) * rows + row + x] = tile[x][y];
}

/* The array is too large for registers, and so lives in scratch. */
KRM_KERNEL(256) permute(uint32_t *values)
{
    volatile uint32_t table[301];
    uint32_t i = krm_global_index(0);
    for (uint32_t j = 0; j < 301; j++)
        table[j] = i + j * j;
    values[i] = table[values[i] % 301];
}

[[gnu::visibility("protected")]] uint32_t counter = 5;

KRM_KERNEL(256) count(uint32_t amount)
{
    __scoped_atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
}
