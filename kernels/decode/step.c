#include "kernels/decode/step.h"

#include <inttypes.h>
#include <math.h>

#include "base/options.h"
#include "base/util.h"
#include "kernels/gemm/chips.h"

enum { PAGES, HEADS, TOKENS, HEAD_SIZE, BATCH = PAGES, LAST = HEAD_SIZE };

decode_tensor krm_decode_tensor(const krm_view *view)
{
    int64_t bytes = krm_dtype_bytes(view->dtype);
    return (decode_tensor){view->empty ? NULL : view->data, view->stride[BATCH] * bytes,
                           view->stride[HEADS] * bytes, view->stride[TOKENS] * bytes};
}

static krm_status check_contiguous(const krm_view *view)
{
    if (!view->empty && view->shape[LAST] > 1 && view->stride[LAST] != 1)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "the last axis of %s has stride %" PRId64 "; make it contiguous",
                        view->name, view->stride[LAST]);
    return KRM_OK;
}

krm_status krm_view_heads(krm_device *device, const char *name, const krm_tensor *tensor,
                          krm_view *out)
{
    KRM_TRY(krm_view_of(device, name, tensor, KRM_MAX_RANK, out));
    return check_contiguous(out);
}

/* `wanted` describes the shape, for a refusal. */
static krm_status view_list(krm_device *device, const char *name, const krm_tensor *tensor,
                            krm_dtype dtype, int rank, const char *wanted, krm_view *out)
{
    KRM_TRY(krm_view_of(device, name, tensor, 1, out));
    if (out->dtype != dtype || out->rank != rank)
        return krm_fail(KRM_ERR_INVALID, "%s is %s of shape %s; make it %s %s", name,
                        krm_dtype_name(out->dtype), krm_shape_of(out).text, krm_dtype_name(dtype),
                        wanted);
    return check_contiguous(out);
}

/* Sets `out` to one of them, for the shape and type that they share. */
static krm_status take_tokens(krm_device *device, const krm_tensor *q, const krm_tensor *k,
                              const krm_tensor *v, decode_step *step, const krm_view **out)
{
    krm_view *views = step->views, *query = &views[STEP_Q], *key = &views[STEP_NEW_K];
    if (q)
        KRM_TRY(krm_view_heads(device, "Q", q, query));
    if (k || v || !q) {
        KRM_TRY(krm_view_heads(device, "the new K", k, key));
        KRM_TRY(krm_view_heads(device, "the new V", v, &views[STEP_NEW_V]));
        KRM_TRY(krm_check_same_shape(&views[STEP_NEW_V], key));
    }
    *out = q ? query : key;
    KRM_TRY(krm_check_half_inputs(k ? &views[STEP_NEW_V] : query, (k ? 2 : 0) + (q != NULL)));
    const int64_t *shape = (*out)->shape;
    for (int axis = 0; k && axis < KRM_MAX_RANK; axis++)
        if (axis != HEADS && key->shape[axis] != shape[axis])
            return krm_fail(KRM_ERR_INVALID,
                            "Q has shape %s and the new K has shape %s; each is [batch, heads, new "
                            "tokens, head size], and only their heads may differ",
                            krm_shape_of(query).text, krm_shape_of(key).text);
    step->tokens = (decode_tokens){.sequences = (uint32_t)shape[BATCH],
                                   .head_size = (uint32_t)shape[HEAD_SIZE],
                                   .count = krm_divisor((uint32_t)shape[TOKENS]),
                                   .bf16 = (*out)->dtype == KRM_BF16,
                                   .q = krm_decode_tensor(query),
                                   .k = krm_decode_tensor(key),
                                   .v = krm_decode_tensor(&views[STEP_NEW_V])};
    return KRM_OK;
}

bool krm_has_fnuz(krm_device *device)
{
    return krm_gemm_chip(krm_device_get_info(device))->e4m3 == KRM_F8_E4M3_FNUZ;
}

static krm_status take_cache_type(krm_device *device, const krm_view *tokens, decode_step *step)
{
    const krm_view *k = &step->views[STEP_CACHE_K], *v = &step->views[STEP_CACHE_V];
    const char *chip = krm_device_get_info(device)->chip;
    if (v->dtype != k->dtype)
        return krm_fail(KRM_ERR_INVALID, "the cache's K is %s and its V is %s; give them one type",
                        krm_dtype_name(k->dtype), krm_dtype_name(v->dtype));
    if (k->dtype == tokens->dtype)
        step->cache.type = k->dtype == KRM_F16 ? CACHE_F16 : CACHE_BF16;
    else if (k->dtype == KRM_F8_E4M3)
        step->cache.type = CACHE_E4M3;
    else if (k->dtype == KRM_F8_E4M3_FNUZ && krm_has_fnuz(device))
        step->cache.type = CACHE_E4M3_FNUZ;
    else
        return krm_fail(
            KRM_ERR_UNSUPPORTED, "the cache is %s, on %s; make it %s like %s, or fp8 E4M3",
            krm_dtype_name(k->dtype), chip, krm_dtype_name(tokens->dtype), tokens->name);
    return KRM_OK;
}

