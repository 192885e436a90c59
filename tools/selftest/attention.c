/* The rungs that check attention against the host. Two query heads share one of keys. */
#include <math.h>

#include "tools/selftest/operand.h"

enum { HEADS = 2, HEAD = 64, MOST_KEYS = 700 };

/* Several units of fp16 for results that are under 1, and far under what a wrong lane would do. */
#define TOLERANCE 4e-3

typedef struct problem {
    operand *q, *k, *v, *o, *d_o, *dq, *dk, *dv;
} problem;

static double dot(const float *a, const float *b)
{
    double sum = 0;
    for (int i = 0; i < HEAD; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void add_scaled(float *to, double factor, const float *from)
{
    for (int i = 0; i < HEAD; i++)
        to[i] += (float)(factor * from[i]);
}

static void solve_row(const problem *p, size_t row, size_t keys)
{
    const float *q = p->q->values + row, *d_o = p->d_o->values + row;
    double weights[MOST_KEYS], sum = 0, scale = 1 / sqrt(HEAD);
    for (size_t j = 0; j < keys; j++)
        sum += weights[j] = exp(scale * dot(q, p->k->values + j * HEAD));
    for (size_t j = 0; j < keys; j++)
        add_scaled(p->o->values + row, weights[j] /= sum, p->v->values + j * HEAD);
    for (size_t j = 0; j < keys; j++) {
        double d_score =
            scale * weights[j] * (dot(d_o, p->v->values + j * HEAD) - dot(d_o, p->o->values + row));
        add_scaled(p->dq->values + row, d_score, p->k->values + j * HEAD);
        add_scaled(p->dk->values + j * HEAD, d_score, q);
        add_scaled(p->dv->values + j * HEAD, weights[j], d_o);
    }
}

/* With a causal mask, and its results on the host. */
static problem solved(int64_t queries, int64_t keys)
{
    const int64_t asking[] = {1, HEADS, queries, HEAD}, asked[] = {1, 1, keys, HEAD};
    problem p;
    p.q = input(KRM_F16, 4, asking), p.d_o = input(KRM_F16, 4, asking);
    p.k = input(KRM_F16, 4, asked), p.v = input(KRM_F16, 4, asked);
    p.o = output(KRM_F16, 4, asking), p.dq = output(KRM_F16, 4, asking);
    p.dk = output(KRM_F16, 4, asked), p.dv = output(KRM_F16, 4, asked);
    for (int64_t row = 0; row < HEADS * queries; row++)
        solve_row(&p, (size_t)row * HEAD, (size_t)(keys - queries + row % queries + 1));
    return p;
}

/* The second has its keys split among blocks. */
void climb_attention(void)
{
    const problem problems[] = {solved(150, 150), solved(5, MOST_KEYS)};
    krm_attention_options causal = {sizeof causal, .causal = 1};
    for (const problem *p = problems; p < problems + KRM_COUNT(problems); p++) {
        must(krm_attention(stream, &p->q->gpu, &p->k->gpu, &p->v->gpu, &p->o->gpu, &causal));
        expect("attention", p->o, TOLERANCE);
    }
}

void climb_backward(void)
{
    problem p = solved(70, 90);
    krm_attention_options causal = {sizeof causal, .causal = 1,
                                    .log_sum_exp = &output(KRM_F32, SHAPE(1, HEADS, 70))->gpu};
    must(krm_attention(stream, &p.q->gpu, &p.k->gpu, &p.v->gpu, &p.o->gpu, &causal));
    for (krm_backward_method method = KRM_BACKWARD_RECOMPUTE; method <= KRM_BACKWARD_STORE;
         method++) {
        krm_attention_gradients gradients = {sizeof gradients, &p.d_o->gpu, &p.dq->gpu,
                                             &p.dk->gpu,       &p.dv->gpu,  .method = method};
        for (operand **each = (operand *[]){p.dq, p.dk, p.dv, NULL}; *each; each++)
            must(krm_fill(stream, (*each)->gpu.data, UINT32_MAX, 2 * (*each)->count));
        must(krm_attention_backward(stream, &p.q->gpu, &p.k->gpu, &p.v->gpu, &p.o->gpu, &causal,
                                    &gradients));
        expect("dQ", p.dq, TOLERANCE);
        expect("dK", p.dk, TOLERANCE);
        expect("dV", p.dv, TOLERANCE);
    }
}

void climb_decode(void)
{
    problem p = solved(2, MOST_KEYS);
    operand *keys = output(KRM_F16, 4, p.k->shape), *values = output(KRM_F16, 4, p.k->shape);
    operand *length = output(KRM_I32, SHAPE(1));
    length->values[0] = MOST_KEYS;
    upload(length);
    krm_kv_cache cache = {sizeof cache, .k = &keys->gpu, &values->gpu, &length->gpu};
    must(krm_rope_append(stream, NULL, &p.k->gpu, &p.v->gpu, &cache, NULL));
    must(krm_decode_attention(stream, &p.q->gpu, &cache, &p.o->gpu, NULL));
    expect("decoding", p.o, TOLERANCE);
}
