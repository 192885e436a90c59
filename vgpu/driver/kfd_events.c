/* kfd_events.c */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "vgpu/driver/kfd.h"

#define UNSIGNALLED UINT64_MAX
enum { FIRST_OTHER_ID = 1 << 30, SLOTS_UNTIL_MAPPED = 256 };
enum { PAGE_BYTES = KFD_SIGNAL_EVENTS * sizeof(uint64_t) };

typedef struct waiter {
    struct event *event; /* NULL once it is destroyed */
    bool activated, queued;
    LIST_ENTRY(waiter) link;
} waiter;

typedef struct event {
    uint32_t type;
    bool auto_reset, signalled;
    uint64_t age;
    struct uapi_kfd_event_data data; /* of an exception */
    LIST_HEAD(, waiter) waiters;
} event;

static _Atomic uint64_t *slots_of(const kfd_process *process)
{
    return (_Atomic uint64_t *)process->event_page->block.host;
}

static event *find_event(const kfd_process *process, uint32_t id)
{
    return id < FIRST_OTHER_ID ? table_get(&process->signal_events, id)
                               : table_get(&process->other_events, id - FIRST_OTHER_ID);
}

static void set(event *raised)
{
    waiter *each;
    raised->signalled = true;
    raised->age++;
    LIST_FOREACH (each, &raised->waiters, link) {
        each->activated = true;
        if (each->queued && raised->auto_reset)
            raised->signalled = false;
    }
    driver_changed();
}

/* kfd_signal_event_interrupt: an event counts only if the GPU also wrote its slot. */
static bool acknowledge(kfd_process *process, uint32_t id)
{
    event *found = table_get(&process->signal_events, id);
    if (!found || atomic_exchange(&slots_of(process)[id], UNSIGNALLED) == UNSIGNALLED)
        return false;
    set(found);
    return true;
}

void kfd_event_interrupt(kfd_process *process, uint32_t id)
{
    if (!acknowledge(process, id))
        for (id = 1; id < process->signal_events.capacity; id++)
            acknowledge(process, id);
}

static void signal_exception(kfd_process *process, uint32_t type, struct uapi_kfd_event_data data)
{
    TABLE_FOR_EACH (event, each, &process->other_events) {
        if (each->type == type) {
            each->data = data;
            set(each);
        }
    }
}

void kfd_signal_memory_fault(kfd_process *process, const struct kfd_hsa_memory_exception_data *data)
{
    signal_exception(process, KFD_IOC_EVENT_MEMORY,
                     (struct uapi_kfd_event_data){.memory_exception_data = *data});
}

void kfd_signal_reset(kfd_process *process, uint32_t gpu)
{
    struct uapi_kfd_event_data data = {.hw_exception_data = {
                                           .reset_cause = KFD_HW_EXCEPTION_GPU_HANG,
                                           .memory_lost = 1,
                                           .gpu_id = machine_kfd_id(gpu),
                                       }};
    signal_exception(process, KFD_IOC_EVENT_HW_EXCEPTION, data);
}

/* kfd_kmap_event_page, or with no handle, allocate_signal_page. */
static int set_event_page(kfd_process *process, uint64_t handle)
{
    buffer *page;
    if (handle) {
        const kfd_allocation *given = kfd_find_allocation(process, handle);
        if (process->event_page || !given || given->buffer->traits.place == BUFFER_USER ||
            given->buffer->traits.size < PAGE_BYTES)
            return -EINVAL;
        page = process->event_page = buffer_retain(given->buffer);
        buffer_expose(page);
    } else if (!(page =
                     kfd_register_page(&process->devices[0], PAGE_BYTES, &process->event_page))) {
        return -ENOMEM;
    }
    process->event_page_handle = handle;
    process->event_slots = handle ? KFD_SIGNAL_EVENTS : SLOTS_UNTIL_MAPPED;
    memset(page->block.host, 0xff, PAGE_BYTES);
    return 0;
}

int kfd_create_event(kfd_process *process, struct kfd_ioctl_create_event_args *args)
{
    uint32_t type = args->event_type;
    bool has_slot = type == KFD_IOC_EVENT_SIGNAL || type == KFD_IOC_EVENT_DEBUG_EVENT;
    int id = 0;
    if (args->event_page_offset || (has_slot && !process->event_page))
        id = set_event_page(process, args->event_page_offset);
    if (id)
        return id;
    args->event_page_offset = 0;
    if (has_slot && process->signal_events.count + 1 >= process->event_slots)
        return -ENOSPC; /* slot 0 is reserved */
    event *created = calloc(1, sizeof *created);
    if (!created)
        return -ENOMEM;
    *created = (event){.type = type, .auto_reset = args->auto_reset, .age = 1};
    id = table_add(has_slot ? &process->signal_events : &process->other_events, created, has_slot);
    if (id < 0) {
        free(created);
        return id;
    }
    if (has_slot) {
        slots_of(process)[id] = UNSIGNALLED;
        args->event_page_offset = buffer_mmap_offset(process->event_page);
        args->event_slot_index = (uint32_t)id;
    }
    args->event_id = args->event_trigger_data = (uint32_t)id + (has_slot ? 0 : FIRST_OTHER_ID);
    return 0;
}

