/* Where a block's work lies. Device code, for the main kernel and the one that makes dQ. */
#pragma once

#include <kermes/tile/panel.h>

#include "kernels/attention/scores.h"
#include "kernels/backward/arguments.h"

/* As an offset, it is past the bound of any load. */
constexpr uint32_t NOWHERE = 1u << 31;

typedef struct block_number {
    uint32_t unit, tile;
} block_number;

KRM_DEVICE block_number number_of(backward_order order)
{
    uint32_t group = order.together * order.tiles, block = krm_block_index(0);
    uint32_t first = block / group * order.together, within = block % group;
    uint32_t together = krm_min(order.together, order.units - first);
    return (block_number){order.first_unit + first + within % together, within / together};
}

/* The whole tiles that hold what `count` rows from `first` see. */
KRM_DEVICE attention_range tiles_seen(attention_rule rule, attention_sequence sequence,
                                      uint32_t first, uint32_t count, uint32_t tile_rows)
{
    uint32_t last = krm_min(first + count, sequence.queries) - 1;
    uint32_t start = attention_keys_seen(rule, sequence, first).first;
    uint32_t end = attention_keys_seen(rule, sequence, last).end;
    return start == end ? (attention_range){}
                        : (attention_range){start & -tile_rows, (end + tile_rows - 1) & -tile_rows};
}

/* A strip of `length` queries. `head` counts through the batch. */
KRM_DEVICE char *strip_at(backward_shelves shelves, uint32_t head, uint32_t strip,
                          uint32_t strip_keys, uint32_t length)
{
    uint32_t mirror = shelves.strips - 1 - strip;
    uint32_t shelf =
        (head - shelves.first_head) * ((shelves.strips + 1) / 2) + krm_min(strip, mirror);
    uint32_t query = shelf * shelves.length + (strip > mirror ? shelves.length - length : 0);
    return (char *)shelves.data + (uint64_t)query * (2 * strip_keys);
}

KRM_DEVICE uint16_t *row_at(attention_tensor tensor, uint32_t batch, uint32_t head, uint32_t row)
{
    return (uint16_t *)tensor.data + attention_offset(tensor, batch, head, row);
}

/* From the start of the first to the end of the last. There is at least one. */
KRM_DEVICE uint32_t bytes_of_rows(uint32_t rows, uint32_t pitch, uint32_t head_size)
{
    return (rows - 1) * pitch + 2 * head_size;
}

KRM_DEVICE krm_run scaled(krm_run run, float factor)
{
    KRM_UNROLL
    for (uint32_t i = 0; i < KRM_RUN_PRODUCTS; i++)
        run.products[i] *= factor;
    return run;
}
