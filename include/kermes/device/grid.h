/* Where a thread is in its launch, and the barriers of its block. */
#pragma once

#include <kermes/device/attributes.h>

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

/* krm_barrier, which also counts the block's threads for which `condition` holds. */
KRM_DEVICE uint32_t krm_barrier_count(bool condition)
{
    KRM_SHARED uint32_t total;
    /* Every wave clears it, since any of them may have returned. */
    total = 0;
    krm_barrier_shared();
    if (condition)
        __scoped_atomic_fetch_add(&total, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_WRKGRP);
    krm_barrier();
    uint32_t count = total;
    krm_barrier_shared();
    return count;
}
