/* Attention in one pass, with an online softmax. The build sets ELEMENT and HEAD_SIZE.
 *
 * A lane's own row is a query in both products. So its scores, their maximum and sum, and its
 * outputs all stay in its registers, and the weights go into the second product without LDS. */
#include "kernels/attention/attention_kernel.h"
#include <kermes/tile.h>

constexpr uint32_t QUERIES = ATTENTION_QUERIES(KRM_WAVE);
constexpr uint32_t TILE_KEYS = ATTENTION_TILE_ELEMENTS / HEAD_SIZE;
constexpr uint32_t KEY_FRAGMENTS = TILE_KEYS / 16;
constexpr uint32_t HEAD_FRAGMENTS = HEAD_SIZE / 16;
constexpr float HIDDEN = -__builtin_inff();
/* Where small weights would be flushed, all are raised by this power of two. It cancels in the
 * division by their sum. Adding minus zero compiles to nothing. */
constexpr float LIFT = KRM_FLUSHES_SUBNORMALS && ELEMENT == KRM_ELEMENT_F16 ? 15.0f : -0.0f;

KRM_SHARED krm_chunk key_chunks[KRM_TILE_CHUNKS(ELEMENT, TILE_KEYS, HEAD_SIZE)];
KRM_SHARED krm_chunk value_chunks[KRM_TILE_CHUNKS(ELEMENT, HEAD_SIZE, TILE_KEYS)];

/* What a lane knows of one query. */
typedef struct query {
    krm_fragment q[HEAD_FRAGMENTS];
    krm_product scores[KEY_FRAGMENTS];
    krm_product output[HEAD_FRAGMENTS];
    float max; /* of the scores so far */
    float sum; /* of this lane's weights so far */
} query;

KRM_DEVICE krm_tile key_tile(void)
{
    return (krm_tile){key_chunks, ELEMENT, TILE_KEYS, HEAD_SIZE, ATTENTION_THREADS};
}

KRM_DEVICE krm_tile value_tile(void)
{
    return (krm_tile){value_chunks, ELEMENT, HEAD_SIZE, TILE_KEYS, ATTENTION_THREADS};
}

KRM_DEVICE uint16_t *row_of(attention_tensor tensor, uint32_t head, uint32_t row)
{
    return (uint16_t *)tensor.data + krm_block_index(2) * tensor.batch_stride +
           head * tensor.head_stride + row * tensor.row_stride;
}

KRM_DEVICE krm_in_flight load_keys(attention_tensor k, uint32_t head, uint32_t first, uint32_t end)
{
    return krm_tile_load(key_tile(),
                         (krm_source){row_of(k, head, first), (uint32_t)k.row_stride,
                                      KRM_ALONG_DEPTH, krm_min(end - first, TILE_KEYS), HEAD_SIZE},
                         0);
}

KRM_DEVICE krm_in_flight load_values(attention_tensor v, uint32_t head, uint32_t first,
                                     uint32_t end)
{
    return krm_tile_load(value_tile(),
                         (krm_source){row_of(v, head, first), (uint32_t)v.row_stride,
                                      KRM_ALONG_ROWS, HEAD_SIZE, krm_min(end - first, TILE_KEYS)},
                         0);
}

KRM_DEVICE void start_query(query *state, const uint16_t *row)
{
    *state = (query){.max = HIDDEN};
    KRM_UNROLL
    for (uint32_t d = 0; d < HEAD_FRAGMENTS; d++)
        state->q[d] = krm_load_fragment(row + 16 * d);
}

KRM_DEVICE void score(query *state)
{
    krm_reader keys = krm_reader_start(key_tile());
    KRM_UNROLL
    for (uint32_t d = 0; d < HEAD_FRAGMENTS; d++) {
        KRM_UNROLL
        for (uint32_t j = 0; j < KEY_FRAGMENTS; j++)
            state->scores[j] = krm_multiply(ELEMENT, state->q[d], krm_reader_next(&keys),
                                            d ? state->scores[j] : (krm_product)0);
    }
}

/* The query sees the first `visible` keys of this tile. */
KRM_DEVICE void mask(query *state, int32_t visible)
{
    visible -= (int32_t)krm_product_start();
    KRM_UNROLL
    for (int32_t j = 0; j < (int32_t)KEY_FRAGMENTS; j++) {
        KRM_UNROLL
        for (int32_t e = 0; e < KRM_SHARE; e++)
            state->scores[j][e] = 16 * j + e < visible ? state->scores[j][e] : HIDDEN;
    }
}

