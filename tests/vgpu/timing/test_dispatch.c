/* Occupancy, rounds, sampling, and the overlap of dispatches. */
#include "tests/test.h"
#include "tests/vgpu/timing/microkernel.h"

/* Runs s4 times, and then marks the workgroup's dword. */
#define LOOP                                                                          \
    "1:; .rept 20; v_mov_b32 v2, 0; .endr; s_add_i32 s4, s4, -1; s_cmp_lg_u32 s4, 0;" \
    "s_cbranch_scc1 1b"
#define MARK "v_lshlrev_b32 v1, 2, s2; v_mov_b32 v2, 1; global_store_dword v1, v2, s[0:1]"

/* One workgroup fills a CU's LDS. */
static microkernel alone_on_a_cu(const char *chip, unsigned groups)
{
    return (microkernel){.chip = chip,
                         .setup = "s_movk_i32 s4, 60",
                         .body = LOOP,
                         MARK,
                         .groups = groups,
                         .threads = 256,
                         .lds_bytes = 65536,
                         .buffer = rig_buffer(4 * (size_t)groups)};
}

static unsigned marks(const microkernel *m)
{
    unsigned count = 0;
    for (unsigned i = 0; i < m->groups; i++)
        count += ((const uint32_t *)m->buffer)[i] == 1;
    return count;
}

static void occupancy_is_what_llvm_computes(void **state)
{
    (void)state;
    static const struct {
        microkernel m;
        double waves;
        timing_limit limit;
    } cases[] = {
        {{"gfx1100", .vgprs = 96}, 16, LIMIT_WAVES},
        {{"gfx1100", .vgprs = 104}, 12, LIMIT_REGISTERS},
        {{"gfx1100", .vgprs = 256}, 5, LIMIT_REGISTERS},
        {{"gfx1103", .vgprs = 256}, 4, LIMIT_REGISTERS},
        {{"gfx1100", .threads = 128, .lds_bytes = 40960, .wgp_mode = true}, 3, LIMIT_LDS},
        {{"gfx1100", .threads = 128, .lds_bytes = 40960}, 2, LIMIT_LDS},
        {{"gfx942", .vgprs = 168}, 3, LIMIT_REGISTERS},
        {{"gfx950", .threads = 256, .lds_bytes = 65536}, 2, LIMIT_LDS},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        timing_estimate e = micro_run(cases[i].m);
        assert_within_share(e.waves_per_simd, cases[i].waves, 0);
        assert_int_equal(e.limit, cases[i].limit);
    }
}

static void one_workgroup_too_many_costs_a_round(void **state)
{
    (void)state;
    static const struct {
        const char *chip;
        unsigned cus;
    } chips[] = {{"gfx1030", 80}, {"gfx942", 304}};
    for (size_t i = 0; i < KRM_COUNT(chips); i++) {
        double one = micro_run(alone_on_a_cu(chips[i].chip, 1)).cycles;
        assert_within_share(micro_run(alone_on_a_cu(chips[i].chip, chips[i].cus)).cycles, one,
                            0.05);
        assert_within_share(micro_run(alone_on_a_cu(chips[i].chip, chips[i].cus + 1)).cycles,
                            2 * one, 0.05);
    }
}

static void a_sample_predicts_the_whole(void **state)
{
    (void)state;
    static const struct {
        const char *chip, *setup;
        unsigned groups;
        double sample, error;
    } cases[] = {
        {"gfx1030", "s_movk_i32 s4, 10", 80 * 6 + 1, 1e5, 0.02},
        {"gfx942", "s_movk_i32 s4, 10", 304 * 3 + 1, 3e4, 0.02},
        /* Unequal workgroups, as in causal attention. */
        {"gfx1030", "s_and_b32 s4, s2, 15; s_add_i32 s4, s4, 1", 80 * 12, 1e5, 0.1},
        /* One long round, so the waves are cut short. */
        {"gfx1030", "s_movk_i32 s4, 300", 80, 1e5, 0.05},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        timing_estimate e[TIMING_FULL + 1];
        for (timing_mode mode = TIMING_SAMPLE; mode <= TIMING_FULL; mode++) {
            microkernel m = alone_on_a_cu(cases[i].chip, cases[i].groups);
            m.setup = cases[i].setup;
            m.sample = cases[i].sample;
            m.mode = mode;
            e[mode] = micro_run(m);
            assert_int_equal(e[mode].skipped_work, mode == TIMING_SAMPLE);
            assert_int_equal(marks(&m) == m.groups, mode != TIMING_SAMPLE);
        }
        assert_within_share(e[TIMING_SAMPLE].cycles, e[TIMING_FULL].cycles, cases[i].error);
        assert_within_share(e[TIMING_SAMPLE].cycles, e[TIMING_EXACT].cycles, 0);
        assert_within_share(e[TIMING_SAMPLE].busy[PIPE_VECTOR], e[TIMING_FULL].busy[PIPE_VECTOR],
                            0.1);
    }
}

