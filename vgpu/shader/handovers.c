#include "vgpu/shader/handovers.h"

#include <stdlib.h>

#include "vgpu/shader/wave.h"

struct lds_flag {
    uint32_t interval;
    bool polled, is_lock;
    uint32_t released[MOST_WAVES];
};

struct lds_use {
    uint32_t interval, ticket;
    uint32_t locks; /* held at every use */
};

bool handovers_reserve(handover_state *state, size_t dwords, size_t waves)
{
    if (!dwords || (dwords <= state->dwords && waves <= state->waves))
        return true;
    dwords = KRM_MAX(dwords, state->dwords);
    waves = KRM_MAX(waves, state->waves);
    handovers_destroy(state);
    state->flags = calloc(dwords, sizeof *state->flags);
    state->uses = calloc(2 * waves * dwords, sizeof *state->uses);
    state->dwords = state->flags && state->uses ? dwords : 0;
    state->waves = waves;
    return state->dwords;
}

void handovers_destroy(handover_state *state)
{
    free(state->flags);
    free(state->uses);
}

static lds_use *use_of(const handover_state *state, size_t index, bool reads, uint32_t dword)
{
    return &state->uses[(2 * index + reads) * state->dwords + dword];
}

void handovers_note(group *g, const lds_access *access)
{
    lds_use *uses = use_of(&g->races.handovers, access->wave, access->action == ACTION_LOAD, 0);
    lds_use fresh = {g->races.interval, access->ticket, access->locks};
    /* Nothing releases a load straight into LDS, whose ticket is of another queue. */
    if (access->queue != QUEUE_LDS)
        fresh = (lds_use){fresh.interval, UINT32_MAX, 0};
    const uint32_t last_byte = access->bytes - 1u;
    EACH_BIT (lane, access->lanes) {
        uint32_t at = access->address[lane];
        for (lds_use *use = uses + at / 4; use <= uses + (at + last_byte) / 4; use++)
            *use = use->interval != fresh.interval
                       ? fresh
                       : (lds_use){fresh.interval, KRM_MAX(use->ticket, fresh.ticket),
                                   use->locks & fresh.locks};
    }
}

bool handovers_order(const group *g, const lds_access *access, uint32_t dword, bool reads)
{
    const handover_state *state = &g->races.handovers;
    if (!(state->acquirers >> access->wave & 1) || access->queue != QUEUE_LDS)
        return false;
    for (unsigned other = 0; other < g->wave_count; other++) {
        const lds_use *use = use_of(state, other, reads, dword);
        if (other != access->wave && use->interval == g->races.interval &&
            use->ticket > state->known[access->wave][other] && !(use->locks & access->locks))
            return false;
    }
    return true;
}

static lds_flag *flag_at(group *g, const lds_access *access)
{
    lds_flag *flag = &g->races.handovers.flags[access->low / 4];
    if (flag->interval != g->races.interval)
        *flag = (lds_flag){.interval = g->races.interval};
    return flag;
}

static void join_tickets(uint32_t *to, const uint32_t *from)
{
    for (unsigned i = 0; i < MOST_WAVES; i++)
        to[i] = KRM_MAX(to[i], from[i]);
}

bool handovers_release(wave *w, const lds_access *access, bool takes_lock)
{
    const handover_state *state = &w->group->races.handovers;
    lds_flag *flag = flag_at(w->group, access);
    /* Who gets a lock first is luck, so a lock orders only what is done under it. */
    uint32_t lock = 1u << access->low / 4 % 32;
    flag->is_lock |= takes_lock;
    if (takes_lock || (flag->is_lock && w->lds_locks & lock)) {
        w->lds_locks = takes_lock ? w->lds_locks | lock : w->lds_locks & ~lock;
        return true;
    }
    /* Only a read-modify-write passes on what the earlier value released. */
    if (access->action != ACTION_ATOMIC)
        memset(flag->released, 0, sizeof flag->released);
    if (state->acquirers >> w->index & 1)
        join_tickets(flag->released, state->known[w->index]);
    flag->released[w->index] = w->waits.done[QUEUE_LDS];
    return flag->polled;
}

bool handovers_poll(const wave *w, const lds_access *access)
{
    handover_state *state = &w->group->races.handovers;
    lds_flag *flag = flag_at(w->group, access);
    flag->polled = true;
    if (!(state->acquirers >> w->index & 1))
        memset(state->known[w->index], 0, sizeof state->known[w->index]);
    state->acquirers |= 1u << w->index;
    for (unsigned other = 0; other < w->group->wave_count; other++)
        if (other != w->index && flag->released[other] > state->known[w->index][other])
            return true;
    return false;
}

void handovers_acquire(const wave *w, const lds_access *access)
{
    join_tickets(w->group->races.handovers.known[w->index], flag_at(w->group, access)->released);
}
