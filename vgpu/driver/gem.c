/* amdgpu_gem.c and drm_prime.c */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "vgpu/driver/drm.h"

/* Takes the reference to `held`. */
static int add_handle(drm_file *client, buffer *held, __u32 *out)
{
    int handle = table_add(&client->buffers, held, 1);
    if (handle < 0 || buffer_add_holder(held, client, (uint32_t)handle)) {
        table_remove(&client->buffers, (uint32_t)handle);
        buffer_release(held);
        return -ENOMEM;
    }
    *out = (uint32_t)handle;
    return 0;
}

/* amdgpu_gem_object_close takes the buffer's mappings with it. */
static int close_handle(drm_file *client, uint32_t handle)
{
    buffer *held = table_remove(&client->buffers, handle);
    if (!held)
        return -EINVAL;
    buffer_remove_holder(held, client, handle);
    if (!buffer_find_holder(held, client))
        vm_unmap_buffer(client->vm, held);
    buffer_release(held);
    return 0;
}

int gem_close(drm_file *client, struct drm_gem_close *args)
{
    return close_handle(client, args->handle);
}

void gem_close_all(drm_file *client)
{
    for (uint32_t handle = 0; handle < client->buffers.capacity; handle++)
        close_handle(client, handle);
    table_free(&client->buffers);
}

static uint64_t settable_flags(void)
{
    uint64_t flags = AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED | AMDGPU_GEM_CREATE_NO_CPU_ACCESS |
                     AMDGPU_GEM_CREATE_CPU_GTT_USWC | AMDGPU_GEM_CREATE_VRAM_CLEARED |
                     AMDGPU_GEM_CREATE_VM_ALWAYS_VALID | AMDGPU_GEM_CREATE_EXPLICIT_SYNC |
                     UAPI_GEM_CREATE_DISCARDABLE;
    if (linux_at_least(LINUX_6_12))
        flags |= UAPI_GEM_CREATE_GFX12_DCC;
    if (linux_at_least(LINUX_7_0))
        flags |= AMDGPU_GEM_CREATE_VRAM_WIPE_ON_RELEASE | UAPI_GEM_CREATE_COHERENT |
                 UAPI_GEM_CREATE_UNCACHED | UAPI_GEM_CREATE_EXT_COHERENT;
    return flags;
}

static int place(buffer_traits *traits, buffer **out)
{
    enum { DOORBELL_APERTURE = 2 << 20 };
    if (traits->domains & (AMDGPU_GEM_DOMAIN_GDS | AMDGPU_GEM_DOMAIN_GWS | AMDGPU_GEM_DOMAIN_OA))
        return traits->flags & AMDGPU_GEM_CREATE_VM_ALWAYS_VALID ? -EINVAL : -ENOMEM;
    if (traits->domains & AMDGPU_GEM_DOMAIN_VRAM) {
        traits->place = BUFFER_VRAM;
        if (buffer_create(traits, out) == 0)
            return 0;
    } else if (traits->domains & UAPI_GEM_DOMAIN_DOORBELL) {
        traits->place = BUFFER_REGISTERS;
        return traits->size > DOORBELL_APERTURE ? -ENOMEM : buffer_create_uncharged(traits, out);
    }
    traits->place = BUFFER_GTT; /* also when VRAM is full */
    return buffer_create(traits, out);
}

int gem_create(drm_file *client, union drm_amdgpu_gem_create *args)
{
    uint64_t domains = linux_at_least(LINUX_6_12) ? 0x7f : 0x3f;
    if (args->in.domain_flags & ~settable_flags() || args->in.domains & ~domains)
        return -EINVAL;
    buffer_traits traits = {
        .gpu = client->vm->gpu,
        .size = krm_align_up(args->in.bo_size, GPU_PAGE),
        .alignment = krm_align_up(args->in.alignment, GPU_PAGE),
        .domains = args->in.domains,
        .flags = args->in.domain_flags,
        .host_visible = !(args->in.domain_flags & AMDGPU_GEM_CREATE_NO_CPU_ACCESS),
    };
    buffer *created;
    int error = traits.size ? place(&traits, &created) : -EINVAL;
    if (error)
        return error;
    if (traits.flags & AMDGPU_GEM_CREATE_VM_ALWAYS_VALID)
        created->always_valid = client->vm;
    memset(args, 0, sizeof *args);
    return add_handle(client, created, &args->out.handle);
}

