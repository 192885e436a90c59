/* The userq path: DRM user-mode queues, with memory through libdrm_amdgpu. */
#include <amdgpu.h>
#include <pthread.h>
#include <stdlib.h>
#include <xf86drm.h>

#include "base/host.h"
#include "kmd-iface/path.h"

typedef struct userq_state {
    amdgpu_device_handle device;
    int fd; /* libdrm's, which owns the buffers and the address space */
    pthread_mutex_t map_lock;
    uint32_t map_fence;
    struct uapi_gpuvm_fault fault_at_open; /* another user of libdrm may have faulted before us */
} userq_state;

static krm_status userq_open(krm_gpu *gpu)
{
    if (!gpu->offers_user_queues)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "the kernel offers no DRM user queues on GPU %s; boot Linux 6.16 or later "
                        "with amdgpu.user_queue=1 and recent firmware, or use KRM_PATH=kfd",
                        gpu->pci_address);
    userq_state *state = gpu->path_state = calloc(1, sizeof *state);
    if (!state)
        return krm_out_of_host_memory();
    pthread_mutex_init(&state->map_lock, NULL);
    uint32_t major, minor;
#ifdef KRM_LIBDRM_CAN_UNSHARE
    int result = amdgpu_device_initialize2(gpu->render_fd, false, &major, &minor, &state->device);
#else
    int result = amdgpu_device_initialize(gpu->render_fd, &major, &minor, &state->device);
#endif
    KRM_TRY(krm_kernel_status(gpu, -result, "start libdrm_amdgpu"));
    state->fd = amdgpu_device_get_fd(state->device);
    KRM_TRY(krm_kernel_status(gpu, drmSyncobjCreate(state->fd, 0, &state->map_fence) ? errno : 0,
                              "create a sync object"));
    return krm_kernel_status(gpu,
                             krm_query_info(state->fd, UAPI_INFO_GPUVM_FAULT, &state->fault_at_open,
                                            sizeof state->fault_at_open),
                             "report its faults");
}

static void userq_close(krm_gpu *gpu)
{
    userq_state *state = gpu->path_state;
    if (state->map_fence)
        drmSyncobjDestroy(state->fd, state->map_fence);
    if (state->device)
        amdgpu_device_deinitialize(state->device);
    pthread_mutex_destroy(&state->map_lock);
}

static krm_status userq_check(krm_gpu *gpu)
{
    const userq_state *state = gpu->path_state;
    struct uapi_gpuvm_fault fault;
    int error = krm_query_info(state->fd, UAPI_INFO_GPUVM_FAULT, &fault, sizeof fault);
    if (error == ENODEV)
        return krm_gpu_lost(gpu);
    KRM_TRY(krm_kernel_status(gpu, error, "report its faults"));
    if (fault.addr != state->fault_at_open.addr || fault.status != state->fault_at_open.status)
        return krm_gpu_faulted(gpu, fault.addr);
    return KRM_OK;
}

static uint32_t gem_handle(const krm_buffer *buffer)
{
    uint32_t handle = 0;
    amdgpu_bo_export((amdgpu_bo_handle)buffer->handle, amdgpu_bo_handle_type_kms, &handle);
    return handle;
}

static krm_status allocate(krm_gpu *gpu, uint32_t domain, uint64_t flags, krm_buffer *buffer)
{
    const userq_state *state = gpu->path_state;
    bool whole_fragments = domain == AMDGPU_GEM_DOMAIN_VRAM && buffer->size >= KRM_FRAGMENT_BYTES;
    struct amdgpu_bo_alloc_request request = {
        .alloc_size = buffer->size,
        .phys_alignment = whole_fragments ? KRM_FRAGMENT_BYTES : KRM_PAGE_BYTES,
        .preferred_heap = domain,
        .flags = flags,
    };
    amdgpu_bo_handle object;
    KRM_TRY(krm_kernel_status(gpu, -amdgpu_bo_alloc(state->device, &request, &object),
                              "allocate memory"));
    buffer->handle = (uintptr_t)object;
    if (domain == AMDGPU_GEM_DOMAIN_VRAM)
        return KRM_OK;
    /* libdrm's own CPU mapping cannot be placed at the GPU's address. */
    union drm_amdgpu_gem_mmap offset = {.in.handle = gem_handle(buffer)};
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(state->fd, DRM_IOCTL_AMDGPU_GEM_MMAP, &offset),
                              "map a buffer for the CPU"));
    return krm_map_for_cpu(gpu, state->fd, offset.out.addr_ptr, buffer);
}

/* The kernel writes page tables asynchronously, and only classic submissions wait for that by
 * themselves (Linux amdgpu_gem_va_ioctl; Mesa amdgpu_userq_init). */
static int map_and_wait(userq_state *state, struct uapi_gem_va *request)
{
    request->vm_timeline_syncobj_out = state->map_fence;
    pthread_mutex_lock(&state->map_lock);
    int error = krm_ioctl(state->fd, UAPI_GEM_VA, request);
    if (!error)
        error = -drmSyncobjWait(state->fd, &state->map_fence, 1, INT64_MAX, 0, NULL);
    pthread_mutex_unlock(&state->map_lock);
    return error;
}

