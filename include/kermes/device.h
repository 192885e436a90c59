/* What a kernel written in C23 needs: indices, shared memory and barriers. Compile with
 *     clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -ffreestanding \
 *         -std=c23 -O3 kernel.c -o kernel.co */
#pragma once

#ifndef __AMDGCN__
#error "<kermes/device.h> is for device code: compile with --target=amdgcn-amd-amdhsa"
#endif

#include <stddef.h>
#include <stdint.h>

/* Starts a kernel that is launched with at most `threads` threads in a block. The bound is
 * required: the compiler's default of 1,024 holds a kernel to fewer registers. */
#define KRM_KERNEL(threads)                                                \
    __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, threads), \
                   visibility("protected"))) void

#define KRM_DEVICE [[gnu::always_inline, maybe_unused]] static inline

/* Address spaces, for pointer types. Plain pointers work too, and the compiler infers the rest. */
#define KRM_GLOBAL __attribute__((address_space(1)))
#define KRM_LDS __attribute__((address_space(3)))

/* `KRM_SHARED float tile[64];` declares memory that a block shares. It starts undefined. */
#define KRM_SHARED [[clang::loader_uninitialized]] static KRM_LDS

/* `KRM_DYNAMIC_SHARED float rows[];` names the launch's `shared_bytes`. */
#define KRM_DYNAMIC_SHARED extern KRM_LDS

#define KRM_BY_AXIS(builtin, axis) \
    ((axis) == 0 ? builtin##_x() : (axis) == 1 ? builtin##_y() : builtin##_z())

/* CUDA's threadIdx, blockIdx, blockDim and gridDim. `axis` is 0, 1 or 2 for x, y or z. */
KRM_DEVICE uint32_t krm_thread_index(int axis)
{
    return KRM_BY_AXIS(__builtin_amdgcn_workitem_id, axis);
}

KRM_DEVICE uint32_t krm_block_index(int axis)
{
    return KRM_BY_AXIS(__builtin_amdgcn_workgroup_id, axis);
}

KRM_DEVICE uint32_t krm_block_size(int axis)
{
    return KRM_BY_AXIS(__builtin_amdgcn_workgroup_size, axis);
}

KRM_DEVICE uint32_t krm_grid_size(int axis)
{
    /* The hidden arguments start with the block counts (LLVM AMDGPUUsage, code object v5). */
    return ((const uint32_t
             __attribute__((address_space(4))) *)__builtin_amdgcn_implicitarg_ptr())[axis];
}

KRM_DEVICE uint32_t krm_global_index(int axis)
{
    return krm_block_index(axis) * krm_block_size(axis) + krm_thread_index(axis);
}

KRM_DEVICE uint32_t krm_lane_index(void)
{
    uint32_t low = __builtin_amdgcn_mbcnt_lo(~0u, 0);
    return __builtin_amdgcn_wavefrontsize() == 32 ? low : __builtin_amdgcn_mbcnt_hi(~0u, low);
}

/* Waits for the whole block, and makes its earlier writes visible to it: CUDA's __syncthreads.
 * The release comes first, which clang's __gpu_sync_threads omits: without it a wave can pass
 * the barrier while its stores are still in flight. */
KRM_DEVICE void krm_barrier(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

/* The same for shared memory alone. It invalidates no cache and waits for no global access. */
KRM_DEVICE void krm_barrier_shared(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}
