/* Cycle counts that follow from the ISA manuals, AMD's matrix calculator and LLVM's tables. */
#include <stdio.h>

#include "tests/test.h"
#include "tests/vgpu/timing/microkernel.h"

#define EIGHT(op)                                                                              \
    op " v8, v1;" op " v9, v1;" op " v10, v1;" op " v11, v1;" op " v12, v1;" op " v13, v1;" op \
       " v14, v1;" op " v15, v1"
#define WMMA3 "v_wmma_f32_16x16x16_f16 v[32:39], v[8:15], v[16:23], 0"
#define WMMA4 "v_wmma_f32_16x16x16_f16 v[32:39], v[8:11], v[16:19], 0"
#define MFMA "v_mfma_f32_32x32x8_f16 v[32:47], v[8:9], v[16:17], 0"

static void vector_instructions_issue_at_the_simd_width(void **state)
{
    (void)state;
    assert_cycles(8, "gfx1100", .body = EIGHT("v_not_b32"));
    assert_cycles(16, "gfx1100", .body = EIGHT("v_not_b32"), .wave64 = true);
    assert_cycles(32, "gfx942", .body = EIGHT("v_not_b32"));
    assert_cycles(32, "gfx1100", .body = EIGHT("v_exp_f32"));
    assert_cycles(128, "gfx942", .body = EIGHT("v_exp_f32"));
    assert_cycles(64, "gfx950", .body = EIGHT("v_exp_f32"));
}

static void other_waves_hide_a_dependency(void **state)
{
    (void)state;
    const char *chain = "v_add_f32 v1, v1, v2";
    assert_cycles(5, "gfx1030", .body = chain);
    assert_cycles(5, "gfx1030", .body = chain, .threads = 2 * 5 * 32);
    assert_cycles(10, "gfx1030", .body = chain, .threads = 2 * 10 * 32);
}

static void ports_issue_side_by_side_from_different_waves(void **state)
{
    (void)state;
    const char *mixed = "v_mov_b32 v1, 0; s_mov_b32 s4, 0";
    assert_cycles(8, "gfx942", .body = mixed);
    assert_cycles(8, "gfx942", .body = mixed, .threads = 2 * 4 * 64);
}

static void dual_issue_doubles_the_rate_unless_banks_collide(void **state)
{
    (void)state;
    assert_cycles(1, "gfx1100", .body = "v_dual_mul_f32 v8, v0, v1 :: v_dual_mul_f32 v9, v2, v3");
    assert_cycles(8, "gfx1100", .body = EIGHT("v_mov_b32"), .wave64 = true);
    assert_cycles(16, "gfx1030", .body = EIGHT("v_mov_b32"), .wave64 = true);
    microkernel m = {"gfx1100", .repeats = 64,
                     .body = "v_fma_f32 v1, v4, v8, v12; v_fma_f32 v2, v16, v20, v24"};
    assert_true(micro_run(m).stalls[STALL_REGISTER_CONFLICT] > 0.1);
    m.body = "v_fma_f32 v1, v4, v9, v14; v_fma_f32 v2, v19, v20, v25";
    assert_true(micro_run(m).stalls[STALL_REGISTER_CONFLICT] == 0);
}

