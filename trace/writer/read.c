/* Reads the log in one pass. It lay in the program's memory, so nothing in it is trusted. */
#include "trace/writer/model.h"

typedef struct reader {
    recording *trace;
    symbols *symbols;
    GHashTable *queues;
} reader;

void *trace_new(recording *trace, size_t size)
{
    void *object = g_malloc0(size);
    g_ptr_array_add(trace->owned, object);
    return object;
}

void *trace_object(const recording *trace, krm_log_ref ref, krm_log_type type)
{
    void *object = g_hash_table_lookup(trace->objects, GSIZE_TO_POINTER(ref));
    return object && ((const krm_log_record *)(trace->log + ref))->type == type ? object : NULL;
}

static const char *text_or(const recording *trace, krm_log_ref ref, const char *otherwise)
{
    const char *text = trace_object(trace, ref, KRM_LOG_TEXT);
    return text ? text : otherwise;
}

static void note_time(recording *trace, uint64_t time)
{
    trace->start = KRM_MIN(trace->start, time);
    trace->end = KRM_MAX(trace->end, time);
}

static void *read_text(reader *from, const void *data)
{
    const krm_log_text *record = data;
    const char *text = text_clean(from->trace, record->text, record->record.size - sizeof *record);
    if (record->record.type == KRM_LOG_WARNING &&
        !g_ptr_array_find(from->trace->warnings, text, NULL))
        g_ptr_array_add(from->trace->warnings, (char *)text);
    return (char *)text_demangle(from->trace, text);
}

static void *read_process(reader *from, const void *data)
{
    const krm_log_process *record = data;
    process *item = trace_new(from->trace, sizeof *item);
    *item = (process){.name = text_or(from->trace, record->name, "program"),
                      .pid = record->pid,
                      .calls = g_ptr_array_new(),
                      .commands = g_ptr_array_new(),
                      .queues = g_ptr_array_new(),
                      .threads = g_ptr_array_new(),
                      .gaps = g_array_new(false, false, sizeof(idle_gap))};
    from->trace->simulated |= record->simulated != 0;
    g_ptr_array_add(from->trace->processes, item);
    return item;
}

static void *read_thread(reader *from, const void *data)
{
    const krm_log_thread *record = data;
    process *owner = trace_object(from->trace, record->process, KRM_LOG_PROCESS);
    if (!owner)
        return NULL;
    thread *item = trace_new(from->trace, sizeof *item);
    *item = (thread){.process = owner,
                     .name = text_clean(from->trace, record->name, sizeof record->name),
                     .tid = record->tid};
    g_ptr_array_add(owner->threads, item);
    return item;
}

static void *read_site(reader *from, const void *data)
{
    return (char *)symbols_describe(from->symbols, from->trace, data);
}

static void *read_call(reader *from, const void *data)
{
    const krm_log_call *record = data;
    thread *caller = trace_object(from->trace, record->thread, KRM_LOG_THREAD);
    if (!caller)
        return NULL;
    call *item = trace_new(from->trace, sizeof *item);
    *item = (call){.record = record,
                   .thread = caller,
                   .previous = caller->last_call,
                   .name = text_or(from->trace, record->name, "call"),
                   .begin = record->begin_ns,
                   .end = record->end_ns};
    item->returned = item->end >= item->begin;
    note_time(from->trace, item->begin);
    note_time(from->trace, KRM_MAX(item->begin, item->end));
    caller->last_call = item;
    g_ptr_array_add(caller->process->calls, item);
    from->trace->call_count++;
    return item;
}

static queue *find_queue(reader *from, process *owner, const krm_log_command *record)
{
    const krm_trace_queue id = record->what.queue;
    g_autoptr(GBytes) key =
        g_bytes_new((uint64_t[]){record->process, record->source, id.device, id.index}, 32);
    queue *item = g_hash_table_lookup(from->queues, key);
    if (!item) {
        item = trace_new(from->trace, sizeof *item);
        *item = (queue){.id = id,
                        .source = record->source,
                        .commands = g_ptr_array_new(),
                        .signals = g_ptr_array_new()};
        g_hash_table_insert(from->queues, g_steal_pointer(&key), item);
        g_ptr_array_add(owner->queues, item);
    }
    return item;
}

/* Gives times to what has none: a graph spans its nodes, and the rest follow the last command. */
static void place_command(recording *trace, command *item)
{
    const GPtrArray *earlier = item->queue->commands;
    const command *last = earlier->len ? earlier->pdata[earlier->len - 1] : NULL;
    command *graph = trace_object(trace, item->record->what.replay, KRM_LOG_COMMAND);
    item->timed = item->begin && item->end >= item->begin;
    if (!item->timed) {
        item->begin = KRM_MAX(item->submitted, !last ? 0 : last == graph ? last->begin : last->end);
        item->end = item->begin + 1;
    }
    if (graph && !graph->timed) {
        graph->begin = last == graph ? item->begin : KRM_MIN(graph->begin, item->begin);
        graph->end = KRM_MAX(graph->end, item->end);
    }
    note_time(trace, item->begin);
    note_time(trace, item->end);
}

