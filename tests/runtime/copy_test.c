#include <string.h>

#include "base/util.h"
#include "tests/fixture.h"
#include "tests/seeded.h"

/* Random copies among device, pinned and ordinary memory, mirrored with memcpy. */
static void random_copies_match_memcpy(void **state)
{
    (void)state;
    enum { BUFFERS = 6, SIZE = 6 << 20 };
    char *real[BUFFERS], *mirror[BUFFERS];
    srand48(2);
    for (int i = 0; i < BUFFERS; i++) {
        real[i] = i < 2 ? device_memory(SIZE) : i < 4 ? host_memory(SIZE) : test_malloc(SIZE);
        mirror[i] = test_malloc(SIZE);
        random_bytes(mirror[i], SIZE);
        assert_ok(krm_copy(stream, real[i], mirror[i], SIZE));
    }
    for (int round = 0; round < 300; round++) {
        uint32_t to = random_below(BUFFERS), from = (to + 1 + random_below(BUFFERS - 1)) % BUFFERS;
        uint32_t size = random_below((SIZE >> random_below(20)) + 1);
        uint32_t to_offset = random_below(SIZE - size + 1);
        uint32_t from_offset = random_below(SIZE - size + 1);
        assert_ok(krm_copy(stream, real[to] + to_offset, real[from] + from_offset, size));
        memcpy(mirror[to] + to_offset, mirror[from] + from_offset, size);
    }
    char *result = test_malloc(SIZE);
    for (int i = 0; i < BUFFERS; i++) {
        assert_ok(krm_copy(stream, result, real[i], SIZE));
        assert_int_equal(memcmp(result, mirror[i], SIZE), 0);
        test_free(mirror[i]);
        if (i >= 4)
            test_free(real[i]);
    }
    test_free(result);
}

static void ordinary_memory_is_free_on_return(void **state)
{
    (void)state;
    static char source[200000], result[sizeof source];
    size_t sizes[] = {100, sizeof source};
    for (size_t i = 0; i < KRM_COUNT(sizes); i++) {
        _Atomic uint32_t *gate = close_gate(stream);
        void *copy = upload(memset(source, 1, sizes[i]), sizes[i]);
        memset(source, 2, sizes[i]);
        *gate = 1;
        assert_ok(krm_copy(stream, result, copy, sizes[i]));
        assert_memory_equal(result, memset(source, 1, sizes[i]), sizes[i]);
    }
}

static void bad_copies_are_refused(void **state)
{
    (void)state;
    char host[200], *memory = device_memory(100), *freed = device_memory(100);
    assert_ok(krm_free(device, freed));
    assert_refused(krm_copy(stream, memory, host, 101), KRM_ERR_INVALID,
                   "overruns its destination");
    assert_refused(krm_copy(stream, host, memory + 50, 51), KRM_ERR_INVALID, "50 left");
    assert_refused(krm_copy(stream, host, freed, 1), KRM_ERR_INVALID, "no live allocation");
    assert_refused(krm_copy(stream, memory + 1, memory, 50), KRM_ERR_INVALID, "overlap");
    assert_refused(krm_copy(stream, NULL, host, 1), KRM_ERR_INVALID, "NULL");
    assert_ok(krm_copy(stream, NULL, NULL, 0));
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(random_copies_match_memcpy),
        device_test(ordinary_memory_is_free_on_return),
        device_test(bad_copies_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
