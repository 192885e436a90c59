/* Compiled kernels give the host's results on every chip, and the checker stays silent. */
#include <pthread.h>
#include <sched.h>

#include "tests/vgpu/shader/cases.h"
#include "tests/vgpu/shader/gemm.h"

static void tiled_gemm(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        gemm g = gemm_prepare(v->chip, load_variant(v, "gemm"), false, 48);
        assert_on(v, rig_clean(rig_run(&g.dispatch)));
        assert_on(v, gemm_is_right(&g, 1));
    }
}

static void matrix_gemm(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        if (vgpu_chip_find(v->chip)->family == VGPU_RDNA2)
            continue;
        gemm g = gemm_prepare(v->chip, load_variant(v, "gemm"), true, 128);
        const rig_result *result = rig_run(&g.dispatch);
        assert_on(v, rig_clean(result));
        assert_on(v, gemm_is_right(&g, 1));
        assert_int_equal(result->matrix_instructions, 8 * 8 * 8);
    }
}

static void atomics(void **state)
{
    (void)state;
    enum { GROUPS = 3, THREADS = GROUPS * BLOCK, SUM = THREADS * (THREADS - 1) / 2 };
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "atomics", GROUPS, 0);
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        const struct {
            uint32_t sum, largest;
            float halves;
            int32_t least;
            uint64_t wide_sum;
            double quarters;
            uint32_t tickets;
        } *got = (void *)l.data;
        assert_on(v, got->sum == SUM && got->largest == 100 && got->halves == THREADS * 0.5f);
        assert_on(v, got->least == 1 - THREADS && got->wide_sum == (uint64_t)SUM << 28);
        assert_on(v, got->quarters == THREADS * 0.25 && got->tickets == THREADS);
        for (uint32_t i = 0; i < THREADS; i++)
            assert_on(v, l.data[16 + i] == 1);
    }
}

static void flat_pointers(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "flat_pointers", 2, 500);
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        for (uint32_t i = 0; i < BLOCK; i++)
            assert_on(v, l.data[i] == 500 + i && l.data[BLOCK + i] == (i % 3 == 2 ? 500 + i : 0));
    }
}

static void buffers_check_each_dword(void **state)
{
    (void)state;
    enum { WORDS = 70 };
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "buffer_range", 1, 4 * WORDS);
        count_up(l.data, 1024);
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        for (uint32_t i = 0; i < 4 * BLOCK; i++) {
            uint32_t from = i / 4 + i % 4;
            assert_on(v, l.data[1024 + i] == (from < WORDS ? from + 1 : 0));
            assert_on(v, l.data[i] == (i < WORDS ? UINT32_MAX : i + 1));
        }
    }
}

static void cross_lane(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "cross_lane", 1, 19);
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        for (uint32_t i = 0; i < BLOCK; i++) {
            uint32_t first = i / v->lanes * v->lanes;
            const uint32_t expected[] = {
                i % 16 < 3 ? UINT32_MAX : i - 3,
                i & 4 ? UINT32_MAX : i ^ 3,
                i ^ 21,
                i / 32 * 32 + (i + 31) % 32,
                i ^ 9,
                first + 19,
                first * v->lanes + v->lanes * (v->lanes - 1) / 2,
                i ^ 31,
            };
            for (size_t row = 0; row < KRM_COUNT(expected); row++)
                assert_int_equal(l.data[row * BLOCK + i], expected[row]);
        }
    }
}

static void scalar_stores(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        if (!is_cdna(v))
            continue;
        launch l = prepare_case(v, "scalar_store", 1, 9);
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        assert_memory_equal(l.data, ((uint32_t[]){0, 0, 7, 9, 0}), 5 * sizeof *l.data);
    }
}

static void the_last_group_may_be_smaller(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "strided_copy", 1, 1);
        count_up(l.data, BLOCK);
        l.dispatch.last_block[0] = 71;
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        assert_on(v, l.data[1024 + 70] == 71 && l.data[1024 + 71] == 0);
    }
}

static void replaced_code_is_decoded_again(void **state)
{
    (void)state;
    launch l = prepare_case(&variants[0], "constant", 1, 0);
    assert_true(rig_clean(rig_run(&l.dispatch)));
    assert_int_equal(l.data[0], 0x12345678);
    uint8_t *literal = memmem(l.kernel.code, l.kernel.code_bytes, l.data, 4);
    assert_non_null(literal);
    literal[3] = 0x7E;
    assert_true(rig_clean(rig_run(&l.dispatch)));
    assert_int_equal(l.data[0], 0x7E345678);
}

static void spinning_groups_and_waves_make_progress(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "wait_for_next_group", 20, 20);
        assert_on(v, rig_clean(rig_run(&l.dispatch)) && l.data[0] == 20);
        assert_on(v, rig_clean(run_case(v, "wait_for_last_wave", 0)));
    }
}

typedef struct watcher {
    _Atomic uint32_t *data;
    _Atomic bool stop;
    bool answers;
} watcher;

static void *watch_kernel(void *pointer)
{
    watcher *host = pointer;
    while (!host->data[1])
        sched_yield();
    if (host->answers)
        host->data[0] = 1;
    else
        host->stop = true;
    return NULL;
}

static void a_kernel_that_waits_for_the_host_finishes_or_stops(void **state)
{
    (void)state;
    for (int answers = 0; answers < 2; answers++) {
        launch l = prepare_case(&variants[0], "wait_for_host", 2, 0);
        watcher host = {.data = (_Atomic uint32_t *)l.data, .answers = answers};
        l.dispatch.stop = &host.stop;
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, watch_kernel, &host), 0);
        assert_int_equal(rig_run(&l.dispatch)->dispatch.outcome,
                         answers ? VGPU_FINISHED : VGPU_STOPPED);
        pthread_join(thread, NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiled_gemm),
        cmocka_unit_test(matrix_gemm),
        cmocka_unit_test(atomics),
        cmocka_unit_test(flat_pointers),
        cmocka_unit_test(buffers_check_each_dword),
        cmocka_unit_test(cross_lane),
        cmocka_unit_test(scalar_stores),
        cmocka_unit_test(the_last_group_may_be_smaller),
        cmocka_unit_test(replaced_code_is_decoded_again),
        cmocka_unit_test(spinning_groups_and_waves_make_progress),
        cmocka_unit_test(a_kernel_that_waits_for_the_host_finishes_or_stops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
