/* Writes the Trace Event Format, which Perfetto opens. Events are streamed, since there may be
 * millions; jansson writes the strings. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "trace/writer/model.h"

enum { MAX_LANES = 64, MAX_SPANS_SHOWN = 16 };
#define FIRST_TRACK (1u << 22) /* past Linux's largest process id */

/* Microseconds, exactly. */
#define TIME "%" PRIu64 ".%03u"
#define TIME_OF(ns) (uint64_t)(ns) / 1000, (unsigned)((ns) % 1000)

typedef struct timeline {
    FILE *to;
    const recording *trace;
    GHashTable *quoted;
    uint32_t next_track;
    uint64_t arrows;
} timeline;

typedef struct place {
    uint32_t pid, tid;
    uint64_t time;
} place;

/* `text` must outlive the timeline. */
static const char *quote(timeline *out, const char *text)
{
    char *quoted = g_hash_table_lookup(out->quoted, text);
    if (!quoted) {
        json_t *string = json_string(text);
        if (!(quoted = json_dumps(string, JSON_ENCODE_ANY)))
            g_error("out of memory");
        json_decref(string);
        g_hash_table_insert(out->quoted, (char *)text, quoted);
    }
    return quoted;
}

static void name_track(timeline *out, const char *kind, uint32_t pid, uint32_t tid,
                       const char *name)
{
    fprintf(out->to,
            "{\"ph\":\"M\",\"name\":\"%s_name\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":%s}},\n",
            kind, pid, tid, quote(out, name));
}

static uint32_t new_track(timeline *out, uint32_t pid, const char *name)
{
    name_track(out, "thread", pid, out->next_track, name);
    return out->next_track++;
}

/* Leaves the arguments open, with one in them. An arrow needs a slice of some length to hold. */
static void open_slice(timeline *out, const char *category, const char *name, place at,
                       uint64_t end, const char *key, const char *value)
{
    fprintf(out->to,
            "{\"ph\":\"X\",\"cat\":\"%s\",\"name\":%s,\"pid\":%u,\"tid\":%u,\"ts\":" TIME
            ",\"dur\":" TIME ",\"args\":{\"%s\":%s",
            category, quote(out, name), at.pid, at.tid, TIME_OF(at.time - out->trace->start),
            TIME_OF(end > at.time ? end - at.time : 1), key, value);
}

static void add_text(timeline *out, const char *key, const char *text)
{
    if (text && *text)
        fprintf(out->to, ",\"%s\":%s", key, quote(out, text));
}

static void close_slice(timeline *out)
{
    fputs("}},\n", out->to);
}

/* Perfetto drops an arrow that points back in time, as the error between two clocks can make it. */
static void arrow(timeline *out, const char *category, const char *name, place from, place to)
{
    if (from.time > to.time)
        return;
    out->arrows++;
    for (const place *end = &from; end; end = end == &from ? &to : NULL)
        fprintf(out->to,
                "{\"ph\":%s,\"cat\":\"%s\",\"name\":%s,\"id\":%" PRIu64
                ",\"pid\":%u,\"tid\":%u,\"ts\":" TIME "},\n",
                end == &from ? "\"s\"" : "\"f\",\"bp\":\"e\"", category, quote(out, name),
                out->arrows, end->pid, end->tid, TIME_OF(end->time - out->trace->start));
}

static place place_of_call(const call *item)
{
    return (place){item->thread->process->pid, item->thread->tid, item->begin};
}

static place place_of(const command *item)
{
    return (place){item->queue->track_pid, item->track, item->begin};
}

static int by_begin(gconstpointer a, gconstpointer b)
{
    return compare_u64((*(command *const *)a)->begin, (*(command *const *)b)->begin);
}

static const char *const group_names[] = {"", " copy engine", " graphs", " events"};

static size_t group_of(const command *item)
{
    return !is_work(item)                                ? 3
           : item->record->what.kind == KRM_TRACE_REPLAY ? 2
                                                         : item->on_copy_engine;
}

/* Slices on a track must not overlap, so a queue gets a track for each command that runs at once.
 * Past the limit, a command is drawn from where the track that frees first does. */
