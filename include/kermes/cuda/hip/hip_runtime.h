/* HIP's main header. */
#pragma once

#include "hip_runtime_api.h"

/* The function takes a kernel whose template arguments hold commas; the macro deduces them. */
#ifdef HIP_TEMPLATE_KERNEL_LAUNCH
template <class... Formal_, class... Actual_>
void hipLaunchKernelGGL(void (*kernel_)(Formal_...), dim3 grid_, dim3 block_, size_t shared_,
                        hipStream_t stream_, Actual_... actual_)
{
    [&](Formal_... formal_) {
        void *args_[] = {(void *)__builtin_addressof(formal_)..., nullptr};
        (void)hipLaunchKernel(kernel_, grid_, block_, args_, shared_, stream_);
    }(actual_...);
}
#else
#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...) \
    kernel<<<grid, block, shared_bytes, stream>>>(__VA_ARGS__)
#endif
