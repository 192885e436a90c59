/* The flags that clang's driver gets for each language. The caller's come after, and so win. */
#include <string.h>

#include "compiler/worker/job.h"

static const char *const common[] = {"-nogpulib", "-O3", NULL};

static const char *const for_c[] = {
    "-xc", ("--target=" KRM_TRIPLE), "-std=c23", "-ffreestanding", "-nostdlibinc", NULL,
};

/* Clang would turn the builtin printf into calls to ROCm's library. nvcc lets a brace narrow. */
static const char *const for_cuda[] = {
    "-xhip",           "--cuda-device-only",  "--no-gpu-bundle-output", "-nogpuinc",
    "-fuse-cuid=none", "-fno-builtin-printf", "-Wno-c++11-narrowing",   NULL,
};

static void add_all(krm_bytes *flags, const char *const *list)
{
    for (; *list; list++)
        krm_bytes_add_string(flags, *list);
}

static void add_joined(krm_bytes *flags, const char *first, const char *second)
{
    krm_bytes_add(flags, first, strlen(first));
    krm_bytes_add_string(flags, second);
}

void krm_add_frontend_flags(const krm_job *job, krm_bytes *flags)
{
    add_all(flags, common);
    add_joined(flags, "-isystem", job->headers);
    if (strstr(job->features, "+wavefrontsize64"))
        krm_bytes_add_string(flags, "-DKRM_WAVE64");
    krm_bytes_add_string(flags, "-isystem");
    if (job->language == KRM_LANGUAGE_C) {
        add_joined(flags, job->headers, "/kermes/device/libc");
        add_all(flags, for_c);
        add_joined(flags, "-mcpu=", job->chip);
        return;
    }
    add_joined(flags, job->headers, "/kermes/cuda");
    add_all(flags, for_cuda);
    add_joined(flags, "--offload-arch=", job->chip);
    const char *ending = strrchr(job->name, '.');
    if (!ending || strcmp(ending, ".hip") != 0)
        krm_bytes_add_string(flags, "-D__CUDACC__");
}
