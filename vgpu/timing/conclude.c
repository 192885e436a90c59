/* Scales what a replay counted to the whole dispatch. */
#include <math.h>

#include "vgpu/timing/replay.h"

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

/* A scale turns cycles of one die in the replay into a share of the whole dispatch's time. */
static void find_stalls(const replay *p, double idle_scale, double scale, timing_estimate *out)
{
    memset(out->stalls, 0, sizeof out->stalls);
    memset(out->sites, 0, sizeof out->sites);
    const recorder *rec = &p->sample->recorder;
    const occupancy *o = &p->sample->occupancy;
    for (size_t i = 0; i < rec->routine_count; i++) {
        const routine *each = rec->routines[i];
        for (const step *s = each->steps; s < each->steps + each->count; s++) {
            for (timing_stall why = 0; why < STALL_COUNT; why++) {
                unsigned count = o->units * (why == STALL_LDS_CONFLICT ? o->cus : o->simds);
                double factor = why < STALL_IDLE_COUNT ? idle_scale : scale;
                if (s->stalls[why])
                    add_site(out, (timing_site){s->pc, why, s->stalls[why] * factor / count});
            }
        }
    }
}

/* The sample's last round stalls more than the rounds that it stands for, so its shares can add up
 * to more time than there is. */
static void fit_stalls(const replay *p, double scale, timing_estimate *out)
{
    find_stalls(p, scale, scale, out);
    double idle = 0, working = KRM_MAX(out->busy[PIPE_MATRIX], out->busy[PIPE_VECTOR]) / out->used;
    for (timing_stall why = 0; why < STALL_IDLE_COUNT; why++)
        idle += out->stalls[why];
    if (idle && idle + working > 1)
        find_stalls(p, scale * KRM_MAX(1 - working, 0) / idle, scale, out);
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
        busy[pipe] = KRM_MIN(busy[pipe] * scale, 1);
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

void replay_conclude(const replay *p, const run *r, timing_estimate *out)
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
    fit_stalls(p, scale / out->used, out);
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
