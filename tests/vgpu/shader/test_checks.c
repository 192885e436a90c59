/* Each mistake within a dispatch is reported, with what a user needs to find it. */
#include <math.h>
#include <stdlib.h>

#include "tests/vgpu/shader/cases.h"
#include "vgpu/shader/decode.h"

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static const rig_violation *expect(const variant *v, const rig_result *result, const char *kind)
{
    static const rig_violation none;
    const rig_violation *found = rig_reported(result, kind);
    if (found)
        return found;
    rig_clean(result);
    fail_msg("no %s on %s wave%u", kind, v->chip, v->lanes);
    return &none;
}

static void a_fault_names_kernel_instruction_address_and_line(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        /* Thread 121 is the first to read past the end, into the gap after the buffer. */
        launch l = prepare_case(v, "strided_copy", 1, 17);
        const rig_result *result = rig_run(&l.dispatch);
        const rig_violation *fault = expect(v, result, "page-fault");
        assert_on(v, result->dispatch.outcome == VGPU_PAGE_FAULT);
        assert_on(v, fault->address == (uintptr_t)l.data + 121 * 17 * 4 &&
                         fault->address == result->dispatch.fault_va);
        assert_string_equal(fault->kernel, "strided_copy");
        assert_on(v, strstr(fault->instruction, "global_load"));
        assert_on(v, ends_with(fault->source, "cases.device.c:1000"));
    }
}

static void a_kernel_copied_without_its_headers_is_still_named(void **state)
{
    (void)state;
    launch l = prepare_case(variants, "strided_copy", 1, 17);
    l.dispatch.entry = (uintptr_t)memcpy(rig_allocate(l.kernel.code_bytes, VGPU_EXECUTE),
                                         l.kernel.code, l.kernel.code_bytes);
    const rig_violation *fault = expect(variants, rig_run(&l.dispatch), "page-fault");
    assert_string_equal(fault->kernel, "strided_copy");
    assert_true(ends_with(fault->source, "cases.device.c:1000"));
}

static void rights_are_enforced(void **state)
{
    (void)state;
    const variant *v = &variants[0];
    launch l = prepare_case(v, "constant", 1, 0);
    uint32_t *read_only = rig_allocate(4, VGPU_READ);
    l.dispatch = rig_prepare(v->chip, l.kernel, 1, BLOCK, &read_only, sizeof read_only);
    const rig_result *result = rig_run(&l.dispatch);
    assert_int_equal(expect(v, result, "page-fault")->address, (uintptr_t)read_only);
    assert_int_equal(result->dispatch.fault_rights, VGPU_WRITE);
    assert_int_equal(*read_only, 0);

    l.dispatch.entry = (uintptr_t)l.data;
    result = rig_run(&l.dispatch);
    assert_int_equal(result->dispatch.outcome, VGPU_PAGE_FAULT);
    assert_int_equal(result->dispatch.fault_rights, VGPU_EXECUTE);
}

static void lds_races_are_found_whichever_wave_runs_first(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        for (uint32_t word = 0; word < BLOCK; word += BLOCK - 1) {
            const rig_violation *race =
                expect(v, run_case(v, "read_races_write", word), "lds-race");
            assert_on(v, race->address == 4 * word && ends_with(race->source, ":2001") &&
                             ends_with(race->other, ":2000"));
        }
        expect(v, run_case(v, "all_write", 1), "lds-race");
    }
    expect(variants, run_case(variants, "race_after_many_reads", 10000), "lds-race");
}

static void harmless_sharing_is_not_a_race(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        assert_on(v, rig_clean(run_case(v, "reverse", 0)));
        assert_on(v, rig_clean(run_case(v, "global_reverse", BLOCK - 1)));
        assert_on(v, rig_clean(run_case(v, "all_write", 0)));
        assert_on(v, rig_clean(run_case(v, "interleaved_bytes", 0)));
    }
}

