/* drm_syncobj.c */
#include <stdlib.h>

#include "vgpu/driver/drm.h"

#define SUBMIT_TIMEOUT_NS 5000000000ull

/* The objects and points that one ioctl names. */
typedef struct selection {
    uint32_t count;
    syncobj **objects;
    uint64_t *points;
} selection;

syncobj *syncobj_retain(syncobj *shared)
{
    shared->references++;
    return shared;
}

void syncobj_release(void *object)
{
    syncobj *shared = object;
    if (!shared || --shared->references)
        return;
    watches_forget(shared);
    fence_release(shared->fence);
    free(shared);
}

int syncobj_add(drm_file *client, fence *initial)
{
    syncobj *created = malloc(sizeof *created);
    int handle = created ? table_add(&client->syncobjs, created, 1) : -ENOMEM;
    if (handle < 0)
        free(created);
    else
        *created = (syncobj){1, fence_retain(initial)};
    return handle;
}

int syncobj_attach(syncobj *target, fence *attached, uint64_t point)
{
    driver_changed();
    if (point)
        return fence_append(&target->fence, attached, point);
    fence *replacement = attached ? fence_retain(attached) : fence_new_signalled();
    if (!replacement)
        return -ENOMEM;
    fence_release(target->fence);
    target->fence = replacement;
    return 0;
}

int syncobj_find_fence(drm_file *client, uint32_t handle, uint64_t point, uint32_t flags,
                       fence **out)
{
    *out = NULL;
    if (flags & ~DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT)
        return -EINVAL;
    syncobj *source = table_get(&client->syncobjs, handle);
    if (!source)
        return -ENOENT;
    uint64_t deadline = driver_now_ns() + SUBMIT_TIMEOUT_NS;
    int error = 0;
    syncobj_retain(source);
    while (!error && !fence_find_point(source->fence, point, out))
        error = flags ? driver_sleep(deadline) : -EINVAL;
    fence_retain(*out);
    syncobj_release(source);
    return error;
}

int syncobj_create(drm_file *client, struct drm_syncobj_create *args)
{
    if (args->flags & ~DRM_SYNCOBJ_CREATE_SIGNALED)
        return -EINVAL;
    fence *initial = args->flags ? fence_new_signalled() : NULL;
    int handle = args->flags && !initial ? -ENOMEM : syncobj_add(client, initial);
    fence_release(initial);
    if (handle < 0)
        return handle;
    args->handle = (uint32_t)handle;
    return 0;
}

int syncobj_destroy(drm_file *client, struct drm_syncobj_destroy *args)
{
    syncobj *removed = args->pad ? NULL : table_remove(&client->syncobjs, args->handle);
    syncobj_release(removed);
    return removed ? 0 : -EINVAL;
}

static void selection_free(selection *chosen)
{
    for (uint32_t i = 0; chosen->objects && i < chosen->count; i++)
        syncobj_release(chosen->objects[i]);
    free((void *)chosen->objects);
    free(chosen->points);
}

/* `points` may be 0. Free the selection whatever this returns. */
static int select_objects(drm_file *client, uint64_t user_handles, uint64_t points, uint32_t count,
                          selection *out)
{
    *out = (selection){.count = count};
    if (!count)
        return -EINVAL;
    uint32_t *handles;
    int error = copy_array_from_user(&handles, user_handles, count, sizeof *handles);
    if (!error && (!(out->objects = calloc(count, sizeof *out->objects)) ||
                   !(out->points = calloc(count, sizeof *out->points))))
        error = -ENOMEM;
    for (uint32_t i = 0; !error && i < count; i++) {
        syncobj *found = table_get(&client->syncobjs, handles[i]);
        if (found)
            out->objects[i] = syncobj_retain(found);
        else
            error = -ENOENT;
    }
    free(handles);
    return error || !points ? error
                            : copy_from_user(out->points, points, count * sizeof *out->points);
}

