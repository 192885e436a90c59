/* Events, waits, and many streams on few queues. */
#include <kermes/interop.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/host.h"
#include "tests/fixture.h"
#include "tests/seeded.h"

static krm_stream *new_stream(void)
{
    krm_stream *made;
    assert_ok(krm_stream_create(device, NULL, &made));
    return made;
}

static krm_event *new_event(bool timed)
{
    krm_event *made;
    assert_ok(
        krm_event_create(device, &(krm_event_options){sizeof(krm_event_options), timed}, &made));
    return made;
}

static void work_starts_without_another_call(void **state)
{
    (void)state;
    _Atomic uint32_t *counter = host_memory(sizeof *counter);
    krm_kernel *increment = kernel_from("v6", "increment");
    for (int i = 0; i < 50; i++)
        assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, (void *[]){&counter}));
    for (int tries = 0; tries < 20000 && *counter != 50; tries++)
        usleep(1000);
    assert_int_equal(*counter, 50);
}

static void a_wait_can_be_a_query_or_timed(void **state)
{
    (void)state;
    krm_event *before = new_event(false), *after = new_event(false);
    assert_ok(krm_event_wait(after, 0));
    assert_ok(krm_fill(stream, device_memory(4), 0, 4));
    assert_ok(krm_event_record(before, stream));
    _Atomic uint32_t *gate = close_gate(stream);
    assert_ok(krm_event_record(after, stream));
    assert_ok(krm_event_wait(before, KRM_FOREVER));
    assert_refused(krm_stream_wait(stream, 0), KRM_ERR_TIMEOUT, "not finished");
    uint64_t start_ns = krm_now_ns();
    assert_refused(krm_event_wait(after, KRM_MILLISECONDS(15)), KRM_ERR_TIMEOUT, "not finished");
    assert_true(krm_now_ns() - start_ns >= KRM_MILLISECONDS(15));
    *gate = 1;
    assert_ok(krm_event_wait(after, KRM_FOREVER));
    assert_ok(krm_stream_wait(stream, 0));
}

static void timestamps_measure_the_work_between(void **state)
{
    (void)state;
    krm_event *start = new_event(true), *end = new_event(true), *untimed = new_event(false);
    int64_t elapsed_ns;
    uint64_t outer_ns = krm_now_ns();
    assert_ok(krm_event_record(start, stream));
    assert_ok(krm_event_wait(start, KRM_FOREVER));
    _Atomic uint32_t *gate = close_gate(stream);
    assert_ok(krm_event_record(end, stream));
    assert_refused(krm_event_elapsed(start, end, &elapsed_ns), KRM_ERR_TIMEOUT, "not finished");
    assert_refused(krm_event_elapsed(start, untimed, &elapsed_ns), KRM_ERR_INVALID, "timed");
    usleep(30000);
    *gate = 1;
    assert_ok(krm_event_wait(end, KRM_FOREVER));
    assert_ok(krm_event_elapsed(start, end, &elapsed_ns));
    assert_in_range(elapsed_ns, KRM_MILLISECONDS(30), krm_now_ns() - outer_ns);
}

static void a_descriptor_becomes_readable(void **state)
{
    (void)state;
    krm_event *event = new_event(false);
    _Atomic uint32_t *gate = close_gate(stream);
    assert_ok(krm_event_record(event, stream));
    struct pollfd ready = {.events = POLLIN};
    assert_ok(krm_event_fd(event, &ready.fd));
    assert_int_equal(poll(&ready, 1, 10), 0);
    *gate = 1;
    assert_int_equal(poll(&ready, 1, 20000), 1);
    assert_ok(krm_event_wait(event, 0));
    close(ready.fd);
    assert_ok(krm_event_fd(event, &ready.fd));
    assert_int_equal(poll(&ready, 1, 0), 1);
    close(ready.fd);
}

/* The counter passes at random among far more streams than there are queues. */
static void many_streams_wait_for_each_other(void **state)
{
    (void)state;
    enum { STREAMS = 100, STEPS = 400 };
    krm_stream *streams[STREAMS], *holder = stream;
    for (int i = 0; i < STREAMS; i++)
        assert_ok(krm_stream_create(
            device, &(krm_stream_options){sizeof(krm_stream_options), i % 3 - 1}, &streams[i]));
    krm_kernel *increment = kernel_from("v6", "increment");
    krm_event *event = new_event(false);
    uint32_t count = 0, *counter = upload(&count, sizeof count);
    srand48(9);
    for (int step = 0; step < STEPS; step++) {
        assert_ok(krm_event_record(event, holder));
        holder = streams[random_below(STREAMS)];
        assert_ok(krm_stream_wait_event(holder, event));
        assert_ok(krm_launch(holder, increment, dim(1), dim(1), 0, (void *[]){&counter}));
    }
    assert_ok(krm_copy(holder, &count, counter, sizeof count));
    assert_int_equal(count, STEPS);
}

