#include "vgpu/timing/sample.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* In units of sample_instructions: what one round may take, and what is worth skipping. */
    LARGEST_ROUND = 6,
    LEAST_SKIPPED = 8,
    LEAST_WAVE_COST = 64, /* in instructions, since even an empty wave has a trace */
    SHORTEST_WAVE_LIMIT = 1 << 11,
    LONGEST_WAVE_LIMIT = 1 << 22,
    LONGEST_SPIN = 1 << 12,
};
#define NOT_SAMPLED UINT64_MAX

static uint64_t work_done(const run *r)
{
    return r->instructions + MATRIX_WORK * r->matrix_instructions;
}

static group_trace *find_probe(const sampler *s, uint64_t number)
{
    for (unsigned i = 0; i < s->probe_count; i++)
        if (s->probes[i]->number == number)
            return s->probes[i];
    return NULL;
}

static uint64_t place_in_sample(const sample_plan *plan, uint64_t number)
{
    uint64_t at = number / plan->stride, first_of_tail = plan->population - plan->tail;
    if (number % plan->stride != plan->first || (at >= plan->head && at < first_of_tail))
        return NOT_SAMPLED;
    return at < plan->head ? at : at - first_of_tail + plan->head;
}

static uint64_t number_at(const sample_plan *plan, uint64_t place)
{
    return (place < plan->head ? place : place - plan->head + plan->population - plan->tail) *
               plan->stride +
           plan->first;
}

static double probe_mean(const sampler *s, uint64_t measure(const group_trace *))
{
    double sum = 0;
    for (unsigned i = 0; i < s->spread_probes; i++)
        sum += (double)measure(s->probes[i]);
    return KRM_MAX(sum / s->spread_probes, 1);
}

static double group_cost(const sampler *s)
{
    return KRM_MAX(probe_mean(s, trace_instructions), LEAST_WAVE_COST * s->occupancy.waves);
}

static bool wants_one_die(const sampler *s, unsigned dies)
{
    uint64_t round = (uint64_t)s->occupancy.units * s->occupancy.groups * dies;
    return s->mode != TIMING_FULL && dies > 1 && s->total >= 4 * (uint64_t)dies &&
           group_cost(s) * (double)KRM_MIN(2 * round, s->total) >
               s->recorder.k->sample_instructions;
}

/* Judges by the first workgroup of each die how much of what it reads another die reads too. */
static void find_sharing(const sampler *s, run *r, unsigned dies)
{
    const group_trace *firsts[MOST_DIES];
    for (unsigned i = 0; i < dies; i++)
        if (!(firsts[i] = find_probe(s, i)))
            return;
    traces_find_sharing(r, &s->recorder, firsts, dies);
}

static void keep_busiest_die(sample_plan *plan, uint64_t total)
{
    double work[MOST_DIES] = {0}, sum = 0;
    for (uint64_t number = 0; plan->workload.slope && number < total; number++)
        work[number % plan->dies] += workload_of(&plan->workload, number);
    for (unsigned i = 0; i < plan->dies; i++) {
        plan->first = work[i] > 1.01 * work[plan->first] ? i : plan->first;
        sum += work[i];
    }
    plan->population = krm_div_up(total - plan->first, plan->dies);
    plan->share = sum ? work[plan->first] / sum : (double)plan->population / (double)total;
    plan->stride = plan->dies;
    plan->dies = 1;
}

static void shrink_plan(sampler *s, run *r, double budget)
{
    sample_plan *plan = &s->plan;
    uint64_t round = (uint64_t)s->occupancy.units * s->occupancy.groups;
    plan->workload = workload_fit(s->probes, s->spread_probes, s->total);
    if (wants_one_die(s, plan->dies)) {
        find_sharing(s, r, plan->dies);
        keep_busiest_die(plan, s->total);
    }
    round *= plan->dies;
    uint64_t rounds = (uint64_t)KRM_MAX(budget / (group_cost(s) * (double)round), 1);
    plan->head = KRM_MIN(rounds, plan->population / round) * round;
    plan->tail = plan->population % round;
    double groups = (double)(plan->head + plan->tail);
    if (groups * probe_mean(s, trace_instructions) > LARGEST_ROUND * budget) {
        plan->cuts = true;
        double limit = LARGEST_ROUND * budget / 2 / groups / s->occupancy.waves;
        plan->wave_limit =
            (uint64_t)KRM_MIN(KRM_MAX(limit, SHORTEST_WAVE_LIMIT), LONGEST_WAVE_LIMIT);
    }
}

