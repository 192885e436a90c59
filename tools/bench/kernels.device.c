#include <kermes/device.h>

KRM_KERNEL(64) three(float *sum, const float *a, const float *b)
{
    uint32_t i = krm_block_index(0) * 64 + krm_thread_index(0);
    sum[i] = a[i] + b[i];
}

/* Unlike `three` in its code, block size, registers and shared memory. */
KRM_KERNEL(128) other(float *out, const float *a, const float *b)
{
    KRM_SHARED float sums[128];
    uint32_t lane = krm_thread_index(0), i = krm_block_index(0) * 128 + lane;
    sums[lane] = a[i] + b[i];
    krm_barrier_shared();
    out[i] = sums[127 - lane];
}

/* Asking for the block's size brings in the hidden arguments. */
KRM_KERNEL(64)
twelve(float *sum, const float *a, const float *b, const float *c, const float *d, const float *e,
       float u, float v, float w, float x, float y, float z)
{
    uint32_t i = krm_global_index(0);
    sum[i] = a[i] * u + b[i] * v + c[i] * w + d[i] * x + e[i] * y + z;
}

KRM_KERNEL(1) gate(uint32_t *open)
{
    while (!__atomic_load_n(open, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(8);
}
