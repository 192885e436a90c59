/* Fences and sync objects as descriptors: sync_file.c, and those parts of drm_syncobj.c. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "vgpu/driver/drm.h"
#include "vgpu/driver/files.h"
#include "vgpu/driver/libc.h"

/* A descriptor to make readable: a sync file's, or an eventfd that awaits a sync object's point. */
typedef struct watch {
    fence *fence;
    int fd;
    bool is_eventfd, available_is_enough;
    const syncobj *awaited; /* until the point is submitted */
    uint64_t point;
    uint32_t id; /* among the driver's watches, while it is one */
} watch;

static void watch_free(void *object)
{
    watch *finished = object;
    if (table_get(&driver.watches, finished->id) == finished)
        table_remove(&driver.watches, finished->id);
    if (finished->is_eventfd)
        libc_close(finished->fd);
    fence_release(finished->fence);
    free(finished);
}

static watch *watch_new(void)
{
    watch *created = calloc(1, sizeof *created);
    int id = created ? table_add(&driver.watches, created, 0) : -1;
    if (id < 0) {
        free(created);
        return NULL;
    }
    created->id = (uint32_t)id;
    driver_changed();
    return created;
}

void watches_notify(void)
{
    TABLE_FOR_EACH (watch, each, &driver.watches) {
        if (each->awaited && fence_find_point(each->awaited->fence, each->point, &each->fence)) {
            fence_retain(each->fence);
            each->awaited = NULL;
        }
        if (each->awaited || !(each->available_is_enough || fence_is_signalled(each->fence)))
            continue;
        if (!each->available_is_enough)
            fence_observe(each->fence);
        if (each->is_eventfd) {
            eventfd_write(each->fd, 1);
            watch_free(each);
        } else {
            send(each->fd, "", 1, MSG_NOSIGNAL);
            table_remove(&driver.watches, each->id);
        }
    }
}

void watches_forget(const syncobj *destroyed)
{
    TABLE_FOR_EACH (watch, each, &driver.watches)
        if (each->awaited == destroyed)
            watch_free(each);
}

int sync_file_create(fence *watched)
{
    watch *created = watch_new();
    if (!created)
        return -ENOMEM;
    open_file *file;
    created->fence = watched ? fence_retain(watched) : fence_new_signalled();
    int fd =
        created->fence ? file_open_socket(FILE_SYNC_FILE, created, watch_free, &file) : -ENOMEM;
    if (fd < 0)
        watch_free(created);
    else
        created->fd = file->probe;
    return fd;
}

fence *sync_file_fence(int fd)
{
    const watch *file = file_object(fd, FILE_SYNC_FILE);
    return file ? file->fence : NULL;
}

int sync_file_merge(void *file, struct sync_merge_data *args)
{
    if (args->flags || args->pad)
        return -EINVAL;
    fence *other = sync_file_fence(args->fd2), *both = NULL;
    if (!other)
        return -ENOENT;
    bool merged = !fence_append(&both, ((watch *)file)->fence, 0) && !fence_append(&both, other, 0);
    int fd = merged ? sync_file_create(both) : -ENOMEM;
    fence_release(both);
    if (fd < 0)
        return fd;
    args->fence = fd;
    return 0;
}

/* A sync file is described as one fence, however many it merges. */
int sync_file_describe(void *file, struct sync_file_info *args)
{
    if (args->flags || args->pad)
        return -EINVAL;
    fence *described = ((watch *)file)->fence;
    int error = fence_error(described);
    struct sync_fence_info info = {.driver_name = "amdgpu"};
    info.status = args->status = !fence_is_signalled(described) ? 0 : error ? error : 1;
    bool wanted = args->num_fences;
    args->num_fences = 1;
    snprintf(args->name, sizeof args->name, "amdgpu");
    return wanted ? copy_to_user(args->sync_fence_info, &info, sizeof info) : 0;
}

int syncobj_descriptor(syncobj *shared)
{
    open_file *file;
    int fd = file_open_socket(FILE_SYNCOBJ, shared, syncobj_release, &file);
    if (fd >= 0)
        syncobj_retain(shared);
    return fd;
}

/* Whether the arguments are valid; then `point` is what the kernel would use. */
static bool check_handle_arguments(struct uapi_syncobj_handle *args, uint64_t *point)
{
    bool has_points = linux_at_least(LINUX_7_0);
    uint32_t sync_file = DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE;
    *point = args->flags & UAPI_SYNCOBJ_HANDLE_TIMELINE ? args->point : 0;
    if (args->pad || args->flags & ~(sync_file | (has_points ? UAPI_SYNCOBJ_HANDLE_TIMELINE : 0)))
        return false;
    return !has_points || args->flags & sync_file || !args->point;
}

int syncobj_export(drm_file *client, struct uapi_syncobj_handle *args)
{
    uint64_t point;
    if (!check_handle_arguments(args, &point))
        return -EINVAL;
    int result;
    if (args->flags & DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE) {
        fence *exported;
        result = syncobj_find_fence(client, args->handle, point, 0, &exported);
        result = result ? result : sync_file_create(exported);
        fence_release(exported);
    } else {
        syncobj *exported = table_get(&client->syncobjs, args->handle);
        result = exported ? syncobj_descriptor(exported) : -EINVAL;
    }
    if (result < 0)
        return result;
    args->fd = result;
    return 0;
}

int syncobj_import(drm_file *client, struct uapi_syncobj_handle *args)
{
    uint64_t point;
    if (!check_handle_arguments(args, &point))
        return -EINVAL;
    if (args->flags & DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE) {
        fence *imported = sync_file_fence(args->fd);
        syncobj *target = table_get(&client->syncobjs, args->handle);
        return !imported ? -EINVAL : !target ? -ENOENT : syncobj_attach(target, imported, point);
    }
    syncobj *imported = file_object(args->fd, FILE_SYNCOBJ);
    int handle = imported ? table_add(&client->syncobjs, imported, 1) : -EINVAL;
    if (handle < 0)
        return handle;
    syncobj_retain(imported);
    args->handle = (uint32_t)handle;
    return 0;
}

/* eventfd_ctx_fdget */
static int check_eventfd(int fd)
{
    char path[64], target[32] = "";
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    if (readlink(path, target, sizeof target - 1) < 0)
        return -EBADF;
    return strcmp(target, "anon_inode:[eventfd]") ? -EINVAL : 0;
}

int syncobj_eventfd(drm_file *client, struct uapi_syncobj_eventfd *args)
{
    if (args->flags & ~DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE || args->pad)
        return -EINVAL;
    const syncobj *awaited = table_get(&client->syncobjs, args->handle);
    int error = awaited ? check_eventfd(args->fd) : -ENOENT;
    if (error)
        return error;
    watch *created = watch_new();
    if (!created)
        return -ENOMEM;
    created->fd = fcntl(args->fd, F_DUPFD_CLOEXEC, 0);
    created->is_eventfd = true;
    created->available_is_enough = args->flags;
    created->awaited = awaited;
    created->point = args->point;
    if (created->fd >= 0)
        return 0;
    watch_free(created);
    return -ENOMEM;
}
