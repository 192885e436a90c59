/* What the tiled GEMM kernels and the host code that launches them agree on. */
#pragma once

#include "kernels/gemm/operands.h"

/* A block makes one tile of C, and walks along K this many bytes at a time. In wave64 the smallest
 * tile goes twice as deep, which gives it a wave for each SIMD. */
#define GEMM_DEPTH_BYTES(tile_n, wave_size) ((tile_n) == 64 && (wave_size) == 64 ? 256 : 128)
#define GEMM_THREADS(tile_n, wave_size) ((tile_n) * GEMM_DEPTH_BYTES(tile_n, wave_size) / 64)
#define GEMM_REDUCE_THREADS 256
#define GEMM_REDUCE_ELEMENTS (8 * GEMM_REDUCE_THREADS)

/* The first `whole` tiles have a block each. Each other has `parts` blocks, which leave their sums
 * in `partials` for a second kernel to add up in order. */
typedef struct gemm_tiling {
    uint32_t rows, columns; /* of tiles */
    uint32_t band_shift;    /* blocks walk down 2^band_shift rows before they move across */
    uint32_t whole, parts;
    uint32_t batch_width; /* the length of the inner batch axis */
    float *partials;      /* [batch][tile - whole][part][row][column] */
} gemm_tiling;

/* Which operands are contiguous along their rows, and not along K. */
enum { GEMM_B_ALONG_ROWS = 1, GEMM_A_ALONG_ROWS = 2 };

/* How sums reach C. The first two are for a C that has no epilogue, and contiguous rows of a
 * multiple of eight elements. */
typedef enum gemm_output {
    GEMM_NARROWED, /* it also has the inputs' 16-bit type, and a stride that buffer stores take */
    GEMM_STORED,
    GEMM_FINISHED,
} gemm_output;

typedef struct gemm_arguments {
    gemm_matrix a, b;
    gemm_tiling tiling;
    uint32_t k, part_k;
    uint32_t die_shift; /* consecutive blocks go to 2^die_shift dies in turn */
    uint32_t orders;
    gemm_output output;
    uint32_t loaded_k; /* what 128-bit loads take of K; the rest is read an element at a time */
    gemm_epilogue epilogue;
} gemm_arguments;

typedef struct gemm_reduce_arguments {
    gemm_tiling tiling;
    uint32_t m_shift, n_shift; /* a tile's sides are 2 to these */
    uint32_t integers;
    gemm_epilogue epilogue;
} gemm_reduce_arguments;
