/* A SIMD issues whichever wave can go soonest; among equals, the one of highest priority and then
 * the oldest. Time in which it does no arithmetic is blamed on the instruction that ends it. */
#include "vgpu/timing/unit.h"

#include <math.h>

static void delay(timed_wave *w, double until, timing_stall why, step *blamed)
{
    if (until > w->ready) {
        w->ready = until;
        w->stall = (uint8_t)why;
        w->blamed = blamed;
    }
}

/* When no more than `may_remain` of the queue's operations are outstanding. */
static double drained_at(const timed_wave *w, wait_queue queue, unsigned may_remain)
{
    return may_remain < KRM_MIN(w->issued[queue], QUEUE_DEPTH)
               ? w->done[queue][(w->issued[queue] - 1 - may_remain) % QUEUE_DEPTH]
               : 0;
}

static void count_until(timed_wave *w, wait_queue queue, double done)
{
    double previous = drained_at(w, queue, 0);
    w->done[queue][w->issued[queue]++ % QUEUE_DEPTH] = KRM_MAX(done, previous);
}

/* Finds when the wave's next step can go. */
static void prepare(timed_wave *w)
{
    static const timing_stall stalls[QUEUE_COUNT] = {STALL_MEMORY, STALL_MEMORY, STALL_LDS,
                                                     STALL_SCALAR_LOAD};
    step *s = w->next;
    double operands = 0;
    for (unsigned i = 0; i < s->read_count; i++)
        operands = KRM_MAX(operands, w->written[s->reads[i]]);
    delay(w, operands, STALL_DEPENDENCY, s);
    if (s->kind == STEP_WAIT) {
        for (wait_queue queue = 0; queue < QUEUE_COUNT; queue++)
            delay(w, drained_at(w, queue, s->wait[queue]), stalls[queue], s);
    } else if (s->kind == STEP_MEMORY) {
        delay(w, drained_at(w, s->queue, QUEUE_DEPTH - 2), STALL_MEMORY_QUEUE, s);
    }
}

static bool enter_routine(const replay_context *c, timed_wave *w)
{
    if (w->word == w->last_word || w->instructions >= c->wave_limit)
        return false;
    routine *next = c->routines[*w->word++];
    if (w->routine && w->routine->end != next->pc)
        delay(w, w->ready + c->k->branch_cycles, STALL_BRANCH, w->end - 1);
    next->use.replayed++;
    w->routine = next;
    w->next = next->steps;
    w->end = next->steps + next->count;
    w->instructions += next->count;
    return true;
}

void unit_launch(replay_context *c, unit *u, slot *in, const group_trace *trace, double time)
{
    *in = (slot){.waves = in->waves, .started_at = time, .free_at = time};
    for (unsigned i = 0; i < trace->wave_count && trace->waves[i].count; i++) {
        simd *home = &u->simds[u->next_simd];
        for (unsigned j = 1; j < u->simd_count; j++)
            if (u->simds[(u->next_simd + j) % u->simd_count].wave_count < home->wave_count)
                home = &u->simds[(u->next_simd + j) % u->simd_count];
        u->next_simd = (unsigned)(home - u->simds + 1) % u->simd_count;

        /* The times left by the slot's last wave all lie in the past. */
        timed_wave *w = &in->waves[in->wave_count++];
        memset(w, 0, offsetof(timed_wave, done));
        w->word = trace->waves[i].words;
        w->last_word = w->word + trace->waves[i].count;
        w->slot = in;
        w->simd = home;
        enter_routine(c, w);
        delay(w, time + c->k->wave_start_cycles, STALL_WAVE_START, w->next);
        home->waves[home->wave_count++] = w;
        home->next_time = -1;
        home->working_until = home->wave_count > 1 ? home->working_until : time;
    }
    if (!u->work && !u->resident)
        u->first_start = time;
    in->alive = in->wave_count;
    u->resident += in->alive > 0;
    u->next_time = KRM_MIN(u->next_time, time);
}

