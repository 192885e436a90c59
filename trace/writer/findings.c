/* Adds up what has one cause. */
#include "trace/writer/model.h"

static guint hash(gconstpointer key)
{
    const finding *item = key;
    return g_direct_hash(item->what) * 31 + g_direct_hash(item->site);
}

static gboolean same(gconstpointer left, gconstpointer right)
{
    const finding *a = left, *b = right;
    return a->what == b->what && a->site == b->site && a->remedy == b->remedy;
}

finding *finding_get(recording *trace, const char *kind, const char *what, const char *site,
                     const char *remedy)
{
    if (!trace->findings)
        trace->findings = g_hash_table_new(hash, same);
    const finding key = {.kind = kind, .what = what, .site = site, .remedy = remedy};
    finding *item = g_hash_table_lookup(trace->findings, &key);
    if (!item) {
        *(item = trace_new(trace, sizeof *item)) = key;
        g_hash_table_add(trace->findings, item);
    }
    return item;
}

void finding_list(GPtrArray *list, finding *item)
{
    if (!item->listed)
        g_ptr_array_add(list, item);
    item->listed = true;
}

static int worst_first(gconstpointer left, gconstpointer right)
{
    const finding *a = *(finding *const *)left, *b = *(finding *const *)right;
    int order = compare_u64(b->waited_ns + b->idle_ns, a->waited_ns + a->idle_ns);
    return order ? order : compare_u64(b->count, a->count);
}

void findings_rank(GPtrArray *list)
{
    g_ptr_array_sort(list, worst_first);
}
