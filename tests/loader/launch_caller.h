/* Uses of KRM_LAUNCH, compiled as C11 and as C++17. */
#pragma once

#include <kermes/launch.h>

#include "tests/runtime/kernels.h"

typedef struct launch_caller {
    /* Echoes `values`, adding one to `*evaluations` in an argument. */
    krm_status (*echo)(krm_stream *, krm_kernel *, const echoed *values, uint32_t *evaluations);
    krm_status (*echo_a_float)(krm_stream *, krm_kernel *, const echoed *values);
    krm_status (*pass_nothing)(krm_stream *, krm_kernel *);
    krm_status (*pass_an_array)(krm_stream *, krm_kernel *, krm_dim3 grid, geometry (*array)[60]);
    krm_status (*pass_the_most)(krm_stream *, krm_kernel *);
} launch_caller;

#ifdef __cplusplus
extern "C" {
#endif
extern const launch_caller c_caller, cxx_caller;
#ifdef __cplusplus
}
#endif
