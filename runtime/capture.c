/* Records the commands of one or more streams as a graph's nodes, in the order of the calls. */
#include <stdlib.h>

#include "runtime/graph.h"

static krm_status refuse_idle_stream(const char *call)
{
    return krm_fail(KRM_ERR_INVALID, "%s needs a stream that is capturing; call krm_graph_begin",
                    call);
}

krm_status krm_refuse_in_capture(const char *what)
{
    return krm_fail(KRM_ERR_INVALID,
                    "%s while a graph is being captured; do that before krm_graph_begin or after "
                    "krm_graph_end",
                    what);
}

static void enter(krm_stream *stream, krm_graph *graph)
{
    stream->capture = graph;
    stream->last_node = stream->last_command = 0;
}

krm_status krm_graph_begin(krm_stream *stream)
{
    KRM_TRACE_CALL();
    krm_device *device = krm_stream_device(stream);
    KRM_TRY(krm_check_call(__func__, device, true));
    if (stream->capture)
        return krm_refuse_in_capture("a stream cannot begin a capture");
    krm_graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return krm_out_of_host_memory();
    graph->device = device;
    graph->origin = stream;
    graph->layout = device->heap.layout;
    pthread_mutex_init(&graph->lock, NULL);
    pthread_mutex_lock(&device->lock);
    LIST_INSERT_HEAD(&device->graphs, graph, link);
    enter(stream, graph);
    pthread_mutex_unlock(&device->lock);
    return KRM_OK;
}

static krm_status check_nesting(const krm_graph *graph, krm_node_kind kind)
{
    if (kind == KRM_NODE_SECTION && graph->depth == KRM_MAX_SECTION_DEPTH)
        return krm_fail(KRM_ERR_UNSUPPORTED, "sections nest %d deep at most; end one first",
                        KRM_MAX_SECTION_DEPTH);
    if (kind == KRM_NODE_SECTION_END && !graph->depth)
        return krm_fail(KRM_ERR_INVALID, "no section is open; call krm_section_begin first");
    return KRM_OK;
}

static krm_status append_locked(krm_stream *stream, krm_graph_node *node)
{
    krm_graph *graph = stream->capture;
    if (!graph)
        return refuse_idle_stream("a section");
    KRM_TRY(check_nesting(graph, node->kind));
    if (graph->node_count == KRM_MAX_NODES)
        return krm_fail(KRM_ERR_UNSUPPORTED, "a graph holds %u commands at most; split it",
                        KRM_MAX_NODES);
    if (graph->node_count == graph->node_capacity) {
        uint32_t capacity = KRM_MAX(2 * graph->node_capacity, 16);
        krm_graph_node *nodes = reallocarray(graph->nodes, capacity, sizeof *nodes);
        if (!nodes)
            return krm_out_of_host_memory();
        graph->nodes = nodes;
        graph->node_capacity = capacity;
    }
    graph->depth += (node->kind == KRM_NODE_SECTION) - (node->kind == KRM_NODE_SECTION_END);
    node->after[0] = stream->last_node;
    graph->nodes[graph->node_count] = *node;
    stream->last_node = ++graph->node_count;
    if (node->kind <= KRM_NODE_TRANSFER)
        stream->last_command = stream->last_node;
    return KRM_OK;
}

/* Takes ownership of the node, and `status` says how making it went. */
static krm_status append(krm_stream *stream, krm_graph_node *node, krm_status status)
{
    pthread_mutex_lock(&stream->device->lock);
    status = status ? status : append_locked(stream, node);
    pthread_mutex_unlock(&stream->device->lock);
    if (status)
        krm_node_finish(stream->device, node);
    return status;
}

krm_status krm_capture_launch(krm_stream *stream, const krm_launch_desc *launch)
{
    KRM_TRY(krm_gpu_owned(&stream->device->gpu));
    krm_graph_node node = {0};
    return append(stream, &node, krm_node_from_launch(&node, launch));
}

