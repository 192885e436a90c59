#include "vgpu/timing/replay.h"

#include <math.h>
#include <stdlib.h>

/* The units take turns of this many cycles, within which their order at shared caches is loose. */
enum { TURN_CYCLES = 128, SCALAR_CACHE_BYTES = 16 << 10 };

static void *allocate(replay *p, run *r, size_t count, size_t size)
{
    if (p->allocation_count == p->allocation_capacity)
        p->allocations = run_grow(r, p->allocations, &p->allocation_capacity, sizeof(void *));
    void *memory = calloc(KRM_MAX(count, 1), size);
    if (!memory)
        run_out_of_memory(r);
    return p->allocations[p->allocation_count++] = memory;
}

void replay_destroy(replay *p)
{
    while (p->allocation_count)
        free(p->allocations[--p->allocation_count]);
    free(p->allocations);
}

static cache passing_cache(replay *p, run *r, uint64_t bytes)
{
    uint32_t sets = (uint32_t)(bytes / LINE_BYTES / CACHE_WAYS);
    return (cache){.sets = sets ? allocate(p, r, sets, sizeof(uint32_t[CACHE_WAYS])) : NULL,
                   .set_count = sets};
}

static unsigned arrays_on_die(const vgpu_chip *chip)
{
    return chip->shader_engines * chip->arrays_per_engine;
}

static void build_unit(replay *p, run *r, unit *u, die_path *die, array_path *array)
{
    const occupancy *o = &p->sample->occupancy;
    cu_path *paths = allocate(p, r, o->cus, sizeof *paths);
    for (cu_path *path = paths; path < paths + o->cus; path++) {
        path->die = die;
        path->array = array;
        path->l0 = passing_cache(p, r, KRM_KIB(r->dispatch->chip->l1_kib));
        path->l0.unhashed = !p->context.k->l0_hashed;
        path->scalar = passing_cache(p, r, SCALAR_CACHE_BYTES);
    }
    u->next_time = INFINITY;
    u->slots = allocate(p, r, o->groups, sizeof *u->slots);
    u->simd_count = o->simds;
    for (unsigned i = 0; i < o->simds; i++)
        u->simds[i] =
            (simd){.next_time = INFINITY, .path = &paths[i % o->cus], .lds = &u->lds[i % o->cus]};
}

static uint64_t sample_size(const replay *p)
{
    return p->sample->plan.head + p->sample->plan.tail;
}

/* Only L2 and the Infinity Cache keep their lines from one dispatch to the next, and L2 only where
 * there is one of it. */
static void build_die(replay *p, run *r, unsigned index)
{
    const vgpu_chip *chip = r->dispatch->chip;
    const sampler *s = p->sample;
    die_replay *die = &p->dies[index];
    die->next_group = index;
    die->unit_count = (unsigned)KRM_MIN(s->occupancy.units,
                                        (sample_size(p) + s->plan.dies - 1 - index) / s->plan.dies);
    if (!die->unit_count)
        return;
    die->path = allocate(p, r, 1, sizeof *die->path);
    die->path->l2 = &s->recorder.memory->l2[index];
    if (chip->dies > 1)
        cache_clear(die->path->l2);
    cache_create(r, die->path->l2, KRM_KIB(chip->l2_kib));

    unsigned array_count = KRM_MIN(arrays_on_die(chip), die->unit_count);
    array_path *arrays = allocate(p, r, array_count, sizeof *arrays);
    for (unsigned i = 0; i < array_count; i++)
        arrays[i].l1 = passing_cache(p, r, KRM_KIB(p->context.k->l1_kib));
    die->units = allocate(p, r, die->unit_count, sizeof *die->units);
    for (unsigned i = 0; i < die->unit_count; i++)
        build_unit(p, r, &die->units[i], die->path, &arrays[i % array_count]);
}

/* The next unit in turn that has a slot free before `until`. Otherwise, says when one will be. */
static slot *find_slot(const replay *p, die_replay *die, double until, double *soonest)
{
    unsigned groups = p->sample->occupancy.groups;
    for (unsigned tried = 0; tried < die->unit_count; tried++) {
        unit *u = &die->units[(die->next_unit + tried) % die->unit_count];
        for (slot *each = u->slots; u->resident < groups && each < u->slots + groups; each++) {
            if (each->alive)
                continue;
            if (each->free_at < until) {
                die->next_unit = (unsigned)(u - die->units);
                return each;
            }
            *soonest = KRM_MIN(*soonest, each->free_at);
        }
    }
    return NULL;
}

/* Workgroups go to the dies in turn, and within a die to the units in turn. Returns when there may
 * next be one to start. */
