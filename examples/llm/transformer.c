/* The model itself. Each call queues work on the stream and returns. */
#include "transformer.h"

enum { CHUNK = 2048 /* tokens of the prompt that go through at once */, HALF = 2 };

/* The norm before a product and all that follows it are options of krm_gemm, so for one token each
 * of these is one launch, which reads its weights once. */
static void project(const transformer *t, const linear *l, void *in, const krm_tensor *out,
                    krm_gemm_options options)
{
    krm_dtype type = t->w->type;
    /* Strides say that the weight is transposed. */
    krm_tensor weight = {l->weight, type, 2, (int64_t[]){l->inputs, l->outputs},
                         (int64_t[]){1, l->inputs}};
    options.size = sizeof options;
    options.norm_weight = l->norm ? TENSOR(l->norm, type, l->inputs) : NULL;
    options.norm_epsilon = t->c->norm_epsilon;
    options.bias = l->bias ? TENSOR(l->bias, type, l->outputs) : NULL;
    options.workspace = t->workspace;
    options.workspace_bytes = t->workspace_bytes;
    check(krm_gemm(t->stream, TENSOR(in, type, out->shape[0], l->inputs), &weight, out, &options));
}

/* Attention takes [batch, heads, tokens, head size]. This views `heads` heads, from `first` on, in
 * rows that each hold `in_row` heads of one token. */
#define HEADS(rows, first, heads, in_row)                                                       \
    (&(krm_tensor){(rows) + (first) * size * HALF, type, 4, (int64_t[]){1, heads, count, size}, \
                   (int64_t[]){0, size, (in_row) * size, 1}})

/* `seen` is the sequence's length while the prompt is read, and 0 when only the GPU knows it. */
static void attend(const transformer *t, int64_t index, int64_t count, int64_t seen)
{
    const config *c = t->c;
    krm_dtype type = t->w->type;
    int64_t size = c->head_size, all = c->heads + 2 * c->key_heads;
    const krm_tensor *q = HEADS(t->qkv, 0, c->heads, all);
    const krm_tensor *k = HEADS(t->qkv, c->heads, c->key_heads, all);
    const krm_tensor *v = HEADS(t->qkv, c->heads + c->key_heads, c->key_heads, all);
    const krm_tensor *out = HEADS(t->attended, 0, c->heads, c->heads);

    /* With one sequence, the cache is one page. */
    int64_t shape[] = {1, c->key_heads, t->capacity, size};
    int64_t strides[] = {0, t->capacity * size, size, 1}, bytes = c->key_heads * strides[1] * HALF;
    krm_tensor keys = {t->cache + 2 * index * bytes, type, 4, shape, strides};
    krm_tensor values = {t->cache + (2 * index + 1) * bytes, type, 4, shape, strides};
    krm_kv_cache cache = {sizeof cache, &keys, &values, .lengths = TENSOR(t->length, KRM_I32, 1)};
    krm_rope_options rope = {sizeof rope, .frequencies = TENSOR(t->frequencies, KRM_F32, size / 2)};

    if (seen) {
        check(krm_rope_append(t->stream, q, k, v, &cache, &rope));
        shape[2] = seen;
        krm_attention_options options = {sizeof options, .causal = 1,
                                         .window = window_of(c, index)};
        check(krm_attention(t->stream, q, &keys, &values, out, &options));
    } else {
        /* One launch rotates, appends and attends. */
        krm_decode_options options = {sizeof options,
                                      .window = window_of(c, index),
                                      .new_k = k,
                                      .new_v = v,
                                      .rope = &rope,
                                      .workspace = t->workspace,
                                      .workspace_bytes = t->workspace_bytes};
        check(krm_decode_attention(t->stream, q, &cache, out, &options));
    }
}

