/* Signals a queue's timeline, and waits on it from the host or from another queue. */
#include "queues/internal.h"

#define SPIN_NS KRM_MICROSECONDS(100)

const krm_timeline *krm_queue_timeline(const krm_queue *queue)
{
    return &queue->timeline;
}

uint64_t krm_queue_horizon(const krm_queue *queue)
{
    return atomic_load_explicit(&queue->horizon, memory_order_relaxed);
}

/* Behind AQL that takes the barrier bit, which holds later packets too. */
static void submit_at_end_of_pipe(krm_queue *queue, uint32_t *end, uint64_t signal)
{
    krm_queue_submit(queue, end, &(krm_submission){.waits = true, .signal = signal});
    if (queue->transport == KRM_TRANSPORT_AQL)
        krm_hazards_finish(&queue->hazards);
}

uint64_t krm_queue_signal_locked(krm_queue *queue)
{
    if (krm_queue_horizon(queue) == queue->signalled)
        return queue->signalled;
    krm_queue_join_copies(queue);
    uint64_t value = ++queue->signalled;
    queue->ready_client = NULL;
    queue->emitter.selected = NULL; /* so that its launches are recorded with the new horizon */
    if (KRM_TRACING)
        krm_trace_mark(queue, KRM_TRACE_SIGNAL, value, 0);
    uint32_t *p = krm_pm4_release(krm_queue_cursor(queue), queue->gpu->chip->release_host,
                                  PM4_RELEASE_DATA_64 | PM4_RELEASE_CONFIRM_WRITE,
                                  (uintptr_t)queue->timeline.value, value, 0);
    if (queue->holds_doorbell && queue->transport == KRM_TRANSPORT_PM4) {
        queue->packets.cursor = (char *)p;
        queue->held_signal = true;
    } else {
        submit_at_end_of_pipe(queue, p, value);
    }
    queue->signalled_at = krm_hazards_mark(&queue->hazards);
    return value;
}

uint64_t krm_queue_signal(krm_queue *queue, uint64_t horizon)
{
    krm_lock_take(&queue->lock);
    if (horizon > queue->signalled)
        krm_queue_signal_locked(queue);
    krm_lock_release(&queue->lock);
    return horizon;
}

krm_status krm_queue_timestamp(krm_client *client, uint64_t address)
{
    krm_queue *queue = client->queue;
    KRM_TRY(krm_queue_begin(client, (krm_needs){0}));
    krm_queue_join_copies(queue);
    submit_at_end_of_pipe(queue, krm_pm4_timestamp(krm_queue_cursor(queue), address), 0);
    krm_lock_release(&queue->lock);
    return KRM_OK;
}

/* Every condition names a signal that is already queued, so queues cannot wait in a circle. */
krm_status krm_queue_await(krm_client *client, const krm_condition *condition)
{
    krm_queue *queue = client->queue;
    krm_status status = krm_queue_begin(client, (krm_needs){0});
    if (status) {
        krm_condition_release(queue->gpu, condition);
        return status;
    }
    /* A job that polled would hold a ring that other processes share, and run into its timeout. */
    uint32_t *p = krm_queue_cursor(queue);
    if (queue->transport != KRM_TRANSPORT_JOBS)
        p = krm_pm4_wait(p, queue->gpu->chip, condition->address, condition->value);
    if (KRM_TRACING)
        krm_trace_mark(queue, KRM_TRACE_AWAIT, condition->value, condition->timeline);
    krm_queue_submit(queue, p, &(krm_submission){.after = condition, .every_die = true});
    queue->hazards.owed |= KRM_INVALIDATE;
    krm_lock_release(&queue->lock);
    return KRM_OK;
}

/* The queue keeps the order of all its commands already. */
void krm_queue_follow(krm_client *client, uint64_t value)
{
    krm_lock_take(&client->queue->lock);
    atomic_store_explicit(&client->horizon, KRM_MAX(client->horizon, value), memory_order_relaxed);
    krm_lock_release(&client->queue->lock);
}

/* An interrupt costs the host, so one is asked for only when a thread is about to sleep. */
static krm_status send_wake(krm_queue *queue)
{
    krm_hardware_queue *hardware = &queue->hardware;
    uint32_t *p = krm_queue_cursor(queue);
    if (hardware->wake == KRM_WAKE_FENCE)
        p = krm_pm4_protected_fence(p);
    else
        p = krm_pm4_release(p, queue->gpu->chip->release_host,
                            PM4_RELEASE_DATA_64 | PM4_RELEASE_INTERRUPT_AFTER_WRITE,
                            hardware->wake_address, hardware->wake_id, hardware->wake_id);
    submit_at_end_of_pipe(queue, p, 0);
    queue->wake_sent = queue->signalled;
    KRM_TRY(krm_hardware_queue_arm(queue->gpu, hardware));
    queue->wake_armed = queue->signalled;
    return KRM_OK;
}

