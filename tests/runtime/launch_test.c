#include <pthread.h>

#include "tests/fixture.h"
#include "tests/runtime/kernels.h"
#include "tests/seeded.h"

static void assert_echoed(const echoed *got, const echoed *sent)
{
    assert_int_equal(got->byte, sent->byte);
    assert_int_equal(got->half, sent->half);
    assert_true(got->real == sent->real);
    assert_memory_equal(&got->bundle, &sent->bundle, sizeof got->bundle);
    assert_int_equal(got->last, sent->last);
}

static void arguments_arrive_listed_or_packed(void **state)
{
    (void)state;
    krm_kernel *echo = kernel_from("v6", "echo");
    echoed sent = {host_memory(sizeof sent), 0xAB, 0xCDEF, 3.25, .last = 77};
    random_bytes(&sent.bundle, sizeof sent.bundle);
    void *listed[] = {&sent.out, &sent.byte, &sent.half, &sent.real, &sent.bundle, &sent.last};
    assert_ok(krm_launch(stream, echo, dim(1), dim(1), 0, listed));
    assert_ok(krm_stream_sync(stream));
    assert_echoed(sent.out, &sent);

    sent.out = host_memory(sizeof sent);
    krm_launch_desc packed = {
        sizeof packed, echo, dim(1), dim(1), .packed_args = &sent, .packed_size = sizeof sent};
    krm_node node = 1;
    assert_ok(krm_launch_ex(stream, &packed, &node));
    assert_int_equal(node, 0);
    assert_ok(krm_stream_sync(stream));
    assert_echoed(sent.out, &sent);

    packed.packed_size--;
    assert_refused(krm_launch_ex(stream, &packed, NULL), KRM_ERR_INVALID, "it takes 128");
}

static void every_user_sgpr_is_filled(void **state)
{
    (void)state;
    krm_kernel *sgprs = kernel_from("sgprs", "sgprs");
    uint32_t *out = host_memory(4 * sizeof *out);
    uint32_t last_id = 0;
    for (uint32_t i = 0; i < 3; i++) {
        assert_ok(krm_launch(stream, sgprs, dim(1), dim(1), 100 * i, (void *[]){&out}));
        assert_ok(krm_stream_sync(stream));
        /* Under AQL the id counts other packets too. */
        assert_true(!i || out[0] > last_id);
        last_id = out[0];
        uint32_t wanted[] = {24, 64 + 100 * i, krm_device_get_info(device)->compute_units - 1};
        assert_memory_equal(out + 1, wanted, sizeof wanted);
    }
    assert_refused(krm_launch(stream, sgprs, dim(1), dim(2), 0, (void *[]){&out}), KRM_ERR_INVALID,
                   "requires 1 x 1 x 1");
}

static void shared_memory_reaches_its_limit(void **state)
{
    (void)state;
    static uint32_t words[163840 / 4], result[163840 / 4];
    uint32_t most = krm_device_get_info(device)->max_shared_bytes / 4 - STATIC_SHARED_WORDS;
    krm_kernel *reverse = kernel_from("v6", "reverse");
    random_bytes(words, sizeof words);
    uint32_t counts[] = {1, 29, 1000, most};
    for (int round = 0; round < 4; round++) {
        uint32_t count = counts[round], *data = upload(words, sizeof words);
        void *args[] = {&data, &count};
        assert_ok(krm_launch(stream, reverse, dim(1), dim(128), 4 * count, args));
        assert_ok(krm_copy(stream, result, data, sizeof result));
        for (uint32_t i = 0; i < count; i++) {
            uint32_t root = i % STATIC_SHARED_WORDS;
            assert_int_equal(result[i], words[count - 1 - i] + root * root);
        }
        assert_refused(krm_launch(stream, reverse, dim(1), dim(128), 4 * most + 1, args),
                       KRM_ERR_INVALID, "400 static and");
        assert_refused(krm_launch(stream, reverse, dim(1), dim(128), UINT32_MAX, args),
                       KRM_ERR_INVALID, "shared memory");
    }
}

static void scratch_grows_with_work_in_flight(void **state)
{
    (void)state;
    enum { THREADS = 64 * 5 };
    const char *names[] = {"private_20", "private_300", "private_20"};
    uint32_t words[] = {20, 300, 20}, *out[3];
    _Atomic uint32_t *gate = close_gate(stream);
    for (int i = 0; i < 3; i++) {
        out[i] = host_memory(THREADS * sizeof(uint32_t));
        assert_ok(krm_launch(stream, kernel_from("v6", names[i]), dim(THREADS / 64), dim(64), 0,
                             (void *[]){&out[i]}));
    }
    *gate = 1;
    assert_ok(krm_stream_sync(stream));
    for (int i = 0; i < 3; i++)
        for (uint32_t thread = 0; thread < THREADS; thread++)
            assert_int_equal(out[i][thread], thread * 1000 + thread % words[i]);
}

