/* What orders commands: waits within a queue, cache actions, and what passes through the host. */
#include <stdlib.h>

#include "vgpu/checker/state.h"
#include "vgpu/report.h"
#include "vgpu/timeline.h"

void check_enter(vgpu_checker *checker)
{
    pthread_mutex_lock(&check.lock);
    check_batch *batch;
    while ((batch = STAILQ_FIRST(&checker->batches)) && batch->end < *checker->config.position) {
        STAILQ_REMOVE_HEAD(&checker->batches, link);
        view_free(&batch->host);
        free(batch);
    }
    /* With no batch, the host has learnt nothing since it submitted this packet. */
    uint64_t tick = batch ? batch->tick : check.host_tick;
    if (tick == checker->host_tick)
        return;
    checker->host_tick = tick;
    view_join(&checker->host, batch ? &batch->host : &check.host);
    view_join(&checker->front, &checker->host);
    view_join(&checker->barriers.implied, &checker->host);
}

void check_leave(void)
{
    pthread_mutex_unlock(&check.lock);
}

/* Every doorbell is read before the host can see any news, so what it has already submitted is
 * known not to depend on it, however late the queue gets there. */
static void read_doorbells(void)
{
    for (uint32_t i = 0; i < check.slot_count; i++) {
        vgpu_checker *checker = check.slots[i].checker;
        uint64_t end = checker ? checker->config.submitted(checker->config.context) : 0;
        check_batch *batch;
        if (!checker || end <= checker->batched_up_to || !(batch = check_new(sizeof *batch)))
            continue;
        batch->end = checker->batched_up_to = end;
        batch->tick = check.host_tick;
        batch->read_at = check.tick;
        view_join(&batch->host, &check.host);
        STAILQ_INSERT_TAIL(&checker->batches, batch, link);
    }
}

void check_publish(const check_view *view)
{
    read_doorbells();
    view_join(&check.host, view);
    check.host_tick = ++check.tick;
}

check_stamp check_new_stamp(vgpu_checker *checker, vgpu_lane lane)
{
    check_slot_of(checker->first_lane)->last[lane] = ++check.tick;
    return (check_stamp){.tick = check.tick, .lane = checker->first_lane + lane};
}

static void finish_lane(vgpu_checker *checker, check_view *view, vgpu_lane lane)
{
    view_raise(view, ROW_FINISHED, checker->first_lane + lane,
               check_slot_of(checker->first_lane)->last[lane]);
}

static check_view *end_of_lane(vgpu_checker *checker, vgpu_lane lane)
{
    if (lane != VGPU_LANE_PIPE && lane != VGPU_LANE_ALONE)
        return &checker->front;
    finish_lane(checker, &checker->alone, VGPU_LANE_ALONE);
    if (lane == VGPU_LANE_ALONE) {
        view_join(&checker->alone, &checker->front);
        return &checker->alone;
    }
    view_join(&checker->pipe, &checker->front);
    view_join(&checker->pipe, &checker->alone);
    finish_lane(checker, &checker->pipe, VGPU_LANE_PIPE);
    finish_lane(checker, &checker->pipe, VGPU_LANE_POSTED);
    return &checker->pipe;
}

check_view *check_command_view(vgpu_checker *checker)
{
    return end_of_lane(checker, checker->command.stamp.lane % VGPU_LANE_COUNT);
}

void vgpu_check_command(vgpu_checker *checker, const char *packet, vgpu_lane lane)
{
    check_enter(checker);
    checker->command = (check_party){.stamp = check_new_stamp(checker, lane), .packet = packet};
    finish_lane(checker, &checker->front, VGPU_LANE_FRONT);
    check_leave();
}

void vgpu_check_drain(vgpu_checker *checker, vgpu_lane lane)
{
    check_enter(checker);
    if (lane == VGPU_LANE_PIPE)
        view_raise(&checker->front, ROW_FINISHED, checker->first_lane + lane,
                   checker->last_dispatch);
    finish_lane(checker, &checker->front, lane == VGPU_LANE_PIPE ? VGPU_LANE_ALONE : lane);
    check_leave();
}

void vgpu_check_drain_events(vgpu_checker *checker)
{
    check_enter(checker);
    view_join(&checker->front, end_of_lane(checker, VGPU_LANE_PIPE));
    check_leave();
}