krm_status krm_capture_transfer(krm_stream *stream, const krm_transfer *transfer, unsigned reach)
{
    krm_graph_node node = {0};
    return append(stream, &node, krm_node_from_transfer(stream->device, &node, transfer, reach));
}

krm_node krm_graph_last_node(krm_stream *stream)
{
    return stream && stream->capture ? stream->last_command : 0;
}

krm_status krm_section_begin(krm_stream *stream, const uint32_t *condition, uint32_t max_runs)
{
    KRM_TRY(krm_check_call(__func__, krm_stream_device(stream), condition));
    if (!max_runs)
        return krm_fail(KRM_ERR_INVALID, "a section's max_runs is 0; give it 1 or more");
    krm_graph_node node = {KRM_NODE_SECTION, .section = {(uintptr_t)condition, max_runs}};
    return append(stream, &node, krm_node_find_footprint(stream->device, &node));
}

krm_status krm_section_end(krm_stream *stream)
{
    KRM_TRY(krm_check_call(__func__, krm_stream_device(stream), true));
    return append(stream, &(krm_graph_node){.kind = KRM_NODE_SECTION_END}, KRM_OK);
}

void krm_capture_record(krm_event *event, const krm_stream *stream)
{
    pthread_mutex_lock(&event->device->lock);
    event->capture = stream->capture;
    event->node = stream->last_node;
    pthread_mutex_unlock(&event->device->lock);
}

static krm_status join_locked(krm_stream *stream, const krm_event *event)
{
    if (!event->capture)
        return KRM_OK;
    if (stream->device != event->device || (stream->capture && stream->capture != event->capture))
        return krm_fail(KRM_ERR_INVALID,
                        "the event was recorded in a capture, and the stream is in another or on "
                        "another device; capture each graph with events of its own");
    bool forks = !stream->capture;
    if (forks)
        enter(stream, event->capture);
    krm_status status =
        append_locked(stream, &(krm_graph_node){KRM_NODE_JOIN, .after = {0, event->node}});
    if (status && forks)
        stream->capture = NULL;
    return status;
}

krm_status krm_capture_join(krm_stream *stream, const krm_event *event)
{
    pthread_mutex_lock(&event->device->lock);
    krm_status status = join_locked(stream, event);
    pthread_mutex_unlock(&event->device->lock);
    return status;
}

void krm_capture_free_locked(krm_stream *stream, krm_allocation *allocation)
{
    allocation->is_kept = true;
    SLIST_INSERT_HEAD(&stream->capture->kept, allocation, link);
}

/* Returns the capture that the stream began, if it did, having ended that for all its streams. */
static krm_graph *stop_capture(krm_stream *origin)
{
    krm_device *device = origin->device;
    pthread_mutex_lock(&device->lock);
    krm_graph *graph =
        origin->capture && origin->capture->origin == origin ? origin->capture : NULL;
    if (graph) {
        graph->origin = NULL;
        krm_stream *stream;
        LIST_FOREACH (stream, &device->streams, link)
            if (stream->capture == graph)
                stream->capture = NULL;
        krm_event *event;
        LIST_FOREACH (event, &device->events, link)
            if (event->capture == graph)
                event->capture = NULL;
    }
    pthread_mutex_unlock(&device->lock);
    return graph;
}

void krm_capture_abandon(krm_stream *stream)
{
    krm_graph_destroy(stop_capture(stream));
}

krm_status krm_graph_end(krm_stream *stream, krm_graph **out)
{
    KRM_TRACE_CALL();
    if (out)
        *out = NULL;
    KRM_TRY(krm_check_call(__func__, krm_stream_device(stream), out));
    krm_graph *graph = stop_capture(stream);
    if (!graph)
        return stream->capture ? krm_fail(KRM_ERR_INVALID, "this stream only joined the capture; "
                                                           "end it on the one that began it")
                               : refuse_idle_stream(__func__);
    krm_status status =
        graph->depth
            ? krm_fail(KRM_ERR_INVALID, "a section is still open; close it with krm_section_end")
            : krm_graph_build(graph, stream);
    if (status)
        krm_graph_destroy(graph);
    else
        *out = graph;
    return status;
}