static double launch_groups(replay *p, run *r, die_replay *die, double until)
{
    const sampler *s = p->sample;
    const timing_constants *k = p->context.k;
    double interval = KRM_MAX(k->group_launch_cycles, k->wave_launch_cycles * s->occupancy.waves /
                                                          r->dispatch->chip->shader_engines);
    for (; die->next_group < sample_size(p); die->next_group += s->plan.dies) {
        double soonest = INFINITY;
        if (die->dispatcher.free_at >= until)
            return die->dispatcher.free_at;
        slot *vacant = find_slot(p, die, until, &soonest);
        if (!vacant)
            return soonest;
        if (!vacant->waves)
            vacant->waves = allocate(p, r, s->occupancy.waves, sizeof *vacant->waves);
        double started = serve(&die->dispatcher, p->context.chip.epoch, interval);
        unit_launch(&p->context, &die->units[die->next_unit], vacant, s->traces[die->next_group],
                    KRM_MAX(started, vacant->free_at));
        die->next_unit = (die->next_unit + 1) % die->unit_count;
    }
    return INFINITY;
}

static double last_freed(const replay *p, const unit *u)
{
    double time = u->next_time;
    for (const slot *each = u->slots; each < u->slots + p->sample->occupancy.groups; each++)
        time = each->alive ? time : KRM_MAX(time, each->free_at);
    return time;
}

/* Returns when the die next has something to do. */
static double advance_die(replay *p, run *r, die_replay *die, double until)
{
    launch_groups(p, r, die, until);
    for (unit *u = die->units; u < die->units + die->unit_count; u++) {
        while (u->next_time < until && unit_advance(&p->context, u, until)) {
            if (die->next_group < p->sample->plan.head || u->measured)
                continue;
            u->measured = true;
            p->steady_cycles += last_freed(p, u) - u->first_start;
            p->steady_work += (double)u->work;
        }
    }
    double next = launch_groups(p, r, die, until);
    for (unit *u = die->units; u < die->units + die->unit_count; u++)
        next = KRM_MIN(next, u->next_time);
    return next;
}

static void add_site(timing_estimate *out, timing_site site)
{
    out->stalls[site.stall] += site.share;
    for (timing_site *at = out->sites; at < out->sites + TIMING_SITES; at++) {
        if (site.share > at->share) {
            timing_site displaced = *at;
            *at = site;
            site = displaced;
        }
    }
}

/* `scale` turns cycles of one die in the replay into a share of the whole dispatch's time. */
static void find_stalls(const replay *p, double scale, timing_estimate *out)
{
    const recorder *rec = &p->sample->recorder;
    const occupancy *o = &p->sample->occupancy;
    for (size_t i = 0; i < rec->routine_count; i++) {
        const routine *each = rec->routines[i];
        for (const step *s = each->steps; s < each->steps + each->count; s++) {
            for (timing_stall why = 0; why < STALL_COUNT; why++) {
                unsigned count = o->units * (why == STALL_LDS_CONFLICT ? o->cus : o->simds);
                if (s->stalls[why])
                    add_site(out, (timing_site){s->pc, why, s->stalls[why] * scale / count});
            }
        }
    }
}

