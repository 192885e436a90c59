/* HIP's runtime on Kermes's public API. Behaviour follows ROCm's clr (hipamd/src), and
 * tests/hip/conformance.hip holds the two to the same answers. */
#pragma once

#include <hip/hip_runtime_api.h>
#include <kermes/graph.h>
#include <kermes/interop.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/util.h"

#define HIP_EXPORT __attribute__((visibility("default")))
#define HIP_MAX_DEVICES 64

typedef struct hip_device hip_device;
typedef struct ihipStream_t hip_stream;
typedef struct ihipEvent_t hip_event;
typedef struct hip_capture hip_capture;
typedef struct ihipGraph hip_graph;
typedef struct hipGraphNode hip_node;

/* Errors. Inner functions pass one up with HIP_TRY. An entry point ends through hip_done, HIP_CHECK
 * or HIP_NEED, which keep it for hipGetLastError. */

typedef struct hip_thread {
    int device;
    hipError_t last_result, last_failure;
    hipStreamCaptureMode capture_mode;
    bool holds_stream; /* it is running a host function */
} hip_thread;

extern _Thread_local KRM_INTERNAL hip_thread hip_this_thread;

static inline hipError_t hip_done(hipError_t error)
{
    hip_this_thread.last_result = error;
    if (error && error != hipErrorNotReady)
        hip_this_thread.last_failure = error;
    return error;
}

#define HIP_RETURN_IF(call, result) \
    do {                            \
        hipError_t error_ = (call); \
        if (KRM_RARELY(error_))     \
            return result;          \
    } while (0)
#define HIP_TRY(call) HIP_RETURN_IF(call, error_)
#define HIP_CHECK(call) HIP_RETURN_IF(call, hip_done(error_))
#define HIP_NEED(condition, error) HIP_CHECK((condition) ? hipSuccess : (error))

/* HIP's code for a failure of Kermes. */
hipError_t hip_translate(krm_status status);

static inline hipError_t hip_from(krm_status status)
{
    return KRM_RARELY(status) ? hip_translate(status) : hipSuccess;
}

/* Writes a line on standard error, for what a code alone would leave a mystery. */
void hip_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Says so once for each place. */
#define HIP_LACKS(what)                             \
    __extension__({                                 \
        static atomic_flag said = ATOMIC_FLAG_INIT; \
        hip_lacks(&said, what);                     \
    })
hipError_t hip_lacks(atomic_flag *said, const char *what);

/* Whether something in the process was linked to ROCm 6's library. */
bool hip_serves_rocm_6(void);

/* Devices */

/* The null stream is one side and the blocking streams are the other. Each waits for the other. */
typedef struct hip_side {
    _Atomic bool fresh;     /* it has had commands since its streams' tails were recorded */
    _Atomic uint64_t round; /* counts those recordings */
} hip_side;

struct ihipMemPoolHandle_t {
    hip_device *device;
    uint64_t attributes[hipMemPoolAttrReleaseThreshold + 1];
};

struct hip_device {
    krm_device *krm;
    int ordinal;
    hip_stream *null_stream;
    _Atomic(hip_stream *) streams; /* only ever grows, so walking it takes no lock */
    hip_side null_side, blocking_side;
    pthread_mutex_t lock; /* for the sides, and for making streams */
    unsigned flags;
    size_t stack_bytes;
    _Atomic bool has_code, has_freed; /* the second since hipMemGetInfo */
    struct ihipMemPoolHandle_t pool;
    krm_stream *recorder; /* of graphs */
    hipDeviceProp_t properties;
};

extern KRM_INTERNAL hip_device *hip_devices;
extern KRM_INTERNAL _Atomic int hip_device_count; /* 0 until they are open */
extern KRM_INTERNAL pid_t hip_opener;

hipError_t hip_open_devices(void);

static inline hipError_t hip_device_at(int ordinal, hip_device **out)
{
    if (KRM_RARELY(!hip_device_count))
        HIP_TRY(hip_open_devices());
    if ((unsigned)ordinal >= (unsigned)hip_device_count)
        return hipErrorInvalidDevice;
    *out = &hip_devices[ordinal];
    return hipSuccess;
}

