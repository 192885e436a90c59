/* Judges each command's accesses against the earlier ones to the same bytes.
 * The cache hierarchy follows LLVM AMDGPUUsage.rst, "Memory Model", for each family. */
#include <stdlib.h>

#include "vgpu/checker/state.h"
#include "vgpu/timeline.h"

#define FLAG_BYTES 8

typedef struct judgement {
    vgpu_checker *checker;
    const check_view *view;
    const check_touch *touch;
    uint64_t host_told_at; /* if the kernel tells the host of its progress: when it began */
    /* Commands that nothing orders with this one, but that share a flag with it. */
    uint64_t partners[8];
    size_t partner_count;
} judgement;

static bool spans_dies(const check_domain *domain)
{
    return domain->dies & (domain->dies - 1);
}

static bool has_gl1(const vgpu_chip *chip)
{
    return chip->family == VGPU_RDNA2 || chip->family == VGPU_RDNA3 || chip->family == VGPU_RDNA35;
}

static bool l2_keeps_writes(const vgpu_window *part)
{
    return part->mtype == VGPU_MTYPE_NC || part->mtype == VGPU_MTYPE_RW;
}

/* On gfx90a, other agents' writes to read-write memory probe the one L2. */
static uint32_t l2_if_incoherent(const vgpu_chip *chip, const vgpu_window *part)
{
    bool probed = part->mtype == VGPU_MTYPE_RW && chip->family == VGPU_CDNA2;
    return l2_keeps_writes(part) && !probed ? VGPU_INVALIDATE(L2) : 0;
}

static bool share_l2(const vgpu_checker *checker, const check_party *party,
                     const check_party *other)
{
    const check_domain *own = checker->domain, *its = check_slot_of(other->stamp.lane)->domain;
    return party->uses_l2 && other->uses_l2 && own->gpu == its->gpu && own->dies == its->dies &&
           !spans_dies(own);
}

static bool shares_scratch(const check_party *party, const check_party *other)
{
    return party->use == USE_SCRATCH && other->use == USE_SCRATCH &&
           check_slot_of(party->stamp.lane) == check_slot_of(other->stamp.lane) &&
           party->pc == other->pc;
}

/* One sets a value and the other polls it. A kernel's store may be any store, so against an atomic
 * it is taken for the zeroing that should have come first. */
static bool share_flag(const check_party *party, const check_party *other)
{
    if (!party->is_flag || !other->is_flag)
        return false;
    if (party->use == USE_READ || other->use == USE_READ || party->use == other->use)
        return party->use != USE_WRITE || other->use != USE_WRITE;
    return party->is_kernel != other->is_kernel &&
           !(party->use == USE_WRITE ? party : other)->is_kernel;
}

static bool is_partner(const judgement *job, const check_party *other)
{
    for (size_t i = 0; i < job->partner_count; i++)
        if (job->partners[i] == other->stamp.tick)
            return true;
    return false;
}

static void find_partner(const check_party *earlier, const vgpu_window *overlap, void *context)
{
    (void)overlap;
    judgement *job = context;
    if (!view_covers(job->view, ROW_FINISHED, earlier->stamp) &&
        share_flag(&job->touch->party, earlier) && !is_partner(job, earlier) &&
        job->partner_count < KRM_COUNT(job->partners))
        job->partners[job->partner_count++] = earlier->stamp.tick;
}

/* Accesses that are made to overlap: atomics, flags, and reads that acquire behind a flag. */
static bool may_overlap(const judgement *job, const check_party *other)
{
    const check_party *party = &job->touch->party, *reader = party->use == USE_READ ? party : other;
    return shares_scratch(party, other) || share_flag(party, other) ||
           (party->use == USE_ATOMIC && other->use == USE_ATOMIC) ||
           (reader->use == USE_READ && reader->coherent && is_partner(job, other));
}

