#include "weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "safetensors.h"

#define WHOLE "model.safetensors"
#define INDEX WHOLE ".index.json"

enum { PART_BYTES = 64 << 20, HALF = 2 };

typedef struct shard {
    char *path;
    file mapped;
    safetensors index;
    struct shard *next;
} shard;

typedef struct loader {
    const char *folder;
    json_t *shard_names; /* of each tensor; NULL if there is one file */
    shard *shards;
    krm_stream *stream; /* NULL while the files are only being checked */
    krm_dtype type;
    char prefix[40];
    size_t bytes, total_bytes;
} loader;

static const shard *shard_of(loader *l, const char *tensor)
{
    const char *name =
        l->shard_names ? json_string_value(json_object_get(l->shard_names, tensor)) : WHOLE;
    if (!name || strchr(name, '/'))
        die(INDEX " names no file in its folder for %s; download it again", tensor);
    char *path = path_in(l->folder, name);
    for (const shard *known = l->shards; known; known = known->next) {
        if (!strcmp(known->path, path)) {
            free(path);
            return known;
        }
    }
    shard *opened = allocate(1, sizeof *opened);
    *opened = (shard){.path = path, .mapped = map_file(path), .next = l->shards};
    if (!safetensors_parse(opened->mapped.data, opened->mapped.size, &opened->index))
        die("cannot read %s: %s; download it again", path, opened->index.error);
    return l->shards = opened;
}

static bool has_tensor(loader *l, const char *name)
{
    if (l->shard_names)
        return json_object_get(l->shard_names, name);
    return safetensors_find(&shard_of(l, name)->index, name);
}

static krm_dtype type_of(const safetensor *tensor)
{
    static const char *const names[] = {[KRM_F16] = "F16", [KRM_BF16] = "BF16", [KRM_F32] = "F32"};
    for (krm_dtype type = KRM_F16; type <= KRM_F32; type++)
        if (!strcmp(tensor->type, names[type]))
            return type;
    die("%s is %s, which is not supported; use BF16, F16 or F32 weights", tensor->name,
        tensor->type);
}

/* `columns` is 0 for a vector. */
static const safetensor *find(loader *l, const char *module, const char *part, int64_t rows,
                              int64_t columns)
{
    char name[128];
    snprintf(name, sizeof name, "%s%s.%s", l->prefix, module, part);
    const shard *home = shard_of(l, name);
    const safetensor *tensor = safetensors_find(&home->index, name);
    if (!tensor)
        die("%s lacks %s; check that config.json is this model's", home->path, name);
    if (tensor->rank != (columns ? 2 : 1) || tensor->shape[0] != rows ||
        tensor->shape[1] != columns)
        die("%s in %s does not have the shape that config.json gives it; check that both are one "
            "model's",
            name, home->path);
    return tensor;
}

static void count_progress(loader *l, size_t bytes)
{
    bool terminal = isatty(STDERR_FILENO);
    size_t steps = terminal ? 100 : 10, before = l->bytes * steps / l->total_bytes;
    l->bytes += bytes;
    if (l->bytes * steps / l->total_bytes > before)
        fprintf(stderr, "loading %.2f GB: %zu%%%c", (double)l->total_bytes / 1e9,
                l->bytes * 100 / l->total_bytes,
                terminal && l->bytes < l->total_bytes ? '\r' : '\n');
}

/* Copies a tensor's rows to `to`, `pitch` elements apart. The GPU changes their type if need be. */
static void load(loader *l, const safetensor *tensor, char *to, int64_t pitch)
{
    krm_dtype type = type_of(tensor);
    if (!l->stream) {
        l->total_bytes += tensor->bytes;
        return;
    }
    int64_t rows = tensor->shape[0], columns = tensor->rank == 2 ? tensor->shape[1] : 1;
    size_t row_bytes = tensor->bytes / (size_t)rows;
    for (int64_t row = 0, count; row < rows; row += count) {
        count = MIN(rows - row, (int64_t)(PART_BYTES / row_bytes) + 1);
        size_t bytes = (size_t)count * row_bytes;
        const char *from = tensor->data + (size_t)row * row_bytes;
        krm_tensor part = {to + row * pitch * HALF, l->type, 2, (int64_t[]){count, columns},
                           (int64_t[]){pitch, 1}};
        if (type == l->type && pitch == columns) {
            check(krm_copy(l->stream, part.data, from, bytes));
        } else if (type == l->type && columns > 1) {
            check(krm_copy_2d(l->stream, part.data, (size_t)pitch * HALF, from, row_bytes,
                              row_bytes, (size_t)count));
        } else {
            void *staged;
            check(krm_malloc_async(l->stream, bytes, &staged));
            check(krm_copy(l->stream, staged, from, bytes));
            check(krm_convert(l->stream, TENSOR(staged, type, count, columns), NULL, &part));
            check(krm_free_async(l->stream, staged));
        }
        count_progress(l, bytes);
    }
}

