/* The main kernel's sizes, LDS and arguments. Device code. The build sets ELEMENT and HEAD_SIZE. */
#pragma once

#include "kernels/backward/block.h"

#if defined(__gfx950__)
constexpr int FAMILY = BACKWARD_CDNA4;
#elif defined(__GFX9__)
constexpr int FAMILY = BACKWARD_CDNA;
#elif defined(__GFX10__)
constexpr int FAMILY = BACKWARD_RDNA2;
#elif defined(__GFX11__)
constexpr int FAMILY = BACKWARD_RDNA3;
#else
constexpr int FAMILY = BACKWARD_RDNA4;
#endif

constexpr uint32_t PAIRS = BACKWARD_PAIRS, THREADS = 2 * PAIRS * KRM_WAVE;
constexpr uint32_t SLABS = BACKWARD_SLABS(FAMILY, HEAD_SIZE), WAVE_ROWS = 16 * SLABS;
constexpr uint32_t BLOCK_ROWS = BACKWARD_BLOCK_ROWS(FAMILY, HEAD_SIZE);
constexpr uint32_t TILE_ROWS = BACKWARD_TILE_ROWS(FAMILY, HEAD_SIZE);
constexpr uint32_t HALVES = HEAD_SIZE > BACKWARD_MAX_COLUMNS ? 2 : 1, COLUMNS = HEAD_SIZE / HALVES;
constexpr uint32_t WIDTH = COLUMNS == 96 ? 128 : COLUMNS; /* that the threads load of each half */

constexpr uint32_t STEP = KRM_PANEL_STEP;
constexpr uint32_t HEAD_STEPS = HEAD_SIZE / STEP, TILE_RUNS = TILE_ROWS / STEP,
                   COLUMN_RUNS = COLUMNS / STEP;

/* A wave's part of a tile. Run r is for slab r / TILE_RUNS of its own rows. */
constexpr uint32_t RUNS = SLABS * TILE_RUNS;

/* Where the matrix unit would flush small operands, the weights are raised by 2^LIFT, and dS by as
 * much as each row has room for. */
constexpr bool LIFTS = KRM_FLUSHES_SUBNORMALS && ELEMENT == KRM_ELEMENT_F16;
constexpr int LIFT = 14;

enum { WEIGHER, DERIVER };

typedef struct role_memory {
    krm_chunk rows[KRM_PANEL_CHUNKS(TILE_ROWS, WIDTH *HALVES)];
    krm_chunk columns[KRM_PANEL_CHUNKS(WIDTH, TILE_ROWS)];
} role_memory;

typedef KRM_VECTOR(float, 4) four_floats;

KRM_SHARED role_memory role_memories[2];
KRM_SHARED krm_chunk handed_over[PAIRS][SLABS * TILE_RUNS][KRM_WAVE];

/* The pass by keys has a statistic for each row of a tile, and the pass by queries for each of the
 * wave's own. The other list holds zeros. */
constexpr uint32_t OWN_STATISTICS = WAVE_ROWS > TILE_ROWS ? WAVE_ROWS : TILE_ROWS;
typedef struct wave_statistics {
    alignas(16) float across[TILE_ROWS];
    float own[OWN_STATISTICS];
} wave_statistics;
KRM_SHARED wave_statistics statistics[2 * PAIRS];

/* The arguments outnumber the scalar registers. Each call makes the compiler read them afresh, and
 * not hold them from the kernel's start. */
KRM_DEVICE const __attribute__((address_space(4))) backward_arguments *arguments(void)
{
    auto pointer = __builtin_amdgcn_kernarg_segment_ptr();
    __asm__ volatile("" : "+s"(pointer));
    return pointer;
}

/* Where a wave works. Rows count from the sequence's start. */
typedef struct wave_place {
    uint32_t role, pair, half;
    bool by_keys;
    attention_sequence sequence;
    uint32_t tile, first_row; /* the block's number among its unit's; the wave's first row */
    uint32_t head;            /* of Q */
    attention_range tiles;    /* the rows that the block walks over */
    attention_range clear;    /* those that all the wave's rows see */
    /* This lane's places in LDS. */
    KRM_LDS krm_chunk *handover;
    const KRM_LDS float *origins; /* from which the first product's sums start */
} wave_place;

KRM_DEVICE uint32_t lane(void)
{
    return krm_thread_index(0) % KRM_WAVE;
}

KRM_DEVICE krm_run run_at(const KRM_LDS float *first)
{
    auto halves = (const KRM_LDS four_floats *)first;
    return KRM_BITS_AS(krm_run,
                       __builtin_shufflevector(halves[0], halves[1], 0, 1, 2, 3, 4, 5, 6, 7));
}

KRM_DEVICE KRM_LDS wave_statistics *statistics_of(const wave_place *place)
{
    return &statistics[place->role * PAIRS + place->pair];
}
