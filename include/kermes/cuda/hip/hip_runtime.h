/* HIP's main header. */
#pragma once

#include "hip_runtime_api.h"

/* The function takes a kernel whose template arguments hold commas; the macro deduces them. */
#ifdef HIP_TEMPLATE_KERNEL_LAUNCH
template <class Kernel, class... Arguments>
void hipLaunchKernelGGL(Kernel, dim3, dim3, size_t, hipStream_t, Arguments...)
{
}
#else
#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...) \
    kernel<<<grid, block, shared_bytes, stream>>>(__VA_ARGS__)
#endif
