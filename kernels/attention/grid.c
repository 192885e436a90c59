#include "kernels/attention/grid.h"

#include <math.h>

#include "base/util.h"

/* Blocks go to the dies in turn, and each die has its own L2. */
enum { MOST_DIES = 8, ROUNDS_TOGETHER = 3 };

/* A split has whole tiles on every chip. Its results stay within what the caches hold. */
enum { SPLIT_STEP = 64, MOST_SPLITS = 64, MOST_SLOTS_PER_CU = 3 };

/* Costs, in the time that a full block takes over one key, for each 32 lanes in a wave. A block
 * with only half of its waves at work is quicker, but not by half. */
enum { KEYS_TO_START = 64, KEYS_TO_JOIN = 32, KEYS_TO_MERGE = 16 };
#define HALF_BLOCK_PACE 0.7

typedef struct workload {
    const attention_problem *problem;
    attention_machine machine;
    uint32_t group;
    uint64_t pairs, most_slots;
} workload;

typedef struct division {
    uint32_t heads, queries; /* of a block */
    uint32_t splits, split_keys;
    uint64_t tiles, blocks_per_pair;
    double time;
} division;

/* What blocks walk over, before any split. */
typedef struct walks {
    double blocks, mean, longest, pace;
} walks;

/* For a block of `count` queries from `first`. */
static double keys_walked(const attention_rule *rule, double queries, double keys, double first,
                          double count)
{
    double position = first + keys - queries;
    double end = KRM_MIN(position + count + rule->after, keys);
    return KRM_MAX(end - KRM_MAX(position - rule->before, 0), 0);
}

static double time_with(const workload *w, walks all, uint32_t splits)
{
    bool uneven = all.longest > 1.25 * all.mean;
    double parts = uneven ? (splits - 1) * all.mean / all.longest + 1 : splits;
    double overhead = KEYS_TO_START + (splits > 1 ? KEYS_TO_JOIN + KEYS_TO_MERGE * splits : 0);
    overhead *= w->machine.wave_size / 32.0;
    double mean = all.mean / parts + overhead, longest = all.longest / splits + overhead;
    double rounds = all.blocks * parts / w->machine.compute_units;
    /* Short blocks come last, and fill in beside the long ones. */
    double all_done = (uneven ? rounds + 0.25 : ceil(rounds)) * mean;
    return all.pace * KRM_MAX(all_done, longest);
}

/* No block walks over more keys than this. */
static uint64_t most_keys(const attention_problem *problem, uint32_t queries)
{
    return KRM_MIN((uint64_t)problem->rule.before + problem->rule.after + queries,
                   problem->batch.keys);
}

static division divide(const workload *w, uint32_t heads, uint32_t rows)
{
    const attention_batch *batch = &w->problem->batch;
    const attention_rule *rule = &w->problem->rule;
    division d = {.heads = heads, .queries = rows / heads, .splits = 1};
    d.tiles = batch->query_starts ? batch->queries / d.queries + batch->sequences
                                  : krm_div_up(batch->queries, d.queries);
    d.blocks_per_pair = d.tiles * (w->group / heads) * ATTENTION_PARTS(w->machine.head_size);

    /* Packed sequences are taken to be of equal lengths, and are not split. */
    double shared = batch->query_starts ? batch->sequences : 1;
    double queries = batch->queries / shared, keys = batch->keys / shared;
    double count = KRM_MIN(d.queries, queries);
    uint32_t full = ATTENTION_ROWS(w->machine.threads);
    walks all = {(double)d.blocks_per_pair * (double)w->pairs,
                 keys_walked(rule, queries, keys, (queries - count) / 2, count),
                 keys_walked(rule, queries, keys, queries - count, count),
                 2 * count * heads <= full ? HALF_BLOCK_PACE : 1};
    all.longest = KRM_MAX(all.longest, all.mean);
    d.time = time_with(w, all, 1);
    for (uint32_t splits = 2; splits <= MOST_SPLITS && !batch->query_starts;
         splits += 1 + splits / 4) {
        if (all.blocks * splits > (double)w->most_slots || all.longest < splits * SPLIT_STEP)
            break;
        double time = time_with(w, all, splits);
        d.splits = time < d.time ? splits : d.splits;
        d.time = KRM_MIN(time, d.time);
    }
    d.split_keys =
        (uint32_t)krm_align_up(krm_div_up(most_keys(w->problem, d.queries), d.splits), SPLIT_STEP);
    return d;
}

