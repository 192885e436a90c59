/* One step of generation, run as two launches and as one, and checked against double precision. */
#pragma once

#include "tests/ops/operand.h"

typedef struct decode_case {
    int64_t batch, key_heads, group, tokens, size;
    krm_dtype type, cache_type;
    int64_t page_tokens, table_pages; /* with no pages in the table, there is none */
    const int32_t *lengths;
    bool bad_pages; /* some entries of the table are outside the cache */
    bool scaled, log_sum_exp;
    int64_t pairs;
    bool interleaved;
    float rope_scale, scale, soft_cap;
    int32_t window;
    double amplitude;     /* of Q and K */
    bool tokens_outside;  /* of the heads, in memory */
    int64_t padding;      /* after each head */
    double workspace_use; /* how much of the most that it can use is given; 0 for NULL */
} decode_case;

void check_decode(const decode_case *c);
