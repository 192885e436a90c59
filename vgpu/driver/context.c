/* amdgpu_ctx.c, and the waits of amdgpu_cs.c. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "vgpu/driver/drm.h"

void context_release(context *shared)
{
    if (--shared->references)
        return;
    for (size_t type = 0; type < KRM_COUNT(shared->rings); type++) {
        for (size_t i = 0; i < CONTEXT_RINGS; i++) {
            ring *each = &shared->rings[type][i];
            ring_stop(each);
            for (size_t slot = 0; slot < RING_JOBS; slot++)
                fence_release(each->recent[slot]);
        }
    }
    free(shared);
}

static int create(drm_file *client, union drm_amdgpu_ctx *args)
{
    int32_t priority = args->in.priority;
    if ((priority == AMDGPU_CTX_PRIORITY_HIGH || priority == AMDGPU_CTX_PRIORITY_VERY_HIGH) &&
        !drm_has_sys_nice())
        return -EACCES;
    context *created = calloc(1, sizeof *created);
    int id = created ? table_add(&client->contexts, created, 1) : -ENOMEM;
    if (id < 0) {
        free(created);
        return id;
    }
    const struct driver_gpu *gpu = &driver.gpus[client->vm->gpu];
    created->references = 1;
    created->client = client;
    created->resets = created->resets_queried = gpu->resets;
    created->vram_losses = gpu->vram_losses;
    args->out.alloc.ctx_id = (uint32_t)id;
    return 0;
}

int context_operation(drm_file *client, union drm_amdgpu_ctx *args)
{
    uint32_t operation = args->in.op, flags = args->in.flags;
    if (flags && operation != AMDGPU_CTX_OP_SET_STABLE_PSTATE && linux_at_least(LINUX_6_12))
        return -EINVAL;
    if (operation == AMDGPU_CTX_OP_ALLOC_CTX)
        return create(client, args);
    context *found = table_get(&client->contexts, args->in.ctx_id);
    if (!found)
        return -EINVAL;
    const struct driver_gpu *gpu = &driver.gpus[client->vm->gpu];
    switch (operation) {
    case AMDGPU_CTX_OP_FREE_CTX:
        context_release(table_remove(&client->contexts, args->in.ctx_id));
        return 0;
    case AMDGPU_CTX_OP_QUERY_STATE:
        memset(args, 0, sizeof *args);
        if (found->resets_queried != gpu->resets)
            args->out.state.reset_status = AMDGPU_CTX_UNKNOWN_RESET;
        found->resets_queried = gpu->resets;
        return 0;
    case AMDGPU_CTX_OP_QUERY_STATE2:
        args->out.state.hangs = 0;
        args->out.state.flags =
            (found->resets != gpu->resets ? AMDGPU_CTX_QUERY2_FLAGS_RESET : 0) |
            (found->vram_losses != gpu->vram_losses ? AMDGPU_CTX_QUERY2_FLAGS_VRAMLOST : 0) |
            (found->guilty ? AMDGPU_CTX_QUERY2_FLAGS_GUILTY : 0);
        return 0;
    case AMDGPU_CTX_OP_GET_STABLE_PSTATE:
        args->out.pstate.flags = found->power_state;
        return 0;
    case AMDGPU_CTX_OP_SET_STABLE_PSTATE:
        if (flags > AMDGPU_CTX_STABLE_PSTATE_PEAK)
            return -EINVAL;
        found->power_state = flags;
        return 0;
    default:
        return -EINVAL;
    }
}

/* amdgpu_ctx_get_entity. A context has two SDMA entities even where the chip has one engine. */
int context_find_ring(drm_file *client, uint32_t context_id, uint32_t ip_type, uint32_t instance,
                      uint32_t index, ring **out)
{
    context *found = table_get(&client->contexts, context_id);
    bool sdma = ip_type == AMDGPU_HW_IP_DMA;
    if (!found || instance || index >= (sdma ? 2 : drm_ring_count(client->vm->gpu, ip_type)))
        return -EINVAL;
    *out = &found->rings[sdma][index];
    (*out)->context = found;
    (*out)->ip_type = ip_type;
    return 0;
}

