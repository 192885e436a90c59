/* Kernels for test_formats.c. Each thread works on its own words of `data`. */
#include <kermes/device.h>

#define THREAD krm_thread_index(0)
#define CASE(name) KRM_KERNEL(128) name(uint32_t *data, [[maybe_unused]] uint32_t n)
#define VECTOR(type, count) type __attribute__((ext_vector_type(count)))
#define BITS(value) __builtin_bit_cast(uint32_t, value)

/* Four rows: two of inputs, then their sum and their product in fp32, under MODE's low byte `n`. */
CASE(modes)
{
    float a = ((float *)data)[THREAD], b = ((float *)data)[128 + THREAD], sum, product;
    __asm__ volatile("s_setreg_b32 hwreg(HW_REG_MODE, 0, 8), %4\ns_nop 3\n"
                     "v_add_f32 %0, %2, %3\nv_mul_f32 %1, %2, %3\n"
                     : "=&v"(sum), "=&v"(product)
                     : "v"(a), "v"(b), "s"(n));
    data[256 + THREAD] = BITS(sum);
    data[384 + THREAD] = BITS(product);
}

CASE(constant_255)
{
    uint32_t result;
#ifdef __GFX9__
    __asm__("v_madak_f16 %0, %1, %1, 0xff" : "=v"(result) : "v"(n));
#elif defined(__GFX11__)
    __asm__("v_fmaak_f16 v0.l, v1.l, v1.l, 0xff" : "={v0}"(result) : "{v1}"(n));
#else
    __asm__("v_fmaak_f16 %0, %1, %1, 0xff" : "=v"(result) : "v"(n));
#endif
    data[THREAD] = result & 0xFFFF;
}

/* Row 1 becomes the dot product of row 0's fp16 pairs with two ones. */
CASE(dot)
{
    typedef VECTOR(_Float16, 2) pair;
    ((float *)data)[128 + THREAD] =
        __builtin_amdgcn_fdot2(((pair *)data)[THREAD], (pair)1, 0, false);
}

#if defined(__gfx942__) || defined(__gfx950__) || defined(__gfx1201__)
/* Widens bytes 1 and 2 of each word in row 0 as fp8 and as bf8, and narrows row 1 to both. */
CASE(bytes)
{
    float *reals = (float *)data, real = reals[128 + THREAD];
    int word = (int)data[THREAD];
    reals[256 + THREAD] = __builtin_amdgcn_cvt_f32_fp8(word, 1);
    reals[384 + THREAD] = __builtin_amdgcn_cvt_pk_f32_bf8(word, true)[0];
    int low = __builtin_amdgcn_cvt_pk_fp8_f32(real, -real, 0, false);
    data[512 + THREAD] = __builtin_amdgcn_cvt_pk_bf8_f32(real, -real, low, true);
}
#endif

#ifdef __gfx950__
/* Narrows row 1 to fp4 with a scale of 4, into byte 2, and widens it again. */
CASE(scaled_nibbles)
{
    float real = ((float *)data)[128 + THREAD];
    uint32_t word = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0xAAAAAAAA, real, 2, 4, 2);
    data[256 + THREAD] = word;
    data[384 + THREAD] = BITS(__builtin_amdgcn_cvt_scalef32_pk_f32_fp4(word, 4, 2)[0]);
}

/* A of fp8 ones times B of fp4 ones. Each lane's scales are bytes 1 and 2 of its word. */
CASE(scaled_matrix)
{
    typedef VECTOR(int, 8) input;
    typedef VECTOR(float, 4) sums;
    ((sums *)&data[256])[THREAD] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
        (input)0x38383838, (input)0x22222222, (sums)0, 0, 4, 1, data[THREAD], 2, data[THREAD]);
}
#endif

#if defined(__gfx950__) || (defined(__gfx1201__) && !defined(WAVE64))
/* Each lane loads its own 8 bytes of the first two rows. */
CASE(transpose_bytes)
{
    typedef VECTOR(int, 2) pair;
#ifdef __gfx950__
    KRM_SHARED pair shared[128];
    shared[THREAD] = ((pair *)data)[THREAD];
    krm_barrier();
    ((pair *)&data[256])[THREAD] = __builtin_amdgcn_ds_read_tr8_b64_v2i32(&shared[THREAD]);
#else
    ((pair *)&data[256])[THREAD] =
        __builtin_amdgcn_global_load_tr_b64_v2i32((KRM_GLOBAL pair *)data + THREAD);
#endif
}
#endif