static void *read_command(reader *from, const void *data)
{
    const krm_log_command *record = data;
    const krm_trace_command *what = &record->what;
    process *owner = trace_object(from->trace, record->process, KRM_LOG_PROCESS);
    if (!owner || what->kind > KRM_TRACE_REPLAY || record->source > KRM_LOG_SIM ||
        what->cause > KRM_TRACE_BOOKKEEPING || what->ordered > KRM_TRACE_BOOKKEEPING ||
        what->span_count > (record->record.size - sizeof *record) / sizeof *record->spans)
        return NULL;
    command *item = trace_new(from->trace, sizeof *item);
    *item = (command){.record = record,
                      .number = (krm_log_ref)((const char *)record - from->trace->log),
                      .queue = find_queue(from, owner, record),
                      .call = trace_object(from->trace, record->call, KRM_LOG_CALL),
                      .name = text_or(from->trace, record->name, text_kind(what->kind)),
                      .submitted = record->submitted_ns,
                      .begin = record->begin_ns,
                      .end = record->end_ns};
    item->on_copy_engine = *(const uint8_t *)&what->copy_engine != 0;
    place_command(from->trace, item);
    if (item->call && is_work(item))
        item->call->last_work = item;
    g_ptr_array_add(item->queue->commands, item);
    g_ptr_array_add(owner->commands, item);

    from->trace->work_count += is_work(item) && what->kind != KRM_TRACE_REPLAY;
    return item;
}

static void *read_packets(reader *from, const void *data)
{
    const krm_log_packets *record = data;
    if (record->format <= KRM_TRACE_SDMA &&
        record->count <= (record->record.size - sizeof *record) / sizeof *record->dwords)
        g_ptr_array_add(from->trace->packets, (void *)record);
    return NULL;
}

static const struct {
    size_t size;
    void *(*read)(reader *from, const void *data);
} types[KRM_LOG_TYPE_COUNT] = {
    [KRM_LOG_TEXT] = {sizeof(krm_log_text), read_text},
    [KRM_LOG_WARNING] = {sizeof(krm_log_text), read_text},
    [KRM_LOG_PROCESS] = {sizeof(krm_log_process), read_process},
    [KRM_LOG_THREAD] = {sizeof(krm_log_thread), read_thread},
    [KRM_LOG_SITE] = {sizeof(krm_log_site), read_site},
    [KRM_LOG_CALL] = {sizeof(krm_log_call), read_call},
    [KRM_LOG_COMMAND] = {sizeof(krm_log_command), read_command},
    [KRM_LOG_PACKETS] = {sizeof(krm_log_packets), read_packets},
};

static void read_records(recording *trace)
{
    reader from = {.trace = trace,
                   .symbols = symbols_open(),
                   .queues = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                   (GDestroyNotify)g_bytes_unref, NULL)};
    const krm_log_header *header = (const krm_log_header *)trace->log;
    size_t end = KRM_MIN(trace->size, header->end);
    for (size_t at = sizeof *header; at + sizeof(krm_log_record) <= end;) {
        const krm_log_record *record = (const krm_log_record *)(trace->log + at);
        uint32_t type = record->type, size = record->size;
        bool sized = size && size % 8 == 0 && size <= end - at;
        void *object = NULL;
        if (sized && type < KRM_LOG_TYPE_COUNT && types[type].read && size >= types[type].size)
            object = types[type].read(&from, record);
        if (object)
            g_hash_table_insert(trace->objects, GSIZE_TO_POINTER(at), object);
        at += sized ? size : sizeof *record;
    }
    if (header->lost)
        g_ptr_array_add(trace->warnings,
                        "the trace stops short, because its log could not grow; set TMPDIR to a "
                        "disk with more room, or trace a shorter run");
    symbols_close(from.symbols);
    g_hash_table_destroy(from.queues);
}

recording *trace_read(const void *log, size_t size)
{
    recording *result = g_new(recording, 1);
    *result = (recording){.log = log,
                          .size = size,
                          .strings = g_string_chunk_new(1 << 16),
                          .objects = g_hash_table_new(NULL, NULL),
                          .owned = g_ptr_array_new_with_free_func(g_free),
                          .processes = g_ptr_array_new(),
                          .packets = g_ptr_array_new(),
                          .warnings = g_ptr_array_new(),
                          .stalls = g_ptr_array_new(),
                          .barriers = g_ptr_array_new(),
                          .start = UINT64_MAX};
    read_records(result);
    FOR_EACH (process, owner, result->processes) {
        /* A site follows its call in the log. */
        FOR_EACH (call, item, owner->calls) {
            item->site = trace_object(result, item->record->site, KRM_LOG_SITE);
            if (!item->returned)
                item->end = result->end;
        }
        explain_barriers(result, owner);
        find_stalls(result, owner);
    }
    findings_rank(result->stalls);
    findings_rank(result->barriers);
    return result;
}

static void free_arrays(GPtrArray *const *arrays)
{
    for (; *arrays; arrays++)
        g_ptr_array_unref(*arrays);
}

void trace_free(recording *trace)
{
    FOR_EACH (process, owner, trace->processes) {
        FOR_EACH (queue, item, owner->queues)
            free_arrays((GPtrArray *[]){item->commands, item->signals, NULL});
        free_arrays(
            (GPtrArray *[]){owner->calls, owner->commands, owner->queues, owner->threads, NULL});
        g_array_unref(owner->gaps);
    }
    free_arrays((GPtrArray *[]){trace->processes, trace->packets, trace->warnings, trace->stalls,
                                trace->barriers, trace->owned, NULL});
    g_clear_pointer(&trace->findings, g_hash_table_destroy);
    g_hash_table_destroy(trace->objects);
    g_string_chunk_free(trace->strings);
    g_free(trace);
}

KRM_API const trace_writer writer __asm__(TRACE_WRITER_SYMBOL) = {
    trace_read, write_timeline, write_packets, write_summary, trace_free};