static void judge_caches(const judgement *job, const check_party *writer,
                         const vgpu_window *overlap)
{
    vgpu_checker *checker = job->checker;
    const check_party *party = &job->touch->party;
    bool same_l2 = share_l2(checker, party, writer);
    if (writer->dirty && !same_l2 && !view_covers(job->view, ROW_WRITTEN_BACK, writer->stamp))
        report_dirty(checker, party, writer, overlap->va);
    /* A kernel's write leaves its line in the caches of the CU and die that made it, without the
     * bytes that others wrote. Another writer's matters only where the line was already loaded. */
    bool loads_lines =
        writer->is_kernel && check_slot_of(writer->stamp.lane)->domain->gpu == checker->domain->gpu;
    for (vgpu_cache cache = 0; party->use != USE_WRITE && cache < VGPU_CACHE_COUNT; cache++) {
        if (!(job->touch->caches >> cache & 1) || (cache == VGPU_CACHE_L2 && same_l2) ||
            view_covers(job->view, check_invalidated_row(checker->domain, cache), writer->stamp))
            continue;
        if (loads_lines ||
            caches_hold_older(checker, job->view, cache, overlap, writer->stamp.tick))
            report_stale(checker, cache, party, writer, overlap->va);
    }
}

static void judge_pair(const check_party *earlier, const vgpu_window *overlap, void *context)
{
    const judgement *job = context;
    vgpu_checker *checker = job->checker;
    const check_party *party = &job->touch->party;
    if (earlier->stamp.tick == party->stamp.tick)
        return;
    bool finished = view_covers(job->view, ROW_FINISHED, earlier->stamp);
    bool posted_in_order = earlier->stamp.lane == party->stamp.lane &&
                           party->stamp.lane == checker->first_lane + VGPU_LANE_POSTED;
    if (!finished && !posted_in_order) {
        bool host_may_have_ordered = job->host_told_at && earlier->stamp.tick > job->host_told_at;
        if (!may_overlap(job, earlier) && !host_may_have_ordered)
            report_race(checker, party, earlier, overlap->va);
        return;
    }
    /* Atomics commute, but the program may rely on their order, as a float sum or a flag does. */

    if (job->view == &checker->front && !shares_scratch(party, earlier))
        check_need_barrier(checker, earlier->stamp);
    vgpu_timeline_conflict(earlier->stamp.tick, earlier->use != USE_READ, party->use != USE_READ,
                           overlap->size);
    if ((earlier->use == USE_WRITE || earlier->use == USE_ATOMIC) && party->use != USE_SCRATCH)
        judge_caches(job, earlier, overlap);
}

static void remember_dirty(vgpu_checker *checker, const check_touch *touch)
{
    bool system = !touch->part.local && !checker->domain->chip->integrated;
    if (touch->party.dirty && touch->part.host_visible)
        *(system ? &checker->dirty_system : &checker->dirty_local) =
            (check_dirty){touch->party, touch->part.va};
}

static bool writes(const check_touch *touch)
{
    return touch->party.use == USE_WRITE || touch->party.use == USE_ATOMIC;
}

/* One command's accesses have no order among themselves, so each step covers them all. */
static void judge(judgement job, const check_touch *touches, size_t count)
{
    const check_touch *end = touches + count;
    for (job.touch = touches; job.touch < end; job.touch++)
        if (job.touch->party.is_flag)
            shadow_visit(job.touch, find_partner, &job);
    for (job.touch = touches; job.touch < end; job.touch++)
        shadow_visit(job.touch, judge_pair, &job);
    for (const check_touch *touch = touches; touch < end; touch++) {
        if (writes(touch)) {
            caches_note_write(touch);
            caches_settle_write(
                touch, job.checker->running_since); /* another queue may have seen them first */
        }
    }
    for (const check_touch *touch = touches; touch < end; touch++)
        caches_check_host_writes(job.checker, job.view, touch);
    for (const check_touch *touch = touches; touch < end; touch++) {
        check_note_mapping(job.checker, &touch->part);
        caches_load(job.checker, job.view, touch);
        remember_dirty(job.checker, touch);
        if (writes(touch))
            caches_settle_write(touch, 0);
        if (touch->party.use == USE_WRITE)
            shadow_record(touch);
    }
    for (const check_touch *touch = touches; touch < end; touch++)
        if (touch->party.use != USE_WRITE)
            shadow_record(touch);
}

