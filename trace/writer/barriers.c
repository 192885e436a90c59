/* Finds what each barrier waited for, and says why in words. */
#include "trace/writer/model.h"

/* The search goes at least this far back, for a runtime that was more careful than it had to be. */
enum { LEAST_SEARCH = 64, BARRIER_SHAPES = 64 };

typedef struct conflict {
    const command *earlier, *later;
    uint64_t bytes;
    bool exact;
} conflict;

static const struct {
    const char *slug, *text, *remedy;
} causes[] = {
    [KRM_TRACE_NO_CAUSE] = {"other", "%s stands behind a barrier", ""},
    [KRM_TRACE_READ_AFTER_WRITE] = {"read-after-write", "%s reads the %s that %s wrote",
                                    "Queue independent work between them."},
    [KRM_TRACE_WRITE_AFTER_WRITE] = {"write-after-write", "%s overwrites the %s that %s wrote",
                                     "Give each its own buffer."},
    [KRM_TRACE_WRITE_AFTER_READ] = {"write-after-read", "%s overwrites the %s that %s read",
                                    "Write to another buffer."},
    [KRM_TRACE_UNKNOWN_EFFECTS] = {"unknown-effects", "%s has unknown effects",
                                   "Build it with `krm cc`, see what `krm inspect` cannot prove, "
                                   "or give its spans to krm_launch_ex."},
    [KRM_TRACE_OBSERVABLE] = {"observable", "%s can be watched while it runs",
                              "Keep volatile accesses, fences, ordered atomics and printf out of "
                              "busy kernels."},
    [KRM_TRACE_WRITES_HOST_MEMORY] = {"writes-host-memory", "%s writes memory that others can see",
                                      "Write to device memory and copy once, or give its spans to "
                                      "krm_launch_ex."},
    [KRM_TRACE_AFTER_ORDERED] = {"after-ordered",
                                 "%s follows work that is ordered against everything", ""},
    [KRM_TRACE_NEW_CODE] = {"new-code", "%s is the first to run since code was loaded",
                            "Load all modules before the first launch."},
    [KRM_TRACE_SYNC_FULL] = {"sync-full", "%s runs under KRM_SYNC=full", "Unset KRM_SYNC."},
    [KRM_TRACE_SHARED_QUEUE] = {"shared-queue", "%s follows another stream on its queue",
                                "Use fewer streams: independent work overlaps within one."},
    [KRM_TRACE_BOOKKEEPING] = {"bookkeeping", "%s waits for the runtime's own bookkeeping", ""},
};

static bool is_hazard(krm_trace_cause cause)
{
    return cause >= KRM_TRACE_READ_AFTER_WRITE && cause <= KRM_TRACE_WRITE_AFTER_READ;
}

static const char *mention(recording *trace, const command *item)
{
    if (!item)
        return "earlier work";
    return text_format(trace, item->record->name ? "`%s`" : "a %s", item->name);
}

static bool overlaps(const krm_log_command *later, const krm_log_command *earlier, conflict *out)
{
    const krm_trace_command *what = &later->what;
    bool named = what->cause_span < what->span_count;
    uint32_t does =
        what->cause == KRM_TRACE_READ_AFTER_WRITE ? KRM_EFFECT_READS : KRM_EFFECT_WRITES;
    uint32_t did = what->cause == KRM_TRACE_WRITE_AFTER_READ ? KRM_EFFECT_READS : KRM_EFFECT_WRITES;
    const krm_trace_span *first = later->spans + (named ? what->cause_span : 0);
    for (const krm_trace_span *a = first; a < first + (named ? 1 : what->span_count); a++) {
        for (const krm_trace_span *b = earlier->spans;
             (named || a->access & does) && b < earlier->spans + earlier->what.span_count; b++) {
            uint64_t start = KRM_MAX(a->address, b->address);
            uint64_t end = KRM_MIN(a->address + a->size, b->address + b->size);
            if (b->access & did && start < end) {
                out->bytes = end - start;
                out->exact = a->exact && b->exact;
                return true;
            }
        }
    }
    return false;
}

static bool is_culprit(const command *later, const command *earlier, conflict *out)
{
    const krm_log_command *record = later->record;
    if (!is_work(earlier) || earlier->number == record->what.replay)
        return false;
    if (record->source == KRM_LOG_SIM)
        return record->needless || !record->earlier ||
               earlier->record->what.value == record->earlier;
    if (is_hazard(record->what.cause))
        return overlaps(record, earlier->record, out);
    return record->what.cause != KRM_TRACE_AFTER_ORDERED || earlier->record->what.ordered;
}

/* Nothing from before `floor` can be the cause, which keeps all the searches together linear. */
static conflict find_conflict(const GPtrArray *commands, guint index, guint floor)
{
    const command *later = commands->pdata[index];
    conflict found = {.later = later, .exact = true};
    const krm_trace_command *what = &later->record->what;
    if (what->cause_span < what->span_count)
        found.bytes = later->record->spans[what->cause_span].size;
    floor = KRM_MIN(floor, index - KRM_MIN(index, LEAST_SEARCH));
    for (guint i = index; !found.earlier && i > floor; i--)
        if (is_culprit(later, commands->pdata[i - 1], &found))
            found.earlier = commands->pdata[i - 1];
    return found;
}

