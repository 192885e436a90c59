/* A device of libdrm_amdgpu's, and how it learns of faults and resets. */
#include "kmd-iface/gem.h"

#include <stdlib.h>
#include <xf86drm.h>

/* Under the process's lock. */
static LIST_HEAD(, gem_state) open_devices;
static uint64_t last_serial;

/* libdrm would hand a child the parent's device, and with it the parent's address space. Dropping
 * one only closes a descriptor. */
static void drop_inherited_devices(void)
{
    for (gem_state *state = LIST_FIRST(&open_devices), *next; state; state = next) {
        next = LIST_NEXT(state, link);
        if (state->generation != krm_generation) {
            LIST_REMOVE(state, link);
            amdgpu_device_deinitialize(state->device);
        }
    }
}

static int start_libdrm(const krm_gpu *gpu, gem_state *state)
{
    uint32_t major, minor;
    pthread_mutex_lock(&krm_process_lock);
    drop_inherited_devices();
#ifdef KRM_LIBDRM_CAN_UNSHARE
    int result = amdgpu_device_initialize2(gpu->render_fd, false, &major, &minor, &state->device);
#else
    int result = amdgpu_device_initialize(gpu->render_fd, &major, &minor, &state->device);
#endif
    if (!result) {
        state->serial = ++last_serial;
        state->generation = krm_generation;
        LIST_INSERT_HEAD(&open_devices, state, link);
    }
    pthread_mutex_unlock(&krm_process_lock);
    return -result;
}

/* Before Linux 6.7 there is no such query, and a fault shows only in dmesg. */
static int query_fault(const gem_state *state, struct uapi_gpuvm_fault *out)
{
    int error = krm_query_info(state->fd, UAPI_INFO_GPUVM_FAULT, out, sizeof *out);
    return error == EINVAL ? 0 : error;
}

krm_status krm_gem_open(krm_gpu *gpu)
{
    gem_state *state = gpu->path_state = calloc(1, sizeof *state);
    if (!state)
        return krm_out_of_host_memory();
    pthread_mutex_init(&state->map_lock, NULL);
    pthread_mutex_init(&state->lock, NULL);
    pthread_rwlock_init(&state->listed_lock, NULL);
    KRM_TRY(krm_kernel_status(gpu, start_libdrm(gpu, state), "start libdrm_amdgpu"));
    state->fd = amdgpu_device_get_fd(state->device);
    /* On cs too, as libdrm may share this address space with someone who has user queues. */
    if (gpu->user_queue_engines)
        KRM_TRY(krm_gem_sync_object(gpu, &state->map_fence));
    KRM_TRY(krm_kernel_status(gpu, -amdgpu_cs_ctx_create(state->device, &state->witness),
                              "create a context"));
    KRM_TRY(krm_kernel_status(gpu, query_fault(state, &state->fault_at_open), "report its faults"));
    return krm_gem_make_timelines(gpu);
}

void krm_gem_close(krm_gpu *gpu)
{
    gem_state *state = gpu->path_state;
    for (gem_peer *peer = SLIST_FIRST(&state->peers), *next; peer; peer = next) {
        next = SLIST_NEXT(peer, link);
        krm_buffer_destroy(gpu, &peer->timelines);
        free(peer);
    }
    krm_buffer_destroy(gpu, &state->timelines);
    if (state->witness)
        amdgpu_cs_ctx_free(state->witness);
    if (state->map_fence)
        drmSyncobjDestroy(state->fd, state->map_fence);
    if (state->serial) {
        pthread_mutex_lock(&krm_process_lock);
        LIST_REMOVE(state, link);
        amdgpu_device_deinitialize(state->device);
        pthread_mutex_unlock(&krm_process_lock);
    }
    free(state->listed);
    pthread_rwlock_destroy(&state->listed_lock);
    pthread_mutex_destroy(&state->lock);
    pthread_mutex_destroy(&state->map_lock);
}

static krm_status queried(krm_gpu *gpu, int error)
{
    return error == ENODEV ? krm_gpu_lost(gpu) : krm_kernel_status(gpu, error, "report its faults");
}

/* A bad access goes to a dummy page, and its kernel runs on (Linux
 * gfxhub_v3_0_set_fault_enable_default). */
krm_status krm_gem_check_faults(krm_gpu *gpu)
{
    const gem_state *state = gpu->path_state;
    struct uapi_gpuvm_fault fault;
    KRM_TRY(queried(gpu, query_fault(state, &fault)));
    if (fault.addr != state->fault_at_open.addr || fault.status != state->fault_at_open.status)
        return krm_gpu_faulted(gpu, fault.addr);
    return KRM_OK;
}

krm_status krm_gem_check(krm_gpu *gpu)
{
    const gem_state *state = gpu->path_state;
    uint64_t resets = 0;
    KRM_TRY(krm_gem_check_faults(gpu));
    KRM_TRY(queried(gpu, -amdgpu_cs_query_reset_state2(state->witness, &resets)));
    /* The reset of someone else's ring harms nothing here. Our own shows in its fences. */
    return resets & AMDGPU_CTX_QUERY2_FLAGS_VRAMLOST ? krm_gpu_lost(gpu) : KRM_OK;
}

krm_status krm_gem_sync_object(krm_gpu *gpu, uint32_t *out)
{
    const gem_state *state = gpu->path_state;
    return krm_kernel_status(gpu, drmSyncobjCreate(state->fd, 0, out) ? errno : 0,
                             "create a sync object");
}

krm_status krm_gem_woken(const krm_timeline *timeline, uint64_t value, int error)
{
    if (error == ETIME)
        return KRM_OK;
    KRM_TRY(krm_kernel_status(timeline->gpu, error, "wait for a fence"));
    if (krm_timeline_reached(timeline, value))
        return KRM_OK;
    /* Only a reset completes a fence ahead of the work before it. A fault is the likely cause. */
    KRM_TRY(krm_gpu_check(timeline->gpu));
    return krm_gpu_lost(timeline->gpu);
}
