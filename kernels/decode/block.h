/* What a block of decode attention works on. The build sets CACHE, a cache_type, and HEAD_SIZE,
 * the largest that the kernel takes. */
#pragma once

#include "kernels/decode/piece.h"

constexpr bool FP8 = CACHE >= CACHE_E4M3;
constexpr krm_fp8_format FORMAT = CACHE == CACHE_E4M3_FNUZ ? KRM_FP8_E4M3_FNUZ : KRM_FP8_E4M3;
/* What the matrix unit multiplies. fp8 widens more cheaply to fp16 than to bf16. */
constexpr krm_element MULTIPLIED = CACHE == CACHE_BF16 ? KRM_ELEMENT_BF16 : KRM_ELEMENT_F16;
constexpr uint32_t COLUMNS = DECODE_COLUMNS(HEAD_SIZE), HALVES = HEAD_SIZE / COLUMNS;

typedef KRM_VECTOR(float, 4) four_floats;

/* A row's softmax over some of its context. */
typedef struct partial_row {
    four_floats output[COLUMNS / 4]; /* the weighted sum of the values */
    float max, sum;                  /* of the scores, and of the weights relative to that */
} partial_row;
static_assert(sizeof(partial_row) == DECODE_PARTIAL_BYTES(HEAD_SIZE));

/* The largest score before any key is seen. A hidden key's weight relative to it is 0, not NaN. */
constexpr float NO_SCORE = -__FLT_MAX__;

typedef struct query_row {
    uint32_t pairs[HEAD_SIZE / 2];
    int32_t exponent; /* if it was converted to fp16, the power of two that was taken out */
    uint32_t merges;  /* of the first row: whether this block goes on to merge its group */
} __attribute__((aligned(16))) query_row;
static_assert(sizeof(query_row) == DECODE_QUERY_BYTES(HEAD_SIZE));

/* block_rows of these, and then as many partial rows for each walker. */
KRM_DYNAMIC_SHARED query_row queries[];

/* Weights are raised by this power of two, which keeps small ones normal in fp16. */
constexpr int LIFT = MULTIPLIED == KRM_ELEMENT_F16 ? 15 : 0;

/* A copy that lasts to the end of the enclosing block. Its fields load together, and only if used.
 */
#define FRESH_ARGUMENTS ((const decode_arguments[]){*(const decode_arguments *)fresh_arguments()})

KRM_DEVICE uint32_t first_column(void)
{
    return krm_block_index(1) % HALVES * COLUMNS;
}

KRM_DEVICE uint32_t first_row(const decode_arguments *arguments)
{
    return krm_block_index(1) / HALVES * arguments->block_rows;
}

KRM_DEVICE uint32_t row_count(const decode_arguments *arguments)
{
    return krm_min(arguments->group * arguments->tokens.count.value - first_row(arguments),
                   arguments->block_rows);
}

/* The type of Q and O. */
KRM_DEVICE bool is_bf16(const decode_arguments *arguments)
{
    return FP8 ? arguments->tokens.bf16 : CACHE == CACHE_BF16;
}

typedef struct row_place {
    uint32_t head, token;
} row_place;

KRM_DEVICE row_place place_row(const decode_arguments *arguments, uint32_t row)
{
    divisor count = arguments->tokens.count;
    uint32_t in_group = first_row(arguments) + row, head = quotient(in_group, count);
    return (row_place){key_head(arguments) * arguments->group + head,
                       in_group - head * count.value};
}

/* What to multiply a widened number from the cache by. */
KRM_DEVICE float cache_scale(const decode_arguments *arguments, decode_scales scales)
{
    return FP8 ? scale_of(scales, key_head(arguments)) * (1 / krm_widening_gain(FORMAT)) : 1;
}

KRM_DEVICE KRM_LDS partial_row *shared_partial(const decode_arguments *arguments, uint32_t walker,
                                               uint32_t row)
{
    return (KRM_LDS partial_row *)(queries + arguments->block_rows) +
           (walker * arguments->block_rows + row);
}

/* Sequences' newest tiles go to their first pieces, so only these can meet a new token. Each such
 * block writes them all, and with the same bits. */
KRM_DEVICE bool may_be_new(const decode_arguments *arguments, uint32_t age)
{
    return arguments->tokens.k.data && age < arguments->tokens.count.value;
}
