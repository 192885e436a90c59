/* A wave's two products with each tile, and the traffic that goes between their multiplications.
 * Device code. */
#pragma once

#include "kernels/backward/staging.h"

/* The registers that a wave's own rows and their sums take. A cramped wave has few more before it
 * spills or, on RDNA3, before only one block fits in a CU. */
constexpr uint32_t HELD = SLABS * (HEAD_SIZE * KRM_LANE_DEPTH / 32 + COLUMNS * KRM_SHARE / 16);
constexpr bool WIDE_SLABS = KRM_LANE_DEPTH == 16;
constexpr bool CRAMPED = HELD >= 192 || (WIDE_SLABS && SLABS > 1);

/* How many slabs are read ahead of the multiplications. */
constexpr uint32_t AHEAD = CRAMPED && FAMILY == BACKWARD_RDNA2 ? 0 : 3 - CRAMPED - WIDE_SLABS;

typedef struct wave_state {
    krm_slab own[SLABS][HEAD_STEPS];
    krm_run sums[SLABS][COLUMN_RUNS];
    float lifts[SLABS]; /* of its sums, beyond the weights' own */
} wave_state;

/* Meanwhile it stores this tile by columns, and starts to load the next. */
KRM_DEVICE void multiply_first(const wave_state *state, const wave_place *place, krm_panel tile,
                               stager *stager, bool has_next, krm_run scores[RUNS])
{
    constexpr uint32_t ACROSS = TILE_ROWS / 16, SLOTS = ACROSS * HEAD_STEPS;
    constexpr uint32_t STORING = (SLOTS + 1) / 2;
    krm_slab slabs[SLOTS];
    krm_run origins[TILE_RUNS];
    KRM_UNROLL
    for (uint32_t r = 0; r < TILE_RUNS; r++)
        origins[r] = run_at(place->origins + r * STEP);
    KRM_UNROLL
    for (uint32_t read = 0; read < SLOTS + AHEAD; read++) {
        if (read < SLOTS)
            slabs[read] = krm_panel_slab(tile, read % ACROSS, read / ACROSS);
        if (read < AHEAD)
            continue;
        uint32_t slot = read - AHEAD, across = slot % ACROSS, step = slot / ACROSS;
        krm_schedule_fence();
        KRM_UNROLL
        for (uint32_t i = 0; i < SLABS; i++) {
            krm_product *sum = &scores[i * TILE_RUNS + across / KRM_RUN_PRODUCTS]
                                    .products[across % KRM_RUN_PRODUCTS];
            *sum = krm_multiply_slabs(
                ELEMENT, state->own[i][step], slabs[slot],
                step ? *sum
                     : origins[across / KRM_RUN_PRODUCTS].products[across % KRM_RUN_PRODUCTS]);
        }
        KRM_UNROLL
        for (uint32_t i = 0; i < COLUMN_STORES; i++)
            if (i * STORING / COLUMN_STORES == slot)
                stager_store_column(stager, i);
        if (slot == STORING)
            stager_load_next(stager, has_next);
        krm_schedule_fence();
    }
}

constexpr uint32_t COLUMN_SLABS = COLUMNS / 16, SECOND_SLOTS = COLUMN_SLABS * TILE_RUNS;

KRM_DEVICE void read_columns(krm_panel tile, uint32_t first, uint32_t end, krm_slab *slabs)
{
    KRM_UNROLL
    for (uint32_t slot = first; slot < end && slot < SECOND_SLOTS; slot++)
        slabs[slot] = krm_panel_slab(tile, slot % COLUMN_SLABS, slot / COLUMN_SLABS);
    krm_schedule_fence();
}

/* The first slabs have been read. Meanwhile it stores the next tile by rows. */
KRM_DEVICE void multiply_second(wave_state *state, krm_panel tile, krm_slab *slabs,
                                const stager *stager, const krm_chunk narrowed[RUNS])
{
    krm_slab own[SLABS];
    KRM_UNROLL
    for (uint32_t slot = 0; slot < SECOND_SLOTS; slot++) {
        uint32_t across = slot % COLUMN_SLABS, step = slot / COLUMN_SLABS;
        read_columns(tile, slot + AHEAD, slot + AHEAD + 1, slabs);
        KRM_UNROLL
        for (uint32_t i = 0; i < SLABS; i++) {
            if (!across)
                own[i] = krm_run_as_slab(narrowed[i * TILE_RUNS + step]);
            krm_product *sum =
                &state->sums[i][across / KRM_RUN_PRODUCTS].products[across % KRM_RUN_PRODUCTS];
            *sum = krm_multiply_slabs(ELEMENT, own[i], slabs[slot], *sum);
        }
        KRM_UNROLL
        for (uint32_t i = 0; i < ROW_STORES; i++)
            if (SECOND_SLOTS * (2 * ROW_STORES + i) / (4 * ROW_STORES) == slot)
                stager_store_row(stager, i);
        krm_schedule_fence();
    }
}
