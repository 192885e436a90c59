/* How kernels, functions and shared memory are declared, in C23 and in CUDA or HIP alike. */
#pragma once

#ifndef __AMDGCN__
#error "<kermes/device.h> is for device code: compile it with `krm cc`"
#endif

#include <stddef.h>
#include <stdint.h>

/* Address spaces, for pointer types. Plain pointers work too, and the compiler infers the rest. */
#define KRM_GLOBAL __attribute__((address_space(1)))
#define KRM_LDS __attribute__((address_space(3)))

/* KRM_KERNEL starts a kernel that is launched with at most `threads` threads in a block. The bound
 * is required: the compiler's default of 1,024 holds a kernel to fewer registers.
 *
 * `KRM_SHARED float tile[64];` declares memory that a block shares. It starts undefined.
 * `KRM_DYNAMIC_SHARED float rows[];` names the launch's `shared_bytes`. */
#ifdef __cplusplus
#define KRM_KERNEL(threads) \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void
#define KRM_DEVICE __attribute__((device, always_inline, unused)) static inline
#define KRM_EXTERN extern "C" __attribute__((device))
#define KRM_SHARED static __attribute__((shared))
#define KRM_DYNAMIC_SHARED extern __attribute__((shared))
#define KRM_TYPE_OF(value) __remove_cv(__typeof__(value))
#else
#define KRM_KERNEL(threads)                                                \
    __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, threads), \
                   visibility("protected"))) void
#define KRM_DEVICE [[gnu::always_inline, maybe_unused]] static inline
#define KRM_EXTERN extern
#define KRM_SHARED [[clang::loader_uninitialized]] static KRM_LDS
#define KRM_DYNAMIC_SHARED extern KRM_LDS
#define KRM_TYPE_OF(value) typeof_unqual(value)
#endif

#define KRM_BITS_AS(type, value) __builtin_bit_cast(type, value)
