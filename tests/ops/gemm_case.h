/* Runs one GEMM on seeded operands between guard pages, and compares it with the reference. */
#pragma once

#include "tests/ops/operand.h"

#define COLUMN_MAJOR ((layout){{2, 3, 1, 0}, 1, 0})
#define MATRIX(data, type, rows, columns) \
    (&(krm_tensor){data, type, 2, (int64_t[]){rows, columns}, NULL})
#define ANY_CONFIG "?"

typedef struct gemm_case {
    int64_t batch[2], m, n, k; /* N is C's, so a gate doubles B's */
    krm_dtype input, output;
    layout layouts[3];
    bool shared_b;          /* broadcast over the batches */
    bool fused;             /* with a random epilogue */
    bool usual_terms;       /* those of that epilogue are shaped and laid out as in a model */
    bool normalised;        /* with a random RMS norm of A */
    const char *config;     /* NULL for the default, or ANY_CONFIG for a random one */
    krm_dtype quantised[2]; /* the format of A or of B, in place of `input` */
} gemm_case;

void check_gemm(gemm_case p);

layout random_layout(void);
bool on_cdna(void);

/* Those that the chip multiplies; gives their number. */
size_t input_types(krm_dtype out[6]);
