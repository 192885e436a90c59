/* What the userq and cs paths share: libdrm_amdgpu, its memory, and its sync objects. */
#pragma once

#include <amdgpu.h>
#include <sys/queue.h>

#include "kmd-iface/path.h"

/* Another GPU's timelines, mapped on this one. */
typedef struct gem_peer {
    uint64_t serial;
    krm_buffer timelines;
    SLIST_ENTRY(gem_peer) link;
} gem_peer;

typedef struct gem_state {
    amdgpu_device_handle device;
    int fd;          /* libdrm's, which owns the buffers and the address space */
    uint64_t serial; /* unique in the process */
    krm_buffer timelines;
    struct uapi_gpuvm_fault fault_at_open; /* another user of libdrm may have faulted before us */
    amdgpu_context_handle witness;         /* runs nothing of weight, and tells of resets */
    _Atomic bool cancelled;                /* the kernel refused a job because of a reset */

    pthread_mutex_t map_lock;
    uint32_t map_fence;

    pthread_mutex_t lock;
    SLIST_HEAD(, gem_peer) peers;
    LIST_HEAD(, krm_job_queue) job_queues;

    /* Buffers that the address space does not keep resident by itself. Each job names them. */
    pthread_rwlock_t listed_lock;
    struct drm_amdgpu_bo_list_entry *listed;
    uint32_t listed_count;

    LIST_ENTRY(gem_state) link; /* under the process's lock */
    unsigned generation;
} gem_state;

static inline uint32_t krm_ip_type(krm_engine engine)
{
    return engine == KRM_ENGINE_SDMA ? AMDGPU_HW_IP_DMA : AMDGPU_HW_IP_COMPUTE;
}

#define KRM_CS_CHUNK(id, pointer, bytes)                                         \
    ((struct drm_amdgpu_cs_chunk){AMDGPU_CHUNK_ID_##id, (uint32_t)((bytes) / 4), \
                                  (uintptr_t)(pointer)})

/* On an APU with CDNA, the kernel makes host memory cached whatever its mapping asks, unless the
 * buffer itself is uncached (Linux gmc_v9_0_get_coherence_flags). */
static inline bool krm_gem_ignores_mtype(const krm_gpu *gpu)
{
    return gpu->integrated && gpu->chip->overrides_mtype;
}

krm_status krm_gem_open(krm_gpu *gpu);
void krm_gem_close(krm_gpu *gpu);
krm_status krm_gem_check_faults(krm_gpu *gpu);
krm_status krm_gem_check(krm_gpu *gpu); /* and for resets */

krm_status krm_gem_map(krm_gpu *gpu, krm_buffer *buffer);
void krm_gem_unmap(krm_gpu *gpu, krm_buffer *buffer);

/* Makes a buffer that the CPU has mapped, with no GPU address. */
krm_status krm_gem_allocate_for_cpu(krm_gpu *gpu, uint32_t domain, uint64_t flags,
                                    krm_buffer *buffer);

/* These two make and reach timelines that other GPUs can map. */
krm_status krm_gem_make_timelines(krm_gpu *gpu);
krm_status krm_gem_map_peer_timelines(krm_gpu *gpu, const gem_state *peer, krm_buffer *out);

uint32_t krm_gem_handle(const krm_buffer *buffer);
krm_status krm_gem_sync_object(krm_gpu *gpu, uint32_t *out);

/* Whether a reset has cost any of the job queues its work. */
bool krm_cs_jobs_were_lost(gem_state *state);

/* Ends a sleep on the fence behind timeline `value`. `error` is what the wait gave. */
krm_status krm_gem_woken(const krm_timeline *timeline, uint64_t value, int error);
