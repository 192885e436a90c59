/* GEMM. The build sets ELEMENT, SIDE, A_ORDER and B_ORDER. */
#include "kernels/gemm_kernel.h"
#include "kernels/epilogue.h"
#include "kernels/tile/tile.h"

constexpr uint32_t DEPTH = GEMM_TILE_ELEMENTS / SIDE;
/* The waves stand in two rows. */
constexpr uint32_t WAVES_ACROSS = GEMM_THREADS / KRM_WAVE / 2;
constexpr uint32_t M_FRAGMENTS = SIDE / 2 / 16, N_FRAGMENTS = SIDE / WAVES_ACROSS / 16;
constexpr uint32_t GROUP_ROWS = 8;

/* Two buffers, each with a tile of A and one of B. */
KRM_SHARED krm_chunk buffers[2][2][KRM_TILE_CHUNKS(SIDE, DEPTH)];

typedef struct operand {
    const uint16_t *data; /* at this block's first row */
    int64_t row_stride, depth_stride;
    uint32_t rows;
    krm_order order;
} operand;

typedef struct sums {
    krm_product of[M_FRAGMENTS][N_FRAGMENTS];
} sums;

typedef struct position {
    uint32_t m, n;
} position;

KRM_DEVICE krm_tile tile_of(uint32_t buffer, uint32_t which)
{
    return (krm_tile){buffers[buffer][which], SIDE, DEPTH, GEMM_THREADS};
}

/* Blocks walk down a few rows of tiles before moving across, so that those running together
 * share their operands in L2. */
KRM_DEVICE position block_position(uint32_t m, uint32_t n)
{
    uint32_t rows = (m + SIDE - 1) / SIDE, columns = (n + SIDE - 1) / SIDE;
    uint32_t first_row = krm_block_index(0) / (GROUP_ROWS * columns) * GROUP_ROWS;
    uint32_t within = krm_block_index(0) - first_row * columns;
    uint32_t height = krm_min(rows - first_row, GROUP_ROWS);
    return (position){(first_row + within % height) * SIDE, within / height * SIDE};
}

KRM_DEVICE position wave_position(void)
{
    uint32_t wave = krm_thread_index(0) / KRM_WAVE;
    return (position){wave / WAVES_ACROSS * 16 * M_FRAGMENTS,
                      wave % WAVES_ACROSS * 16 * N_FRAGMENTS};
}

KRM_DEVICE int64_t batch_offset(gemm_matrix matrix)
{
    return krm_block_index(2) * matrix.batch_stride[0] +
           krm_block_index(1) * matrix.batch_stride[1];
}

KRM_DEVICE operand operand_of(gemm_matrix matrix, uint32_t first, uint32_t rows, krm_order order)
{
    return (operand){(const uint16_t *)matrix.data + batch_offset(matrix) +
                         first * matrix.row_stride,
                     matrix.row_stride, matrix.inner_stride, krm_min(rows - first, SIDE), order};
}

KRM_DEVICE krm_in_flight load(operand from, uint32_t k, uint32_t depth)
{
    bool along_depth = from.order == KRM_ALONG_DEPTH;
    uint32_t stride = (uint32_t)(along_depth ? from.row_stride : from.depth_stride);
    const uint16_t *data = from.data + (uint64_t)k * (along_depth ? 1 : stride);
    return krm_tile_load(tile_of(0, 0), (krm_source){data, stride, from.order, from.rows, depth});
}

KRM_DEVICE void multiply(sums *c, uint32_t buffer, uint32_t steps)
{
    position wave = wave_position();
    KRM_UNROLL
    for (uint32_t step = 0; step < steps; step++) {
        krm_fragment a[M_FRAGMENTS];
        KRM_UNROLL
        for (uint32_t i = 0; i < M_FRAGMENTS; i++)
            a[i] = krm_tile_fragment(tile_of(buffer, 0), wave.m + 16 * i, krm_own_row(), step);
        KRM_UNROLL
        for (uint32_t j = 0; j < N_FRAGMENTS; j++) {
            krm_fragment b =
                krm_tile_fragment(tile_of(buffer, 1), wave.n + 16 * j, krm_across_row(), step);
            KRM_UNROLL
            for (uint32_t i = 0; i < M_FRAGMENTS; i++)
                c->of[i][j] = krm_multiply(ELEMENT, a[i], b, c->of[i][j]);
        }
        krm_schedule_fence();
    }
}

KRM_DEVICE void publish(uint32_t buffer, krm_in_flight a, krm_in_flight b)
{
    krm_tile_store(tile_of(buffer, 0), A_ORDER, a);
    krm_tile_store(tile_of(buffer, 1), B_ORDER, b);
    krm_barrier_shared();
}

/* The next tiles load while these are multiplied. The short tile goes first, which keeps every
 * bound out of the loop. */
KRM_DEVICE void sum_vectors(sums *c, operand a, operand b, uint32_t vector_k)
{
    uint32_t k = (vector_k - 1) % DEPTH + 1, buffer = 0;
    publish(buffer, load(a, 0, k), load(b, 0, k));
    for (; k < vector_k; k += DEPTH) {
        krm_in_flight next_a = load(a, k, DEPTH), next_b = load(b, k, DEPTH);
        krm_schedule_fence();
        multiply(c, buffer, DEPTH / 16);
        buffer ^= 1;
        publish(buffer, next_a, next_b);
    }
    multiply(c, buffer, DEPTH / 16);
}

KRM_DEVICE void sum_elements(sums *c, operand a, operand b, uint32_t k, uint32_t end)
{
    for (; k < end; k += 16) {
        uint32_t depth = krm_min(end - k, 16);
        krm_barrier_shared();
        krm_tile_gather(tile_of(0, 0), a.data + k * a.depth_stride, a.row_stride, a.depth_stride,
                        a.rows, depth);
        krm_tile_gather(tile_of(0, 1), b.data + k * b.depth_stride, b.row_stride, b.depth_stride,
                        b.rows, depth);
        krm_barrier_shared();
        multiply(c, 0, 1);
    }
}

KRM_KERNEL(GEMM_THREADS) gemm(gemm_arguments arguments)
{
    position block = block_position(arguments.epilogue.m, arguments.epilogue.n);
    operand a = operand_of(arguments.a, block.m, arguments.epilogue.m, A_ORDER);
    operand b = operand_of(arguments.b, block.n, arguments.epilogue.n, B_ORDER);
    sums c = {};
    if (arguments.vector_k)
        sum_vectors(&c, a, b, arguments.vector_k);
    sum_elements(&c, a, b, arguments.vector_k, arguments.k);

    position wave = wave_position();
    for (uint32_t f = 0; f < M_FRAGMENTS * N_FRAGMENTS; f++) {
        epilogue_run run = {};
        KRM_UNROLL
        for (uint32_t g = 0; g < M_FRAGMENTS * N_FRAGMENTS; g++)
            for (uint32_t e = 0; e < KRM_SHARE; e++)
                run[e] = f == g ? c.of[g / N_FRAGMENTS][g % N_FRAGMENTS][e] : run[e];
        epilogue_place at = {{krm_block_index(2), krm_block_index(1)},
                             block.m + wave.m + f / N_FRAGMENTS * 16 + krm_own_row(),
                             block.n + wave.n + f % N_FRAGMENTS * 16 + krm_product_start()};
        finish_run(&arguments.epilogue, at, run, KRM_SHARE);
    }
}
