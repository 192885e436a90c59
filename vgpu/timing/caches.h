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

enum { CACHE_WAYS = 16, MOST_MISSES = 512, MOST_DIES = 8, MOST_CHANNELS = 32 };

typedef struct cache {
    uint32_t (*sets)[CACHE_WAYS]; /* the most recently used first */
    uint32_t set_count;
    uint32_t channels; /* each has its own part of the sets; zero is as one */
    bool unhashed;     /* indexed by the address within a page */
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

/* Memory is physically contiguous within a fragment. */
enum {
    FRAGMENT_BYTES = 2 << 20,
    FRAGMENT_SHIFT = LINE_SHIFT + 14,
    FRAGMENTS = 1 << (32 - FRAGMENT_SHIFT)
};

/* What outlasts a dispatch. */
typedef struct memory_state {
    struct page_name *pages;
    size_t page_count, page_capacity;
    uint32_t fragment_count;
    cache mall, l2[MOST_DIES];
    /* Workgroups that no sample held have left about this much in the Infinity Cache, somewhere in
     * the mappings that are marked. */
    double unseen_bytes;
    bool written[FRAGMENTS];
    uint16_t mappings[FRAGMENTS]; /* each fragment's, as the number of one of that mapping's */
} memory_state;

typedef struct die_path {
    cache *l2;
    server l2_ports[MOST_CHANNELS];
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
    memory_state *memory;
    cache *mall;
    double unseen_lines; /* the part of `unseen_bytes` that the replay may still find */
    double epoch;        /* no request comes earlier than this, though CUs take turns */
    server beyond[3][MOST_CHANNELS];
    server atomics;
    double atomic_line_cycles;
    unsigned channels[PIPE_COUNT], channel_starts, start_distance;
    double share; /* of the chip's bandwidth, that the dies in the replay get */
    double line_cycles[PIPE_COUNT], latency[PIPE_COUNT];
    uint64_t reads[CACHE_LEVELS], hits[CACHE_LEVELS];
    double shared, owed_hits; /* the first is that of the step being issued */
    double first_fetch;       /* of the arguments, which is kept out of the replay */
    double dram_bytes;
    double hot_until[64]; /* of addresses that atomics contend for */
} chip_path;

/* The line at `va`, with LINE_REMOTE if it is so. */
uint32_t memory_name_line(memory_state *state, run *r, uint64_t va);
void memory_destroy(memory_state *state);

static inline bool *memory_written(memory_state *state, uint32_t line)
{
    return &state->written[state->mappings[line >> FRAGMENT_SHIFT]];
}

/* Does nothing to a cache that has its sets already. */
void cache_create(run *r, cache *c, uint64_t bytes);
void cache_clear(cache *c);
/* Evicts what this many bytes of new lines would. */
void cache_displace(cache *c, double bytes);

void path_start(chip_path *chip, const timing_constants *k, memory_state *memory, unsigned dies,
                double share);
/* What lies beyond L2 has a clock of its own, so its costs in cycles depend on the shaders'. */
void path_set_clock(chip_path *chip, double mhz);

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