static void flags_and_locks_order_lds(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        for (uint32_t sender = 0; sender < 2; sender++) {
            launch l = prepare_case(v, "hand_over", 3, sender);
            assert_on(v, rig_clean(rig_run(&l.dispatch)) && l.data[1] == 10 && l.data[3] == 30);
            expect(v, run_case(v, "hand_over", sender | 2), "lds-race");
            expect(v, run_case(v, "hand_over", sender | 4), "lds-race");
            expect(v, run_case(v, "locked_sum", 64 * sender), "lds-race");
        }
        launch l = prepare_case(v, "locked_sum", 3, BLOCK);
        assert_on(v, rig_clean(rig_run(&l.dispatch)) && l.data[0] == 5 * (1 + 65));
        for (uint32_t form = 0; form < 4; form++)
            expect(v, run_case(v, "no_spin_loop", form), "lds-race");
    }
}

static void a_store_in_flight_at_a_barrier_is_reported(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        assert_on(v, strstr(expect(v, run_case(v, "fence_after_barrier", 0), "lds-race")->message,
                            "in flight"));
        /* A CDNA workgroup has one vector cache, which keeps its accesses to memory in order. */
        const rig_result *result = run_case(v, "global_fence_after_barrier", BLOCK - 1);
        assert_on(v, is_cdna(v) ? rig_clean(result)
                                : strstr(expect(v, result, "missing-wait")->other,
                                         "global_store") != NULL);
        assert_on(v, rig_clean(run_case(v, "global_fence_after_barrier", 1)));
    }
}

static void a_load_into_lds_needs_its_wait(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        if (!is_cdna(v))
            continue;
        launch l = prepare_case(v, "load_to_lds", 1, 1);
        count_up(l.data, BLOCK);
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        assert_memory_equal(l.data, l.data + BLOCK, BLOCK * sizeof *l.data);
        expect(v, run_case(v, "load_to_lds", 0), "missing-wait");
    }
}

static void lds_starts_as_garbage_and_ends_at_its_size(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "read_shared", 1, BLOCK - 1);
        assert_on(v, rig_clean(rig_run(&l.dispatch)) && isnan(*(float *)l.data));
        assert_on(v,
                  expect(v, run_case(v, "read_shared", 320), "lds-out-of-range")->address == 1280);
    }
}

static void registers_beyond_the_allocation_halt(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "buffer_range", 1, 0);
        l.dispatch.rsrc1 &= ~0x3Fu;
        l.dispatch.rsrc3 = 0;
        /* Four VGPRs, the least on these; the others cannot have fewer than this kernel needs. */
        if (v->lanes == 64) {
            const rig_result *result = rig_run(&l.dispatch);
            expect(v, result, "register-out-of-range");
            assert_on(v, result->dispatch.outcome == VGPU_HALTED);
        }
    }
}

static void only_reading_an_unset_user_sgpr_is_reported(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "constant", 1, 0);
        uint32_t kernarg =
            3u << (l.kernel.descriptor->properties & AMDHSA_SCRATCH_DESCRIPTOR ? 4 : 0);
        l.dispatch.user_data_set = kernarg;
        assert_on(v, rig_clean(rig_run(&l.dispatch)));
        l.dispatch.user_data_set = kernarg & kernarg << 1;
        expect(v, rig_run(&l.dispatch), "unset-register");
    }
}

static void padding_sgprs_matter_only_as_addresses(void **state)
{
    (void)state;
    /* v_mov_b32 v0, s8; s_endpgm; then s_load_b32 s0, s[8:9]; s_endpgm. */
    const uint32_t code[] = {0x7E000208, 0xBFB00000, 0xF4000004, 0xF8000000, 0xBFB00000};
    launch l = prepare_case(&(variant){"gfx1100", 32}, "constant", 1, 0);
    assert_true(RSRC2_USER_SGPRS(l.dispatch.rsrc2) > 9);
    memcpy(l.kernel.code, code, sizeof code);
    assert_true(rig_clean(rig_run(&l.dispatch)));
    l.dispatch.entry += 8;
    expect(variants, rig_run(&l.dispatch), "unset-register");

    l.dispatch.entry -= 8;
    l.dispatch.chip = vgpu_chip_find("gfx1151"); /* which runs gfx11-generic code */
    assert_true(rig_clean(rig_run(&l.dispatch)));

    /* Padding stops at exactly 16. */
    l.dispatch.rsrc2 = 10 << 1;
    expect(variants, rig_run(&l.dispatch), "unset-register");
    l.dispatch.rsrc2 = 16 << 1 | 1 << 7;
    expect(variants, rig_run(&l.dispatch), "unset-register");
}

