/* What the public kernels that calibrate the model need of the shader cores. */
#include "tests/test.h"
#include "tests/vgpu/timing/microkernel.h"

static void scalar_atomics_update_memory_and_return_the_old_value(void **state)
{
    (void)state;
    uint32_t *words = rig_buffer(32);
    memcpy(words, (uint32_t[]){0, 5, 7, 0, UINT32_MAX, 0}, 24);
    micro_run((microkernel){"gfx942", .buffer = words, .checked = true,
                            .body =
                                "s_mov_b32 s4, 9; s_atomic_dec s4, s[0:1], 0;"
                                "s_atomic_dec s4, s[0:1], 4 glc; s_mov_b32 s6, 3; s_mov_b32 s7, 7;"
                                "s_atomic_cmpswap s[6:7], s[0:1], 8; s_mov_b64 s[8:9], 1;"
                                "s_atomic_add_x2 s[8:9], s[0:1], 16; s_waitcnt lgkmcnt(0);"
                                "s_atomic_swap s4, s[0:1], 12"});
    assert_memory_equal(words, ((uint32_t[]){9, 4, 3, 5, 0, 1}), 24);
}

static void vgprs_may_pass_the_accum_offset_only_if_no_agpr_is_named(void **state)
{
    (void)state;
    microkernel m = {"gfx942", .body = "v_mov_b32 v63, 0", .accum_offset = 32};
    micro_run(m);
    m.outcome = VGPU_HALTED;
    m.body = "v_mov_b32 v64, 0";
    micro_run(m);
    m.body = "v_mov_b32 v32, 0; v_accvgpr_write_b32 a0, 0";
    micro_run(m);
    m.body = "v_accvgpr_write_b32 a0, 0; v_mov_b32 v32, 0";
    micro_run(m);
}

static void a_transposing_load_gives_each_lane_a_column(void **state)
{
    (void)state;
    uint16_t (*items)[4] = rig_buffer(64 * sizeof *items);
    for (unsigned i = 0; i < 64 * 4; i++)
        items[i / 4][i % 4] = (uint16_t)i;
    micro_run((microkernel){
        "gfx950", .buffer = items, .lds_bytes = 512, .checked = true,
        .body = "v_lshlrev_b32 v1, 3, v0; global_load_dwordx2 v[2:3], v1, s[0:1];"
                "s_waitcnt vmcnt(0); ds_write_b64 v1, v[2:3]; ds_read_b64_tr_b16 v[2:3], v1;"
                "s_waitcnt lgkmcnt(0); global_store_dwordx2 v1, v[2:3], s[0:1]"});
    for (unsigned lane = 0; lane < 64; lane++)
        for (unsigned i = 0; i < 4; i++)
            assert_int_equal(items[lane][i], lane / 16 * 64 + i * 16 + lane % 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalar_atomics_update_memory_and_return_the_old_value),
        cmocka_unit_test(vgprs_may_pass_the_accum_offset_only_if_no_agpr_is_named),
        cmocka_unit_test(a_transposing_load_gives_each_lane_a_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
