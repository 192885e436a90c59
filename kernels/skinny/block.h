/* What a block of either skinny kernel does before and after its sums. Its threads divide K, and
 * their sums meet in LDS in a fixed order, so the bits are the same on every run. */
#pragma once

#define EPILOGUE_RUN 2 /* the neighbours that a thread finishes */

#include "kernels/arguments.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/skinny/arguments.h"
#include <kermes/tile.h>

typedef const KRM_GLOBAL char *address;

/* [slice of K][row][column], and after them for a norm the sums of x's squares, [slice][row] */
KRM_DYNAMIC_SHARED float partial_sums[] __attribute__((aligned(16)));

typedef struct skinny_block {
    uint32_t m, rows, most_rows;
    uint32_t n;        /* the last block starts early, so that all of its columns exist */
    uint32_t repeated; /* how many of them the block before it stores */
    uint32_t stagger;  /* in bytes */
    address x, w;
} skinny_block;

/* 2, 4, 8 or 16 of them, at any address. The rest are zero. */
KRM_DEVICE krm_chunk load_bytes(address from, uint32_t count)
{
    typedef uint16_t half_word __attribute__((aligned(1)));
    typedef uint32_t word __attribute__((aligned(1)));
    typedef KRM_VECTOR(uint32_t, 2) pair __attribute__((aligned(1)));
    typedef krm_chunk chunk __attribute__((aligned(1)));
    if (count == 16)
        return *(const KRM_GLOBAL chunk *)from;
    if (count == 8) {
        pair two = *(const KRM_GLOBAL pair *)from;
        return (krm_chunk){two.x, two.y, 0, 0};
    }
    return (krm_chunk){count == 4   ? *(const KRM_GLOBAL word *)from
                       : count == 2 ? *(const KRM_GLOBAL half_word *)from
                                    : *(const KRM_GLOBAL uint8_t *)from,
                       0, 0, 0};
}

KRM_DEVICE address batch_of(skinny_operand operand)
{
    return (address)operand.data + krm_block_index(2) * operand.batch_stride[0] +
           krm_block_index(1) * operand.batch_stride[1];
}

/* `rows` is zero if the block has nothing to do. */
KRM_DEVICE skinny_block place_block(const skinny_arguments *arguments, uint32_t most_rows)
{
    fetch_arguments(sizeof *arguments);
    uint32_t column_block = krm_block_index(0) >> arguments->sharing_log2;
    uint32_t row_block = krm_block_index(0) - (column_block << arguments->sharing_log2);
    if (column_block >= arguments->column_blocks) {
        row_block += column_block / arguments->column_blocks << arguments->sharing_log2;
        column_block %= arguments->column_blocks;
    }
    uint32_t m = krm_min(row_block * most_rows, arguments->m);
    uint32_t columns = 1u << arguments->columns_log2, own = column_block * columns;
    uint32_t n = krm_min(own, arguments->n - krm_min(columns, arguments->n));
    return (skinny_block){.m = m,
                          .most_rows = most_rows,
                          .rows = krm_min(arguments->m - m, most_rows),
                          .n = n,
                          .repeated = own - n,
                          .stagger = (column_block & arguments->stagger_mask) * KRM_CHANNEL_BYTES,
                          .x = batch_of(arguments->x) + m * arguments->x.row_stride,
                          .w = batch_of(arguments->w)};
}

/* Rows a power of two apart would all be read from the same few channels at once. So each block
 * starts its own way into K, and wraps round at `end`. */
KRM_DEVICE uint32_t staggered(uint32_t k, uint32_t start, uint32_t end)
{
    return FORM == SKINNY_DEPTH ? krm_min(k + start, k + start - end) : k;
}

/* Rows and columns that do not exist repeat the last that does. */
KRM_DEVICE address activations_of(const skinny_arguments *arguments, skinny_block block,
                                  uint32_t row)
{
    return block.x + krm_min(row, block.rows - 1) * arguments->x.row_stride;
}

KRM_DEVICE address weights_of(const skinny_arguments *arguments, skinny_block block,
                              uint32_t column)
{
    return block.w + krm_min(block.n + column, arguments->n - 1) * arguments->w.row_stride;
}

KRM_DEVICE KRM_LDS float *partial_sum(const skinny_arguments *arguments, skinny_block block,
                                      uint32_t slice, uint32_t row, uint32_t column)
{
    return partial_sums + ((slice * block.most_rows + row) << arguments->columns_log2) + column;
}

KRM_DEVICE KRM_LDS float *partial_squares(const skinny_arguments *arguments, skinny_block block,
                                          uint32_t slices, uint32_t slice, uint32_t row)
{
    return partial_sum(arguments, block, slices, 0, 0) + slice * block.most_rows + row;
}

/* Sums of int8 are int32, which travel as the bits of a float. */
KRM_DEVICE float add_sums(bool integers, float a, float b)
{
    return integers ? KRM_BITS_AS(float, KRM_BITS_AS(uint32_t, a) + KRM_BITS_AS(uint32_t, b))
                    : a + b;
}

/* A thread takes two neighbours in a row of the epilogue, which a gate needs. */
KRM_DEVICE void finish_block(const skinny_arguments *arguments, skinny_block block, bool integers,
                             bool normalises, uint32_t slices)
{
    krm_barrier_shared();
    uint32_t down = arguments->transposed, across = 1 - down;
    uint32_t last = (1u << arguments->columns_log2) - 1;
    uint32_t count = (block.rows + down) >> down << (arguments->columns_log2 - across);
#pragma clang loop unroll(disable)
    for (uint32_t i = krm_thread_index(0); i < count; i += 1u << arguments->threads_log2) {
        uint32_t row = i >> (arguments->columns_log2 - across) << down;
        uint32_t column = (i << across & last) + block.repeated;
        if (column > last)
            continue;
        uint32_t next_row = krm_min(row + down, block.rows - 1);
        epilogue_run sums = {}, squares = {};
        epilogue_words integer_sums = {};
#pragma clang loop unroll_count(2)
        for (uint32_t slice = 0; slice < slices; slice++) {
            epilogue_run pair = {
                *partial_sum(arguments, block, slice, row, column),
                *partial_sum(arguments, block, slice, next_row, krm_min(column + across, last))};
            sums += pair;
            integer_sums += (epilogue_words)pair;
        }
        if (normalises) {
#pragma clang loop unroll(disable)
            for (uint32_t slice = 0; slice < slices; slice++) {
                squares.x += *partial_squares(arguments, block, slices, slice, row);
                squares.y += *partial_squares(arguments, block, slices, slice, next_row);
            }
            squares =
                squares * __builtin_amdgcn_rcpf((float)arguments->k) + arguments->norm_epsilon;
            sums.x *= __builtin_amdgcn_rsqf(squares.x);
            sums.y *= __builtin_amdgcn_rsqf(squares.y);
        }
        epilogue_run run = integers ? (epilogue_run)integer_sums : sums;
        uint32_t m = block.m + row, n = block.n + column;
        epilogue_place at = {{krm_block_index(2), krm_block_index(1)}, down ? n : m, down ? m : n};
        finish_run(&arguments->epilogue, at,
                   integers ? run_of_integers(&arguments->epilogue, run) : run);
    }
}
