/* The tile layer: how matrix kernels move 16-bit operands from memory through LDS into the matrix
 * unit. Kernels are written once on it, and one header for each architecture supplies the rest.
 * Tile sizes and types are passed as values, and fold away when the calls are inlined. */
#pragma once

/* Each gives fragment.h's types, krm_multiply(), and krm_across_row(): the row that a lane loads of
 * the `across` fragment. */
#if defined(__GFX9__)
#include "kernels/tile/cdna.h"
#elif defined(__GFX10__)
#include "kernels/tile/rdna2.h"
#elif defined(__GFX11__)
#include "kernels/tile/rdna3.h"
#elif defined(__GFX12__)
#include "kernels/tile/rdna4.h"
#else
#error "the tile layer has no primitives for this chip"
#endif

KRM_DEVICE uint32_t krm_min(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

KRM_DEVICE uint32_t krm_wave_index(void)
{
    return (uint32_t)__builtin_amdgcn_readfirstlane((int)(krm_thread_index(0) / KRM_WAVE));
}

/* Swizzle: a tile in LDS.
 *
 * It is `rows` by `depth`, where depth is the axis that a product sums over. Chunks of equal depth
 * lie together, so a lane reaches all its fragments from one address with constant offsets. */

typedef struct krm_tile {
    KRM_LDS krm_chunk *chunks;
    uint32_t rows, depth;
    uint32_t threads; /* that fill it together */
} krm_tile;

/* LDS serves eight chunks at once if they differ modulo eight. The padding arranges that for
 * lanes that store along the depth. */
#define KRM_TILE_PITCH(rows, depth) ((rows) + ((depth) < 64 ? 64 / (depth) : 1))
#define KRM_TILE_CHUNKS(rows, depth) (KRM_TILE_PITCH(rows, depth) * (depth) / 8)

/* The swizzle does the same for lanes eight rows apart: transposing stores and `across` loads.
 * `plus_rows` has none of the bits that it involves, so it can become a constant offset. */
KRM_DEVICE KRM_LDS krm_chunk *krm_tile_chunk(krm_tile tile, uint32_t plus_rows, uint32_t row,
                                             uint32_t chunk)
{
    uint32_t swizzled = row ^ (row & 8 ? 5 : 0);
    return tile.chunks + swizzled + plus_rows + chunk * KRM_TILE_PITCH(tile.rows, tile.depth);
}

/* `first_row` is a multiple of 16, `lane_row` is krm_own_row() or krm_across_row(), and `step`
 * counts the depth in sixteens. */
KRM_DEVICE krm_fragment krm_tile_fragment(krm_tile tile, uint32_t first_row, uint32_t lane_row,
                                          uint32_t step)
{
    uint32_t start = krm_fragment_start();
    KRM_LDS krm_chunk *chunk = krm_tile_chunk(tile, first_row, lane_row, 2 * step + start / 8);
#if KRM_LANE_DEPTH == 16
    return krm_join(chunk[0], chunk[KRM_TILE_PITCH(tile.rows, tile.depth)]);
#else
    return ((KRM_LDS krm_fragment *)chunk)[start % 8 / KRM_LANE_DEPTH];
#endif
}

/* Load and store: memory to registers, and later registers to LDS. */

/* Which of a tile's axes is contiguous in memory. */
typedef enum krm_order { KRM_ALONG_DEPTH, KRM_ALONG_ROWS } krm_order;

typedef struct krm_source {
    const uint16_t *data; /* the tile's first element */
    uint32_t stride;      /* of the other axis; up to 2^23, so that a tile spans under 2 GiB */
    krm_order order;
    uint32_t rows, depth; /* how much of the tile exists, at least 1 by 1 */
} krm_source;

/* One thread's part of a tile. A tile holds 32 elements for each thread that fills it. */
#define KRM_CHUNKS_IN_FLIGHT 4
typedef struct krm_in_flight {
    krm_chunk chunks[KRM_CHUNKS_IN_FLIGHT];
} krm_in_flight;

typedef struct krm_place {
    uint32_t row, depth;
} krm_place;

/* Where this thread's chunk starts. Along the rows, a thread takes 8 rows by 4 deep. */
KRM_DEVICE krm_place krm_place_of(krm_tile tile, krm_order order, uint32_t chunk)
{
    uint32_t thread = krm_thread_index(0);
    uint32_t lanes = tile.depth / (order == KRM_ALONG_DEPTH ? 8 : KRM_CHUNKS_IN_FLIGHT);
    if (order == KRM_ALONG_DEPTH)
        return (krm_place){thread / lanes + chunk * (tile.threads / lanes), thread % lanes * 8};
    return (krm_place){thread / lanes * 8, thread % lanes * KRM_CHUNKS_IN_FLIGHT + chunk};
}

/* Starts the loads. Depth that does not exist reads as zero, and rows that do not as anything.
 * Along the depth, source.depth is a multiple of 8. Along the rows, an odd number of them makes
 * this read one element past the last, and an odd stride below 8 must equal their number. */
KRM_DEVICE krm_in_flight krm_tile_load(krm_tile tile, krm_source source)
{
    bool along_depth = source.order == KRM_ALONG_DEPTH;
    uint32_t elements = along_depth
                            ? (source.rows - 1) * source.stride + source.depth
                            : (source.depth - 1) * source.stride + (source.rows + 1) / 2 * 2;
    krm_in_flight loaded;
    KRM_UNROLL
    for (uint32_t i = 0; i < KRM_CHUNKS_IN_FLIGHT; i++) {
        krm_place at = krm_place_of(tile, source.order, i);
        uint32_t offset =
            along_depth ? at.row * source.stride + at.depth : at.depth * source.stride + at.row;
        const uint32_t out_of_bounds = 1u << 31;
        /* With an odd stride, a chunk of rows that do not exist may straddle the bound. */
        bool wanted = at.depth < source.depth && (!KRM_BOUNDS_FIRST_BYTE || at.row < source.rows);
        loaded.chunks[i] =
            krm_load_bounded(source.data, 2 * elements, wanted ? 2 * offset : out_of_bounds);
    }
    return loaded;
}

KRM_DEVICE void krm_tile_store(krm_tile tile, krm_order order, krm_in_flight loaded)
{
    const krm_chunk *chunks = loaded.chunks;
    krm_place at = krm_place_of(tile, order, 0);
    if (order == KRM_ALONG_DEPTH) {
        KRM_UNROLL
        for (uint32_t i = 0; i < KRM_CHUNKS_IN_FLIGHT; i++)
            *krm_tile_chunk(tile, krm_place_of(tile, order, i).row - at.row, at.row, at.depth / 8) =
                chunks[i];
        return;
    }
    typedef KRM_VECTOR(uint32_t, 2) half_chunk;
    KRM_UNROLL
    for (uint32_t row = 0; row < 8; row++) {
        uint32_t pick = row % 2 ? 0x07060302 : 0x05040100; /* the high or low half of each */
        KRM_LDS half_chunk *halves =
            (KRM_LDS half_chunk *)krm_tile_chunk(tile, row & 2, at.row + (row & 5), at.depth / 8);
        halves[at.depth / 4 % 2] =
            (half_chunk){__builtin_amdgcn_perm(chunks[1][row / 2], chunks[0][row / 2], pick),
                         __builtin_amdgcn_perm(chunks[3][row / 2], chunks[2][row / 2], pick)};
    }
}

/* Fills the first 16 of a tile's depth an element at a time, from any strides. What does not
 * exist becomes zero. */
KRM_DEVICE void krm_tile_gather(krm_tile tile, const uint16_t *data, int64_t row_stride,
                                int64_t depth_stride, uint32_t rows, uint32_t depth)
{
    for (uint32_t i = krm_thread_index(0); i < 2 * tile.rows; i += tile.threads) {
        uint32_t row = i / 2, first = i % 2 * 8;
        const KRM_GLOBAL uint16_t *start =
            (const KRM_GLOBAL uint16_t *)data + krm_min(row, rows - 1) * row_stride;
        KRM_VECTOR(uint16_t, 8) chunk;
        KRM_UNROLL
        for (uint32_t j = 0; j < 8; j++) {
            /* Loading a clamped place needs no branch, so all eight loads overlap. */
            uint16_t value = start[krm_min(first + j, depth - 1) * depth_stride];
            chunk[j] = first + j < depth ? value : 0;
        }
        *krm_tile_chunk(tile, 0, row, i % 2) = (krm_chunk)chunk;
    }
}

/* Schedule: the compiler moves no instruction across this. Left alone it sinks a prefetch down to
 * its first use, and hoists fragment loads until registers run out. */
KRM_DEVICE void krm_schedule_fence(void)
{
    __builtin_amdgcn_sched_barrier(0);
}

/* Reads all of a tile's `across` fragments in turn, down the rows and then along the depth. It
 * stays two ahead, which hides LDS's latency behind two multiplications. */
typedef struct krm_reader {
    krm_tile tile;
    uint32_t loaded;
    krm_fragment ahead[2];
} krm_reader;

KRM_DEVICE krm_fragment krm_reader_next(krm_reader *reader)
{
    krm_fragment oldest = reader->ahead[0];
    uint32_t down = reader->tile.rows / 16, index = reader->loaded++;
    krm_schedule_fence();
    reader->ahead[0] = reader->ahead[1];
    if (index < down * (reader->tile.depth / 16))
        reader->ahead[1] =
            krm_tile_fragment(reader->tile, index % down * 16, krm_across_row(), index / down);
    krm_schedule_fence();
    return oldest;
}

KRM_DEVICE krm_reader krm_reader_start(krm_tile tile)
{
    krm_reader reader = {.tile = tile};
    krm_reader_next(&reader);
    krm_reader_next(&reader);
    return reader;
}
