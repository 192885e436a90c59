/* KFD's allocations: kfd_chardev.c and amdgpu_amdkfd_gpuvm.c. */
#include <stdlib.h>

#include "base/util.h"
#include "vgpu/driver/files.h"
#include "vgpu/driver/kfd.h"

#define FLAG(name) ((uint32_t)KFD_IOC_ALLOC_MEM_FLAGS_##name)
#define WRITABLE (1u << 31) /* the header's overflows an int */

kfd_allocation *kfd_find_allocation(kfd_process *process, uint64_t handle)
{
    const kfd_device *owner = kfd_find_device(process, (uint32_t)(handle >> 32));
    return owner ? table_get(&owner->allocations, (uint32_t)handle) : NULL;
}

static uint64_t user_bytes_of(const kfd_allocation *allocation)
{
    const buffer_traits *traits = &allocation->buffer->traits;
    return traits->place == BUFFER_USER ? traits->size : 0;
}

/* Takes the reference to the allocation's buffer. */
static int add_allocation(kfd_allocation described, __u64 *out_handle)
{
    kfd_device *owner = described.owner;
    kfd_allocation *added = malloc(sizeof *added);
    int id = added ? table_add(&owner->allocations, added, 0) : -ENOMEM;
    if (id < 0 || buffer_add_holder(described.buffer, owner->client, 0)) {
        table_remove(&owner->allocations, (uint32_t)id);
        buffer_release(described.buffer);
        free(added);
        return -ENOMEM;
    }
    *added = described;
    driver.kfd->user_bytes += user_bytes_of(added);
    *out_handle = (uint64_t)machine_kfd_id(owner->gpu) << 32 | (uint32_t)id;
    return 0;
}

static uint64_t gem_flags(uint32_t flags)
{
    bool extended = flags & UAPI_KFD_ALLOC_EXT_COHERENT && linux_at_least(LINUX_6_12);
    return (flags & FLAG(COHERENT) ? UAPI_GEM_CREATE_COHERENT : 0) |
           (flags & FLAG(UNCACHED) ? UAPI_GEM_CREATE_UNCACHED : 0) |
           (extended ? UAPI_GEM_CREATE_EXT_COHERENT : 0);
}

static int create_memory(uint32_t gpu, uint32_t flags, uint64_t size, buffer **out)
{
    bool device_memory = flags & FLAG(VRAM);
    bool vram = device_memory && machine_kfd_heap(driver_machine(), gpu) == VGPU_VRAM;
    buffer_traits traits = {
        .gpu = gpu,
        .place = vram ? BUFFER_VRAM : BUFFER_GTT,
        .size = size,
        .alignment = GPU_PAGE,
        .domains = vram ? AMDGPU_GEM_DOMAIN_VRAM : AMDGPU_GEM_DOMAIN_GTT,
        .flags = gem_flags(flags) |
                 (vram && flags & FLAG(PUBLIC) ? AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED : 0),
        .host_visible = !device_memory || flags & FLAG(PUBLIC),
    };
    int error = size ? buffer_create(&traits, out) : -ENOMEM;
    if (!error && traits.host_visible)
        buffer_expose(*out);
    return error;
}

static int wrap_user_pages(uint32_t gpu, uint32_t flags, uint64_t address, uint64_t size,
                           buffer **out)
{
    if (!address || address % GPU_PAGE || !size)
        return -EINVAL;
    /* amdgpu_amdkfd_reserve_mem_limit */
    if (size > machine_system_bytes() / 64 * 63 - driver.kfd->user_bytes)
        return -ENOMEM;
    int error = buffer_wrap_user_pages(gpu, address, size, gem_flags(flags), out);
    if (!error && (error = buffer_fault_in(*out)))
        buffer_release(*out);
    return error;
}

static int share_registers(kfd_device *device, uint32_t flags, uint64_t size, buffer **out)
{
    bool doorbells = flags & FLAG(DOORBELL);
    buffer **page = doorbells ? &device->doorbells : &device->hdp_page;
    if (!(flags & (FLAG(DOORBELL) | FLAG(MMIO_REMAP))) ||
        size != (doorbells ? KFD_DOORBELL_BYTES : GPU_PAGE))
        return -EINVAL;
    *out = buffer_retain(kfd_register_page(device, size, page));
    return *out ? 0 : -ENOMEM;
}

