/* What a user-mode queue needs on every path. */
#include "kmd-iface/path.h"

/* KFD wants each of these to be a whole mapping, and both paths want the write pointer's to be
 * one page of GTT (Linux kfd_queue_acquire_buffers, mes_userq_create_wptr_mapping). */
static krm_status create_buffers(krm_gpu *gpu, uint64_t ring_bytes, krm_hardware_queue *queue)
{
    KRM_TRY(krm_buffer_create(gpu, KRM_MEMORY_RING, ring_bytes, &queue->ring));
    KRM_TRY(krm_buffer_create(gpu, KRM_MEMORY_HOST, KRM_PAGE_BYTES, &queue->control_page));
    queue->control = (krm_queue_control *)queue->control_page.address;
    *queue->control = (krm_queue_control){0};
    /* Executable, as ROCr maps it (libhsakmt handle_concrete_asic). */
    return krm_buffer_create(gpu, KRM_MEMORY_CODE, KRM_PAGE_BYTES, &queue->end_of_pipe);
}

krm_status krm_hardware_queue_create(krm_gpu *gpu, uint64_t ring_bytes, int priority,
                                     krm_hardware_queue *out)
{
    *out = (krm_hardware_queue){0};
    krm_status status = create_buffers(gpu, ring_bytes, out);
    if (!status)
        status = gpu->path->queue_create(gpu, priority, out);
    if (status)
        krm_hardware_queue_destroy(gpu, out);
    return status;
}

void krm_hardware_queue_destroy(krm_gpu *gpu, krm_hardware_queue *queue)
{
    gpu->path->queue_destroy(gpu, queue);
    krm_buffer_destroy(gpu, &queue->wave_save);
    krm_buffer_destroy(gpu, &queue->end_of_pipe);
    krm_buffer_destroy(gpu, &queue->control_page);
    krm_buffer_destroy(gpu, &queue->ring);
    *queue = (krm_hardware_queue){0};
}

krm_status krm_hardware_queue_arm(krm_gpu *gpu, krm_hardware_queue *queue)
{
    return gpu->path->arm ? gpu->path->arm(gpu, queue) : KRM_OK;
}

krm_status krm_hardware_queue_sleep(krm_gpu *gpu, krm_hardware_queue *queue, uint64_t target,
                                    uint64_t timeout_ns)
{
    return gpu->path->sleep(gpu, queue, target, timeout_ns);
}