static krm_status check_cache_shape(const krm_view *tokens, const decode_step *step)
{
    const krm_view *k = &step->views[STEP_CACHE_K], *new_k = &step->views[STEP_NEW_K];
    int64_t size = k->shape[HEAD_SIZE], multiple = 16 / krm_dtype_bytes(k->dtype);
    KRM_TRY(krm_check_same_shape(&step->views[STEP_CACHE_V], k));
    if (size != tokens->shape[HEAD_SIZE] || (new_k->name && new_k->shape[HEADS] != k->shape[HEADS]))
        return krm_fail(KRM_ERR_INVALID,
                        "the cache has shape %s, which does not suit %s, of shape %s; make it "
                        "[pages, heads, tokens in a page, head size]",
                        krm_shape_of(k).text, (new_k->name ? new_k : tokens)->name,
                        krm_shape_of(new_k->name ? new_k : tokens).text);
    if (!size || size > ATTENTION_MAX_HEAD_SIZE || size % multiple)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "the head size is %" PRId64 "; for a cache of %s, pad it with zeros to a "
                        "multiple of %" PRId64 ", up to %d",
                        size, krm_dtype_name(k->dtype), multiple, ATTENTION_MAX_HEAD_SIZE);
    return KRM_OK;
}

/* A bound on a tile's loads hides the tokens past its end only if they lie past the others. */
static krm_status take_pages(const krm_view *view, decode_tensor *out)
{
    int64_t size = view->shape[HEAD_SIZE];
    int64_t stride = view->shape[TOKENS] > 1 && !view->empty ? view->stride[TOKENS] : size;
    if (stride < size || stride > KRM_MAX_TILE_STRIDE)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "the tokens of %s have stride %" PRId64
                        "; keep it from the head size to 2^23",
                        view->name, stride);
    *out = krm_decode_tensor(view);
    out->token_stride = stride * krm_dtype_bytes(view->dtype);
    return KRM_OK;
}

static krm_status take_sequences(krm_device *device, const krm_kv_cache *cache, decode_step *step)
{
    krm_view *lengths = &step->views[STEP_LENGTHS], *table = &step->views[STEP_TABLE];
    const int64_t *shape = step->views[STEP_CACHE_K].shape;
    uint32_t batch = step->tokens.sequences;
    KRM_TRY(view_list(device, "lengths", cache->lengths, KRM_I32, 1, "[batch]", lengths));
    if (lengths->shape[LAST] != batch)
        return krm_fail(KRM_ERR_INVALID,
                        "lengths has shape %s; give it one for each of %u sequences",
                        krm_shape_of(lengths).text, batch);
    if (cache->page_table) {
        KRM_TRY(view_list(device, "the page table", cache->page_table, KRM_I32, 2,
                          "[batch, pages of a sequence]", table));
        if (table->shape[LAST - 1] != batch)
            return krm_fail(KRM_ERR_INVALID,
                            "the page table has shape %s; give it a row for each of %u sequences",
                            krm_shape_of(table).text, batch);
    } else if (shape[PAGES] < batch) {
        return krm_fail(KRM_ERR_INVALID,
                        "the cache has %" PRId64 " pages for %u sequences; give it one for each, "
                        "or a page table",
                        shape[PAGES], batch);
    }
    int64_t capacity = (cache->page_table ? table->shape[LAST] : 1) * shape[TOKENS];
    step->cache.lengths = lengths->data;
    step->cache.table = table->empty ? NULL : table->data;
    step->cache.table_stride = table->stride[LAST - 1];
    step->cache.pages = (uint32_t)shape[PAGES];
    step->cache.capacity = (uint32_t)KRM_MIN(capacity, INT32_MAX);
    step->cache.page_tokens = krm_divisor((uint32_t)shape[TOKENS]);
    return KRM_OK;
}

