/* Deletes each wait and barrier from the compiled GEMMs in turn, and expects a report.
 *
 * LLVM puts a wait just before the first instruction that needs it, so each is needed on some path:
 * through the loop, or around it. The exceptions are a wait before a branch, which may serve a
 * path that cannot be taken, and RDNA4's wait for loads before a barrier, which in these kernels
 * has only the last barrier's cache invalidate to wait for. */
#include <string.h>

#include "tests/vgpu/shader/gemm.h"
#include "tests/vgpu/shader/variants.h"
#include "vgpu/shader/disassembler.h"

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static bool is_wait(const char *text)
{
    return starts_with(text, "s_wait") && !strstr(text, "depctr") &&
           !starts_with(text, "s_wait_alu");
}

static bool next_is(const gemm *g, size_t next, const char *start)
{
    char text[LONGEST_TEXT];
    return disassemble(g->dispatch.chip, g->dispatch.wave32, g->kernel.code + next,
                       g->kernel.code_bytes - next, text) &&
           starts_with(text, start);
}

static unsigned mutate(const variant *v, bool fp16)
{
    gemm g = gemm_prepare(v->chip, load_variant(v, "gemm"), fp16, fp16 ? 64 : 32);
    const uint64_t empty[] = {0, 0, (uintptr_t)g.c, 0};
    vgpu_dispatch around =
        rig_prepare(v->chip, g.kernel, 1, g.dispatch.block[0], empty, sizeof empty);
    const uint32_t s_nop = 0xBF800000;
    unsigned mutants = 0;
    char text[LONGEST_TEXT];
    for (size_t at = 0, size; at < g.kernel.code_bytes; at += size) {
        uint8_t *code = g.kernel.code + at;
        size =
            disassemble(g.dispatch.chip, g.dispatch.wave32, code, g.kernel.code_bytes - at, text);
        assert_true(size);
        if (starts_with(text, "s_wait_loadcnt ") && next_is(&g, at + size, "s_barrier_signal"))
            continue;
        if (is_wait(text) && next_is(&g, at + size, "s_cbranch"))
            continue;
        if (!is_wait(text) && !starts_with(text, "s_barrier"))
            continue;
        uint32_t kept;
        memcpy(&kept, code, sizeof kept);
        memcpy(code, &s_nop, sizeof s_nop);
        if (!rig_run(&g.dispatch)->violation_count && !rig_run(&around)->violation_count)
            fail_msg("deleting %s at +0x%zx went unreported on %s wave%u", text, at, v->chip,
                     v->lanes);
        memcpy(code, &kept, sizeof kept);
        mutants++;
    }
    assert_on(v, rig_clean(rig_run(&g.dispatch)) && rig_clean(rig_run(&around)));
    return mutants;
}

static void every_deletion_is_reported(void **state)
{
    (void)state;
    unsigned mutants = 0;
    EACH_VARIANT (v) {
        mutants += mutate(v, false);
        if (vgpu_chip_find(v->chip)->family != VGPU_RDNA2)
            mutants += mutate(v, true);
    }
    print_message("%u mutants, all reported\n", mutants);
    assert_true(mutants > 10 * KRM_COUNT(variants));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_deletion_is_reported)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
