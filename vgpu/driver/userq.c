/* DRM user queues: amdgpu_userq.c, mes_userqueue.c and amdgpu_userq_fence.c. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/util.h"
#include "vgpu/driver/drm.h"

enum { MAX_QUEUES = 512, MAX_HANDLES = 1 << 16, PRIORITY_MASK = 3, FLAG_SECURE = 4 };

typedef struct userq {
    vm *vm;
    hardware_queue hardware; /* its fence value is the last PROTECTED_FENCE_SIGNAL's position */
    buffer *doorbell, *write_pointer;
    uint64_t fence_va;
    fence *fences; /* those that USERQ_SIGNAL made */
    uint64_t deadline;
} userq;

static int signal_if_reached(fence *plain, void *source)
{
    const userq *queue = source;
    if (plain->signalled)
        return 0;
    if (*queue->hardware.fence_value >= plain->value) {
        fence_signal(plain, 0);
    } else if (!queue->hardware.engine) { /* amdgpu_userq_fence_driver_force_completion */
        fence_signal(plain, -ECANCELED);
    }
    return 0;
}

static void complete_fences(userq *queue)
{
    fence_for_each(queue->fences, signal_if_reached, queue);
    if (!queue->hardware.engine && queue->fences &&
        *queue->hardware.fence_value < queue->fences->inner->value)
        *queue->hardware.fence_value = queue->fences->inner->value;
}

static void cancel(userq *queue)
{
    hardware_queue_stop(&queue->hardware);
    interrupts_forget(queue);
    complete_fences(queue);
}

static void handle_fence(void *source, uint64_t position, uint32_t unused)
{
    (void)position, (void)unused;
    complete_fences(source);
}

/* amdgpu_userq_detect_and_reset_queues */
static void handle_hang(void *source, uint64_t fault_va, uint32_t fault_rights)
{
    userq *hung = source;
    if (fault_rights)
        vm_note_fault(hung->vm, fault_va, fault_rights);
    driver.gpus[hung->vm->gpu].resets++;
    cancel(hung);
}

static void destroy(userq *queue)
{
    cancel(queue);
    fence_release(queue->fences);
    buffer_release(queue->doorbell);
    buffer_release(queue->write_pointer);
    free(queue);
}

/* amdgpu_userq_input_va_validate, which counts whole pages and rounds the size down. */
static bool is_mapped(vm *space, uint64_t va, uint64_t size)
{
    const mapping *found = vm_lookup(space, va % VM_BYTES);
    return found && found->buffer &&
           (found->va + found->size) / GPU_PAGE - va % VM_BYTES / GPU_PAGE >= size / GPU_PAGE;
}

/* amdgpu_seq64_alloc, and amdgpu_seq64_map for an address space's first queue. */
static int assign_fence_value(userq *queue)
{
    vm *space = queue->vm;
    struct driver_gpu *gpu = &driver.gpus[space->gpu];
    buffer_traits traits = {.gpu = space->gpu, .place = BUFFER_GTT, .size = VM_FENCE_VALUES_BYTES};
    if (!gpu->fence_values && buffer_create_uncharged(&traits, &gpu->fence_values))
        return -ENOMEM;
    if (!space->has_user_queues) {
        if (vm_map(space, gpu->fence_values, VM_FENCE_VALUES, 0, traits.size,
                   AMDGPU_VM_PAGE_READABLE | AMDGPU_VM_MTYPE_UC, true))
            return -ENOMEM;
        /* amdgpu_userq_ensure_ev_fence validates the address space, but is sure to only now. */
        space->updates_awaited = space->updates;
        space->has_user_queues = true;
    }
    uint64_t offset = gpu->fence_values_used++ * sizeof(uint64_t) % traits.size;
    queue->hardware.fence_value = (_Atomic uint64_t *)(gpu->fence_values->block.host + offset);
    queue->fence_va = VM_HOLE_END | (VM_FENCE_VALUES + offset);
    *queue->hardware.fence_value = 0;
    return 0;
}