static void make_plan(sampler *s, run *r)
{
    sample_plan *plan = &s->plan;
    double budget = s->recorder.k->sample_instructions;
    plan->dies = r->dispatch->chip->dies;
    plan->stride = 1;
    plan->population = plan->head = s->total;
    plan->share = 1;
    plan->workload = (workload){1, 1, probe_mean(s, trace_work), 0};
    plan->instructions_per_work = probe_mean(s, trace_instructions) / plan->workload.first;
    if (s->mode != TIMING_FULL && group_cost(s) * (double)s->total > budget)
        shrink_plan(s, r, budget);

    s->traces = calloc(plan->head + plan->tail, sizeof(group_trace *));
    if (!s->traces)
        run_out_of_memory(r);
    s->planned = true;
    uint64_t left = plan->head + plan->tail;
    for (unsigned i = 0; i < s->probe_count; i++) {
        uint64_t place = place_in_sample(plan, s->probes[i]->number);
        if (place != NOT_SAMPLED) {
            s->traces[place] = s->probes[i];
            left--;
        }
    }
    double effort = (double)work_done(r) / s->probe_count * (double)s->total;
    s->skips = s->mode == TIMING_SAMPLE && !s->spun && effort > LEAST_SKIPPED * budget && left;
    if (s->skips) {
        s->skipped_work = s->observer.skips_matrix = true;
        r->groups_to_run = s->started + left;
    }
}

/* However long workgroups are, unequal ones need enough probes to show their pattern. */
static bool has_probed_enough(const sampler *s, const run *r)
{
    bool alike = s->probe_count > 1;
    for (unsigned i = 1; alike && i < s->probe_count; i++)
        alike = trace_instructions(s->probes[i]) == trace_instructions(s->probes[0]);
    bool costly = (double)r->instructions > 2 * s->recorder.k->sample_instructions;
    return (alike + costly + (s->probe_count >= LEAST_PROBES) >= 2) || s->spun ||
           s->probe_count == MOST_SPREAD_PROBES;
}

/* Each axis steps by its own irrational share, which spreads the probes evenly along all three. */
static uint64_t spread_probe(const sampler *s, const run *r)
{
    static const double steps[3] = {0.6180339887498949, 0.4142135623730951, 0.7320508075688772};
    const uint32_t *groups = r->dispatch->groups;
    uint64_t number = 0;
    for (unsigned axis = 3; axis--;)
        number = number * groups[axis] +
                 (uint64_t)(fmod(s->probe_count * steps[axis], 1) * groups[axis]);
    while (find_probe(s, number))
        number = (number + 1) % s->total;
    return number;
}

/* NOT_SAMPLED once there are enough. */
static uint64_t next_probe(sampler *s, const run *r)
{
    if (s->spread_probes == s->probe_count && !has_probed_enough(s, r)) {
        s->spread_probes++;
        return spread_probe(s, r);
    }
    unsigned dies = r->dispatch->chip->dies;
    for (unsigned i = 0; i < dies && !s->spun && wants_one_die(s, dies); i++)
        if (!find_probe(s, i))
            return i;
    return NOT_SAMPLED;
}

static uint64_t next_planned(sampler *s)
{
    for (;;) {
        uint64_t number = s->skips ? number_at(&s->plan, s->cursor++) : s->cursor++;
        uint64_t place = place_in_sample(&s->plan, number);
        if (!find_probe(s, number) && (place == NOT_SAMPLED || !s->traces[place]))
            return number;
    }
}

static struct resident *resident_in(sampler *s, run *r, const group *g)
{
    /* A group's slot changes only between dispatches. */
    while (g->slot >= s->resident_count) {
        if (s->resident_count == s->resident_capacity)
            s->residents = run_grow(r, s->residents, &s->resident_capacity, sizeof *s->residents);
        s->residents[s->resident_count++] = (struct resident){0};
    }
    return &s->residents[g->slot];
}

