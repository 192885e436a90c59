/* Classic submission: amdgpu_cs.c and amdgpu_bo_list.c. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "vgpu/driver/drm.h"

enum { GANG_SIZE = 4, MAX_LIST_ENTRIES = 128 * 1024 };

typedef struct chunk {
    uint32_t id;
    size_t bytes;
    void *data;
} chunk;

typedef struct signal_point {
    syncobj *target;
    uint64_t point;
} signal_point;

/* One ioctl, as it is parsed. It becomes a job for each ring that its IBs name. */
typedef struct submission {
    drm_file *client;
    context *context;
    uint32_t context_id;
    job *jobs[GANG_SIZE], *leader;
    uint32_t job_count;
    buffer_list *buffers;
    buffer *user_fence;
    uint32_t user_fence_offset;
    fence *dependencies;
    signal_point *signals;
    size_t signal_count;
} submission;

void buffer_list_free(buffer_list *list)
{
    for (uint32_t i = 0; list && i < list->count; i++)
        buffer_release(list->buffers[i]);
    free(list);
}

static buffer_list *buffer_list_new(uint32_t capacity)
{
    return calloc(1, sizeof(buffer_list) + capacity * sizeof(buffer *));
}

static buffer_list *buffer_list_copy(const buffer_list *list)
{
    buffer_list *copy = buffer_list_new(list ? list->count : 0);
    for (uint32_t i = 0; copy && list && i < list->count; i++)
        copy->buffers[copy->count++] = buffer_retain(list->buffers[i]);
    return copy;
}

/* amdgpu_bo_create_list_entry_array: entries may have any size. */
static int buffer_list_from_user(drm_file *client, const struct drm_amdgpu_bo_list_in *in,
                                 buffer_list **out)
{
    if (in->bo_number > MAX_LIST_ENTRIES)
        return -EINVAL;
    uint8_t *entries;
    int error = copy_array_from_user(&entries, in->bo_info_ptr,
                                     (uint64_t)in->bo_number * in->bo_info_size, 1);
    buffer_list *list = buffer_list_new(in->bo_number);
    if (!error && !list)
        error = -ENOMEM;
    for (size_t i = 0; !error && i < in->bo_number; i++) {
        uint32_t handle = 0;
        memcpy(&handle, entries + i * in->bo_info_size, KRM_MIN(in->bo_info_size, sizeof handle));
        buffer *found = buffer_retain(table_get(&client->buffers, handle));
        if (found)
            list->buffers[list->count++] = found;
        else
            error = -ENOENT;
    }
    free(entries);
    if (error)
        buffer_list_free(list);
    *out = error ? NULL : list;
    return error;
}

int bo_list_operation(drm_file *client, union drm_amdgpu_bo_list *args)
{
    int handle = (int)args->in.list_handle;
    buffer_list *list = NULL;
    if (args->in.operation > AMDGPU_BO_LIST_OP_UPDATE)
        return -EINVAL;
    if (args->in.operation == AMDGPU_BO_LIST_OP_DESTROY) {
        buffer_list_free(table_remove(&client->bo_lists, args->in.list_handle));
        handle = 0;
    } else {
        int error = buffer_list_from_user(client, &args->in, &list);
        buffer_list *old = table_get(&client->bo_lists, args->in.list_handle);
        if (error)
            return error;
        if (args->in.operation == AMDGPU_BO_LIST_OP_CREATE) {
            handle = table_add(&client->bo_lists, list, 1);
        } else if (old) {
            client->bo_lists.items[handle] = list;
            buffer_list_free(old);
        } else {
            handle = -ENOENT;
        }
    }
    if (handle < 0) {
        buffer_list_free(list);
        return handle;
    }
    memset(args, 0, sizeof *args);
    args->out.list_handle = (uint32_t)handle;
    return 0;
}

static int parse_ib(submission *cs, const struct drm_amdgpu_cs_chunk_ib *ib)
{
    ring *on;
    int error =
        context_find_ring(cs->client, cs->context_id, ib->ip_type, ib->ip_instance, ib->ring, &on);
    if (error || ib->flags & (AMDGPU_IB_FLAG_CE | AMDGPU_IB_FLAGS_SECURE))
        return -EINVAL;
    uint32_t index = 0, limit = drm_max_ibs(ib->ip_type);
    while (index < cs->job_count && cs->jobs[index]->ring != on)
        index++;
    if (index == GANG_SIZE)
        return -EINVAL;
    if (index == cs->job_count) {
        if (!(cs->jobs[index] = calloc(1, sizeof(job) + limit * sizeof(vgpu_ib))))
            return -ENOMEM;
        cs->jobs[cs->job_count++]->ring = on;
    }
    job *parsed = cs->leader = cs->jobs[index];
    if (parsed->ib_count == limit)
        return -EINVAL;
    /* amdgpu_ib_schedule looks at the first IB's flag alone. */
    bool sync = !parsed->ib_count && ib->flags & AMDGPU_IB_FLAG_EMIT_MEM_SYNC;
    parsed->ibs[parsed->ib_count++] = (vgpu_ib){ib->va_start, ib->ib_bytes / 4, sync};
    return 0;
}

