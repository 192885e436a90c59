/* Memory through KFD. Plain GEM buffers would lack the fence that pauses its queues while the
 * kernel moves one (Linux amdgpu_gem_object_open). */
#include "kmd-iface/kfd.h"

static int map_to_gpu(const kfd_state *state, uint64_t handle)
{
    struct kfd_ioctl_map_memory_to_gpu_args request = {
        .handle = handle,
        .device_ids_array_ptr = (uintptr_t)&state->node.gpu_id,
        .n_devices = 1,
    };
    return krm_ioctl(state->fd, AMDKFD_IOC_MAP_MEMORY_TO_GPU, &request);
}

krm_status krm_kfd_map_to_gpu(krm_gpu *gpu, uint64_t handle)
{
    return krm_kernel_status(gpu, map_to_gpu(gpu->path_state, handle), "map memory");
}

static krm_status allocate(krm_gpu *gpu, krm_buffer *buffer)
{
    const kfd_state *state = gpu->path_state;
    const uint32_t writable = 1u << 31; /* the header shifts a signed 1 */
    /* COHERENT alone stays cached on gfx12 (Linux gmc_v12_0_get_vm_pte). */
    const uint32_t uncached = KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;
    bool registered = buffer->kind == KRM_MEMORY_REGISTERED;
    struct kfd_ioctl_alloc_memory_of_gpu_args request = {
        .va_addr = buffer->address,
        .size = buffer->size,
        .mmap_offset = registered ? buffer->address : 0,
        .gpu_id = state->node.gpu_id,
        .flags = writable | KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE |
                 (registered        ? KFD_IOC_ALLOC_MEM_FLAGS_USERPTR
                  : buffer->in_vram ? KFD_IOC_ALLOC_MEM_FLAGS_VRAM
                                    : KFD_IOC_ALLOC_MEM_FLAGS_GTT) |
                 (krm_memory_is_host(buffer->kind) ? uncached : 0) |
                 (krm_memory_is_executable(buffer->kind) ? KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE : 0),
    };
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, &request),
                              registered ? "register memory, which must be writable"
                                         : "allocate memory"));
    buffer->handle = request.handle;
    if (krm_memory_is_pinned(buffer->kind))
        KRM_TRY(krm_map_for_cpu(gpu, gpu->render_fd, request.mmap_offset, buffer));
    return krm_kfd_map_to_gpu(gpu, buffer->handle);
}

/* As ROCr does, this imports on the GPU that has the memory, and then maps it to ours (libhsakmt
 * fmm_register_graphics_handle). Linux 6.1 takes no other way. */
static krm_status import(krm_gpu *gpu, krm_buffer *buffer)
{
    const kfd_state *state = gpu->path_state;
    struct kfd_ioctl_get_dmabuf_info_args info = {.dmabuf_fd = (uint32_t)buffer->dma_buf};
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_GET_DMABUF_INFO, &info),
                              "import a dma-buf, which through KFD must be an AMD GPU's"));
    struct kfd_ioctl_import_dmabuf_args request = {
        .va_addr = buffer->address,
        .gpu_id = krm_kfd_is_attached(info.gpu_id) ? info.gpu_id : state->node.gpu_id,
        .dmabuf_fd = info.dmabuf_fd,
    };
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(state->fd, AMDKFD_IOC_IMPORT_DMABUF, &request),
                              "import a dma-buf"));
    buffer->handle = request.handle;
    int error = map_to_gpu(state, buffer->handle);
    if (error == EINVAL && request.gpu_id != state->node.gpu_id)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "GPU %s cannot reach the other GPU's VRAM; that takes xGMI, or a large BAR "
                        "and PCIe peer-to-peer; copy through host memory",
                        gpu->pci_address);
    return krm_kernel_status(gpu, error, "map memory");
}

krm_status krm_kfd_map(krm_gpu *gpu, krm_buffer *buffer)
{
    return krm_memory_is_dma_buf(buffer->kind) ? import(gpu, buffer) : allocate(gpu, buffer);
}

void krm_kfd_unmap(krm_gpu *gpu, krm_buffer *buffer)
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
