/* The way from a CU to memory: what hits where, and how long the queues are. Times are cycles. */
#pragma once

#include "vgpu/shader/wave.h"
#include "vgpu/timing/constants.h"
#include "vgpu/timing/results.h"

/* A line as traces name it: flags, and a number that does not depend on where the host happened to
 * map things. */
enum {
    LINE_BYTES = 128,
    LINE_LOW_HALF = 1,
    LINE_HIGH_HALF = 2,
    LINE_REMOTE = 4,
    LINE_SHIFT = 3,
};

enum { CACHE_WAYS = 16, MOST_MISSES = 512, MOST_DIES = 8 };

typedef struct cache {
    uint32_t (*sets)[CACHE_WAYS]; /* the most recently used first */
    uint32_t set_count;
    bool unhashed; /* indexed by the address within a page */
} cache;

/* When a line that has been asked for will be there. */
typedef struct arrival {
    uint32_t line;
    float time;
} arrival;

/* Serves requests in order, at a fixed rate. */
typedef struct server {
    double free_at, busy;
} server;

/* What outlasts a dispatch. */
typedef struct memory_state {
    struct page_name *pages;
    size_t page_count, page_capacity;
    cache mall, l2[MOST_DIES];
} memory_state;

typedef struct die_path {
    cache *l2;
    server l2_port;
    arrival arrivals[1 << 15];
} die_path;

typedef struct array_path {
    cache l1;
    server port;
} array_path;

typedef struct cu_path {
    die_path *die;
    array_path *array;
    cache l0, scalar;
    server port, fill;
    unsigned next_miss;
    float misses[MOST_MISSES]; /* when each of the latest returns */
    arrival arrivals[256];
} cu_path;

/* What the dies share during one dispatch. */
typedef struct chip_path {
    const timing_constants *k;
    cache *mall;
    double epoch; /* no request comes earlier than this, though CUs take turns */
    server beyond[3];
    double line_cycles[PIPE_COUNT], latency[PIPE_COUNT];
    uint64_t reads[CACHE_LEVELS], hits[CACHE_LEVELS];
    double own_misses, owed_misses; /* see sample_plan */
    double first_fetch;             /* of the arguments, which is kept out of the replay */
    double dram_bytes;
    double hot_until[64]; /* of addresses that atomics contend for */
} chip_path;

/* The line at `va`, with LINE_REMOTE if it is so. */
uint32_t memory_name_line(memory_state *state, run *r, uint64_t va);
void memory_destroy(memory_state *state);

/* Does nothing to a cache that has its sets already. */
void cache_create(run *r, cache *c, uint64_t bytes);
void cache_clear(cache *c);

/* `share` is the part of the chip's bandwidth that the dies in the replay get. */
void path_start(chip_path *chip, const timing_constants *k, cache *mall, double share);

/* Each returns when the line is there, or the write is acknowledged. */
double path_read(chip_path *chip, cu_path *cu, uint32_t line, bool bypasses_l0, double now);
double path_read_scalar(chip_path *chip, cu_path *cu, uint32_t line, double now);
double path_write(chip_path *chip, cu_path *cu, uint32_t line, double now);
/* `repeats` is how many lanes name the same address. */
double path_atomic(chip_path *chip, cu_path *cu, uint32_t line, unsigned repeats, double now);

static inline double serve(server *s, double earliest, double cycles)
{
    s->busy += cycles;
    return s->free_at = KRM_MAX(s->free_at, earliest) + cycles;
}
