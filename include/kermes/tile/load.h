/* Filling a tile: from memory to registers, and later from registers to LDS. It goes in bands of
 * rows, each of which has four chunks for every thread. */
#pragma once

#include <kermes/tile/shared.h>

/* Which of a tile's axes is contiguous in memory. It may be chosen at run time. */
typedef enum krm_order { KRM_ALONG_DEPTH, KRM_ALONG_ROWS } krm_order;

typedef struct krm_source {
    const void *data; /* the tile's first element */
    uint32_t stride;  /* of the other axis, in elements; a tile must span under 2 GiB */
    krm_order order;
    uint32_t rows, depth; /* how much of the tile exists, at least 1 by 1 */
} krm_source;

/* One thread's part of a band. */
#define KRM_CHUNKS_IN_FLIGHT 4
typedef struct krm_in_flight {
    krm_chunk chunks[KRM_CHUNKS_IN_FLIGHT];
} krm_in_flight;

typedef struct krm_place {
    uint32_t row, depth;
} krm_place;

KRM_DEVICE uint32_t krm_band_rows(krm_tile tile)
{
    return tile.threads * KRM_CHUNKS_IN_FLIGHT * KRM_CHUNK_ELEMENTS(tile.type) / tile.depth;
}

/* Where this thread's first chunk starts. Along the rows it takes four consecutive depths, and its
 * neighbours are arranged to share cache lines and not LDS banks. */
KRM_DEVICE krm_place krm_first_place(krm_tile tile, krm_order order)
{
    uint32_t thread = krm_thread_index(0), elements = KRM_CHUNK_ELEMENTS(tile.type);
    uint32_t lanes = tile.depth / elements, quads = tile.depth / 4, pair = elements < 16 ? 2 : 1;
    if (order == KRM_ALONG_DEPTH)
        return (krm_place){thread / lanes, thread % lanes * elements};
    uint32_t run = thread % 4 + thread / 16 % pair * 4 + thread / (4 * pair * quads) * 4 * pair;
    uint32_t quad = thread / 4 % 4 + thread / (16 * pair) % (quads / 4) * 4;
    return (krm_place){run * elements, quad * 4};
}

/* How far a chunk is from the thread's first. */
KRM_DEVICE krm_place krm_further_place(krm_tile tile, krm_order order, uint32_t band,
                                       uint32_t chunk)
{
    uint32_t rows = krm_band_rows(tile);
    if (order == KRM_ALONG_DEPTH)
        return (krm_place){band * rows + chunk * (rows / KRM_CHUNKS_IN_FLIGHT), 0};
    return (krm_place){band * rows, chunk};
}

KRM_DEVICE uint32_t krm_source_offset(krm_tile tile, krm_source source, krm_place at)
{
    bool along_depth = source.order == KRM_ALONG_DEPTH;
    return KRM_ELEMENT_BYTES(tile.type) *
           ((along_depth ? at.row : at.depth) * source.stride + (along_depth ? at.depth : at.row));
}

/* The bytes that its loads may touch. */
KRM_DEVICE uint32_t krm_source_bytes(krm_tile tile, krm_source source)
{
    uint32_t bytes = KRM_ELEMENT_BYTES(tile.type);
    return source.order == KRM_ALONG_DEPTH
               ? ((source.rows - 1) * source.stride + source.depth) * bytes
               : (source.depth - 1) * source.stride * bytes + (source.rows * bytes + 3) / 4 * 4;
}

/* The offset from which krm_load_bounded() takes one of this thread's chunks. */
KRM_DEVICE uint32_t krm_chunk_offset(krm_tile tile, krm_source source, uint32_t band,
                                     uint32_t chunk)
{
    const uint32_t out_of_bounds = 1u << 31;
    krm_place first = krm_first_place(tile, source.order);
    krm_place plus = krm_further_place(tile, source.order, band, chunk);
    /* With an odd stride, a chunk of rows that do not exist may straddle the bound. */
    bool wanted = (source.depth == tile.depth || first.depth + plus.depth < source.depth) &&
                  (!KRM_BOUNDS_FIRST_BYTE || first.row + plus.row < source.rows);
    return wanted ? krm_source_offset(tile, source, first) + krm_source_offset(tile, source, plus)
                  : out_of_bounds;
}

/* Starts a band's loads. Depth that does not exist reads as zero, and rows that do not as anything.
 * Along the depth, source.depth must fill whole chunks. Along the rows, unless both they and the
 * stride fill whole dwords, this may read six bytes past the last element. */
KRM_DEVICE krm_in_flight krm_tile_load(krm_tile tile, krm_source source, uint32_t band)
{
    krm_in_flight loaded;
    KRM_UNROLL
    for (uint32_t i = 0; i < KRM_CHUNKS_IN_FLIGHT; i++)
        loaded.chunks[i] = krm_load_bounded(source.data, krm_source_bytes(tile, source),
                                            krm_chunk_offset(tile, source, band, i));
    return loaded;
}