static inline hipError_t hip_current_device(hip_device **out)
{
    return hip_device_at(hip_this_thread.device, out);
}

krm_status hip_describe(hip_device *device);
hipError_t hip_sync_device(hip_device *device);

/* Streams. A destroyed one is kept for the next to be made, so its handle is safe to look at. */

struct ihipStream_t {
    krm_stream *krm;
    hip_device *device;
    _Atomic(hip_capture *) capture;
    _Atomic bool live, fresh;
    bool belongs_to_thread;
    hip_side *side, *other_side;
    _Atomic uint64_t seen_round; /* of the other side */
    /* Its waits for other streams while a host function was pending, and how many are over. */
    _Atomic uint64_t risky_waits, finished_waits;
    krm_event *tail;
    uint64_t tail_round;
    unsigned flags;
    int priority;
    hip_side alone, nobody; /* the sides of a non-blocking stream */
    hip_stream *next;
    hip_node **frontier; /* what its next captured command follows */
    size_t frontier_count;
};

hipError_t hip_make_stream(hip_device *device, unsigned flags, int priority, hip_stream **out);
hipError_t hip_thread_stream(hip_stream **out);
hipError_t hip_follow_other_side(hip_stream *stream);
krm_status hip_wait_event(hip_stream *stream, krm_event *event);

static inline bool hip_is_null_stream(hipStream_t handle)
{
    return !handle || handle == hipStreamLegacy;
}

/* For the calls that end in _spt, which -fgpu-default-stream=per-thread chooses. */
static inline hipStream_t hip_per_thread(hipStream_t handle)
{
    return handle ? handle : hipStreamPerThread;
}

static inline hipError_t hip_find_stream(hipStream_t handle, hip_stream **out)
{
    if (handle == hipStreamPerThread)
        return hip_thread_stream(out);
    if (!hip_is_null_stream(handle))
        return (*out = handle)->live ? hipSuccess : hipErrorContextIsDestroyed;
    hip_device *device;
    HIP_TRY(hip_current_device(&device));
    *out = device->null_stream;
    return hipSuccess;
}

/* These go before and after each command. */
static inline hipError_t hip_begin_command(hip_stream *stream)
{
    const hip_side *other = stream->other_side;
    return KRM_RARELY(other->fresh || other->round != stream->seen_round)
               ? hip_follow_other_side(stream)
               : hipSuccess;
}

static inline hipError_t hip_end_command(hip_stream *stream, hipError_t error)
{
    atomic_store_explicit(&stream->fresh, true, memory_order_release);
    atomic_store_explicit(&stream->side->fresh, true, memory_order_release);
    return error;
}

struct ihipEvent_t {
    krm_event *krm;
    hip_device *device;
    bool timed;
    _Atomic bool recorded;
    _Atomic uint64_t capture_id; /* of the capture that last recorded it, or 0 */
    hip_node **frontier;
    size_t frontier_count;
};

/* Memory */

typedef enum hip_memory_kind {
    HIP_DEVICE,
    HIP_PINNED,
    HIP_MANAGED,
    HIP_REGISTERED
} hip_memory_kind;

typedef struct hip_allocation {
    char *base;
    size_t size;
    hip_device *device;
    hip_memory_kind kind;
    unsigned flags;
    unsigned holders; /* its owner, and graphs */
    bool freed, in_graph, survives_reset;
    const hip_node *freed_by;    /* in a capture; only for comparing */
    struct hip_allocation *next; /* during a reset */
} hip_allocation;

/* `wanted` has the size, device, kind and flags, and for a registration the base. `out_record` may
 * be NULL. */
hipError_t hip_allocate(hip_allocation wanted, void **out, hip_allocation **out_record);

/* Passes the owner's hold to the caller. NULL unless `ptr` starts a live allocation. */
hip_allocation *hip_disown(const void *ptr);
void hip_own_again(hip_allocation *allocation);
void hip_free_all(const hip_device *device);
void hip_hold(hip_allocation *allocation);
void hip_release(hip_allocation *allocation);

