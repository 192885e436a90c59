/* Sources: RDNA3 ISA 5.6, RDNA4 ISA 5.7.1, and LLVM's SIInsertWaitcnts for what may overlap. */
#include "vgpu/shader/waits.h"

#include "vgpu/shader/wave.h"

void waits_start(wait_state *waits, uint32_t unset_sgprs, bool may_be_padding)
{
    memset(waits, 0, offsetof(wait_state, outstanding));
    waits->unset_sgprs = unset_sgprs;
    waits->may_be_padding = may_be_padding;
    waits->watched[VECTOR_SLOTS / 64] = unset_sgprs;
}

static void release_if_idle(wait_state *waits, unsigned reg)
{
    if (!waits->loads_into[reg])
        waits->watched[reg / 64] &= ~(UINT64_C(1) << reg % 64);
}

void waits_drain(wait_state *waits, wait_queue queue, unsigned may_remain)
{
    while (waits->issued[queue] - waits->done[queue] > may_remain) {
        const instruction *load = waits->outstanding[queue][waits->done[queue]++ % QUEUE_DEPTH];
        for (unsigned i = 0; load && i < load->late_count; i++) {
            waits->loads_into[load->late_first + i]--;
            release_if_idle(waits, load->late_first + i);
        }
    }
}

static const char *counter_name(const isa_traits *isa, wait_queue queue)
{
    if (isa->cache == CACHE_SCOPE)
        return queue == QUEUE_LOAD  ? "s_wait_loadcnt"
               : queue == QUEUE_LDS ? "s_wait_dscnt"
                                    : "s_wait_kmcnt";
    return queue == QUEUE_LOAD ? "s_waitcnt vmcnt" : "s_waitcnt lgkmcnt";
}

/* Reports the latest load into `reg` that is outstanding in one of `queues`. */
static void report_load(wave *w, const instruction *in, unsigned reg, unsigned queues)
{
    const wait_state *waits = &w->waits;
    EACH_BIT (queue, queues) {
        for (uint32_t later = 0; later < waits->issued[queue] - waits->done[queue]; later++) {
            const instruction *load =
                waits->outstanding[queue][(waits->issued[queue] - 1 - later) % QUEUE_DEPTH];
            if (!load || reg - load->late_first >= load->late_count)
                continue;
            run_report(w->run, &(finding){"missing-wait", in->pc, in->pc, load->pc},
                       "%c%u is used while a load into it may still be in flight. It needs %s with "
                       "a count of %u or less first.",
                       "vas"[reg / FIRST_AGPR], reg % FIRST_AGPR,
                       counter_name(w->run->isa, (wait_queue)queue),
                       queue == QUEUE_SCALAR ? 0 : later);
            return;
        }
    }
}

void waits_check_register(wave *w, const instruction *in, unsigned reg)
{
    if (w->waits.loads_into[reg])
        report_load(w, in, reg, (1u << QUEUE_COUNT) - 1);
}

void waits_check_use(wave *w, const instruction *in)
{
    wait_state *waits = &w->waits;
    EACH_BIT (sgpr, waits->unset_sgprs & in->uses[VECTOR_SLOTS / 64]) {
        bool matters =
            in->low_sgprs_read >> sgpr & 1 && (in->accesses_memory || !waits->may_be_padding);
        if (!matters && !(in->low_sgprs_written >> sgpr & 1))
            continue;
        if (matters)
            run_report(w->run, &(finding){"unset-register", in->pc, in->pc, 0},
                       "s%u is read, but COMPUTE_USER_DATA_%u was never written on this queue. Set "
                       "it before the dispatch.",
                       (unsigned)sgpr, (unsigned)sgpr);
        waits->unset_sgprs &= ~(1u << sgpr);
        release_if_idle(waits, VECTOR_SLOTS + (unsigned)sgpr);
    }
    for (unsigned word = 0; word < REGISTER_WORDS; word++)
        EACH_BIT (bit, waits->watched[word] & in->uses[word])
            waits_check_register(w, in, word * 64 + (unsigned)bit);
}

void waits_issue(wave *w, const instruction *in, unsigned counted, unsigned writing)
{
    wait_state *waits = &w->waits;
    if (in->late_first - (unsigned)VECTOR_SLOTS < 32)
        waits->unset_sgprs &=
            ~(uint32_t)(low_bits(in->late_count) << (in->late_first - VECTOR_SLOTS));

    /* A load may follow another into the same register only where they land in order. */
    unsigned ordered = 1u << QUEUE_LDS | (w->run->isa->loads_write_in_order ? 1u << QUEUE_LOAD : 0);
    unsigned rivals = (1u << QUEUE_COUNT) - 1;
    if (!(writing & (writing - 1)))
        rivals &= ~(writing & ordered);
    unsigned copies = (unsigned)__builtin_popcount(writing);
    for (unsigned reg = in->late_first; writing && reg < in->late_first + in->late_count; reg++) {
        if (waits->loads_into[reg])
            report_load(w, in, reg, rivals);
        waits->loads_into[reg] = (uint8_t)(waits->loads_into[reg] + copies);
        waits->watched[reg / 64] |= UINT64_C(1) << reg % 64;
    }
    EACH_BIT (queue, counted) {
        if (waits->issued[queue] - waits->done[queue] == QUEUE_DEPTH)
            waits_drain(waits, (wait_queue)queue, QUEUE_DEPTH - 1);
        waits->outstanding[queue][waits->issued[queue]++ % QUEUE_DEPTH] =
            writing >> queue & 1 ? in : NULL;
    }
}
