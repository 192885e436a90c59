#include "vgpu/timing/replay.h"

#include <math.h>
#include <stdlib.h>

#include "vgpu/timing/power.h"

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
        u->simds[i] = (simd){.next_time = INFINITY,
                             .path = &paths[i & (o->cus - 1)],
                             .lds = &u->lds[i & (o->cus - 1)]};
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
    die->path->l2->channels = p->context.chip.channels[PIPE_L2];

    unsigned array_count = KRM_MIN(arrays_on_die(chip), die->unit_count);
    array_path *arrays = allocate(p, r, array_count, sizeof *arrays);
    for (unsigned i = 0; i < array_count; i++)
        arrays[i].l1 = passing_cache(p, r, KRM_KIB(p->context.k->l1_kib));
    die->units = allocate(p, r, die->unit_count, sizeof *die->units);
    for (unsigned array = 0; array < array_count; array++)
        for (unsigned i = array; i < die->unit_count; i += array_count)
            build_unit(p, r, &die->units[i], die->path, &arrays[array]);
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
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): build_die made unit_count of them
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

/* Leaves the caches as the whole dispatch would, as nearly as its sample can tell. */
static void allow_for_the_rest(const replay *p, const vgpu_chip *chip, double dram_bytes)
{
    const sampler *s = p->sample;
    memory_state *memory = s->recorder.memory;
    double size = (double)KRM_MIB(chip->mall_mib), written = 0;
    if (memory->unseen_bytes &&
        (memory->unseen_bytes -= dram_bytes * memory->unseen_bytes / size) < LINE_BYTES) {
        memory->unseen_bytes = 0;
        memset(memory->written, 0, sizeof memory->written);
    }
    if (sample_size(p) == s->total && !s->plan.cuts)
        return;
    for (size_t i = 0; i < KRM_COUNT(memory->l2); i++)
        cache_clear(&memory->l2[i]);
    cache_displace(&memory->mall, dram_bytes - p->context.chip.dram_bytes);
    if (dram_bytes >= size)
        return;
    for (unsigned i = 0; i < s->spread_probes; i++)
        written += trace_note_writes(&s->recorder, s->probes[i]) / s->spread_probes;
    memory->unseen_bytes += KRM_MIN(written * (double)s->total, dram_bytes);
}

/* By the load so far. */
static double present_clock(const replay *p)
{
    const replay_context *c = &p->context;
    const occupancy *o = &p->sample->occupancy;
    double cycles = (c->chip.epoch + TURN_CYCLES) * o->units * o->simds * p->sample->plan.dies;
    return power_clock_mhz(c->k, c->busy[PORT_MATRIX] / cycles, c->busy[PORT_VECTOR] / cycles);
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
    path_start(&c->chip, c->k, memory, chip->dies, plan->share);
    c->chip.unseen_lines =
        memory->unseen_bytes / LINE_BYTES * (double)sample_size(p) / (double)sample->total;
    const occupancy *o = &sample->occupancy;
    p->schedule = (schedule){o, allocate(p, r, (size_t)o->units * o->groups, sizeof(double))};
    for (unsigned i = 0; i < plan->dies; i++)
        build_die(p, r, i);

    while (c->chip.epoch < INFINITY) {
        double until = c->chip.epoch + TURN_CYCLES, next = INFINITY, clock = present_clock(p);
        path_set_clock(&c->chip, clock);
        if (r->dispatch->stop && *r->dispatch->stop)
            run_abandon(r, VGPU_STOPPED);
        for (unsigned i = 0; i < plan->dies; i++) {
            double wanted = advance_die(p, r, &p->dies[i], until);
            next = KRM_MIN(next, wanted);
        }
        p->elapsed_ns += ((next < INFINITY ? next : c->end) - c->chip.epoch) * 1000 / clock;
        c->chip.epoch = next;
    }
    replay_conclude(p, r, out);
    allow_for_the_rest(p, chip, out->dram_bytes);
}
