/* Runs a model on one sequence. */
#pragma once

#include "weights.h"

typedef struct sampling {
    float temperature, top_p;
    uint32_t top_k;
    int32_t seed;
} sampling;

typedef struct transformer {
    krm_stream *stream;
    const config *c;
    const weights *w;
    sampling sampling;
    int64_t capacity; /* of the cache, in tokens */
    size_t workspace_bytes;

    /* The rest is device memory, so that a step needs nothing from the host. */
    int32_t *tokens; /* those being read; the first then becomes the one that was chosen */
    int32_t *length; /* of the sequence, with them */
    int32_t *seed;
    float *frequencies, *logits;
    char *x, *qkv, *attended, *gated; /* a row for each token */
    char *cache;                      /* [layer][K or V][head][token][head size] */
    void *workspace;
} transformer;

transformer new_transformer(krm_stream *stream, const config *c, const weights *w, sampling how,
                            int64_t prompt_length, int64_t total_length);

/* Reads the prompt into the cache, and chooses the token that follows it. */
void prefill(const transformer *t, const int32_t *prompt, int64_t length);

/* Each replay reads the last token that was chosen, and chooses the next. */
krm_graph *record_step(const transformer *t);
