/* What the timing model tells `krm sim`, through the run that they share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum timing_mode {
    TIMING_OFF,
    TIMING_SAMPLE, /* runs and times only a sample of a large dispatch */
    TIMING_EXACT,  /* runs all, and times the same sample */
    TIMING_FULL,   /* runs and times all */
} timing_mode;

typedef enum timing_pipe {
    PIPE_MATRIX,
    PIPE_VECTOR,
    PIPE_TRANSCENDENTAL,
    PIPE_SCALAR,
    PIPE_LDS,
    PIPE_L0,
    PIPE_L1,
    PIPE_L2,
    PIPE_MALL,
    PIPE_DRAM,
    PIPE_LINK,
    PIPE_DISPATCHER,
    PIPE_COUNT,
} timing_pipe;

enum { CACHE_LEVELS = PIPE_MALL - PIPE_L0 + 1 };

/* Why a SIMD does no arithmetic. */
typedef enum timing_stall {
    STALL_MEMORY,
    STALL_LDS,
    STALL_SCALAR_LOAD,
    STALL_BARRIER,
    STALL_DEPENDENCY,
    STALL_BRANCH,
    STALL_MEMORY_QUEUE,
    STALL_LDS_QUEUE,
    STALL_ISSUE,
    STALL_WAVE_START,
    STALL_IDLE_COUNT,
    /* These keep a pipe busy to no purpose. */
    STALL_LDS_CONFLICT = STALL_IDLE_COUNT,
    STALL_REGISTER_CONFLICT,
    STALL_COUNT,
} timing_stall;

typedef enum timing_limit { LIMIT_WAVES, LIMIT_REGISTERS, LIMIT_LDS, LIMIT_SCRATCH } timing_limit;

enum { TIMING_SITES = 10, TIMING_MAX_KERNELS = 4096, TIMING_MAX_LAUNCHES = 1 << 16 };

typedef struct timing_site {
    uint64_t pc;
    timing_stall stall;
    double share;
} timing_site;

/* One dispatch, as if it had the GPU to itself. Shares are of its time: over the whole chip for
 * pipes, and over the CUs in use for stalls. */
typedef struct timing_estimate {
    double cycles, ns, clock_mhz;
    double busy[PIPE_COUNT], stalls[STALL_COUNT];
    double hit_rate[CACHE_LEVELS]; /* of the reads that reach a level; negative if none does */
    double dram_bytes;
    double used;   /* the share of the CUs that get any work */
    double filled; /* the share of the workgroup slots in use */
    double rounds; /* workgroups over slots */
    double waves_per_simd;
    timing_limit limit;
    uint32_t vgprs, lds_bytes;
    uint64_t instructions, groups, groups_timed;
    bool skipped_work;
    timing_site sites[TIMING_SITES]; /* the worst first; unused ones have no share */
} timing_estimate;

/* The launches, on one queue, of one kernel with the same grid and about the same work. */
typedef struct timing_kernel {
    _Atomic bool complete;
    char name[256];
    uint32_t gpu, grid[3], block[3];
    uint64_t launches;
    double total_ns;
    timing_estimate last;
    struct {
        char instruction[160], source[256];
    } places[TIMING_SITES];
} timing_kernel;

typedef struct timing_launch {
    _Atomic uint32_t kernel; /* its index plus one, once the rest is filled in */
    double start_ns, ns;     /* by its queue's clock */
} timing_launch;

typedef struct timing_results {
    _Atomic uint64_t kernel_count, launch_count; /* may pass the number kept */
    _Atomic uint64_t cut_short;                  /* dispatches that skipped work */
    timing_kernel kernels[TIMING_MAX_KERNELS];
    timing_launch launches[TIMING_MAX_LAUNCHES];
} timing_results;
