/* A GPU opened through stock libdrm. */
#pragma once

#include <amdgpu.h>
#include <xf86drm.h>

#include "tests/vgpu/driver/rig.h"

typedef struct gpu {
    amdgpu_device_handle device;
    int fd;
    amdgpu_context_handle context;
    uint64_t next_va;
} gpu;

typedef struct bo {
    amdgpu_bo_handle object;
    uint32_t handle;
    uint64_t va, size;
    uint32_t *words; /* NULL without CPU access */
} bo;

enum {
    GTT = AMDGPU_GEM_DOMAIN_GTT,
    VRAM = AMDGPU_GEM_DOMAIN_VRAM,
    ALWAYS_VALID = AMDGPU_GEM_CREATE_VM_ALWAYS_VALID,
    ALL_RIGHTS = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE | AMDGPU_VM_PAGE_EXECUTABLE |
                 AMDGPU_VM_MTYPE_UC,
};

gpu *open_gpu(int index);
/* Gives it an address, uncached. */
bo map_object(gpu *on, amdgpu_bo_handle object, uint64_t size);
bo make_bo(gpu *on, uint64_t size, uint32_t domain, uint64_t flags);
uint32_t make_syncobj(const gpu *on);
/* 0 or the errno. */
int wait_point(const gpu *on, uint32_t syncobj, uint64_t point, uint64_t deadline_ns);
uint64_t query(const gpu *on, uint32_t what);

/* One IB on a compute ring. Zero fields are left out. */
typedef struct submission {
    const bo *ib;
    const uint32_t *end;
    uint32_t ip_type, ring;
    const bo *listed;
    struct drm_amdgpu_cs_chunk_syncobj wait, signal;
    uint64_t sequence; /* the result */
} submission;

int submit(const gpu *on, submission *job);
/* 0, EBUSY if it is still running, or the error of the wait. */
int wait_job(const gpu *on, const submission *job, uint64_t timeout_ns);
void run_job(const gpu *on, submission job);
