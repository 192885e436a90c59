#include <pthread.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/fixture.h"
#include "tests/seeded.h"

static int open_with_64_mib(void **state)
{
    (void)state;
    krm_device_options options = {sizeof options, .memory_limit = KRM_MIB(64)};
    assert_ok(krm_device_open(0, &options, &device));
    assert_ok(krm_stream_create(device, NULL, &stream));
    return 0;
}

static void random_allocations_stay_apart(void **state)
{
    (void)state;
    enum { SLOTS = 200 };
    krm_pointer_info live[SLOTS] = {0};
    srand48(1);
    for (int round = 0; round < 4000; round++) {
        krm_pointer_info *slot = &live[random_below(SLOTS)], found;
        assert_ok(krm_free(device, slot->base));
        slot->size = 1 + random_below(1u << random_below(23));
        slot->host = random_below(4) == 0;
        assert_ok((slot->host ? krm_malloc_host : krm_malloc)(device, slot->size, &slot->base));
        char *start = slot->base, *end = start + slot->size;
        assert_int_equal((uintptr_t)start % 256, 0);
        for (const krm_pointer_info *other = live; other < live + SLOTS; other++)
            assert_true(other == slot || !other->base || (char *)other->base >= end ||
                        (char *)other->base + other->size <= start);
        assert_ok(krm_pointer_query(device, end - 1, &found));
        assert_ptr_equal(found.base, start);
        assert_int_equal(found.size, slot->size);
        assert_int_equal(found.host, slot->host);
        assert_true(krm_pointer_query(device, end, &found) || found.base == end);
    }
}

static void small_allocations_share_a_buffer(void **state)
{
    (void)state;
    for (int i = 0; i < 15000; i++)
        device_memory(4096);
}

static void bad_frees_are_refused(void **state)
{
    (void)state;
    char *memory = device_memory(1000), on_stack;
    assert_refused(krm_free(device, memory + 256), KRM_ERR_INVALID, "not the start");
    assert_refused(krm_free(device, &on_stack), KRM_ERR_INVALID, "not the start");
    assert_ok(krm_free(device, memory));
    assert_refused(krm_free(device, memory), KRM_ERR_INVALID, "once");
    assert_ok(krm_free(device, NULL));
    assert_null(device_memory(0));
    assert_device_works();
}

static void running_out_leaves_the_device_usable(void **state)
{
    (void)state;
    void *memory = &memory;
    size_t too_much[] = {krm_device_get_info(device)->memory_bytes + 1, (size_t)1 << 46, SIZE_MAX};
    for (size_t i = 0; i < KRM_COUNT(too_much); i++) {
        assert_refused(krm_malloc(device, too_much[i], &memory), KRM_ERR_NO_MEMORY, "ask for less");
        assert_null(memory);
    }
    assert_refused(krm_malloc_host(device, (size_t)1 << 44, &memory), KRM_ERR_NO_MEMORY, "less");
    assert_device_works();
}

static void freed_memory_serves_other_sizes(void **state)
{
    (void)state;
    void *memory;
    for (size_t size = KRM_MIB(60); size > 100; size = size * 2 / 3)
        assert_ok(krm_free(device, device_memory(size)));
    device_memory(KRM_MIB(64));
    assert_refused(krm_malloc(device, 1, &memory), KRM_ERR_NO_MEMORY, "64 of 64 MiB");
}

static void free_neither_waits_nor_reuses_early(void **state)
{
    (void)state;
    krm_stream *other;
    assert_ok(krm_stream_create(device, NULL, &other));
    uint32_t value = 7, *freed = upload(&value, sizeof value), *result = host_memory(sizeof value);
    assert_ok(krm_stream_sync(stream));
    _Atomic uint32_t *gate = close_gate(other);
    assert_ok(krm_copy(other, result, freed, sizeof value));
    assert_ok(krm_free(device, freed));

    value = 8;
    assert_ptr_not_equal(upload(&value, sizeof value), freed);
    assert_ok(krm_stream_sync(stream));
    *gate = 1;
    assert_ok(krm_stream_sync(other));
    assert_int_equal(*result, 7);

    assert_ok(krm_free(device, device_memory(KRM_MIB(1))));
    assert_ptr_equal(device_memory(sizeof value), freed);
}

static void *open_gate_soon(void *gate)
{
    usleep(30000);
    *(_Atomic uint32_t *)gate = 1;
    return NULL;
}

static void allocation_waits_for_pending_frees(void **state)
{
    (void)state;
    void *first = device_memory(KRM_MIB(40));
    _Atomic uint32_t *gate = close_gate(stream);
    assert_ok(krm_free(device, first));
    pthread_t opener;
    pthread_create(&opener, NULL, open_gate_soon, gate);
    device_memory(KRM_MIB(41));
    assert_int_equal(*gate, 1);
    pthread_join(opener, NULL);
}

#define limited_test(test) cmocka_unit_test_setup_teardown(test, open_with_64_mib, close_device)

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(random_allocations_stay_apart),
        limited_test(small_allocations_share_a_buffer),
        device_test(bad_frees_are_refused),
        device_test(running_out_leaves_the_device_usable),
        limited_test(freed_memory_serves_other_sizes),
        device_test(free_neither_waits_nor_reuses_early),
        limited_test(allocation_waits_for_pending_frees),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