/* Gathers one element from each of four chunks. */
KRM_DEVICE void krm_store_transposed(krm_element type, KRM_LDS void *to, const krm_chunk from[4],
                                     uint32_t element)
{
    typedef KRM_VECTOR(uint32_t, 2) half_chunk;
    uint32_t word = element * KRM_ELEMENT_BYTES(type) / 4;
    krm_chunk w = {from[0][word], from[1][word], from[2][word], from[3][word]};
    uint32_t halves = element % 2 ? 0x07060302 : 0x05040100;
    uint32_t interleave = element % 4 < 2 ? 0x05010400 : 0x07030602;
    if (KRM_ELEMENT_BYTES(type) == 4) {
        *(KRM_LDS krm_chunk *)to = w;
        krm_schedule_fence(); /* or all four are gathered first, in 16 more registers */
    } else if (KRM_ELEMENT_BYTES(type) == 2) {
        *(KRM_LDS half_chunk *)to = (half_chunk){__builtin_amdgcn_perm(w.y, w.x, halves),
                                                 __builtin_amdgcn_perm(w.w, w.z, halves)};
    } else {
        *(KRM_LDS uint32_t *)to =
            __builtin_amdgcn_perm(__builtin_amdgcn_perm(w.w, w.z, interleave),
                                  __builtin_amdgcn_perm(w.y, w.x, interleave), halves);
    }
}

/* Stores quarters `first` to `end` - 1 of a band, for a kernel that spreads them out. */
KRM_DEVICE void krm_tile_store_quarters(krm_tile tile, krm_order order, uint32_t band,
                                        krm_in_flight loaded, uint32_t first, uint32_t end)
{
    uint32_t elements = KRM_CHUNK_ELEMENTS(tile.type);
    if (order == KRM_ALONG_DEPTH) {
        krm_place own = krm_first_place(tile, KRM_ALONG_DEPTH);
        krm_anchor at = krm_anchor_at(tile, (krm_cell){own.row, own.depth / elements});
        KRM_UNROLL
        for (uint32_t i = 0; i < KRM_CHUNKS_IN_FLIGHT; i++)
            if (i >= first && i < end)
                *krm_tile_chunk(tile, at,
                                (krm_cell){krm_further_place(tile, KRM_ALONG_DEPTH, band, i).row,
                                           0}) = loaded.chunks[i];
        return;
    }
    krm_place own = krm_first_place(tile, KRM_ALONG_ROWS);
    krm_anchor at = krm_anchor_at(tile, (krm_cell){own.row, own.depth / elements});
    at.swizzled = krm_opaque(at.swizzled + own.depth * KRM_ELEMENT_BYTES(tile.type) % 16);
    KRM_UNROLL
    for (uint32_t row = 0; row < elements; row++)
        if (row * 4 / elements >= first && row * 4 / elements < end)
            krm_store_transposed(
                tile.type,
                krm_tile_chunk(tile, at, (krm_cell){band * krm_band_rows(tile) + row, 0}),
                loaded.chunks, row);
}

KRM_DEVICE void krm_tile_store(krm_tile tile, krm_order order, uint32_t band, krm_in_flight loaded)
{
    krm_tile_store_quarters(tile, order, band, loaded, 0, 4);
}

KRM_DEVICE uint32_t krm_load_element(krm_element type, const KRM_GLOBAL char *at)
{
    return KRM_ELEMENT_BYTES(type) == 4   ? *(const KRM_GLOBAL uint32_t *)at
           : KRM_ELEMENT_BYTES(type) == 2 ? *(const KRM_GLOBAL uint16_t *)at
                                          : *(const KRM_GLOBAL uint8_t *)at;
}

/* Fills a whole tile an element at a time, from any strides. It reads nothing that does not exist:
 * such depth becomes zero, and such rows are left as they were. */
KRM_DEVICE void krm_tile_gather(krm_tile tile, const void *data, int64_t row_stride,
                                int64_t depth_stride, uint32_t rows, uint32_t depth)
{
    uint32_t bytes = KRM_ELEMENT_BYTES(tile.type), elements = KRM_CHUNK_ELEMENTS(tile.type);
    uint32_t chunks = tile.depth / elements, thread = krm_opaque(krm_thread_index(0));
#pragma clang loop unroll(disable)
    for (uint32_t row = thread / chunks; row < rows; row += tile.threads / chunks) {
        uint32_t first = krm_opaque(thread) % chunks * elements;
        uint32_t start = krm_min(first, depth - 1),
                 count = krm_min(depth - krm_min(first, depth), elements);
        const KRM_GLOBAL char *from =
            (const KRM_GLOBAL char *)data + (row * row_stride + start * depth_stride) * bytes;
        krm_chunk chunk = {};
        /* Staying on the last element needs no branch, so all the loads overlap. */
        uint32_t exists = krm_opaque((1u << count) - 1);
        KRM_UNROLL
        for (uint32_t i = 0; i < elements; i++) {
            uint32_t value = krm_load_element(tile.type, from) & krm_opaque(-(exists >> i & 1));
            chunk[i * bytes / 4] |= value << i * bytes % 4 * 8;
            from += exists >> (i + 1) & 1 ? depth_stride * bytes : 0;
        }
        *krm_tile_chunk(tile, krm_anchor_at(tile, (krm_cell){row, thread % chunks}), (krm_cell){}) =
            chunk;
    }
}