static finding *describe(recording *trace, krm_trace_cause cause, const conflict *found)
{
    const char *later = mention(trace, found->later), *earlier = mention(trace, found->earlier);
    const char *remedy = causes[cause].remedy, *text;
    if (!found->exact)
        remedy = text_format(trace, "%s If they touch different parts of it, give spans.", remedy);
    if (cause == KRM_TRACE_AFTER_ORDERED && found->earlier) {
        cause = found->earlier->record->what.ordered;
        later = earlier;
        remedy = causes[cause].remedy;
    }
    text = text_format(trace, causes[cause].text, later,
                       found->bytes ? text_bytes(found->bytes).text : "memory", earlier);
    return finding_get(trace, causes[cause].slug, text, NULL, remedy);
}

static finding *describe_verdict(recording *trace, const command *item, conflict *found)
{
    const krm_log_command *record = item->record;
    const char *name = mention(trace, item);
    if (record->needless) {
        trace->needless_count++;
        return finding_get(
            trace, "needless",
            text_format(trace, "needless: %s conflicts with nothing that is running", name), NULL,
            "No result depends on this barrier.");
    }
    found->later = trace_object(trace, record->later, KRM_LOG_COMMAND);
    found->bytes = record->bytes;
    if (is_hazard(record->what.cause) && found->later)
        return describe(trace, record->what.cause, found);
    const char *text = record->what.cause ? "a copy or a signal near %s relies on earlier work"
                                          : "%s stands behind a barrier that was not checked";
    return finding_get(trace, "other", text_format(trace, text, name), NULL, "");
}

static void explain_queue(recording *trace, const queue *owner)
{
    /* For each set of actions, the last command whose barrier did at least those. */
    guint covered[BARRIER_SHAPES] = {0};
    for (guint i = 0; i < owner->commands->len; i++) {
        command *item = owner->commands->pdata[i];
        const krm_log_command *record = item->record;
        uint32_t actions = record->what.barrier % BARRIER_SHAPES;
        if (!actions || !is_work(item))
            continue;
        if (actions & KRM_TRACE_WAITS) {
            conflict found = find_conflict(owner->commands, i, covered[actions]);
            finding *cause = record->source == KRM_LOG_SIM
                                 ? describe_verdict(trace, item, &found)
                                 : describe(trace, record->what.cause, &found);
            const command *last = owner->commands->pdata[i ? i - 1 : 0];
            item->after = found.earlier;
            item->reason = cause->what;
            item->held_since = KRM_MIN(KRM_MAX(item->submitted, last->begin), item->begin);
            cause->count++;
            cause->waited_ns += item->timed ? item->begin - item->held_since : 0;
            finding_list(trace->barriers, cause);
            trace->barrier_count++;
        }
        for (uint32_t part = actions; part && !record->needless; part = (part - 1) & actions)
            covered[part] = i;
    }
}

/* A device that is opened again counts from the start. */
static void note_signal(command *item)
{
    GPtrArray *signals = item->queue->signals;
    const command *last = signals->len ? signals->pdata[signals->len - 1] : NULL;
    if (last && last->record->what.value >= item->record->what.value)
        g_ptr_array_set_size(signals, 0);
    g_ptr_array_add(signals, item);
}

/* The first signal that reaches the value. */
static const command *find_signal(const process *owner, const krm_trace_command *wait)
{
    FOR_EACH (queue, other, owner->queues) {
        if (other->source != KRM_LOG_KERMES || other->id.device != wait->awaited.device ||
            other->id.index != wait->awaited.index)
            continue;
        const command *const *signals = (const command *const *)other->signals->pdata;
        guint low = 0;
        for (guint high = other->signals->len; low < high;) {
            guint middle = low + (high - low) / 2;
            if (signals[middle]->record->what.value < wait->value)
                low = middle + 1;
            else
                high = middle;
        }
        return low < other->signals->len ? signals[low] : NULL;
    }
    return NULL;
}

void explain_barriers(recording *trace, process *owner)
{
    FOR_EACH (queue, item, owner->queues)
        explain_queue(trace, item);
    FOR_EACH (command, item, owner->commands) {
        const krm_trace_command *what = &item->record->what;
        if (what->kind == KRM_TRACE_SIGNAL)
            note_signal(item);
        if (what->kind != KRM_TRACE_AWAIT || !what->value ||
            !(item->after = find_signal(owner, what)))
            continue;
        item->reason = text_format(trace, "waits for an event on queue %u of GPU %u",
                                   what->awaited.index, what->awaited.device);
        if (!item->timed) {
            item->begin = KRM_MAX(item->begin, item->after->end);
            item->end = item->begin + 1;
        }
    }
}