static uint64_t choose_group(vgpu_observer *o, run *r, const group *g)
{
    sampler *s = (sampler *)o;
    if (!s->started) {
        s->total = r->groups_to_run;
        s->occupancy = occupancy_of(r, s->recorder.k);
    }
    uint64_t number = s->planned ? NOT_SAMPLED : next_probe(s, r);
    if (!s->planned && number == NOT_SAMPLED)
        make_plan(s, r);
    struct resident *resident = resident_in(s, r, g);
    number = s->planned ? next_planned(s) : number;
    uint64_t place = s->planned ? place_in_sample(&s->plan, number) : 0;
    s->started++;
    resident->trace = NULL;
    if (place == NOT_SAMPLED)
        return number;
    group_trace *trace = calloc(1, sizeof *trace + s->occupancy.waves * sizeof(wave_trace));
    if (!trace)
        run_out_of_memory(r);
    trace->number = number;
    trace->is_spread_probe = !s->planned && s->probe_count < s->spread_probes;
    trace->wave_count = s->occupancy.waves;
    *(s->planned ? &s->traces[place] : &s->probes[s->probe_count++]) = resident->trace = trace;
    return number;
}

static bool all_past_limit(const wave *w, const group_trace *trace, uint64_t limit)
{
    const group *g = w->group;
    for (unsigned i = 0; i < g->wave_count; i++)
        if (g->waves[i].state != WAVE_ENDED && trace->waves[i].instructions < limit)
            return false;
    return true;
}

static void begin_turn(vgpu_observer *o, wave *w)
{
    sampler *s = (sampler *)o;
    group_trace *trace = s->running = s->residents[w->group->slot].trace;
    uint64_t limit = s->plan.wave_limit;
    s->recorder.trace = NULL;
    s->turn_start = w->run->instructions;
    s->turn_work = work_done(w->run);
    if (!trace)
        return;
    wave_trace *own = &trace->waves[w->index];
    if (s->skips && s->plan.cuts && !find_probe(s, trace->number)) {
        trace->cut |= own->instructions >= limit && all_past_limit(w, trace, limit);
        w->state = trace->cut ? WAVE_ENDED : w->state;
    }
    if (own->instructions < limit) {
        s->recorder.trace = own;
        s->recorder.is_probing = trace->is_spread_probe;
        s->turn_words = own->count;
        w->budget = KRM_MIN(w->budget, (int64_t)(limit - own->instructions));
    }
}

static void end_turn(vgpu_observer *o, wave *w)
{
    sampler *s = (sampler *)o;
    /* It may be waiting for work that the plan leaves out. If waves are being cut short that may
     * never come, and otherwise all must run from here on. */
    if (w->spinning && s->skips && s->plan.cuts) {
        w->state = WAVE_ENDED;
    } else if (w->spinning && s->skips) {
        s->skips = o->skips_matrix = false;
        s->cursor = 0;
        w->run->groups_to_run = s->total;
    }
    s->spun |= w->spinning;
    if (!s->running)
        return;
    wave_trace *own = &s->running->waves[w->index];
    uint64_t ran = w->run->instructions - s->turn_start;
    /* How long a wave spins here says nothing of how long it would on a GPU. */
    if (w->spinning && own->spun && ran < LONGEST_SPIN) {
        own->count = s->recorder.trace ? s->turn_words : own->count;
    } else {
        own->instructions += ran;
        own->work += work_done(w->run) - s->turn_work;
    }
    own->spun = w->spinning;
}

static void enter_block(vgpu_observer *o, wave *w, block *b)
{
    recorder *rec = &((sampler *)o)->recorder;
    if (rec->trace)
        record_block(rec, w, b);
}

static void note_access(vgpu_observer *o, wave *w, const instruction *in)
{
    recorder *rec = &((sampler *)o)->recorder;
    if (rec->trace)
        record_access(rec, w, in);
}

void sampler_start(sampler *s, timing_mode mode, const timing_constants *k, memory_state *memory,
                   void (*finish)(vgpu_observer *o, run *r))
{
    *s = (sampler){
        .observer = {choose_group, begin_turn, end_turn, enter_block, note_access, finish, false},
        .mode = mode,
        .recorder = {.k = k, .memory = memory},
        .plan.wave_limit = mode == TIMING_FULL ? INT64_MAX : LONGEST_WAVE_LIMIT};
}

void sampler_finish(sampler *s, run *r)
{
    if (!s->planned) {
        s->spun = true; /* nothing is left to skip */
        make_plan(s, r);
    }
}

void sampler_destroy(sampler *s)
{
    for (uint64_t i = 0; s->traces && i < s->plan.head + s->plan.tail; i++)
        if (s->traces[i] && !find_probe(s, s->traces[i]->number))
            trace_destroy(s->traces[i]);
    for (unsigned i = 0; i < s->probe_count; i++)
        trace_destroy(s->probes[i]);
    free(s->traces);
    free(s->residents);
    free(s->recorder.routines);
}