static void find_busy_shares(const replay *p, const vgpu_chip *chip, double scale, double *busy)
{
    const occupancy *o = &p->sample->occupancy;
    const replay_context *c = &p->context;
    double cus = o->units * o->cus, filling = 0;
    for (timing_pipe pipe = PIPE_MATRIX; pipe <= PIPE_SCALAR; pipe++)
        busy[pipe] = c->busy[pipe] / (o->units * o->simds);
    for (const die_replay *die = p->dies; die < p->dies + p->sample->plan.dies; die++) {
        busy[PIPE_DISPATCHER] += die->dispatcher.busy;
        busy[PIPE_L2] += die->path ? die->path->l2_port.busy : 0;
        for (unsigned i = 0; i < die->unit_count; i++) {
            const unit *u = &die->units[i];
            if (i < arrays_on_die(chip))
                busy[PIPE_L1] += u->simds->path->array->port.busy / arrays_on_die(chip);
            for (const simd *each = u->simds; each < u->simds + o->cus; each++) {
                busy[PIPE_LDS] += each->lds->busy / cus;
                busy[PIPE_L0] += each->path->port.busy / cus;
                filling += each->path->fill.busy / cus;
            }
        }
    }
    busy[PIPE_L0] = KRM_MAX(busy[PIPE_L0], filling);
    for (timing_pipe pipe = PIPE_MALL; pipe <= PIPE_LINK; pipe++)
        busy[pipe] = c->chip.beyond[pipe - PIPE_MALL].busy * p->sample->plan.dies;
    for (timing_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
        busy[pipe] *= scale;
}

/* The work in the sample's workgroups, had none been cut short. */
static double whole_sample(const replay *p)
{
    if (p->sample->plan.cuts)
        return p->sample->plan.mean_work * (double)sample_size(p);
    double sum = 0;
    for (uint64_t i = 0; i < sample_size(p); i++)
        sum += (double)trace_work(p->sample->traces[i]);
    return sum;
}

static void conclude(const replay *p, const run *r, timing_estimate *out)
{
    const sample_plan *plan = &p->sample->plan;
    const occupancy *o = &p->sample->occupancy;
    const replay_context *c = &p->context;
    const vgpu_chip *chip = r->dispatch->chip;
    double replayed = 0, slots = (double)o->units * o->groups;
    for (const die_replay *die = p->dies; die < p->dies + plan->dies; die++)
        for (unsigned i = 0; i < die->unit_count; i++)
            replayed += (double)die->units[i].work;
    double sampled = whole_sample(p),
           left_out = (double)(plan->population - sample_size(p)) * plan->mean_work;
    out->cycles = c->end * sampled / replayed;
    if (left_out)
        out->cycles += left_out * p->steady_cycles / p->steady_work / (o->units * plan->dies);
    out->cycles += c->chip.first_fetch;

    double growth = (sampled + left_out) / replayed;
    double whole_chip = growth * (double)p->sample->total / (double)plan->population;
    double scale = whole_chip / chip->dies / out->cycles;
    find_busy_shares(p, chip, scale, out->busy);
    out->used = KRM_MIN((double)p->sample->total / (o->units * chip->dies), 1);
    find_stalls(p, scale / out->used, out);
    for (unsigned level = 0; level < CACHE_LEVELS; level++)
        out->hit_rate[level] =
            c->chip.reads[level] ? (double)c->chip.hits[level] / (double)c->chip.reads[level] : -1;
    out->ns = out->cycles * 1000 / c->k->clock_mhz;
    out->dram_bytes = c->chip.dram_bytes * whole_chip;
    out->filled = KRM_MIN(c->slot_cycles * scale / slots, 1);
    out->rounds = (double)p->sample->total / (slots * chip->dies);
    out->waves_per_simd = (double)o->groups * o->waves / o->simds;
    out->limit = o->limit;
    out->vgprs = r->vgprs + r->agprs;
    out->lds_bytes = r->lds_bytes;
    out->instructions = (uint64_t)llround(replayed * whole_chip * plan->mean / plan->mean_work);
    out->groups = p->sample->total;
    out->groups_timed = sample_size(p);
}

/* The caches hold only the sample's lines, which the rest of the dispatch would have displaced. */
static void forget_sample(memory_state *memory, const vgpu_chip *chip, double dram_bytes)
{
    for (size_t i = 0; i < KRM_COUNT(memory->l2); i++)
        cache_clear(&memory->l2[i]);
    if (dram_bytes > (double)KRM_MIB(chip->mall_mib))
        cache_clear(&memory->mall);
}

void replay_run(replay *p, run *r, const sampler *sample, timing_estimate *out)
{
    const vgpu_chip *chip = r->dispatch->chip;
    const sample_plan *plan = &sample->plan;
    memory_state *memory = sample->recorder.memory;
    replay_context *c = &p->context;
    p->sample = sample;
    *c = (replay_context){.k = sample->recorder.k,
                          .routines = sample->recorder.routines,
                          .wave_limit = plan->wave_limit,
                          .lanes = r->lanes,
                          .lds_slowdown =
                              r->spans_two_caches ? sample->recorder.k->lds_wgp_slowdown : 1};
    cache_create(r, &memory->mall, KRM_MIB(chip->mall_mib));
    path_start(&c->chip, c->k, &memory->mall, (double)plan->population / (double)sample->total);
    c->chip.own_misses = plan->own_misses;
    for (unsigned i = 0; i < plan->dies; i++)
        build_die(p, r, i);

    while (c->chip.epoch < INFINITY) {
        double until = c->chip.epoch + TURN_CYCLES, next = INFINITY;
        if (r->dispatch->stop && *r->dispatch->stop)
            run_abandon(r, VGPU_STOPPED);
        for (unsigned i = 0; i < plan->dies; i++) {
            double wanted = advance_die(p, r, &p->dies[i], until);
            next = KRM_MIN(next, wanted);
        }
        c->chip.epoch = next;
    }
    conclude(p, r, out);
    if (sample_size(p) < sample->total || plan->cuts)
        forget_sample(memory, chip, out->dram_bytes);
}