int kfd_destroy_event(kfd_process *process, struct kfd_ioctl_destroy_event_args *args)
{
    uint32_t id = args->event_id;
    event *destroyed = id < FIRST_OTHER_ID
                           ? table_remove(&process->signal_events, id)
                           : table_remove(&process->other_events, id - FIRST_OTHER_ID);
    if (!destroyed)
        return -EINVAL;
    waiter *each;
    LIST_FOREACH (each, &destroyed->waiters, link)
        each->event = NULL;
    free(destroyed);
    driver_changed();
    return 0;
}

static event *find_cpu_event(const kfd_process *process, uint32_t id)
{
    event *found = find_event(process, id);
    return found && found->type == KFD_IOC_EVENT_SIGNAL ? found : NULL;
}

int kfd_set_event(kfd_process *process, struct kfd_ioctl_set_event_args *args)
{
    event *found = find_cpu_event(process, args->event_id);
    if (!found)
        return -EINVAL;
    set(found);
    return 0;
}

int kfd_reset_event(kfd_process *process, struct kfd_ioctl_reset_event_args *args)
{
    event *found = find_cpu_event(process, args->event_id);
    if (!found)
        return -EINVAL;
    found->signalled = false;
    return 0;
}

static bool has_age(const event *awaited, const struct uapi_kfd_event_data *request)
{
    return linux_at_least(LINUX_6_12) && awaited->type == KFD_IOC_EVENT_SIGNAL &&
           request->last_event_age;
}

/* init_event_waiter */
static int start_waiting(kfd_process *process, const struct uapi_kfd_event_data *request,
                         waiter *out)
{
    event *awaited = out->event = find_event(process, request->event_id);
    if (!awaited)
        return -EINVAL;
    out->activated = awaited->signalled ||
                     (has_age(awaited, request) && awaited->age != request->last_event_age);
    out->queued = !out->activated;
    awaited->signalled &= !awaited->auto_reset;
    LIST_INSERT_HEAD(&awaited->waiters, out, link);
    return 0;
}

/* test_event_condition */
static uint32_t wait_result(const waiter *waiters, uint32_t count, bool all)
{
    uint32_t activated = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!waiters[i].event)
            return KFD_IOC_WAIT_RESULT_FAIL;
        if (waiters[i].activated && !all)
            return KFD_IOC_WAIT_RESULT_COMPLETE;
        activated += waiters[i].activated;
    }
    return activated == count ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
}

/* copy_signaled_event_data */
static int copy_results(const waiter *waiters, const struct uapi_kfd_event_data *requests,
                        const struct kfd_ioctl_wait_events_args *args)
{
    int error = 0;
    for (uint32_t i = 0; !error && i < args->num_events; i++) {
        const event *awaited = waiters[i].event;
        uint64_t to = args->events_ptr + i * sizeof *requests;
        if (!awaited)
            return -EINVAL;
        if (!waiters[i].activated)
            continue;
        if (awaited->type == KFD_IOC_EVENT_MEMORY)
            error = copy_to_user(to, &awaited->data, sizeof awaited->data.memory_exception_data);
        else if (awaited->type == KFD_IOC_EVENT_HW_EXCEPTION && linux_at_least(LINUX_6_12))
            error = copy_to_user(to, &awaited->data, sizeof awaited->data.hw_exception_data);
        else if (has_age(awaited, &requests[i]))
            error = copy_to_user(to, &awaited->age, sizeof awaited->age);
    }
    return error;
}

static int sleep_for_events(const waiter *waiters, struct kfd_ioctl_wait_events_args *args)
{
    uint64_t deadline =
        args->timeout == UINT32_MAX ? NEVER : driver_now_ns() + args->timeout * 1000000ull;
    int error = 0;
    while (!error &&
           (args->wait_result = wait_result(waiters, args->num_events, args->wait_for_all)) ==
               KFD_IOC_WAIT_RESULT_TIMEOUT)
        error = driver_sleep(deadline);
    if (error == -EINTR && deadline != NEVER) {
        uint64_t now = driver_now_ns();
        args->timeout = now < deadline ? (uint32_t)((deadline - now) / 1000000) : 0;
    }
    if (args->wait_result == KFD_IOC_WAIT_RESULT_FAIL)
        return -EIO;
    return error == -ETIME ? 0 : error;
}

int kfd_wait_events(kfd_process *process, struct kfd_ioctl_wait_events_args *args)
{
    struct uapi_kfd_event_data *requests;
    uint32_t count = args->num_events;
    int error = copy_array_from_user(&requests, args->events_ptr, count, sizeof *requests);
    waiter *waiters = error ? NULL : calloc(count + 1, sizeof *waiters);
    if (!error && !waiters)
        error = -ENOMEM;
    for (uint32_t i = 0; !error && i < count; i++)
        error = start_waiting(process, &requests[i], &waiters[i]);
    error = error ? error : sleep_for_events(waiters, args);
    if (!error && args->wait_result == KFD_IOC_WAIT_RESULT_COMPLETE)
        error = copy_results(waiters, requests, args);
    for (uint32_t i = 0; waiters && i < count; i++) {
        event *awaited = waiters[i].event;
        if (!awaited)
            continue;
        LIST_REMOVE(&waiters[i], link);
        if (error == -EINTR && waiters[i].activated && awaited->auto_reset)
            set(awaited); /* for the restarted call to find */
    }
    if (error)
        args->wait_result = KFD_IOC_WAIT_RESULT_FAIL;
    free(waiters);
    free(requests);
    return error;
}
