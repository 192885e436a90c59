/* CUDA's keywords and predefined macros, and the little of <type_traits> that these headers use. */
#pragma once

#define KRM_HAS_KERNELS /* the runtime's headers serve plain C and C++ too */

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#ifdef KRM_PROGRAM /* `krm cc` is building host code too, which registers such variables */
#define __managed__ __attribute__((managed))
#else
#define __managed__ __device__
#endif
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
/* The second bound is a hint that is sized for NVIDIA's register file. */
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

#ifndef __HIP_DEVICE_COMPILE__
#define KRM_HOST_PASS
#endif

#ifdef __CUDACC__
/* Portable source must take its CUDA branches, which assume warps of 32. */
#undef __HIP__
#undef __HIPCC__
#undef __HIP_DEVICE_COMPILE__
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
/* Below 8.0, source commonly compiles its bfloat16 kernels to nothing. */
#if !defined(__CUDA_ARCH__) && !defined(KRM_HOST_PASS)
#define __CUDA_ARCH__ 800
#endif
#endif

#define KRM_ANYWHERE __attribute__((host, device, always_inline)) inline
#define KRM_MEMBER __attribute__((device, always_inline))

namespace krm
{

template <bool condition, class T_ = int> struct only_if;
template <class T_> struct only_if<true, T_> {
    using type = T_;
};
template <bool condition, class T_ = int> using when = typename only_if<condition, T_>::type;

/* A parameter of this type takes no part in deduction. */
template <class T_> using given = when<true, __remove_cv(T_)>;

template <class T_> constexpr bool is_number = __is_arithmetic(T_) || __is_enum(T_);

template <size_t bytes>
using word = __type_pack_element<__builtin_ctzg(bytes), uint8_t, uint16_t, uint32_t, uint64_t>;

} // namespace krm
