/* Times the host's part of each op, on the tensors of a layer: krm sim --null -- THIS TOKENS.
 * It prints JSON. python/op_calls.py makes the same calls. */
#include <err.h>
#include <kermes/ops.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/host.h"
#include "base/util.h"

enum { CALLS = 50, ROUNDS = 60, HEADS = 24, KEY_HEADS = 8, HEAD = 128, WORDS = 32064 };
enum { WIDTH = HEADS * HEAD };

static krm_device *device;
static krm_stream *stream;
static krm_tensor x, y, matrix, quantised, weight, wide, logits, tokens, counters, one;
static krm_tensor q, k, o, dq, dk, dv, statistics, cached_k, cached_v, new_q, new_o;

static void must(krm_status status)
{
    if (status)
        errx(1, "%s", krm_last_error());
}

#define TENSOR(dtype, ...) \
    tensor(dtype, KRM_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static krm_tensor tensor(krm_dtype dtype, int rank, const int64_t *lengths)
{
    static int64_t shapes[128], *next = shapes;
    krm_tensor made = {NULL, dtype, rank, next, NULL};
    size_t bytes = 4;
    for (int i = 0; i < rank; i++)
        bytes *= (size_t)(*next++ = lengths[i]);
    must(krm_malloc(device, bytes, &made.data));
    return made;
}

static void make_tensors(int64_t n)
{
    static const int64_t along_k[] = {1, WIDTH};
    x = TENSOR(KRM_F16, n, WIDTH);
    y = TENSOR(KRM_F16, n, WIDTH);
    wide = TENSOR(KRM_F32, n, WIDTH);
    matrix = TENSOR(KRM_F16, WIDTH, WIDTH);
    quantised = TENSOR(KRM_Q4_K, WIDTH, WIDTH);
    matrix.strides = quantised.strides = along_k;
    weight = TENSOR(KRM_F16, WIDTH);
    logits = TENSOR(KRM_F16, n, WORDS);
    tokens = TENSOR(KRM_I32, n);
    counters = TENSOR(KRM_I32, n);
    one = TENSOR(KRM_I32, 1);
    for (krm_tensor **each = (krm_tensor *[]){&q, &o, &dq, NULL}; *each; each++)
        **each = TENSOR(KRM_F16, 1, HEADS, n, HEAD);
    for (krm_tensor **each = (krm_tensor *[]){&k, &dk, &dv, &cached_k, &cached_v, NULL}; *each;
         each++)
        **each = TENSOR(KRM_F16, 1, KEY_HEADS, n, HEAD);
    statistics = TENSOR(KRM_F32, 1, HEADS, n);
    new_q = TENSOR(KRM_F16, 1, HEADS, 1, HEAD);
    new_o = TENSOR(KRM_F16, 1, HEADS, 1, HEAD);
}

static const krm_attention_options causal = {sizeof causal, .causal = 1,
                                             .log_sum_exp = &statistics};
static const krm_attention_gradients gradients = {sizeof gradients, .d_o = &o, &dq, &dk, &dv};
static const krm_kv_cache cache = {sizeof cache, .k = &cached_k, &cached_v, &one};

#define OPS(X)                                                                                 \
    X(gemm, krm_gemm(stream, &x, &matrix, &y, NULL))                                           \
    X(gemm_q4_k, krm_gemm(stream, &x, &quantised, &y, NULL))                                   \
    X(attention, krm_attention(stream, &q, &k, &k, &o, &causal))                               \
    X(attention_backward, krm_attention_backward(stream, &q, &k, &k, &o, &causal, &gradients)) \
    X(rope_append, krm_rope_append(stream, &q, &dk, &dv, &cache, NULL))                        \
    X(decode_attention, krm_decode_attention(stream, &new_q, &cache, &new_o, NULL))            \
    X(rms_norm, krm_rms_norm(stream, &x, &weight, 1e-5f, &y, NULL))                            \
    X(layer_norm, krm_layer_norm(stream, &x, &weight, 1e-5f, &y, NULL))                        \
    X(softmax, krm_softmax(stream, &x, &y, NULL))                                              \
    X(activate, krm_activate(stream, KRM_SILU, &x, &x, &y))                                    \
    X(add, krm_elementwise(stream, KRM_ADD, &x, &x, &y))                                       \
    X(convert, krm_convert(stream, &x, NULL, &wide))                                           \
    X(embedding, krm_embedding(stream, &x, &tokens, &y))                                       \
    X(argmax, krm_argmax(stream, &logits, &tokens, NULL))                                      \
    X(sample, krm_sample(stream, &logits, 1, &one, &counters, &tokens, NULL))

#define DEFINE(name, call)              \
    static krm_status call_##name(void) \
    {                                   \
        return call;                    \
    }
OPS(DEFINE)

static void time_op(const char *name, krm_status (*call)(void))
{
    static const char *before = "{";
    printf("%s\"%s\": [", before, name);
    before = ",\n";
    must(call());
    for (int round = 0; round < ROUNDS; round++) {
        must(krm_stream_sync(stream));
        uint64_t start = krm_now_ns();
        for (int i = 0; i < CALLS; i++)
            must(call());
        printf("%.0f%s", (double)(krm_now_ns() - start) / CALLS, round + 1 < ROUNDS ? ", " : "]");
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "give the number of tokens");
    must(krm_device_open(0, NULL, &device));
    must(krm_stream_create(device, NULL, &stream));
    make_tensors(strtol(argv[1], NULL, 10));
#define TIME(name, call) time_op(#name, call_##name);
    OPS(TIME)
    puts("}");
    krm_device_close(device);
    return 0;
}
