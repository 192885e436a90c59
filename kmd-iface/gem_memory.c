/* Memory through libdrm_amdgpu. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xf86drm.h>

#include "base/pm4.h"
#include "kmd-iface/gem.h"

uint32_t krm_gem_handle(const krm_buffer *buffer)
{
    uint32_t handle = 0;
    amdgpu_bo_export((amdgpu_bo_handle)buffer->handle, amdgpu_bo_handle_type_kms, &handle);
    return handle;
}

static krm_status allocate(krm_gpu *gpu, uint32_t domain, uint64_t flags, krm_buffer *buffer)
{
    const gem_state *state = gpu->path_state;
    bool whole_fragments = buffer->in_vram && buffer->size >= KRM_FRAGMENT_BYTES;
    struct amdgpu_bo_alloc_request request = {
        .alloc_size = buffer->size,
        .phys_alignment = whole_fragments ? KRM_FRAGMENT_BYTES : KRM_PAGE_BYTES,
        .preferred_heap = domain,
        .flags = flags,
    };
    amdgpu_bo_handle object;
    int error = -amdgpu_bo_alloc(state->device, &request, &object);
    /* Linux refuses that flag before 6.18. */
    if (error == EINVAL && flags & UAPI_GEM_CREATE_UNCACHED) {
        request.flags &= ~(uint64_t)UAPI_GEM_CREATE_UNCACHED;
        error = -amdgpu_bo_alloc(state->device, &request, &object);
    }
    KRM_TRY(krm_kernel_status(gpu, error, "allocate memory"));
    buffer->handle = (uintptr_t)object;
    return KRM_OK;
}

krm_status krm_gem_allocate_for_cpu(krm_gpu *gpu, uint32_t domain, uint64_t flags,
                                    krm_buffer *buffer)
{
    const gem_state *state = gpu->path_state;
    KRM_TRY(allocate(gpu, domain,
                     flags | (krm_gem_ignores_mtype(gpu) ? UAPI_GEM_CREATE_UNCACHED : 0), buffer));
    /* libdrm's own CPU mapping cannot be placed at the GPU's address. */
    union drm_amdgpu_gem_mmap offset = {.in.handle = krm_gem_handle(buffer)};
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(state->fd, DRM_IOCTL_AMDGPU_GEM_MMAP, &offset),
                              "map a buffer for the CPU"));
    return krm_map_for_cpu(gpu, state->fd, offset.out.addr_ptr, buffer);
}

static krm_status import(krm_gpu *gpu, int dma_buf, krm_buffer *buffer)
{
    const gem_state *state = gpu->path_state;
    struct amdgpu_bo_import_result result = {0};
    int error = -amdgpu_bo_import(state->device, amdgpu_bo_handle_type_dma_buf_fd,
                                  (uint32_t)dma_buf, &result);
    buffer->handle = (uintptr_t)result.buf_handle;
    return krm_kernel_status(gpu, error, "import a dma-buf");
}

/* Another device's buffer arrives with no pages, and gets no valid page-table entries until the
 * kernel validates it. For user queues nothing would (Linux amdgpu_dma_buf_create_obj,
 * amdgpu_userq_vm_validate), so an empty classic job names it. */
