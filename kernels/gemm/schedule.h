/* The shape of a GEMM block, and when its loop does what. Device code.
 *
 * One pass of the loop takes a tile's depth in SLOTS slots. In each, a wave multiplies the OWN
 * slabs of A that it holds by one slab of B. Every other action is given the slot before which it
 * goes, and a negative one means the end of the pass before. */
#pragma once

#include <kermes/tile.h>

#include "kernels/gemm/gemm_kernel.h"

#ifndef TILE_N
#define TILE_N (KRM_WAVE == 32 && TILE_M == 256 ? TILE_M / 2 : TILE_M)
#endif
constexpr int THREADS = GEMM_THREADS(TILE_N, KRM_WAVE), WAVES = THREADS / KRM_WAVE;
constexpr uint32_t BYTES = KRM_ELEMENT_BYTES(ELEMENT);
constexpr int DEPTH = GEMM_DEPTH_BYTES(TILE_N, KRM_WAVE) / BYTES;

/* LDS bounds CDNA's narrow tiles. So each wave makes 64 by 64 sums, which takes fewer reads, over
 * its own share of the depth. Those of WAVES_DEEP waves are added at the end, and each keeps KEPT
 * slabs of rows. */
constexpr int WAVES_DEEP = KRM_WAVE == 64 && TILE_N == 64 && BYTES == 2 ? WAVES * 64 / TILE_M : 1;
constexpr int WAVE_M = TILE_M < 128 && WAVES_DEEP == 1 ? 32 : 64, WAVES_DOWN = TILE_M / WAVE_M;
constexpr int WAVE_N = TILE_N / (WAVES / WAVES_DOWN / WAVES_DEEP);
constexpr int OWN = WAVE_M / 16, ACROSS = WAVE_N / 16, KEPT = OWN / WAVES_DEEP;
constexpr int STEPS = DEPTH / KRM_SLAB_DEPTH(ELEMENT) / WAVES_DEEP, SLOTS = STEPS * ACROSS;
constexpr int A_BANDS = TILE_M / TILE_N, BANDS = A_BANDS + 1;
constexpr int LOADS = BANDS * KRM_CHUNKS_IN_FLIGHT;

/* BUFFERS    in LDS. With one, a barrier parts the last read from the first store
 * STORING    slots between that barrier and the one that publishes the next tile
 * LEAD       slots that remain after it, which hide the next tile's first reads
 * AHEAD      how early a slab of B is read, at the least
 * OWN_AHEAD  the slots before a step in which its slabs of A are read
 * LOADING    slots over which the loads from memory are spread, from the start of the pass that
 *            stores them. With 0 a band is loaded as soon as it is stored, for the pass after */
constexpr bool LARGEST_TILE = TILE_M == 256;
#if defined(__gfx950__)
/* fp8's slabs are twice the size, and leave no registers to read the next tile into. */
constexpr bool CRAMPED = STEPS == 1 && BYTES == 1;
constexpr int BUFFERS = 2, STORING = 0, LEAD = CRAMPED ? 0 : 1 + (TILE_M > 64),
              AHEAD = CRAMPED ? 1 : 2;
constexpr int OWN_AHEAD = ACROSS < 4 ? 2 : 4, LOADING = 0;
#elif defined(__GFX9__)
constexpr int BUFFERS = TILE_M == 64 ? 2 : 1;
constexpr int STORING = BUFFERS == 2 ? 0 : 3 + A_BANDS / 2;
constexpr int LEAD = SLOTS > 4 ? 2 : 1, AHEAD = 2;
constexpr int OWN_AHEAD = ACROSS < 4 ? 2 : 4, LOADING = LARGEST_TILE ? 4 : 0;
#elif defined(__GFX10__)
constexpr int BUFFERS = 1, STORING = 1, LEAD = 0, AHEAD = 1, OWN_AHEAD = 0, LOADING = 0;
#else
/* Without the registers to read ahead, the other waves of a SIMD have to fill the waits. */
constexpr bool CRAMPED = LARGEST_TILE && (KRM_LANE_DEPTH == 16 || KRM_USES_VECTOR_UNIT(ELEMENT));
constexpr bool NEAR = CRAMPED || KRM_USES_VECTOR_UNIT(ELEMENT);
constexpr int BUFFERS = 1, STORING = NEAR ? 1 : 2, LEAD = !CRAMPED;
constexpr int AHEAD = CRAMPED && KRM_USES_VECTOR_UNIT(ELEMENT) ? 0 : STORING;
constexpr int OWN_AHEAD = CRAMPED ? 0 : AHEAD + LARGEST_TILE, LOADING = !LARGEST_TILE ? 0
                                                                        : CRAMPED     ? 1
                                                                                      : 4;