int gem_userptr(drm_file *client, struct drm_amdgpu_gem_userptr *args)
{
    uint32_t known = AMDGPU_GEM_USERPTR_READONLY | AMDGPU_GEM_USERPTR_ANONONLY |
                     AMDGPU_GEM_USERPTR_VALIDATE | AMDGPU_GEM_USERPTR_REGISTER;
    if ((args->addr | args->size) % GPU_PAGE || args->flags & ~known || !args->size)
        return -EINVAL;
    if (!(args->flags & (AMDGPU_GEM_USERPTR_READONLY | AMDGPU_GEM_USERPTR_REGISTER)))
        return -EACCES;
    buffer *created;
    int error = buffer_wrap_user_pages(client->vm->gpu, args->addr, args->size, 0, &created);
    if (error)
        return error;
    created->read_only = args->flags & AMDGPU_GEM_USERPTR_READONLY;
    if (args->flags & AMDGPU_GEM_USERPTR_VALIDATE && (error = buffer_fault_in(created))) {
        buffer_release(created);
        return error;
    }
    return add_handle(client, created, &args->handle);
}

int gem_mmap_offset(drm_file *client, union drm_amdgpu_gem_mmap *args)
{
    buffer *mapped = table_get(&client->buffers, args->in.handle);
    memset(args, 0, sizeof *args);
    if (!mapped)
        return -ENOENT;
    if (mapped->traits.place == BUFFER_USER ||
        mapped->traits.flags & AMDGPU_GEM_CREATE_NO_CPU_ACCESS)
        return -EPERM;
    buffer_expose(mapped);
    args->out.addr_ptr = buffer_mmap_offset(mapped);
    return 0;
}

static int check_va_arguments(struct uapi_gem_va *args)
{
    uint32_t ordinary = AMDGPU_VM_DELAY_UPDATE | AMDGPU_VM_PAGE_READABLE |
                        AMDGPU_VM_PAGE_WRITEABLE | AMDGPU_VM_PAGE_EXECUTABLE |
                        AMDGPU_VM_MTYPE_MASK | UAPI_VM_PAGE_NOALLOC;
    uint32_t sparse = AMDGPU_VM_DELAY_UPDATE | AMDGPU_VM_PAGE_PRT;
    if (args->va_address < vm_lowest_address() ||
        (args->va_address >= VM_HOLE_START && args->va_address < VM_HOLE_END))
        return -EINVAL;
    args->va_address %= VM_BYTES;
    if (args->va_address + args->map_size > vm_address_limit())
        return -EINVAL;
    if (args->flags & ~ordinary && args->flags & ~sparse)
        return -EINVAL;
    return args->operation >= AMDGPU_VA_OP_MAP && args->operation <= AMDGPU_VA_OP_REPLACE ? 0
                                                                                          : -EINVAL;
}

static int change_mappings(vm *space, buffer *mapped, const struct uapi_gem_va *args)
{
    uint64_t va = args->va_address, size = args->map_size;
    if (args->operation == AMDGPU_VA_OP_CLEAR)
        return vm_clear(space, va, size);
    if (args->operation == AMDGPU_VA_OP_UNMAP) {
        mapping *found = vm_lookup(space, va);
        if (!found || found->buffer != mapped || found->va != va - va % GPU_PAGE)
            return -ENOENT;
        vm_unmap(found);
        return 0;
    }
    int error = vm_check_range(mapped, va, args->offset_in_bo, size);
    if (!error && args->operation == AMDGPU_VA_OP_REPLACE)
        error = vm_clear(space, va, size);
    return error ? error : vm_map(space, mapped, va, args->offset_in_bo, size, args->flags, false);
}

/* amdgpu_gem_add_input_fence */
static int wait_for_input_fences(drm_file *client, const struct uapi_gem_va *args)
{
    uint32_t *handles;
    int error = copy_array_from_user(&handles, args->input_fence_syncobj_handles,
                                     args->num_syncobj_handles, sizeof *handles);
    for (uint32_t i = 0; !error && i < args->num_syncobj_handles; i++) {
        fence *input = NULL;
        error = handles[i] ? syncobj_find_fence(client, handles[i], 0, 0, &input) : -EINVAL;
        error = error ? error : fence_wait(input, NEVER);
        fence_release(input);
    }
    free(handles);
    return error;
}

