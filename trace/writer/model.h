/* A log, read into objects. Every string is valid UTF-8 on one line, and is kept once, so equal
 * strings have equal addresses. */
#pragma once

#include <glib.h>

#include "base/trace_log.h"
#include "trace/writer.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its arguments */
#define FOR_EACH(type, item, array)                         \
    for (type **at_##item = (type **)(array)->pdata, *item; \
         at_##item != (type **)(array)->pdata + (array)->len && (item = *at_##item); at_##item++)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct command command;
typedef struct finding finding;

typedef struct process {
    const char *name;
    uint32_t pid;
    GPtrArray *calls, *commands, *queues, *threads; /* in the order in which they began */
    GArray *gaps;                                   /* of idle_gap */
    uint64_t busy_ns, span_ns;                      /* from its first GPU work to its last */
} process;

typedef struct thread {
    process *process;
    const char *name;
    uint32_t tid;
    struct call *last_call;
} thread;

typedef struct call {
    const krm_log_call *record;
    thread *thread;
    struct call *previous; /* on its thread */
    const char *name, *site;
    uint64_t begin, end;
    bool returned;
    const command *last_work, *waited_for; /* its own, and what kept it */
    const finding *stall;
} call;

typedef struct queue {
    krm_trace_queue id;
    krm_log_source source;
    GPtrArray *commands; /* in the order of their packets */
    GPtrArray *signals;  /* those so far, since its timeline last began */
    bool overtakes;      /* see null_stream.c */
    uint32_t track_pid, barrier_tid;
} queue;

struct command {
    const krm_log_command *record;
    krm_log_ref number;
    queue *queue;
    call *call;
    const char *name;
    uint64_t submitted, begin, end; /* one that was not timed is put where it could first start */
    bool timed, on_copy_engine;
    const command *after; /* what it had to wait for, if that is known */
    const char *reason;   /* why it did */
    uint64_t held_since;
    uint32_t track;
};

typedef struct idle_gap {
    uint64_t begin, end;
    const finding *cause;
} idle_gap;

/* All the stalls of one kind at one site, or all the barriers with one reason. */
struct finding {
    const char *kind; /* a stable slug */
    const char *what, *site, *remedy;
    uint64_t count, waited_ns, idle_ns;
    bool listed;
};

struct recording {
    const char *log;
    size_t size;
    GStringChunk *strings;
    GHashTable *objects, *findings;
    GPtrArray *owned, *processes, *packets, *warnings;
    GPtrArray *stalls, *barriers; /* the findings that are listed, worst first */
    uint64_t start, end;
    uint64_t call_count, work_count, barrier_count, needless_count, harmless_wait_ns;
    uint64_t queued_idle_ns; /* with work submitted, and none running */
    bool simulated;
};

static inline bool is_work(const command *item)
{
    return item->record->what.kind != KRM_TRACE_AWAIT &&
           item->record->what.kind != KRM_TRACE_SIGNAL;
}

static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* read.c */
recording *trace_read(const void *log, size_t size);
void trace_free(recording *trace);
/* NULL unless `ref` names a record of that type. */
void *trace_object(const recording *trace, krm_log_ref ref, krm_log_type type);
/* Zeroed, and freed with the trace. */
void *trace_new(recording *trace, size_t size);

/* text.c */
const char *text_clean(recording *trace, const char *bytes, size_t capacity);
G_GNUC_PRINTF(2, 3) const char *text_format(recording *trace, const char *format, ...);
const char *text_demangle(recording *trace, const char *symbol);
const char *text_kind(krm_trace_kind kind);
typedef struct short_text {
    char text[32];
} short_text;
short_text text_bytes(uint64_t bytes);
short_text text_time(uint64_t ns);

/* symbols.c */
typedef struct symbols symbols;
symbols *symbols_open(void);
void symbols_close(symbols *symbols);
const char *symbols_describe(symbols *symbols, recording *trace, const krm_log_site *site);

/* findings.c. The strings must be the trace's own, or constants. */
finding *finding_get(recording *trace, const char *kind, const char *what, const char *site,
                     const char *remedy);
void finding_list(GPtrArray *list, finding *item);
void findings_rank(GPtrArray *list);

void explain_barriers(recording *trace, process *process); /* barriers.c */
void find_stalls(recording *trace, process *process);      /* stalls.c */
void find_null_stream_stalls(recording *trace, process *process,
                             GPtrArray *found); /* null_stream.c */

void write_timeline(FILE *to, void *context);         /* timeline.c */
void write_packets(FILE *to, void *context);          /* packets.c */
void write_summary(FILE *to, const recording *trace); /* summary.c */