/* Turns the scores into weights, relative to the largest score so far. */
KRM_DEVICE void weigh(query *state, float log2_scale)
{
    float max = state->max;
    KRM_UNROLL
    for (uint32_t j = 0; j < KEY_FRAGMENTS; j++) {
        KRM_UNROLL
        for (uint32_t e = 0; e < KRM_SHARE; e++)
            max = __builtin_fmaxf(max, state->scores[j][e]);
    }
    max = krm_row_max(max);
    /* With no key seen yet, this gives weights of zero and not NaN. */
    float origin = max == HIDDEN ? 0 : max;
    /* After the first few tiles, a new maximum is rare. */
    if (__builtin_amdgcn_ballot_w64(max != state->max)) {
        float shrink = __builtin_amdgcn_exp2f((state->max - origin) * log2_scale);
        state->sum *= shrink;
        KRM_UNROLL
        for (uint32_t d = 0; d < HEAD_FRAGMENTS; d++)
            state->output[d] *= shrink;
    }
    state->max = max;
    KRM_UNROLL
    for (uint32_t j = 0; j < KEY_FRAGMENTS; j++) {
        KRM_UNROLL
        for (uint32_t e = 0; e < KRM_SHARE; e++) {
            /* Subtract first: one fused multiply-add would leave a residue that overflows for
             * very large scores. */
            float weight =
                __builtin_amdgcn_exp2f((state->scores[j][e] - origin) * log2_scale + LIFT);
            state->scores[j][e] = weight;
            state->sum += weight;
        }
    }
}

KRM_DEVICE void accumulate(query *state)
{
    krm_reader values = krm_reader_start(value_tile());
    KRM_UNROLL
    for (uint32_t j = 0; j < KEY_FRAGMENTS; j++) {
        krm_fragment weights = krm_product_as_fragment(krm_narrow(ELEMENT, state->scores[j]));
        KRM_UNROLL
        for (uint32_t d = 0; d < HEAD_FRAGMENTS; d++)
            state->output[d] =
                krm_multiply(ELEMENT, weights, krm_reader_next(&values), state->output[d]);
    }
}

KRM_DEVICE void finish_query(const query *state, uint16_t *row, bool exists)
{
    float sum = krm_row_sum(state->sum);
    if (!exists)
        return;
    float inverse = sum == 0 ? 0 : 1 / sum;
    KRM_UNROLL
    for (uint32_t d = 0; d < HEAD_FRAGMENTS; d++)
        *(KRM_GLOBAL krm_unaligned_narrowed *)(row + 16 * d + krm_product_start()) =
            krm_narrow(ELEMENT, state->output[d] * inverse);
}

KRM_DEVICE uint32_t keys_seen(attention_arguments arguments, uint32_t row)
{
    int64_t seen = (int64_t)row + arguments.reach + 1;
    return seen < 0 ? 0 : seen < arguments.keys ? (uint32_t)seen : arguments.keys;
}

/* Register halves save packing the weights. LLVM's fault with them needs a 16-bit load, and every
 * load here is of whole words. */
#ifdef __GFX11__
[[gnu::target("real-true16")]]
#endif
KRM_KERNEL(ATTENTION_THREADS) attention(attention_arguments arguments)
{
    /* Under a causal mask the last queries have the most work, so they start first. */
    uint32_t last_query = arguments.queries - 1;
    uint32_t block_start = (last_query / QUERIES - krm_block_index(0)) * QUERIES;
    uint32_t wave_start = block_start + krm_wave_index() * 16;
    uint32_t row = wave_start + krm_own_row();
    uint32_t head = krm_block_index(1), key_head = head / arguments.heads_per_key_head;
    uint32_t end = keys_seen(arguments, block_start + QUERIES - 1);
    uint32_t unmasked_end = keys_seen(arguments, wave_start);

    query state;
    start_query(&state, row_of(arguments.q, head, krm_min(row, last_query)));

    /* Values load behind the first product and the next keys behind the second, so each tile
     * needs one buffer and one barrier. */
    krm_in_flight loaded;
    if (end)
        loaded = load_keys(arguments.k, key_head, 0, end);
    for (uint32_t key = 0; key < end; key += TILE_KEYS) {
        krm_tile_store(key_tile(), KRM_ALONG_DEPTH, 0, loaded);
        loaded = load_values(arguments.v, key_head, key, end);
        krm_barrier_shared();
        score(&state);
        if (key + TILE_KEYS > unmasked_end)
            mask(&state, (int32_t)(keys_seen(arguments, row) - key));
        weigh(&state, arguments.log2_scale);
        krm_tile_store(value_tile(), KRM_ALONG_ROWS, 0, loaded);
        krm_schedule_fence();
        /* The last pass loads one row again, which costs less than a branch around the loads. */
        loaded = load_keys(arguments.k, key_head, krm_min(key + TILE_KEYS, end - 1), end);
        krm_barrier_shared();
        accumulate(&state);
    }

    finish_query(&state, row_of(arguments.o, head, row), row <= last_query);
}
