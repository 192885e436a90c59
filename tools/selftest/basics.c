/* The rungs that try one thing at a time. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "tools/selftest/kernels.h"
#include "tools/selftest/rung.h"

void climb_open(void)
{
    must(krm_stream_prepare(stream));
}

void climb_map(void)
{
    static const size_t sizes[] = {1, KRM_KIB(68), KRM_MIB(5)};
    for (size_t i = 0; i < KRM_COUNT(sizes); i++) {
        must(krm_free(device, on_device(sizes[i])));
        must(krm_free(device, pinned(sizes[i])));
    }
    char *range;
    krm_malloc_options reserve = {sizeof reserve, .reserve = 1};
    must(krm_malloc_ex(device, 2 * KRM_GRANULE, &reserve, (void **)&range));
    must(krm_map(device, range + KRM_GRANULE, KRM_GRANULE));
    must(krm_unmap(device, range + KRM_GRANULE, KRM_GRANULE));
    must(krm_device_trim(device));
}

void climb_fence(void)
{
    krm_event *marks[2];
    for (size_t i = 0; i < KRM_COUNT(marks); i++) {
        must(krm_event_create(device, &(krm_event_options){sizeof(krm_event_options), 1},
                              &marks[i]));
        uint64_t start_ns = krm_now_ns();
        must(krm_event_record(marks[i], stream));
        must(krm_event_wait(marks[i], KRM_FOREVER));
        rung_figure("round_trip_ns", (double)(krm_now_ns() - start_ns));
    }
    int64_t between;
    must(krm_event_elapsed(marks[0], marks[1], &between));
    if (between < 0)
        rung_fail("the GPU's clock went back by %jd ns", (intmax_t)-between);
}

/* Up, within the device and down, at odd addresses, between bytes that must stay as they were
 * filled. */
static void copy_through(size_t bytes)
{
    size_t words = bytes / 4 + 4;
    uint32_t *data = random_words(words), *wanted = ordinary(4 * words);
    char *first = on_device(4 * words), *second = on_device(4 * words);
    memcpy(memset(wanted, 0x5A, 4 * words) + 3, (char *)data + 1, bytes);
    must(krm_copy(stream, first, data, 4 * words));
    must(krm_fill(stream, second, 0x5A5A5A5A, 4 * words));
    must(krm_copy(stream, second + 3, first + 1, bytes));
    expect_words("a copy", second, wanted, words);
    free(data);
    free(wanted);
}

void climb_copy(void)
{
    copy_through(1);
    copy_through(4099);
}

void climb_large_copy(void)
{
    copy_through(KRM_MIB(5) + 2);
}

void climb_empty(void)
{
    LAUNCH(stream, "empty", 1, 64, 0);
    must(krm_stream_sync(stream));
}

void climb_arguments(void)
{
    const krm_dim3 grid = {3, 2, 5}, block = {7, 4, 3};
    enum { PLACES = 3 * 2 * 5 * 7 * 4 * 3, SIZES = 0x532437 };
    uint32_t *out = on_device(PLACES * sizeof *out), wanted[PLACES];
    mixed_arguments mixed = {300, 1ull << 40, 7000};
    LAUNCH(stream, "report_place", grid, block, 0, out, (uint8_t)20, mixed, 90000.0);
    for (uint32_t i = 0; i < PLACES; i++)
        wanted[i] = i + ((uint32_t)SIZES << 8) + 20 + 300 + (1 << 20) + 7000 + 90000;
    expect_words("arguments and indices", out, wanted, PLACES);
}

void climb_lds(void)
{
    const krm_device_info *info = krm_device_get_info(device);
    uint32_t count = info->compute_units * STIR_THREADS, most = info->max_shared_bytes / 4;
    uint32_t *out = on_device(4 * count), *wanted = ordinary(4 * count);
    /* Small blocks share a CU, so they show where one's memory runs into another's. */
    for (uint32_t words = LDS_STATIC_WORDS + 33, last = false; !last; words = most) {
        uint32_t dynamic = words - LDS_STATIC_WORDS;
        last = words == most;
        LAUNCH(stream, "sum_shared", info->compute_units, STIR_THREADS, 4 * dynamic, out, dynamic);
        memset(wanted, 0, 4 * count);
        for (uint32_t at = 0; at < count; at++)
            for (uint32_t i = STIR_THREADS - 1 - at % STIR_THREADS; i < words; i += STIR_THREADS)
                wanted[at] += i * i + at / STIR_THREADS;
        expect_words("sums of shared memory", out, wanted, count);
    }
    free(wanted);
}

void climb_scratch(void)
{
    krm_kernel_info about;
    krm_occupancy fits;
    must(krm_kernel_query(kernel_named("use_scratch"), &about));
    must(krm_kernel_occupancy(kernel_named("use_scratch"), STIR_THREADS, 0, &fits));
    if (!about.scratch_bytes)
        rung_skip("the compiler kept this kernel's array in registers");
    uint32_t count = fits.blocks * STIR_THREADS;
    uint32_t *out = on_device(4 * count), *wanted = ordinary(4 * count);
    LAUNCH(stream, "use_scratch", fits.blocks, STIR_THREADS, 0, out);
    for (uint32_t i = 0; i < count; i++)
        wanted[i] = shuffled(i * 0x9E3779B1u);
    expect_words("results from scratch", out, wanted, count);
    free(wanted);
}

static uint64_t opened_ns;

static void *open_gate(void *flag)
{
    krm_sleep_ns(KRM_MILLISECONDS(10));
    opened_ns = krm_now_ns();
    __atomic_store_n((uint32_t *)flag, 1, __ATOMIC_RELEASE);
    return NULL;
}

/* A sleeper that gets no interrupt still looks every 100 ms. A busy host can be as slow once. */
void climb_interrupt(void)
{
    uint64_t delay_ns = 0;
    for (int tries = 0; tries < 5; tries++) {
        uint32_t *flag = pinned(sizeof *flag);
        pthread_t opener;
        LAUNCH(stream, "gate", 1, 64, 0, flag, on_device(4), GATE_TICKS);
        if (pthread_create(&opener, NULL, open_gate, flag))
            rung_skip("no thread can be started");
        must(krm_stream_sync(stream));
        uint64_t woken_ns = krm_now_ns();
        pthread_join(opener, NULL);
        delay_ns = woken_ns - KRM_MIN(opened_ns, woken_ns);
        rung_figure("wake_ns", (double)delay_ns);
        if (delay_ns < KRM_MILLISECONDS(50))
            return;
    }
    rung_fail("a sleeping thread woke %ju ms after its work could end",
              (uintmax_t)delay_ns / 1000000);
}
