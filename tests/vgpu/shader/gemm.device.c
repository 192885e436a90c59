/* C = A times the transpose of B, for square matrices, in the two usual styles. */
#include <kermes/device.h>

/* 16 by 16 threads, each with one element of a tile. */
KRM_KERNEL(256) gemm_fp32(const float *a, const float *b, float *c, uint32_t n)
{
    KRM_SHARED float left[16][16], right[16][17];
    uint32_t x = krm_thread_index(0) % 16, y = krm_thread_index(0) / 16;
    uint32_t row = krm_block_index(0) / (n / 16) * 16, column = krm_block_index(0) % (n / 16) * 16;
    float sum = 0;
    for (uint32_t start = 0; start < n; start += 16) {
        left[y][x] = a[(row + y) * n + start + x];
        right[y][x] = b[(column + y) * n + start + x];
        krm_barrier();
        for (int k = 0; k < 16; k++)
            sum += left[y][k] * right[x][k];
        krm_barrier();
    }
    c[(row + y) * n + column + x] = sum;
}

#define VECTOR(type, count) type __attribute__((ext_vector_type(count)))
#ifdef WAVE64
#define LANES 64
#define BY_WAVE(name, ...) name##_w64##__VA_ARGS__
#else
#define LANES 32
#define BY_WAVE(name, ...) name##_w32##__VA_ARGS__
#endif

/* For a 16 by 16 tile: how many values of K a lane holds, the first of them, and the result's row
 * in register r. `group` is the lane's number over 16. */
#if defined(__GFX11__)
#define DEPTH 16
#define FIRST_K(group) 0
#define RESULT_ROW(group, r) ((r) * (LANES / 16) + (group))
#define MULTIPLY BY_WAVE(__builtin_amdgcn_wmma_f32_16x16x16_f16)
#elif defined(__GFX12__)
#define DEPTH (256 / LANES)
#define FIRST_K(group) ((group) * DEPTH)
#define RESULT_ROW(group, r) ((group) % 2 * 8 + (group) / 2 * 4 + (r))
#define MULTIPLY BY_WAVE(__builtin_amdgcn_wmma_f32_16x16x16_f16, _gfx12)
#elif defined(__GFX9__)
#define DEPTH 4
#define FIRST_K(group) ((group) * 4)
#define RESULT_ROW(group, r) ((group) * 4 + (r))
#define MULTIPLY(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#endif

#ifdef MULTIPLY
typedef VECTOR(_Float16, 8) chunk;
typedef VECTOR(_Float16, DEPTH) fragment;
typedef VECTOR(float, 256 / LANES) sums;

/* A 64 by 64 tile for 128 threads, each wave with a strip of rows. */
KRM_KERNEL(128) gemm_fp16(const _Float16 *a, const _Float16 *b, float *c, uint32_t n)
{
    enum { STRIPS = 4 * LANES / 128 };
    KRM_SHARED _Alignas(32) _Float16 left[64][16], right[64][16];
    uint32_t thread = krm_thread_index(0), first = thread / LANES * STRIPS;
    uint32_t at = thread % 16, group = thread % LANES / 16;
    uint32_t row = krm_block_index(0) / (n / 64) * 64, column = krm_block_index(0) % (n / 64) * 64;
    sums sum[STRIPS][4] = {};
    for (uint32_t start = 0; start < n; start += 16) {
        uint32_t y = thread / 2, x = thread % 2 * 8;
        *(KRM_LDS chunk *)&left[y][x] = *(const chunk *)&a[(row + y) * n + start + x];
        *(KRM_LDS chunk *)&right[y][x] = *(const chunk *)&b[(column + y) * n + start + x];
        krm_barrier_shared();
        for (uint32_t i = 0; i < STRIPS; i++)
            for (uint32_t j = 0; j < 4; j++)
                sum[i][j] =
                    MULTIPLY(*(KRM_LDS fragment *)&left[(first + i) * 16 + at][FIRST_K(group)],
                             *(KRM_LDS fragment *)&right[j * 16 + at][FIRST_K(group)], sum[i][j]);
        krm_barrier_shared();
    }
    for (uint32_t i = 0; i < STRIPS; i++)
        for (uint32_t j = 0; j < 4; j++)
            for (uint32_t r = 0; r < 256 / LANES; r++)
                c[(row + (first + i) * 16 + RESULT_ROW(group, r)) * n + column + j * 16 + at] =
                    sum[i][j][r];
}
#endif
