#include "config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LENGTH (1 << 24)
#define MAX_NUMBER 1e15 /* a float holds the product of any two */
#define REQUIRED 0

json_t *read_json(const char *folder, const char *name, bool optional)
{
    char *path = path_in(folder, name);
    json_t *object = NULL;
    if (!optional || has_file(folder, name)) {
        file text = map_file(path);
        size_t mark = text.size >= 3 && !memcmp(text.data, "\xEF\xBB\xBF", 3) ? 3 : 0;
        json_error_t error;
        object = json_loadb(text.data + mark, text.size - mark, 0, &error);
        if (!json_is_object(object))
            die("%s is damaged at line %d: %s; mend it, or download it again", path,
                object ? 1 : error.line, object ? "it is not an object" : error.text);
        unmap_file(text);
    }
    free(path);
    return object;
}

/* A null counts as absent. */
static json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static double number(const json_t *object, const char *key, double otherwise)
{
    const json_t *given = field(object, key);
    double value = given ? json_number_value(given) : otherwise;
    if (!(value >= 1 / MAX_NUMBER && value <= MAX_NUMBER))
        die("config.json needs a number from %g to %g for %s", 1 / MAX_NUMBER, MAX_NUMBER, key);
    return value;
}

static int64_t length(const json_t *object, const char *key, int64_t otherwise)
{
    double value = number(object, key, (double)otherwise);
    if (value > MAX_LENGTH || value != floor(value))
        die("config.json has %g for %s; it needs a whole number up to %d", value, key, MAX_LENGTH);
    return (int64_t)value;
}

static const char *text(const json_t *object, const char *key, const char *otherwise)
{
    const json_t *given = field(object, key);
    const char *value = given ? json_string_value(given) : otherwise;
    if (!value)
        die("config.json needs a string for %s", key);
    return value;
}

static bool flag(const json_t *object, const char *key)
{
    const json_t *given = field(object, key);
    if (given && !json_is_boolean(given))
        die("config.json needs true or false for %s", key);
    return json_is_true(given);
}

/* Llama 3 slows the pairs that made few turns in its first context, and blends those between. */
static double llama3_frequency(const json_t *rope, double frequency)
{
    double turns =
        frequency * number(rope, "original_max_position_embeddings", REQUIRED) / (2 * M_PI);
    double low = number(rope, "low_freq_factor", REQUIRED);
    double high = number(rope, "high_freq_factor", REQUIRED);
    double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    return frequency * (kept + (1 - kept) / number(rope, "factor", REQUIRED));
}

static void read_rope(const json_t *json, config *c)
{
    /* transformers 5 writes the second of these, with the base inside it. */
    const json_t *rope = field(
        json, json_object_size(field(json, "rope_scaling")) ? "rope_scaling" : "rope_parameters");
    const char *kind = text(rope, "rope_type", text(rope, "type", "default"));
    double base = number(rope, "rope_theta", number(json, "rope_theta", 10000));
    if (number(rope, "partial_rotary_factor", number(json, "partial_rotary_factor", 1)) != 1)
        die("partial_rotary_factor is not supported; use a model that turns whole heads");
    for (int64_t pair = 0; pair < c->head_size / 2; pair++) {
        double frequency = pow(base, -2.0 * (double)pair / (double)c->head_size);
        if (!strcmp(kind, "llama3"))
            frequency = llama3_frequency(rope, frequency);
        else if (!strcmp(kind, "linear"))
            frequency /= number(rope, "factor", REQUIRED);
        else if (strcmp(kind, "default") != 0)
            die("RoPE of type \"%s\" is not supported; use a model with default, linear or llama3",
                kind);
        c->frequencies[pair] = (float)frequency;
    }
}

static void read_family(const json_t *json, config *c)
{
    const char *family = text(json, "model_type", NULL);
    if (!strcmp(family, "llama")) {
        c->qkv_bias = c->output_bias = flag(json, "attention_bias");
        c->mlp_bias = flag(json, "mlp_bias");
    } else if (!strcmp(family, "mistral")) {
        if (!json_is_null(json_object_get(json, "sliding_window")))
            c->window = (int32_t)length(json, "sliding_window", 4096);
        c->layer_types = json_incref(field(json, "layer_types"));
    } else if (!strcmp(family, "qwen2")) {
        c->qkv_bias = true;
        if (flag(json, "use_sliding_window"))
            die("Qwen2's use_sliding_window is not supported; use a model without it");
    } else {
        die("models of type \"%s\" are not supported; use llama, mistral or qwen2", family);
    }
    const char *activation = text(json, "hidden_act", "silu");
    if (strcmp(activation, "silu") != 0)
        die("the activation \"%s\" is not supported; use a model with silu", activation);
    if (field(json, "quantization_config"))
        die("quantization_config is not supported; use the model's bf16, fp16 or fp32 weights");
}

config read_config(const char *folder)
{
    json_t *json = read_json(folder, "config.json", false);
    config c = {0};
    read_family(json, &c);
    c.layers = length(json, "num_hidden_layers", REQUIRED);
    c.hidden = length(json, "hidden_size", REQUIRED);
    c.intermediate = length(json, "intermediate_size", REQUIRED);
    c.vocabulary = length(json, "vocab_size", REQUIRED);
    c.max_positions = length(json, "max_position_embeddings", 2048);
    c.heads = length(json, "num_attention_heads", REQUIRED);
    c.key_heads = length(json, "num_key_value_heads", c.heads);
    c.head_size = length(json, "head_dim", c.hidden / c.heads);
    c.norm_epsilon = (float)number(json, "rms_norm_eps", 1e-6);
    c.tied = flag(json, "tie_word_embeddings");
    if (c.heads % c.key_heads)
        die("config.json is damaged: num_key_value_heads must divide num_attention_heads");
    if (c.head_size % 8 || c.head_size > MAX_HEAD_SIZE)
        die("a head size of %ld is not supported; it must be a multiple of 8, up to %d",
            c.head_size, MAX_HEAD_SIZE);
    read_rope(json, &c);

    json_t *generation = read_json(folder, "generation_config.json", true);
    json_t *end = field(field(generation, "eos_token_id") ? generation : json, "eos_token_id");
    c.end_tokens = json_is_integer(end) ? json_pack("[O]", end) : json_incref(end);
    json_decref(generation);
    json_decref(json);
    return c;
}

void free_config(const config *c)
{
    json_decref(c->layer_types);
    json_decref(c->end_tokens);
}

int32_t window_of(const config *c, int64_t layer)
{
    const char *type = json_string_value(json_array_get(c->layer_types, (size_t)layer));
    return type && !strcmp(type, "full_attention") ? 0 : c->window;
}

bool ends_text(const config *c, int32_t token)
{
    for (size_t i = 0; i < json_array_size(c->end_tokens); i++)
        if (json_integer_value(json_array_get(c->end_tokens, i)) == token)
            return true;
    return false;
}