static void bad_launches_are_refused(void **state)
{
    (void)state;
    krm_kernel *add = kernel_from("v6", "add");
    void *memory = device_memory(1024), *args[] = {&memory, &memory, &memory};
    krm_dim3 blocks[] = {{257, 1, 1}, {16, 4, 5}, {0, 1, 1}, {1u << 31, 1u << 31, 4}};
    for (int i = 0; i < 4; i++)
        assert_refused(krm_launch(stream, add, dim(1), blocks[i], 0, args), KRM_ERR_INVALID,
                       "from 1 to 256");
    assert_refused(krm_launch(stream, add, dim(1u << 24), dim(256), 0, args), KRM_ERR_INVALID,
                   "2^32 threads");
    assert_refused(krm_launch(stream, add, dim(1), dim(1), 0, NULL), KRM_ERR_INVALID, "it takes 3");
    assert_refused(krm_launch(stream, add, dim(1), dim(1), 0, (void *[]){&memory, NULL, &memory}),
                   KRM_ERR_INVALID, "args[1]");
    assert_refused(krm_launch(stream, NULL, dim(1), dim(1), 0, args), KRM_ERR_INVALID, "NULL");
    assert_refused(krm_launch_ex(stream, NULL, NULL), KRM_ERR_INVALID, "NULL");
    assert_device_works();
}

static void a_grid_whose_ids_would_wrap_is_refused(void **state)
{
    (void)state;
    const krm_dim3 grids[] = {{1, 65537, 1}, {1, 1, 65537}, {1, 65536, 1}};
    for (int i = 0; i < 3; i++) {
        krm_status status =
            krm_launch(stream, kernel_from("v6", "nothing"), grids[i], dim(1), 0, NULL);
        if (i < 2 && on_chip("gfx1201"))
            assert_refused(status, KRM_ERR_INVALID, "65536 along Y and Z");
        else
            assert_ok(status);
    }
    assert_ok(krm_stream_sync(stream));
}

static void an_empty_grid_launches_nothing(void **state)
{
    (void)state;
    uint32_t *counter = host_memory(sizeof *counter);
    assert_ok(krm_launch(stream, kernel_from("v6", "increment"), (krm_dim3){1, 0, 1}, dim(1), 0,
                         (void *[]){&counter}));
    assert_ok(krm_launch(stream, kernel_from("v6", "nothing"), dim(1), dim(1), 0, NULL));
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(*counter, 0);
}

enum { WORKERS = 3, LAUNCHES_EACH = 4000 };

typedef struct worker {
    pthread_t thread;
    krm_kernel *record, *increment;
    uint32_t *log, *counter;
    krm_status status;
} worker;

static void *launch_many(void *argument)
{
    worker *self = argument;
    for (uint32_t i = 0; i < LAUNCHES_EACH && !self->status; i++) {
        uint32_t value = i * 3 + 1;
        self->status =
            krm_launch(stream, self->record, dim(1), dim(1), 0, (void *[]){&self->log, &i, &value});
        if (!self->status)
            self->status =
                krm_launch(stream, self->increment, dim(1), dim(1), 0, (void *[]){&self->counter});
        if (!self->status && i % 3000 == 2999)
            self->status = krm_stream_sync(stream);
    }
    return NULL;
}

/* Enough launches to lap both rings, each with arguments of its own. */
static void threads_share_a_stream_across_ring_wraps(void **state)
{
    (void)state;
    uint32_t count = 0, *counter = upload(&count, sizeof count);
    worker workers[WORKERS];
    for (worker *w = workers; w < workers + WORKERS; w++) {
        *w = (worker){.record = kernel_from("v6", "record"),
                      .increment = kernel_from("v5", "increment"),
                      .log = host_memory(LAUNCHES_EACH * sizeof(uint32_t)),
                      .counter = counter};
        pthread_create(&w->thread, NULL, launch_many, w);
    }
    for (worker *w = workers; w < workers + WORKERS; w++)
        pthread_join(w->thread, NULL);
    assert_ok(krm_copy(stream, &count, counter, sizeof count));
    assert_int_equal(count, WORKERS * LAUNCHES_EACH);
    for (const worker *w = workers; w < workers + WORKERS; w++) {
        assert_int_equal(w->status, KRM_OK);
        for (uint32_t i = 0; i < LAUNCHES_EACH; i++)
            assert_int_equal(w->log[i], i * 3 + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(arguments_arrive_listed_or_packed),
        device_test(every_user_sgpr_is_filled),
        device_test(shared_memory_reaches_its_limit),
        device_test(scratch_grows_with_work_in_flight),
        device_test(bad_launches_are_refused),
        device_test(a_grid_whose_ids_would_wrap_is_refused),
        device_test(an_empty_grid_launches_nothing),
        device_test(threads_share_a_stream_across_ring_wraps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