static void note_work(check_stamp stamp)
{
    check_slot_of(stamp.lane)->last_work[stamp.lane % VGPU_LANE_COUNT] = stamp.tick;
}

void check_engine_touch(vgpu_checker *checker, const vgpu_window *part, check_use use,
                        vgpu_route route, bool is_flag)
{
    check_touch touch = {.party = checker->command, .part = *part};
    touch.party.use = use;
    touch.party.uses_l2 = route != VGPU_ROUTE_MEMORY;
    touch.party.dirty = route == VGPU_ROUTE_INTO_L2 && l2_keeps_writes(part);
    touch.party.coherent = touch.party.is_flag = is_flag;
    if (!is_flag && (route == VGPU_ROUTE_THROUGH_L2 || route == VGPU_ROUTE_INTO_L2))
        touch.caches = l2_if_incoherent(checker->domain->chip, part);
    judge((judgement){.checker = checker, .view = check_command_view(checker)}, &touch, 1);
}

void vgpu_check_access(vgpu_checker *checker, const vgpu_window *part, bool write, vgpu_route route)
{
    check_enter(checker);
    note_work(checker->command.stamp);
    check_engine_touch(checker, part, write ? USE_WRITE : USE_READ, route, false);
    check_leave();
}

static void describe(const vgpu_chip *chip, const vgpu_access *access, check_touch *touch)
{
    static const struct {
        check_use use;
        uint32_t first_cache;
    } kinds[] = {
        [VGPU_ACCESS_FETCH] = {USE_READ, VGPU_INVALIDATE(INSTRUCTION)},
        [VGPU_ACCESS_SCALAR_READ] = {USE_READ, VGPU_INVALIDATE(SCALAR)},
        [VGPU_ACCESS_VECTOR_READ] = {USE_READ, VGPU_INVALIDATE(VECTOR)},
        [VGPU_ACCESS_WRITE] = {USE_WRITE, 0},
        [VGPU_ACCESS_ATOMIC] = {USE_ATOMIC, 0},
    };
    check_party *party = &touch->party;
    party->pc = access->pc;
    party->use = kinds[access->kind].use;
    party->uses_l2 = true;
    party->coherent = access->scope != VGPU_SCOPE_CU || party->use == USE_ATOMIC;
    party->is_flag = party->coherent && access->size <= FLAG_BYTES;
    /* With an L2 on each die, device scope lies beyond it. On the chips with a GL1, only the
     * memory type takes an access past L2. */
    bool beyond_l2 =
        access->scope == VGPU_SCOPE_SYSTEM ? !has_gl1(chip) : party->coherent && chip->dies > 1;
    party->dirty = party->use != USE_READ && !beyond_l2 && l2_keeps_writes(&touch->part);
    touch->caches = beyond_l2 ? 0 : l2_if_incoherent(chip, &touch->part);
    if (party->use == USE_READ && !party->coherent)
        touch->caches |=
            kinds[access->kind].first_cache | (has_gl1(chip) ? VGPU_INVALIDATE(GL1) : 0);
}

/* Narrows `window`, or a new one, to an access. A run lies in one mapping, so one window's
 * attributes hold for all of it. */
static bool locate(vgpu_memory *memory, vgpu_window *window, uint64_t va, uint64_t size,
                   vgpu_window *out)
{
    if (va - window->va >= window->size && !memory->find(memory, va, window)) {
        *window = (vgpu_window){0};
        return false;
    }
    *out = *window;
    out->host += va - window->va;
    out->va = va;
    out->size = size;
    return true;
}

/* A flag that a kernel releases orders the whole kernel, since its moment within it is unknown.
 * The host may have seen it before any doorbell that it rang after the kernel began. */