static krm_status userq_map(krm_gpu *gpu, krm_memory_kind kind, krm_buffer *buffer)
{
    bool host = krm_memory_is_host(kind);
    KRM_TRY(allocate(
        gpu, host ? AMDGPU_GEM_DOMAIN_GTT : AMDGPU_GEM_DOMAIN_VRAM,
        AMDGPU_GEM_CREATE_VM_ALWAYS_VALID | (host ? 0 : AMDGPU_GEM_CREATE_NO_CPU_ACCESS), buffer));
    struct uapi_gem_va request = {
        .handle = gem_handle(buffer),
        .operation = AMDGPU_VA_OP_MAP,
        .flags = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE |
                 (krm_memory_is_executable(kind) ? AMDGPU_VM_PAGE_EXECUTABLE : 0) |
                 (host ? AMDGPU_VM_MTYPE_UC : 0),
        .va_address = buffer->address,
        .map_size = buffer->size,
    };
    return krm_kernel_status(gpu, map_and_wait(gpu->path_state, &request), "map memory");
}

/* Closing a buffer's last handle unmaps it (Linux amdgpu_gem_object_close). */
static void userq_unmap(krm_gpu *gpu, const krm_buffer *buffer)
{
    (void)gpu;
    amdgpu_bo_free((amdgpu_bo_handle)buffer->handle);
}

static krm_status userq_queue_create(krm_gpu *gpu, int priority, krm_hardware_queue *queue)
{
    const userq_state *state = gpu->path_state;
    queue->doorbell_page.size = KRM_PAGE_BYTES;
    KRM_TRY(allocate(gpu, UAPI_GEM_DOMAIN_DOORBELL, 0, &queue->doorbell_page));
    KRM_TRY(krm_kernel_status(gpu, drmSyncobjCreate(state->fd, 0, &queue->wake_id) ? errno : 0,
                              "create a sync object"));

    /* The interrupt handler takes doorbell 0 for a kernel ring's (Linux gfx_v11_0_eop_irq). */
    const uint32_t doorbell = 4;
    struct uapi_userq_compute_mqd mqd = {.eop_va = queue->end_of_pipe.address};
    union uapi_userq request = {
        .in =
            {
                .op = UAPI_USERQ_CREATE,
                .ip_type = AMDGPU_HW_IP_COMPUTE,
                .doorbell_handle = gem_handle(&queue->doorbell_page),
                .doorbell_offset = doorbell,
                .flags = priority < 0   ? UAPI_USERQ_PRIORITY_LOW
                         : priority > 0 ? UAPI_USERQ_PRIORITY_NORMAL_HIGH
                                        : UAPI_USERQ_PRIORITY_NORMAL_LOW,
                .queue_va = queue->ring.address,
                .queue_size = queue->ring.size,
                .rptr_va = (uintptr_t)&queue->control->read_pointer,
                .wptr_va = (uintptr_t)&queue->control->write_pointer,
                .mqd = (uintptr_t)&mqd,
                .mqd_size = sizeof mqd,
            },
    };
    KRM_TRY(
        krm_kernel_status(gpu, krm_ioctl(state->fd, UAPI_USERQ, &request), "create a user queue"));
    queue->created = true;
    queue->id = request.out.queue_id;
    queue->doorbell = (_Atomic uint64_t *)queue->doorbell_page.address + doorbell;
    queue->wake = KRM_WAKE_FENCE;
    /* Linux gfx_v11_0_compute_mqd_init enables four shader engines, and a chip may have more. */
    queue->needs_cu_masks = true;
    return KRM_OK;
}

static void userq_queue_destroy(krm_gpu *gpu, krm_hardware_queue *queue)
{
    const userq_state *state = gpu->path_state;
    union uapi_userq request = {.in = {.op = UAPI_USERQ_FREE, .queue_id = queue->id}};
    if (queue->created)
        krm_ioctl(state->fd, UAPI_USERQ, &request);
    if (queue->wake_id)
        drmSyncobjDestroy(state->fd, queue->wake_id);
    krm_buffer_destroy(gpu, &queue->doorbell_page);
}

/* The kernel makes a fence for the write pointer as it stands (Linux amdgpu_userq_signal_ioctl). */
static krm_status userq_arm(krm_gpu *gpu, krm_hardware_queue *queue)
{
    const userq_state *state = gpu->path_state;
    struct uapi_userq_signal request = {
        .queue_id = queue->id,
        .syncobj_handles = (uintptr_t)&queue->wake_id,
        .num_syncobj_handles = 1,
    };
    return krm_kernel_status(gpu, krm_ioctl(state->fd, UAPI_USERQ_SIGNAL, &request),
                             "fence a user queue");
}

static krm_status userq_sleep(krm_gpu *gpu, krm_hardware_queue *queue, uint64_t target,
                              uint64_t timeout_ns)
{
    const userq_state *state = gpu->path_state;
    int error = -drmSyncobjWait(state->fd, &queue->wake_id, 1, (int64_t)(krm_now_ns() + timeout_ns),
                                0, NULL);
    if (error == ETIME)
        return KRM_OK;
    KRM_TRY(krm_kernel_status(gpu, error, "wait for a fence"));
    if (atomic_load(&queue->control->timeline) >= target)
        return KRM_OK;
    /* Only a reset completes a fence ahead of the work before it (Linux
     * amdgpu_userq_fence_driver_force_completion). A fault is the likely cause. */
    KRM_TRY(userq_check(gpu));
    return krm_gpu_lost(gpu);
}

const krm_path_ops krm_userq_path = {
    .name = "userq",
    .open = userq_open,
    .close = userq_close,
    .check = userq_check,
    .map = userq_map,
    .unmap = userq_unmap,
    .queue_create = userq_queue_create,
    .queue_destroy = userq_queue_destroy,
    .arm = userq_arm,
    .sleep = userq_sleep,
};
