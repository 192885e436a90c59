/* Wrong sources and options: each gets a status and a sentence, and spoils nothing. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/compiler/support.h"
#include "tests/seeded.h"

#define CHIP .chips = "gfx1100"
#define KERNEL_IR(body) "define amdgpu_kernel void @k(ptr addrspace(1) %p) {\n" body "}\n"

static void assert_says(const char *words)
{
    if (!strstr(result->diagnostics, words))
        fail_msg("wanted \"%s\" in:\n%s", words, result->diagnostics);
}

static void errors_name_their_file_and_line(void **state)
{
    (void)state;
    static const struct {
        const char *name, *source, *error;
    } cases[] = {
        {"a.c", "\n\nint x = y;", "a.c:3:9: error: use of undeclared identifier 'y'"},
        {"a.c", "#include \"bad.h\"", "bad.h:2:2: error: no"},
        {"a.c", "\n#include <none.h>", "a.c:2:10: fatal error: 'none.h' file not found"},
        {"a.c", "int f(void);\n" STORING("f()"), "a.c:2:52: error: 'f' is used and never defined"},
        {"a.c", "extern int v;\n" STORING("v"), "a.c:2:52: error: 'v' is used and never defined"},
        {"a.c", "\n" STORING("1; __asm__(\"v_nonsense\")"), "a.c:2:63: error: invalid instruction"},
        {"a.c", "\n" STORING("1; __asm__(\"\" :: \"{v999}\"(1))"), "a.c:2:"},
        {"a.c",
         "[[clang::loader_uninitialized]] static volatile __attribute__((address_space(3))) int "
         "s[20000];\n" STORING("s[*out]"),
         "a.c:2:0: error: local memory (80000) exceeds limit (65536) in 'k'"},
        {"a.cu", "__device__ int f(int);\n__global__ void k(int *p) { *p = f(1); }",
         "a.cu:2:34: error: 'f(int)' is used and never defined"},
        {"a.ll", KERNEL_IR("  nonsense\n"), "a.ll:2:3: error: expected instruction opcode"},
        {"a.ll", KERNEL_IR("  %x = add i32 %x, 1\n  ret void\n"),
         "a.ll: error: the IR is not valid"},
        {"a.ll", "target triple = \"nvptx64-nvidia-cuda\"", "which is NVIDIA's PTX"},
        {"a.ll", "define void @f() \"target-cpu\"=\"gfx942\" { ret void }",
         "for gfx942, not gfx1100"},
        {"a.bc", "BC\xC0\xDE damaged ....", "a.bc: error: "},
        {"a.s", "s_nop 0\nv_nonsense", "a.s:2:1: error: invalid instruction"},
        {"a.s", ".data\n.quad nowhere", "a.s: error: undefined symbol: nowhere"},
    };
    write_file("bad.h", "\n#error no\n");
    for (size_t i = 0; i < KRM_COUNT(cases); i++) {
        assert_refused(compile(cases[i].source, OPTIONS(CHIP, .name = cases[i].name)),
                       KRM_ERR_BAD_CODE, cases[i].error);
        assert_says(cases[i].error);
        assert_null(result->code);
    }
}

static void warnings_come_once_and_from_the_cache_too(void **state)
{
    (void)state;
    static const char source[] = "\n" STORING("1; int idle");
    for (int cached = 0; cached < 2; cached++) {
        assert_ok(compile(source, OPTIONS(.chips = "gfx1100,gfx942", .flags = LIST("-Wall"))));
        assert_int_equal(result->cached, cached);
        assert_says("<source>:2:59: warning: unused variable 'idle'");
        assert_null(strstr(strstr(result->diagnostics, "warning") + 1, "warning"));
    }
    assert_refused(compile(source, OPTIONS(CHIP, .flags = LIST("-Wall", "-Werror"))),
                   KRM_ERR_BAD_CODE, "unused variable");
}

static void the_optimisers_warnings_have_lines(void **state)
{
    (void)state;
    static const char source[] = STORING("0;\n#pragma clang loop unroll(full)\n"
                                         "for (int i = 0; out[i + 1]; i++) out[i]--");
    assert_ok(compile(source, OPTIONS(CHIP)));
    assert_says("<source>:3:1: warning: loop not unrolled");
    assert_ok(compile(source, OPTIONS(CHIP, .flags = LIST("-w"))));
    assert_string_equal(result->diagnostics, "");
}

static void the_chip_that_failed_is_named(void **state)
{
    (void)state;
    assert_refused(compile("#if __gfx942__\n#error no\n#endif", OPTIONS(.chips = "gfx1100,gfx942")),
                   KRM_ERR_BAD_CODE, "for gfx942: <source>:2:2: error: no");
}

static void wrong_options_are_refused(void **state)
{
    (void)state;
    const struct {
        const krm_compile_options *options;
        const char *words;
    } cases[] = {
        {NULL, "no chip"},
        {OPTIONS(.chips = " ,"), "empty"},
        {OPTIONS(.chips = "sm_90"), "no chip \"sm_90\""},
        {OPTIONS(.chips = "gfx1100:xnack+"), "lacks a feature"},
        {OPTIONS(.chips = "gfx942:xnack+:xnack-"), "unknown feature"},
        {OPTIONS(.chips = "gfx1100,gfx942", .output = KRM_OUTPUT_ASSEMBLY), "one chip"},
        {OPTIONS(CHIP, .name = "a.f90"), "does not tell its language"},
        {OPTIONS(CHIP, .language = 99), "unknown"}, // NOLINT(*EnumCastOutOfRange)
        {OPTIONS(CHIP, .defines = LIST("")), "empty"},
        {OPTIONS(CHIP, .flags = LIST("-fnonsense")), "-fnonsense"},
        {OPTIONS(CHIP, .flags = LIST("/dev/null")), "names a second source"},
        {OPTIONS(CHIP, .flags = LIST("-MD")), "-MD is not supported"},
        {OPTIONS(CHIP, .flags = LIST("-mllvm", "-nonsense")), "-nonsense"},
        {OPTIONS(CHIP, .name = "a.ll", .flags = LIST("-ffast-math")), "does not apply to LLVM IR"},
        {OPTIONS(CHIP, .name = "a.s", .defines = LIST("A=b")), "integer"},
        {&(krm_compile_options){CHIP}, "size"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_refused(compile("", cases[i].options), KRM_ERR_INVALID, cases[i].words);
    assert_refused(krm_compile("", 0, OPTIONS(CHIP), NULL), KRM_ERR_INVALID, "NULL");
    assert_true(compiles_number(1, OPTIONS(CHIP)));
}

static void unreadable_and_huge_files_are_refused(void **state)
{
    (void)state;
    assert_refused(krm_compile_file("none.c", OPTIONS(CHIP), &result), KRM_ERR_NOT_FOUND, "none.c");
    assert_false(mkdir("folder.c", 0700));
    assert_refused(krm_compile_file("folder.c", OPTIONS(CHIP), &result), KRM_ERR_SYSTEM,
                   "directory");
    write_file("huge.c", "");
    assert_false(truncate("huge.c", KRM_MAX_SOURCE_BYTES + 1));
    assert_refused(krm_compile_file("huge.c", OPTIONS(CHIP), &result), KRM_ERR_INVALID, "256 MiB");
    assert_null(result);
}

static void what_ends_llvm_is_an_error(void **state)
{
    (void)state;
    static char deep[1000000] = "@x = global ";
    for (size_t at = strlen(deep); at < sizeof deep - 1; at++)
        deep[at] = '{';
    const char *const cases[][3] = {
        {"a.c", "#pragma clang __debug crash", "a.c: error: LLVM crashed"},
        {"a.ll", deep, "a.ll: error: LLVM crashed"},
        {"a.c", "#pragma clang __debug llvm_fatal_error", "a.c: error: LLVM could not compile"},
        {"a.ll",
         KERNEL_IR("  %x = load i32, ptr addrspace(1) %p\n"
                   "  %y = call float @llvm.amdgcn.cvt.f32.fp8(i32 %x, i32 0)\n"
                   "  store float %y, ptr addrspace(1) %p\n  ret void\n"),
         "llvm.amdgcn.cvt.f32.fp8"},
    };
    for (uint32_t i = 0; i < KRM_COUNT(cases); i++) {
        assert_refused(compile(cases[i][1], OPTIONS(CHIP, .name = cases[i][0])), KRM_ERR_BAD_CODE,
                       cases[i][2]);
        assert_true(compiles_number(i, OPTIONS(CHIP)));
    }
}

static void endless_and_greedy_sources_meet_their_limits(void **state)
{
    (void)state;
    assert_false(mkfifo("never.h", 0600));
    assert_refused(compile("#include \"never.h\"", OPTIONS(CHIP, .timeout_ms = 200)),
                   KRM_ERR_TIMEOUT, "200 ms");
    assert_refused(compile(".rept 1000000000\ns_nop 0\n.endr",
                           OPTIONS(CHIP, .name = "a.s", .memory_limit = KRM_MIB(64))),
                   KRM_ERR_NO_MEMORY, "64 MiB");
    assert_true(compiles_number(1, OPTIONS(CHIP)));
}

static void a_flood_of_diagnostics_is_cut_short(void **state)
{
    (void)state;
    assert_ok(
        compile(".rept 30000\n.warning \"again and again\"\n.endr", OPTIONS(CHIP, .name = "a.s")));
    assert_in_range(strlen(result->diagnostics), KRM_MIB(1), KRM_MIB(1) + 100);
    assert_says("further diagnostics are left out");
    assert_ok(compile("", OPTIONS(CHIP)));
    assert_string_equal(result->diagnostics, "");
}

static void damaged_bitcode_is_compiled_or_refused(void **state)
{
    (void)state;
    write_file("a.ll", KERNEL_IR("  store i32 1, ptr addrspace(1) %p\n  ret void\n"));
    assert_int_equal(system("llvm-as-22 a.ll"), 0); // NOLINT(bugprone-command-processor)
    char bitcode[8192];
    size_t refused = 0, size = 0;
    FILE *file = fopen("a.bc", "r");
    if (file) {
        size = fread(bitcode, 1, sizeof bitcode, file);
        fclose(file);
    }
    assert_in_range(size, 100, sizeof bitcode - 1);
    srand48(5);
    for (int round = 0; round < 60; round++) {
        char *byte = &bitcode[random_below((uint32_t)size)], before = *byte;
        random_bytes(byte, 1);
        krm_compilation_free(result);
        krm_status status = krm_compile(
            bitcode, size, OPTIONS(CHIP, .name = "a.bc", .memory_limit = KRM_MIB(256)), &result);
        assert_in_set(status,
                      ((LargestIntegralType[]){KRM_OK, KRM_ERR_BAD_CODE, KRM_ERR_NO_MEMORY}), 3);
        refused += status != KRM_OK;
        *byte = before;
    }
    assert_in_range(refused, 10, 59);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(errors_name_their_file_and_line),
        scratch_test(warnings_come_once_and_from_the_cache_too),
        scratch_test(the_optimisers_warnings_have_lines),
        scratch_test(the_chip_that_failed_is_named),
        scratch_test(wrong_options_are_refused),
        scratch_test(unreadable_and_huge_files_are_refused),
        scratch_test(what_ends_llvm_is_an_error),
        scratch_test(endless_and_greedy_sources_meet_their_limits),
        scratch_test(a_flood_of_diagnostics_is_cut_short),
        scratch_test(damaged_bitcode_is_compiled_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