static int parse_user_fence(submission *cs, const struct drm_amdgpu_cs_chunk_fence *data)
{
    buffer *page = table_get(&cs->client->buffers, data->handle);
    if (!page || page->traits.size != GPU_PAGE || data->offset > GPU_PAGE - sizeof(uint64_t) ||
        page->traits.place == BUFFER_USER)
        return -EINVAL;
    buffer_expose(page);
    buffer_release(cs->user_fence);
    cs->user_fence = buffer_retain(page);
    cs->user_fence_offset = data->offset;
    return 0;
}

static int parse_job_dependencies(submission *cs, const chunk *parsed)
{
    const struct drm_amdgpu_cs_chunk_dep *jobs = parsed->data;
    int error = 0;
    for (size_t i = 0; !error && i < parsed->bytes / sizeof *jobs; i++) {
        struct drm_amdgpu_fence name = {jobs[i].ctx_id, jobs[i].ip_type, jobs[i].ip_instance,
                                        jobs[i].ring, jobs[i].handle};
        fence *found;
        error = context_find_fence(cs->client, &name, &found);
        /* Waiting only until the other job starts orders nothing. */
        if (!error && parsed->id == AMDGPU_CHUNK_ID_DEPENDENCIES)
            error = fence_append(&cs->dependencies, found, 0);
    }
    return error;
}

/* The binary chunks hold only the first field of a timeline chunk's entries. */
static struct drm_amdgpu_cs_chunk_syncobj syncobj_entry(const chunk *parsed, size_t index,
                                                        size_t entry_bytes)
{
    struct drm_amdgpu_cs_chunk_syncobj entry = {0};
    memcpy(&entry, (const char *)parsed->data + index * entry_bytes, entry_bytes);
    return entry;
}

static int parse_waits(submission *cs, const chunk *parsed, size_t entry_bytes)
{
    int error = 0;
    for (size_t i = 0; !error && i < parsed->bytes / entry_bytes; i++) {
        struct drm_amdgpu_cs_chunk_syncobj entry = syncobj_entry(parsed, i, entry_bytes);
        fence *found;
        error = syncobj_find_fence(cs->client, entry.handle, entry.point, entry.flags, &found);
        error = error ? error : fence_append(&cs->dependencies, found, 0);
        fence_release(found);
    }
    return error;
}

static int parse_signals(submission *cs, const chunk *parsed, size_t entry_bytes)
{
    size_t count = parsed->bytes / entry_bytes;
    if (cs->signals)
        return -EINVAL;
    if (!(cs->signals = calloc(count + 1, sizeof *cs->signals)))
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        struct drm_amdgpu_cs_chunk_syncobj entry = syncobj_entry(parsed, i, entry_bytes);
        syncobj *target = table_get(&cs->client->syncobjs, entry.handle);
        if (!target)
            return -EINVAL;
        cs->signals[cs->signal_count++] = (signal_point){syncobj_retain(target), entry.point};
    }
    return 0;
}

static int parse_chunk(submission *cs, const chunk *parsed)
{
    enum { CHUNK_ID_GRAPHICS_SHADOW = 0x0a };
    size_t binary = sizeof(struct drm_amdgpu_cs_chunk_sem);
    size_t timeline = sizeof(struct drm_amdgpu_cs_chunk_syncobj);
    switch (parsed->id) {
    case AMDGPU_CHUNK_ID_IB:
        return parsed->bytes < sizeof(struct drm_amdgpu_cs_chunk_ib) ? -EINVAL
                                                                     : parse_ib(cs, parsed->data);
    case AMDGPU_CHUNK_ID_FENCE:
        return parsed->bytes < sizeof(struct drm_amdgpu_cs_chunk_fence)
                   ? -EINVAL
                   : parse_user_fence(cs, parsed->data);
    case AMDGPU_CHUNK_ID_BO_HANDLES:
        return parsed->bytes < sizeof(struct drm_amdgpu_bo_list_in) || cs->buffers
                   ? -EINVAL
                   : buffer_list_from_user(cs->client, parsed->data, &cs->buffers);
    case AMDGPU_CHUNK_ID_DEPENDENCIES:
    case AMDGPU_CHUNK_ID_SCHEDULED_DEPENDENCIES:
        return parse_job_dependencies(cs, parsed);
    case AMDGPU_CHUNK_ID_SYNCOBJ_IN:
        return parse_waits(cs, parsed, binary);
    case AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_WAIT:
        return parse_waits(cs, parsed, timeline);
    case AMDGPU_CHUNK_ID_SYNCOBJ_OUT:
        return parse_signals(cs, parsed, binary);
    case AMDGPU_CHUNK_ID_SYNCOBJ_TIMELINE_SIGNAL:
        return parse_signals(cs, parsed, timeline);
    default:
        return parsed->id == CHUNK_ID_GRAPHICS_SHADOW && linux_at_least(LINUX_6_12) ? 0 : -EINVAL;
    }
}

