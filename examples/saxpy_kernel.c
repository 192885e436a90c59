#include <kermes/device.h>

KRM_KERNEL(256) saxpy(float a, const float *x, float *y, uint32_t count)
{
    uint32_t i = krm_global_index(0);
    if (i < count)
        y[i] += a * x[i];
}
