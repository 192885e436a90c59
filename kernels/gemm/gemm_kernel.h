/* What the tiled GEMM kernels and the host code that launches them agree on. */
#pragma once

#include "kernels/channels.h"
#include "kernels/divisor.h"
#include "kernels/gemm/operands.h"

/* A block makes one tile of C, and walks along K this many bytes at a time. In wave64 the narrowest
 * tiles go twice as deep, which gives them a wave for each SIMD. */
#define GEMM_DEPTH_BYTES(tile_n, wave_size) ((tile_n) == 64 && (wave_size) == 64 ? 256 : 128)
#define GEMM_THREADS(tile_n, wave_size) ((tile_n) * GEMM_DEPTH_BYTES(tile_n, wave_size) / 64)
#define GEMM_REDUCE_THREADS 256
#define GEMM_REDUCE_ELEMENTS (8 * GEMM_REDUCE_THREADS)

/* Blocks walk down a band of tiles before they move across. The first `whole` tiles have a block
 * each. The `split` others have `parts` blocks each, which leave their sums in `partials`. */
typedef struct gemm_tiling {
    divisor band, height, last_height; /* a band's tiles, and its rows of them */
    uint32_t last_band, whole, split;
    divisor parts;
    uint32_t batch_width; /* the length of the inner batch axis */
    float *partials;      /* [batch][split][part], each as partial_offset() says */
} gemm_tiling;

/* Which operands are contiguous along their rows, and not along K. */
enum { GEMM_B_ALONG_ROWS = 1, GEMM_A_ALONG_ROWS = 2 };

/* How sums reach C. The last two need contiguous rows, and a stride that buffer stores take. */
typedef enum gemm_output {
    GEMM_STRIDED,
    GEMM_PACKED,   /* every term is one of gemm_packed_terms */
    GEMM_NARROWED, /* C has the inputs' 16-bit type, and no epilogue */
} gemm_output;

/* Each as its bits of `term_types`. */
typedef struct gemm_packed_terms {
    uint32_t columns; /* scales and a bias that are the same in every row */
    uint32_t row;     /* an fp32 scale that is the same in every column */
    uint32_t matrix;  /* a term that applies last, and is laid out as C must be */
} gemm_packed_terms;

typedef struct gemm_arguments {
    gemm_matrix a, b;
    gemm_tiling tiling;
    uint32_t k, part_k;
    uint32_t die_shift; /* consecutive blocks go to 2^die_shift dies in turn */
    uint32_t orders;
    uint32_t loaded_k;   /* what 128-bit loads take of K; the rest is read an element at a time */
    uint32_t stagger[2]; /* masks of a tile's row and column, that say which channel it starts at */
    gemm_output output;
    gemm_packed_terms packed;
    /* A counter for each split tile, whose last block then adds the parts. That needs a packed C
     * of whole runs. With NULL, a second kernel adds them. */
    uint64_t *arrivals;
    gemm_epilogue epilogue;
} gemm_arguments;

typedef struct gemm_reduce_arguments {
    gemm_tiling tiling;
    uint32_t m_shift, n_shift; /* a tile's sides are 2 to these */
    uint32_t integers;
    gemm_epilogue epilogue;
} gemm_reduce_arguments;