static int parse_chunks(submission *cs, const struct drm_amdgpu_cs_in *in)
{
    uint64_t *pointers;
    int error = copy_array_from_user(&pointers, in->chunks, in->num_chunks, sizeof *pointers);
    for (uint32_t i = 0; !error && i < in->num_chunks; i++) {
        struct drm_amdgpu_cs_chunk header;
        if ((error = copy_from_user(&header, pointers[i], sizeof header)))
            break;
        chunk parsed = {header.chunk_id, header.length_dw * sizeof(uint32_t), NULL};
        error = copy_array_from_user(&parsed.data, header.chunk_data, parsed.bytes, 1);
        error = error ? error : parse_chunk(cs, &parsed);
        free(parsed.data);
    }
    free(pointers);
    if (error || !cs->leader)
        return error ? error : -EINVAL;
    if (!in->bo_list_handle)
        return 0;
    const buffer_list *list = table_get(&cs->client->bo_lists, in->bo_list_handle);
    if (cs->buffers || !list)
        return cs->buffers ? -EINVAL : -ENOENT;
    return (cs->buffers = buffer_list_copy(list)) ? 0 : -ENOMEM;
}

/* amdgpu_cs_sync_rings: a shared buffer orders this job after other address spaces' work. */
static int depend_if_foreign(fence *plain, void *parsing)
{
    submission *cs = parsing;
    return plain->vm == cs->client->vm ? 0 : fence_append(&cs->dependencies, plain, 0);
}

static int prepare_buffers(submission *cs)
{
    int error = 0;
    for (uint32_t i = 0; !error && cs->buffers && i < cs->buffers->count; i++) {
        const buffer *listed = cs->buffers->buffers[i];
        if (listed->traits.place == BUFFER_USER)
            error = buffer_fault_in(listed);
        if (!error && !(listed->traits.flags & AMDGPU_GEM_CREATE_EXPLICIT_SYNC) &&
            !(error = fence_for_each(listed->writers, depend_if_foreign, cs)))
            error = fence_for_each(listed->readers, depend_if_foreign, cs);
    }
    return error;
}

/* amdgpu_ctx_wait_prev_fence: a ring holds only so many of a context's jobs. */
static int wait_for_room(const submission *cs)
{
    for (uint32_t i = 0; i < cs->job_count;) {
        const ring *on = cs->jobs[i]->ring;
        if (fence_is_signalled(on->recent[(on->submitted + 1) % RING_JOBS]))
            i++;
        else if (driver_sleep(NEVER))
            return -EINTR;
        else
            i = 0;
    }
    return 0;
}

static bool is_cancelled(const context *submitter)
{
    return submitter->guilty ||
           submitter->vram_losses != driver.gpus[submitter->client->vm->gpu].vram_losses;
}

static int commit(submission *cs, uint64_t *out_sequence)
{
    for (uint32_t i = 0; i < cs->job_count; i++) {
        job *each = cs->jobs[i];
        each->dependencies = fence_retain(cs->dependencies);
        if (!(each->finished = fence_new()) || !(each->buffers = buffer_list_copy(cs->buffers)) ||
            ring_start(each->ring))
            return -ENOMEM;
    }
    job *leader = cs->leader;
    leader->user_fence = buffer_retain(cs->user_fence);
    leader->user_fence_offset = cs->user_fence_offset;
    for (uint32_t i = 0; i < cs->job_count; i++)
        job_enqueue(cs->jobs[i]);
    cs->job_count = 0;
    *out_sequence = leader->sequence;

    int error = 0;
    for (uint32_t i = 0; !error && i < leader->buffers->count; i++)
        error = fence_append(&leader->buffers->buffers[i]->writers, leader->finished, 0);
    for (size_t i = 0; !error && i < cs->signal_count; i++)
        error = syncobj_attach(cs->signals[i].target, leader->finished, cs->signals[i].point);
    return error;
}

int cs_submit(drm_file *client, union drm_amdgpu_cs *args)
{
    submission cs = {.client = client,
                     .context_id = args->in.ctx_id,
                     .context = table_get(&client->contexts, args->in.ctx_id)};
    if (!args->in.num_chunks || !cs.context)
        return -EINVAL;
    cs.context->references++;
    uint64_t sequence;
    int error = is_cancelled(cs.context) ? -ECANCELED : parse_chunks(&cs, &args->in);
    error = error ? error : wait_for_room(&cs);
    error = error ? error : prepare_buffers(&cs);
    error = error ? error : is_cancelled(cs.context) ? -ECANCELED : commit(&cs, &sequence);
    if (!error)
        args->out.handle = sequence;

    for (uint32_t i = 0; i < cs.job_count; i++)
        job_free(cs.jobs[i]);
    for (size_t i = 0; i < cs.signal_count; i++)
        syncobj_release(cs.signals[i].target);
    free(cs.signals);
    fence_release(cs.dependencies);
    buffer_release(cs.user_fence);
    buffer_list_free(cs.buffers);
    context_release(cs.context);
    return error;
}