/* drm_syncobj_array_wait_timeout. An entry keeps the first fence that it finds. */
static int wait_for_selection(const selection *chosen, uint32_t flags, int64_t timeout_ns,
                              __u32 *out_first)
{
    struct entry {
        fence *fence;
        bool submitted;
    } *entries = calloc(chosen->count, sizeof *entries);
    if (!entries)
        return -ENOMEM;
    bool available_is_enough = flags & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE;
    bool may_be_missing = available_is_enough || flags & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT;
    uint32_t needed = flags & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL ? chosen->count : 1;
    int error = 0;
    while (!error) {
        uint32_t ready = 0;
        for (uint32_t i = 0; i < chosen->count; i++) {
            struct entry *entry = &entries[i];
            if (!entry->submitted &&
                (entry->submitted =
                     fence_find_point(chosen->objects[i]->fence, chosen->points[i], &entry->fence)))
                fence_retain(entry->fence);
            if (!entry->submitted && !may_be_missing)
                error = -EINVAL;
            if (!entry->submitted || !(available_is_enough || fence_is_signalled(entry->fence)))
                continue;
            if (!available_is_enough)
                fence_observe(entry->fence);
            if (!ready++)
                *out_first = i;
        }
        if (error || ready >= needed)
            break;
        error = driver_sleep(timeout_ns < 0 ? 0 : (uint64_t)timeout_ns);
    }
    for (uint32_t i = 0; i < chosen->count; i++)
        fence_release(entries[i].fence);
    free(entries);
    return error;
}

int syncobj_timeline_wait(drm_file *client, struct drm_syncobj_timeline_wait *args)
{
    uint32_t known = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL | DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT |
                     DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE |
                     (linux_at_least(LINUX_6_12) ? UAPI_SYNCOBJ_WAIT_DEADLINE : 0);
    if (args->flags & ~known)
        return -EINVAL;
    if (!args->count_handles && linux_at_least(LINUX_6_12))
        return 0;
    selection chosen;
    int error = select_objects(client, args->handles, args->points, args->count_handles, &chosen);
    if (!error)
        error = wait_for_selection(&chosen, args->flags, args->timeout_nsec, &args->first_signaled);
    selection_free(&chosen);
    return error;
}

int syncobj_wait(drm_file *client, struct drm_syncobj_wait *args)
{
    if (args->flags & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE)
        return -EINVAL;
    struct drm_syncobj_timeline_wait wait = {.handles = args->handles,
                                             .timeout_nsec = args->timeout_nsec,
                                             .count_handles = args->count_handles,
                                             .flags = args->flags};
    int error = syncobj_timeline_wait(client, &wait);
    args->first_signaled = wait.first_signaled;
    return error;
}

int syncobj_reset(drm_file *client, struct drm_syncobj_array *args)
{
    if (args->pad)
        return -EINVAL;
    selection chosen;
    int error = select_objects(client, args->handles, 0, args->count_handles, &chosen);
    for (uint32_t i = 0; !error && i < chosen.count; i++) {
        fence_release(chosen.objects[i]->fence);
        chosen.objects[i]->fence = NULL;
    }
    selection_free(&chosen);
    return error;
}

int syncobj_signal_points(drm_file *client, struct drm_syncobj_timeline_array *args)
{
    if (args->flags)
        return -EINVAL;
    selection chosen;
    int error = select_objects(client, args->handles, args->points, args->count_handles, &chosen);
    for (uint32_t i = 0; !error && i < chosen.count; i++)
        error = syncobj_attach(chosen.objects[i], NULL, chosen.points[i]);
    selection_free(&chosen);
    return error;
}

int syncobj_signal(drm_file *client, struct drm_syncobj_array *args)
{
    struct drm_syncobj_timeline_array points = {
        .handles = args->handles, .count_handles = args->count_handles, .flags = args->pad};
    return syncobj_signal_points(client, &points);
}

int syncobj_query(drm_file *client, struct drm_syncobj_timeline_array *args)
{
    if (args->flags & ~DRM_SYNCOBJ_QUERY_FLAGS_LAST_SUBMITTED)
        return -EINVAL;
    selection chosen;
    int error = select_objects(client, args->handles, 0, args->count_handles, &chosen);
    for (uint32_t i = 0; !error && i < chosen.count; i++) {
        fence *timeline = chosen.objects[i]->fence;
        chosen.points[i] =
            args->flags && timeline ? timeline->point : fence_completed_point(timeline);
    }
    if (!error)
        error = copy_to_user(args->points, chosen.points, chosen.count * sizeof *chosen.points);
    selection_free(&chosen);
    return error;
}

int syncobj_transfer(drm_file *client, struct drm_syncobj_transfer *args)
{
    if (args->pad)
        return -EINVAL;
    fence *moved;
    int error = syncobj_find_fence(client, args->src_handle, args->src_point, args->flags, &moved);
    syncobj *target = table_get(&client->syncobjs, args->dst_handle);
    if (!target)
        error = -ENOENT;
    else if (!error)
        error = syncobj_attach(target, moved, args->dst_point);
    fence_release(moved);
    return error;
}
