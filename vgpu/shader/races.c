/* Writes are stamped at once. Reads, which are many more, are logged, and replayed at the end of
 * the interval only if another wave wrote near them. */
#include "vgpu/shader/races.h"

#include <stdlib.h>

#include "vgpu/shader/transfer.h"

enum { LONGEST_LOG = 4096 };

/* Who touched a byte: nobody, one more than a wave's index, or several waves. */
enum { NOBODY = 0, SEVERAL = 0x3F, WHO = 0x3F, ATOMICALLY = 0x40, CHANGED_TWICE = 0x80 };

struct lds_stamp {
    uint32_t interval;
    int32_t pc; /* from the entry point */
    uint8_t owner[4];
    bool carried;
};

static void begin_interval(race_state *races)
{
    races->interval++;
    races->reads_stamped = false;
    races->handovers.acquirers = 0;
    races->written = races->written_by_several = 0;
    memset(races->written_by, 0, sizeof races->written_by);
}

void races_start(run *r, group *g)
{
    race_state *races = &g->races;
    size_t count = r->lds_bytes / 4;
    if (!handovers_reserve(&races->handovers, count, g->wave_count))
        run_out_of_memory(r);
    if (count > races->stamp_count) {
        races->writes = run_resize(r, races->writes, 2 * count * sizeof(lds_stamp));
        memset(races->writes, 0, 2 * count * sizeof(lds_stamp));
        races->reads = races->writes + count;
        races->stamp_count = count;
    }
    for (races->region_shift = 0; r->lds_bytes > 64u << races->region_shift;)
        races->region_shift++;
    races->log_count = 0;
    begin_interval(races);
}

void races_destroy(race_state *races)
{
    handovers_destroy(&races->handovers);
    free(races->log);
    free(races->writes);
}

static uint64_t regions_of(const race_state *races, const lds_access *access)
{
    return low_bits(((access->high - 1) >> races->region_shift) + 1) &
           ~low_bits(access->low >> races->region_shift);
}

static void report(run *r, const lds_access *access, uint32_t address, const lds_stamp *other,
                   const char *other_does)
{
    const char *does = access->action == ACTION_LOAD ? "reads" : "writes";
    const char *remedy = "Put a barrier between them.";
    if (other->carried || access->carried)
        remedy = "One was still in flight at the barrier between them: wait for it first, with a "
                 "release fence before the barrier.";
    run_report(
        r, &(finding){"lds-race", access->pc, address, r->dispatch->entry + (uint64_t)other->pc},
        "Wave %u %s LDS byte %u, which another wave of its workgroup %s, and nothing orders the "
        "two. %s",
        access->wave, does, address, other_does, remedy);
}

static bool touched_by_other(const race_state *races, const lds_stamp *stamp, uint32_t address,
                             unsigned me)
{
    unsigned who = stamp->owner[address % 4] & WHO;
    return stamp->interval == races->interval && who != NOBODY && who != me;
}

static lds_stamp *claim(const run *r, const race_state *races, lds_stamp *stamp,
                        const lds_access *access)
{
    if (stamp->interval != races->interval)
        *stamp = (lds_stamp){.interval = races->interval};
    stamp->pc = (int32_t)(access->pc - r->dispatch->entry);
    stamp->carried = access->carried;
    return stamp;
}

