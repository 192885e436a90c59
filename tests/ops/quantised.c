#include "tests/ops/quantised.h"

#include <string.h>

#include "tests/seeded.h"

typedef struct format_layout {
    int64_t length, bytes;
    int scale_at, scales; /* in fp16 */
} format_layout;

static const format_layout formats[] = {[KRM_Q4_0] = {32, 18, 0, 1},
                                        [KRM_Q8_0] = {32, 34, 0, 1},
                                        [KRM_Q4_K] = {256, 144, 0, 2},
                                        [KRM_Q6_K] = {256, 210, 208, 1}};

static double weight_of(krm_dtype format, const uint8_t *block, int i)
{
    _Float16 d[2];
    memcpy(d, block + formats[format].scale_at, sizeof *d * (size_t)formats[format].scales);
    if (format == KRM_Q4_0)
        return (double)d[0] * ((block[2 + i % 16] >> i / 16 * 4 & 15) - 8);
    if (format == KRM_Q8_0)
        return (double)d[0] * (int8_t)block[2 + i];
    if (format == KRM_Q4_K) {
        const uint8_t *six = block + 4 + i / 32;
        int scale = i < 128 ? six[0] & 63 : (six[4] & 15) + (six[-4] >> 6) * 16;
        int minimum = i < 128 ? six[4] & 63 : (six[4] >> 4) + (six[0] >> 6) * 16;
        int q = block[16 + i / 64 * 32 + i % 32] >> i / 32 % 2 * 4 & 15;
        return (double)d[0] * scale * q - (double)d[1] * minimum;
    }
    int low = block[i / 128 * 64 + i % 64] >> i / 64 % 2 * 4 & 15;
    int high = block[128 + i / 128 * 32 + i % 32] >> i / 32 % 4 * 2 & 3;
    return (double)d[0] * (int8_t)block[192 + i / 16] * (low + 16 * high - 32);
}

/* Weights stay near 1. Q4_K's two terms get one sign, so that a weight's size bounds both. */
static void randomize_block(krm_dtype format, uint8_t *block)
{
    static const double largest[] = {
        [KRM_Q4_0] = 8, [KRM_Q8_0] = 128, [KRM_Q4_K] = 1000, [KRM_Q6_K] = 4096};
    random_bytes(block, (size_t)formats[format].bytes);
    double d = (2 * drand48() - 1) / largest[format];
    _Float16 scales[] = {(_Float16)(float)d, (_Float16)(float)(-8 * drand48() * d)};
    memcpy(block + formats[format].scale_at, scales,
           sizeof *scales * (size_t)formats[format].scales);
}

void operand_quantise(operand *weights, int k_axis, krm_dtype format, layout how, operand *blocks)
{
    const format_layout *f = &formats[format];
    array *host = &weights->host;
    int64_t shape[4], at[4] = {0};
    memcpy(shape, host->shape, sizeof shape);
    shape[k_axis] = shape[k_axis] / f->length * f->bytes;
    operand_create(blocks, KRM_I8, shape,
                   (layout){{k_axis, 5 - k_axis, 1, 0}, 1, how.padding * f->bytes});
    for (bool more = !array_is_empty(host); more; more = next_index(at, host->shape)) {
        int64_t start[4];
        memcpy(start, at, sizeof start);
        start[k_axis] = at[k_axis] / f->length * f->bytes;
        uint8_t *block = array_element(&blocks->host, start);
        if (at[k_axis] % f->length == 0)
            randomize_block(format, block);
        array_set(host, at, weight_of(format, block, (int)(at[k_axis] % f->length)));
    }
    operand_upload(blocks);
    static int64_t strides[4];
    for (int axis = 0; axis < 4; axis++)
        strides[axis] = axis == k_axis ? 1 : blocks->host.strides[axis] / f->bytes * f->length;
    weights->gpu = (krm_tensor){blocks->gpu.data, format, 4, host->shape, strides};
}
