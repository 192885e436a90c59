#include <kermes/device.h>

KRM_KERNEL(256) square(float *out, const float *in)
{
    uint32_t i = krm_global_index(0);
    out[i] = in[i] * in[i];
}

KRM_KERNEL(256) smooth(float *out, const float *in, uint32_t count)
{
    uint32_t i = krm_global_index(0);
    out[i] = (in[i] + in[count - 1 - i]) / 2;
}