static void open_barrier_if_full(const replay_context *c, slot *room, double now)
{
    if (!room->arrived || room->arrived < room->alive)
        return;
    room->arrived = 0;
    room->barriers++;
    room->opened_at = now + (room->wave_count > 1 ? c->k->barrier_cycles : 0);
    for (timed_wave *w = room->waves; w < room->waves + room->wave_count; w++) {
        if (w->ready == INFINITY) {
            w->ready = room->opened_at;
            w->simd->next_time = -1;
            prepare(w);
        }
    }
}

static bool has_arrived(const timed_wave *w)
{
    return w->signalled && w->barriers == w->slot->barriers;
}

static void pass_barrier(const replay_context *c, timed_wave *w, step *s, double now)
{
    slot *room = w->slot;
    if (s->kind != STEP_AWAIT && !has_arrived(w)) {
        w->signalled = true;
        w->barriers = room->barriers;
        room->arrived++;
        open_barrier_if_full(c, room, now);
    }
    if (s->kind != STEP_SIGNAL)
        delay(w, has_arrived(w) ? INFINITY : room->opened_at, STALL_BARRIER, s);
}

/* True if it was the last of its workgroup. */
static bool end_wave(replay_context *c, unit *u, timed_wave *w, double now)
{
    simd *home = w->simd;
    slot *room = w->slot;
    unsigned at = 0;
    while (home->waves[at] != w)
        at++;
    memmove(&home->waves[at], &home->waves[at + 1],
            (--home->wave_count - at) * sizeof(timed_wave *));
    w->ready = 0;
    room->free_at = KRM_MAX(room->free_at, KRM_MAX(now, home->working_until));
    for (wait_queue queue = 0; queue < QUEUE_COUNT; queue++)
        room->free_at = KRM_MAX(room->free_at, drained_at(w, queue, 0));
    room->arrived -= has_arrived(w);
    if (--room->alive) {
        open_barrier_if_full(c, room, now);
        return false;
    }
    u->resident--;
    c->slot_cycles += room->free_at - room->started_at;
    c->end = KRM_MAX(c->end, room->free_at);
    return true;
}

static void use_lds(const replay_context *c, timed_wave *w, step *s, double now)
{
    lds_cost cost = {.cycles = (uint16_t)(c->lanes / LANES)};
    if (s->kind == STEP_LDS)
        memcpy(&cost, w->word++, sizeof cost);
    double served = serve(w->simd->lds, now, cost.cycles * c->lds_slowdown);
    s->stalls[STALL_LDS_CONFLICT] += cost.conflict * c->lds_slowdown;
    count_until(w, QUEUE_LDS, served + c->k->lds_latency);
    delay(w, served - c->k->lds_queue_cycles, STALL_LDS_QUEUE, s);
}

static void use_memory(replay_context *c, timed_wave *w, step *s, double now)
{
    const timing_constants *k = c->k;
    cu_path *path = w->simd->path;
    access_head head;
    memcpy(&head, w->word++, sizeof head);
    double served =
        serve(&path->port, now, KRM_MAX(head.bytes / k->l0_bytes, head.lines * k->l0_line_cycles));
    double done = served + (head.lines ? k->l0_latency : k->lds_latency);
    double dram_bytes = c->chip.dram_bytes;
    c->chip.shared = s->shared;
    for (unsigned i = 0; i < head.lines; i++) {
        uint32_t line = *w->word++;
        double time =
            s->action == ACTION_LOAD    ? path_read(&c->chip, path, line, s->bypasses_l0, served)
            : s->action == ACTION_STORE ? path_write(&c->chip, path, line, served)
                                        : path_atomic(&c->chip, path, line, head.repeats, served);
        done = KRM_MAX(done, time);
    }
    w->routine->use.dram_bytes += c->chip.dram_bytes - dram_bytes;
    if (s->to_lds)
        serve(w->simd->lds, now, head.bytes / k->lds_bus_bytes);
    count_until(w, s->queue, done);
    delay(w, served - k->l0_queue_cycles, STALL_MEMORY_QUEUE, s);
}

