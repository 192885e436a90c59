#include "tools/selftest/operand.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

operand *output(krm_dtype dtype, int rank, const int64_t *shape)
{
    size_t count = 1;
    for (int i = 0; i < rank; i++)
        count *= (size_t)shape[i];
    operand *it = ordinary(sizeof *it + count * sizeof(float));
    memcpy(it->shape, shape, (size_t)rank * sizeof *shape);
    it->gpu = (krm_tensor){on_device(count * sizeof(float)), dtype, rank, it->shape, NULL};
    it->count = count;
    return it;
}

static krm_tensor as_floats(const operand *it)
{
    return (krm_tensor){on_device(it->count * sizeof(float)), KRM_F32, it->gpu.rank, it->shape,
                        NULL};
}

void upload(operand *it)
{
    krm_tensor floats = as_floats(it);
    must(krm_copy(stream, floats.data, it->values, it->count * sizeof(float)));
    must(krm_convert(stream, &floats, NULL, &it->gpu));
}

operand *input(krm_dtype dtype, int rank, const int64_t *shape)
{
    operand *it = output(dtype, rank, shape);
    float unit = dtype == KRM_I8 || dtype == KRM_I32 ? 1 : 0.25f;
    for (size_t i = 0; i < it->count; i++)
        it->values[i] = (float)((int)(random_word() % 9) - 4) * unit;
    upload(it);
    return it;
}

void expect(const char *what, const operand *it, double tolerance)
{
    krm_tensor floats = as_floats(it);
    float *got = ordinary(it->count * sizeof *got);
    must(krm_convert(stream, &it->gpu, NULL, &floats));
    must(krm_copy(stream, got, floats.data, it->count * sizeof *got));
    size_t wrong = 0, first = 0;
    for (size_t i = it->count; i--;)
        if (!(fabsf(got[i] - it->values[i]) <= tolerance))
            wrong++, first = i;
    if (wrong)
        rung_fail("%s: %zu of %zu elements are wrong; element %zu is %g, not %g", what, wrong,
                  it->count, first, got[first], it->values[first]);
    free(got);
}
