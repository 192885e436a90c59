/* Turns the commands of streams into a graph's nodes, and refuses what cannot be captured. */
#include <stdlib.h>
#include <string.h>

#include "bindings/hip/internal.h"

struct hip_capture {
    hip_graph *graph;
    hip_stream *origin;
    uint64_t id;
    hipStreamCaptureMode mode;
    pthread_t thread;
    bool spoiled;
    hip_capture *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(hip_capture *) captures;
static uint64_t last_id;

#define LOCKED(call)                 \
    __extension__({                  \
        pthread_mutex_lock(&lock);   \
        hipError_t result_ = (call); \
        pthread_mutex_unlock(&lock); \
        result_;                     \
    })

static hipError_t spoil(hip_capture *capture, hipError_t error)
{
    if (capture && error)
        capture->spoiled = true;
    return capture ? error : hipSuccess;
}

static hipError_t check_intact(const hip_capture *capture)
{
    return capture && !capture->spoiled ? hipSuccess : hipErrorStreamCaptureInvalidated;
}

/* Keeps the first `kept` nodes of a frontier, and adds those of `more` that it lacks. */
static hipError_t merge(hip_node ***frontier, size_t *count, size_t kept, hip_node *const *more,
                        size_t more_count)
{
    hip_node **nodes = reallocarray(*frontier, kept + more_count + 1, sizeof(hip_node *));
    if (!nodes)
        return hipErrorOutOfMemory;
    *frontier = nodes;
    *count = kept;
    for (size_t i = 0; i < more_count; i++) {
        size_t j = 0;
        while (j < kept && nodes[j] != more[i])
            j++;
        if (j == kept)
            nodes[(*count)++] = more[i];
    }
    return hipSuccess;
}

static hipError_t append(hip_stream *stream, const hip_command *command)
{
    hip_node *node;
    HIP_TRY(check_intact(stream->capture));
    HIP_TRY(hip_add_node(stream->capture->graph, stream->frontier, stream->frontier_count, command,
                         &node));
    if (command->type == hipGraphNodeTypeMemFree)
        command->allocation->freed_by = node;
    return spoil(stream->capture, merge(&stream->frontier, &stream->frontier_count, 0, &node, 1));
}

hipError_t hip_capture_command(hip_stream *stream, const hip_command *command)
{
    return LOCKED(append(stream, command));
}

enum { MOST_STEPS_BACK = 1024 };

/* Follows each node's first dependency back from the stream's last. A free counts only if no
 * branch has taken its memory since. */
static hip_allocation *find_freed(const hip_stream *stream, size_t size)
{
    const hip_node *node = stream->frontier_count ? stream->frontier[0] : NULL;
    for (int steps = 0; node && steps < MOST_STEPS_BACK; steps++) {
        hip_allocation *it =
            node->command.type == hipGraphNodeTypeMemFree ? node->command.allocation : NULL;
        if (it && it->freed_by == node && it->size >= size && it->size / 2 <= size)
            return it;
        node = node->after_count ? node->graph->nodes[node->after[0]] : NULL;
    }
    return NULL;
}

hip_allocation *hip_capture_reuse(hip_stream *stream, size_t size)
{
    pthread_mutex_lock(&lock);
    hip_allocation *it = stream->capture && size ? find_freed(stream, size) : NULL;
    if (it) {
        it->freed_by = NULL;
        hip_own_again(it);
    }
    pthread_mutex_unlock(&lock);
    return it;
}

static hipError_t record(hip_stream *stream, hip_event *event)
{
    HIP_TRY(check_intact(stream->capture));
    HIP_TRY(merge(&event->frontier, &event->frontier_count, 0, stream->frontier,
                  stream->frontier_count));
    event->capture_id = stream->capture->id;
    return hipSuccess;
}

hipError_t hip_capture_record(hip_stream *stream, hip_event *event)
{
    return LOCKED(record(stream, event));
}

static hip_capture *capture_of(const hip_event *event)
{
    hip_capture *capture = captures;
    while (capture && capture->id != event->capture_id)
        capture = capture->next;
    return capture;
}

static hipError_t join(hip_stream *stream, const hip_event *event, bool *out_handled)
{
    hip_capture *own = stream->capture, *other = capture_of(event);
    *out_handled = own || other;
    if (!other) /* its capture has ended */
        return hipSuccess;
    if (own && own != other)
        return spoil(own, spoil(other, hipErrorStreamCaptureMerge));
    if (stream == stream->device->null_stream)
        return spoil(other, hipErrorStreamCaptureImplicit);
    if (stream->device != other->graph->device)
        return spoil(other, HIP_LACKS("a capture across devices"));
    HIP_TRY(merge(&stream->frontier, &stream->frontier_count, own ? stream->frontier_count : 0,
                  event->frontier, event->frontier_count));
    stream->capture = other;
    return hipSuccess;
}

hipError_t hip_capture_wait(hip_stream *stream, const hip_event *event, bool *out_handled)
{
    return LOCKED(join(stream, event, out_handled));
}

hipError_t hip_check_not_capturing(hip_stream *stream)
{
    return stream->capture ? LOCKED(spoil(stream->capture, hipErrorStreamCaptureUnsupported))
                           : hipSuccess;
}

hipError_t hip_check_event_not_captured(const hip_event *event)
{
    return event->capture_id ? LOCKED(spoil(capture_of(event), hipErrorCapturedEvent)) : hipSuccess;
}

static bool forbids_unsafe_calls(const hip_capture *capture)
{
    hipStreamCaptureMode own_mode = hip_this_thread.capture_mode;
    if (own_mode == hipStreamCaptureModeRelaxed || capture->mode == hipStreamCaptureModeRelaxed)
        return false;
    return pthread_equal(capture->thread, pthread_self()) ||
           (own_mode == hipStreamCaptureModeGlobal && capture->mode == hipStreamCaptureModeGlobal);
}

static hipError_t refuse_call(const hip_device *waited_for, hipError_t refusal)
{
    hipError_t error = hipSuccess;
    for (hip_capture *capture = captures; capture; capture = capture->next) {
        const hip_stream *origin = capture->origin;
        if (forbids_unsafe_calls(capture) ||
            (origin->device == waited_for && !(origin->flags & hipStreamNonBlocking)))
            error = spoil(capture, refusal);
    }
    return error;
}

hipError_t hip_check_implicit_wait(const hip_device *device, hipError_t refusal)
{
    return captures ? LOCKED(refuse_call(device, refusal)) : hipSuccess;
}

hipError_t hip_check_unsafe_call(void)
{
    return hip_check_implicit_wait(NULL, hipErrorStreamCaptureUnsupported);
}

static hipError_t begin(hip_stream *stream, hipStreamCaptureMode mode)
{
    hip_graph *graph;
    HIP_TRY(stream->capture ? hipErrorIllegalState : hip_make_graph(stream->device, &graph));
    hip_capture *capture = malloc(sizeof *capture);
    if (!capture) {
        hip_destroy_graph(graph);
        return hipErrorOutOfMemory;
    }
    *capture = (hip_capture){graph, stream, ++last_id, mode, pthread_self(), .next = captures};
    stream->frontier_count = 0;
    stream->capture = captures = capture;
    return hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t handle, hipStreamCaptureMode mode)
{
    hip_stream *stream;
    HIP_CHECK(hip_find_stream(handle, &stream));
    HIP_NEED(!hip_is_null_stream(handle), hipErrorStreamCaptureUnsupported);
    HIP_NEED((unsigned)mode <= hipStreamCaptureModeRelaxed, hipErrorInvalidValue);
    return hip_done(LOCKED(begin(stream, mode)));
}

/* Returns its graph. */
static hip_graph *stop(hip_capture *capture)
{
    hip_graph *graph = capture->graph;
    for (hip_stream *stream = graph->device->streams; stream; stream = stream->next)
        if (stream->capture == capture)
            stream->capture = NULL;
    if (captures == capture)
        captures = capture->next;
    for (hip_capture *other = captures; other; other = other->next)
        if (other->next == capture)
            other->next = capture->next;
    free(capture);
    return graph;
}

/* Every node must come before another, or be among the origin's last. */
static hipError_t check_joined(const hip_stream *origin)
{
    const hip_graph *graph = origin->capture->graph;
    char *followed = calloc(graph->count + 1, 1);
    if (!followed)
        return hipErrorOutOfMemory;
    for (size_t i = 0; i < origin->frontier_count; i++)
        followed[origin->frontier[i]->index] = true;
    for (uint32_t i = 0; i < graph->count; i++)
        for (size_t j = 0; j < graph->nodes[i]->after_count; j++)
            followed[graph->nodes[i]->after[j]] = true;
    bool joined = !memchr(followed, false, graph->count);
    free(followed);
    return joined ? hipSuccess : hipErrorStreamCaptureUnjoined;
}

static hipError_t end(hip_stream *stream, hip_graph **out)
{
    hip_capture *capture = stream->capture;
    if (!capture || capture->origin != stream)
        return capture ? hipErrorStreamCaptureUnmatched : hipErrorIllegalState;
    if (capture->mode != hipStreamCaptureModeRelaxed &&
        !pthread_equal(capture->thread, pthread_self()))
        return hipErrorStreamCaptureWrongThread;
    hipError_t error = capture->spoiled ? hipErrorStreamCaptureInvalidated : check_joined(stream);
    hip_graph *graph = stop(capture);
    *out = error ? NULL : graph;
    if (error)
        hip_destroy_graph(graph);
    return error;
}

hipError_t hipStreamEndCapture(hipStream_t handle, hipGraph_t *out)
{
    hip_stream *stream;
    HIP_NEED(out, hipErrorInvalidValue);
    HIP_CHECK(hip_find_stream(handle, &stream));
    return hip_done(LOCKED(end(stream, out)));
}

void hip_abandon_capture(hip_stream *stream)
{
    pthread_mutex_lock(&lock);
    if (stream->capture && stream->capture->origin == stream)
        hip_destroy_graph(stop(stream->capture));
    stream->capture = NULL;
    pthread_mutex_unlock(&lock);
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t handle, hipStreamCaptureStatus *out,
                                      unsigned long long *out_id, hipGraph_t *out_graph,
                                      const hipGraphNode_t **out_frontier, size_t *out_count)
{
    hip_stream *stream;
    HIP_NEED(out && (out_count || !out_frontier), hipErrorInvalidValue);
    HIP_CHECK(hip_find_stream(handle, &stream));
    pthread_mutex_lock(&lock);
    const hip_capture *capture = stream->capture;
    *out = !capture           ? hipStreamCaptureStatusNone
           : capture->spoiled ? hipStreamCaptureStatusInvalidated
                              : hipStreamCaptureStatusActive;
    if (capture && out_id)
        *out_id = capture->id;
    if (capture && out_graph)
        *out_graph = capture->graph;
    if (capture && out_frontier)
        *out_frontier = stream->frontier;
    if (capture && out_count)
        *out_count = stream->frontier_count;
    pthread_mutex_unlock(&lock);
    return hip_done(hipSuccess);
}

hipError_t hipStreamGetCaptureInfo(hipStream_t handle, hipStreamCaptureStatus *out,
                                   unsigned long long *out_id)
{
    return hipStreamGetCaptureInfo_v2(handle, out, out_id, NULL, NULL, NULL);
}

hipError_t hipStreamIsCapturing(hipStream_t handle, hipStreamCaptureStatus *out)
{
    return hipStreamGetCaptureInfo(handle, out, NULL);
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode)
{
    HIP_NEED(mode && (unsigned)*mode <= hipStreamCaptureModeRelaxed, hipErrorInvalidValue);
    hipStreamCaptureMode old = hip_this_thread.capture_mode;
    hip_this_thread.capture_mode = *mode;
    *mode = old;
    return hip_done(hipSuccess);
}