static void occupy(replay_context *c, simd *home, step *s, double now)
{
    for (unsigned i = 0; i < STEP_PORTS && s->ports[i] != PORT_NONE; i++) {
        home->free_at[s->ports[i]] = now + s->holds[i];
        c->busy[s->ports[i]] += s->holds[i];
    }
    for (unsigned i = 0; i < KRM_COUNT(s->writes); i++)
        for (unsigned j = 0; j < s->writes[i].count; j++)
            home->chosen->written[s->writes[i].first + j] = now + s->latency;
    if (s->kind == STEP_ARITHMETIC) {
        home->working_until = KRM_MAX(home->working_until, now + s->holds[0]);
        if (s->conflict)
            s->stalls[STALL_REGISTER_CONFLICT] += s->conflict;
    } else if (s->port_cycles) {
        double *vector = &home->free_at[PORT_VECTOR];
        *vector = KRM_MAX(*vector, now) + s->port_cycles;
        c->busy[PORT_VECTOR] += s->port_cycles;
        home->working_until = KRM_MAX(home->working_until, *vector);
    }
}

/* True if a workgroup has ended. */
static bool issue(replay_context *c, unit *u, simd *home)
{
    timed_wave *w = home->chosen;
    step *s = w->next;
    double now = home->next_time, accounted = home->working_until;
    if (now > home->working_until) {
        bool held_by_port = now > w->ready;
        (held_by_port ? s : w->blamed)->stalls[held_by_port ? STALL_ISSUE : w->stall] +=
            now - home->working_until;
        home->working_until = now;
    }
    occupy(c, home, s, now);
    home->next_time = -1;
    u->work += s->ports[0] == PORT_MATRIX ? 1 + MATRIX_WORK : 1;
    w->routine->use.cycles += home->working_until - accounted;
    w->ready = now + s->issue;
    w->stall = STALL_ISSUE;
    w->blamed = s;
    if (s->kind == STEP_LDS || s->kind == STEP_CROSS_LANE)
        use_lds(c, w, s, now);
    else if (s->kind == STEP_MEMORY)
        use_memory(c, w, s, now);
    else if (s->kind == STEP_SCALAR_LOAD)
        count_until(w, QUEUE_SCALAR, path_read_scalar(&c->chip, home->path, *w->word++, now));
    else if (s->kind == STEP_PRIORITY)
        w->priority = s->priority;
    else if (s->kind >= STEP_SIGNAL)
        pass_barrier(c, w, s, now);

    if (++w->next == w->end && !enter_routine(c, w))
        return end_wave(c, u, w, now);
    prepare(w);
    return false;
}

static void choose(simd *home)
{
    double soonest = INFINITY;
    timed_wave *chosen = NULL;
    for (unsigned i = 0; i < home->wave_count; i++) {
        timed_wave *w = home->waves[i];
        if (w->ready > soonest)
            continue;
        const uint8_t *ports = w->next->ports;
        double time = KRM_MAX(KRM_MAX(w->ready, home->free_at[ports[0]]),
                              KRM_MAX(home->free_at[ports[1]], home->free_at[ports[2]]));
        if (time < soonest || (chosen && time == soonest && w->priority > chosen->priority)) {
            soonest = time;
            chosen = w;
        }
    }
    home->next_time = soonest;
    home->chosen = chosen;
}

bool unit_advance(replay_context *c, unit *u, double until)
{
    for (;;) {
        simd *first = u->simds;
        for (simd *each = u->simds; each < u->simds + u->simd_count; each++) {
            if (each->next_time < 0)
                choose(each);
            if (each->next_time < first->next_time)
                first = each;
        }
        u->next_time = first->next_time;
        if (u->next_time >= until || !first->chosen)
            return false;
        if (issue(c, u, first))
            return true;
    }
}
