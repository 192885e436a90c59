/* Times our compiler beside AMD's comgr. Both results are loaded by Kermes, on gfx1100.
 * Usage: compile HIP_LIBRARY_DIRECTORY, with $KRM_CACHE_DIR naming an empty directory. */
#include <err.h>
#include <kermes/compiler.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench/comgr.h"

enum { MAX_ROUNDS = 101 };

static krm_device *device;

/* Each takes a number that makes its source new to any cache. */

static void write_ir(FILE *to, int number, int steps)
{
    fputs("target triple = \"amdgcn-amd-amdhsa\"\n"
          "declare i32 @llvm.amdgcn.workitem.id.x()\n"
          "define protected amdgpu_kernel void @k(ptr addrspace(1) %x, ptr addrspace(1) %y) {\n"
          "  %i = call i32 @llvm.amdgcn.workitem.id.x()\n"
          "  %out = getelementptr float, ptr addrspace(1) %y, i32 %i\n"
          "  %sum0 = load float, ptr addrspace(1) %out\n",
          to);
    for (int step = 0; step < steps; step++)
        fprintf(to,
                "  %%i%1$d = add i32 %%i, %3$d\n"
                "  %%p%1$d = getelementptr float, ptr addrspace(1) %%x, i32 %%i%1$d\n"
                "  %%x%1$d = load float, ptr addrspace(1) %%p%1$d\n"
                "  %%t%1$d = fmul contract float %%x%1$d, %4$d.5\n"
                "  %%sum%2$d = fadd contract float %%sum%1$d, %%t%1$d\n",
                step, step + 1, 64 * step, number + step);
    fprintf(to, "  store float %%sum%d, ptr addrspace(1) %%out\n  ret void\n}\n", steps);
}

static void small_ir(FILE *to, int number)
{
    write_ir(to, number, 1);
}

static void large_ir(FILE *to, int number)
{
    write_ir(to, number, 500);
}

static void small_hip(FILE *to, int number)
{
    fprintf(to,
            "extern \"C\" __global__ void k(const float *x, float *y) {\n"
            "  y[threadIdx.x] += %d.5f * x[threadIdx.x];\n}\n",
            number);
}

/* It needs no header, so comgr reads none. We still read ours. */
static void bare_hip(FILE *to, int number)
{
    fprintf(to,
            "extern \"C\" __attribute__((global)) void k(const float *x, float *y) {\n"
            "  unsigned i = __builtin_amdgcn_workitem_id_x();\n"
            "  y[i] += %d.5f * x[i];\n}\n",
            number);
}

static void small_c(FILE *to, int number)
{
    fprintf(to,
            "#include <kermes/device.h>\n"
            "KRM_KERNEL(256) k(const float *x, float *y) {\n"
            "  y[krm_thread_index(0)] += %d.5f * x[krm_thread_index(0)];\n}\n",
            number);
}

static const struct workload {
    const char *name;
    void (*write)(FILE *to, int number);
    krm_language language;
    int rounds;
    bool by_hiprtc;
} workloads[] = {
    {"small IR", small_ir, KRM_LANGUAGE_IR, MAX_ROUNDS, false},
    {"IR of 2,500 instructions", large_ir, KRM_LANGUAGE_IR, 11, false},
    {"small HIP, comgr through hiprtc", small_hip, KRM_LANGUAGE_CUDA, 11, true},
    {"small HIP, comgr with no headers", bare_hip, KRM_LANGUAGE_CUDA, 31, false},
    {"small C", small_c, KRM_LANGUAGE_C, 31, false},
};

static void check(krm_status status)
{
    if (status)
        errx(1, "%s", krm_last_error());
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Returns the time at which the kernel was ready. */
static double load(const void *code, size_t size)
{
    krm_module *module;
    krm_kernel *kernel;
    check(krm_module_load(device, code, size, &module));
    check(krm_module_kernel(module, "k", &kernel));
    double ready = now_us();
    krm_module_close(module);
    return ready;
}

/* A miss includes loading, and a hit does not. */
static double time_ours(const char *source, krm_language language, bool hit)
{
    krm_compile_options options = {
        .size = sizeof options, .chips = "gfx1100", .language = language};
    krm_compilation *result;
    double start = now_us();
    check(krm_compile(source, strlen(source), &options, &result));
    double end = hit ? now_us() : load(result->code, result->size);
    if (result->cached != hit)
        errx(1, "the cache %s; set $KRM_CACHE_DIR to an empty directory", hit ? "missed" : "hit");
    krm_compilation_free(result);
    return end - start;
}

static double time_comgr(const char *source, const struct workload *work)
{
    size_t size;
    double start = now_us();
    void *code = work->by_hiprtc
                     ? hiprtc_compile(source, &size)
                     : comgr_compile(source, work->language == KRM_LANGUAGE_CUDA, &size);
    double end = load(code, size);
    free(code);
    return end - start;
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void print_spread(double *times, int count, double scale, const char *unit)
{
    qsort(times, (size_t)count, sizeof *times, ascending);
    printf(" %.4g / %.4g %s |", times[0] / scale, times[count / 2] / scale, unit);
}

static char *source_of(const struct workload *work, int number)
{
    char *source;
    size_t size;
    FILE *text = open_memstream(&source, &size);
    work->write(text, number);
    fclose(text);
    return source;
}

static void measure(const struct workload *work)
{
    double ours[MAX_ROUNDS], theirs[MAX_ROUNDS], hits[MAX_ROUNDS];
    bool compared = work->language != KRM_LANGUAGE_C;
    for (int round = 0; round < work->rounds; round++) {
        char *source = source_of(work, round + 1);
        ours[round] = time_ours(source, work->language, false);
        hits[round] = time_ours(source, work->language, true);
        theirs[round] = compared ? time_comgr(source, work) : 0;
        free(source);
    }
    printf("| %s |", work->name);
    print_spread(ours, work->rounds, 1e3, "ms");
    if (compared) {
        print_spread(theirs, work->rounds, 1e3, "ms");
        printf(" %.2f / %.2f |", ours[0] / theirs[0],
               ours[work->rounds / 2] / theirs[work->rounds / 2]);
    } else {
        printf(" takes no C | |");
    }
    print_spread(hits, work->rounds, 1, "µs");
    putchar('\n');
}

/* One sample each, as a process has only one first time. */
static void measure_first(const char *comgr)
{
    char *source = source_of(workloads, 0);
    double ours = time_ours(source, KRM_LANGUAGE_IR, false), start = now_us();
    comgr_open(comgr);
    time_comgr(source, workloads);
    double theirs = now_us() - start;
    printf("| small IR, first in the process | %.3g ms | %.3g ms | %.2f | |\n", ours / 1e3,
           theirs / 1e3, ours / theirs);
    free(source);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: compile HIP_LIBRARY_DIRECTORY");
    check(krm_device_open(0, NULL, &device));
    puts("| Measured, minimum / median | Compiled and loaded | comgr | Ours ÷ comgr | Cache hit |\n"
         "|---|---|---|---|---|");
    measure_first(argv[1]);
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        measure(&workloads[i]);
    krm_device_close(device);
    return 0;
}
