#include "kernels/gemm/cut.h"

#include <math.h>

#include "base/util.h"
#include "kernels/gemm/access.h"

/* The share of a block's start and end that other blocks on its CUs cannot hide. */
#define EXPOSED_EDGE 0.3f

static uint64_t tiles_along(uint32_t length, uint32_t shift)
{
    return ((uint64_t)length + (1u << shift) - 1) >> shift;
}

/* Without SSE4.1, ceilf() is a call, and the greater part of an estimate's time. */
static float round_up(float x)
{
    float whole = (float)(int64_t)x;
    return whole + (float)(whole < x);
}

gemm_cut krm_cut(const gemm_problem *p, const gemm_chip *chip, uint32_t variant)
{
    const gemm_tile *tile = krm_gemm_tile(chip, variant);
    const gemm_epilogue *e = &p->epilogue;
    uint32_t bytes = krm_dtype_bytes(p->type), cus = p->info->compute_units;
    gemm_packed_terms terms;
    gemm_cut c = {
        chip,
        tile,
        tiles_along(e->m, tile->m_shift),
        tiles_along(e->n, tile->n_shift),
        .units = (cus + tile->unit_cus - 1) / tile->unit_cus,
        .dies = krm_dies(chip, cus),
        .depth = GEMM_DEPTH_BYTES(1u << tile->n_shift, chip->wave_size) / bytes,
        .may_join = e->n % 8 == 0 && krm_plan_output(p, &terms) != GEMM_STRIDED,
    };
    c.passes = (uint32_t)krm_div_up(p->k, c.depth);
    uint64_t tiles = c.rows * c.columns, batches = (uint64_t)p->batch[0] * p->batch[1];
    bool fills = tiles * batches >= (uint64_t)c.units * tile->resident;
    c.whole = batches == 1 ? tiles - tiles % c.units : fills ? tiles : 0;
    c.rest = (tiles - c.whole) * batches;

    float m = (float)e->m, n = (float)e->n, row_bytes = (float)p->k * (float)bytes;
    float area = (float)(1u << (tile->m_shift + tile->n_shift));
    c.tiles = (float)(tiles * batches);
    c.work_cycles =
        area * (float)c.depth / (chip->rate[variant / GEMM_TILES] * (float)tile->unit_cus);
    c.least_ns = (float)batches * ((m + n) * row_bytes + 2 * m * n) / chip->bytes_per_ns;
    c.cache_ns = c.tiles * 2 * sqrtf(area) * row_bytes / chip->cache_bytes_per_ns;
    c.part_bytes = 4 * m * n * (float)c.rest / (float)tiles;
    return c;
}

float krm_cut_together(const gemm_cut *c, uint32_t parts)
{
    float running = KRM_MIN(c->tiles, (float)(c->units * c->tile->resident));
    return KRM_MAX(running / (float)(c->dies * (c->whole ? 1 : parts)), 1);
}

/* One block reads all of a tile's parts, where a second kernel has the whole chip. */
static float join_ns(const gemm_cut *c, uint32_t parts)
{
    const gemm_adding *f = c->chip->adding;
    float bytes = c->part_bytes / (float)c->rest * (float)parts;
    return c->may_join ? f->join_ns + bytes / f->join_bytes_per_ns : INFINITY;
}

static float reduce_ns(const gemm_cut *c, uint32_t parts)
{
    return c->chip->adding->reduce_ns + c->part_bytes * (float)parts / c->chip->cache_bytes_per_ns;
}

bool krm_cut_joins(const gemm_cut *c, uint32_t parts)
{
    return join_ns(c, parts) <= reduce_ns(c, parts);
}

/* Multiplications lower the clock. Memory overlaps with them, but not perfectly.
 */
static float with_memory(const gemm_cut *c, float cycles, float memory_ns)
{
    float multiplying = c->tiles / (float)c->units * (float)c->passes * c->work_cycles;
    float ns = (cycles - multiplying) / c->chip->peak_ghz + multiplying / c->chip->ghz;
    float larger = KRM_MAX(ns, memory_ns), ratio = KRM_MIN(ns, memory_ns) / larger;
    return larger * (1 + 0.19f * ratio * ratio * ratio * ratio);
}

/* A unit is either kept busy, or waits for its blocks in turn. */
float krm_cut_ns(const gemm_cut *c, uint32_t parts)
{
    const gemm_tile *tile = c->tile;
    float units = (float)c->units, resident = (float)tile->resident, edge = tile->edge_cycles;
    float split = parts > 1 ? (float)c->rest : 0, passes = (float)c->passes;
    float whole_blocks = round_up((c->tiles - split) / units);
    float part_blocks = round_up(split * (float)parts / units),
          part_passes = round_up(passes / (float)parts);
    float busy =
        (whole_blocks * passes + part_blocks * part_passes) * (c->work_cycles + tile->full_cycles) +
        (1 + EXPOSED_EDGE * (whole_blocks + part_blocks - 1)) * edge;
    float rounds = round_up(whole_blocks / resident), lone = c->work_cycles + tile->lone_cycles;
    float after = KRM_MAX(part_blocks - (rounds * resident - whole_blocks) * (float)parts, 0);
    float waiting =
        rounds * (passes * lone + edge) + round_up(after / resident) * (part_passes * lone + edge);
    float memory_ns = KRM_MAX(c->least_ns, c->cache_ns / sqrtf(krm_cut_together(c, parts)));
    float ns = with_memory(c, KRM_MAX(busy, waiting), memory_ns);
    if (parts == 1)
        return ns;
    return ns + c->part_bytes * (float)parts / c->chip->bytes_per_ns +
           KRM_MIN(join_ns(c, parts), reduce_ns(c, parts));
}

float krm_cut_balanced_ns(const gemm_cut *c)
{
    float passes = c->tiles / (float)c->units * (float)c->passes;
    float cycles = passes * (c->work_cycles + c->tile->full_cycles) + c->tile->edge_cycles;
    return with_memory(c, cycles, c->least_ns) + c->chip->adding->join_ns;
}
