/* What Kermes lacks of CUDA is named, at its line. None of this needs a GPU. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/compiler/device/rig.h"

/* The caller frees it. */
static krm_compilation *compile(const char *source, const char *flag, krm_status wanted)
{
    krm_compile_options options = {.size = sizeof options,
                                   .chips = "gfx1100",
                                   .name = "k.cu",
                                   .flags = (const char *const[]){flag, NULL},
                                   .output = KRM_OUTPUT_ASSEMBLY,
                                   .no_cache = 1};
    krm_compilation *result;
    assert_refused(krm_compile(source, strlen(source), &options, &result), wanted, "");
    return result;
}

static void assert_named(const char *source, const char *flag, const char *words)
{
    krm_compilation_free(compile(source, flag, KRM_ERR_BAD_CODE));
    if (!strstr(krm_last_error(), "k.cu:2:") || !strstr(krm_last_error(), words))
        fail_msg("wanted line 2 and \"%s\", got: %s", words, krm_last_error());
}

#define KERNEL(body) "\n__global__ void k(float *p, int *n) {" body "}"

static void foreign_features_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {KERNEL("asm(\"mov.u32 %0, %%laneid;\" : \"=r\"(*n));"), "PTX"},
        {KERNEL("asm(\"mov.u32 %0, %laneid;\" : \"=r\"(*n));"), "PTX"},
        {KERNEL("asm(\"tanh.approx.f32 %0, %0;\" : \"+f\"(*p));"), "PTX"},
        {KERNEL("asm volatile(\"prefetch.global.L2 [%0];\" : : \"l\"(p));"), "PTX"},
        {KERNEL("asm volatile(\"{ .reg .pred p; }\" : : );"), "PTX"},
        {KERNEL("asm volatile(\"trap;\");"), "PTX"},
        {KERNEL("*p = tex2D<float>(0, 1, 2);"), "textures"},
        {"\ncudaTextureObject_t t;", "textures"},
        {KERNEL("*(void **)p = malloc(4);"), "heap"},
        {KERNEL("*(int **)p = new int[*n];"), "heap"},
        {KERNEL("*p = __fadd_rd(p[1], p[2]);"), "nearest"},
        {"#include <cooperative_groups.h>" KERNEL("cooperative_groups::this_grid().sync();"),
         "cooperative launch"},
        {"__global__ void child() {}" KERNEL("child<<<1, 1>>>();"), "dynamic parallelism"},
        {"\n#include <mma.h>", "wmma"},
        {"\n#include <cub/cub.cuh>", "CUB"},
        {"\n#include <thrust/sort.h>", "Thrust"},
        {"\n#include <curand_kernel.h>", "cuRAND"},
        {"\n#include <hipblas/hipblas.h>", "ROCm"},
    };
    for (size_t i = 0; i < KRM_COUNT(cases); i++)
        assert_named(cases[i][0], NULL, cases[i][1]);
}

static void an_installed_nvidia_header_is_named(void **state)
{
    (void)state;
    char directory[] = "/tmp/kermes-headers-XXXXXX", path[64], flag[64];
    snprintf(path, sizeof path, "%s/cufft.h", mkdtemp(directory));
    snprintf(flag, sizeof flag, "-isystem%s", directory);
    FILE *header = fopen(path, "w");
    assert_true(header && fputs("struct float2 {};\n", header) >= 0 && !fclose(header));
    assert_named("\n#include <cufft.h>", flag, "cuFFT");
    unlink(path);
    rmdir(directory);
}

static void kernels_beside_cublas_calls_compile(void **state)
{
    (void)state;
    krm_compilation *result =
        compile("#include <cublasLt.h>\n"
                "cublasHandle_t h; bool ok = cublasCreate(&h) == CUBLAS_STATUS_SUCCESS;" KERNEL(""),
                NULL, KRM_OK);
    assert_non_null(strstr(result->diagnostics, "cuBLAS is NVIDIA-only"));
    assert_non_null(strstr(result->code, "_Z1kPfPi:"));
    krm_compilation_free(result);
}

static void assert_code(const char *source, const char *flag, const char *has, const char *lacks)
{
    krm_compilation *result = compile(source, flag, KRM_OK);
    assert_non_null(strstr(result->code, has));
    assert_null(strstr(result->code, lacks));
    krm_compilation_free(result);
}

static void only_what_is_used_is_linked(void **state)
{
    (void)state;
    assert_code(KERNEL("*p = powf(*p, 2);"), NULL, "_mul_f32", "v_log");
    assert_code(KERNEL("*p = sinf(*p);"), "-ffast-math", "v_sin_f32", "krm_print_buffer");
    assert_code(KERNEL("*p = erff(*p);"), NULL, "v_fma", "hidden_hostcall_buffer");
    assert_code(KERNEL("assert(*n);"), NULL, "krm_print_buffer", "s_swappc");
    assert_code(KERNEL("assert(*n);"), "-DNDEBUG", "s_endpgm", "krm_print_buffer");
    assert_code(KERNEL("p[threadIdx.x] = __shfl_xor_sync(~0u, p[threadIdx.x], 4);"), NULL,
                "row_xmask:4", "ds_bpermute");
}

static void common_macro_names_are_left_to_the_source(void **state)
{
    (void)state;
    assert_code("#define N 4\n#define B 2\n#define Real float\n#include <cuda_fp8.h>\n"
                "#include <hip/hip_cooperative_groups.h>" KERNEL("*p = (T)N / B;"),
                "-DT=float", "2.0", "v_div");
}

static void a_launch_function_instantiates_its_kernel(void **state)
{
    (void)state;
    assert_code("#define HIP_TEMPLATE_KERNEL_LAUNCH\n#include <hip/hip_runtime.h>\n"
                "template <int, int, class F> __global__ void k(F) {}\n"
                "void run() { struct S {}; hipLaunchKernelGGL(k<1, 2, S>, 1, 1, 0, 0, S{}); }",
                NULL, "_Z1kILi1ELi2E", "hipLaunch");
}

static void register_halves_are_avoided(void **state)
{
    (void)state;
    const char *source = KERNEL("auto h = (_Float16 *)p + threadIdx.x; *h *= *h;");
    assert_code(source, NULL, "v_mul_f16", ".l,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(foreign_features_are_named),
        cmocka_unit_test(an_installed_nvidia_header_is_named),
        cmocka_unit_test(kernels_beside_cublas_calls_compile),
        cmocka_unit_test(only_what_is_used_is_linked),
        cmocka_unit_test(common_macro_names_are_left_to_the_source),
        cmocka_unit_test(a_launch_function_instantiates_its_kernel),
        cmocka_unit_test(register_halves_are_avoided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
