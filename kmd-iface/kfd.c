/* The kfd path: KFD's user-mode queues. */
#include "kmd-iface/kfd.h"

#include <stdlib.h>
#include <string.h>

#include "base/registers.h"

/* A process's doorbells on one GPU map whole or not at all (Linux kfd_doorbell_mmap). */
#define DOORBELL_BYTES 8192

/* A PM4 queue drives one die, and only AQL spreads work over all (Linux init_mqd_v9_4_3). */
static krm_status choose_packets(krm_gpu *gpu)
{
    const char *variable = getenv("KRM_PACKETS");
    bool asked = variable && *variable;
    if (asked && strcmp(variable, "aql") != 0)
        return krm_fail(KRM_ERR_INVALID, "KRM_PACKETS is \"%.40s\"; use aql, or unset it",
                        variable);
    gpu->transport = asked || gpu->dies > 1 ? KRM_TRANSPORT_AQL : KRM_TRANSPORT_PM4;
    return KRM_OK;
}

static krm_status kfd_open(krm_gpu *gpu)
{
    kfd_state *state = gpu->path_state = calloc(1, sizeof *state);
    if (!state)
        return krm_out_of_host_memory();
    KRM_TRY(krm_kfd_attach(gpu));
    gpu->dies = state->node.dies;
    gpu->info.compute_units = state->node.compute_units; /* of this partition */
    gpu->has_sdma = true;
    KRM_TRY(choose_packets(gpu));
    struct kfd_ioctl_create_event_args event;
    KRM_TRY(krm_kfd_create_event(gpu, KFD_IOC_EVENT_MEMORY, 0, &event));
    state->fault_event = event.event_id;
    state->has_fault_event = true;
    KRM_TRY(krm_kfd_create_event(gpu, KFD_IOC_EVENT_HW_EXCEPTION, 0, &event));
    state->reset_event = event.event_id;
    state->has_reset_event = true;
    return KRM_OK;
}

static void kfd_close(krm_gpu *gpu)
{
    const kfd_state *state = gpu->path_state;
    if (state->has_fault_event)
        krm_kfd_destroy_event(gpu, state->fault_event);
    if (state->has_reset_event)
        krm_kfd_destroy_event(gpu, state->reset_event);
    krm_kfd_detach(gpu);
}

/* Every attached GPU has all of the process's timelines mapped. */
static krm_status kfd_condition(krm_gpu *gpu, const krm_timeline *timeline, krm_condition *out)
{
    (void)gpu;
    out->address = (uintptr_t)timeline->value;
    return KRM_OK;
}

static krm_status prepare_compute(krm_gpu *gpu, krm_hardware_queue *queue,
                                  struct kfd_ioctl_create_queue_args *request)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_create_event_args event;
    KRM_TRY(krm_kfd_create_event(gpu, KFD_IOC_EVENT_SIGNAL, 0, &event));
    queue->wake = KRM_WAKE_EVENT;
    queue->wake_id = event.event_id;
    queue->wake_address = state->event_page + event.event_slot_index * sizeof(uint64_t);
    queue->rsrc1_bits = gpu->chip->kfd_needs_priv ? RSRC1_PRIV : 0;
    /* As kfdtest's Dispatch::BuildIb. From gfx12 on, the bit asks for dynamic VGPRs. */
    bool has_trap_bit = gpu->chip->gc_version < KRM_GC_VERSION(12, 0, 0);
    queue->rsrc2_bits = gpu->chip->kfd_needs_trap_bit && has_trap_bit ? RSRC2_TRAP_PRESENT : 0;
    queue->enabled_engines = gpu->shader_engines;
    KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_CODE, state->node.wave_save_buffer_bytes,
                                &queue->wave_save));
    request->queue_type = gpu->transport == KRM_TRANSPORT_AQL ? KFD_IOC_QUEUE_TYPE_COMPUTE_AQL
                                                              : KFD_IOC_QUEUE_TYPE_COMPUTE;
    request->eop_buffer_address = queue->firmware_page.address;
    request->eop_buffer_size = queue->firmware_page.size;
    request->ctx_save_restore_address = queue->wave_save.address;
    request->ctx_save_restore_size = state->node.wave_save_bytes;
    request->ctl_stack_size = state->node.control_stack_bytes;
    return KRM_OK;
}

static krm_status kfd_queue_create(krm_gpu *gpu, int priority, krm_hardware_queue *queue)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_create_queue_args request = {
        .ring_base_address = queue->ring.address,
        .ring_size = (uint32_t)queue->ring.size,
        .write_pointer_address = (uintptr_t)queue->write_pointer,
        .read_pointer_address = (uintptr_t)queue->read_pointer,
        .gpu_id = state->node.gpu_id,
        .queue_type = KFD_IOC_QUEUE_TYPE_SDMA,
        .queue_percentage = KFD_MAX_QUEUE_PERCENTAGE,
        /* ROCr's (libhsakmt priority_map). MES reads 1 to 4 on a scale of its own. */
        .queue_priority = priority < 0   ? 0
                          : priority > 0 ? KFD_MAX_QUEUE_PRIORITY
                                         : 7,
    };
    if (queue->engine == KRM_ENGINE_COMPUTE)
        KRM_TRY(prepare_compute(gpu, queue, &request));
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_CREATE_QUEUE, &request),
                              "create a KFD queue"));
    queue->created = true;
    queue->id = request.queue_id;
    queue->priority = request.queue_priority;

    uint64_t within = request.doorbell_offset % DOORBELL_BYTES;
    queue->doorbell_page.size = DOORBELL_BYTES;
    KRM_TRY(
        krm_map_for_cpu(gpu, state->fd, request.doorbell_offset - within, &queue->doorbell_page));
    queue->doorbell = (_Atomic uint64_t *)(queue->doorbell_page.address + within);
    return KRM_OK;
}

/* Source: ROCr AqlQueue::Suspend. Only this path has AQL. */
krm_status krm_hardware_queue_pause(krm_gpu *gpu, const krm_hardware_queue *queue, bool paused)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_update_queue_args request = {
        .ring_base_address = queue->ring.address,
        .queue_id = queue->id,
        .ring_size = (uint32_t)queue->ring.size,
        .queue_percentage = paused ? 0 : KFD_MAX_QUEUE_PERCENTAGE,
        .queue_priority = queue->priority,
    };
    krm_status status =
        krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_UPDATE_QUEUE, &request),
                          paused ? "pause a queue" : "resume a queue, so queued work is lost");
    return status && !paused ? krm_gpu_failed(gpu, KRM_ERR_LOST) : status;
}

static void kfd_queue_destroy(krm_gpu *gpu, krm_hardware_queue *queue)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_destroy_queue_args request = {.queue_id = queue->id};
    if (queue->created)
        krm_ioctl(state->fd, AMDKFD_IOC_DESTROY_QUEUE, &request);
    if (queue->wake_address)
        krm_kfd_destroy_event(gpu, queue->wake_id);
}

const krm_path_ops krm_kfd_path = {
    .name = "kfd",
    .open = kfd_open,
    .close = kfd_close,
    .check = krm_kfd_check,
    .map = krm_kfd_map,
    .unmap = krm_kfd_unmap,
    .condition = kfd_condition,
    .sleep = krm_kfd_sleep,
    .queue_create = kfd_queue_create,
    .queue_destroy = kfd_queue_destroy,
};