/* Waves may all write one value to a byte, or all update it atomically: order cannot matter. */
static void stamp_byte(run *r, group *g, const lds_access *access, uint32_t address,
                       bool same_value)
{
    race_state *races = &g->races;
    unsigned me = access->wave + 1u, atomic = access->action == ACTION_ATOMIC ? ATOMICALLY : 0;
    lds_stamp *stamp = &races->writes[address / 4];
    if (races->reads_stamped && touched_by_other(races, &races->reads[address / 4], address, me) &&
        !handovers_order(g, access, address / 4, true))
        report(r, access, address, &races->reads[address / 4], "reads");

    unsigned before = stamp->interval == races->interval ? stamp->owner[address % 4] : NOBODY;
    unsigned after = me | atomic;
    if (touched_by_other(races, stamp, address, me)) {
        bool harmless =
            atomic ? before & ATOMICALLY : same_value && !(before & (ATOMICALLY | CHANGED_TWICE));
        if (!harmless && !access->carried && !handovers_order(g, access, address / 4, false))
            report(r, access, address, stamp, "writes");
        after = SEVERAL | atomic;
    } else if (before != NOBODY) {
        after = me | (before & atomic) | (same_value ? before & CHANGED_TWICE : CHANGED_TWICE);
    }
    claim(r, races, stamp, access)->owner[address % 4] = (uint8_t)after;
}

static bool repeats_earlier_lane(const lds_access *access, uint64_t lane)
{
    EACH_BIT (earlier, access->lanes & low_bits((unsigned)lane))
        if (access->address[earlier] == access->address[lane])
            return true;
    return false;
}

static void stamp_write(run *r, group *g, const lds_access *access, const uint8_t *values,
                        unsigned stride)
{
    race_state *races = &g->races;
    uint64_t regions = regions_of(races, access);
    races->written_by_several |= regions & races->written & ~races->written_by[access->wave];
    races->written |= regions;
    races->written_by[access->wave] |= regions;

    handovers_note(g, access);
    lds_stamp whole = {0};
    claim(r, races, &whole, access);
    memset(whole.owner, access->wave + 1, sizeof whole.owner);
    bool by_dwords = access->bytes >= 4 && access->action == ACTION_STORE && !races->reads_stamped;
    EACH_BIT (lane, access->lanes) {
        uint32_t start = access->address[lane];
        for (unsigned i = 0; i < access->bytes;) {
            lds_stamp *stamp = &races->writes[(start + i) / 4];
            if (by_dwords && (start | i) % 4 == 0 && stamp->interval != whole.interval) {
                *stamp = whole;
                i += 4;
            } else {
                /* What one instruction's lanes write to one place lands as a single change. */
                bool again = stamp->interval == whole.interval && stamp->pc == whole.pc &&
                             (stamp->owner[(start + i) % 4] & WHO) == whole.owner[0] &&
                             repeats_earlier_lane(access, lane);
                if (!again)
                    stamp_byte(r, g, access, start + i,
                               values && values[lane * stride + i] == g->lds[start + i]);
                i++;
            }
        }
    }
}

static void replay_read(run *r, const group *g, const lds_access *access)
{
    const race_state *races = &g->races;
    uint64_t by_others =
        (races->written & ~races->written_by[access->wave]) | races->written_by_several;
    if (!(by_others & regions_of(races, access)))
        return;
    EACH_BIT (lane, access->lanes) {
        for (uint32_t at = access->address[lane], end = at + access->bytes; at < end; at++) {
            const lds_stamp *stamp = &races->writes[at / 4];
            if (stamp->interval != races->interval) {
                at |= 3;
            } else if (touched_by_other(races, stamp, at, access->wave + 1u) &&
                       !handovers_order(g, access, at / 4, false)) {
                report(r, access, at, stamp, "writes");
                return;
            }
        }
    }
}

static void stamp_read(run *r, group *g, const lds_access *access)
{
    race_state *races = &g->races;
    unsigned me = access->wave + 1u;
    races->reads_stamped = true;
    handovers_note(g, access);
    EACH_BIT (lane, access->lanes) {
        for (uint32_t at = access->address[lane], end = at + access->bytes; at < end; at++) {
            lds_stamp *stamp = &races->reads[at / 4];
            bool shared = touched_by_other(races, stamp, at, me);
            claim(r, races, stamp, access)->owner[at % 4] = (uint8_t)(shared ? SEVERAL : me);
        }
    }
}

