#include "vgpu/shader/host.h"

#include <stdlib.h>

host_level host_best_level(void)
{
#ifdef __x86_64__
    const char *limit = getenv("KRM_SIM_HOST");
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2") || (limit && !strcmp(limit, "baseline")))
        return HOST_BASELINE;
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl") || (limit && !strcmp(limit, "avx2")))
        return HOST_AVX2;
    return HOST_AVX512;
#else
    return HOST_BASELINE;
#endif
}
