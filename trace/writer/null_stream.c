/* HIP's null stream waits for every blocking stream of its device, and they wait for it. This finds
 * the work that was held so, and charges it to the call that used the null stream. */
#include "base/host.h"
#include "trace/writer/model.h"

/* The work that ends last, of what has been submitted so far. */
typedef struct device_state {
    const command *null, *blocking;
} device_state;

static int by_call(gconstpointer left, gconstpointer right)
{
    const command *a = *(command *const *)left, *b = *(command *const *)right;
    return compare_u64(a->record->call, b->record->call);
}

/* The work on the null stream and on blocking streams, in the order of the calls. */
static GPtrArray *collect(const process *owner)
{
    g_autoptr(GHashTable) streams = g_hash_table_new(NULL, NULL),
                          calls = g_hash_table_new(NULL, NULL);
    FOR_EACH (call, item, owner->calls) {
        void *stream = GSIZE_TO_POINTER(item->record->stream);
        if (item->record->flags & KRM_LOG_MAKES_BLOCKING_STREAM)
            g_hash_table_add(streams, stream);
        else if (item->record->flags & KRM_LOG_MAKES_OTHER_STREAM)
            g_hash_table_remove(streams, stream);
        else if (item->record->flags & KRM_LOG_NULL_STREAM ||
                 (stream && g_hash_table_contains(streams, stream)))
            g_hash_table_add(calls, item);
    }
    GPtrArray *work = g_ptr_array_new();
    FOR_EACH (command, item, owner->commands)
        if (item->timed && g_hash_table_contains(calls, item->call))
            g_ptr_array_add(work, item);
    g_ptr_array_sort(work, by_call);
    return work;
}

static bool is_null(const command *item)
{
    return item->call->record->flags & KRM_LOG_NULL_STREAM;
}

/* Notes for each command the one that it should have waited for. Code built for per-thread default
 * streams also passes a null stream, and gives itself away by not waiting. */
static void find_holders(const GPtrArray *work)
{
    g_autoptr(GHashTable) devices = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) last_on_queue = g_hash_table_new(NULL, NULL);
    FOR_EACH (command, item, work) {
        void *key = GUINT_TO_POINTER(item->queue->id.device);
        device_state *device = g_hash_table_lookup(devices, key);
        if (!device)
            g_hash_table_insert(devices, key, device = g_new0(device_state, 1));
        const command **own = is_null(item) ? &device->null : &device->blocking;
        const command *other = is_null(item) ? device->blocking : device->null;
        const command *last = g_hash_table_lookup(last_on_queue, item->queue);
        item->held_since = KRM_MAX(item->submitted, last ? last->end : 0);
        /* On different threads, calls that overlap have no order. */
        if (other && other->call->end <= item->submitted && other->end > item->held_since) {
            item->after = other;
            if (item->begin + KRM_MICROSECONDS(10) < other->end)
                (is_null(item) ? item : other)->queue->overtakes = true;
        }
        if (!*own || item->end > (*own)->end)
            *own = item;
        g_hash_table_insert(last_on_queue, item->queue, item);
    }
}

void find_null_stream_stalls(recording *trace, process *owner, GPtrArray *found)
{
    g_autoptr(GPtrArray) work = collect(owner);
    find_holders(work);
    FOR_EACH (command, item, work) {
        const command *null = !item->after || is_null(item) ? item : item->after;
        if (!item->after || null->queue->overtakes) {
            item->after = NULL;
            continue;
        }
        item->reason =
            text_format(trace,
                        is_null(item) ? "`%s` is on the null stream, so it waits for `%s`"
                                      : "`%s` waits for `%s`, on the null stream",
                        item->name, item->after->name);
        call *culprit = null->call;
        finding *stall = finding_get(
            trace, "null-stream",
            text_format(trace,
                        "%s used the null stream, which waits for other streams and holds them up",
                        culprit->name),
            culprit->site, "Pass a stream, or create the others with hipStreamNonBlocking.");
        /* A blocking copy there is charged for the same wait already. */
        if (culprit->stall && culprit->stall != stall && is_null(item))
            continue;
        stall->count += culprit->stall != stall;
        stall->waited_ns += item->after->end - item->held_since;
        culprit->stall = culprit->stall ? culprit->stall : stall;
        g_ptr_array_add(found, stall);
    }
}
