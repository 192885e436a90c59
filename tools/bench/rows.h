/* What `krm bench` measures. A row is one figure, taken on each side. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PLAIN_LAUNCH "launch"

typedef enum bench_unit { UNIT_NS, UNIT_BYTES, UNIT_PERCENT, UNIT_COUNT } bench_unit;

typedef enum bench_bound {
    NO_TARGET,
    TIMES_FASTER, /* HIP's minimum over ours is at least the limit */
    TIMES_PLAIN,  /* our minimum over that of our plain launch is at most the limit */
    AT_MOST,      /* these two hold the median to it */
    EXACTLY,
} bench_bound;

typedef struct bench_target {
    bench_bound bound;
    double limit;
    double aql_limit; /* where that differs */
    const char *chip; /* if it holds on one alone */
    bool user_queues_only;
} bench_target;

#define FASTER(times) .target = {.bound = TIMES_FASTER, .limit = (times)}
#define NEAR_PLAIN(times) .target = {.bound = TIMES_PLAIN, .limit = (times)}

typedef struct bench_row {
    const char *name, *title;
    void (*measure)(const struct bench_row *row); /* in a worker */

    /* For `measure`: what comes first, the work itself, and what follows a batch of `calls`. */
    void (*prepare)(void), (*call)(void), (*tidy)(void);
    int calls, batches;

    bench_unit unit; /* a count is labelled counted, and the rest measured */
    bench_target target;
    bool beside_plain; /* also give its ratio to the plain launch */
    bool tail;         /* and its 99.9th percentile and maximum */
    bool once;         /* another round would add nothing */
    bool runs_shaders, pm4_only;
} bench_row;

/* Each ends with a row that has no name. */
extern const bench_row launch_rows[], graph_rows[], call_rows[], process_rows[], packet_rows[];

/* All of those, ending with NULL. */
enum { MAX_ROWS = 64 };
const bench_row *const *bench_rows(void);