static void too_little_scratch_is_reported(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "private_array", 40, 255);
        assert_on(v, rig_clean(rig_run(&l.dispatch)) && l.data[BLOCK - 1] == BLOCK - 1);
        uint32_t enough = l.dispatch.tmpring_size;
        l.dispatch.tmpring_size = enough - (2 << TMPRING_WAVE_SIZE_SHIFT);
        expect(v, rig_run(&l.dispatch), "scratch-overflow");
        l.dispatch.tmpring_size = enough & ~TMPRING_WAVES_MASK;
        expect(v, rig_run(&l.dispatch), "scratch-overflow");
    }
}

static void group_ids_that_would_wrap_halt(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        for (unsigned axis = 0; axis < 3; axis++) {
            launch l = prepare_case(v, "trap", 1, BLOCK);
            l.dispatch.rsrc2 |= 1u << (7 + axis);
            l.dispatch.first_group[axis] = UINT16_MAX;
            assert_on(v, rig_clean(rig_run(&l.dispatch)));
            l.dispatch.groups[axis] = 2;
            if (axis && !strcmp(v->chip, "gfx1201"))
                expect(v, rig_run(&l.dispatch), "bad-dispatch");
            else
                assert_on(v, rig_clean(rig_run(&l.dispatch)));
        }
    }
}

static void traps_and_unknown_code_halt(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        assert_on(v, rig_clean(run_case(v, "trap", BLOCK)));
        expect(v, run_case(v, "trap", 77), "trap");
        launch l = prepare_case(v, "constant", 1, 0);
        memset(l.kernel.code, 0xFF, 8);
        const rig_result *result = rig_run(&l.dispatch);
        expect(v, result, "unknown-instruction");
        assert_on(v, result->dispatch.outcome == VGPU_HALTED);
    }
    const uint32_t with_gds[] = {0xD8DA0000, 0}; /* ds_load_b32 v0, v0 gds */
    const rig_result *result =
        rig_run_code("gfx1100", true, with_gds, sizeof with_gds, 1, 0, 0, true);
    assert_non_null(strstr(expect(variants, result, "unknown-instruction")->message, "\"gds\""));
}

static void code_for_another_chip_halts(void **state)
{
    (void)state;
    const uint32_t vop3_with_literal[] = {0xD1010000, 0xFF, 1}, cut_off_literal[] = {0x7E0002FF};
    expect(variants, rig_run_code("gfx942", false, vop3_with_literal, 12, 1, 0, 0, true),
           "unknown-instruction");

    const uint32_t barrier_with_literal[] = {0xBE804EFF, 1};
    expect(variants, rig_run_code("gfx1201", true, barrier_with_literal, 8, 1, 0, 0, true),
           "unknown-instruction");

    launch l = prepare_case(variants, "constant", 1, 0);
    uint8_t *page = rig_allocate(4096, VGPU_EXECUTE);
    l.dispatch.entry = (uintptr_t)memcpy(page + 4092, cut_off_literal, 4);
    expect(variants, rig_run(&l.dispatch), "unknown-instruction");
}