static void run_layers(const transformer *t, int64_t count, int64_t seen)
{
    const config *c = t->c;
    krm_dtype type = t->w->type;
    const krm_tensor *x = TENSOR(t->x, type, count, c->hidden);
    const krm_gemm_options plain = {0}, add_to_x = {.residual = x};
    const krm_gemm_options swiglu = {.activation = KRM_SILU, .gated = 1};
    check(krm_embedding(t->stream, TENSOR(t->w->embedding, type, c->vocabulary, c->hidden),
                        TENSOR(t->tokens, KRM_I32, count), x));
    for (int64_t i = 0; i < c->layers; i++) {
        const layer *l = &t->w->layers[i];
        project(t, &l->qkv, t->x, TENSOR(t->qkv, type, count, l->qkv.outputs), plain);
        attend(t, i, count, seen);
        project(t, &l->output, t->attended, x, add_to_x);
        project(t, &l->gate_up, t->x, TENSOR(t->gated, type, count, c->intermediate), swiglu);
        project(t, &l->down, t->gated, x, add_to_x);
    }
}

/* The sampler adds 1 to its counter, which is the length, so all is ready for the next step. */
static void choose_after(const transformer *t, int64_t row)
{
    const krm_tensor *logits = TENSOR(t->logits, KRM_F32, 1, t->c->vocabulary);
    project(t, &t->w->head, t->x + row * t->c->hidden * HALF, logits, (krm_gemm_options){0});
    krm_sample_options options = {sizeof options, t->sampling.top_k, t->sampling.top_p,
                                  t->workspace, t->workspace_bytes};
    check(krm_sample(t->stream, logits, t->sampling.temperature, TENSOR(t->seed, KRM_I32, 1),
                     TENSOR(t->length, KRM_I32, 1), TENSOR(t->tokens, KRM_I32, 1), &options));
}

void prefill(const transformer *t, const int32_t *prompt, int64_t length)
{
    int64_t count = 0;
    for (int32_t seen = 0; seen < length;) {
        count = MIN(length - seen, CHUNK);
        check(krm_copy(t->stream, t->tokens, prompt + seen, (size_t)count * sizeof *prompt));
        seen += (int32_t)count;
        check(krm_copy(t->stream, t->length, &seen, sizeof seen));
        run_layers(t, count, seen);
    }
    choose_after(t, count - 1);
}

krm_graph *record_step(const transformer *t)
{
    krm_graph *step;
    check(krm_graph_begin(t->stream));
    run_layers(t, 1, 0);
    choose_after(t, 0);
    check(krm_graph_end(t->stream, &step));
    return step;
}

transformer new_transformer(krm_stream *stream, const config *c, const weights *w, sampling how,
                            int64_t prompt_length, int64_t total_length)
{
    int64_t rows = MIN(prompt_length, CHUNK), capacity = (total_length + 15) / 16 * 16;
    /* Room for a normalised copy of x, and for the partial results of ops that split their work. */
    int64_t workspace_bytes = rows * c->hidden * HALF + (32 << 20);
    transformer t = {
        stream,
        c,
        w,
        how,
        capacity,
        (size_t)workspace_bytes,
        .tokens = allocate_on(stream, rows, sizeof(int32_t)),
        .length = allocate_on(stream, 1, sizeof(int32_t)),
        .seed = allocate_on(stream, 1, sizeof(int32_t)),
        .frequencies = allocate_on(stream, 1, sizeof c->frequencies),
        .logits = allocate_on(stream, c->vocabulary, sizeof(float)),
        .x = allocate_on(stream, rows * c->hidden, HALF),
        .qkv = allocate_on(stream, rows * w->layers->qkv.outputs, HALF),
        .attended = allocate_on(stream, rows * c->heads * c->head_size, HALF),
        .gated = allocate_on(stream, rows * c->intermediate, HALF),
        .cache = allocate_on(stream, c->layers * 2 * c->key_heads * capacity * c->head_size, HALF),
        .workspace = allocate_on(stream, workspace_bytes, 1),
    };
    check(krm_copy(stream, t.seed, &how.seed, sizeof how.seed));
    check(krm_copy(stream, t.frequencies, c->frequencies, sizeof c->frequencies));
    return t;
}