/* A block may take several heads that share their keys, and so fewer queries: then less of what it
 * computes is hidden by a causal mask. Where CUs would be idle, it may use only half of its waves,
 * or take only some of the keys. */
static division best_division(const workload *w)
{
    uint32_t full = ATTENTION_ROWS(w->machine.threads);
    division best = divide(w, 1, full);
    for (uint32_t rows = full; rows >= full / 2; rows /= 2)
        for (uint32_t heads = 1; heads <= KRM_MIN(w->group, rows); heads++) {
            division d = w->group % heads ? best : divide(w, heads, rows);
            best = d.time < best.time ? d : best;
        }
    return best;
}

/* Blocks that run together should share their keys, so few pairs are started at a time. But where
 * blocks differ in length, there must be enough that the longest all start early. */
static uint64_t pairs_together(const workload *w, const division *d)
{
    uint32_t dies = w->machine.wave_size == 64 ? MOST_DIES : 1;
    bool uneven = w->problem->rule.after != ATTENTION_UNLIMITED;
    uint64_t blocks = uneven ? (uint64_t)ROUNDS_TOGETHER * w->machine.compute_units : 1;
    uint64_t least = krm_div_up(blocks, KRM_MAX(d->blocks_per_pair, 1));
    uint64_t sets = d->splits > 1 ? 1 : KRM_MAX(w->pairs / krm_align_up(least, dies), 1);
    sets = KRM_MIN(sets, KRM_MAX_GRID_YZ);
    return KRM_MIN(krm_align_up(krm_div_up(w->pairs, sets), dies), w->pairs);
}

krm_status krm_attention_grid(const attention_problem *problem, attention_machine machine,
                              attention_arguments *arguments, attention_grid *out)
{
    const krm_view *q = &problem->views[ATTENTION_Q];
    uint32_t key_heads = (uint32_t)problem->views[ATTENTION_K].shape[ATTENTION_HEADS];
    size_t slot_bytes = ATTENTION_SLOT_BYTES(machine.threads, machine.head_size);
    workload w = {problem, machine, .group = (uint32_t)q->shape[ATTENTION_HEADS] / key_heads,
                  .pairs = (uint64_t)q->shape[ATTENTION_BATCH] * key_heads,
                  .most_slots = (uint64_t)MOST_SLOTS_PER_CU * machine.compute_units};
    if (problem->workspace)
        w.most_slots = KRM_MIN(w.most_slots, problem->workspace_bytes / slot_bytes);
    division d = best_division(&w);
    if (d.blocks_per_pair > INT32_MAX || w.pairs > INT32_MAX / 2)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "Q, of shape %s, needs over 2^30 blocks; split it among several calls",
                        krm_shape_of(q).text);
    uint64_t together = pairs_together(&w, &d);
    arguments->key_heads = krm_divisor(key_heads);
    arguments->entries = (uint32_t)q->shape[ATTENTION_BATCH];
    arguments->pairs_together = (uint32_t)together;
    arguments->tiles = (uint32_t)d.tiles;
    arguments->tile_queries = d.queries;
    arguments->block_heads = krm_divisor(d.heads);
    arguments->blocks_across = krm_divisor(w.group / d.heads);
    arguments->splits = d.splits;
    arguments->split_keys = krm_divisor(d.split_keys);
    out->blocks = (krm_dim3){(uint32_t)together, (uint32_t)d.blocks_per_pair,
                             (uint32_t)krm_div_up(w.pairs, together) * d.splits};
    out->workspace_bytes = d.splits > 1 ? w.pairs * d.blocks_per_pair * d.splits * slot_bytes : 0;
    return KRM_OK;
}