static void assign_tracks(timeline *out, recording *trace, queue *owner)
{
    const char *name = text_format(
        trace, "%s %u", owner->source == KRM_LOG_HIP ? "stream" : "queue", owner->id.index);
    struct {
        uint32_t track;
        uint64_t free_at;
    } groups[KRM_COUNT(group_names)][MAX_LANES] = {0}, *lanes;
    g_autoptr(GPtrArray) sorted = g_ptr_array_copy(owner->commands, NULL, NULL);
    g_ptr_array_sort(sorted, by_begin);
    FOR_EACH (command, item, sorted) {
        size_t group = group_of(item);
        lanes = groups[group];
        size_t lane = 0;
        for (size_t i = 0; i < MAX_LANES && lanes[lane].free_at > item->begin; i++)
            if (lanes[i].free_at < lanes[lane].free_at)
                lane = i;
        if (!lanes[lane].track)
            lanes[lane].track = new_track(out, owner->track_pid,
                                          text_format(trace, "%s%s%s", name, group_names[group],
                                                      lane ? ", overlapping" : ""));
        item->track = lanes[lane].track;
        item->begin = KRM_MAX(item->begin, lanes[lane].free_at);
        item->end = lanes[lane].free_at = KRM_MAX(item->end, item->begin + 1);
    }
    FOR_EACH (command, item, sorted)
        if (item->reason && is_work(item) && !owner->barrier_tid)
            owner->barrier_tid =
                new_track(out, owner->track_pid, text_format(trace, "%s barriers", name));
}

static void add_actions(timeline *out, uint32_t barrier)
{
    static const char *const names[] = {
        "wait",          "invalidate scalar", "invalidate vector", "invalidate code",
        "invalidate L2", "write back L2"};
    const char *separator = ",\"before it\":\"";
    for (size_t bit = 0; bit < KRM_COUNT(names); bit++) {
        if (barrier >> bit & 1) {
            fprintf(out->to, "%s%s", separator, names[bit]);
            separator = ", ";
        }
    }
    if (separator[1] == ' ')
        fputc('"', out->to);
}

static void add_spans(timeline *out, const krm_log_command *record)
{
    static const char *const verbs[] = {"names", "reads", "writes", "updates"};
    uint32_t shown = KRM_MIN(record->what.span_count, MAX_SPANS_SHOWN);
    for (uint32_t i = 0; i < shown; i++) {
        const krm_trace_span *span = &record->spans[i];
        fprintf(out->to, "%s\"%s %s at 0x%" PRIx64 "%s\"", i ? "," : ",\"spans\":[",
                verbs[span->access % 4], text_bytes(span->size).text, span->address,
                span->exact ? "" : " (a whole allocation)");
    }
    if (shown < record->what.span_count)
        fprintf(out->to, ",\"and %u more\"", record->what.span_count - shown);
    if (shown)
        fputc(']', out->to);
}

static void write_command(timeline *out, const command *item)
{
    const krm_log_command *record = item->record;
    const krm_trace_command *what = &record->what;
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, item->number);
    open_slice(out, text_kind(what->kind), item->name, place_of(item), item->end, "number", number);
    if (!item->timed)
        fputs(",\"timed\":false", out->to);
    uint64_t stream =
        item->call && !what->stream ? item->call->record->stream : (uintptr_t)what->stream;
    if (stream)
        fprintf(out->to, ",\"stream\":\"0x%" PRIx64 "\"", stream);
    if (what->block.x)
        fprintf(out->to, ",\"grid\":\"%u x %u x %u\",\"block\":\"%u x %u x %u\"", what->grid.x,
                what->grid.y, what->grid.z, what->block.x, what->block.y, what->block.z);
    if (what->kind != KRM_TRACE_LAUNCH && record->bytes)
        fprintf(out->to, ",\"bytes\":%" PRIu64, record->bytes);
    if (what->replay)
        fprintf(out->to, ",\"graph\":%" PRIu64, what->replay);
    add_spans(out, record);
    add_actions(out, what->barrier);
    add_text(out, "reason", item->reason);
    close_slice(out);
}

static void write_barriers(timeline *out, const queue *owner)
{
    uint64_t free_at = out->trace->start;
    FOR_EACH (command, item, owner->commands) {
        if (!item->reason || !is_work(item))
            continue;
        place at = {owner->track_pid, owner->barrier_tid, KRM_MAX(item->held_since, free_at)};
        open_slice(out, "barrier", item->reason, at, item->begin, "needless",
                   item->record->needless ? "true" : "false");
        close_slice(out);
        free_at = KRM_MAX(item->begin, at.time + 1);
    }
}

static void write_call(timeline *out, const call *item)
{
    open_slice(out, "call", item->name, place_of_call(item), item->end, "at",
               item->site ? quote(out, item->site) : "null");
    if (!item->returned)
        fputs(",\"returned\":false", out->to);
    if (item->record->flags & KRM_LOG_PAGEABLE)
        fputs(",\"pageable\":true", out->to);
    add_text(out, "stall", item->stall ? item->stall->what : NULL);
    close_slice(out);
}

