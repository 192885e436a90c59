#include "tests/ops/layers_case.h"

#include <string.h>

#include "base/util.h"
#include "tests/seeded.h"

int layer_rounds(int all)
{
    return rounds(all) * KRM_MAX((int)strtol(setting("KRM_LAYER_ROUNDS"), NULL, 10), 1);
}

krm_dtype random_float(void)
{
    return KRM_F16 + random_below(3);
}

void random_shape(int64_t out[4])
{
    uint32_t kind = random_below(16);
    out[3] = kind == 0  ? 32760 + random_below(40000)
             : kind < 8 ? 8 + 8 * random_below(2u << random_below(10))
                        : 1 + random_below(4u << random_below(11));
    int64_t rows = 2 + 6000 / out[3];
    for (int axis = 2; axis >= 0; axis--) {
        out[axis] = 1 + random_below((uint32_t)KRM_MIN(rows, random_below(3) ? 4 : 70));
        rows = KRM_MAX(rows / out[axis], 1);
    }
    if (kind == 15 && random_below(2))
        out[random_below(4)] = 0;
}

static layout random_layout(void)
{
    layout how = ROW_MAJOR;
    uint32_t kind = random_below(8);
    /* One kind moves any axis, and another all but the last. */
    for (uint32_t i = kind; i < 3 && kind < 2; i++) {
        uint32_t other = i + random_below(4 - i);
        int axis = how.order[i];
        how.order[i] = how.order[other];
        how.order[other] = axis;
    }
    how.step = kind == 2 ? (int64_t[]){-2, -1, 2, 3}[random_below(4)] : 1;
    how.padding = random_below(3) ? 0 : random_below(9);
    return how;
}

void create_blank(operand *out, krm_dtype type, const int64_t shape[4])
{
    *out = (operand){.host = {.dtype = type}, .gpu = {NULL, type, 4, out->host.shape, NULL}};
    memcpy(out->host.shape, shape, sizeof out->host.shape);
    if (array_is_empty(&out->host))
        return;
    operand_create(out, type, shape, random_layout());
    operand_upload(out);
}

void create_random(operand *out, krm_dtype type, const int64_t shape[4], double amplitude,
                   bool broadcasts)
{
    int64_t own[4];
    broadcasts = broadcasts && random_below(3);
    for (int axis = 0; axis < 4; axis++)
        own[axis] = broadcasts && random_below(axis < 3 ? 2 : 4) == 0 ? 1 : shape[axis];
    create_blank(out, type, own);
    array_randomize(&out->host, amplitude);
    if (out->bytes)
        operand_upload(out);
}

void create_per_row(operand *out, const int64_t shape[4])
{
    create_blank(out, KRM_I32, (int64_t[]){1, shape[0], shape[1], shape[2]});
}

int32_t *of_row(const operand *per_row, const int64_t at[4])
{
    return array_element(&per_row->host, (int64_t[]){0, at[0], at[1], at[2]});
}

void fetch(const operand *tensor)
{
    if (tensor->bytes)
        operand_download(tensor);
}

void release(operand *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i].bytes)
            operand_destroy(&tensors[i]);
}

void assert_within_bound(deviation error, const char *op, const int64_t shape[4])
{
    if (error.of_bound > 1)
        fail_msg("%s of [%ld, %ld, %ld, %ld] is off by %g, %g times the bound", op, shape[0],
                 shape[1], shape[2], shape[3], error.largest, error.of_bound);
}
