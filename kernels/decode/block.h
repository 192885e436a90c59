/* What a block of decode attention works on. The build sets CACHE, a cache_type, and HEAD_SIZE,
 * the largest that the kernel takes. */
#pragma once

#include "kernels/decode/piece.h"

constexpr bool FP8 = CACHE >= CACHE_E4M3;
constexpr krm_fp8_format FORMAT = CACHE == CACHE_E4M3_FNUZ ? KRM_FP8_E4M3_FNUZ : KRM_FP8_E4M3;
/* What the matrix unit multiplies. fp8 widens more cheaply to fp16 than to bf16. */
constexpr krm_element MULTIPLIED = CACHE == CACHE_BF16 ? KRM_ELEMENT_BF16 : KRM_ELEMENT_F16;
constexpr uint32_t QUERY_BYTES = DECODE_QUERY_BYTES(HEAD_SIZE);

typedef KRM_VECTOR(float, 4) four_floats;

/* A row's softmax over some of its context. */
typedef struct partial_row {
    four_floats output[HEAD_SIZE / 4]; /* the weighted sum of the values */
    float max, sum;                    /* of the scores, and of the weights relative to that */
} partial_row;
static_assert(sizeof(partial_row) == DECODE_PARTIAL_BYTES(HEAD_SIZE));

/* The largest score before any key is seen. A hidden key's weight relative to it is 0, not NaN. */
constexpr float NO_SCORE = -__FLT_MAX__;

typedef struct query_row {
    uint32_t pairs[HEAD_SIZE / 2];
    int32_t exponent; /* if it was converted to fp16, the power of two that was taken out */
    uint32_t merges;  /* of the first row: whether this block goes on to merge its group */
} __attribute__((aligned(16))) query_row;
static_assert(sizeof(query_row) == QUERY_BYTES);

/* block_rows of these, and then as many partial rows for each slice. */
KRM_DYNAMIC_SHARED query_row queries[];

typedef struct block {
    const decode_arguments *arguments;
    piece piece;
    attention_range tiles;
    uint32_t head; /* of the cache */
    uint32_t first_row, rows, threads;
    bool bf16; /* the type of Q and O */
} block;

KRM_DEVICE block place_block(const decode_arguments *arguments, piece mine)
{
    uint32_t first_row = krm_block_index(1) * arguments->block_rows.value;
    uint32_t all_rows = arguments->group * arguments->tokens.count.value;
    return (block){
        .arguments = arguments,
        .piece = mine,
        .tiles = tiles_of(arguments, mine),
        .head = krm_block_index(0),
        .first_row = first_row,
        .rows = krm_min(all_rows - first_row, arguments->block_rows.value),
        .threads = arguments->sharers.value * arguments->slices * KRM_WAVE,
        .bf16 = FP8 ? arguments->tokens.bf16 : CACHE == CACHE_BF16,
    };
}

typedef struct row_place {
    uint32_t head, token;
} row_place;

KRM_DEVICE row_place place_row(const block *b, uint32_t row)
{
    divisor count = b->arguments->tokens.count;
    uint32_t head = quotient(b->first_row + row, count);
    return (row_place){b->head * b->arguments->group + head,
                       b->first_row + row - head * count.value};
}

KRM_DEVICE KRM_LDS partial_row *shared_partial(const block *b, uint32_t slice, uint32_t row)
{
    uint32_t rows = b->arguments->block_rows.value;
    return (KRM_LDS partial_row *)(queries + rows) + slice * rows + row;
}
