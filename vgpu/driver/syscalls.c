#include "vgpu/driver/syscalls.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/util.h"
#include "vgpu/driver/calls.h"
#include "vgpu/driver/kfd.h"
#include "vgpu/driver/libc.h"

typedef struct call {
    const char *name;
    unsigned request;
    uint32_t first_release;
    int (*handler)(void *object, void *args);
} call;

#define ADAPTER(name, request, release, handler)     \
    static int call_##name(void *object, void *args) \
    {                                                \
        return handler(object, args);                \
    }
ALL_CALLS(ADAPTER)

#define ROW(name, request, release, handler) {#name, request, LINUX_##release, call_##name},
static const call *const calls_by_kind[] = {
    [FILE_KFD] = (const call[]){KFD_CALLS(ROW){0}},
    [FILE_DRM] = (const call[]){DRM_CALLS(ROW){0}},
    [FILE_DMABUF] = (const call[]){DMABUF_CALLS(ROW){0}},
    [FILE_SYNCOBJ] = (const call[]){{0}},
    [FILE_SYNC_FILE] = (const call[]){SYNC_FILE_CALLS(ROW){0}},
};

/* kfd_ioctl and drm_ioctl go by a request's number, so that its structure can grow. */
static const call *find_call(file_kind kind, unsigned request)
{
    unsigned compared = kind == FILE_KFD ? 0xff : kind == FILE_DRM ? 0xffff : ~0u;
    for (const call *each = calls_by_kind[kind]; each->name; each++)
        if (!((each->request ^ request) & compared) && linux_at_least(each->first_release))
            return each;
    return NULL;
}

/* The caller's structure may be shorter than ours, when the rest is zero, or longer. */
static int run_call(const call *found, const open_file *file, unsigned request, uint64_t argument)
{
    uint64_t args[(_IOC_SIZEMASK + 1) / sizeof(uint64_t)];
    size_t size = _IOC_SIZE(request);
    unsigned directions =
        _IOC_DIR(file->kind == FILE_DRM ? request & found->request : found->request);
    memset(args, 0, KRM_MAX(size, _IOC_SIZE(found->request)));
    if (directions & _IOC_WRITE && copy_from_user(args, argument, size))
        return -EFAULT;
    /* Another thread may close the descriptor while this one sleeps. */
    drm_file *client = file->kind == FILE_DRM ? drm_file_retain(file->object) : NULL;
    int result = found->handler(file->object, args);
    if (client)
        drm_file_release(client);
    return directions & _IOC_READ && copy_to_user(argument, args, size) ? -EFAULT : result;
}

static int ioctl_locked(const open_file *file, unsigned request, uint64_t argument)
{
    if (!file->inode || file->inherited)
        return -EBADF;
    const call *found = find_call(file->kind, request);
    if (!found)
        return file->kind == FILE_DRM && _IOC_TYPE(request) == DRM_IOCTL_BASE ? -EINVAL : -ENOTTY;
    int error = driver_injected_failure(found->name);
    return error ? error : run_call(found, file, request, argument);
}

int driver_ioctl(const open_file *file, unsigned request, uint64_t argument)
{
    driver_lock();
    int result = ioctl_locked(file, request, argument);
    driver_unlock();
    return result;
}

int driver_open(dev_t device, int flags)
{
    driver_lock();
    int result = driver_injected_failure("open");
    if (is_planted(driver_machine()->plants, PLANT_LOCKED_NODES))
        result = -EACCES;
    result = result ? result : arena_descriptor();
    if (result >= 0 && major(device) == KFD_CHAR_MAJOR)
        result = kfd_open(device, flags);
    else if (result >= 0)
        result = drm_open(minor(device) % FIRST_RENDER_MINOR, minor(device) < FIRST_RENDER_MINOR,
                          device, flags);
    driver_unlock();
    return result;
}

static int check_mmap(const open_file *file, const buffer *mapped, uint64_t size, uint64_t offset)
{
    if (file->kind == FILE_KFD)
        return kfd_check_mmap(file->object, mapped, size);
    if (file->kind == FILE_DRM)
        return drm_check_mmap(file->object, mapped, size);
    if (offset > mapped->traits.size || size > mapped->traits.size - offset)
        return -EINVAL;
    return mapped->traits.flags & AMDGPU_GEM_CREATE_NO_CPU_ACCESS ? -EPERM : 0;
}

static int mmap_locked(void **address, size_t size, int protection, int flags, int fd,
                       uint64_t offset)
{
    const open_file *file = file_find(fd);
    if (!file || file->inherited)
        return -EBADF;
    if (file->kind == FILE_SYNCOBJ || file->kind == FILE_SYNC_FILE)
        return -ENODEV;
    bool dmabuf = file->kind == FILE_DMABUF;
    buffer *mapped = dmabuf ? file->object : buffer_at_offset(offset);
    bool copy_on_write = (flags & MAP_TYPE) == MAP_PRIVATE && protection != PROT_NONE;
    int error = driver_injected_failure("mmap");
    if (!error)
        error = !mapped || copy_on_write
                    ? -EINVAL
                    : check_mmap(file, mapped, krm_align_up(size, GPU_PAGE), offset);
    if (error)
        return error;

    uint64_t start;
    int backing = dmabuf_backing(mapped, &start);
    if (protection != PROT_NONE && start < ARENA_BYTES)
        buffer_expose(mapped);
    /* Mapping the program's own descriptor keeps its file open, as in the kernel. */
    *address =
        libc_mmap(*address, size, protection, flags, dmabuf || mapped->foreign ? backing : fd,
                  (off_t)(start + (dmabuf ? offset : 0)));
    if (*address == MAP_FAILED)
        return -errno;
    madvise(*address, size, MADV_DONTDUMP);
    if (file->kind == FILE_KFD)
        madvise(*address, size, MADV_DONTFORK);
    return 0;
}

int driver_mmap(void **address, size_t size, int protection, int flags, int fd, uint64_t offset)
{
    driver_lock();
    int result = mmap_locked(address, size, protection, flags, fd, offset);
    driver_unlock();
    return result;
}

void driver_closed(void)
{
    driver_lock();
    files_collect();
    driver_unlock();
}

void driver_recover(uint32_t gpu)
{
    driver_lock();
    driver_reset_gpu(gpu);
    driver_unlock();
}