static int check_create(drm_file *client, const union uapi_userq *args, uint64_t *out_area)
{
    vm *space = client->vm;
    uint64_t size = args->in.queue_size;
    if (args->in.flags & ~(uint32_t)(PRIORITY_MASK | FLAG_SECURE) ||
        !drm_ring_count(space->gpu, args->in.ip_type) ||
        (args->in.flags & FLAG_SECURE && args->in.ip_type == AMDGPU_HW_IP_DMA) || size < GPU_PAGE ||
        size & (size - 1))
        return -EINVAL;
    if ((args->in.flags & PRIORITY_MASK) == PRIORITY_MASK && !drm_has_sys_nice())
        return -EACCES;
    if (!is_mapped(space, args->in.queue_va, size) ||
        !is_mapped(space, args->in.rptr_va, GPU_PAGE) ||
        !is_mapped(space, args->in.wptr_va, GPU_PAGE))
        return -EINVAL;
    const buffer *doorbell = table_get(&client->buffers, args->in.doorbell_handle);
    if (!doorbell || doorbell->traits.place != BUFFER_REGISTERS ||
        args->in.doorbell_offset >= doorbell->traits.size / sizeof(uint64_t))
        return -EINVAL;
    /* Either kind of queue descriptor is one address: the EOP buffer, or SDMA's save area. */
    if (args->in.mqd_size != sizeof *out_area)
        return -EINVAL;
    if (copy_from_user(out_area, args->in.mqd, sizeof *out_area))
        return -ENOMEM;
    const buffer *write_pointer = vm_lookup(space, args->in.wptr_va % VM_BYTES)->buffer;
    if (!is_mapped(space, *out_area, 0) || write_pointer->traits.size > GPU_PAGE)
        return -EINVAL;
    if (write_pointer->traits.place == BUFFER_USER)
        return -EPERM; /* amdgpu_bo_pin */
    return client->userqs.count < MAX_QUEUES ? 0 : -ENOMEM;
}

static int create(drm_file *client, union uapi_userq *args)
{
    uint64_t area;
    int result = check_create(client, args, &area);
    if (result)
        return result;
    userq *queue = calloc(1, sizeof *queue);
    if (!queue)
        return -ENOMEM;
    queue->vm = client->vm;
    queue->doorbell = buffer_retain(table_get(&client->buffers, args->in.doorbell_handle));
    queue->write_pointer = buffer_retain(vm_lookup(queue->vm, args->in.wptr_va % VM_BYTES)->buffer);

    bool sdma = args->in.ip_type == AMDGPU_HW_IP_DMA;
    vgpu_queue_config config = {
        .engine = sdma ? VGPU_SDMA : VGPU_PM4,
        .owner = VGPU_USER_QUEUE,
        .ring_va = args->in.queue_va,
        .ring_bytes = args->in.queue_size,
        .rptr_va = args->in.rptr_va,
        .wptr_va = args->in.wptr_va,
        .eop_va = sdma ? 0 : area,
        .doorbell = (_Atomic uint64_t *)queue->doorbell->block.host + args->in.doorbell_offset,
    };
    queue->hardware =
        (hardware_queue){.source = queue, .on_fence = handle_fence, .on_stop = handle_hang};
    result = assign_fence_value(queue);
    result = result ? result : hardware_queue_start(&queue->hardware, queue->vm, config);
    result = result ? result : table_add(&client->userqs, queue, 1);
    if (result < 0) {
        destroy(queue);
        return result;
    }
    args->out.queue_id = (uint32_t)result;
    return 0;
}

/* amdgpu_userq_destroy waits for the queue's last fence. */
static int free_queue(drm_file *client, const union uapi_userq *args)
{
    if (args->in.ip_type || args->in.doorbell_handle || args->in.doorbell_offset ||
        args->in.flags || args->in.queue_va || args->in.queue_size || args->in.rptr_va ||
        args->in.wptr_va || args->in.mqd || args->in.mqd_size)
        return -EINVAL;
    const userq *awaited = table_get(&client->userqs, args->in.queue_id);
    if (awaited)
        fence_wait(awaited->fences, NEVER);
    userq *queue = table_remove(&client->userqs, args->in.queue_id);
    if (!queue)
        return -ENOENT;
    destroy(queue);
    return 0;
}

