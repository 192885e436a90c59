/* Where a sample could mislead: shared data, unequal workgroups, and what it leaves in the caches.
 */
#include <stdio.h>

#include "tests/test.h"
#include "tests/vgpu/timing/microkernel.h"

enum { MALL = PIPE_MALL - PIPE_L0 };

static char *buffer(void)
{
    static void *shared;
    return shared ? shared : (shared = rig_buffer(KRM_MIB(64)));
}

static timing_estimate run_in(timing_mode mode, microkernel m)
{
    m.mode = mode;
    timing_estimate e = micro_run(m);
    assert_int_equal(e.groups_timed < e.groups, mode == TIMING_SAMPLE);
    return e;
}

/* Each workgroup has its own 32 KiB at v1, and all share another at v2. */
static microkernel stream(const char *chip, const char *access, unsigned mib)
{
    return (microkernel){chip,
                         "s_lshl_b32 s3, s2, 15; v_lshl_add_u32 v1, v0, 4, s3; s_mov_b32 s4, 63 << "
                         "20; v_lshl_add_u32 v2, v0, 4, s4",
                         access,
                         "s_waitcnt vmcnt(0)",
                         .repeats = 8,
                         .groups = mib * 32,
                         .threads = 256,
                         .lds_bytes = 32768,
                         .buffer = buffer(),
                         .sample = 1e4};
}

static void shared_inputs_lend_no_hits_to_private_weights(void **state)
{
    (void)state;
    microkernel m = stream("gfx942",
                           "global_load_dwordx4 v[4:7], v1, s[0:1]; v_add_u32 v1, 4096, v1;"
                           "global_load_dwordx4 v[8:11], v2, s[0:1]; v_add_u32 v2, 4096, v2",
                           63);
    timing_estimate e = run_in(TIMING_SAMPLE, m);
    assert_within_share(e.dram_bytes, KRM_MIB(63), 0.02);
    assert_true(e.dram_bytes / e.ns <= micro_constants("gfx942")->dram_gbps);
    assert_within_share(e.ns, run_in(TIMING_FULL, m).ns, 0.05);
}

/* As under a causal mask. On gfx942, the first order gives one die all of the longest. */
static void the_order_of_unequal_workgroups_counts(void **state)
{
    (void)state;
    static const struct {
        const char *chip, *length;
        unsigned groups;
        double sample;
    } cases[] = {
        {"gfx942", "s_and_b32 s4, s2, 7", 1024, 4e4},
        {"gfx942", "s_lshr_b32 s4, s2, 7", 1024, 4e4},
        {"gfx1100", "s_and_b32 s4, s2, 7", 512, 4e4},
        {"gfx1100", "s_lshr_b32 s4, s2, 6; s_sub_i32 s4, 7, s4", 512, 4e4},
        /* One workgroup is more than a whole sample. */
        {"gfx1103", "s_lshr_b32 s4, s2, 3; s_sub_i32 s4, 7, s4", 64, 1e3},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        microkernel m = {
            cases[i].chip,
            cases[i].length,
            "s_mul_i32 s4, s4, 8; s_add_i32 s4, s4, 16; 1:; .rept 20; v_mov_b32 v2, 0; .endr;"
            "s_add_i32 s4, s4, -1; s_cmp_lg_u32 s4, 0; s_cbranch_scc1 1b",
            .groups = cases[i].groups,
            .threads = 128,
            .lds_bytes = 65536,
            .sample = cases[i].sample};
        assert_within_share(run_in(TIMING_SAMPLE, m).ns, run_in(TIMING_FULL, m).ns, 0.05);
    }
}

static void a_slow_start_is_not_stretched_with_the_loop(void **state)
{
    (void)state;
    microkernel m = {"gfx1100",
                     "s_sleep 60; s_movk_i32 s4, 1000; s_branch 1f",
                     "1:; .rept 20; v_mov_b32 v2, 0; .endr; s_add_i32 s4, s4, -1; s_cmp_lg_u32 s4, "
                     "0; s_cbranch_scc1 1b",
                     .groups = 96,
                     .threads = 64,
                     .lds_bytes = 65536,
                     .mode = TIMING_SAMPLE,
                     .sample = 1e4};
    timing_estimate cut = micro_run(m);
    m.mode = TIMING_FULL;
    assert_true(cut.skipped_work);
    assert_within_share(cut.ns, micro_run(m).ns, 0.02);
}

