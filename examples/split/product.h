/* The product that both programs split: C = A B, with fp16 inputs and an fp32 result. */
#pragma once

#include <kermes/ops.h>

enum { M = 250, N = 96, K = 128 };

/* All three matrices are dense and row-major, so a run of rows is one range of bytes. */
#define A_ROW_BYTES (K * sizeof(_Float16))
#define B_BYTES (sizeof(_Float16) * K * N)
#define C_ROW_BYTES (N * sizeof(float))

typedef struct share {
    int first, rows;
} share;

/* The rows of A and C that fall to one of `count` workers. */
share share_of(int worker, int count);

/* Queues the product of `rows` rows. The stream's device must be able to reach all three. */
krm_status multiply(krm_stream *stream, void *a, void *b, void *c, int rows);

void make_inputs(_Float16 *a, _Float16 *b);

/* Multiplies on the CPU, and prints how many of C's elements differ. */
int count_wrong(const _Float16 *a, const _Float16 *b, const float *c);
