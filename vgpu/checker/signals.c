/* Signals and waits. Each signalled address keeps its recent values with the view behind each. A
 * wait learns only from the earliest value that would have let it pass, so what it orders does not
 * depend on how far the signalling queue happened to be. */
#include <stdlib.h>

#include "vgpu/checker/clock.h"
#include "vgpu/checker/state.h"

#define MAX_HISTORY 4096
#define KERNEL_PATIENCE_NS 200000000

typedef struct signal_value {
    TAILQ_ENTRY(signal_value) link;
    uint64_t qword;
    const vgpu_checker *sender; /* only compared */
    check_stamp stamp;
    check_view view;
} signal_value;

typedef struct signal_history {
    TAILQ_HEAD(signal_values, signal_value) values;
    unsigned count;
} signal_history;

typedef struct signal_page {
    signal_history *histories[CHECK_PAGE_BYTES / 8];
} signal_page;

static uint64_t current_qword(const vgpu_window *part)
{
    return __atomic_load_n((const uint64_t *)((uintptr_t)part->host & ~(uintptr_t)7),
                           __ATOMIC_ACQUIRE);
}

static signal_history *history_of(const vgpu_window *part)
{
    signal_page *page = pages_get(&check.signals, (uintptr_t)part->host, sizeof *page);
    if (!page)
        return NULL;
    signal_history **history = &page->histories[(uintptr_t)part->host % CHECK_PAGE_BYTES / 8];
    if (!*history && (*history = check_new(sizeof **history)))
        TAILQ_INIT(&(*history)->values);
    return *history;
}

static signal_value *newest(const signal_history *history)
{
    return TAILQ_LAST(&history->values, signal_values);
}

static void keep_newest(signal_history *history, unsigned count)
{
    signal_value *oldest = TAILQ_FIRST(&history->values);
    for (signal_value *next; oldest && history->count > count; history->count--, oldest = next) {
        next = TAILQ_NEXT(oldest, link);
        TAILQ_REMOVE(&history->values, oldest, link);
        view_free(&oldest->view);
        free(oldest);
    }
}

/* What the host knew when it submitted the oldest packet that has yet to run. */
static const check_view *known_to_all(void)
{
    const check_batch *oldest = NULL;
    for (uint32_t i = 0; i < check.slot_count; i++) {
        const vgpu_checker *checker = check.slots[i].checker;
        const check_batch *batch = checker && checker->idle_at != checker->batched_up_to
                                       ? STAILQ_FIRST(&checker->batches)
                                       : NULL;
        if (batch && (!oldest || batch->tick < oldest->tick))
            oldest = batch;
    }
    return oldest ? &oldest->host : &check.host;
}

static void append(signal_history *history, const vgpu_window *part, signal_value fields,
                   const check_view *view, bool accumulates)
{
    signal_value *value = check_new(sizeof *value);
    if (!value)
        return;
    *value = fields;
    value->qword = current_qword(part);
    view_join(&value->view, view);
    if (accumulates && history->count)
        view_join(&value->view, &newest(history)->view);
    TAILQ_INSERT_TAIL(&history->values, value, link);

    unsigned keep = ++history->count;
    const check_view *known = known_to_all();
    for (const signal_value *each = TAILQ_NEXT(TAILQ_FIRST(&history->values), link);
         each && view_covers(known, ROW_FINISHED, each->stamp); each = TAILQ_NEXT(each, link))
        keep--;
    keep_newest(history, KRM_MIN(keep, MAX_HISTORY));
}

static bool is_up_to_date(const signal_history *history, const vgpu_window *part)
{
    return history->count && newest(history)->qword == current_qword(part);
}

/* A kernel's flag orders that whole kernel, and whatever its queue has come after since. */
static void learn_from_kernel(const check_party *writer, const vgpu_window *overlap, void *context)
{
    (void)overlap;
    const vgpu_checker *sender = check_slot_of(writer->stamp.lane)->checker;
    if (!writer->is_kernel || !writer->is_flag || !sender)
        return;
    view_join(context, &sender->front);
    view_raise(context, ROW_FINISHED, writer->stamp.lane, writer->stamp.tick);
}

/* A value that no engine stored is a kernel's or the host's, and the host may have known all that
 * was published. */
static void note_other_store(signal_history *history, const vgpu_window *part)
{
    if (is_up_to_date(history, part))
        return;
    check_view view = {0};
    shadow_visit(&(check_touch){.party.use = USE_READ, .part = *part}, learn_from_kernel, &view);

    view_join(&view, &check.host);
    append(history, part, (signal_value){0}, &view, true);
    keep_newest(history, 1);
    view_free(&view);
}

