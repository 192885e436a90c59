/* The checker of everything between commands, as the engines see it. Each queue tells it what
 * its packets order and touch, from the queue's own thread. docs/checker.md has the rules. */
#pragma once

#include <stddef.h>

#include "vgpu/shader/shader.h"

typedef struct vgpu_checker vgpu_checker;

/* The parts of a queue that work at once. Within one, commands finish in order, though
 * dispatches and copies may overlap before that. */
typedef enum vgpu_lane {
    VGPU_LANE_FRONT,    /* the packet processor, which waits for each of its own commands */
    VGPU_LANE_PIPE,     /* dispatches and end-of-pipe events */
    VGPU_LANE_ALONE,    /* AQL dispatches with a signal, which may pass those in the pipe */
    VGPU_LANE_DMA,      /* SDMA's copies and fills */
    VGPU_LANE_POSTED,   /* writes that ask for no confirmation */
    VGPU_LANE_TRANSFER, /* DMA_DATA without its sync bit */
    VGPU_LANE_COUNT,
} vgpu_lane;

typedef enum vgpu_cache {
    VGPU_CACHE_INSTRUCTION,
    VGPU_CACHE_SCALAR,
    VGPU_CACHE_VECTOR,
    VGPU_CACHE_GL1,
    VGPU_CACHE_L2,
    VGPU_CACHE_COUNT,
} vgpu_cache;

#define VGPU_INVALIDATE(cache) (1u << VGPU_CACHE_##cache)
#define VGPU_WRITE_BACK (1u << VGPU_CACHE_COUNT)
#define VGPU_ALL_CACHE_ACTIONS (VGPU_WRITE_BACK * 2 - 1)

typedef struct vgpu_check_config {
    const vgpu_chip *chip;
    vgpu_memory *memory;
    uint32_t gpu;
    uint32_t dies; /* a bit for each die that runs the queue's dispatches */
    const char *engine;
    /* How far the host has submitted, in any rising unit. Called on any queue's thread. */
    uint64_t (*submitted)(void *context);
    void *context;
    const uint64_t *position; /* the end of the packet being run, in that unit */
    const _Atomic bool *stop;
} vgpu_check_config;

/* NULL when the host is out of memory. */
vgpu_checker *vgpu_check_open(const vgpu_check_config *config);
/* The queue's thread calls this first, so that it is not taken for one of the program's. */
void vgpu_check_adopt_thread(vgpu_checker *checker);
void vgpu_check_close(vgpu_checker *checker);

/* The packet processor waits until a lane has finished its commands. */
void vgpu_check_drain(vgpu_checker *checker, vgpu_lane lane);
/* It waits for the pipe, and for the cache actions at the end of it too. */
void vgpu_check_drain_events(vgpu_checker *checker);
/* Cache actions on some dies, once a lane has finished its commands. */
void vgpu_check_caches(vgpu_checker *checker, vgpu_lane lane, uint32_t actions, uint32_t dies);
/* The queue is about to start on newly submitted packets. This may sleep. */
void vgpu_check_submission(vgpu_checker *checker);
/* The queue has run all that was submitted. */
void vgpu_check_idle(vgpu_checker *checker);

/* These bracket a dispatch. `barrier` says that it was counted as one; `scratch_va` may be 0. */
void vgpu_check_launch(vgpu_checker *checker, bool barrier);
void vgpu_check_dispatch(vgpu_checker *checker, vgpu_lane lane, const vgpu_dispatch *dispatch,
                         uint64_t scratch_va, const vgpu_dispatch_result *result);

/* How an engine's own access reaches memory. */
typedef enum vgpu_route {
    VGPU_ROUTE_MEMORY,     /* around L2 */
    VGPU_ROUTE_THROUGH_L2, /* a write goes on to memory */
    VGPU_ROUTE_INTO_L2,    /* a write stays until a write-back */
    VGPU_ROUTE_FETCH,      /* packets and descriptors: from L2 if it has them, never kept there */
} vgpu_route;

/* Starts a command of the engine's own. `packet` is a string that lives for ever. */
void vgpu_check_command(vgpu_checker *checker, const char *packet, vgpu_lane lane);
/* The command has read or written this part of one window. */
void vgpu_check_access(vgpu_checker *checker, const vgpu_window *part, bool write,
                       vgpu_route route);

/* A small write of the current command that another queue or the host may be waiting for. */
typedef struct vgpu_check_signal {
    const vgpu_window *part; /* NULL for an interrupt, or a fence that the kernel keeps */
    vgpu_route route;
    bool is_data;     /* it may as well be a tiny copy, so it can conflict with another signal */
    bool accumulates; /* a read-modify-write, which passes on what earlier signals ordered */
    bool wakes_host;  /* it is certainly meant for the host */
} vgpu_check_signal;

/* The engine stores the value between these two, and does nothing else. The first may sleep. */
void vgpu_check_signal_begin(vgpu_checker *checker, const vgpu_check_signal *signal);
void vgpu_check_signal_end(vgpu_checker *checker, const vgpu_check_signal *signal);

/* A wait on `part` has passed. `passes` tests a value of the aligned 8 bytes that hold it. */
void vgpu_check_wait(vgpu_checker *checker, const vgpu_window *part,
                     bool (*passes)(const void *condition, uint64_t qword), const void *condition);

void vgpu_check_unmap(vgpu_memory *memory, uint64_t va, uint64_t size);