int gem_va(drm_file *client, struct uapi_gem_va *args)
{
    bool has_fences = linux_at_least(LINUX_7_0);
    int error = check_va_arguments(args);
    if (error || (has_fences && (error = wait_for_input_fences(client, args))))
        return error;
    buffer *mapped = NULL;
    if (args->operation != AMDGPU_VA_OP_CLEAR && !(args->flags & AMDGPU_VM_PAGE_PRT) &&
        !(mapped = table_get(&client->buffers, args->handle)))
        return -ENOENT;
    syncobj *timeline = NULL;
    if (has_fences && args->vm_timeline_syncobj_out &&
        !(timeline = table_get(&client->syncobjs, args->vm_timeline_syncobj_out)))
        return -ENOENT;
    error = change_mappings(client->vm, mapped, args);
    if (error || !timeline || args->flags & AMDGPU_VM_DELAY_UPDATE)
        return error;

    fence *update = fence_new_signalled();
    if (!update)
        return -ENOMEM;
    update->vm = client->vm;
    update->vm_update = client->vm->updates;
    error = syncobj_attach(timeline, update, args->vm_timeline_point);
    fence_release(update);
    return error;
}

int gem_wait_idle(drm_file *client, union drm_amdgpu_gem_wait_idle *args)
{
    const buffer *awaited = table_get(&client->buffers, args->in.handle);
    if (!awaited)
        return -ENOENT;
    fence *users = NULL;
    int error = buffer_collect_fences(awaited, true, &users);
    error = error ? error : fence_wait(users, drm_deadline(args->in.timeout));
    fence_release(users);
    if (error && error != -ETIME)
        return error;
    memset(args, 0, sizeof *args);
    args->out.status = error == -ETIME;
    return 0;
}

int gem_metadata(drm_file *client, struct drm_amdgpu_gem_metadata *args)
{
    buffer *labelled = table_get(&client->buffers, args->handle);
    if (!labelled)
        return -ENOENT;
    buffer_traits *traits = &labelled->traits;
    if (args->op == AMDGPU_GEM_METADATA_OP_GET_METADATA) {
        args->data.tiling_info = traits->tiling;
        args->data.flags = traits->metadata_flags;
        args->data.data_size_bytes = traits->metadata_bytes;
        memcpy(args->data.data, traits->metadata, traits->metadata_bytes);
    } else if (args->op == AMDGPU_GEM_METADATA_OP_SET_METADATA) {
        if (args->data.data_size_bytes > sizeof traits->metadata)
            return -EINVAL;
        traits->tiling = args->data.tiling_info;
        traits->metadata_flags = args->data.flags;
        traits->metadata_bytes = args->data.data_size_bytes;
        memcpy(traits->metadata, args->data.data, traits->metadata_bytes);
    }
    return 0;
}

int gem_operation(drm_file *client, struct drm_amdgpu_gem_op *args)
{
    buffer *subject = table_get(&client->buffers, args->handle);
    if (!subject)
        return -ENOENT;
    buffer_traits *traits = &subject->traits;
    if (args->op == AMDGPU_GEM_OP_GET_GEM_CREATE_INFO) {
        struct drm_amdgpu_gem_create_in info = {traits->size, traits->alignment, traits->domains,
                                                traits->flags};
        return copy_to_user(args->value, &info, sizeof info);
    }
    if (args->op != AMDGPU_GEM_OP_SET_PLACEMENT)
        return -EINVAL;
    if (traits->place == BUFFER_USER)
        return -EPERM;
    /* Only a preference: buffers here never move. */
    traits->domains =
        args->value & (AMDGPU_GEM_DOMAIN_VRAM | AMDGPU_GEM_DOMAIN_GTT | AMDGPU_GEM_DOMAIN_CPU);
    return 0;
}

int gem_export(drm_file *client, struct drm_prime_handle *args)
{
    if (args->flags & ~(uint32_t)(DRM_CLOEXEC | DRM_RDWR))
        return -EINVAL;
    buffer *exported = table_get(&client->buffers, args->handle);
    int fd = exported ? dmabuf_export(exported, (int)args->flags) : -ENOENT;
    if (fd < 0)
        return fd;
    args->fd = fd;
    return 0;
}

int gem_import(drm_file *client, struct drm_prime_handle *args)
{
    buffer *imported;
    int error = dmabuf_import(args->fd, &imported);
    if (error)
        return error;
    const buffer_holder *holder = buffer_find_holder(imported, client);
    if (!holder || !holder->handle)
        return add_handle(client, imported, &args->handle);
    args->handle = holder->handle;
    buffer_release(imported);
    return 0;
}
