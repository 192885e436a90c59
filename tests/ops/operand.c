#include "tests/ops/operand.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define NAN_BYTE 0xFF /* or at least not zero, in every type */

void operand_create(operand *out, krm_dtype dtype, const int64_t shape[4], layout how)
{
    array *host = &out->host;
    *host = (array){.dtype = dtype};
    int64_t stride = llabs(how.step), span = 1, fastest = how.order[0];
    for (int i = 0; i < 4; i++) {
        int axis = how.order[i];
        host->shape[axis] = shape[axis];
        host->strides[axis] = shape[axis] > 1 ? stride : 0;
        span += host->strides[axis] * (shape[axis] - 1);
        stride = stride * shape[axis] + (i ? 0 : how.padding);
    }
    size_t start = 0;
    if (how.step < 0) {
        start = (size_t)(host->strides[fastest] * (shape[fastest] - 1)) * element_bytes(dtype);
        host->strides[fastest] *= -1;
    }
    out->bytes = (size_t)span * element_bytes(dtype);
    out->host_start = memset(test_malloc(out->bytes), NAN_BYTE, out->bytes);
    host->data = out->host_start + start;
    size_t mapping = krm_align_up(out->bytes, KRM_GRANULE);
    krm_malloc_options addresses = {sizeof addresses, .reserve = 1};
    assert_ok(
        krm_malloc_ex(device, mapping + 2 * KRM_GRANULE, &addresses, (void **)&out->reserved));
    assert_ok(krm_map(device, out->reserved + KRM_GRANULE, mapping));
    /* Loads and stores run forwards, so most overruns are at the end. */
    static unsigned created;
    out->gpu_start = out->reserved + KRM_GRANULE + (++created % 7 ? mapping - out->bytes : 0);
    out->gpu = (krm_tensor){out->gpu_start + start, dtype, 4, host->shape, host->strides};
}

bool chip_flushes(void)
{
    return on_chip("gfx90a");
}

void operand_upload(const operand *tensor)
{
    const array *host = &tensor->host;
    int64_t at[4] = {0};
    if (chip_flushes() && host->dtype == KRM_F16)
        for (bool more = !array_is_empty(host); more; more = next_index(at, host->shape))
            if (fabs(array_get(host, at)) < 0x1p-14)
                array_set(host, at, 0);
    assert_ok(krm_copy(stream, tensor->gpu_start, tensor->host_start, tensor->bytes));
}

void operand_download(const operand *tensor)
{
    assert_ok(krm_copy(stream, tensor->host_start, tensor->gpu_start, tensor->bytes));
}

void operand_destroy(operand *tensor)
{
    const array *host = &tensor->host;
    int64_t at[4] = {0};
    for (bool more = !array_is_empty(host); more; more = next_index(at, host->shape))
        memset(array_element(host, at), NAN_BYTE, element_bytes(host->dtype));
    size_t stray_bytes = 0;
    for (size_t i = 0; i < tensor->bytes; i++)
        stray_bytes += (uint8_t)tensor->host_start[i] != NAN_BYTE;
    assert_int_equal(stray_bytes, 0);
    test_free(tensor->host_start);
    assert_ok(krm_free(device, tensor->reserved));
}

int rounds(int all)
{
    return on_chip("gfx1100") ? all : all / 3;
}
