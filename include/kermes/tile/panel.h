/* A panel is a 16-bit matrix in LDS, for products that feed each other. It differs from a tile in
 * that a lane's sums come in runs of eight consecutive rows on every chip, so that a run narrows
 * to the chunk that the lane holds of the next product's slab. Its layout is padded and not
 * swizzled, so a lane reads all of it through one address. */
#pragma once

#include <kermes/tile/slab.h>

#define KRM_PANEL_STEP KRM_SLAB_DEPTH(KRM_ELEMENT_F16)

/* Chunks from one eight rows to the next. The rounding keeps the lanes that LDS serves together in
 * different banks. Source: the phases measured in nod-ai/amd-shark-ai, docs/empirical-lds. */
#if defined(__gfx950__)
#define KRM_PANEL_PITCH(depth) (((depth) / 8 * 9 + 7) / 16 * 16 + 8)
#elif defined(__GFX11__)
#define KRM_PANEL_PITCH(depth) ((depth) / 8 * 9 + 1)
#else
#define KRM_PANEL_PITCH(depth) ((depth) / 8 * 9)
#endif
#define KRM_PANEL_CHUNKS(rows, depth) ((rows) / 8 * KRM_PANEL_PITCH(depth))

/* Its rows and its depth are multiples of KRM_PANEL_STEP. */
typedef struct krm_panel {
    KRM_LDS krm_chunk *chunks;
    uint32_t depth;
} krm_panel;

/* The part of a panel that starts at an element. Two moves add up if their rows have no bit in
 * common, nor their depths; a constant one becomes the instruction's offset. */
KRM_DEVICE krm_panel krm_panel_at(krm_panel panel, uint32_t row, uint32_t depth)
{
    uint32_t chunk =
        row % 4 * 2 + row / 4 % 2 + row / 8 * KRM_PANEL_PITCH(panel.depth) + depth / 8 * 9;
    panel.chunks = (KRM_LDS krm_chunk *)((KRM_LDS char *)panel.chunks + 16 * chunk + depth % 8 * 2);
    return panel;
}

/* Holds an address in one register. Left alone, the compiler adds each later constant to some part
 * of it, and then keeps a register for every one. */
KRM_DEVICE KRM_LDS void *krm_settle(KRM_LDS void *address)
{
    __asm__("" : "+v"(address));
    return address;
}

/* krm_panel_at(), for a place that is this lane's own. */
KRM_DEVICE krm_panel krm_panel_for_lane(krm_panel panel, uint32_t row, uint32_t depth)
{
    return (krm_panel){krm_settle(krm_panel_at(panel, row, depth).chunks), panel.depth};
}

/* Eight sums, for KRM_PANEL_STEP rows of `across`. */
#define KRM_RUN_PRODUCTS (KRM_PANEL_STEP / 16)
typedef struct krm_run {
    krm_product products[KRM_RUN_PRODUCTS];
} krm_run;
#define KRM_RUN_SUM(run, e) ((run).products[(e) / KRM_SHARE][(e) % KRM_SHARE])

/* The first of the rows that this lane's run is for. */
KRM_DEVICE uint32_t krm_run_start(void)
{
    return krm_product_start() * KRM_RUN_PRODUCTS;
}

/* The depth at which this lane's chunk `part` of a slab starts. */
KRM_DEVICE uint32_t krm_part_start(uint32_t part)
{
    return KRM_LANE_DEPTH == 16 ? 8 * part : krm_run_start();
}

/* Slab `index` gives this lane the row that is the sum of these two. */
KRM_DEVICE uint32_t krm_panel_lane_row(krm_side side)
{
    if (KRM_RUN_PRODUCTS == 2)
        return krm_own_row() / 4 * 8 + krm_own_row() % 4;
    return side == KRM_OWN ? krm_own_row() : krm_across_row();
}

KRM_DEVICE uint32_t krm_panel_slab_row(uint32_t index)
{
    return index / KRM_RUN_PRODUCTS * KRM_PANEL_STEP + index % KRM_RUN_PRODUCTS * 4;
}

/* This lane's view of a panel, to read slabs from. */
KRM_DEVICE krm_panel krm_panel_reader(krm_panel panel, krm_side side)
{
    return krm_panel_for_lane(panel, krm_panel_lane_row(side), krm_part_start(0));
}

