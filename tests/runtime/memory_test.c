#include <pthread.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/fixture.h"
#include "tests/kernel_memory.h"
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
    for (int round = 0; round < 1500; round++) {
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

static void allocation_waits_for_pending_frees(void **state)
{
    (void)state;
    void *first = device_memory(KRM_MIB(40));
    _Atomic uint32_t *gate = close_gate(stream);
    assert_ok(krm_free(device, first));
    pthread_t opener = open_gate_soon(gate);
    device_memory(KRM_MIB(41));
    assert_int_equal(*gate, 1);
    pthread_join(opener, NULL);
}

static void a_stream_reuses_what_it_frees_at_once(void **state)
{
    (void)state;
    krm_stream *other;
    assert_ok(krm_stream_create(device, NULL, &other));
    uint32_t *results = host_memory(2 * sizeof *results);
    void *first, *second, *elsewhere;
    _Atomic uint32_t *gate = close_gate(stream);
    assert_ok(krm_malloc_async(stream, KRM_MIB(3), &first));
    assert_ok(krm_fill(stream, first, 11, 4));
    assert_ok(krm_copy(stream, &results[0], first, 4));
    assert_ok(krm_free_async(stream, first));
    assert_refused(krm_free_async(stream, first), KRM_ERR_INVALID, "once");
    assert_ok(krm_malloc_async(other, KRM_MIB(3), &elsewhere));
    assert_ptr_not_equal(elsewhere, first);
    assert_ok(krm_malloc_async(stream, KRM_MIB(3) - 100, &second));
    assert_ptr_equal(second, first);
    assert_ok(krm_fill(stream, second, 22, 4));
    assert_ok(krm_copy(stream, &results[1], second, 4));
    *gate = 1;
    assert_ok(krm_stream_sync(stream));
    assert_memory_equal(results, ((uint32_t[]){11, 22}), 8);
}

static void pools_give_memory_back_under_pressure(void **state)
{
    (void)state;
    for (size_t size = KRM_MIB(30); size < KRM_MIB(60); size += KRM_MIB(1)) {
        void *memory;
        assert_ok(krm_malloc_async(stream, size, &memory));
        assert_ok(krm_fill(stream, memory, 1, 64));
        assert_ok(krm_free_async(stream, memory));
    }
    device_memory(KRM_MIB(64));
}

static char *reserve(size_t size)
{
    void *range;
    assert_ok(krm_malloc_ex(
        device, size, &(krm_malloc_options){sizeof(krm_malloc_options), .reserve = 1}, &range));
    return range;
}

static void a_reservation_grows_in_place(void **state)
{
    (void)state;
    const size_t granule = KRM_GRANULE;
    char *range = reserve(KRM_GIB(500));
    uint64_t word;
    assert_refused(krm_copy(stream, &word, range, 8), KRM_ERR_INVALID, "no live allocation");
    assert_ok(krm_map(device, range, granule));
    assert_ok(krm_fill(stream, range, 0x11111111, granule));
    assert_refused(krm_copy(stream, &word, range + granule - 4, 8), KRM_ERR_INVALID, "4 left");
    assert_ok(krm_map(device, range + granule, 2 * granule));
    assert_ok(krm_fill(stream, range + granule, 0x22222222, 4));
    assert_ok(krm_copy(stream, &word, range + granule - 4, 8));
    assert_int_equal(word, 0x2222222211111111);

    assert_refused(krm_map(device, range + 2 * granule, granule), KRM_ERR_INVALID,
                   "already mapped");
    assert_refused(krm_map(device, range + 4 * granule, 4096), KRM_ERR_INVALID, "KRM_GRANULE");
    assert_refused(krm_map(device, range, KRM_GIB(501)), KRM_ERR_INVALID, "one reservation");
    assert_refused(krm_map(device, host_memory(granule), granule), KRM_ERR_INVALID,
                   "one reservation");
    assert_refused(krm_unmap(device, range, 2 * granule), KRM_ERR_INVALID, "splits a map");
    assert_refused(krm_map(device, range + 4 * granule, KRM_MIB(64)), KRM_ERR_NO_MEMORY,
                   "no memory left");

    assert_ok(krm_unmap(device, range + granule, 2 * granule));
    assert_ok(krm_copy(stream, &word, range, 8));
    assert_int_equal(word, 0x1111111111111111);
    assert_ok(krm_free(device, range));
    device_memory(KRM_MIB(64));
}

static void unmapping_waits_for_queued_work_and_not_the_caller(void **state)
{
    (void)state;
    char *range = reserve(KRM_GRANULE);
    uint32_t *result = host_memory(4);
    assert_ok(krm_map(device, range, KRM_GRANULE));
    _Atomic uint32_t *gate = close_gate(stream);
    assert_ok(krm_fill(stream, range, 33, 4));
    assert_ok(krm_copy(stream, result, range, 4));
    assert_ok(krm_unmap(device, range, KRM_GRANULE));
    pthread_t opener = open_gate_soon(gate);
    assert_ok(krm_map(device, range, KRM_GRANULE));
    assert_int_equal(*result, 33);
    pthread_join(opener, NULL);
}

static void an_address_can_be_chosen(void **state)
{
    (void)state;
    krm_malloc_options options = {sizeof options, .address = reserve(KRM_GIB(64)) + KRM_GIB(32)};
    void *memory;
    assert_refused(krm_malloc_ex(device, 100, &options, &memory), KRM_ERR_INVALID, "not free");
    assert_ok(krm_free(device, (char *)options.address - KRM_GIB(32)));
    for (uint32_t round = 0, word; round < 3; round++) {
        assert_ok(krm_malloc_ex(device, 100, &options, &memory));
        assert_ptr_equal(memory, options.address);
        assert_ok(krm_fill(stream, memory, round, 100));
        assert_ok(krm_copy(stream, &word, memory, 4));
        assert_int_equal(word, round);
        assert_ok(krm_fill(stream, memory, 0, 100));
        assert_ok(krm_free(device, memory));
    }
    options.address = (char *)options.address + 4096;
    assert_refused(krm_malloc_ex(device, 100, &options, &memory), KRM_ERR_INVALID, "KRM_GRANULE");
}

static void the_whole_total_can_be_used(void **state)
{
    (void)state;
    const krm_device_info *info = krm_device_get_info(device);
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    if (on_chip("gfx1103") || on_chip("gfx1151"))
        assert_in_range(info->memory_bytes, info->vram_bytes + 1,
                        KRM_MIN(info->system_bytes, physical));
    else
        assert_int_equal(info->memory_bytes, info->vram_bytes);
    size_t size = info->memory_bytes / 4 * 3;
    char *memory = device_memory(size);
    uint32_t word;
    assert_ok(krm_fill(stream, memory + size - 4, 44, 4));
    assert_ok(krm_copy(stream, &word, memory + size - 4, 4));
    assert_int_equal(word, 44);
}

/* Queues, scratch and staging memory all come on demand, and the first two can be given back. */
static void nothing_is_taken_until_it_is_needed(void **state)
{
    (void)state;
    uint64_t at_open = kernel_memory_in_use();
    for (int i = 0; i < 300; i++)
        assert_ok(krm_stream_create(device, NULL, &stream));
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(kernel_memory_in_use(), at_open);

    uint32_t word = 6, *kept = upload(&word, 4), *out = device_memory(256);
    krm_kernel *spilling = kernel_from("v6", "private_300"),
               *nothing = kernel_from("v6", "nothing");
    uint64_t loaded = kernel_memory_in_use();
    assert_ok(krm_launch(stream, nothing, dim(1), dim(1), 0, NULL));
    assert_int_equal(kernel_memory_in_use(), loaded);
    assert_ok(krm_stream_sync(stream));
    assert_ok(krm_free(device, device_memory(KRM_MIB(100))));
    assert_ok(krm_device_trim(device));
    assert_in_range(kernel_memory_in_use(), at_open, at_open + 3 * KRM_GRANULE);

    uint64_t in_use[2];
    for (int i = 0; i < 2; i++) {
        assert_ok(krm_launch(stream, spilling, dim(1), dim(64), 0, (void *[]){&out}));
        assert_ok(krm_stream_sync(stream));
        assert_ok(krm_device_trim(device));
        in_use[i] = kernel_memory_in_use();
    }
    assert_int_equal(in_use[1], in_use[0]);
    assert_ok(krm_copy(stream, &word, out + 63, 4));
    assert_int_equal(word, 63063);
    assert_ok(krm_copy(stream, &word, kept, 4));
    assert_int_equal(word, 6);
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
        device_test(a_stream_reuses_what_it_frees_at_once),
        limited_test(pools_give_memory_back_under_pressure),
        limited_test(a_reservation_grows_in_place),
        device_test(unmapping_waits_for_queued_work_and_not_the_caller),
        device_test(an_address_can_be_chosen),
        device_test(the_whole_total_can_be_used),
        device_test(nothing_is_taken_until_it_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
