/* The few lines that say where the waiting went. */
#include <errno.h>
#include <inttypes.h>

#include "trace/writer/model.h"

enum { MOST_STALLS = 10, MOST_BARRIERS = 5 };

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static short_text time_or_dash(uint64_t ns)
{
    return ns ? text_time(ns) : (short_text){"-"};
}

static void write_findings(FILE *to, const GPtrArray *list, guint most, bool with_idle)
{
    const int indent = with_idle ? 29 : 19;
    for (guint i = 0; i < KRM_MIN(list->len, most); i++) {
        const finding *item = list->pdata[i];
        fprintf(to, "%7" PRIu64 " %9s", item->count, time_or_dash(item->waited_ns).text);
        if (with_idle)
            fprintf(to, " %9s", time_or_dash(item->idle_ns).text);
        fprintf(to, "  %s\n", item->what);
        if (item->site)
            fprintf(to, "%*sat %s\n", indent, "", item->site);
        if (*item->remedy)
            fprintf(to, "%*s%s\n", indent, "", item->remedy);
    }
    if (list->len > most)
        fprintf(to, "%*sand %u more, under otherData in the trace\n", indent, "", list->len - most);
}

void write_summary(FILE *to, const recording *trace)
{
    const char *me = program_invocation_short_name;
    FOR_EACH (char, warning, trace->warnings)
        fprintf(to, "%s: %s\n", me, warning);
    if (!trace->call_count && !trace->work_count) {
        fprintf(to,
                "%s: nothing was recorded; the program must use the GPU, and keep the "
                "environment that it was given\n",
                me);
        return;
    }
    uint64_t busy = 0, span = 0;
    FOR_EACH (process, owner, trace->processes) {
        busy += owner->busy_ns;
        span += owner->span_ns;
    }
    fprintf(to, "%s: ", me);
    if (trace->call_count)
        fprintf(to, "%" PRIu64 " call%s, ", trace->call_count, plural(trace->call_count));
    fprintf(to, "%" PRIu64 " GPU command%s.", trace->work_count, plural(trace->work_count));
    if (span)
        fprintf(to, " The GPU was busy for %s of %s.", text_time(busy).text, text_time(span).text);
    if (trace->queued_idle_ns > span / 10)
        fprintf(to,
                "\nFor %s it had work queued and ran none: barriers, events and the start of each "
                "command.",
                text_time(trace->queued_idle_ns).text);
    fputs(trace->simulated ? "\nTimes are the virtual GPU's, not hardware's.\n" : "\n", to);

    FOR_EACH (process, owner, trace->processes)
        FOR_EACH (thread, caller, owner->threads)
            if (caller->last_call && !caller->last_call->returned)
                fprintf(to, "Thread %u never returned from %s, at %s.\n", caller->tid,
                        caller->last_call->name,
                        caller->last_call->site ? caller->last_call->site : "an unknown place");

    if (trace->stalls->len) {
        fprintf(to, "\n%7s %9s %9s  Stalls, worst first\n", "count", "waited", "GPU idle");
        write_findings(to, trace->stalls, MOST_STALLS, true);
    } else if (trace->call_count && span) {
        fputs("No stalls.\n", to);
    }
    if (trace->harmless_wait_ns)
        fprintf(to, "%sThe host waited %s%s at the start, at the end, or with more work queued.\n",
                trace->stalls->len ? "\n" : "", trace->stalls->len ? "another " : "",
                text_time(trace->harmless_wait_ns).text);

    if (!trace->barrier_count)
        return;
    fprintf(to, "\n%7s %9s  %" PRIu64 " barrier%s", "count", "held", trace->barrier_count,
            plural(trace->barrier_count));
    if (trace->needless_count)
        fprintf(to, ", %" PRIu64 " needless", trace->needless_count);
    fputc('\n', to);
    write_findings(to, trace->barriers, MOST_BARRIERS, false);
}
