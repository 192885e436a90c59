/* Scales what a replay counted to the whole dispatch. */
#include <math.h>

#include "vgpu/timing/power.h"
#include "vgpu/timing/replay.h"

/* A cut leaves the replay too much of a wave's start. So what each routine cost there is weighed by
 * how often whole waves enter it. */
typedef struct mix {
    double entries;                    /* in the replay for each in the probes, were there no cut */
    double cycles, dram_bytes, matrix; /* for a unit of whole waves' work, over the replay's */
} mix;

static mix find_mix(const replay *p)
{
    const recorder *rec = &p->sample->recorder;
    struct {
        double work, cycles, dram_bytes, matrix;
    } cut = {0}, whole = {0};
    double unseen = 0;
    for (size_t i = 0; p->sample->plan.cuts && i < rec->routine_count; i++) {
        const routine *each = rec->routines[i];
        double probed = (double)each->use.probed, replayed = (double)each->use.replayed;
        cut.work += replayed * each->work;
        cut.cycles += each->use.cycles;
        cut.dram_bytes += each->use.dram_bytes;
        cut.matrix += replayed * (each->work - each->count);
        whole.work += probed * each->work;
        whole.cycles += replayed ? probed / replayed * each->use.cycles : 0;
        whole.dram_bytes += replayed ? probed / replayed * each->use.dram_bytes : 0;
        whole.matrix += probed * (each->work - each->count);
        unseen += replayed ? 0 : probed * each->work;
    }
    if (!whole.work || !cut.cycles)
        return (mix){0, 1, 1, 1};
    /* What the replay never reached is taken to cost its mean. */
    double entries = cut.work / whole.work, rest = unseen / whole.work;
    return (mix){entries, whole.cycles * entries / cut.cycles + rest,
                 cut.dram_bytes ? whole.dram_bytes * entries / cut.dram_bytes + rest : 1,
                 cut.matrix ? whole.matrix * entries / cut.matrix : 1};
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

/* A scale turns cycles of one die in the replay into a share of the whole dispatch's time. */
static void find_stalls(const replay *p, double idle_scale, double scale, timing_estimate *out)
{
    memset(out->stalls, 0, sizeof out->stalls);
    memset(out->sites, 0, sizeof out->sites);
    const recorder *rec = &p->sample->recorder;
    const occupancy *o = &p->sample->occupancy;
    double entries = find_mix(p).entries;
    for (size_t i = 0; i < rec->routine_count; i++) {
        const routine *each = rec->routines[i];
        double weight =
            entries ? entries * (double)each->use.probed / (double)KRM_MAX(each->use.replayed, 1)
                    : 1;
        for (const step *s = each->steps; s < each->steps + each->count; s++) {
            for (timing_stall why = 0; why < STALL_COUNT; why++) {
                unsigned count = o->units * (why == STALL_LDS_CONFLICT ? o->cus : o->simds);
                double factor = weight * (why < STALL_IDLE_COUNT ? idle_scale : scale);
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

static double mean_busy(const server *channels, unsigned count)
{
    double sum = 0;
    for (unsigned i = 0; i < count; i++)
        sum += channels[i].busy;
    return sum / count;
}

/* In cycles, summed over the dies in the replay. */
static void find_busy_cycles(const replay *p, const vgpu_chip *chip, double *busy)
{
    const occupancy *o = &p->sample->occupancy;
    const replay_context *c = &p->context;
    double cus = o->units * o->cus, filling = 0;
    for (timing_pipe pipe = PIPE_MATRIX; pipe <= PIPE_SCALAR; pipe++)
        busy[pipe] = c->busy[pipe] / (o->units * o->simds);
    for (const die_replay *die = p->dies; die < p->dies + p->sample->plan.dies; die++) {
        busy[PIPE_DISPATCHER] += die->dispatcher.busy;
        busy[PIPE_L2] += die->path ? mean_busy(die->path->l2_ports, c->chip.channels[PIPE_L2]) : 0;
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
        busy[pipe] = mean_busy(c->chip.beyond[pipe - PIPE_MALL], c->chip.channels[pipe]) *
                     p->sample->plan.dies;
    busy[PIPE_MALL] = KRM_MAX(busy[PIPE_MALL], c->chip.atomics.busy * p->sample->plan.dies);
}

/* The work of a workgroup in the sample, had it not been cut short. */
static double whole_work(const replay *p, uint64_t place)
{
    const group_trace *trace = p->sample->traces[place];
    return p->sample->plan.cuts ? workload_of(&p->sample->plan.workload, trace->number)
                                : (double)trace_work(trace);
}

/* What a cut leaves of it. */
static double replayed_work(const replay *p, uint64_t place)
{
    const sample_plan *plan = &p->sample->plan;
    double most =
        (double)plan->wave_limit * p->sample->occupancy.waves / plan->instructions_per_work;
    return plan->cuts ? KRM_MIN(whole_work(p, place), most) : whole_work(p, place);
}

static double sample_length(replay *p, double work_of(const replay *p, uint64_t place))
{
    double longest = 0;
    for (unsigned die = 0; die < p->sample->plan.dies; die++) {
        for (uint64_t i = die; i < sample_size(p); i += p->sample->plan.dies)
            schedule_add(&p->schedule, work_of(p, i));
        double length = schedule_finish(&p->schedule);
        longest = KRM_MAX(longest, length);
    }
    return longest;
}

static double grid_length(replay *p, unsigned dies)
{
    double longest = 0;
    for (unsigned die = 0; die < dies; die++) {
        for (uint64_t number = die; number < p->sample->total; number += dies)
            schedule_add(&p->schedule, workload_of(&p->sample->plan.workload, number));
        double length = schedule_finish(&p->schedule);
        longest = KRM_MAX(longest, length);
    }
    return longest;
}

/* Sets the cycles, and returns the work of all the workgroups that the replay's dies get. */
static double extend(replay *p, const vgpu_chip *chip, double replayed, timing_estimate *out)
{
    const sample_plan *plan = &p->sample->plan;
    const occupancy *o = &p->sample->occupancy;
    double sampled = 0, mean = workload_mean(&plan->workload);
    for (uint64_t i = 0; i < sample_size(p); i++)
        sampled += whole_work(p, i);
    double left_out = (double)(plan->population - sample_size(p)) * mean;
    double stretch = sampled / replayed, more = left_out / (o->units * plan->dies);
    /* Unequal workgroups leave some slots idle at the end, by how they are ordered. */
    if (plan->workload.slope) {
        double length = sample_length(p, whole_work);
        if (plan->cuts)
            stretch = length / sample_length(p, replayed_work);
        if (left_out) {
            more = (grid_length(p, chip->dies) - length) * o->groups;
            left_out = KRM_MAX(mean * (double)p->sample->total * plan->share - sampled, 0);
        }
    }
    out->cycles = p->context.end * stretch;
    /* Waves that first wait for all of their data seem slow until they end. But the middle of a
     * dispatch is no slower than the whole sample, which has a start and an end to pay for. */
    double overall = p->context.end * o->units * plan->dies / replayed;
    if (p->steady_work)
        out->cycles += more * KRM_MIN(p->steady_cycles / p->steady_work, overall);
    return sampled + left_out;
}

/* Power is judged as if the kernel ran over and over, with a barrier between. The share of the
 * time that memory takes keeps the length that it had in the replay. */
static void apply_clock(const replay *p, timing_estimate *out)
{
    const timing_constants *k = p->context.k;
    double in_replay = p->context.end * 1000 / p->elapsed_ns;
    double duty = out->cycles / (out->cycles + k->barrier_ns * in_replay / 1000);
    double clock = power_clock_mhz(k, out->busy[PIPE_MATRIX] * duty, out->busy[PIPE_VECTOR] * duty);
    double memory =
        KRM_MAX(KRM_MAX(out->busy[PIPE_MALL], out->busy[PIPE_DRAM]), out->busy[PIPE_LINK]);
    out->ns = out->cycles * 1000 / clock;
    if (k->peak_mhz > k->clock_mhz) {
        out->ns += memory * memory * (out->cycles * 1000 / in_replay - out->ns);
        out->ns = KRM_MAX(out->ns, out->dram_bytes / k->dram_gbps);
        clock = out->cycles * 1000 / out->ns;
    }
    out->clock_mhz = clock;
}

void replay_conclude(replay *p, const run *r, timing_estimate *out)
{
    const sample_plan *plan = &p->sample->plan;
    const occupancy *o = &p->sample->occupancy;
    const replay_context *c = &p->context;
    const vgpu_chip *chip = r->dispatch->chip;
    double replayed = 0, slots = (double)o->units * o->groups;
    for (const die_replay *die = p->dies; die < p->dies + plan->dies; die++)
        for (unsigned i = 0; i < die->unit_count; i++)
            replayed += (double)die->units[i].work;
    double work = extend(p, chip, replayed, out), growth = work / replayed;
    double whole_chip = growth / plan->share, *busy = out->busy;

    mix uncut = find_mix(p);
    out->cycles *= uncut.cycles;
    find_busy_cycles(p, chip, busy);
    busy[PIPE_MATRIX] *= uncut.matrix;
    busy[PIPE_DRAM] *= uncut.dram_bytes;
    /* However a sample misleads, no pipe can be busy for more than all of the time. */
    for (timing_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
        out->cycles = KRM_MAX(out->cycles, busy[pipe] * growth / plan->dies);
    out->cycles += c->chip.first_fetch;

    double scale = whole_chip / chip->dies / out->cycles;
    for (timing_pipe pipe = 0; pipe < PIPE_COUNT; pipe++) {
        bool is_shared = pipe >= PIPE_MALL && pipe <= PIPE_LINK;
        busy[pipe] *= is_shared ? growth / plan->dies / out->cycles : scale;
    }
    out->used = KRM_MIN((double)p->sample->total / (o->units * chip->dies), 1);
    fit_stalls(p, scale / out->used, out);
    for (unsigned level = 0; level < CACHE_LEVELS; level++)
        out->hit_rate[level] =
            c->chip.reads[level] ? (double)c->chip.hits[level] / (double)c->chip.reads[level] : -1;
    out->dram_bytes = c->chip.dram_bytes * uncut.dram_bytes * whole_chip;
    apply_clock(p, out);
    out->filled = KRM_MIN(c->slot_cycles * scale / slots, 1);
    out->rounds = (double)p->sample->total / (slots * chip->dies);
    out->waves_per_simd = (double)o->groups * o->waves / o->simds;
    out->limit = o->limit;
    out->vgprs = r->vgprs + r->agprs;
    out->lds_bytes = r->lds_bytes;
    out->instructions = (uint64_t)llround(replayed * whole_chip * plan->instructions_per_work);
    out->groups = p->sample->total;
    out->groups_timed = sample_size(p);
}