static char *reserve(const loader *l, int64_t elements)
{
    return l->stream ? allocate_on(l->stream, elements, HALF) : NULL;
}

static void *load_norm(loader *l, const char *module, int64_t length)
{
    char *norm = reserve(l, length);
    load(l, find(l, module, "weight", length, 0), norm, 1);
    return norm;
}

static linear new_linear(loader *l, const char *norm, int64_t outputs, int64_t inputs, bool biased)
{
    return (linear){outputs, inputs, reserve(l, outputs * inputs),
                    norm ? load_norm(l, norm, inputs) : NULL, biased ? reserve(l, outputs) : NULL};
}

/* Loads a module as `count` of the outputs, from `first` on and `step` apart. */
static void load_outputs(loader *l, const char *module, bool biased, const linear *to,
                         int64_t first, int64_t count, int64_t step)
{
    int64_t offset = l->stream ? first * HALF : 0;
    load(l, find(l, module, "weight", count, to->inputs), (char *)to->weight + offset * to->inputs,
         step * to->inputs);
    if (biased)
        load(l, find(l, module, "bias", count, 0), (char *)to->bias + offset, step);
}

static layer load_layer(loader *l, const config *c)
{
    int64_t q = c->heads * c->head_size, k = c->key_heads * c->head_size, wide = c->intermediate;
    layer y;
    y.qkv = new_linear(l, "input_layernorm", q + 2 * k, c->hidden, c->qkv_bias);
    load_outputs(l, "self_attn.q_proj", c->qkv_bias, &y.qkv, 0, q, 1);
    load_outputs(l, "self_attn.k_proj", c->qkv_bias, &y.qkv, q, k, 1);
    load_outputs(l, "self_attn.v_proj", c->qkv_bias, &y.qkv, q + k, k, 1);
    y.output = new_linear(l, NULL, c->hidden, q, c->output_bias);
    load_outputs(l, "self_attn.o_proj", c->output_bias, &y.output, 0, c->hidden, 1);
    y.gate_up = new_linear(l, "post_attention_layernorm", 2 * wide, c->hidden, c->mlp_bias);
    load_outputs(l, "mlp.gate_proj", c->mlp_bias, &y.gate_up, 0, wide, 2);
    load_outputs(l, "mlp.up_proj", c->mlp_bias, &y.gate_up, 1, wide, 2);
    y.down = new_linear(l, NULL, c->hidden, wide, c->mlp_bias);
    load_outputs(l, "mlp.down_proj", c->mlp_bias, &y.down, 0, c->hidden, 1);
    return y;
}

static void load_all(loader *l, const config *c, weights *w)
{
    /* Tied weights are saved under either name. Files that have both were perhaps trained apart,
     * so as in transformers, each is then used. */
    bool has_head = has_tensor(l, "lm_head.weight");
    bool tied = c->tied && has_head != has_tensor(l, "model.embed_tokens.weight");
    const safetensor *table = find(l, tied && has_head ? "lm_head" : "model.embed_tokens", "weight",
                                   c->vocabulary, c->hidden);
    if (!l->type)
        l->type = type_of(table) == KRM_F16 ? KRM_F16 : KRM_BF16;
    w->type = l->type;
    w->embedding = reserve(l, c->vocabulary * c->hidden);
    load(l, table, w->embedding, c->hidden);
    for (int64_t i = 0; i < c->layers; i++) {
        snprintf(l->prefix, sizeof l->prefix, "model.layers.%ld.", i);
        w->layers[i] = load_layer(l, c);
    }
    l->prefix[0] = 0;
    w->head = (linear){c->vocabulary, c->hidden, w->embedding,
                       load_norm(l, "model.norm", c->hidden), NULL};
    if (!tied) {
        w->head.weight = reserve(l, c->vocabulary * c->hidden);
        load_outputs(l, "lm_head", false, &w->head, 0, c->vocabulary, 1);
    }
}

weights load_weights(krm_stream *stream, const char *folder, const config *c, krm_dtype type)
{
    /* Saving a model again may leave its old index behind, so transformers looks there second. */
    bool whole = has_file(folder, WHOLE);
    if (!whole && !has_file(folder, INDEX))
        die("%s has neither " WHOLE " nor " INDEX "; download or convert the model as safetensors",
            folder);
    json_t *index = whole ? NULL : read_json(folder, INDEX, false);
    if (index && !json_object_get(index, "weight_map"))
        die("%s/" INDEX " has no weight_map; download it again", folder);
    loader l = {
        .folder = folder, .shard_names = json_object_get(index, "weight_map"), .type = type};
    weights w = {.layers = allocate(c->layers, sizeof(layer))};
    /* A dry run finds any fault before the long part, and how much there is to load. */
    load_all(&l, c, &w);
    l.stream = stream;
    load_all(&l, c, &w);
    for (shard *at = l.shards, *next; at; at = next) {
        next = at->next;
        safetensors_free(&at->index);
        unmap_file(at->mapped);
        free(at->path);
        free(at);
    }
    json_decref(index);
    return w;
}