static void a_stream_does_not_wait_for_later_work_on_its_queue(void **state)
{
    (void)state;
    enum { OTHERS = 8 };
    krm_kernel *gate = kernel_from("v6", "gate");
    _Atomic uint32_t *open = host_memory(sizeof *open);
    uint32_t *word = host_memory(sizeof *word);
    assert_ok(krm_fill(stream, word, 3, 4));
    for (int i = 0; i < OTHERS; i++) {
        krm_stream *other = new_stream();
        assert_ok(krm_launch(other, gate, dim(1), dim(1), 0, (void *[]){&open}));
        if (i % 2)
            krm_stream_destroy(other);
    }
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(*word, 3);
    *open = 1;
}

typedef struct worker {
    pthread_t thread;
    krm_kernel *increment;
    krm_status status;
    uint32_t count;
    uint64_t cpu_ns;
} worker;

static krm_status count_on_own_stream(worker *self)
{
    krm_stream *own;
    krm_event *event;
    void *counter = NULL, *next = NULL;
    krm_status status = krm_stream_create(device, NULL, &own);
    status = status ? status
                    : krm_event_create(device, &(krm_event_options){sizeof(krm_event_options), 1},
                                       &event);
    status = status ? status : krm_malloc(device, 4, &counter);
    status = status ? status : krm_fill(own, counter, 0, 4);
    for (int i = 0; i < 100 && !status; i++, counter = next) {
        status = krm_launch(own, self->increment, dim(1), dim(1), 0, (void *[]){&counter});
        status = status ? status : krm_malloc_async(own, 4, &next);
        status = status ? status : krm_copy(own, next, counter, 4);
        status = status ? status : i % 2 ? krm_free(device, counter) : krm_free_async(own, counter);
        status = status ? status : krm_event_record(event, own);
        status = status || i % 25 ? status : krm_device_trim(device);
    }
    return status ? status : krm_copy(own, &self->count, counter, 4);
}

static void *work(void *self)
{
    ((worker *)self)->status = count_on_own_stream(self);
    return NULL;
}

static void threads_use_their_own_streams_at_once(void **state)
{
    (void)state;
    worker workers[6] = {0};
    krm_kernel *increment = kernel_from("v6", "increment");
    for (worker *w = workers; w < workers + KRM_COUNT(workers); w++) {
        w->increment = increment;
        pthread_create(&w->thread, NULL, work, w);
    }
    for (worker *w = workers; w < workers + KRM_COUNT(workers); w++)
        pthread_join(w->thread, NULL);
    for (const worker *w = workers; w < workers + KRM_COUNT(workers); w++) {
        assert_int_equal(w->status, KRM_OK);
        assert_int_equal(w->count, 100);
    }
}

static void *sync_and_report_cpu_time(void *argument)
{
    worker *self = argument;
    self->status = krm_stream_sync(stream);
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    self->cpu_ns = (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
    return NULL;
}

static void waiters_sleep_and_block_nothing(void **state)
{
    (void)state;
    krm_kernel *increment = kernel_from("v6", "increment");
    uint32_t *counter = host_memory(sizeof *counter);
    _Atomic uint32_t *gate = close_gate(stream);
    worker waiters[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&waiters[i].thread, NULL, sync_and_report_cpu_time, &waiters[i]);
    usleep(200000);
    assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, (void *[]){&counter}));
    assert_refused(krm_stream_wait(stream, 0), KRM_ERR_TIMEOUT, "not finished");
    *gate = 1;
    for (int i = 0; i < 2; i++) {
        pthread_join(waiters[i].thread, NULL);
        assert_int_equal(waiters[i].status, KRM_OK);
        assert_in_range(waiters[i].cpu_ns, 0, KRM_MILLISECONDS(30));
    }
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(*counter, 1);
}

static void a_stream_waits_for_a_descriptor(void **state)
{
    (void)state;
    uint32_t *counter = host_memory(sizeof *counter);
    int fd = eventfd(0, 0);
    assert_ok(krm_stream_wait_readable(stream, fd));
    assert_ok(krm_launch(stream, kernel_from("v6", "increment"), dim(1), dim(1), 0,
                         (void *[]){&counter}));
    assert_refused(krm_stream_wait(stream, KRM_MILLISECONDS(10)), KRM_ERR_TIMEOUT, "not finished");
    *counter = 41;
    assert_int_equal(eventfd_write(fd, 1), 0);
    close(fd);
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(*counter, 42);
    assert_refused(krm_stream_wait_readable(stream, -1), KRM_ERR_INVALID, "not open");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(work_starts_without_another_call),
        device_test(a_wait_can_be_a_query_or_timed),
        device_test(timestamps_measure_the_work_between),
        device_test(a_descriptor_becomes_readable),
        device_test(a_stream_waits_for_a_descriptor),
        device_test(many_streams_wait_for_each_other),
        device_test(a_stream_does_not_wait_for_later_work_on_its_queue),
        device_test(threads_use_their_own_streams_at_once),
        device_test(waiters_sleep_and_block_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
