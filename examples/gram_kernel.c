/* A polynomial Gram matrix on the tile layer: out[i][j] = (x[i] . x[j] + 1)^2. `depth` is a
 * multiple of 8. The same source runs on every chip. */
#include <kermes/tile.h>

constexpr krm_element TYPE = KRM_ELEMENT_F16;
constexpr uint32_t THREADS = 128, SIDE = 64, DEPTH = 64;
/* A wave takes 32 rows, by 32 columns in wave32 and 64 in wave64. */
constexpr uint32_t WAVE_COLUMNS = KRM_WAVE, ACROSS = WAVE_COLUMNS / 16;

KRM_SHARED krm_chunk shared[2][KRM_TILE_CHUNKS(TYPE, SIDE, DEPTH)];

KRM_KERNEL(THREADS) gram(const krm_f16 *x, float *out, uint32_t count, uint32_t depth)
{
    krm_tile tiles[2] = {{shared[0], TYPE, SIDE, DEPTH, THREADS},
                         {shared[1], TYPE, SIDE, DEPTH, THREADS}};
    uint32_t first[2] = {krm_block_index(0) * SIDE, krm_block_index(1) * SIDE};
    uint32_t wave_row = krm_wave_index() % 2 * 32, wave_column = krm_wave_index() / 2 * 32;
    krm_product sums[2 * ACROSS] = {};

    for (uint32_t k = 0; k < depth; k += DEPTH) {
        KRM_UNROLL
        for (int side = 0; side < 2; side++) {
            krm_source from = {x + (size_t)first[side] * depth + k, depth, KRM_ALONG_DEPTH,
                               krm_min(count - first[side], SIDE), krm_min(depth - k, DEPTH)};
            krm_tile_store(tiles[side], from.order, 0, krm_tile_load(tiles[side], from, 0));
        }
        krm_barrier_shared();
        for (uint32_t step = 0; step < DEPTH / KRM_SLAB_DEPTH(TYPE); step++) {
            KRM_UNROLL
            for (uint32_t i = 0; i < 2 * ACROSS; i++)
                sums[i] = krm_multiply_slabs(
                    TYPE, krm_tile_slab(tiles[0], KRM_OWN, wave_row, i / ACROSS, step),
                    krm_tile_slab(tiles[1], KRM_ACROSS, wave_column, i % ACROSS, step), sums[i]);
        }
        krm_barrier_shared();
    }

    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * ACROSS; i++) {
        KRM_UNROLL
        for (uint32_t e = 0; e < KRM_SHARE; e++) {
            uint32_t row = first[0] + wave_row + i / ACROSS * 16 + krm_sum_row(TYPE, e);
            uint32_t column = first[1] + wave_column + i % ACROSS * 16 + krm_sum_column(TYPE, e);
            if (row < count && column < count)
                out[(size_t)row * count + column] = (sums[i][e] + 1) * (sums[i][e] + 1);
        }
    }
}
