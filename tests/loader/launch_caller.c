#include "tests/loader/launch_caller.h"

static krm_status echo(krm_stream *stream, krm_kernel *kernel, const echoed *values,
                       uint32_t *evaluations)
{
    return KRM_LAUNCH(stream, kernel, 1, 1, 0, values->out, values->byte, (uint16_t)0xBEEF, 2.5,
                      values->bundle, ++*evaluations);
}

static krm_status echo_a_float(krm_stream *stream, krm_kernel *kernel, const echoed *values)
{
    return KRM_LAUNCH(stream, kernel, 1, 1, 0, values->out, values->byte, values->half, 2.5f,
                      values->bundle, 0);
}

static krm_status pass_nothing(krm_stream *stream, krm_kernel *kernel)
{
    return KRM_LAUNCH(stream, kernel, 1, 1, 0);
}

static krm_status pass_an_array(krm_stream *stream, krm_kernel *kernel, krm_dim3 grid,
                                geometry (*array)[60])
{
    return KRM_LAUNCH(stream, kernel, grid, 2 * 5, 0, *array);
}

static krm_status pass_the_most(krm_stream *stream, krm_kernel *kernel)
{
    return KRM_LAUNCH(stream, kernel, 1, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
                      16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32);
}

#ifdef __cplusplus
#define CALLER cxx_caller
#else
#define CALLER c_caller
#endif
const launch_caller CALLER = {echo, echo_a_float, pass_nothing, pass_an_array, pass_the_most};
