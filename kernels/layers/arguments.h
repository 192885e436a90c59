/* What the layer kernels and the host code that launches them agree on.
 *
 * Each row is cut into pieces, and a group of threads takes one piece. In a pass, each of its
 * threads holds a tile: a few runs of consecutive elements, between those of its neighbours. */
#pragma once

#include <stdbool.h>

#include "kernels/gemm/operands.h"

#define LAYER_RUN 8
#define LAYER_RUNS 4
#define LAYER_TILE (LAYER_RUNS * LAYER_RUN)
#define LAYER_MAX_THREADS 1024

/* The threads that the sampler puts on a piece, with one run each. */
#define SAMPLE_GROUP 32

/* The threads along each side of a block that transposes. */
#define TRANSPOSE_GROUP 16

/* A kernel's inputs lie together, as do its outputs. */
typedef enum layer_role {
    LAYER_X,
    LAYER_OTHER, /* a residual, second operand or scale */
    LAYER_WEIGHT,
    LAYER_BIAS,
    LAYER_Y,
    LAYER_SUM,
    LAYER_ROLES,
    /* These have one element for each row. */
    LAYER_INDICES = LAYER_WEIGHT,
    LAYER_SEEDS = LAYER_WEIGHT,
    LAYER_COUNTERS = LAYER_SUM,
} layer_role;

typedef struct layer_tensor {
    gemm_matrix matrix;
    krm_dtype type; /* 0 to move bits unchanged */
    uint32_t bytes; /* of an element; 0 if the tensor is absent */
} layer_tensor;

typedef struct layer_cut {
    uint32_t rows, columns;
    uint32_t pieces, piece_columns, passes;
    uint32_t group;      /* a power of two up to a wave, or else the whole block */
    uint32_t groups;     /* in a block */
    uint32_t rows_first; /* neighbouring groups take other rows, and not other pieces */
} layer_cut;

/* Of one piece. */
typedef struct layer_summary {
    uint64_t best; /* the largest is that of the row's argmax */
    float peak;    /* the largest number, and at least -FLT_MAX */
    float mass;    /* the sum of 2^((x - peak) log2_scale) */
} layer_summary;

typedef struct layer_arguments {
    layer_cut cut;
    union {
        struct {
            float epsilon;
            uint32_t centred;
        } norm;
        struct {
            krm_activation activation;
            krm_operator operation;
        } arithmetic;
        uint32_t table_rows;
        struct {
            layer_summary *summaries; /* [batch][batch][row][piece], or NULL */
            uint32_t summary_count;   /* of a row */
            uint32_t inner_batches;
            float log2_scale; /* 0 if only the argmax is wanted */
            float scale;      /* of a softmax, if its logarithm is wanted; otherwise 0 */
            uint32_t top_k;
            float top_p;
            uint32_t shared_seeds;
        } logits;
    };
    uint64_t first_row; /* of this launch, among those of all batches */
    layer_tensor tensors[LAYER_ROLES];
} layer_arguments;

static inline bool is_filtered(const layer_arguments *arguments)
{
    return arguments->logits.top_k < arguments->cut.columns || arguments->logits.top_p < 1;
}
