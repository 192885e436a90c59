// What HIP has beyond CUDA.
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_fp8.h>
#include <hip/hip_runtime.h>

#include "checks.h"

#if defined(__CUDA_ARCH__) || !defined(__HIP_PLATFORM_AMD__)
#error "portable source would take the wrong branch"
#endif

// A source's own operator is taken before the library's.
__device__ int2 operator*(int2 a, int2 b)
{
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

CHECKS(extensions)
{
    CHECK(hipThreadIdx_x == t && warpSize == __builtin_amdgcn_wavefrontsize());
    CHECK(__shfl(t, -1) == (t | (warpSize - 1)) && __lane_id() == t % warpSize);
    float4 v = make_float4(1, 2, 3, opaque(4.f));
    v += 2 * v - v / v;
    CHECK(-v == make_float4(-2, -5, -8, -11) && v != float4{2, 5, 8, 0});
    CHECK((make_int2(0, opaque(1)) * make_int2(0, 1) << 1) == make_int2(-2, 0));
    static_assert(__is_same(decltype(exp(1.f)), float) && __is_same(decltype(rsqrt(1.f)), float));
    static_assert(__is_same(decltype(exp(1)), double) && __is_same(decltype(pow(1.f, .5)), double));
    CHECK(rsqrt(opaque(4)) == 0.5 && pow(opaque(2.f), 3) == 8 && fmaf(opaque(2.f), 3, 1) == 7);
    CHECK((float)__hip_fp8_e4m3_fnuz(opaque(1e9f)) == 240 && __hip_bfloat16(opaque(257.f)) == 256);
}

void run(check_results *results)
{
    // HIP's header brings these, as CUDA's does.
    if (!isfinite(sqrt(2) + fabsf(0.5f * clock())))
        exit(EXIT_FAILURE);
    hipEventRecord({}, hipStreamDefault);
    hipDeviceProp_t properties;
    if (hipGetDeviceProperties(&properties, 0) == hipSuccess)
        hipLaunchKernelGGL(extensions, dim3(BLOCKS), properties.warpSize, 0, 0, results);
}