static void workgroups_that_wait_for_others_all_run(void **state)
{
    (void)state;
    microkernel m = alone_on_a_cu("gfx1030", 400);
    m.setup = "s_movk_i32 s4, 5; s_cmp_eq_u32 s2, 0; s_cbranch_scc1 3f; s_lshl_b32 s3, s2, 2;"
              "s_add_i32 s3, s3, -4; 2: s_load_dword s5, s[0:1], s3 glc dlc; s_waitcnt lgkmcnt(0);"
              "s_cmp_eq_u32 s5, 1; s_cbranch_scc0 2b; 3:";
    m.mode = TIMING_SAMPLE;
    m.sample = 1e3;
    assert_false(micro_run(m).skipped_work);
    assert_int_equal(marks(&m), m.groups);
}

static double queue_ns(const timing_estimate *e, unsigned count, bool barriers)
{
    timing_model model = {.k = micro_constants("gfx1030")};
    for (unsigned i = 0; i < count; i++)
        model_schedule(&model, e, barriers);
    return model.end_ns;
}

static void dispatches_overlap_until_the_chip_is_full(void **state)
{
    (void)state;
    const timing_constants *k = micro_constants("gfx1030");
    timing_estimate small = micro_run(alone_on_a_cu("gfx1030", 1)),
                    full = micro_run(alone_on_a_cu("gfx1030", 80));
    assert_within_share(queue_ns(&small, 10, true), 10 * (small.ns + k->barrier_ns), 1e-9);
    assert_within_share(queue_ns(&small, 10, false), k->barrier_ns + 9 * k->dispatch_ns + small.ns,
                        1e-9);
    assert_within_share(queue_ns(&full, 10, false), k->barrier_ns + 10 * full.ns, 0.03);
}

static void the_clock_falls_as_the_matrix_pipes_fill(void **state)
{
    (void)state;
    const timing_constants *k = micro_constants("gfx942");
    microkernel m = alone_on_a_cu("gfx942", 304);
    assert_within_share(micro_run(alone_on_a_cu("gfx942", 8)).clock_mhz, k->peak_mhz, 1e-6);
    m.setup = "s_movk_i32 s4, 400";
    m.body = "1:; .rept 20; v_mfma_f32_32x32x8_f16 v[16:31], v[4:5], v[4:5], v[16:31]; .endr;"
             "s_add_i32 s4, s4, -1; s_cmp_lg_u32 s4, 0; s_cbranch_scc1 1b";
    m.mode = TIMING_SAMPLE;
    m.sample = 3e4;
    assert_within_share(micro_run(m).clock_mhz, k->clock_mhz, 0.02);
    /* Half of the CUs draw half of the power, which buys the cube root of two. */
    m.groups /= 2;
    assert_within_share(micro_run(m).clock_mhz, 1.26 * k->clock_mhz, 0.02);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(occupancy_is_what_llvm_computes),
        cmocka_unit_test(one_workgroup_too_many_costs_a_round),
        cmocka_unit_test(a_sample_predicts_the_whole),
        cmocka_unit_test(workgroups_that_wait_for_others_all_run),
        cmocka_unit_test(dispatches_overlap_until_the_chip_is_full),
        cmocka_unit_test(the_clock_falls_as_the_matrix_pipes_fill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
