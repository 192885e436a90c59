/* A step of generation: a caller's cache and new tokens, checked and described for a kernel. */
#pragma once

#include "kernels/attention/problem.h"
#include "kernels/decode/arguments.h"

enum {
    STEP_LENGTHS,
    STEP_TABLE,
    STEP_K_SCALE,
    STEP_V_SCALE,
    STEP_FREQUENCIES,
    STEP_NEW_V,
    STEP_NEW_K,
    STEP_Q,
    STEP_CACHE_K,
    STEP_CACHE_V,
    STEP_O,
    STEP_LOG_SUM_EXP,
    STEP_VIEWS
};

typedef struct decode_step {
    krm_view views[STEP_VIEWS]; /* one that was not given is empty, and has no name */
    uint32_t written;           /* a bit for each view */
    decode_tokens tokens;
    decode_cache cache;
} decode_step;

/* Either `q` may be NULL, or both `k` and `v`. The structures are the caller's own. */
krm_status krm_describe_step(krm_device *device, const krm_tensor *q, const krm_tensor *k,
                             const krm_tensor *v, const krm_kv_cache *cache,
                             const krm_rope_options *rope, decode_step *out);

/* Four axes, of which the last is contiguous. */
krm_status krm_view_heads(krm_device *device, const char *name, const krm_tensor *tensor,
                          krm_view *out);

/* Once `written` is set, refuses outputs that overlap anything else. */
krm_status krm_check_step_outputs(const decode_step *step);

/* Returns how many it listed. */
uint32_t krm_step_spans(const decode_step *step, krm_span out[STEP_VIEWS]);

/* Appends the new keys and values. With `in_place` it also leaves Q and the new K rotated. */
krm_status krm_launch_rope(krm_stream *stream, const decode_step *step, bool in_place);

/* Whether the device takes a cache of KRM_F8_E4M3_FNUZ. */
bool krm_has_fnuz(krm_device *device);

/* Loads every kernel that the device can run. */
krm_status krm_prepare_decode(krm_device *device);

decode_tensor krm_decode_tensor(const krm_view *view);
