// CUDA's types and intrinsics, in a file that has host code as well. The answers are from the
// definitions in CUDA's manuals.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <math_constants.h>
#include <vector>

#include "checks.h"

static_assert(alignof(float4) == 16 && sizeof(float3) == 12 && alignof(double2) == 16);
static_assert(alignof(char4) == 4 && alignof(half2) == 4 && sizeof(nv_bfloat16) == 2);
static_assert(std::is_trivially_copyable_v<half> && std::is_trivially_copyable_v<half2>);
#if __CUDA_ARCH__ != 800 || defined(__HIPCC__)
#error "portable source would take the wrong branch"
#endif

__constant__ float weights[3] = {1, 2, 3};
__device__ unsigned tickets;

CHECKS(memory)
{
    dim3 shape = blockDim;
    uint3 place = threadIdx;
    CHECK(shape.x == THREADS && shape.z == 1 && place.x == t && gridDim.x == BLOCKS);
    CHECK(weights[t % 3] == t % 3 + 1 && atomicInc(&tickets, 6) <= 6);
    extern __shared__ float2 pairs[];
    __stcs(&pairs[t], make_float2(t, -1));
    __syncthreads();
    CHECK(__ldg(&pairs[t ^ 65]).x == (t ^ 65) && __ldcg(&pairs[t ^ 65]).x == (t ^ 65));
    int4 bits;
    memcpy(&bits, &pairs[2], sizeof bits);
    CHECK(__int_as_float(bits.z) == 3);
    assert(bits.y == __float_as_int(-1));
}

// LLVM 22 alone drops this barrier's wait, since nothing is pending on the first pass.
CHECKS(barrier_atop_loop)
{
    __shared__ unsigned passed[2][THREADS];
    unsigned value = t, pass = 0, passes = opaque(5u);
#pragma nounroll
    do {
        __syncthreads();
        value = pass ? passed[pass % 2][THREADS - 1 - t] + 1 : value;
        passed[++pass % 2][t] = value;
    } while (pass < __builtin_amdgcn_readfirstlane(passes));
    CHECK(value == t + 4);
}

// Sources bring their own, for older chips.
__device__ double atomicMax(double *at, double value)
{
    unsigned long long old = __double_as_longlong(*at), expected;
    do {
        expected = old;
        old = atomicCAS((unsigned long long *)at, expected,
                        __double_as_longlong(fmax(value, __longlong_as_double(expected))));
    } while (old != expected);
    return __longlong_as_double(old);
}

CHECKS(atomics)
{
    unsigned long long *cells = results->memory + 32 * blockIdx.x;
    atomicAdd((float *)&cells[0], 1);
    atomicAdd_system((double *)&cells[1], 0.5f);
    atomicMin_block((int *)&cells[2], -t);
    atomicMax((double *)&cells[3], (double)t);
    atomicInc((unsigned *)&cells[4], 9);
    atomicDec((unsigned *)&cells[5], 9);
    atomicInc_system((unsigned *)&cells[6], 9);
    atomicDec_system((unsigned *)&cells[7], 9);
    atomicAdd((half *)&cells[8] + t % 2, __float2half(1));
    atomicAdd((nv_bfloat162 *)&cells[9], make_bfloat162(1, -2));
    atomicExch((float *)&cells[10], 2);
    __threadfence();
    __syncthreads();
    CHECK(*(float *)&cells[0] == 128 && *(double *)&cells[1] == 64 && (int)cells[2] == -127);
    CHECK(*(double *)&cells[3] == 127 && *(float *)&cells[10] == 2);
    CHECK(cells[4] == 8 && cells[5] == 2 && cells[6] == 8 && cells[7] == 2);
    CHECK(cells[8] == 0x54005400 && cells[9] == 0xC3804300);
}

CHECKS(integers)
{
    CHECK(__popc(opaque(0xF0F1u)) == 9 && __clz(opaque(0)) == 32 && __clzll(opaque(1)) == 63);
    CHECK(__ffs(opaque(0)) == 0 && __ffs(opaque(8)) == 4 && __brev(opaque(1u)) == 0x80000000);
    CHECK(__mul24(opaque(0x7FFFFFFF), 5) == -5 && __umul24(opaque(0x1000002u), 3) == 6);
    CHECK(__mulhi(opaque(-(1 << 30)), 16) == -4 && __umulhi(opaque(~0u), ~0u) == ~1u);
    CHECK(__umul64hi((uint64_t)opaque(3u) << 62, 8) == 6);
    CHECK(__hadd(opaque(INT32_MAX), 2) == 1 << 30 && __sad(opaque(-3), 4, 1) == 8);
    CHECK(__byte_perm(opaque(0x33221100u), 0x77665544, opaque(0x0725u)) == 0x00772255);
    CHECK(__funnelshift_l(opaque(0xF0000000u), 1, 36) == 0x1F);
    CHECK(__funnelshift_rc(opaque(1u), 7, 36) == 7);
    CHECK(__dp4a(opaque(0x01FF0203), 0x01020304, 10) == 27);
    CHECK(__dp4a(opaque(0x01FF0203u), 0x01020304u, 10u) == 539);
    CHECK(min(opaque(-1), 2u) == 2 && max(opaque(1), 2.5f) == 2.5f && abs(opaque(-3)) == 3);
    CHECK(std::min(opaque(1), 2) == 1 && ullmax(opaque(1), 2) == 2);
}

