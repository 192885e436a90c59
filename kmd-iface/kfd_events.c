/* KFD's events: how a sleeping thread learns of finished work, faults and resets. */
#include "base/host.h"
#include "base/util.h"
#include "kmd-iface/kfd.h"

krm_status krm_kfd_create_event(krm_gpu *gpu, uint32_t type, uint64_t page,
                                struct kfd_ioctl_create_event_args *out)
{
    const kfd_state *state = gpu->path_state;
    *out = (struct kfd_ioctl_create_event_args){
        .event_page_offset = page,
        .event_type = type,
        /* A fault or reset stays signalled, so that every waiter sees it. */
        .auto_reset = type == KFD_IOC_EVENT_SIGNAL,
    };
    return krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_CREATE_EVENT, out),
                             "create an event");
}

void krm_kfd_destroy_event(krm_gpu *gpu, uint32_t id)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_destroy_event_args request = {.event_id = id};
    krm_ioctl(state->fd, AMDKFD_IOC_DESTROY_EVENT, &request);
}

static krm_status wait_for_any(krm_gpu *gpu, struct kfd_event_data *events, uint32_t count,
                               uint32_t timeout_ms, bool *signalled)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_wait_events_args request = {
        .events_ptr = (uintptr_t)events,
        .num_events = count,
        .timeout = timeout_ms,
    };
    int error = krm_ioctl(state->fd, AMDKFD_IOC_WAIT_EVENTS, &request);
    *signalled = !error && request.wait_result == KFD_IOC_WAIT_RESULT_COMPLETE;
    return krm_kernel_status(gpu, error, "wait for an event");
}

/* KFD signals these for every GPU of the process (Linux kfd_signal_vm_fault_event), so another
 * GPU's is cleared. Linux 6.1 names no GPU for a reset, which then counts for all. */
static bool concerns(kfd_state *state, uint32_t event_id, uint32_t gpu_id)
{
    if (!gpu_id || gpu_id == state->node.gpu_id) {
        state->stopped = true;
        return true;
    }
    struct kfd_ioctl_reset_event_args request = {.event_id = event_id};
    krm_ioctl(state->fd, AMDKFD_IOC_RESET_EVENT, &request);
    return false;
}

krm_status krm_kfd_check(krm_gpu *gpu)
{
    kfd_state *state = gpu->path_state;
    bool signalled;
    struct kfd_event_data fault = {.event_id = state->fault_event};
    KRM_TRY(wait_for_any(gpu, &fault, 1, 0, &signalled));
    if (signalled && concerns(state, fault.event_id, fault.memory_exception_data.gpu_id))
        return krm_gpu_faulted(gpu, fault.memory_exception_data.va);
    struct kfd_event_data reset = {.event_id = state->reset_event};
    KRM_TRY(wait_for_any(gpu, &reset, 1, 0, &signalled));
    if (signalled && concerns(state, reset.event_id, reset.hw_exception_data.gpu_id))
        return krm_gpu_lost(gpu);
    return KRM_OK;
}

krm_status krm_kfd_sleep(const krm_timeline *timeline, const krm_hardware_queue *queue,
                         uint64_t value, uint64_t timeout_ns)
{
    (void)value;
    krm_gpu *gpu = timeline->gpu;
    const kfd_state *state = gpu->path_state;
    struct kfd_event_data events[] = {
        {.event_id = queue->wake_id},
        {.event_id = state->fault_event},
        {.event_id = state->reset_event},
    };
    bool signalled;
    /* KFD counts whole milliseconds. */
    if (timeout_ns < KRM_MILLISECONDS(1)) {
        krm_sleep_ns(timeout_ns);
        return KRM_OK;
    }
    return wait_for_any(gpu, events, KRM_COUNT(events),
                        (uint32_t)(timeout_ns / KRM_MILLISECONDS(1)), &signalled);
}
