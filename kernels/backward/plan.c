/* The costs are fitted to the timing model. They only rank the plans. */
#include "kernels/backward/plan.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "kernels/attention/repack.h"
#include "kernels/backward/variants.h"
#include "kernels/gemm/chips.h"

typedef struct backward_chip {
    const char *prefix; /* of its name */
    int family;
    uint32_t paired_size; /* up to this head size, a CU holds two blocks */
    float extra_columns;  /* what the work between the products costs, as part of the head size */
    float cache_mib;      /* of the Infinity Cache */
    bool lifts_f16;       /* its dS is then scaled row by row, and so cannot be stored */
} backward_chip;

/* The first that matches is taken. */
static const backward_chip chips[] = {
    {"gfx10", BACKWARD_RDNA2, 64, 24, 128, false},  {"gfx1103", BACKWARD_RDNA3, 0, 40, 0, false},
    {"gfx110", BACKWARD_RDNA3, 128, 26, 64, false}, {"gfx1151", BACKWARD_RDNA3, 128, 26, 32, false},
    {"gfx11", BACKWARD_RDNA3, 0, 40, 0, false},     {"gfx12", BACKWARD_RDNA4, 96, 36, 64, false},
    {"gfx90a", BACKWARD_CDNA, 64, 20, 0, true},     {"gfx942", BACKWARD_CDNA, 64, 30, 256, false},
    {"", BACKWARD_CDNA4, 64, 45, 256, false},
};

/* Stored dS takes at most this many times Q's bytes, which keeps the workspace linear; or the
 * floor, for small tensors. Past the last limit, more would not fill the chip any better. */
#define STORED_OVER_Q 24
#define STORED_FLOOR KRM_MIB(16)
#define STORED_PER_CU KRM_MIB(6)

/* From a block's start to its loop, and from there to its end. */
#define EDGE_CYCLES 6000.0f

/* The blocks of one unit of one head. */
typedef struct pass {
    uint32_t tiles;
    float mean_ns, longest_ns;
} pass;

typedef struct estimates {
    pass by_keys, by_queries, from_shelves;
    float edge_ns, barrier_ns, bytes_per_ns, cache_bytes_per_ns, cache_bytes;
    float sharing;      /* how much longer a block takes in a CU that has others waiting */
    float stored_bytes; /* that one head writes */
} estimates;

static bool is_banded(const attention_rule *rule)
{
    return rule->before != ATTENTION_UNLIMITED || rule->after != ATTENTION_UNLIMITED;
}

uint32_t krm_backward_tiles(const backward_problem *p, const backward_plan *plan, uint32_t rows)
{
    return plan->halves * (p->batch.query_starts ? rows / plan->block_rows + p->batch.sequences
                                                 : (uint32_t)krm_div_up(rows, plan->block_rows));
}

/* Blocks that read the same rows should run at once, and on one die. But one head's rows are often
 * in few memory channels, so no more than about this many CUs should share them. */
#define CUS_PER_HEAD 16

/* Where blocks differ in length, the chip drains evenly only if the last long ones start early. */
backward_order krm_backward_order(const backward_problem *p, const backward_plan *plan,
                                  bool by_keys, uint32_t first_unit, uint32_t units, uint32_t tiles)
{
    uint64_t wanted =
        krm_div_up(plan->compute_units, CUS_PER_HEAD) * (by_keys ? 1 : p->heads_per_key_head);
    if (is_banded(&p->rule))
        wanted = KRM_MAX(wanted, krm_div_up(3 * (uint64_t)plan->compute_units, tiles));
    uint64_t together = krm_div_up(units, KRM_MAX(units / wanted, 1));
    together = krm_div_up(together, plan->dies) * plan->dies;
    return (backward_order){first_unit, units, (uint32_t)KRM_MIN(together, units), tiles};
}

/* The integral up to x of x clamped from 0 to `limit`. */
static double ramp_area(double x, double limit)
{
    return x < 0 ? 0 : x < limit ? x * x / 2 : limit * (x - limit / 2);
}

/* Blocks of `block_rows` of a sequence's `own` rows, between which lie `pairs` visible pairs. */
static pass pass_of(const attention_rule *rule, uint32_t tiles, uint32_t block_rows, double own,
                    double across, double pairs, double ns_per_pair)
{
    double longest = fmin(across, (double)rule->before + rule->after + block_rows);
    double mean = fmin(longest, pairs / fmax(own, 1) + block_rows / 2.0);
    return (pass){tiles, (float)(mean * block_rows * ns_per_pair),
                  (float)(longest * block_rows * ns_per_pair)};
}