/* Checks the logged reads, and keeps only what is still in flight. */
static void settle_log(run *r, group *g, bool interval_continues)
{
    race_state *races = &g->races;
    size_t kept = 0;
    for (size_t i = 0; i < races->log_count; i++) {
        const lds_access *access = &races->log[i];
        if (access->action == ACTION_LOAD) {
            replay_read(r, g, access);
            if (interval_continues)
                stamp_read(r, g, access);
        }
        if (may_outlast_barrier(&g->waves[access->wave], access->queue, access->ticket))
            races->log[kept++] = *access;
    }
    races->log_count = kept;
}

void races_end_interval(run *r, group *g)
{
    race_state *races = &g->races;
    settle_log(r, g, false);
    begin_interval(races);
    for (wave *w = g->waves; w < g->waves + g->wave_count; w++)
        w->lds_locks = 0;
    for (size_t i = 0; i < races->log_count; i++) {
        races->log[i].carried = true;
        if (races->log[i].action != ACTION_LOAD)
            stamp_write(r, g, &races->log[i], NULL, 0);
    }
}

/* A load straight into LDS is not ordered even against its own wave's LDS instructions. */
static void check_own_fills(wave *w, const lds_access *access)
{
    const race_state *races = &w->group->races;
    for (const lds_access *fill = races->log; fill < races->log + races->log_count; fill++) {
        if (fill->wave != access->wave || fill->queue != QUEUE_LOAD || fill->low >= access->high ||
            fill->high <= access->low || !ticket_is_after(fill->ticket, w->waits.done[QUEUE_LOAD]))
            continue;
        EACH_BIT (lane, access->lanes) {
            uint32_t at = access->address[lane];
            EACH_BIT (other, fill->lanes) {
                if (at >= fill->address[other] + fill->bytes ||
                    fill->address[other] >= at + access->bytes)
                    continue;
                run_report(w->run, &(finding){"missing-wait", access->pc, at, fill->pc},
                           "LDS byte %u is used while a load into it may still be in flight. It "
                           "needs s_waitcnt vmcnt with a count of %u or less first.",
                           at, w->waits.issued[QUEUE_LOAD] - fill->ticket);
                return;
            }
        }
    }
}

static void make_room(run *r, group *g)
{
    race_state *races = &g->races;
    if (races->log_count >= LONGEST_LOG)
        settle_log(r, g, true);
    if (2 * races->log_count >= races->log_capacity)
        races->log = run_grow(r, races->log, &races->log_capacity, sizeof *races->log);
}

/* Returns whether the access is to a flag or a lock, which waves use at once by design. */
static bool synchronises(wave *w, const instruction *in, const lds_access *access)
{
    bool reads = access->action == ACTION_LOAD || in->memory.returns;
    bool polls = reads && is_in_spin_loop(w->run, in);
    if (polls && handovers_poll(w, access)) {
        /* The reads so far are judged by what was known when they were made. */
        settle_log(w->run, w->group, true);
        handovers_acquire(w, access);
    }
    if (access->action == ACTION_LOAD)
        return polls;
    return handovers_release(w, access, polls && atomic_swaps(&in->memory.atomic));
}

void races_access(wave *w, const instruction *in, const lds_access *access, const uint8_t *values,
                  unsigned stride)
{
    group *g = w->group;
    race_state *races = &g->races;
    if (access->queue == QUEUE_LOAD)
        w->waits.last_lds_fill = access->ticket;
    else if (ticket_is_after(w->waits.last_lds_fill, w->waits.done[QUEUE_LOAD]))
        check_own_fills(w, access);
    if (g->wave_count == 1 && access->queue != QUEUE_LOAD)
        return;
    bool one_word = access->high - access->low == access->bytes && access->bytes <= 8;
    if (one_word && access->queue == QUEUE_LDS && synchronises(w, in, access))
        return;
    if (access->action != ACTION_LOAD)
        stamp_write(w->run, g, access, values, stride);
    if (races->log_count == races->log_capacity)
        make_room(w->run, g);
    races->log[races->log_count++] = *access;
}