static bool is_news_to_host(const check_view *view)
{
    for (uint32_t lane = 0; lane < view->lanes; lane++) {
        uint64_t known = view_get(&check.host, ROW_FINISHED, lane);
        if (view_get(view, ROW_FINISHED, lane) > known &&
            check_slot_of(lane)->last_work[lane % VGPU_LANE_COUNT] > known)
            return true;
    }
    return false;
}

static bool reaches_host(const vgpu_check_signal *signal)
{
    return !signal->part || signal->part->host_visible;
}

void vgpu_check_signal_begin(vgpu_checker *checker, const vgpu_check_signal *signal)
{
    check_enter(checker);
    if (reaches_host(signal) && is_news_to_host(check_command_view(checker)))
        check_hold(checker);
    signal_history *history = signal->part ? history_of(signal->part) : NULL;
    if (history)
        note_other_store(history, signal->part);

    /* Whoever sees the value knows that the write itself is over, even one that was posted. */
    check_stamp own = checker->command.stamp;
    view_join(&checker->signalled, check_command_view(checker));
    view_raise(&checker->signalled, ROW_FINISHED, own.lane, own.tick);
    if (reaches_host(signal))
        check_publish(&checker->signalled);
    if (signal->wakes_host)
        checker->dirty_at_wake = checker->dirty_local;
    /* A signal may stand for the dispatches that a barrier put before it. */
    if (own.lane == checker->first_lane + VGPU_LANE_PIPE ||
        (signal->is_data && !reaches_host(signal)))
        return;
    for (uint32_t lane = checker->first_lane; lane < checker->first_lane + VGPU_LANE_COUNT; lane++)
        if (lane != own.lane)
            check_need_barrier(checker,
                               (check_stamp){view_get(&checker->front, ROW_FINISHED, lane), lane});
}

void vgpu_check_signal_end(vgpu_checker *checker, const vgpu_check_signal *signal)
{
    signal_history *history = signal->part ? history_of(signal->part) : NULL;
    if (history) {
        signal_value fields = {.sender = checker, .stamp = checker->command.stamp};
        append(history, signal->part, fields, &checker->signalled, signal->accumulates);
        check_engine_touch(checker, signal->part, signal->is_data ? USE_WRITE : USE_ATOMIC,
                           signal->route, true);
    }
    view_free(&checker->signalled);
    check_leave();
}

static bool runs_since_before(uint64_t tick)
{
    for (uint32_t i = 0; i < check.slot_count; i++) {
        const vgpu_checker *checker = check.slots[i].checker;
        if (checker && checker->running_since && checker->running_since <= tick)
            return true;
    }
    return false;
}

/* The value may come from a kernel, whose accesses are known only once it has finished. */
static signal_history *settled_history(vgpu_checker *checker, const vgpu_window *part)
{
    uint64_t tick = check.tick, end = vgpu_now_ns() + KERNEL_PATIENCE_NS;
    signal_history *history;
    while ((history = history_of(part)) && !is_up_to_date(history, part) &&
           runs_since_before(tick) && vgpu_now_ns() < end && !*checker->config.stop) {
        check_leave();
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        check_enter(checker);
    }
    return history;
}

void vgpu_check_wait(vgpu_checker *checker, const vgpu_window *part,
                     bool (*passes)(const void *condition, uint64_t qword), const void *condition)
{
    check_enter(checker);
    signal_history *history = settled_history(checker, part);
    check_note_mapping(checker, part);
    /* The host may have reset the signal already, and the value that passed is then still there. */
    if (history && (!history->count || passes(condition, current_qword(part))))
        note_other_store(history, part);
    const signal_value *source = NULL;
    for (const signal_value *each = history ? newest(history) : NULL; each;
         each = TAILQ_PREV(each, signal_values, link)) {
        if (passes(condition, each->qword))
            source = each;
        else if (source)
            break;
    }
    const check_view *view = source ? &source->view : &check.host;
    view_join(&checker->front, view);
    if (!source || !source->sender)
        view_join(&checker->host, view);
    if (!source || source->sender != checker)
        view_join(&checker->barriers.implied, view);
    check_leave();
}

static bool drop_page(void *record, uint64_t address, void *context)
{
    (void)address, (void)context;
    signal_page *page = record;
    for (size_t i = 0; i < KRM_COUNT(page->histories); i++) {
        if (page->histories[i])
            keep_newest(page->histories[i], 0);
        free(page->histories[i]);
    }
    return true;
}

void check_forget_signals(const vgpu_window *part)
{
    pages_drop(&check.signals, (uintptr_t)part->host, part->size, drop_page, NULL);
}