static estimates estimate(const krm_device_info *info, const backward_chip *chip,
                          const backward_problem *p, const backward_plan *plan, uint32_t size)
{
    const gemm_chip *rates = krm_gemm_chip(info);
    const attention_rule *rule = &p->rule;
    double sequences = p->batch.query_starts ? p->batch.sequences : 1;
    double queries = p->batch.queries / sequences, keys = p->batch.keys / sequences;
    double pairs = ramp_area(keys + rule->after, keys) -
                   ramp_area(keys - queries + rule->after, keys) -
                   ramp_area(keys - rule->before - 1, keys) +
                   ramp_area(keys - queries - rule->before - 1, keys);
    double ns = 1 / (rates->rate[GEMM_F16] * rates->ghz), columns = (double)size / plan->halves;
    double first = 2.0 * size + 4 * chip->extra_columns;
    /* In the pass by queries, no multiplications hide the deriver's arithmetic. */
    double exposed = chip->family >= BACKWARD_CDNA ? 2 * chip->extra_columns : 0;
    estimates e = {
        pass_of(rule, krm_backward_tiles(p, plan, p->batch.keys), plan->block_rows, keys, queries,
                pairs, (first + 2 * columns) * ns),
        pass_of(rule, krm_backward_tiles(p, plan, p->batch.queries), plan->block_rows, queries,
                keys, pairs, (first + columns + exposed) * ns),
        pass_of(rule, plan->halves * (uint32_t)krm_div_up(p->batch.queries, BACKWARD_DQ_ROWS),
                BACKWARD_DQ_ROWS, queries, keys, pairs, 1.4 * fmax(columns, 64) * ns),
        .edge_ns = EDGE_CYCLES / rates->ghz,
        .barrier_ns = 2 * rates->launch_ns,
        .bytes_per_ns = rates->bytes_per_ns,
        .cache_bytes_per_ns = rates->cache_bytes_per_ns,
        .cache_bytes = 0.7f * chip->cache_mib * (float)KRM_MIB(1),
        .sharing = size <= chip->paired_size ? 1.7f : 1,
        .stored_bytes = (float)(2 * pairs),
    };
    return e;
}

static float ns_of(const estimates *e, const backward_plan *plan, pass each, uint32_t units,
                   uint32_t heads_per_unit)
{
    float rounds = (float)each.tiles * (float)units / (float)plan->compute_units;
    float mean = each.mean_ns * (float)heads_per_unit + e->edge_ns;
    float longest = each.longest_ns * (float)heads_per_unit + e->edge_ns;
    /* Blocks of mixed lengths fill the last round between them. */
    bool even = each.mean_ns > 0.75f * each.longest_ns;
    if (even)
        return (ceilf(rounds) - 1) * mean + longest;
    return fmaxf(longest * (rounds > 1 ? e->sharing : 1), (rounds + 0.2f) * mean);
}

/* Both kernels, for one filling of the shelves. */
static float filling_ns(const estimates *e, const backward_plan *plan, uint32_t units)
{
    if (!units)
        return 0;
    uint32_t heads = units * plan->heads_per_unit;
    float bytes = 1.2f * e->stored_bytes * (float)heads, writing = bytes / e->bytes_per_ns;
    float reading = bytes < e->cache_bytes ? bytes / e->cache_bytes_per_ns : writing;
    return fmaxf(ns_of(e, plan, e->by_keys, units, plan->heads_per_unit), writing) +
           fmaxf(ns_of(e, plan, e->from_shelves, heads, 1), reading) + 2 * e->barrier_ns;
}

static backward_region reserve(backward_plan *plan, size_t bytes)
{
    backward_region region = {krm_align_up(plan->workspace_bytes, 256), bytes};
    if (bytes)
        plan->workspace_bytes = region.start + bytes;
    return region;
}

/* What every plan needs. */
static void reserve_least(const backward_problem *p, backward_plan *plan)
{
    static const int tensors[] = {ATTENTION_Q,  ATTENTION_K, ATTENTION_V, ATTENTION_O,
                                  BACKWARD_D_O, BACKWARD_DQ, BACKWARD_DK, BACKWARD_DV};
    plan->statistics = reserve(plan, 2 * sizeof(float) * p->entries * p->heads * p->batch.queries);
    for (size_t i = 0; i < KRM_COUNT(tensors); i++)
        plan->copies[tensors[i]] = reserve(plan, krm_repacked_bytes(&p->views[tensors[i]], true));
}

/* Room for any two strips that share a shelf, each with its ends rounded out to tiles. */
static uint64_t shelf_length(const backward_problem *p, const backward_plan *plan)
{
    uint64_t slack = 2 * (uint64_t)plan->tile_rows;
    uint64_t band = (uint64_t)p->rule.before + p->rule.after + plan->block_rows + slack;
    uint64_t length = 2 * KRM_MIN(krm_align_up(p->batch.queries, plan->tile_rows), band);
    if (!p->rule.after)
        length = KRM_MIN(length, (uint64_t)p->batch.keys + plan->block_rows + 2 * slack);
    return krm_align_up(length, plan->tile_rows);
}