static krm_status make_resident(krm_gpu *gpu, const krm_buffer *buffer)
{
    enum { NOPS = 16 };
    gem_state *state = gpu->path_state;
    if (gpu->transport == KRM_TRANSPORT_JOBS)
        return KRM_OK;
    krm_buffer packets;
    KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_RING, KRM_PAGE_BYTES, &packets));
    for (int i = 0; i < NOPS; i++)
        ((uint32_t *)packets.address)[i] = PM4_NOP_DWORD;
    struct drm_amdgpu_cs_chunk_ib ib = {
        .va_start = packets.address, .ib_bytes = NOPS * 4, .ip_type = AMDGPU_HW_IP_COMPUTE};
    struct drm_amdgpu_bo_list_entry entry = {.bo_handle = krm_gem_handle(buffer)};
    struct drm_amdgpu_bo_list_in list = {
        .bo_number = 1, .bo_info_size = sizeof entry, .bo_info_ptr = (uintptr_t)&entry};
    struct drm_amdgpu_cs_chunk chunks[] = {KRM_CS_CHUNK(IB, &ib, sizeof ib),
                                           KRM_CS_CHUNK(BO_HANDLES, &list, sizeof list)};
    struct amdgpu_cs_fence fence = {.context = state->witness, .ip_type = ib.ip_type};
    uint32_t finished;
    int error = -amdgpu_cs_submit_raw2(state->device, state->witness, 0, 2, chunks, &fence.fence);
    if (!error)
        error = -amdgpu_cs_query_fence_status(&fence, AMDGPU_TIMEOUT_INFINITE, 0, &finished);
    krm_buffer_destroy(gpu, &packets);
    return krm_kernel_status(gpu, error,
                             "make an import resident, which needs amdgpu.user_queue=1 and not 2");
}

static krm_status adopt_pages(krm_gpu *gpu, krm_buffer *buffer)
{
    const gem_state *state = gpu->path_state;
    amdgpu_bo_handle object = NULL;
    int error = -amdgpu_create_bo_from_user_mem(state->device, (void *)buffer->address,
                                                buffer->size, &object);
    buffer->handle = (uintptr_t)object;
    return krm_kernel_status(gpu, error,
                             "register memory, which must be writable and not a file's");
}

/* The kernel writes page tables and flushes the TLB asynchronously, and only classic submissions
 * wait for that by themselves (Linux amdgpu_gem_va_ioctl; Mesa amdgpu_userq_init). */
static int update_page_tables(gem_state *state, krm_buffer *buffer, uint32_t operation,
                              uint32_t flags)
{
    struct uapi_gem_va request = {
        .handle = krm_gem_handle(buffer),
        .operation = operation,
        .flags = flags,
        .va_address = buffer->address,
        .map_size = buffer->size,
        .vm_timeline_syncobj_out = state->map_fence,
    };
    pthread_mutex_lock(&state->map_lock);
    int error = krm_ioctl(state->fd, UAPI_GEM_VA, &request);
    buffer->mapped = !error && operation == AMDGPU_VA_OP_MAP;
    if (!error && state->map_fence)
        error = -drmSyncobjWait(state->fd, &state->map_fence, 1, INT64_MAX, 0, NULL);
    pthread_mutex_unlock(&state->map_lock);
    return error;
}

static krm_status map_address(krm_gpu *gpu, krm_buffer *buffer, bool uncached)
{
    uint32_t flags = AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_PAGE_WRITEABLE |
                     (krm_memory_is_executable(buffer->kind) ? AMDGPU_VM_PAGE_EXECUTABLE : 0) |
                     (uncached ? AMDGPU_VM_MTYPE_UC : 0);
    return krm_kernel_status(
        gpu, update_page_tables(gpu->path_state, buffer, AMDGPU_VA_OP_MAP, flags), "map memory");
}

static bool needs_listing(const krm_gpu *gpu, const krm_buffer *buffer)
{
    return gpu->transport == KRM_TRANSPORT_JOBS &&
           (krm_memory_is_dma_buf(buffer->kind) || buffer->kind == KRM_MEMORY_REGISTERED);
}

static krm_status add_to_list(gem_state *state, uint32_t handle)
{
    pthread_rwlock_wrlock(&state->listed_lock);
    struct drm_amdgpu_bo_list_entry *grown =
        reallocarray(state->listed, state->listed_count + 1, sizeof *grown);
    if (grown) {
        grown[state->listed_count++] = (struct drm_amdgpu_bo_list_entry){.bo_handle = handle};
        state->listed = grown;
    }
    pthread_rwlock_unlock(&state->listed_lock);
    return grown ? KRM_OK : krm_out_of_host_memory();
}