static bool is_enabled(const drm_file *client)
{
    return machine_user_queues(driver_machine(), client->vm->gpu);
}

int userq_operation(drm_file *client, union uapi_userq *args)
{
    if (!is_enabled(client))
        return -ENOTSUPP;
    if (args->in.op == UAPI_USERQ_CREATE)
        return create(client, args);
    return args->in.op == UAPI_USERQ_FREE ? free_queue(client, args) : -EINVAL;
}

/* The objects behind an array of handles, in an array that the caller frees. */
static int look_up(const table *objects, uint64_t user_handles, uint64_t count, void ***out)
{
    uint32_t *handles = NULL;
    int error = count > MAX_HANDLES
                    ? -EINVAL
                    : copy_array_from_user(&handles, user_handles, count, sizeof *handles);
    *out = error ? NULL : calloc(count + 1, sizeof **out);
    if (!error && !*out)
        error = -ENOMEM;
    for (uint64_t i = 0; !error && i < count; i++)
        if (!((*out)[i] = table_get(objects, handles[i])))
            error = -ENOENT;
    free(handles);
    return error;
}

/* amdgpu_userq_fence_read_wptr reads the start of the buffer, whatever the address's offset. */
static fence *fence_at_write_pointer(userq *queue)
{
    fence *created = fence_new();
    if (!created)
        return NULL;
    created->vm = queue->vm;
    created->va = queue->fence_va;
    created->value = *(_Atomic uint64_t *)queue->write_pointer->block.host;
    if (fence_append(&queue->fences, created, 0)) {
        fence_release(created);
        return NULL;
    }
    queue->deadline = drm_job_deadline();
    complete_fences(queue);
    return created;
}

int userq_signal(drm_file *client, struct uapi_userq_signal *args)
{
    if (!is_enabled(client))
        return -ENOTSUPP;
    void **targets = NULL, **read = NULL, **written = NULL;
    userq *queue = table_get(&client->userqs, args->queue_id);
    fence *created = NULL;
    int error =
        look_up(&client->syncobjs, args->syncobj_handles, args->num_syncobj_handles, &targets);
    if (!error)
        error = look_up(&client->buffers, args->bo_read_handles, args->num_bo_read_handles, &read);
    if (!error)
        error =
            look_up(&client->buffers, args->bo_write_handles, args->num_bo_write_handles, &written);
    if (!error)
        error = !queue ? -ENOENT : (created = fence_at_write_pointer(queue)) ? 0 : -ENOMEM;
    for (size_t i = 0; !error && read[i]; i++)
        error = fence_append(&((buffer *)read[i])->readers, created, 0);
    for (size_t i = 0; !error && written[i]; i++)
        error = fence_append(&((buffer *)written[i])->writers, created, 0);
    for (size_t i = 0; !error && targets[i]; i++)
        error = syncobj_attach(targets[i], created, 0);
    fence_release(created);
    free((void *)targets);
    free((void *)read);
    free((void *)written);
    return error;
}

/* The kernel takes a "read" buffer's readers too, and a "written" one's writers alone. */
static int collect_from_buffers(drm_file *client, uint64_t handles, uint32_t count,
                                bool with_readers, fence **set)
{
    void **buffers;
    int error = look_up(&client->buffers, handles, count, &buffers);
    for (size_t i = 0; !error && buffers[i]; i++)
        error = buffer_collect_fences(buffers[i], with_readers, set);
    free((void *)buffers);
    return error;
}

