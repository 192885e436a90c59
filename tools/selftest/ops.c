/* The rungs that check GEMM and the small ops against the host. */
#include <math.h>
#include <stdio.h>

#include "tools/selftest/operand.h"

enum { ROWS = 5, WIDTH = 1001 };

/* One wrong term is 1/16 or more. RDNA3's sums are not exact (ROCm/rocm-systems issue 12056). */
#define SUM_TOLERANCE 4e-3

void climb_convert(void)
{
    operand *x = output(KRM_F16, SHAPE(2)), *y = output(KRM_BF16, SHAPE(2));
    x->values[0] = y->values[0] = 1;
    x->values[1] = y->values[1] = -2.5f;
    upload(x);
    upload(y);
    expect_words("fp16", x->gpu.data, (uint32_t[]){0xC1003C00}, 1);
    expect_words("bf16", y->gpu.data, (uint32_t[]){0xC0203F80}, 1);
    for (krm_dtype dtype = KRM_F16; dtype <= KRM_F8_E5M2_FNUZ; dtype++)
        expect("a conversion and its inverse", input(dtype, SHAPE(WIDTH)), 0);
}

void climb_elementwise(void)
{
    operand *a = input(KRM_F16, SHAPE(ROWS, WIDTH)), *b = input(KRM_BF16, SHAPE(WIDTH));
    operand *c = output(KRM_F32, SHAPE(ROWS, WIDTH));
    must(krm_elementwise(stream, KRM_SUBTRACT, &a->gpu, &b->gpu, &c->gpu));
    for (size_t i = 0; i < c->count; i++)
        c->values[i] = a->values[i] - b->values[i % WIDTH];
    expect("a difference", c, 0);
    must(krm_activate(stream, KRM_SILU, &a->gpu, &b->gpu, &c->gpu));
    for (size_t i = 0; i < c->count; i++)
        c->values[i] = a->values[i] / (1 + expf(-a->values[i])) * b->values[i % WIDTH];
    expect("SwiGLU", c, 1e-5);
}

void climb_norm(void)
{
    const float epsilon = 1e-5f;
    operand *x = input(KRM_F16, SHAPE(ROWS, WIDTH)), *weight = input(KRM_F16, SHAPE(WIDTH));
    operand *y = output(KRM_F32, SHAPE(ROWS, WIDTH));
    for (int centred = 0; centred <= 1; centred++) {
        must((centred ? krm_layer_norm : krm_rms_norm)(stream, &x->gpu, &weight->gpu, epsilon,
                                                       &y->gpu, NULL));
        for (size_t row = 0; row < y->count; row += WIDTH) {
            double mean = 0, squares = 0;
            for (size_t i = row; i < row + WIDTH; i++) {
                mean += (double)x->values[i] * centred / WIDTH;
                squares += (double)x->values[i] * x->values[i] / WIDTH;
            }
            for (size_t i = row; i < row + WIDTH; i++)
                y->values[i] =
                    (float)((x->values[i] - mean) / sqrt(squares - mean * mean + epsilon) *
                            weight->values[i - row]);
        }
        expect(centred ? "LayerNorm" : "RMSNorm", y, 1e-4);
    }
}

/* The second is long enough for several blocks to share. */
void climb_softmax(void)
{
    for (int64_t width = WIDTH; width < 100 * WIDTH; width *= 60) {
        operand *x = input(KRM_BF16, SHAPE(width)), *y = output(KRM_F32, SHAPE(width));
        must(krm_softmax(stream, &x->gpu, &y->gpu, NULL));
        double sum = 0;
        for (size_t i = 0; i < x->count; i++)
            sum += expf(x->values[i]);
        for (size_t i = 0; i < x->count; i++)
            y->values[i] = (float)(expf(x->values[i]) / sum);
        expect("softmax", y, 1e-4 / (double)width);
    }
}

/* Each row has one logit that is far above the rest, so a draw is certain. */
void climb_tokens(void)
{
    operand *logits = input(KRM_F16, SHAPE(ROWS, WIDTH)), *tokens = output(KRM_I32, SHAPE(ROWS));
    operand *drawn = output(KRM_I32, SHAPE(ROWS)), *counters = input(KRM_I32, SHAPE(ROWS));
    operand *table = input(KRM_BF16, SHAPE(WIDTH, 24)), *rows = output(KRM_F16, SHAPE(ROWS, 24));
    for (size_t row = 0; row < ROWS; row++) {
        size_t token = random_word() % WIDTH;
        logits->values[row * WIDTH + token] = 64;
        tokens->values[row] = drawn->values[row] = (float)token;
        for (size_t i = 0; i < 24; i++)
            rows->values[row * 24 + i] = table->values[token * 24 + i];
    }
    upload(logits);
    must(krm_argmax(stream, &logits->gpu, &tokens->gpu, NULL));
    expect("argmax", tokens, 0);
    must(krm_sample(stream, &logits->gpu, 1, &tokens->gpu, &counters->gpu, &drawn->gpu, NULL));
    expect("a draw", drawn, 0);
    must(krm_embedding(stream, &table->gpu, &tokens->gpu, &rows->gpu));
    expect("an embedding", rows, 0);
}

