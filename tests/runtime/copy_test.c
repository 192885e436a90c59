#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "tests/fixture.h"
#include "tests/seeded.h"

enum { BUFFERS = 6, SIZE = 5 << 19 };

typedef struct region {
    uint32_t offset, pitch;
} region;

static region random_region(uint32_t width, uint32_t rows)
{
    uint32_t slack = SIZE / rows - width;
    uint32_t pitch = width + (random_below(2) ? 0 : random_below(KRM_MIN(slack, 70) + 1));
    return (region){random_below(SIZE - pitch * (rows - 1) - width + 1), pitch};
}

static void random_transfer(char *real[BUFFERS], char *mirror[BUFFERS])
{
    uint32_t to = random_below(BUFFERS), from = (to + 1 + random_below(BUFFERS - 1)) % BUFFERS;
    uint32_t rows = random_below(2) ? 1 : 1 + random_below(1u << random_below(9));
    uint32_t width = random_below((SIZE / rows >> (random_below(2) ? random_below(16) : 0)) + 1);
    uint32_t pattern = (uint32_t)mrand48();
    region there = random_region(width, rows), here = random_region(width, rows);
    char *dst = real[to] + there.offset, *src = real[from] + here.offset;
    bool fill = !random_below(3);
    if (fill)
        assert_ok(rows == 1 ? krm_fill(stream, dst, pattern, width)
                            : krm_fill_2d(stream, dst, there.pitch, pattern, width, rows));
    else
        assert_ok(rows == 1 ? krm_copy(stream, dst, src, width)
                            : krm_copy_2d(stream, dst, there.pitch, src, here.pitch, width, rows));
    for (size_t row = 0; row < rows; row++) {
        char *line = mirror[to] + there.offset + row * there.pitch;
        if (!fill)
            memcpy(line, mirror[from] + here.offset + row * here.pitch, width);
        for (uint32_t i = 0; fill && i < width; i++)
            line[i] = (char)(pattern >> i % 4 * 8);
    }
}

/* Among device, pinned, registered and ordinary memory. */
static void random_copies_and_fills_match_the_host(void **state)
{
    (void)state;
    static char ordinary[3][SIZE + 4096], mirrors[BUFFERS][SIZE], result[SIZE];
    char *real[BUFFERS] = {device_memory(SIZE), device_memory(SIZE), host_memory(SIZE),
                           ordinary[0] + 1,     ordinary[1],         ordinary[2]};
    char *mirror[BUFFERS];
    assert_ok(krm_host_register(device, real[3], SIZE));
    srand48(2);
    for (int i = 0; i < BUFFERS; i++) {
        random_bytes(mirror[i] = mirrors[i], SIZE);
        assert_ok(krm_copy(stream, real[i], mirror[i], SIZE));
    }
    for (int round = 1; round <= 200; round++) {
        random_transfer(real, mirror);
        for (int i = 0; i < BUFFERS && round % 25 == 0; i++) {
            assert_ok(krm_copy(stream, result, real[i], SIZE));
            assert_int_equal(memcmp(result, mirror[i], SIZE), 0);
        }
    }
    assert_ok(krm_host_unregister(device, real[3]));
}

/* Large transfers go to another engine, which must see kernels' writes and they its. */
static void kernels_and_large_copies_stay_in_order(void **state)
{
    (void)state;
    krm_kernel *increment = kernel_from("v6", "increment");
    uint32_t *buffers[] = {device_memory(KRM_KIB(256)), device_memory(KRM_KIB(256))}, count;
    assert_ok(krm_fill(stream, buffers[0], 1000, KRM_KIB(256)));
    for (int i = 0; i < 20; i++) {
        assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, (void *[]){&buffers[i % 2]}));
        assert_ok(krm_copy(stream, buffers[1 - i % 2], buffers[i % 2], i % 3 ? KRM_KIB(256) : 4));
    }
    assert_ok(krm_copy(stream, &count, buffers[0], sizeof count));
    assert_int_equal(count, 1020);
}

static void a_large_copy_overlaps_a_running_kernel(void **state)
{
    (void)state;
    krm_stream *other;
    assert_ok(krm_stream_create(device, NULL, &other));
    _Atomic uint32_t *gate = close_gate(other);
    char *memory = device_memory(KRM_MIB(1)), *result = host_memory(KRM_MIB(1));
    assert_ok(krm_fill(stream, memory, 0x07070707, KRM_MIB(1)));
    assert_ok(krm_copy(stream, result, memory, KRM_MIB(1)));
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(result[KRM_MIB(1) - 1], 7);
    *gate = 1;
}

/* More rows than SDMA's ring holds packets for. */
static void tall_copies_lap_the_rings(void **state)
{
    (void)state;
    enum { WIDTH = 4096, ROWS = 700, PITCH = WIDTH + 4 };
    uint32_t *tall = host_memory(PITCH * ROWS), *source = host_memory(PITCH * ROWS);
    for (uint32_t round = 0; round < 60; round++)
        assert_ok(round % 2 ? krm_copy_2d(stream, tall, PITCH, source, PITCH, WIDTH, ROWS)
                            : krm_fill_2d(stream, source, PITCH, round, WIDTH, ROWS));
    assert_ok(krm_stream_sync(stream));
    for (size_t i = 0; i < PITCH / 4 * ROWS; i++)
        if (tall[i] != (i % (PITCH / 4) < WIDTH / 4 ? 58 : 0))
            fail_msg("word %zu is %u", i, tall[i]);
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

/* Weights usually come from a mapped file, whose pages a GPU cannot be given cheaply, if at all. */
static void a_read_only_file_uploads_without_pinning(void **state)
{
    (void)state;
    static char result[300000];
    FILE *file = tmpfile();
    if (!file || fwrite(memset(result, 9, sizeof result), sizeof result, 1, file) != 1 ||
        fflush(file))
        abort();
    char *mapped = mmap(NULL, sizeof result, PROT_READ, MAP_SHARED, fileno(file), 0);
    fclose(file);
    void *copy = upload(mapped, sizeof result);
    krm_pointer_info info;
    assert_refused(krm_pointer_query(device, mapped, &info), KRM_ERR_NOT_FOUND, "register");
    munmap(mapped, sizeof result);
    assert_ok(krm_copy(stream, memset(result, 0, sizeof result), copy, sizeof result));
    assert_int_equal(result[0] + result[sizeof result - 1], 18);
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
    assert_refused(krm_copy_2d(stream, memory, 5, host, 10, 10, 2), KRM_ERR_INVALID, "pitch");
    assert_refused(krm_fill_2d(stream, memory, SIZE_MAX / 2, 0, 1, 4), KRM_ERR_INVALID,
                   "out of reach");
    assert_refused(krm_fill_2d(stream, memory, 50, 0, 1, 3), KRM_ERR_INVALID, "overruns");
    assert_refused(krm_copy_2d(stream, memory + 9, 20, memory, 20, 10, 4), KRM_ERR_INVALID,
                   "overlap");
    assert_ok(krm_copy_2d(stream, memory + 10, 20, memory, 20, 10, 4));
    assert_ok(krm_copy(stream, NULL, NULL, 0));
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(random_copies_and_fills_match_the_host),
        device_test(kernels_and_large_copies_stay_in_order),
        device_test(a_large_copy_overlaps_a_running_kernel),
        device_test(tall_copies_lap_the_rings),
        device_test(ordinary_memory_is_free_on_return),
        device_test(a_read_only_file_uploads_without_pinning),
        device_test(bad_copies_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
