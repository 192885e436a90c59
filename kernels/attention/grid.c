#include "kernels/attention/grid.h"

#include <math.h>

#include "base/util.h"

/* Blocks go to the dies in turn, and each die has its own L2. */
enum { MOST_DIES = 8 };

/* In the time that a full block takes over one key. */
enum { KEYS_TO_START = 96 };
#define HALF_BLOCK_PACE 0.7

typedef struct workload {
    const attention_problem *problem;
    uint32_t compute_units, block_rows, group, parts;
    uint64_t pairs;
} workload;

typedef struct division {
    uint32_t heads, queries; /* of a block */
    uint64_t tiles, blocks_per_pair;
    double time;
} division;

/* The keys that a block of `count` queries from `first` walks over. */
static double keys_walked(const attention_rule *rule, double queries, double keys, double first,
                          double count)
{
    double position = first + keys - queries;
    return fmax(fmin(position + count + rule->after, keys) - fmax(position - rule->before, 0), 0);
}

static division divide(const workload *w, uint32_t heads, uint32_t rows)
{
    const attention_batch *batch = &w->problem->batch;
    division d = {.heads = heads, .queries = rows / heads};
    d.tiles = batch->query_starts ? batch->queries / d.queries + batch->sequences
                                  : krm_div_up(batch->queries, d.queries);
    d.blocks_per_pair = d.tiles * (w->group / heads) * w->parts;

    /* Packed sequences are taken to be of equal lengths. */
    double shared = batch->query_starts ? batch->sequences : 1;
    double queries = batch->queries / shared, keys = batch->keys / shared;
    double count = fmin(d.queries, queries);
    const attention_rule *rule = &w->problem->rule;
    double mean = KEYS_TO_START + keys_walked(rule, queries, keys, (queries - count) / 2, count);
    double longest = KEYS_TO_START + keys_walked(rule, queries, keys, queries - count, count);
    double rounds = (double)d.blocks_per_pair * (double)w->pairs / w->compute_units;
    /* Short blocks come last, and fill in beside the long ones. */
    d.time = fmax(longest > 1.25 * mean ? rounds * mean : ceil(rounds) * mean, longest);
    d.time *= 2 * count * heads <= w->block_rows ? HALF_BLOCK_PACE : 1;
    return d;
}

/* A block may take several heads that share their keys, and so fewer queries: then less of what it
 * computes is hidden by a causal mask. Where CUs would be idle, it may use only half of its waves. */
static division best_division(const workload *w)
{
    division best = {.time = INFINITY};
    for (uint32_t rows = w->block_rows; rows >= w->block_rows / 2; rows /= 2)
        for (uint32_t heads = 1; heads <= KRM_MIN(w->group, rows); heads++) {
            division d = w->group % heads ? best : divide(w, heads, rows);
            best = d.time < best.time ? d : best;
        }
    return best;
}

/* Blocks that run together should share their keys, so few pairs are started at a time. But where
 * blocks differ in length, there must be enough that the longest all start early. */
static uint64_t pairs_together(const workload *w, const division *d, uint32_t dies)
{
    bool uneven = w->problem->rule.after != ATTENTION_UNLIMITED;
    uint64_t least = uneven ? krm_div_up(3 * (uint64_t)w->compute_units, d->blocks_per_pair) : 1;
    uint64_t sets = KRM_MAX(w->pairs / krm_align_up(least, dies), 1);
    return KRM_MIN(krm_align_up(krm_div_up(w->pairs, sets), dies), w->pairs);
}

krm_status krm_attention_grid(const attention_problem *problem, uint32_t compute_units,
                              uint32_t wave_size, attention_arguments *arguments, krm_dim3 *out)
{
    const krm_view *q = &problem->views[ATTENTION_Q];
    uint32_t key_heads = (uint32_t)problem->views[ATTENTION_K].shape[ATTENTION_HEADS];
    workload w = {problem,
                  compute_units,
                  ATTENTION_ROWS(wave_size),
                  .group = (uint32_t)q->shape[ATTENTION_HEADS] / key_heads,
                  .parts = ATTENTION_PARTS(q->shape[ATTENTION_HEAD_SIZE]),
                  .pairs = (uint64_t)q->shape[ATTENTION_BATCH] * key_heads};
    division d = best_division(&w);
    if (d.blocks_per_pair > INT32_MAX || w.pairs > INT32_MAX)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "Q, of shape %s, needs over 2^31 blocks; split it among several calls",
                        krm_shape_of(q).text);
    uint64_t together = pairs_together(&w, &d, wave_size == 64 ? MOST_DIES : 1);
    arguments->key_heads = key_heads;
    arguments->entries = (uint32_t)q->shape[ATTENTION_BATCH];
    arguments->pairs_together = (uint32_t)together;
    arguments->tiles = (uint32_t)d.tiles;
    arguments->tile_queries = d.queries;
    arguments->block_heads = d.heads;
    arguments->blocks_across = w.group / d.heads;
    *out = (krm_dim3){(uint32_t)together, (uint32_t)d.blocks_per_pair,
                      (uint32_t)krm_div_up(w.pairs, together)};
    return KRM_OK;
}
