/* The kfd path: KFD's user-mode queues and its memory. */
#include "kmd-iface/kfd.h"

#include <stdlib.h>

#include "base/registers.h"

/* A process's doorbells on one GPU map whole or not at all (Linux kfd_doorbell_mmap). */
#define DOORBELL_BYTES 8192

static krm_status kfd_open(krm_gpu *gpu)
{
    kfd_state *state = gpu->path_state = calloc(1, sizeof *state);
    if (!state)
        return krm_out_of_host_memory();
    KRM_TRY(krm_kfd_attach(gpu));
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
}

krm_status krm_kfd_map_to_gpu(krm_gpu *gpu, uint64_t handle)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_map_memory_to_gpu_args request = {
        .handle = handle,
        .device_ids_array_ptr = (uintptr_t)&state->node.gpu_id,
        .n_devices = 1,
    };
    return krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_MAP_MEMORY_TO_GPU, &request),
                             "map memory");
}

static krm_status kfd_map(krm_gpu *gpu, krm_memory_kind kind, krm_buffer *buffer)
{
    const kfd_state *state = gpu->path_state;
    const uint32_t host_flags = KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT |
                                KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;
    const uint32_t writable = 1u << 31; /* the header shifts a signed 1 */
    bool host = krm_memory_is_host(kind);
    struct kfd_ioctl_alloc_memory_of_gpu_args request = {
        .va_addr = buffer->address,
        .size = buffer->size,
        .gpu_id = state->node.gpu_id,
        .flags = writable | KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE |
                 (host ? host_flags : KFD_IOC_ALLOC_MEM_FLAGS_VRAM) |
                 (krm_memory_is_executable(kind) ? KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE : 0),
    };
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &request),
                              "allocate memory"));
    buffer->handle = request.handle;
    if (host)
        KRM_TRY(krm_map_for_cpu(gpu, gpu->render_fd, request.mmap_offset, buffer));
    return krm_kfd_map_to_gpu(gpu, buffer->handle);
}

static void kfd_unmap(krm_gpu *gpu, const krm_buffer *buffer)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_unmap_memory_from_gpu_args unmap = {
        .handle = buffer->handle,
        .device_ids_array_ptr = (uintptr_t)&state->node.gpu_id,
        .n_devices = 1,
    };
    krm_ioctl(state->fd, AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, &unmap);
    struct kfd_ioctl_free_memory_of_gpu_args release = {.handle = buffer->handle};
    krm_ioctl(state->fd, AMDKFD_IOC_FREE_MEMORY_OF_GPU, &release);
}

static krm_status kfd_queue_create(krm_gpu *gpu, int priority, krm_hardware_queue *queue)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_create_event_args event;
    KRM_TRY(krm_kfd_create_event(gpu, KFD_IOC_EVENT_SIGNAL, 0, &event));
    queue->wake = KRM_WAKE_EVENT;
    queue->wake_id = event.event_id;
    queue->wake_address = state->event_page + event.event_slot_index * sizeof(uint64_t);

    KRM_TRY(krm_buffer_create(gpu, KRM_MEMORY_CODE, state->node.wave_save_buffer_bytes,
                              &queue->wave_save));
    struct kfd_ioctl_create_queue_args request = {
        .ring_base_address = queue->ring.address,
        .ring_size = (uint32_t)queue->ring.size,
        .write_pointer_address = (uintptr_t)&queue->control->write_pointer,
        .read_pointer_address = (uintptr_t)&queue->control->read_pointer,
        .gpu_id = state->node.gpu_id,
        .queue_type = KFD_IOC_QUEUE_TYPE_COMPUTE,
        .queue_percentage = KFD_MAX_QUEUE_PERCENTAGE,
        /* One from each of the three bands in Linux pipe_priority_map. */
        .queue_priority = priority < 0   ? 3
                          : priority > 0 ? 13
                                         : 7,
        .eop_buffer_address = queue->end_of_pipe.address,
        .eop_buffer_size = queue->end_of_pipe.size,
        .ctx_save_restore_address = queue->wave_save.address,
        .ctx_save_restore_size = state->node.wave_save_bytes,
        .ctl_stack_size = state->node.control_stack_bytes,
    };
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_CREATE_QUEUE, &request),
                              "create a KFD queue"));
    queue->created = true;
    queue->id = request.queue_id;

    uint64_t within = request.doorbell_offset % DOORBELL_BYTES;
    queue->doorbell_page.size = DOORBELL_BYTES;
    KRM_TRY(
        krm_map_for_cpu(gpu, state->fd, request.doorbell_offset - within, &queue->doorbell_page));
    queue->doorbell = (_Atomic uint64_t *)(queue->doorbell_page.address + within);
    queue->rsrc1_bits = gpu->chip->kfd_needs_priv ? RSRC1_PRIV : 0;
    return KRM_OK;
}

static void kfd_queue_destroy(krm_gpu *gpu, krm_hardware_queue *queue)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_destroy_queue_args request = {.queue_id = queue->id};
    if (queue->created)
        krm_ioctl(state->fd, AMDKFD_IOC_DESTROY_QUEUE, &request);
    if (queue->wake_address)
        krm_kfd_destroy_event(gpu, queue->wake_id);
    krm_buffer_destroy(gpu, &queue->doorbell_page);
}

const krm_path_ops krm_kfd_path = {
    .name = "kfd",
    .open = kfd_open,
    .close = kfd_close,
    .check = krm_kfd_check,
    .map = kfd_map,
    .unmap = kfd_unmap,
    .queue_create = kfd_queue_create,
    .queue_destroy = kfd_queue_destroy,
    .sleep = krm_kfd_sleep,
};
