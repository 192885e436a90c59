/* What choosing a tiled GEMM needs to know of each chip. */
#pragma once

#include "kernels/view.h"

/* The kernels' types, in the order of their variants. */
typedef enum gemm_element {
    GEMM_F16,
    GEMM_BF16,
    GEMM_F32,
    GEMM_I8,
    GEMM_E4M3,
    GEMM_E5M2,
    GEMM_ELEMENTS
} gemm_element;

#define GEMM_TILES 4

typedef struct gemm_tile {
    const char *name; /* NULL if the chip has no tile of this size */
    uint32_t m_shift, n_shift;
    uint32_t unit_cus, resident; /* a block spreads over so many CUs, which hold so many at once */
    /* What a pass of the loop takes beyond its multiplications: when they are full, and when a
     * block has them to itself. */
    float full_cycles, lone_cycles;
    float edge_cycles; /* from a block's start to its loop, and from there to its end */
} gemm_tile;

/* What it takes to add a split tile's parts. */
typedef struct gemm_adding {
    float join_ns, join_bytes_per_ns; /* in its last block */
    float reduce_ns;                  /* in a second kernel */
} gemm_adding;

typedef struct gemm_chip {
    const char *prefix; /* of its name */
    const gemm_tile *tiles, *f32_tiles;
    const gemm_adding *adding;
    float rate[GEMM_ELEMENTS]; /* multiply-adds of a CU in a cycle; 0 for a type that it lacks */
    krm_dtype e4m3;            /* its format, which E5M2 follows in krm_dtype */
    uint32_t die_cus;          /* where each die has an L2 of its own */
    uint32_t wave_size;
    float launch_ns;
    float ghz, peak_ghz;                    /* in a large GEMM, and with little to multiply */
    float bytes_per_ns, cache_bytes_per_ns; /* of memory, and of whatever lies behind L2 */
} gemm_chip;

const gemm_chip *krm_gemm_chip(const krm_device_info *info);

static inline uint32_t krm_dies(const gemm_chip *chip, uint32_t compute_units)
{
    return chip->die_cus && compute_units > chip->die_cus ? compute_units / chip->die_cus : 1;
}

static inline const gemm_tile *krm_gemm_tile(const gemm_chip *chip, uint32_t variant)
{
    return (variant / GEMM_TILES == GEMM_F32 ? chip->f32_tiles : chip->tiles) +
           variant % GEMM_TILES;
}

/* GEMM_ELEMENTS if the chip cannot multiply it. */
gemm_element krm_gemm_element(const gemm_chip *chip, krm_dtype type);