int kfd_alloc_memory(kfd_process *process, struct kfd_ioctl_alloc_memory_of_gpu_args *args)
{
    kfd_allocation made = {.va = args->va_addr, .flags = args->flags};
    int error = args->size ? kfd_bind_device(process, args->gpu_id, &made.owner) : -EINVAL;
    if (error)
        return error;
    uint32_t gpu = made.owner->gpu;
    if (made.flags & FLAG(VRAM) && made.flags & FLAG(PUBLIC) &&
        !machine_large_bar(driver_machine(), gpu))
        return -EINVAL;
    /* An AQL ring is half as large as asked, and is mapped twice. */
    uint64_t size = krm_align_up(args->size >> !!(made.flags & FLAG(AQL_QUEUE_MEM)), GPU_PAGE);
    if (made.flags & (FLAG(VRAM) | FLAG(GTT)))
        error = create_memory(gpu, made.flags, size, &made.buffer);
    else if (made.flags & FLAG(USERPTR))
        error = wrap_user_pages(gpu, made.flags, args->mmap_offset, size, &made.buffer);
    else
        error = share_registers(made.owner, made.flags, args->size, &made.buffer);
    if (error)
        return error;
    args->mmap_offset = buffer_mmap_offset(made.buffer);
    return add_allocation(made, &args->handle);
}

int kfd_free_memory(kfd_process *process, struct kfd_ioctl_free_memory_of_gpu_args *args)
{
    if (process->event_page_handle && args->handle == process->event_page_handle)
        return -EPERM;
    kfd_allocation *freed = kfd_find_allocation(process, args->handle);
    if (!freed)
        return -EINVAL;
    if (freed->mapped_on)
        return -EBUSY;
    table_remove(&freed->owner->allocations, (uint32_t)args->handle);
    process->user_bytes -= user_bytes_of(freed);
    buffer_remove_holder(freed->buffer, freed->owner->client, 0);
    buffer_release(freed->buffer);
    free(freed);
    return 0;
}

static uint32_t mapping_count(const kfd_allocation *allocation)
{
    return allocation->flags & FLAG(AQL_QUEUE_MEM) ? 2 : 1;
}

/* NULL if GEM_VA has taken the mapping away. */
static mapping *mapping_of(const kfd_allocation *allocation, vm *space, uint32_t index)
{
    mapping *found = vm_lookup(space, allocation->va + index * allocation->buffer->traits.size);
    return found && found->buffer == allocation->buffer ? found : NULL;
}

static void remove_mappings(const kfd_allocation *allocation, vm *space, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        mapping *found = mapping_of(allocation, space, i);
        if (found)
            vm_unmap(found);
    }
}

static int map_on(kfd_allocation *allocation, kfd_device *device)
{
    const buffer_traits *traits = &allocation->buffer->traits;
    if (!device->client)
        return -ENODEV;
    if (allocation->mapped_on & 1u << device->gpu)
        return 0;
    bool on_the_card = traits->place == BUFFER_VRAM || traits->place == BUFFER_REGISTERS;
    if (!allocation->va ||
        (on_the_card && !machine_reaches_vram(driver_machine(), device->gpu, traits->gpu)))
        return -EINVAL;
    uint32_t flags = AMDGPU_VM_PAGE_READABLE |
                     (allocation->flags & WRITABLE ? AMDGPU_VM_PAGE_WRITEABLE : 0) |
                     (allocation->flags & FLAG(EXECUTABLE) ? AMDGPU_VM_PAGE_EXECUTABLE : 0);
    for (uint32_t i = 0; i < mapping_count(allocation); i++) {
        int error = vm_map(device->client->vm, allocation->buffer,
                           allocation->va + i * traits->size, 0, traits->size, flags, true);
        if (error) {
            remove_mappings(allocation, device->client->vm, i);
            return error;
        }
    }
    allocation->mapped_on |= 1u << device->gpu;
    return 0;
}

static int unmap_from(kfd_allocation *allocation, kfd_device *device)
{
    if (!(allocation->mapped_on & 1u << device->gpu))
        return -EINVAL;
    const mapping *first = mapping_of(allocation, device->client->vm, 0);
    if (first && first->queue_users)
        return -EBUSY;
    remove_mappings(allocation, device->client->vm, mapping_count(allocation));
    allocation->mapped_on &= ~(1u << device->gpu);
    return 0;
}