static krm_status take_scales(krm_device *device, const char *name, const krm_tensor *scales,
                              const krm_view *pages, krm_view *view, decode_scales *out)
{
    if (!scales)
        return KRM_OK;
    if (krm_dtype_bytes(pages->dtype) != 1)
        return krm_fail(KRM_ERR_INVALID, "%s is set for a cache of %s; leave it NULL but for fp8",
                        name, krm_dtype_name(pages->dtype));
    KRM_TRY(view_list(device, name, scales, KRM_F32, 1, "[heads] or [1]", view));
    if (view->shape[LAST] != 1 && view->shape[LAST] != pages->shape[HEADS])
        return krm_fail(KRM_ERR_INVALID,
                        "%s has shape %s; give it one value, or one for each of %" PRId64 " heads",
                        name, krm_shape_of(view).text, pages->shape[HEADS]);
    *out = (decode_scales){view->data, (uint32_t)view->stride[LAST]};
    return KRM_OK;
}

static krm_status take_cache(krm_device *device, const krm_kv_cache *given, const krm_view *tokens,
                             decode_step *step)
{
    krm_view *views = step->views, *k = &views[STEP_CACHE_K], *v = &views[STEP_CACHE_V];
    krm_kv_cache cache;
    if (!given)
        return krm_fail(KRM_ERR_INVALID, "the cache is NULL; pass a krm_kv_cache");
    KRM_TRY(KRM_READ_OPTIONS(krm_kv_cache, given, &cache));
    KRM_TRY(krm_view_heads(device, "the cache's K", cache.k, k));
    KRM_TRY(krm_view_heads(device, "the cache's V", cache.v, v));
    KRM_TRY(take_cache_type(device, tokens, step));
    KRM_TRY(check_cache_shape(tokens, step));
    KRM_TRY(take_pages(k, &step->cache.k));
    KRM_TRY(take_pages(v, &step->cache.v));
    KRM_TRY(take_sequences(device, &cache, step));
    KRM_TRY(take_scales(device, "k_scale", cache.k_scale, k, &views[STEP_K_SCALE],
                        &step->cache.k_scales));
    return take_scales(device, "v_scale", cache.v_scale, v, &views[STEP_V_SCALE],
                       &step->cache.v_scales);
}

static krm_status take_rope(krm_device *device, const krm_rope_options *given, decode_step *step)
{
    krm_view *view = &step->views[STEP_FREQUENCIES];
    krm_rope_options rope;
    KRM_TRY(KRM_READ_OPTIONS(krm_rope_options, given, &rope));
    if (!isfinite(rope.scale))
        return krm_fail(KRM_ERR_INVALID, "the rotation's scale is %g; make it finite", rope.scale);
    if (!rope.frequencies)
        return KRM_OK;
    KRM_TRY(view_list(device, "frequencies", rope.frequencies, KRM_F32, 1, "[pairs]", view));
    uint32_t pairs = (uint32_t)view->shape[LAST];
    if (pairs % ROPE_NARROW || pairs > step->tokens.head_size / 2)
        return krm_fail(KRM_ERR_INVALID,
                        "there are %u frequencies; give an even number, up to half the head size "
                        "of %u",
                        pairs, step->tokens.head_size);
    step->tokens.frequencies = view->empty ? NULL : view->data;
    step->tokens.pairs = pairs;
    step->tokens.interleaved = rope.interleaved != 0;
    step->tokens.rope_scale = rope.scale ? rope.scale : 1;
    return KRM_OK;
}

krm_status krm_describe_step(krm_device *device, const krm_tensor *q, const krm_tensor *k,
                             const krm_tensor *v, const krm_kv_cache *cache,
                             const krm_rope_options *rope, decode_step *out)
{
    *out = (decode_step){0};
    for (int i = 0; i < STEP_VIEWS; i++)
        out->views[i].empty = true;
    const krm_view *tokens;
    KRM_TRY(take_tokens(device, q, k, v, out, &tokens));
    KRM_TRY(take_cache(device, cache, tokens, out));
    return take_rope(device, rope, out);
}

krm_status krm_check_step_outputs(const decode_step *step)
{
    for (int i = 0; i < STEP_VIEWS; i++) {
        if (!(step->written >> i & 1))
            continue;
        KRM_TRY(krm_check_output(&step->views[i], step->views, i));
        KRM_TRY(krm_check_output(&step->views[i], step->views + i + 1, STEP_VIEWS - 1 - i));
    }
    return KRM_OK;
}

uint32_t krm_step_spans(const decode_step *step, krm_span out[STEP_VIEWS])
{
    uint32_t count = 0;
    for (int i = 0; i < STEP_VIEWS; i++)
        if (!step->views[i].empty)
            out[count++] =
                krm_span_of(&step->views[i], KRM_READ | (step->written >> i & 1 ? KRM_WRITE : 0));
    return count;
}