static void remove_from_list(gem_state *state, uint32_t handle)
{
    pthread_rwlock_wrlock(&state->listed_lock);
    uint32_t i = 0;
    while (i < state->listed_count && state->listed[i].bo_handle != handle)
        i++;
    if (i < state->listed_count)
        state->listed[i] = state->listed[--state->listed_count];
    pthread_rwlock_unlock(&state->listed_lock);
}

krm_status krm_gem_map(krm_gpu *gpu, krm_buffer *buffer)
{
    const uint64_t resident = AMDGPU_GEM_CREATE_VM_ALWAYS_VALID;
    if (krm_memory_is_dma_buf(buffer->kind))
        KRM_TRY(import(gpu, buffer->dma_buf, buffer));
    else if (buffer->kind == KRM_MEMORY_REGISTERED)
        KRM_TRY(adopt_pages(gpu, buffer));
    else if (krm_memory_is_pinned(buffer->kind))
        KRM_TRY(krm_gem_allocate_for_cpu(gpu, AMDGPU_GEM_DOMAIN_GTT,
                                         buffer->exportable ? 0 : resident, buffer));
    else if (buffer->in_vram)
        KRM_TRY(allocate(gpu, AMDGPU_GEM_DOMAIN_VRAM, resident | AMDGPU_GEM_CREATE_NO_CPU_ACCESS,
                         buffer));
    else /* Write-combined pages spare the GPU from snooping the CPU's caches. */
        KRM_TRY(allocate(gpu, AMDGPU_GEM_DOMAIN_GTT, resident | AMDGPU_GEM_CREATE_CPU_GTT_USWC,
                         buffer));
    if (buffer->kind == KRM_MEMORY_IMPORTED)
        KRM_TRY(make_resident(gpu, buffer));
    KRM_TRY(map_address(gpu, buffer, krm_memory_is_host(buffer->kind)));
    if (!needs_listing(gpu, buffer))
        return KRM_OK;
    KRM_TRY(add_to_list(gpu->path_state, krm_gem_handle(buffer)));
    buffer->listed = true;
    return KRM_OK;
}

void krm_gem_unmap(krm_gpu *gpu, krm_buffer *buffer)
{
    gem_state *state = gpu->path_state;
    if (buffer->listed)
        remove_from_list(state, krm_gem_handle(buffer));
    /* Closing the handle would unmap it too, but with no fence to show when the address is safe to
     * use again. */
    if (buffer->mapped)
        update_page_tables(state, buffer, AMDGPU_VA_OP_UNMAP, 0);
    amdgpu_bo_free((amdgpu_bo_handle)buffer->handle);
}

krm_status krm_gem_make_timelines(krm_gpu *gpu)
{
    gem_state *state = gpu->path_state;
    /* A buffer that is always resident cannot be exported (Linux amdgpu_gem_prime_export). Jobs
     * wait through sync objects, so they have no need. */
    krm_buffer wanted = {.kind = KRM_MEMORY_HOST,
                         .size = KRM_MAX_TIMELINES * KRM_TIMELINE_BYTES,
                         .exportable = gpu->transport != KRM_TRANSPORT_JOBS};
    KRM_TRY(krm_buffer_create(gpu, wanted, &state->timelines));
    gpu->timelines = (uintptr_t)memset((void *)state->timelines.address, 0, wanted.size);
    return KRM_OK;
}

krm_status krm_gem_map_peer_timelines(krm_gpu *gpu, const gem_state *peer, krm_buffer *out)
{
    uint32_t dma_buf;
    KRM_TRY(krm_kernel_status(gpu,
                              -amdgpu_bo_export((amdgpu_bo_handle)peer->timelines.handle,
                                                amdgpu_bo_handle_type_dma_buf_fd, &dma_buf),
                              "reach another GPU's timelines"));
    krm_status status = krm_buffer_allocate(gpu, KRM_MEMORY_RESERVED, peer->timelines.size, out);
    if (!status)
        status = import(gpu, (int)dma_buf, out);
    close((int)dma_buf);
    if (!status)
        status = make_resident(gpu, out);
    if (!status)
        status = map_address(gpu, out, true);
    if (status)
        krm_buffer_destroy(gpu, out);
    return status;
}
