/* What every layer op does on the host: check its tensors, arrange their axes, and launch. */
#pragma once

#include "kernels/layers/arguments.h"
#include "kernels/view.h"

enum { LAYER_ROWS = 2, LAYER_COLUMNS = 3 };

/* What an operand must be. */
enum {
    LAYER_PLAIN = 0, /* a float, and present, with the model's shape */
    LAYER_OPTIONAL = 1 << 0,
    LAYER_BROADCASTS = 1 << 1,
    LAYER_PER_ROW = 1 << 2, /* int32, without the last axis */
    LAYER_ANY_TYPE = 1 << 3,
    LAYER_TABLE = 1 << 4, /* any number of rows */
};

typedef struct layer_operand {
    const char *name; /* NULL if the op has no such role */
    const krm_tensor *tensor;
    uint32_t rules;
} layer_operand;

typedef struct layer_call {
    krm_stream *stream;
    krm_device *device;
    uint32_t wave, compute_units;
    bool empty;
    int64_t shape[KRM_MAX_RANK];
    krm_view views[LAYER_ROLES]; /* all zero if absent */
    layer_arguments arguments;
} layer_call;

/* `function` is the op's name, and `model` the operand that has the shape of the work. */
krm_status krm_layer_begin(layer_call *call, const char *function, krm_stream *stream,
                           const layer_operand operands[LAYER_ROLES], layer_role model);

/* Merges what axes it can, and describes the tensors for a kernel. With `keeps_rows`, the last axis
 * stays as it is. */
void krm_layer_arrange(layer_call *call, bool keeps_rows);

static inline uint64_t krm_layer_rows(const layer_call *call)
{
    return (uint64_t)call->shape[0] * (uint64_t)call->shape[1] * (uint64_t)call->shape[LAYER_ROWS];
}

/* Gives each piece of `piece_columns` to `group` threads, or to fewer if the row is short. */
void krm_layer_cut(layer_call *call, uint32_t piece_columns, uint32_t group);

static inline void krm_layer_cut_whole_rows(layer_call *call)
{
    /* If a row takes several passes anyway, two blocks on a CU hide each other's waits. */
    uint32_t columns = (uint32_t)call->shape[LAYER_COLUMNS];
    bool halved =
        columns > LAYER_MAX_THREADS * LAYER_TILE && krm_layer_rows(call) > call->compute_units;
    krm_layer_cut(call, columns, LAYER_MAX_THREADS >> halved);
}

static inline void krm_layer_cut_tiles(layer_call *call, uint32_t group)
{
    krm_layer_cut(call, group * LAYER_TILE, group);
}

/* Of the roles before `end`. Gives their count. */
size_t krm_layer_spans(const layer_call *call, layer_role end, krm_span out[LAYER_ROLES]);

/* Launches `groups` groups for each batch. `extra` is a further span, or NULL. */
krm_status krm_layer_launch_groups(const layer_call *call, const krm_kernel_source *source,
                                   uint64_t groups, layer_role end, const krm_span *extra);

/* A group for each piece, with every tensor. */
static inline krm_status krm_layer_launch(const layer_call *call, const krm_kernel_source *source,
                                          const krm_span *extra)
{
    const layer_cut *cut = &call->arguments.cut;
    return krm_layer_launch_groups(call, source, (uint64_t)cut->rows * cut->pieces, LAYER_ROLES,
                                   extra);
}