/* Makes this thread the queue's sleeper, if a wake can come right behind `value`. It cannot once
 * later commands are queued. */
static krm_status become_sleeper(krm_queue *queue, uint64_t value, bool *sleeper)
{
    krm_status status = KRM_OK;
    krm_lock_take(&queue->lock);
    *sleeper = !queue->has_sleeper && !krm_timeline_reached(&queue->timeline, value);
    if (*sleeper && krm_queue_horizon(queue) == value && queue->wake_sent != value)
        status = send_wake(queue);
    if ((*sleeper &= queue->wake_armed == value))
        queue->has_sleeper = true;
    krm_lock_release(&queue->lock);
    return status;
}

static krm_status sleep_once(krm_queue *queue, uint64_t value, uint64_t start_ns, uint64_t limit_ns)
{
    /* Each job's fence wakes any number of threads. */
    if (queue->transport == KRM_TRANSPORT_JOBS)
        return krm_timeline_sleep(&queue->timeline, NULL, value, limit_ns);
    bool sleeper;
    KRM_TRY(become_sleeper(queue, value, &sleeper));
    if (sleeper) {
        krm_status status = krm_timeline_sleep(&queue->timeline, &queue->hardware, value, limit_ns);
        queue->has_sleeper = false;
        return status;
    }
    uint64_t interval = krm_poll_interval_ns(start_ns);
    if (!krm_timeline_reached(&queue->timeline, value))
        krm_sleep_ns(KRM_MIN(interval, limit_ns));
    return KRM_OK;
}

static void spin(const krm_queue *queue, uint64_t value, uint64_t deadline_ns)
{
    while (!krm_timeline_reached(&queue->timeline, value) && krm_now_ns() < deadline_ns)
        krm_spin_hint();
}

static krm_status await_value(krm_queue *queue, uint64_t value, uint64_t deadline_ns)
{
    uint64_t start_ns = krm_now_ns(), checked_ns = start_ns;
    if (queue->wait_mode == KRM_WAIT_AUTO)
        spin(queue, value, KRM_MIN(start_ns + SPIN_NS, deadline_ns));
    while (!krm_timeline_reached(&queue->timeline, value)) {
        uint64_t now_ns = krm_now_ns();
        /* A fault also ends a sleep on KFD, so the one that is woken always asks. */
        if (now_ns >= deadline_ns || now_ns - checked_ns >= KRM_CHECK_NS ||
            queue->wake_armed == value) {
            KRM_TRY(krm_gpu_check(queue->gpu));
            checked_ns = now_ns;
        }
        if (now_ns >= deadline_ns)
            return krm_fail(KRM_ERR_TIMEOUT,
                            "the work on GPU %s has not finished; wait longer, or close the "
                            "device if a kernel has hung",
                            queue->gpu->info.pci_address);
        uint64_t limit_ns = KRM_MIN(deadline_ns - now_ns, KRM_CHECK_NS);
        if (queue->wait_mode == KRM_WAIT_SPIN)
            spin(queue, value, now_ns + limit_ns);
        else
            KRM_TRY(sleep_once(queue, value, start_ns, limit_ns));
        KRM_TRY(krm_gpu_status(queue->gpu));
    }
    return KRM_OK;
}

krm_status krm_queue_wait(krm_queue *queue, uint64_t value, uint64_t deadline_ns)
{
    KRM_TRY(krm_gpu_status(queue->gpu));
    if (value <= queue->checked)
        return KRM_OK;
    if (!krm_timeline_reached(&queue->timeline, value)) {
        uint64_t begin_ns = KRM_TRACING ? krm_now_ns() : 0;
        krm_status status = await_value(queue, value, deadline_ns);
        if (begin_ns)
            krm_tracer->blocked(begin_ns);
        KRM_TRY(status);
    }
    uint64_t reached = krm_timeline_value(&queue->timeline);
    krm_queue_reached(queue, reached);
    KRM_TRY(krm_gpu_check_finished(queue->gpu));
    queue->checked = reached;
    return KRM_OK;
}
