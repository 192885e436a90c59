/* Each kind of input, compiled for the device at hand and run on it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/compiler/support.h"

#define BOM "\xEF\xBB\xBF"
#define HERE .chips = krm_device_get_info(device)->chip

static const char ir[] = "define amdgpu_kernel void @k(ptr addrspace(1) %out) {\r\n"
                         "  %slot = alloca i32, addrspace(5)\r\n"
                         "  store volatile i32 42, ptr addrspace(5) %slot\r\n"
                         "  %value = load volatile i32, ptr addrspace(5) %slot\r\n"
                         "  store i32 %value, ptr addrspace(1) %out\r\n"
                         "  ret void\r\n}\r\n";

/* What the last result's kernel k stores. */
static int stored(void)
{
    krm_module *module;
    krm_kernel *kernel;
    int *out = host_memory(sizeof *out);
    assert_ok(krm_module_load(device, result->code, result->size, &module));
    assert_ok(krm_module_kernel(module, "k", &kernel));
    assert_ok(krm_launch(stream, kernel, dim(1), dim(1), 0, (void *[]){&out}));
    assert_ok(krm_stream_sync(stream));
    krm_module_close(module);
    return *out;
}

static int run(const char *source, const krm_compile_options *options)
{
    assert_ok(compile(source, options));
    assert_string_equal(result->diagnostics, "");
    return stored();
}

static bool has_text(const char *text)
{
    return memmem(result->code, result->size, text, strlen(text));
}

static void c23_runs(void **state)
{
    (void)state;
    assert_int_equal(run(BOM "#include <kermes/device.h>\r\n"
                             "constexpr int base = 0b10'1010;\r\n"
                             "KRM_KERNEL(64) k(int *out) { *out = base + krm_block_size(0); }",
                         OPTIONS(HERE)),
                     43);
}

static void cuda_and_hip_run_without_their_host_code(void **state)
{
    (void)state;
    static const char source[] =
        "#include <cuda_runtime.h>\n"
        "template <int n> __device__ int times(int x) { return n * x; }\n"
        "extern \"C\" __global__ void k(int *out) { *out = times<7>(blockDim.x + 1); }\n"
        "void host(int *out) { k<<<1, 1>>>(out); }\n";
    assert_int_equal(run(source, OPTIONS(HERE, .name = "a.cu")), 14);
    assert_int_equal(run(source, OPTIONS(HERE, .name = "a.hip")), 14);
}

static void ir_runs_with_no_triple_or_layout(void **state)
{
    (void)state;
    char marked[sizeof ir + 3];
    snprintf(marked, sizeof marked, BOM "%s", ir);
    assert_int_equal(run(marked, OPTIONS(HERE, .language = KRM_LANGUAGE_IR)), 42);
}

static void bitcode_runs(void **state)
{
    (void)state;
    write_file("a.ll", ir);
    assert_int_equal(system("llvm-as-22 a.ll"), 0); // NOLINT(bugprone-command-processor)
    assert_ok(krm_compile_file("a.bc", OPTIONS(HERE), &result));
    assert_int_equal(stored(), 42);
}

static void text_output_compiles_again(void **state)
{
    (void)state;
    static const char *const names[] = {[KRM_OUTPUT_ASSEMBLY] = "a.s", [KRM_OUTPUT_IR] = "a.ll"};
    for (krm_output output = KRM_OUTPUT_ASSEMBLY; output <= KRM_OUTPUT_IR; output++) {
        assert_ok(compile(STORING("1234"), OPTIONS(HERE, .output = output)));
        assert_int_equal(strlen(result->code), result->size);
        assert_int_equal(run(strdupa(result->code), OPTIONS(HERE, .name = names[output])), 1234);
    }
}

static void unlinked_output_runs(void **state)
{
    (void)state;
    assert_int_equal(run(STORING("5"), OPTIONS(HERE, .output = KRM_OUTPUT_UNLINKED)), 5);
    assert_int_equal(((const char *)result->code)[16], 1); /* ET_REL */
}

static void defines_and_include_paths_apply_in_order(void **state)
{
    (void)state;
    write_file("first/a.h", "#define A 100\n");
    write_file("second/a.h", "#define A 200\n");
    write_file("second/b.h", "#define B 20\n");
    write_file("source/near.h", "#define NEAR 3000\n");
    static const char source[] = "#include <a.h>\n#include <b.h>\n#include \"near.h\"\n" STORING(
        "NEAR + A + B + SET + VALUE");
    assert_int_equal(
        run(source, OPTIONS(HERE, .name = "source/k.c", .defines = LIST("SET", "VALUE=2 + 2"),
                            .include_paths = LIST("first", "second"))),
        3125);
    assert_string_equal(result->dependencies[0], "first/a.h");
    assert_string_equal(result->dependencies[1], "second/b.h");
    assert_string_equal(result->dependencies[2], "source/near.h");
    assert_null(result->dependencies[3]);
}

static void a_string_is_not_the_file_of_its_name(void **state)
{
    (void)state;
    write_file("k.c", STORING("1"));
    assert_int_equal(run(STORING("2"), OPTIONS(HERE, .name = "k.c")), 2);
}

static void debug_information_names_the_source(void **state)
{
    (void)state;
    assert_int_equal(run(STORING("9"), OPTIONS(HERE, .name = "mine.c")), 9);
    assert_false(has_text(".debug_"));
    assert_int_equal(run(STORING("9"), OPTIONS(HERE, .name = "mine.c", .debug = 1)), 9);
    assert_true(has_text(".debug_line") && has_text("mine.c") && has_text("kermes tést"));
}

static void a_bundle_runs_its_chips_code(void **state)
{
    (void)state;
    static const char source[] =
        "#ifdef __gfx942__\n#define CHIP 942\n#elif __gfx1100__\n"
        "#define CHIP 1100\n#else\n#define CHIP 0\n#endif\n" STORING("CHIP");
    assert_int_equal(run(source, OPTIONS(.chips = "gfx1030, gfx1100,gfx942:xnack-,gfx1100,gfx90a")),
                     on_chip("gfx942") ? 942 : 1100);
}

/* Between them, these take both of the worker's linkers through each kind of section. */
static void variables_and_calls_are_linked(void **state)
{
    (void)state;
#define VARIABLES                                                  \
    "static volatile int zeros[5000], seven = 7;\n"                \
    "alignas(2048) static const int table[] = {10, 20, 30, 40};\n" \
    "[[gnu::noinline]] static int pick(int i) { return table[i] + ((long)table & 2047); }\n"
    static const char *const sources[] = {
        VARIABLES STORING("pick(zeros[4999] + 2) + seven"),
        VARIABLES "static volatile int *volatile far = &seven;\n" STORING("pick(2) + *far"),
        VARIABLES
        "[[gnu::noinline]] int hidden(void) { return seven; }\n" STORING("pick(2) + hidden()"),
    };
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        assert_int_equal(run(sources[i], OPTIONS(HERE)), 37);
        assert_int_equal(has_text("Linker: "), i > 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(c23_runs),
        scratch_test(cuda_and_hip_run_without_their_host_code),
        scratch_test(ir_runs_with_no_triple_or_layout),
        scratch_test(bitcode_runs),
        scratch_test(text_output_compiles_again),
        scratch_test(unlinked_output_runs),
        scratch_test(defines_and_include_paths_apply_in_order),
        scratch_test(a_string_is_not_the_file_of_its_name),
        scratch_test(debug_information_names_the_source),
        scratch_test(a_bundle_runs_its_chips_code),
        scratch_test(variables_and_calls_are_linked),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