/* The kernel reads timeline points as 32-bit values. */
static int collect_from_syncobjs(drm_file *client, uint64_t user_handles, uint64_t user_points,
                                 uint32_t count, fence **set)
{
    uint32_t *handles = NULL, *points = NULL;
    int error = count > MAX_HANDLES
                    ? -EINVAL
                    : copy_array_from_user(&handles, user_handles, count, sizeof *handles);
    if (!error && user_points)
        error = copy_array_from_user(&points, user_points, count, sizeof *points);
    for (uint32_t i = 0; !error && i < count; i++) {
        fence *found;
        error = syncobj_find_fence(client, handles[i], points ? points[i] : 0,
                                   DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT, &found);
        error = error ? error : fence_append(set, found, 0);
        fence_release(found);
    }
    free(handles);
    free(points);
    return error;
}

typedef struct wait_list {
    uint32_t gpu, count, capacity;
    struct uapi_userq_fence_info *entries; /* NULL while counting */
    fence *for_the_cpu;
} wait_list;

static int list_fence(fence *plain, void *listing)
{
    wait_list *list = listing;
    if (!list->entries) {
        list->count++;
        return 0;
    }
    if (!plain->va || plain->vm->gpu != list->gpu)
        return fence_append(&list->for_the_cpu, plain, 0);
    uint32_t i = 0;
    while (i < list->count && list->entries[i].va != plain->va)
        i++;
    if (i == list->capacity)
        return -EINVAL;
    list->count = KRM_MAX(list->count, i + 1);
    list->entries[i].va = plain->va;
    list->entries[i].value = KRM_MAX(list->entries[i].value, plain->value);
    return 0;
}

/* Says where the queue can poll for other user queues' fences, and waits here for the rest. */
static int list_fences(drm_file *client, fence *set, struct uapi_userq_wait *args)
{
    wait_list list = {.gpu = client->vm->gpu, .capacity = args->num_fences};
    if (list.capacity && !table_get(&client->userqs, args->waitq_id))
        return -EINVAL;
    if (list.capacity && !(list.entries = calloc(list.capacity, sizeof *list.entries)))
        return -ENOMEM;
    int error = fence_for_each(set, list_fence, &list);
    error = error ? error : fence_wait(list.for_the_cpu, NEVER);
    if (!error && list.entries)
        error = copy_to_user(args->out_fences, list.entries, list.count * sizeof *list.entries);
    if (!error)
        args->num_fences = (uint16_t)list.count;
    fence_release(list.for_the_cpu);
    free(list.entries);
    return error;
}

int userq_wait(drm_file *client, struct uapi_userq_wait *args)
{
    if (!is_enabled(client))
        return -ENOTSUPP;
    fence *set = NULL;
    int error =
        collect_from_buffers(client, args->bo_read_handles, args->num_bo_read_handles, true, &set);
    if (!error)
        error = collect_from_buffers(client, args->bo_write_handles, args->num_bo_write_handles,
                                     false, &set);
    if (!error)
        error = collect_from_syncobjs(client, args->syncobj_timeline_handles,
                                      args->syncobj_timeline_points,
                                      args->num_syncobj_timeline_handles, &set);
    if (!error)
        error = collect_from_syncobjs(client, args->syncobj_handles, 0, args->num_syncobj_handles,
                                      &set);
    error = error ? error : list_fences(client, set, args);
    fence_release(set);
    return error;
}

uint64_t userqs_time_out(drm_file *client)
{
    uint64_t deadline = NEVER;
    TABLE_FOR_EACH (userq, queue, &client->userqs) {
        complete_fences(queue);
        if (fence_is_signalled(queue->fences))
            continue;
        if (queue->deadline > driver_now_ns()) {
            deadline = KRM_MIN(deadline, queue->deadline);
        } else {
            drm_report_timeout("The work before a user queue's fence");
            handle_hang(queue, 0, 0);
        }
    }
    return deadline;
}

void userqs_cancel(drm_file *client)
{
    TABLE_FOR_EACH (userq, queue, &client->userqs)
        cancel(queue);
}

void userqs_destroy(drm_file *client)
{
    TABLE_FOR_EACH (userq, queue, &client->userqs)
        destroy(queue);
    table_free(&client->userqs);
}