/* `b` is [N, K], as weights are stored. */
static operand *product_of(const operand *a, const operand *b)
{
    int64_t n = b->shape[0], k = b->shape[1];
    operand *c = output(KRM_F32, SHAPE(a->shape[0], n));
    for (int64_t at = 0; at < (int64_t)c->count; at++)
        for (int64_t i = 0; i < k; i++)
            c->values[at] += a->values[at / n * k + i] * b->values[at % n * k + i];
    return c;
}

#define TRANSPOSED(b, data, dtype)                                            \
    (&(krm_tensor){data, dtype, 2, (int64_t[]){(b)->shape[1], (b)->shape[0]}, \
                   (int64_t[]){1, (b)->shape[1]}})

void climb_gemm(void)
{
    static const char *const names[] = {[KRM_F16] = "fp16",
                                        [KRM_BF16] = "bf16",
                                        [KRM_F32] = "fp32",
                                        [KRM_I8] = "int8",
                                        [KRM_F8_E4M3] = "E4M3",
                                        [KRM_F8_E5M2] = "E5M2",
                                        [KRM_F8_E4M3_FNUZ] = "E4M3 FNUZ",
                                        [KRM_F8_E5M2_FNUZ] = "E5M2 FNUZ"};
    for (krm_dtype dtype = KRM_F16; dtype < KRM_COUNT(names); dtype++) {
        if (!names[dtype])
            continue;
        operand *a = input(dtype, SHAPE(70, 144)), *b = input(dtype, SHAPE(90, 144));
        operand *c = product_of(a, b);
        krm_status status =
            krm_gemm(stream, &a->gpu, TRANSPOSED(b, b->gpu.data, dtype), &c->gpu, NULL);
        if (status == KRM_ERR_UNSUPPORTED && dtype >= KRM_F8_E4M3)
            continue;
        must(status);
        expect(names[dtype], c, SUM_TOLERANCE);
    }
}

/* Every tile, skinny kernel and split of K. */
void climb_gemm_configs(void)
{
    operand *a = input(KRM_F16, SHAPE(3, 512)), *b = input(KRM_F16, SHAPE(48, 512));
    operand *c = product_of(a, b);
    const krm_tensor *weights = TRANSPOSED(b, b->gpu.data, KRM_F16);
    krm_gemm_config configs[KRM_MAX_GEMM_CONFIGS];
    size_t count;
    must(krm_gemm_configs(device, &a->gpu, weights, &c->gpu, NULL, configs, KRM_COUNT(configs),
                          &count));
    for (size_t i = 0; i < count; i++) {
        krm_gemm_options options = {sizeof options, .config = configs[i].name};
        must(krm_fill(stream, c->gpu.data, UINT32_MAX, c->count * sizeof(float)));
        must(krm_gemm(stream, &a->gpu, weights, &c->gpu, &options));
        expect(configs[i].name, c, SUM_TOLERANCE);
    }
    rung_figure("configs", (double)count);
}

void climb_quantised(void)
{
    enum { N = 40, K = 256, QUARTER = 0x3400 };
    struct {
        uint16_t scale;
        int8_t weights[32];
    } blocks[N * K / 32];
    operand *b = input(KRM_F32, SHAPE(N, K));
    for (size_t i = 0; i < b->count; i++) {
        blocks[i / 32].scale = QUARTER;
        blocks[i / 32].weights[i % 32] = (int8_t)(4 * b->values[i]);
    }
    void *packed = on_device(sizeof blocks);
    must(krm_copy(stream, packed, blocks, sizeof blocks));
    for (int64_t m = 1; m < 100; m *= 9) {
        operand *a = input(KRM_F16, SHAPE(m, K)), *c = product_of(a, b);
        must(krm_gemm(stream, &a->gpu, TRANSPOSED(b, packed, KRM_Q8_0), &c->gpu, NULL));
        expect("Q8_0", c, SUM_TOLERANCE);
    }
}
