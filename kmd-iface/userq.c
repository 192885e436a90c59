/* The userq path: DRM user-mode queues. */
#include <stdlib.h>
#include <xf86drm.h>

#include "base/host.h"
#include "base/pm4.h"
#include "kmd-iface/gem.h"

static krm_status userq_open(krm_gpu *gpu)
{
    if (!(gpu->user_queue_engines & 1u << AMDGPU_HW_IP_COMPUTE))
        return krm_fail(
            KRM_ERR_UNSUPPORTED,
            "the kernel offers no usable DRM user queues on GPU %s; boot Linux 6.18 or later "
            "with amdgpu.user_queue=1 and recent firmware, or unset KRM_PATH",
            gpu->pci_address);
    gpu->transport = KRM_TRANSPORT_PM4;
    gpu->has_sdma = gpu->user_queue_engines & 1u << AMDGPU_HW_IP_DMA;
    return krm_gem_open(gpu);
}

static krm_status userq_queue_create(krm_gpu *gpu, int priority, krm_hardware_queue *queue)
{
    const gem_state *state = gpu->path_state;
    bool compute = queue->engine == KRM_ENGINE_COMPUTE;
    queue->doorbell_page.size = KRM_PAGE_BYTES;
    KRM_TRY(krm_gem_allocate_for_cpu(gpu, UAPI_GEM_DOMAIN_DOORBELL, 0, &queue->doorbell_page));
    if (compute)
        KRM_TRY(krm_gem_sync_object(gpu, &queue->wake_id));

    const uint32_t doorbell = 4; /* Mesa's AMDGPU_USERQ_DOORBELL_INDEX */
    /* Each engine's descriptor is one address: eop_va, or csa_va. */
    uint64_t descriptor = queue->firmware_page.address;
    union uapi_userq request = {
        .in =
            {
                .op = UAPI_USERQ_CREATE,
                .ip_type = krm_ip_type(queue->engine),
                .doorbell_handle = krm_gem_handle(&queue->doorbell_page),
                .doorbell_offset = doorbell,
                .flags = priority < 0   ? UAPI_USERQ_PRIORITY_LOW
                         : priority > 0 ? UAPI_USERQ_PRIORITY_NORMAL_HIGH
                                        : UAPI_USERQ_PRIORITY_NORMAL_LOW,
                .queue_va = queue->ring.address,
                .queue_size = queue->ring.size,
                .rptr_va = (uintptr_t)queue->read_pointer,
                .wptr_va = (uintptr_t)queue->write_pointer,
                .mqd = (uintptr_t)&descriptor,
                .mqd_size = sizeof descriptor,
            },
    };
    KRM_TRY(
        krm_kernel_status(gpu, krm_ioctl(state->fd, UAPI_USERQ, &request), "create a user queue"));
    queue->created = true;
    queue->id = request.out.queue_id;
    queue->doorbell = (_Atomic uint64_t *)queue->doorbell_page.address + doorbell;
    queue->wake = KRM_WAKE_FENCE;
    queue->jump_bits = PM4_IB_INHERIT_VMID; /* Mesa amdgpu_cs_add_userq_packets */
    queue->enabled_engines = 4;             /* Linux gfx_v11_0_compute_mqd_init */
    return KRM_OK;
}

static void userq_queue_destroy(krm_gpu *gpu, krm_hardware_queue *queue)
{
    const gem_state *state = gpu->path_state;
    union uapi_userq request = {.in = {.op = UAPI_USERQ_FREE, .queue_id = queue->id}};
    if (queue->created)
        krm_ioctl(state->fd, UAPI_USERQ, &request);
    if (queue->wake_id)
        drmSyncobjDestroy(state->fd, queue->wake_id);
}

/* The kernel makes a fence for the write pointer as it stands (Linux amdgpu_userq_signal_ioctl). */
static krm_status userq_arm(krm_gpu *gpu, krm_hardware_queue *queue)
{
    const gem_state *state = gpu->path_state;
    struct uapi_userq_signal request = {
        .queue_id = queue->id,
        .syncobj_handles = (uintptr_t)&queue->wake_id,
        .num_syncobj_handles = 1,
    };
    return krm_kernel_status(gpu, krm_ioctl(state->fd, UAPI_USERQ_SIGNAL, &request),
                             "fence a user queue");
}

static krm_status userq_sleep(const krm_timeline *timeline, const krm_hardware_queue *queue,
                              uint64_t value, uint64_t timeout_ns)
{
    const gem_state *state = timeline->gpu->path_state;
    uint32_t fence = queue->wake_id;
    return krm_gem_woken(
        timeline, value,
        -drmSyncobjWait(state->fd, &fence, 1, (int64_t)krm_deadline(timeout_ns), 0, NULL));
}

static krm_status find_peer(krm_gpu *gpu, const gem_state *source, const gem_peer **out)
{
    gem_state *state = gpu->path_state;
    for (*out = SLIST_FIRST(&state->peers); *out; *out = SLIST_NEXT(*out, link))
        if ((*out)->serial == source->serial)
            return KRM_OK;
    gem_peer *peer = malloc(sizeof *peer);
    if (!peer)
        return krm_out_of_host_memory();
    krm_status status = krm_gem_map_peer_timelines(gpu, source, &peer->timelines);
    if (status) {
        free(peer);
        return status;
    }
    peer->serial = source->serial;
    SLIST_INSERT_HEAD(&state->peers, peer, link);
    *out = peer;
    return KRM_OK;
}

static krm_status userq_condition(krm_gpu *gpu, const krm_timeline *timeline, krm_condition *out)
{
    gem_state *state = gpu->path_state;
    out->address = (uintptr_t)timeline->value;
    if (timeline->gpu == gpu)
        return KRM_OK;
    const gem_peer *peer;
    pthread_mutex_lock(&state->lock);
    krm_status status = find_peer(gpu, timeline->gpu->path_state, &peer);
    pthread_mutex_unlock(&state->lock);
    /* Without the mapping, the host can still pass the news on. */
    if (status)
        *out = (krm_condition){0};
    else
        out->address += peer->timelines.address - timeline->gpu->timelines;
    return KRM_OK;
}

const krm_path_ops krm_userq_path = {
    .name = "userq",
    .open = userq_open,
    .close = krm_gem_close,
    .check = krm_gem_check,
    .map = krm_gem_map,
    .unmap = krm_gem_unmap,
    .condition = userq_condition,
    .sleep = userq_sleep,
    .check_finished = krm_gem_check_faults,
    .queue_create = userq_queue_create,
    .queue_destroy = userq_queue_destroy,
    .arm = userq_arm,
};