static int for_each_device(kfd_process *process, struct kfd_ioctl_map_memory_to_gpu_args *args,
                           int (*action)(kfd_allocation *, kfd_device *))
{
    if (!args->n_devices || args->n_success > args->n_devices)
        return -EINVAL;
    uint32_t *ids;
    int error =
        copy_array_from_user(&ids, args->device_ids_array_ptr, args->n_devices, sizeof *ids);
    kfd_allocation *allocation = kfd_find_allocation(process, args->handle);
    if (!error && !allocation)
        error = kfd_find_device(process, (uint32_t)(args->handle >> 32)) ? -ENOMEM : -EINVAL;
    while (!error && args->n_success < args->n_devices) {
        kfd_device *device = kfd_find_device(process, ids[args->n_success]);
        error = device ? action(allocation, device) : -EINVAL;
        args->n_success += !error;
    }
    free(ids);
    return error;
}

int kfd_map_memory(kfd_process *process, struct kfd_ioctl_map_memory_to_gpu_args *args)
{
    return for_each_device(process, args, map_on);
}

int kfd_unmap_memory(kfd_process *process, struct kfd_ioctl_map_memory_to_gpu_args *args)
{
    return for_each_device(process, args, unmap_from);
}

int kfd_available_memory(kfd_process *process, struct kfd_ioctl_get_available_memory_args *args)
{
    const kfd_device *device = kfd_find_device(process, args->gpu_id);
    if (!device)
        return -EINVAL;
    files_collect();
    vgpu_heap heap = machine_kfd_heap(driver_machine(), device->gpu);
    uint64_t available = heap_free_bytes(device->gpu, heap);
    args->available = available - available % (heap == VGPU_VRAM ? KRM_MIB(2) : GPU_PAGE);
    return 0;
}

static uint32_t flags_of_import(const buffer_traits *traits)
{
    return traits->domains & AMDGPU_GEM_DOMAIN_VRAM ? FLAG(VRAM) : FLAG(GTT);
}

int kfd_get_dmabuf_info(kfd_process *process, struct kfd_ioctl_get_dmabuf_info_args *args)
{
    (void)process;
    buffer *shared;
    int error = dmabuf_import((int)args->dmabuf_fd, &shared);
    if (error)
        return error;
    const buffer_traits *traits = &shared->traits;
    if (args->metadata_ptr)
        error = args->metadata_size < traits->metadata_bytes
                    ? -EINVAL
                    : copy_to_user(args->metadata_ptr, traits->metadata, traits->metadata_bytes);
    args->size = traits->size;
    args->metadata_size = traits->metadata_bytes;
    args->gpu_id = machine_kfd_id(traits->gpu);
    args->flags = flags_of_import(traits) |
                  (traits->flags & AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED ? FLAG(PUBLIC) : 0);
    buffer_release(shared);
    return error;
}

int kfd_import_dmabuf(kfd_process *process, struct kfd_ioctl_import_dmabuf_args *args)
{
    kfd_allocation made = {.va = args->va_addr};
    int error = kfd_bind_device(process, args->gpu_id, &made.owner);
    if (error || (error = dmabuf_import((int)args->dmabuf_fd, &made.buffer)))
        return error;
    const buffer_traits *traits = &made.buffer->traits;
    if (!(traits->domains & (AMDGPU_GEM_DOMAIN_VRAM | AMDGPU_GEM_DOMAIN_GTT))) {
        buffer_release(made.buffer);
        return -EINVAL;
    }
    made.flags = flags_of_import(traits) | WRITABLE | FLAG(EXECUTABLE);
    return add_allocation(made, &args->handle);
}

int kfd_export_dmabuf(kfd_process *process, struct uapi_kfd_export_dmabuf *args)
{
    kfd_allocation *exported = kfd_find_allocation(process, args->handle);
    int fd = exported ? dmabuf_export(exported->buffer, (int)args->flags) : -EINVAL;
    if (fd < 0)
        return fd;
    args->dmabuf_fd = (uint32_t)fd;
    return 0;
}