static void random_bytes_are_decoded_or_refused(void **state)
{
    (void)state;
    enum { TRIES = 20000, WORDS = LONGEST_INSTRUCTION / 4 };
    static const uint8_t escapes[] = {233, 234, 249, 250, 255}; /* DPP, SDWA and a literal */
    unsigned short seed[3] = {1, 2, 3};
    EACH_VARIANT (v) {
        const decode_target target = {vgpu_chip_find(v->chip), v->lanes == 32, HOST_BASELINE};
        unsigned decoded = 0;
        for (unsigned i = 0; i < TRIES; i++) {
            uint32_t words[WORDS];
            for (unsigned word = 0; word < WORDS; word++)
                words[word] = (uint32_t)jrand48(seed);
            if (i % 2)
                words[0] = (words[0] & ~0x1FFu) | escapes[i % sizeof escapes];
            instruction in;
            decoded += decode_instruction(&target, 0, (const uint8_t *)words, sizeof words, &in);
            instruction_release(&in);
        }
        assert_on(v, decoded > TRIES / 20 && decoded < TRIES);
    }
}

static void rdna3_wmma_needs_repeated_inputs(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        if (strncmp(v->chip, "gfx11", 5) != 0)
            continue;
        assert_on(v, rig_clean(run_case(v, "unrepeated_wmma", 16)));
        assert_on(v,
                  strstr(expect(v, run_case(v, "unrepeated_wmma", 32), "illegal-operands")->message,
                         "Matrix B"));
    }
}

static void accesses_are_exact_runs(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        launch l = prepare_case(v, "strided_copy", 1, 3);
        const vgpu_dispatch_result *result = &rig_run(&l.dispatch)->dispatch;
        unsigned seen[VGPU_ACCESS_KIND_COUNT] = {0};
        for (const vgpu_access *a = result->accesses; a < result->accesses + result->access_count;
             a++) {
            assert_on(v, (uintptr_t)a->host == a->va &&
                             a->pc - l.dispatch.entry < l.kernel.code_bytes);
            if (a->kind == VGPU_ACCESS_VECTOR_READ)
                assert_on(v, a->va == (uintptr_t)&l.data[3 * seen[a->kind]] && a->size == 4 &&
                                 a->scope == VGPU_SCOPE_CU);
            if (a->kind == VGPU_ACCESS_WRITE)
                assert_on(v, a->va == (uintptr_t)&l.data[1024] && a->size == 4 * BLOCK);
            seen[a->kind]++;
        }
        assert_on(v, seen[VGPU_ACCESS_VECTOR_READ] == BLOCK && seen[VGPU_ACCESS_WRITE] == 1);
        assert_on(v, seen[VGPU_ACCESS_FETCH] == 1 && seen[VGPU_ACCESS_SCALAR_READ] == 1 &&
                         !seen[VGPU_ACCESS_ATOMIC]);

        l = prepare_case(v, "wait_for_next_group", 2, 2);
        result = &rig_run(&l.dispatch)->dispatch;
        for (const vgpu_access *a = result->accesses; a < result->accesses + result->access_count;
             a++)
            assert_on(v, a->kind < VGPU_ACCESS_VECTOR_READ || a->scope >= VGPU_SCOPE_DEVICE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_names_kernel_instruction_address_and_line),
        cmocka_unit_test(a_kernel_copied_without_its_headers_is_still_named),
        cmocka_unit_test(rights_are_enforced),
        cmocka_unit_test(lds_races_are_found_whichever_wave_runs_first),
        cmocka_unit_test(harmless_sharing_is_not_a_race),
        cmocka_unit_test(flags_and_locks_order_lds),
        cmocka_unit_test(a_store_in_flight_at_a_barrier_is_reported),
        cmocka_unit_test(a_load_into_lds_needs_its_wait),
        cmocka_unit_test(lds_starts_as_garbage_and_ends_at_its_size),
        cmocka_unit_test(registers_beyond_the_allocation_halt),
        cmocka_unit_test(only_reading_an_unset_user_sgpr_is_reported),
        cmocka_unit_test(padding_sgprs_matter_only_as_addresses),
        cmocka_unit_test(too_little_scratch_is_reported),
        cmocka_unit_test(group_ids_that_would_wrap_halt),
        cmocka_unit_test(traps_and_unknown_code_halt),
        cmocka_unit_test(code_for_another_chip_halts),
        cmocka_unit_test(random_bytes_are_decoded_or_refused),
        cmocka_unit_test(rdna3_wmma_needs_repeated_inputs),
        cmocka_unit_test(accesses_are_exact_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
