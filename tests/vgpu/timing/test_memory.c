/* Coalescing, caches and bandwidth, on access patterns whose traffic can be counted by hand. */
#include <stdio.h>

#include "tests/test.h"
#include "tests/vgpu/timing/microkernel.h"

enum { L0, L1, L2, MALL };

static void *buffer(void)
{
    static void *shared;
    return shared ? shared : (shared = rig_buffer(KRM_MIB(64)));
}

/* Workgroup `s2 & mask` of 256 threads reads its own 64 KiB, 16 bytes a lane. */
static timing_estimate stream(const char *chip, unsigned mib, int mask, timing_model *model)
{
    char setup[256];
    snprintf(setup, sizeof setup,
             "s_and_b32 s3, s2, %d; s_lshl_b32 s3, s3, 16; v_lshl_add_u32 v1, v0, 4, s3", mask);
    return micro_run((microkernel){
        chip, setup,
        chip[3] == '9' ? "global_load_dwordx4 v[4:7], v1, s[0:1]; v_add_u32 v1, 4096, v1"
                       : "global_load_dwordx4 v[4:7], v1, s[0:1]; v_add_nc_u32 v1, 4096, v1",
        "s_waitcnt vmcnt(0)", .repeats = 16, .groups = mib * 16, .threads = 256, .buffer = buffer(),
        .model = model});
}

static void a_stream_runs_at_the_bandwidth_of_dram(void **state)
{
    (void)state;
    static const char *const chips[] = {"gfx1030", "gfx1100", "gfx1103", "gfx90a", "gfx942"};
    for (size_t i = 0; i < KRM_COUNT(chips); i++) {
        timing_estimate e = stream(chips[i], 64, -1, NULL);
        assert_within_share(e.dram_bytes, KRM_MIB(64), 0.001);
        assert_within_share(KRM_MIB(64) / e.ns, micro_constants(chips[i])->dram_gbps, 0.06);
        assert_true(e.busy[PIPE_DRAM] > 0.94 && e.busy[PIPE_DRAM] <= 1);
    }
}

static void caches_keep_what_fits_for_the_next_dispatch(void **state)
{
    (void)state;
    /* gfx1151 has 2 MiB of L2 and 32 of Infinity Cache. */
    static const struct {
        unsigned mib;
        double l2, dram;
    } cases[] = {{1, 1, 0}, {8, 0, 0}, {64, 0, 1}};
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        timing_model model = {0};
        stream("gfx1151", cases[i].mib, -1, &model);
        timing_estimate again = stream("gfx1151", cases[i].mib, -1, &model);
        assert_near(again.hit_rate[L2], cases[i].l2, 0.03);
        assert_near(again.dram_bytes / (double)KRM_MIB(cases[i].mib), cases[i].dram, 0.03);
        memory_destroy(&model.memory);
    }
}

static void each_die_has_its_own_l2(void **state)
{
    (void)state;
    /* Eight workgroups read each block. Neighbours land on eight dies; every 16th on the same. */
    timing_estimate spread = stream("gfx942", 8, ~7, NULL),
                    together = stream("gfx942", 8, 15, NULL);
    assert_near(spread.hit_rate[L2], 0, 0.001);
    assert_near(spread.hit_rate[MALL], 7 / 8.0, 0.001);
    assert_near(together.hit_rate[L2], 7 / 8.0, 0.001);
    assert_within_share(spread.dram_bytes, KRM_MIB(1), 0.001);
}

static void an_instruction_pays_for_each_line(void **state)
{
    (void)state;
    const timing_constants *k = micro_constants("gfx1100");
    microkernel m = {.chip = "gfx1100",
                     .setup = "v_lshlrev_b32 v1, 7, v0",
                     .body = "global_load_b32 v2, v1, s[0:1]",
                     "s_waitcnt vmcnt(0)",
                     .buffer = buffer()};
    assert_within_share(micro_cycles(m), 32 * k->l0_line_cycles, 0.02);
    m.setup = "v_lshlrev_b32 v1, 2, v0";
    m.repeats = 256;
    assert_true(micro_cycles(m) < 2 * k->l0_line_cycles);
    m.body = "global_load_b32 v2, v1, s[0:1]; s_waitcnt vmcnt(0)";
    assert_within_share(micro_cycles(m), k->l0_latency, 0.05);
    m.body = "global_load_b32 v2, v1, s[0:1] glc; s_waitcnt vmcnt(0)";
    m.repeats = 16;
    assert_within_share(micro_cycles(m), k->l2_latency, 0.05);
    m.body = "global_load_b32 v2, v1, s[0:1]; v_add_nc_u32 v1, 128, v1; s_waitcnt vmcnt(0)";
    assert_within_share(micro_cycles(m), k->l2_latency + k->dram_ns * k->clock_mhz / 1000, 0.05);
}

static void a_store_reaches_dram_once(void **state)
{
    (void)state;
    timing_estimate e =
        micro_run((microkernel){"gfx1100", "s_lshl_b32 s3, s2, 10; v_lshl_add_u32 v1, v0, 2, s3",
                                "global_store_b32 v1, v0, s[0:1]", .repeats = 3, .groups = 1024,
                                .threads = 256, .buffer = buffer()});
    assert_within_share(e.dram_bytes, KRM_MIB(1), 0.001);
}

/* Each wave reads 256 bytes from each of 32 rows, which stay in L2. */
static double rows_ns(const char *chip, unsigned pitch)
{
    char setup[256];
    snprintf(setup, sizeof setup,
             "s_and_b32 s3, s2, 7; v_lshl_add_u32 v1, s3, 5, v0; v_mul_u32_u24 v1, %u, v1", pitch);
    timing_model model = {0};
    microkernel m = {
        chip,
        setup,
        "global_load_b32 v2, v1, s[0:1] glc; global_load_b32 v3, v1, s[0:1] offset:128 glc",
        "s_waitcnt vmcnt(0)",
        .repeats = 16,
        .groups = 160,
        .buffer = buffer(),
        .model = &model};
    micro_run(m);
    double ns = micro_run(m).ns;
    memory_destroy(&model.memory);
    return ns;
}

static void rows_a_power_of_two_apart_share_few_channels(void **state)
{
    (void)state;
    const timing_constants *k = micro_constants("gfx1151");
    double slowdown = k->l2_channels / k->channel_starts;
    assert_within_share(rows_ns("gfx1151", 8192) / rows_ns("gfx1151", 8192 + 256), slowdown, 0.15);
}

static void dies_share_one_rate_of_atomics(void **state)
{
    (void)state;
    timing_estimate e =
        micro_run((microkernel){"gfx942", "s_lshl_b32 s3, s2, 10; v_lshl_add_u32 v1, v0, 2, s3",
                                "global_atomic_add_f32 v1, v0, s[0:1]", .repeats = 32,
                                .groups = 1024, .threads = 256, .buffer = buffer()});
    assert_within_share(KRM_MIB(32) / e.ns, micro_constants("gfx942")->atomic_gbps, 0.05);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_runs_at_the_bandwidth_of_dram),
        cmocka_unit_test(caches_keep_what_fits_for_the_next_dispatch),
        cmocka_unit_test(each_die_has_its_own_l2),
        cmocka_unit_test(an_instruction_pays_for_each_line),
        cmocka_unit_test(a_store_reaches_dram_once),
        cmocka_unit_test(rows_a_power_of_two_apart_share_few_channels),
        cmocka_unit_test(dies_share_one_rate_of_atomics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