typedef struct choice {
    backward_plan plan;
    float ns;
} choice;

static void offer(choice *best, const backward_plan *plan, float ns)
{
    if (ns < best->ns)
        *best = (choice){*plan, ns};
}

static void offer_stored(const backward_problem *p, const estimates *e, backward_plan plan,
                         float parts_ns, choice *best)
{
    uint64_t q_bytes = (uint64_t)2 * p->entries * p->heads * p->batch.queries * p->head_size;
    uint64_t room = KRM_MAX(STORED_OVER_Q * q_bytes, STORED_FLOOR);
    plan.stored = reserve(&plan, 0);
    if (plan.stored.start > p->workspace_limit)
        return;
    room = KRM_MIN(room, STORED_PER_CU * plan.compute_units);
    room = KRM_MIN(room, p->workspace_limit - plan.stored.start);
    uint32_t strips = (uint32_t)krm_div_up(p->batch.keys, plan.block_rows);
    uint64_t length = shelf_length(p, &plan), shelf_bytes = 2 * length * plan.block_rows;
    uint64_t shelves = (uint64_t)(strips + 1) / 2 * plan.heads_per_unit;
    uint32_t units = p->entries * p->heads / plan.heads_per_unit;
    uint32_t most = (uint32_t)KRM_MIN(room / shelf_bytes / shelves, units);
    plan.shelves = (backward_shelves){.strips = strips, .length = (uint32_t)length};
    for (uint32_t count = most; count && 32 * count > most; count -= count / 16 + 1) {
        uint32_t fillings = units / count;
        plan.units_at_once = count;
        plan.stored.bytes = count * shelves * shelf_bytes;
        plan.workspace_bytes = plan.stored.start + plan.stored.bytes;
        offer(best, &plan,
              parts_ns + (float)fillings * filling_ns(e, &plan, count) +
                  filling_ns(e, &plan, units % count));
    }
}

void krm_plan_backward(const krm_device_info *info, const backward_problem *p, backward_plan *out)
{
    static const uint32_t sizes[] = {KRM_BACKWARD_HEAD_SIZES};
    const backward_chip *chip = chips;
    while (strncmp(info->chip, chip->prefix, strlen(chip->prefix)) != 0)
        chip++;
    uint32_t index = 0;
    while (sizes[index] < p->head_size)
        index++;
    uint32_t size = sizes[index];
    backward_plan least = {
        .size_index = index,
        .threads = 2 * BACKWARD_PAIRS * krm_gemm_chip(info)->wave_size,
        .block_rows = BACKWARD_BLOCK_ROWS(chip->family, size),
        .tile_rows = BACKWARD_TILE_ROWS(chip->family, size),
        .halves = size > BACKWARD_MAX_COLUMNS ? 2 : 1,
        .compute_units = info->compute_units,
        .dies = krm_dies(krm_gemm_chip(info), info->compute_units),
        .heads_per_unit = p->heads_per_key_head,
    };
    reserve_least(p, &least);
    /* The shelves' size depends on the sequences' lengths, which packing hides from the host. */
    bool may_store = p->method != KRM_BACKWARD_RECOMPUTE && !p->batch.query_starts &&
                     p->batch.queries && p->batch.keys &&
                     !(chip->lifts_f16 && p->views[ATTENTION_Q].dtype == KRM_F16);
    estimates e = estimate(info, chip, p, &least, size);
    uint32_t heads = p->entries * p->heads;
    choice recomputed = {least, INFINITY}, stored = recomputed;
    for (uint32_t parts = 1; parts <= KRM_MIN(p->heads_per_key_head, 256); parts++) {
        if (p->heads_per_key_head % parts)
            continue;
        backward_plan plan = least;
        plan.heads_per_unit = p->heads_per_key_head / parts;
        uint32_t units = heads / plan.heads_per_unit;
        if (parts > 1)
            plan.parts = reserve(&plan, 2 * sizeof(float) * units * p->batch.keys * p->head_size);
        if (plan.workspace_bytes > p->workspace_limit)
            break;
        float parts_ns =
            parts > 1 ? e.barrier_ns + 2 * (float)plan.parts.bytes / e.bytes_per_ns : 0;
        offer(&recomputed, &plan,
              parts_ns + ns_of(&e, &plan, e.by_keys, units, plan.heads_per_unit) +
                  ns_of(&e, &plan, e.by_queries, heads, 1));
        if (may_store)
            offer_stored(p, &e, plan, parts_ns, &stored);
    }
    bool stores = stored.ns < (p->method == KRM_BACKWARD_STORE ? INFINITY : recomputed.ns);
    *out = stores ? stored.plan : recomputed.plan;
}