static void write_gaps(timeline *out, const process *owner)
{
    uint32_t track = owner->gaps->len ? new_track(out, owner->pid, "GPU idle") : 0;
    for (guint i = 0; i < owner->gaps->len; i++) {
        const idle_gap *gap = &g_array_index(owner->gaps, idle_gap, i);
        open_slice(out, "idle", gap->cause->what, (place){owner->pid, track, gap->begin}, gap->end,
                   "at", gap->cause->site ? quote(out, gap->cause->site) : "null");
        close_slice(out);
    }
}

static void write_arrows(timeline *out, const process *owner)
{
    FOR_EACH (command, item, owner->commands) {
        if (item->call && is_work(item) && !item->record->what.replay)
            arrow(out, "submit", "submits", place_of_call(item->call), place_of(item));
        if (item->after)
            arrow(out, "barrier", item->reason, place_of(item->after), place_of(item));
    }
    /* Perfetto points an arrow at whichever slice starts later, so a wait gets one at its end. */
    FOR_EACH (call, item, owner->calls) {
        if (!item->waited_for || item->end < item->begin + 2)
            continue;
        place woken = place_of_call(item);
        woken.time = CLAMP(item->waited_for->end, item->begin + 1, item->end - 1);
        open_slice(out, "wake", "wakes", woken, item->end, "after",
                   quote(out, item->waited_for->name));
        close_slice(out);
        arrow(out, "wake", "the host waits for it", place_of(item->waited_for), woken);
    }
}

static void write_process(timeline *out, recording *trace, const process *owner)
{
    if (owner->threads->len)
        name_track(out, "process", owner->pid, 0, owner->name);
    FOR_EACH (thread, caller, owner->threads)
        name_track(out, "thread", owner->pid, caller->tid, caller->name);
    g_autoptr(GHashTable) devices = g_hash_table_new(NULL, NULL);
    FOR_EACH (queue, item, owner->queues) {
        const char *name =
            text_format(trace, "GPU %s%u of %s", item->source == KRM_LOG_HIP ? "node " : "",
                        item->id.device, owner->name);
        if (!(item->track_pid = GPOINTER_TO_UINT(g_hash_table_lookup(devices, name)))) {
            item->track_pid = out->next_track++;
            g_hash_table_insert(devices, (char *)name, GUINT_TO_POINTER(item->track_pid));
            name_track(out, "process", item->track_pid, 0, name);
        }
        assign_tracks(out, trace, item);
        write_barriers(out, item);
    }
    FOR_EACH (call, item, owner->calls)
        write_call(out, item);
    FOR_EACH (command, item, owner->commands)
        write_command(out, item);
    write_gaps(out, owner);
    write_arrows(out, owner);
}

static void write_findings(timeline *out, const char *key, const GPtrArray *list)
{
    fprintf(out->to, ",\n\"%s\":[", key);
    FOR_EACH (finding, item, list) {
        fprintf(out->to,
                "%s\n{\"kind\":\"%s\",\"count\":%" PRIu64 ",\"waited_ns\":%" PRIu64
                ",\"idle_ns\":%" PRIu64,
                item == list->pdata[0] ? "" : ",", item->kind, item->count, item->waited_ns,
                item->idle_ns);
        add_text(out, "what", item->what);
        add_text(out, "at", item->site);
        add_text(out, "remedy", item->remedy);
        fputc('}', out->to);
    }
    fputc(']', out->to);
}

void write_timeline(FILE *to, void *context)
{
    recording *recorded = context;
    g_autoptr(GHashTable) quoted = g_hash_table_new_full(NULL, NULL, NULL, free);
    timeline out = {.to = to, .trace = recorded, .quoted = quoted, .next_track = FIRST_TRACK};
    static char buffer[1 << 20];
    setvbuf(to, buffer, _IOFBF, sizeof buffer);
    fputs("{\"traceEvents\":[\n", to);
    FOR_EACH (process, owner, recorded->processes)
        write_process(&out, recorded, owner);
    /* JSON allows no comma after the last event. */
    fputs("{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":0,\"args\":{\"sort_index\":0}}\n",
          to);
    fprintf(to, "],\n\"displayTimeUnit\":\"ns\",\n\"otherData\":{\"version\":1,\"virtual_gpu\":%s",
            recorded->simulated ? "true" : "false");
    fputs(",\"warnings\":[", to);
    FOR_EACH (char, warning, recorded->warnings)
        fprintf(to, "%s%s", warning == recorded->warnings->pdata[0] ? "" : ",",
                quote(&out, warning));
    fputc(']', to);
    write_findings(&out, "stalls", recorded->stalls);
    write_findings(&out, "barriers", recorded->barriers);
    fputs("}}\n", to);
}