KRM_DEVICE krm_slab krm_panel_slab(krm_panel reader, uint32_t index, uint32_t step)
{
    krm_slab slab = {};
    KRM_UNROLL
    for (uint32_t part = 0; part < KRM_SLAB_PARTS(KRM_ELEMENT_F16); part++)
        slab.parts[part] =
            *krm_panel_at(reader, krm_panel_slab_row(index), step * KRM_PANEL_STEP + 8 * part)
                 .chunks;
    return slab;
}

/* As krm_load_bounded(), for 1, 2 or 4 dwords. */
KRM_DEVICE krm_chunk krm_load_words(const void *base, uint32_t bytes, uint32_t offset,
                                    uint32_t words)
{
    auto buffer = __builtin_amdgcn_make_buffer_rsrc((void *)base, 0, bytes, KRM_RAW_BUFFER);
    krm_chunk loaded = {};
    if (words == 1)
        loaded.x = __builtin_amdgcn_raw_buffer_load_b32(buffer, (int)offset, 0, 0);
    else if (words == 2)
        loaded.lo = __builtin_amdgcn_raw_buffer_load_b64(buffer, (int)offset, 0, 0);
    else
        loaded = krm_load_bounded(base, bytes, offset);
    return loaded;
}

/* Stores the first 1, 2 or 4 dwords along the depth. */
KRM_DEVICE void krm_panel_store(krm_panel at, krm_chunk value, uint32_t words)
{
    if (words == 1)
        *(KRM_LDS uint32_t *)at.chunks = value.x;
    else if (words == 2)
        *(KRM_LDS krm_half_chunk *)at.chunks = (krm_half_chunk)value.lo;
    else
        *at.chunks = value;
}

/* Stores one element of each of 2 or 4 chunks along the depth, and so transposes them. */
KRM_DEVICE void krm_panel_store_element(krm_panel at, const krm_chunk *from, uint32_t count,
                                        uint32_t element)
{
    krm_chunk gathered = {};
    KRM_UNROLL
    for (uint32_t i = 0; i < count; i += 2)
        gathered[i / 2] = __builtin_amdgcn_perm(from[i + 1][element / 2], from[i][element / 2],
                                                element % 2 ? 0x07060302 : 0x05040100);
    krm_panel_store(at, gathered, count / 2);
}

/* Rounds to nearest. Where bf16 has no instruction, ties go away from zero: that takes a third of
 * the work, and keeps any NaN that came from a bf16 or from arithmetic. */
KRM_DEVICE krm_chunk krm_narrow_run(krm_element type, krm_run run)
{
    typedef KRM_VECTOR(float, 2) floats;
    krm_chunk narrowed;
    KRM_UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        float low = KRM_RUN_SUM(run, 2 * i), high = KRM_RUN_SUM(run, 2 * i + 1);
        floats pair = {low, high};
        if (type == KRM_ELEMENT_F16)
            narrowed[i] = KRM_BITS_AS(uint32_t, __builtin_convertvector(pair, krm_f16x2));
        else
#ifdef __gfx950__
            narrowed[i] = KRM_BITS_AS(uint32_t, __builtin_convertvector(pair, krm_bf16x2));
#else
            narrowed[i] = __builtin_amdgcn_perm(KRM_BITS_AS(uint32_t, high) + 0x8000,
                                                KRM_BITS_AS(uint32_t, low) + 0x8000, 0x07060302);
#endif
    }
    return narrowed;
}

/* One element of a chunk of fp16 or bf16. */
KRM_DEVICE float krm_widen_element(krm_element type, krm_chunk chunk, uint32_t element)
{
    uint32_t word = chunk[element / 2];
    if (type == KRM_ELEMENT_F16)
        return (float)KRM_BITS_AS(krm_f16x2, word)[element % 2];
    return KRM_BITS_AS(float, element % 2 ? word & 0xFFFF0000 : word << 16);
}

/* Turns a narrowed run into the `own` slab of the next product, without LDS. */
KRM_DEVICE krm_slab krm_run_as_slab(krm_chunk narrowed)
{
#if KRM_LANE_DEPTH == 16
    krm_fragment both = krm_product_as_fragment(narrowed);
    return (krm_slab){{both.lo, both.hi}};
#else
    return (krm_slab){{narrowed}};
#endif
}