static void tell_host(const vgpu_checker *checker, check_stamp kernel)
{
    view_join(&check.host, &checker->front);
    view_raise(&check.host, ROW_FINISHED, kernel.lane, kernel.tick);
    check.host_tick = ++check.tick;
    for (uint32_t i = 0; i < check.slot_count; i++) {
        vgpu_checker *other = check.slots[i].checker;
        for (check_batch *batch = other && other != checker ? STAILQ_FIRST(&other->batches) : NULL;
             batch; batch = STAILQ_NEXT(batch, link)) {
            if (batch->read_at < checker->running_since)
                continue;
            view_join(&batch->host, &checker->front);
            view_raise(&batch->host, ROW_FINISHED, kernel.lane, kernel.tick);
            batch->tick = ++check.tick;
        }
    }
}

/* Before gfx942 and gfx12 no access has a scope, and the memory type takes it to the host (LLVM
 * AMDGPUUsage.rst). A release store there is a plain one, which may as well be a result, so only an
 * atomic counts. */
static bool is_flag_for_host(const vgpu_chip *chip, const vgpu_access *access,
                             const check_touch *touch)
{
    bool has_scopes = !has_gl1(chip) && chip->family != VGPU_CDNA2;
    return writes(touch) && touch->party.is_flag && !touch->party.dirty &&
           touch->part.host_visible &&
           (access->scope == VGPU_SCOPE_SYSTEM || (!has_scopes && touch->party.use == USE_ATOMIC));
}

static void judge_dispatch(vgpu_checker *checker, const vgpu_dispatch *dispatch, check_party kernel,
                           uint64_t scratch_va, const vgpu_dispatch_result *result,
                           check_touch *touches)
{
    vgpu_window window = {0};
    size_t count = 0;
    bool tells_host = false, lost_memory = false;
    for (size_t i = 0; i < result->access_count; i++) {
        const vgpu_access *access = &result->accesses[i];
        check_touch *touch = &touches[count];
        touch->party = kernel;
        bool mapped = locate(dispatch->memory, &window, access->va, access->size, &touch->part) &&
                      touch->part.host == access->host;
        describe(dispatch->chip, access, touch);
        if (!mapped && !lost_memory && result->outcome == VGPU_FINISHED)
            report_unmapped(&touch->party, access->va);
        lost_memory |= !mapped;
        count += mapped;
        tells_host |= mapped && is_flag_for_host(dispatch->chip, access, touch);
    }
    /* Its first byte stands for the scratch buffer. */
    if (scratch_va && locate(dispatch->memory, &window, scratch_va, 1, &touches[count].part)) {
        touches[count].party = kernel;
        touches[count].party.use = USE_SCRATCH;
        touches[count].party.pc = dispatch->tmpring_size >> TMPRING_WAVE_SIZE_SHIFT;
        touches[count++].caches = 0;
    }
    judgement job = {.checker = checker,
                     .view = &checker->front,
                     .host_told_at = tells_host ? checker->running_since : 0};
    judge(job, touches, count);
    if (tells_host)
        tell_host(checker, kernel.stamp);
}

void vgpu_check_dispatch(vgpu_checker *checker, vgpu_lane lane, const vgpu_dispatch *dispatch,
                         uint64_t scratch_va, const vgpu_dispatch_result *result)
{
    check_enter(checker);
    check_party kernel = {
        .stamp = check_new_stamp(checker, lane),
        .entry = dispatch->entry,
        .is_kernel = true,
    };
    if (lane == VGPU_LANE_PIPE)
        checker->last_dispatch = kernel.stamp.tick;
    note_work(kernel.stamp);
    vgpu_timeline_tick(kernel.stamp.tick);
    check_touch *touches = check_new((result->access_count + 1) * sizeof *touches);
    if (touches)
        judge_dispatch(checker, dispatch, kernel, scratch_va, result, touches);
    free(touches);
    checker->running_since = 0;
    check_leave();
}
