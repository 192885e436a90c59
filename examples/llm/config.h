/* What a Hugging Face folder's config.json says of a Llama-family model. */
#pragma once

#include <jansson.h>

#include "support.h"

#define MAX_HEAD_SIZE 256

typedef struct config {
    int64_t layers, hidden, intermediate, vocabulary, max_positions;
    int64_t heads, key_heads, head_size;
    int32_t window;      /* 0 is none */
    json_t *layer_types; /* which may exempt some layers from the window */
    float norm_epsilon;
    float frequencies[MAX_HEAD_SIZE / 2]; /* RoPE's */
    bool tied, qkv_bias, output_bias, mlp_bias;
    json_t *end_tokens;
} config;

config read_config(const char *folder);
void free_config(const config *c);
int32_t window_of(const config *c, int64_t layer);
bool ends_text(const config *c, int32_t token);

/* The object in a JSON file; NULL if the file is `optional` and is not there. */
json_t *read_json(const char *folder, const char *name, bool optional);
