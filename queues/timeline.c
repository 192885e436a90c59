/* Signals a queue's timeline, and waits on it. */
#include "base/util.h"
#include "queues/internal.h"

#define SPIN_NS KRM_MICROSECONDS(100)
#define MIN_DOZE_NS KRM_MICROSECONDS(20)
#define MAX_DOZE_NS KRM_MILLISECONDS(5)
/* DRM tells no one of a fault, so even a thread that will be woken looks this often. */
#define CHECK_NS KRM_MILLISECONDS(100)

uint64_t krm_queue_horizon(const krm_queue *queue)
{
    return atomic_load_explicit(&queue->horizon, memory_order_relaxed);
}

bool krm_queue_reached(const krm_queue *queue, uint64_t value)
{
    return atomic_load_explicit(&queue->hardware.control->timeline, memory_order_acquire) >= value;
}

uint64_t krm_queue_signal_locked(krm_queue *queue)
{
    if (krm_queue_horizon(queue) > queue->signalled)
        krm_queue_submit(queue,
                         krm_pm4_release(krm_queue_cursor(queue), queue->gpu->chip->release_host,
                                         PM4_RELEASE_DATA_64 | PM4_RELEASE_CONFIRM_WRITE,
                                         (uintptr_t)&queue->hardware.control->timeline,
                                         ++queue->signalled, 0));
    return queue->signalled;
}

uint64_t krm_queue_signal(krm_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    uint64_t value = krm_queue_signal_locked(queue);
    pthread_mutex_unlock(&queue->lock);
    return value;
}

void krm_queue_try_signal(krm_queue *queue)
{
    if (pthread_mutex_trylock(&queue->lock))
        return;
    krm_queue_signal_locked(queue);
    pthread_mutex_unlock(&queue->lock);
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
    krm_queue_submit(queue, p);
    queue->wake_sent = queue->signalled;
    KRM_TRY(krm_hardware_queue_arm(queue->gpu, hardware));
    queue->wake_armed = queue->signalled;
    return KRM_OK;
}

/* Makes this thread the queue's sleeper, if a wake can come right behind `value`. It cannot once
 * later commands are queued, nor while the caller itself holds the lock to wait for ring space. */
static krm_status become_sleeper(krm_queue *queue, uint64_t value, bool *sleeper)
{
    *sleeper = false;
    if (pthread_mutex_trylock(&queue->lock))
        return KRM_OK;
    krm_status status = KRM_OK;
    if (!queue->has_sleeper) {
        if (krm_queue_horizon(queue) == value && queue->wake_sent != value)
            status = send_wake(queue);
        *sleeper = queue->wake_armed == value;
        queue->has_sleeper = *sleeper;
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}

void krm_doze(uint64_t start_ns)
{
    uint64_t eighth = (krm_now_ns() - start_ns) / 8;
    struct timespec pause = {.tv_nsec = (long)KRM_MIN(KRM_MAX(eighth, MIN_DOZE_NS), MAX_DOZE_NS)};
    nanosleep(&pause, NULL);
}

static krm_status sleep_once(krm_queue *queue, uint64_t value, uint64_t start_ns)
{
    bool sleeper;
    KRM_TRY(become_sleeper(queue, value, &sleeper));
    if (!sleeper) {
        krm_doze(start_ns);
        return KRM_OK;
    }
    krm_status status = krm_hardware_queue_sleep(queue->gpu, &queue->hardware, value, CHECK_NS);
    queue->has_sleeper = false;
    return status;
}

static void spin(const krm_queue *queue, uint64_t value, uint64_t deadline_ns)
{
    while (!krm_queue_reached(queue, value) && krm_now_ns() < deadline_ns)
        krm_spin_hint();
}

krm_status krm_queue_wait(krm_queue *queue, uint64_t value)
{
    KRM_TRY(krm_gpu_status(queue->gpu));
    if (krm_queue_reached(queue, value))
        return KRM_OK;
    uint64_t start_ns = krm_now_ns();
    if (queue->wait_mode == KRM_WAIT_AUTO)
        spin(queue, value, start_ns + SPIN_NS);
    while (!krm_queue_reached(queue, value)) {
        if (queue->wait_mode == KRM_WAIT_SPIN)
            spin(queue, value, krm_now_ns() + CHECK_NS);
        else
            KRM_TRY(sleep_once(queue, value, start_ns));
        if (!krm_queue_reached(queue, value))
            KRM_TRY(krm_gpu_check(queue->gpu));
    }
    return KRM_OK;
}