/* These give a copy. The first knows only what hip_allocate made. */
bool hip_find_allocation(const void *ptr, hip_allocation *out);
bool hip_locate(const void *ptr, hip_allocation *out);

/* Commands, which run at once or become a graph's nodes */

typedef struct hip_transfer {
    char *to;
    const char *from; /* NULL for a fill */
    size_t to_pitch, from_pitch, to_slice, from_slice, width, rows, slices;
    uint32_t pattern;
} hip_transfer;

typedef struct hip_command {
    hipGraphNodeType type;
    union {
        struct {
            krm_launch_desc launch;
            const void *function; /* as the caller named it */
        };
        hip_transfer transfer;
        hipHostNodeParams host;
        hip_allocation *allocation;
    };
} hip_command;

hipError_t hip_submit(hip_stream *stream, const hip_command *command);
hipError_t hip_run(hip_stream *stream, const hip_command *command);

/* Each checks its operands. */
hipError_t hip_copy_command(hip_transfer transfer, hipMemcpyKind kind, hip_command *out);
hipError_t hip_copy_3d_command(const hipMemcpy3DParms *copy, hip_command *out);
hipError_t hip_fill_command(const hipMemsetParams *fill, hip_command *out);
hipError_t hip_launch_command(hip_device *device, const hipKernelNodeParams *launch,
                              hip_command *out);

krm_status hip_queue_transfer(krm_stream *stream, const hip_transfer *transfer);
hipError_t hip_run_transfer(hip_stream *stream, const hip_transfer *transfer);
hipError_t hip_run_host_function(hip_stream *stream, hipHostNodeParams call);
bool hip_has_host_functions(void); /* any that have not returned */

static inline hip_transfer hip_flat_copy(void *to, const void *from, size_t size)
{
    return (hip_transfer){to, from, size, size, .width = size, .rows = 1, .slices = 1};
}

/* Code. A hipModule_t is a krm_module, and a hipFunction_t a krm_kernel. */

hipError_t hip_load(hip_device *device, const void *image, krm_module **out);
hipError_t hip_find_kernel(hip_device *device, const void *stub, krm_kernel **out);
hipError_t hip_find_variable(const void *shadow, void **out, size_t *out_size);
bool hip_is_registered(const void *host);

/* Graphs */

struct hipGraphNode {
    hip_graph *graph;
    uint32_t index;
    hip_command command; /* with its own copy of any arguments */
    uint32_t *after;
    size_t after_count;
    const hip_node *original; /* that it is a clone of; only for comparing */
};

struct ihipGraph {
    hip_device *device;
    hip_node **nodes;
    uint32_t count, capacity;
};

hipError_t hip_make_graph(hip_device *device, hip_graph **out);
hipError_t hip_clone_graph(const hip_graph *graph, hip_graph **out);
void hip_destroy_graph(hip_graph *graph);
hipError_t hip_add_node(hip_graph *graph, hip_node *const *after, size_t after_count,
                        const hip_command *command, hip_node **out);
hipError_t hip_set_command(hip_node *node, const hip_command *command);

hipError_t hip_capture_command(hip_stream *stream, const hip_command *command);
/* Gives the caller memory that the capture has freed before this point of the stream, or NULL. */
hip_allocation *hip_capture_reuse(hip_stream *stream, size_t size);
hipError_t hip_capture_record(hip_stream *stream, hip_event *event);
void hip_abandon_capture(hip_stream *stream);

/* `*out_handled` is false if neither the stream nor the event is in a capture. */
hipError_t hip_capture_wait(hip_stream *stream, const hip_event *event, bool *out_handled);

/* Each gives an error, and spoils the captures concerned, if such a call is not allowed now. */
hipError_t hip_check_not_capturing(hip_stream *stream);
hipError_t hip_check_event_not_captured(const hip_event *event);
hipError_t hip_check_unsafe_call(void);
hipError_t hip_check_implicit_wait(const hip_device *device, hipError_t refusal);
