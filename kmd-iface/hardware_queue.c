/* What a queue needs on every path. */
#include "kmd-iface/path.h"

/* The kernel takes the write pointer from the start of its buffer (Linux
 * amdgpu_userq_fence_read_wptr). Each writer has a cache line to itself. */
typedef struct control_page {
    _Atomic uint64_t write_pointer;
    _Alignas(128) uint64_t read_pointer;
    _Alignas(256) amdhsa_queue descriptor;
} control_page;

static void fill_control_page(const krm_gpu *gpu, krm_hardware_queue *queue)
{
    control_page *page = (control_page *)queue->control_page.address;
    uint32_t waves_per_cu = gpu->chip->simds_per_cu * gpu->chip->waves_per_simd;
    *page = (control_page){
        .descriptor = {
            .ring = queue->ring.address,
            .ring_packets = (uint32_t)(queue->ring.size / sizeof(amdhsa_dispatch_packet)),
            .max_cu_id = gpu->info.compute_units - 1,
            .max_wave_id = waves_per_cu - 1,
            .read_index_offset = offsetof(amdhsa_queue, read_index),
            .properties = AMDHSA_QUEUE_64_BIT_POINTERS,
        }};
    /* AQL's firmware finds the descriptor from the read pointer's address. */
    bool aql = queue->engine == KRM_ENGINE_COMPUTE && gpu->transport == KRM_TRANSPORT_AQL;
    queue->descriptor = &page->descriptor;
    queue->write_pointer =
        aql ? (_Atomic uint64_t *)&page->descriptor.write_index : &page->write_pointer;
    queue->read_pointer = aql ? &page->descriptor.read_index : &page->read_pointer;
}

/* KFD wants each buffer to be a whole mapping, and both user-mode paths want the write pointer's
 * to be one page of GTT (Linux kfd_queue_acquire_buffers, mes_userq_create_wptr_mapping). */
static krm_status create(krm_gpu *gpu, uint64_t ring_bytes, int priority, krm_hardware_queue *queue)
{
    KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_RING, ring_bytes, &queue->ring));
    KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_HOST, KRM_PAGE_BYTES, &queue->control_page));
    fill_control_page(gpu, queue);
    if (!gpu->path->queue_create)
        return KRM_OK;
    /* The end-of-pipe buffer, or SDMA's save area. ROCr maps it executable (libhsakmt queues.c). */
    KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_CODE, KRM_PAGE_BYTES, &queue->firmware_page));
    return gpu->path->queue_create(gpu, priority, queue);
}

krm_status krm_hardware_queue_create(krm_gpu *gpu, krm_engine engine, uint64_t ring_bytes,
                                     int priority, krm_hardware_queue *out)
{
    *out = (krm_hardware_queue){.engine = engine};
    krm_status status = create(gpu, ring_bytes, priority, out);
    if (status)
        krm_hardware_queue_destroy(gpu, out);
    return status;
}

void krm_hardware_queue_destroy(krm_gpu *gpu, krm_hardware_queue *queue)
{
    if (gpu->path->queue_destroy)
        gpu->path->queue_destroy(gpu, queue);
    krm_buffer_destroy(gpu, &queue->doorbell_page);
    krm_buffer_destroy(gpu, &queue->wave_save);
    krm_buffer_destroy(gpu, &queue->firmware_page);
    krm_buffer_destroy(gpu, &queue->control_page);
    krm_buffer_destroy(gpu, &queue->ring);
    *queue = (krm_hardware_queue){0};
}

krm_status krm_hardware_queue_arm(krm_gpu *gpu, krm_hardware_queue *queue)
{
    return gpu->path->arm ? gpu->path->arm(gpu, queue) : KRM_OK;
}