CHECKS(reals)
{
    using namespace std;
    static_assert(is_same_v<decltype(sqrt(1.f)), float> && is_same_v<decltype(sqrt(1)), double>);
    static_assert(is_same_v<decltype(pow(1.f, 2.0)), double>);
    CHECK(fabs(std::sin(opaque(1e9f)) - 0.5458434494f) < 2e-7f && pow(opaque(-2.f), 3) == -8);
    CHECK(min(opaque(CUDART_NAN_F), 1.f) == 1 && isnan(opaque(NAN)) && abs(opaque(-0.5f)) == 0.5f);
    CHECK(rsqrtf(opaque(0x1p-140f)) == 0x1p70f && __saturatef(opaque(NAN)) == 0);
    CHECK(fabsf(__expf(opaque(2.f)) - 7.389056f) < 1e-5f && __fdividef(opaque(3.f), 4) == 0.75f);
    CHECK(fabsf(normcdff(opaque(1.f)) - 0.84134475f) < 1e-6f);
    float nearly_one = opaque(0x1.000002p0f);
    CHECK(__fmul_rn(nearly_one, nearly_one) - 0x1.000004p0f == 0);
    CHECK(__float2int_rn(opaque(2.5f)) == 2 && __float2int_rd(opaque(-2.5f)) == -3);
    CHECK(__float2int_rz(1e20f) == INT32_MAX && __float2uint_ru(opaque(-5.f)) == 0);
    CHECK(__double2hiint(opaque(1.f)) == 0x3FF00000 && __hiloint2double(opaque(1 << 30), 0) == 2);
}

template <class T, class Pair> __device__ void check_float16(check_results *results, unsigned t)
{
    T three = opaque(3.f), sum = 0;
    sum += three * three - three / (T)2;
    CHECK(sum == (T)7.5f && sum > three && (int)sum == 7 && -sum * 0.5f == -3.75f);
    CHECK(__hfma(three, three, 1) == 10 && __hmax(three, NAN) == 3 && __hisnan(hsqrt(-three)));
    CHECK(__shfl_xor_sync(~0u, (T)t, 1) == (t ^ 1) && hexp2(three) == 8);
    Pair pair = {three, -1};
    pair = __hfma2(pair, pair, __lowhigh2highlow(pair)) * pair;
    CHECK(__low2float(pair) == 24 && __high2float(pair) == -4);
    CHECK(__hgt2(pair, Pair{0, 0}) == Pair{1, 0});
    __shared__ volatile T shared[THREADS];
    shared[t] = three;
    T back = shared[t];
    CHECK(back == 3 && shared[t] == 3);
}

CHECKS(small_floats)
{
    check_float16<half, half2>(results, t);
    check_float16<nv_bfloat16, nv_bfloat162>(results, t);
    CHECK(__half_as_ushort(__float2half(opaque(1.f + 0x3p-11f))) == 0x3C02);
    CHECK(__half_as_ushort(__float2half_rz(opaque(-1e9f))) == 0xFBFF);
    CHECK(__half_as_ushort(__float2half_ru(opaque(1e-20f))) == 1);
    CHECK(__half_as_ushort(__float2half_rd(opaque(-1.0001f))) == 0xBC01);
    CHECK(__nv_bfloat16_raw(__float2bfloat16(opaque(1.f + 0x1p-8f))).x == 0x3F80);
    CHECK(__half22float2(__floats2half2_rn(opaque(1.f), 2)).y == 2 && __half2int_rn(2.5f) == 2);
    CHECK(__nv_fp8_e4m3(opaque(1e9f)).__x == 0x7E && (float)__nv_fp8_e5m2(opaque(3.3f)) == 3.5f);
    CHECK(__nv_fp8_e4m3(opaque(1.0625f) + 1e-12).__x == 0x39);
}

// Only the host's launch makes this kernel exist.
template <int scale, class T>
__global__ void __launch_bounds__(THREADS, 2) scaled(T *__restrict__ results)
{
    atomicAdd(&results->finished, scale);
}

int main()
{
    std::vector<float> values(3, sqrt(2) + std::exp(1.f) + fmaxf(1, 2) + max(1, 2) + abs(-1));
    check_results *results;
    cudaDeviceProp properties;
    cudaStream_t stream;
    cudaGetDeviceProperties(&properties, 0);
    cudaStreamCreate(&stream);
    cudaMalloc(&results, sizeof *results);
    cudaMemcpyToSymbol(weights, values.data(), sizeof weights);
    scaled<1><<<dim3(BLOCKS, 1), properties.warpSize, 0, stream>>>(results);
    if (cudaError_t error = cudaDeviceSynchronize())
        printf("%s %f\n", cudaGetErrorString(error), __half2float(half(1) + half(2)));
}