static void matrix_instructions_take_the_documented_cycles(void **state)
{
    (void)state;
    static const struct {
        const char *chip, *instruction;
        double cycles;
    } cases[] = {
        {"gfx1100", WMMA3, 32},
        {"gfx1103", "v_wmma_i32_16x16x16_iu8 v[32:39], v[8:11], v[16:19], 0", 32},
        {"gfx1151", "v_wmma_i32_16x16x16_iu4 v[32:39], v[8:9], v[16:17], 0", 16},
        {"gfx1201", WMMA4, 16},
        {"gfx1201", "v_wmma_f32_16x16x16_fp8_fp8 v[32:39], v[8:9], v[16:17], 0", 8},
        {"gfx90a", "v_mfma_f32_32x32x8f16 v[32:47], v[8:9], v[16:17], 0", 64},
        {"gfx942", MFMA, 32},
        {"gfx942", "v_mfma_f32_16x16x4_f32 v[32:35], v8, v16, 0", 32},
        {"gfx942", "v_mfma_f64_16x16x4_f64 v[32:39], v[8:9], v[16:17], 0", 32},
        {"gfx942", "v_smfmac_f32_16x16x32_f16 v[32:35], v[8:9], v[16:19], v1", 16},
        {"gfx950", "v_mfma_f32_16x16x32_bf16 v[32:35], v[8:11], v[16:19], 0", 16},
        {"gfx950", "v_mfma_f32_16x16x16_f16 v[32:35], v[8:9], v[16:17], 0", 16},
        {"gfx950", "v_mfma_f32_16x16x128_f8f6f4 v[32:35], v[8:15], v[16:23], 0", 32},
        {"gfx950", "v_mfma_f32_16x16x128_f8f6f4 v[32:35], v[8:11], v[16:19], 0 cbsz:4 blgp:4", 16},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_cycles(cases[i].cycles, cases[i].chip, .body = cases[i].instruction, .repeats = 8);
}

static void only_cdna_runs_vector_instructions_beside_matrix_ones(void **state)
{
    (void)state;
    assert_cycles(32 + 2, "gfx1100", .body = WMMA3 ";v_mov_b32 v1, 0; v_mov_b32 v2, 0");
    assert_cycles(32, "gfx942", .body = MFMA ";v_mov_b32 v1, 0; v_mov_b32 v2, 0");
    assert_cycles(4 + 8 * 4, "gfx942", .body = MFMA ";" EIGHT("v_not_b32"));
    /* carlushuang/gcnasm measured 200 TFLOPS falling to 164. */
    microkernel with_exp = {"gfx1201", .body = WMMA4 ";v_exp_f32 v1, v2"};
    assert_within_share(micro_cycles(with_exp), 16 * 200 / 164.0, 0.05);
}

/* Eight waves keep LDS busy, so this is the cycles of one access. */
static double lds_cycles(const char *chip, const char *address, const char *access)
{
    unsigned wave_size = chip[3] == '9' ? 64 : 32;
    char setup[256];
    snprintf(setup, sizeof setup, "v_and_b32 v0, %u, v0; %s", wave_size - 1, address);
    return micro_cycles((microkernel){.chip = chip,
                                      .setup = setup,
                                      .body = access,
                                      .threads = 8 * wave_size,
                                      .lds_bytes = 32768}) /
           8;
}

static void lds_takes_a_cycle_for_each_dword_of_the_busiest_bank(void **state)
{
    (void)state;
    const char *load = "ds_load_b32 v2, v1", *wide = "ds_load_b128 v[4:7], v1";
    assert_within_share(lds_cycles("gfx1100", "v_mul_u32_u24 v1, 4, v0", load), 1, 0.02);
    assert_within_share(lds_cycles("gfx1100", "v_mul_u32_u24 v1, 8, v0", load), 2, 0.02);
    assert_within_share(lds_cycles("gfx1100", "v_mul_u32_u24 v1, 128, v0", load), 32, 0.02);
    assert_within_share(lds_cycles("gfx1100", "v_mul_u32_u24 v1, 132, v0", load), 1, 0.02);
    assert_within_share(lds_cycles("gfx1100", "v_mov_b32 v1, 0", load), 1, 0.02);
    assert_within_share(lds_cycles("gfx1100", "v_mov_b32 v1, 0", "ds_add_u32 v1, v0"), 32, 0.02);
    assert_within_share(lds_cycles("gfx1201", "v_mul_u32_u24 v1, 16, v0", wide), 4, 0.02);
    assert_within_share(lds_cycles("gfx1201", "v_mul_u32_u24 v1, 64, v0", wide), 16, 0.02);
    assert_within_share(lds_cycles("gfx942", "v_mul_u32_u24 v1, 16, v0", "ds_read_b128 v[4:7], v1"),
                        8, 0.02);
    assert_within_share(lds_cycles("gfx950", "v_mul_u32_u24 v1, 16, v0", "ds_read_b128 v[4:7], v1"),
                        4, 0.02);
    /* Lanes 0 and 20 share a phase on RDNA3, and not on RDNA4. */
    const char *apart = "v_lshlrev_b32 v1, 4, v0; v_and_b32 v2, 16, v0; v_lshlrev_b32 v2, 2, v2;"
                        "v_xor_b32 v1, v1, v2";
    assert_within_share(lds_cycles("gfx1100", apart, wide), 8, 0.02);
    assert_within_share(lds_cycles("gfx1201", apart, wide), 4, 0.02);
}

static void a_wait_exposes_the_latency_and_is_blamed(void **state)
{
    (void)state;
    microkernel m = {.chip = "gfx1100",
                     .setup = "v_mov_b32 v1, 0",
                     .body = "ds_load_b32 v2, v1; s_waitcnt lgkmcnt(0)",
                     .lds_bytes = 512};
    double latency = micro_constants("gfx1100")->lds_latency;
    assert_within_share(micro_cycles(m), latency + 2, 0.02);
    m.body = "ds_load_b32 v2, v1; ds_load_b32 v3, v1; s_waitcnt lgkmcnt(0)";
    assert_within_share(micro_cycles(m), latency + 3, 0.05);

    m.setup = "v_mov_b32 v1, 0; s_movk_i32 s4, 100";
    m.body = "1: ds_load_b32 v2, v1; s_waitcnt lgkmcnt(0); s_add_i32 s4, s4, -1;"
             "s_cmp_lg_u32 s4, 0; s_cbranch_scc1 1b";
    timing_site worst = micro_run(m).sites[0];
    assert_int_equal(worst.stall, STALL_LDS);
    assert_int_equal(worst.pc, 4 + 4 + 8);
}

static void a_barrier_waits_for_the_slowest_wave(void **state)
{
    (void)state;
    /* The two waves take turns to be slow, which costs nothing without the barriers. */
#define SLOW(comparison) "s_cmp_" comparison "_u32 s4, 0; s_cbranch_scc1 1f; s_sleep 16; 1:"
    microkernel m = {.chip = "gfx1100",
                     .setup = "v_readfirstlane_b32 s4, v0",
                     .body = SLOW("eq") ";" SLOW("lg"),
                     .threads = 64,
                     .repeats = 8};
    assert_within_share(micro_cycles(m), 1024, 0.1);
    m.body = SLOW("eq") "s_barrier;" SLOW("lg") "s_barrier";
    assert_within_share(micro_cycles(m), 2048, 0.1);
    m.chip = "gfx1201";
    m.body = SLOW("eq") "s_barrier_signal -1; s_barrier_wait -1;" SLOW("lg") "s_barrier_signal -1;"
                                                                             "s_barrier_wait -1";
    assert_within_share(micro_cycles(m), 2048, 0.1);
    m.body = "s_barrier_signal -1;" SLOW("eq") SLOW("lg") "s_barrier_wait -1";
    assert_within_share(micro_cycles(m), 1024, 0.1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_instructions_issue_at_the_simd_width),
        cmocka_unit_test(other_waves_hide_a_dependency),
        cmocka_unit_test(ports_issue_side_by_side_from_different_waves),
        cmocka_unit_test(dual_issue_doubles_the_rate_unless_banks_collide),
        cmocka_unit_test(matrix_instructions_take_the_documented_cycles),
        cmocka_unit_test(only_cdna_runs_vector_instructions_beside_matrix_ones),
        cmocka_unit_test(lds_takes_a_cycle_for_each_dword_of_the_busiest_bank),
        cmocka_unit_test(a_wait_exposes_the_latency_and_is_blamed),
        cmocka_unit_test(a_barrier_waits_for_the_slowest_wave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