#endif

/* The orders of A and B below this have a loop of their own, and the rest share one. That costs a
 * branch for each store, which only CDNA's matrix unit notices. */
constexpr uint32_t FIXED_ORDERS = KRM_WAVE == 32 || BYTES == 4 ? 0 : BYTES;

/* On RDNA2 and RDNA3, rows a multiple of 2 KiB apart share a few channels of memory. So tiles start
 * at different places along K, as Tensile's do. */
#if defined(__GFX10__) || defined(__GFX11__)
constexpr bool STAGGERS = true;
#else
constexpr bool STAGGERS = false;
#endif

/* Where a block has its SIMDs to itself, its waves take turns by priority. */
constexpr bool KEEPS_LEVEL =
    (KRM_WAVE == 64 && LARGEST_TILE) || (KRM_USES_VECTOR_UNIT(ELEMENT) && TILE_M > 64);

constexpr int PUBLISH = SLOTS - LEAD, RELEASE = PUBLISH - STORING;

KRM_DEVICE int read_slot(int wanted)
{
    return wanted < -LEAD ? -LEAD : wanted < RELEASE ? wanted : RELEASE - 1;
}

/* The reads gain on the multiplications, so as to end before the stores start. */
KRM_DEVICE int across_slot(int slot)
{
    int even = slot * (RELEASE + LEAD) / SLOTS - LEAD;
    return !AHEAD ? slot : read_slot(even < slot - AHEAD ? even : slot - AHEAD);
}

KRM_DEVICE int own_slot(int step, int i)
{
    return read_slot(step ? step * ACROSS - OWN_AHEAD + i * OWN_AHEAD / OWN
                          : i * LEAD / OWN - LEAD);
}

/* Stores and loads are timed more finely, in beats: the OWN multiplications of a slot. A wave that
 * has its SIMD to itself can issue only three other instructions in the shadow of each. */
constexpr bool ALONE = KRM_WAVE == 64 && !LARGEST_TILE;

/* Along the rows, a band's registers are free for only half of a pass. Where that is far shorter
 * than a trip to memory, the loop for those orders loads two tiles ahead. */
constexpr bool LOADS_TWO = WAVES_DEEP > 1 && BUFFERS == 2;

/* The stores end early enough to have finished at the barrier. */
constexpr int STORING_BEATS = (BUFFERS == 1 ? STORING : PUBLISH) * OWN - 2;

/* Where the orders are chosen at run time each store needs a branch, so a band goes at once. */
KRM_DEVICE int store_beat(int quarter, bool fixed_orders)
{
    int band = quarter / 4, within = fixed_orders ? quarter % 4 : 0;
    if (ALONE)
        return BUFFERS % 2 * RELEASE * OWN + (4 * band + within) * STORING_BEATS / LOADS;
    if (BUFFERS == 1)
        return OWN * (RELEASE + (4 * band + within) * STORING / LOADS);
    return OWN * ((8 * band + within) * PUBLISH / (2 * LOADS));
}

/* Along the rows, each quarter that is stored has a part of all four chunks. */
KRM_DEVICE int load_beat(int load, bool fixed_orders, krm_order order)
{
    if (ALONE) {
        int beat = fixed_orders && order == KRM_ALONG_DEPTH
                       ? store_beat(load, true) + BUFFERS % 2 * load / 2
                       : store_beat(load | 3, fixed_orders) + load % 4;
        return (int)krm_min(beat + 1, SLOTS * OWN - 1);
    }
    int slot = BUFFERS == 2 ? (8 * (load / 4) + 3 + load % 4) * PUBLISH / (2 * LOADS)
               : LOADING    ? load * LOADING / LOADS
                            : store_beat(load | 3, true) / OWN;
    return OWN * slot + OWN / 2;
}