/* amdgpu_ctx_get_fence */
int context_find_fence(drm_file *client, const struct drm_amdgpu_fence *name, fence **out)
{
    ring *found;
    int error = context_find_ring(client, name->ctx_id, name->ip_type, name->ip_instance,
                                  name->ring, &found);
    if (error)
        return error;
    uint64_t sequence = name->seq_no == UINT64_MAX ? found->submitted : name->seq_no;
    if (sequence > found->submitted)
        return -EINVAL;
    *out = sequence + RING_JOBS > found->submitted ? found->recent[sequence % RING_JOBS] : NULL;
    return 0;
}

/* Waits for all of the named jobs, or any. Gives the error of one that failed. */
static int wait_for_jobs(drm_file *client, const struct drm_amdgpu_fence *names, uint32_t count,
                         bool all, uint64_t timeout_ns, bool *out_done, __u32 *out_first)
{
    fence **fences = calloc(count + 1, sizeof *fences);
    int error = fences ? 0 : -ENOMEM;
    for (uint32_t i = 0; !error && i < count; i++)
        if (!(error = context_find_fence(client, &names[i], &fences[i])))
            fence_retain(fences[i]);
    *out_done = false;
    while (!error && !*out_done) {
        uint32_t finished = 0;
        for (uint32_t i = count; i-- > 0;) {
            if (fence_is_signalled(fences[i])) {
                fence_observe(fences[i]);
                finished++;
                *out_first = i;
                error = fence_error(fences[i]) ? fence_error(fences[i]) : error;
            }
        }
        *out_done = all ? finished == count : finished > 0;
        if (!error && !*out_done && (error = driver_sleep(drm_deadline(timeout_ns))) == -ETIME) {
            error = 0;
            break;
        }
    }
    for (uint32_t i = 0; fences && i < count; i++)
        fence_release(fences[i]);
    free((void *)fences);
    return error;
}

int context_wait(drm_file *client, union drm_amdgpu_wait_cs *args)
{
    struct drm_amdgpu_fence name = {args->in.ctx_id, args->in.ip_type, args->in.ip_instance,
                                    args->in.ring, args->in.handle};
    bool done;
    __u32 first;
    int error = wait_for_jobs(client, &name, 1, true, args->in.timeout, &done, &first);
    if (!error) {
        memset(args, 0, sizeof *args);
        args->out.status = !done;
    }
    return error;
}

int context_wait_fences(drm_file *client, union drm_amdgpu_wait_fences *args)
{
    struct drm_amdgpu_fence *names;
    bool done = false, all = args->in.wait_all;
    __u32 first = UINT32_MAX;
    if (!all && !args->in.fence_count)
        return -EINVAL;
    int error = copy_array_from_user(&names, args->in.fences, args->in.fence_count, sizeof *names);
    if (!error)
        error = wait_for_jobs(client, names, args->in.fence_count, all, args->in.timeout_ns, &done,
                              &first);
    free(names);
    if (!error) {
        memset(args, 0, sizeof *args);
        args->out.status = done;
        args->out.first_signaled = all ? 0 : first;
    }
    return error;
}

int context_fence_to_handle(drm_file *client, union drm_amdgpu_fence_to_handle *args)
{
    fence *found;
    uint32_t what = args->in.what;
    int result = context_find_fence(client, &args->in.fence, &found);
    if (result || what > AMDGPU_FENCE_TO_HANDLE_GET_SYNC_FILE_FD)
        return -EINVAL;
    if (!(found = found ? fence_retain(found) : fence_new_signalled()))
        return -ENOMEM;
    result = what == AMDGPU_FENCE_TO_HANDLE_GET_SYNC_FILE_FD ? sync_file_create(found)
                                                             : syncobj_add(client, found);
    fence_release(found);
    if (result >= 0 && what == AMDGPU_FENCE_TO_HANDLE_GET_SYNCOBJ_FD) {
        syncobj *created = table_remove(&client->syncobjs, (uint32_t)result);
        result = syncobj_descriptor(created);
        syncobj_release(created);
    }
    if (result < 0)
        return result;
    args->out.handle = (uint32_t)result;
    return 0;
}