static void waves_that_load_once_and_then_work_keep_memory_busy(void **state)
{
    (void)state;
    microkernel m =
        stream("gfx1100", "global_load_b128 v[4:7], v1, s[0:1]; v_add_nc_u32 v1, 4096, v1", 48);
    m.finish = "s_waitcnt vmcnt(0); .rept 100; v_mov_b32 v2, 0; .endr";
    m.lds_bytes = 0;
    m.sample = 6e4;
    assert_within_share(run_in(TIMING_SAMPLE, m).ns, run_in(TIMING_FULL, m).ns, 0.08);
}

static void a_skipped_product_leaves_no_stale_result(void **state)
{
    (void)state;
    microkernel m = {"gfx1100",
                     "v_mov_b32 v8, 0; v_mov_b32 v9, 0; s_movk_i32 s4, 100",
                     "1: v_mov_b32 v32, 1; v_wmma_i32_16x16x16_iu4 v[32:39], v[8:9], v[8:9], 0;"
                     "v_cmp_ne_u32 vcc_lo, 0, v32; s_cbranch_vccz 2f; s_sleep 10;"
                     "2: s_add_i32 s4, s4, -1; s_cmp_lg_u32 s4, 0; s_cbranch_scc1 1b",
                     .groups = 96 * 8,
                     .lds_bytes = 65536,
                     .sample = 1e4};
    assert_within_share(run_in(TIMING_SAMPLE, m).ns, run_in(TIMING_FULL, m).ns, 0.05);
}

#define READ "global_load_b128 v[4:7], v1, s[0:1]; v_add_nc_u32 v1, 4096, v1"
#define WRITE "global_store_b128 v1, v[4:7], s[0:1]; v_add_nc_u32 v1, 4096, v1"

/* gfx1151 has 32 MiB of Infinity Cache, of which the second dispatch needs nearly all. */
static void a_sample_evicts_what_the_whole_would(void **state)
{
    (void)state;
    timing_model model = {0};
    microkernel first = stream("gfx1151", READ, 24), second = stream("gfx1151", READ, 30);
    first.model = second.model = &model;
    second.buffer = buffer() + KRM_MIB(32);
    run_in(TIMING_FULL, first);
    run_in(TIMING_SAMPLE, second);
    assert_true(run_in(TIMING_FULL, first).hit_rate[MALL] < 0.1);
    memory_destroy(&model.memory);
}

static void a_reader_finds_what_workgroups_outside_the_sample_wrote(void **state)
{
    (void)state;
    timing_model model = {0};
    microkernel writer = stream("gfx1151", WRITE, 16), reader = stream("gfx1151", READ, 16),
                stranger = reader;
    writer.model = reader.model = stranger.model = &model;
    stranger.buffer = rig_buffer(KRM_MIB(1));
    stranger.groups = 32;
    run_in(TIMING_SAMPLE, writer);
    assert_within_share(run_in(TIMING_FULL, stranger).dram_bytes, KRM_MIB(1), 0.01);
    assert_true(run_in(TIMING_FULL, reader).hit_rate[MALL] > 0.95);
    memory_destroy(&model.memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_inputs_lend_no_hits_to_private_weights),
        cmocka_unit_test(the_order_of_unequal_workgroups_counts),
        cmocka_unit_test(a_slow_start_is_not_stretched_with_the_loop),
        cmocka_unit_test(waves_that_load_once_and_then_work_keep_memory_busy),
        cmocka_unit_test(a_skipped_product_leaves_no_stale_result),
        cmocka_unit_test(a_sample_evicts_what_the_whole_would),
        cmocka_unit_test(a_reader_finds_what_workgroups_outside_the_sample_wrote),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
