/* What the runtime tells `krm trace`. The recorder is a library of its own, and any thread may call
 * its hooks, with any lock held. They copy what they are given. Times are krm_now_ns's.
 *
 * A program may carry another release's runtime, so a change here needs a new KRM_TRACE_SYMBOL. */
#pragma once

#include <kermes/kermes.h>
#include <stdbool.h>

#include "base/effects.h"

#define KRM_TRACE_VARIABLE "KRM_TRACE_RECORDER" /* the library's path */
#define KRM_TRACE_SYMBOL "krm_trace_hooks_1"    /* its krm_trace_hooks */

typedef enum krm_trace_kind {
    KRM_TRACE_LAUNCH,
    KRM_TRACE_COPY,
    KRM_TRACE_FILL,
    KRM_TRACE_AWAIT,  /* holds the queue for an event or a fence */
    KRM_TRACE_SIGNAL, /* raises the timeline, after all earlier work */
    KRM_TRACE_REPLAY, /* of a graph; its nodes follow, in the order of their packets */
} krm_trace_kind;

/* What a barrier does. */
enum {
    KRM_TRACE_WAITS = 1,
    KRM_TRACE_INVALIDATES_SCALAR = 2,
    KRM_TRACE_INVALIDATES_VECTOR = 4,
    KRM_TRACE_INVALIDATES_CODE = 8,
    KRM_TRACE_INVALIDATES_L2 = 16,
    KRM_TRACE_WRITES_BACK_L2 = 32,
};

/* Why it is there. For the first three, `krm trace` finds the earlier command from the spans. */
typedef enum krm_trace_cause {
    KRM_TRACE_NO_CAUSE,
    KRM_TRACE_READ_AFTER_WRITE,
    KRM_TRACE_WRITE_AFTER_WRITE,
    KRM_TRACE_WRITE_AFTER_READ,
    KRM_TRACE_UNKNOWN_EFFECTS,
    KRM_TRACE_OBSERVABLE,
    KRM_TRACE_WRITES_HOST_MEMORY,
    KRM_TRACE_AFTER_ORDERED, /* an earlier command has one of the last three in `ordered` */
    KRM_TRACE_NEW_CODE,
    KRM_TRACE_SYNC_FULL,
    KRM_TRACE_SHARED_QUEUE,
    KRM_TRACE_BOOKKEEPING,
} krm_trace_cause;

/* Two mappings of one buffer must be given one address. */
typedef struct krm_trace_span {
    uint64_t address, size;
    uint32_t access; /* KRM_EFFECT_READS and KRM_EFFECT_WRITES */
    uint32_t exact;  /* nonzero unless a whole allocation stands for what may be touched */
} krm_trace_span;

typedef struct krm_trace_queue {
    uint16_t device, index;
} krm_trace_queue;

/* Zero serves for whatever does not apply. */
typedef struct krm_trace_command {
    krm_trace_kind kind;
    krm_trace_queue queue;
    bool copy_engine; /* it runs on the queue's SDMA engine */
    const void *stream;
    uint64_t replay;  /* for a graph's node, the number of its KRM_TRACE_REPLAY */
    const char *name; /* of the kernel */
    krm_dim3 grid, block;

    const krm_trace_span *spans;
    uint32_t span_count;
    /* Why it is ordered against everything: KRM_TRACE_UNKNOWN_EFFECTS, or one of the next two. */
    krm_trace_cause ordered;

    uint32_t barrier; /* what stands before it */
    krm_trace_cause cause;
    uint32_t cause_span; /* an index into `spans`; past them, each one is tried */

    uint64_t value;          /* on a timeline: what a signal writes, or what is awaited */
    krm_trace_queue awaited; /* whose timeline that is */
} krm_trace_command;

typedef enum krm_trace_format { KRM_TRACE_PM4, KRM_TRACE_AQL, KRM_TRACE_SDMA } krm_trace_format;

typedef struct krm_trace_hooks {
    /* A public call. Calls may nest. `name` lasts as long as the library. */
    void (*enter)(const char *name, const void *return_address);
    void (*leave)(void);

    /* The call in progress has been blocked by the GPU from `begin_ns` until now. */
    void (*blocked)(uint64_t begin_ns);

    /* Call in each queue's order, before `packets`. Returns its number, which is never 0. */
    uint64_t (*command)(const krm_trace_command *command);

    /* Whole packets, for this thread's last command. NULL unless the user asked for them. */
    void (*packets)(krm_trace_format format, const uint32_t *dwords, size_t count);

    /* When a command ran on the GPU. Call in any order, or never. */
    void (*ran)(uint64_t command, uint64_t begin_ns, uint64_t end_ns);
} krm_trace_hooks;

/* NULL unless tracing. It is set when the library is loaded, and never changes. */
extern __attribute__((visibility("hidden"))) const krm_trace_hooks *krm_tracer;

#define KRM_TRACING __builtin_expect(krm_tracer != NULL, 0)

__attribute__((cold)) void krm_trace_enter(const char *name, const void *return_address);
__attribute__((cold)) krm_status krm_trace_leave(krm_status status);

/* For a public function that is one call: `return KRM_TRACED(submit(stream));`. One branch. */
#define KRM_TRACED(call)                                                                           \
    (KRM_TRACING ? (krm_trace_enter(__func__, __builtin_return_address(0)), krm_trace_leave(call)) \
                 : (call))

static inline void krm_trace_leave_scope(const bool *traced)
{
    if (__builtin_expect(*traced, 0))
        krm_trace_leave(KRM_OK);
}

/* For the top of any other. Calls that only answer a question need neither. */
#define KRM_TRACE_CALL()                                                         \
    __attribute__((cleanup(krm_trace_leave_scope), unused)) const bool traced_ = \
        KRM_TRACING && (krm_trace_enter(__func__, __builtin_return_address(0)), true)