static bool reaches(const vgpu_checker *checker, uint32_t dies, const check_domain *domain)
{
    return domain->gpu == checker->domain->gpu && !(domain->dies & ~dies);
}

/* An action deals with the commands that are certain to have finished before it. */
void vgpu_check_caches(vgpu_checker *checker, vgpu_lane lane, uint32_t actions, uint32_t dies)
{
    check_enter(checker);
    check_view *view = end_of_lane(checker, lane);
    for (uint32_t each = view->lanes; actions & VGPU_WRITE_BACK && each-- > 0;)
        if (reaches(checker, dies, check_slot_of(each)->domain))
            view_raise(view, ROW_WRITTEN_BACK, each, view_get(view, ROW_FINISHED, each));
    for (vgpu_cache cache = 0; cache < VGPU_CACHE_COUNT; cache++) {
        if (!(actions >> cache & 1))
            continue;
        if (lane == VGPU_LANE_FRONT && reaches(checker, dies, checker->domain))
            checker->invalidated[cache] = ++check.tick;
        for (uint32_t i = 0; i < check.domain_count; i++)
            for (uint32_t each = view->lanes;
                 reaches(checker, dies, check.domains[i]) && each-- > 0;)
                view_raise(view, check_invalidated_row(check.domains[i], cache), each,
                           view_get(view, ROW_FINISHED, each));
    }
    check_leave();
}

/* The newest of its own dispatches that the packet processor has waited for. */
static uint64_t waited_for(const vgpu_checker *checker)
{
    return KRM_MAX(view_get(&checker->front, ROW_FINISHED, checker->first_lane + VGPU_LANE_PIPE),
                   view_get(&checker->front, ROW_FINISHED, checker->first_lane + VGPU_LANE_ALONE));
}

/* A barrier counts as needless until a conflict shows otherwise. Of those between two conflicting
 * commands the latest is kept, which leaves the most that can be removed together. */
void vgpu_check_launch(vgpu_checker *checker, bool barrier)
{
    check_enter(checker);
    if (barrier) {
        checker->barriers.latest = waited_for(checker);
        checker->barriers.latest_is_needless = !checker->barriers.next_is_needed;
        if (checker->barriers.latest_is_needless)
            vgpu_count(VGPU_NEEDLESS_BARRIERS, 1);
        vgpu_timeline_verdict(checker->barriers.latest_is_needless, 0);
    }
    checker->barriers.next_is_needed = false;
    read_doorbells(); /* the kernel may raise a flag */
    checker->running_since = ++check.tick;
    check_leave();
}

void check_need_barrier(vgpu_checker *checker, check_stamp earlier)
{
    bool own_dispatch = earlier.lane == checker->first_lane + VGPU_LANE_PIPE ||
                        earlier.lane == checker->first_lane + VGPU_LANE_ALONE;
    if (!own_dispatch || earlier.tick <= checker->barriers.kept ||
        view_covers(&checker->barriers.implied, ROW_FINISHED, earlier))
        return;
    checker->barriers.kept = waited_for(checker);
    if (checker->barriers.kept > checker->barriers.latest) {
        checker->barriers.next_is_needed = true;
    } else if (checker->barriers.latest_is_needless) {
        checker->barriers.latest_is_needless = false;
        vgpu_count(VGPU_NEEDLESS_BARRIERS, -1);
        vgpu_timeline_verdict(false, earlier.tick);
    }
}

static void check_written_back(vgpu_checker *checker, check_dirty *dirty)
{
    check_stamp stamp = dirty->party.stamp;
    if (!stamp.tick || !view_covers(&check.host, ROW_FINISHED, stamp))
        return;
    if (!view_covers(&check.host, ROW_WRITTEN_BACK, stamp))
        report_dirty(checker, NULL, &dirty->party, dirty->va);
    *dirty = (check_dirty){0};
}

/* The host's reads cannot be seen. It is taken to read what a queue wrote to system memory once
 * the queue has signalled and has nothing more to do, and what it wrote to VRAM before an
 * interrupt. */
void check_host_reads(vgpu_checker *checker)
{
    check_written_back(checker, &checker->dirty_system);
    check_written_back(checker, &checker->dirty_at_wake);
}

void vgpu_check_idle(vgpu_checker *checker)
{
    check_enter(checker);
    check_host_reads(checker);
    checker->holds = 0;
    checker->idle_at = *checker->config.position;
    check_leave();
}
