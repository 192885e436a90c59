/* Replays a graph, and ends its life. */
#include "runtime/graph.h"

#include <stdlib.h>

/* A pointer may have come to mean another allocation, or another part of one. */
static krm_status check_footprints(krm_graph *graph)
{
    uint64_t layout = graph->device->heap.layout;
    for (uint32_t i = 0; layout != graph->layout && i < graph->node_count; i++) {
        krm_graph_node *node = &graph->nodes[i];
        krm_footprint old = node->footprint;
        node->footprint.accesses = NULL;
        krm_status status = krm_node_find_footprint(graph->device, node);
        if (status) {
            node->footprint = old;
            return status;
        }
        if (old.traits != node->footprint.traits || old.count != node->footprint.count ||
            (old.count &&
             memcmp(old.accesses, node->footprint.accesses, old.count * sizeof(krm_access)) != 0))
            krm_graph_unbuild(graph);
        free(old.accesses);
    }
    graph->layout = layout;
    return KRM_OK;
}

static krm_status apply_patches(krm_graph *graph, krm_stream *stream)
{
    if (graph->moves)
        krm_graph_sum_footprints(graph);
    for (; graph->patch_count; graph->patch_count--) {
        krm_graph_node *node = &graph->nodes[graph->patches[graph->patch_count - 1]];
        krm_status status =
            node->kind == KRM_NODE_TRANSFER
                ? krm_queue_patch_transfer(&stream->client, &graph->image, graph->memory,
                                           node->place, &node->transfer)
                : krm_queue_patch_launch(&stream->client, &graph->image, graph->memory, node->place,
                                         node->launch.kernel->program, &node->launch);
        if (status) {
            krm_graph_unbuild(graph);
            return status;
        }
        node->needs_patch = false;
    }
    return KRM_OK;
}

static krm_status submit_node(krm_client *client, const krm_graph_node *node, uint64_t guard)
{
    if (node->kind == KRM_NODE_TRANSFER) {
        krm_transfer transfer = node->transfer;
        transfer.guard = guard;
        return krm_queue_transfer(
            client, &transfer, guard ? &(krm_footprint){.traits = KRM_UNKNOWN} : &node->footprint);
    }
    const krm_program *program = node->launch.kernel->program;
    return guard ? krm_queue_launch_guarded(client, program, &node->launch, guard)
                 : krm_queue_launch(client, program, &node->launch, &node->footprint);
}

static krm_status submit_batch(krm_graph *graph, krm_stream *stream, uint32_t index)
{
    for (bool fits;;) {
        KRM_TRY(
            krm_queue_replay(&stream->client, &graph->image, &graph->steps[index].batch, &fits));
        if (fits)
            return KRM_OK;
        KRM_TRY(krm_graph_build(graph, stream));
    }
}

/* Submits steps from `*at` to the end of the graph or of their section, and leaves it there. */
static krm_status submit_steps(krm_graph *graph, krm_stream *stream, uint32_t *at, uint64_t guard)
{
    for (; *at < graph->step_count; ++*at) {
        const krm_step *step = &graph->steps[*at];
        const krm_graph_node *node = &graph->nodes[graph->schedule[step->first]];
        if (step->batched) {
            KRM_TRY(submit_batch(graph, stream, *at));
        } else if (node->kind == KRM_NODE_SECTION_END) {
            break;
        } else if (node->kind != KRM_NODE_SECTION) {
            KRM_TRY(submit_node(&stream->client, node, guard));
        } else {
            for (uint32_t run = 0, body = *at + 1; run < node->section.max_runs; run++) {
                KRM_TRY(krm_queue_latch(&stream->client, step->guard, node->section.condition,
                                        run ? step->guard : guard));
                *at = body;
                KRM_TRY(submit_steps(graph, stream, at, step->guard));
            }
        }
    }
    return KRM_OK;
}

static krm_status replay(krm_graph *graph, krm_stream *stream)
{
    KRM_TRY(check_footprints(graph));
    if (!graph->steps)
        KRM_TRY(krm_graph_build(graph, stream));
    if (graph->scratch_wave_bytes > stream->lane->scratch_wave_bytes)
        KRM_TRY(krm_stream_grow_scratch(stream, graph->scratch_wave_bytes));
    krm_queue *queue = stream->client.queue, *last = graph->last_queue;
    if (last && last != queue)
        KRM_TRY(krm_stream_follow(stream, graph->device, last,
                                  krm_queue_signal(last, graph->last_horizon)));
    if (KRM_TRACING)
        krm_queue_trace_replay(&stream->client);
    krm_status status = apply_patches(graph, stream);
    if (!status)
        status = submit_steps(graph, stream, &(uint32_t){0}, 0);
    if (KRM_TRACING)
        krm_traced_replay = 0;
    graph->last_queue = queue;
    graph->last_horizon = stream->client.horizon;
    return status;
}

krm_status krm_graph_launch(krm_stream *stream, krm_graph *graph)
{
    KRM_TRACE_CALL();
    KRM_TRY(krm_check_call(__func__, krm_stream_device(stream), graph));
    if (graph->device != stream->device)
        return krm_fail(KRM_ERR_INVALID, "the graph and the stream are of different devices; "
                                         "capture it on the stream's");
    if (stream->capture)
        return krm_refuse_in_capture("a stream cannot replay another graph");
    KRM_TRY(krm_stream_ready(stream));
    pthread_mutex_lock(&graph->lock);
    krm_status status = replay(graph, stream);
    pthread_mutex_unlock(&graph->lock);
    return status;
}

void krm_graph_destroy(krm_graph *graph)
{
    if (!graph || krm_is_inherited(graph->device))
        return;
    krm_device *device = graph->device;
    pthread_mutex_lock(&device->lock);
    LIST_REMOVE(graph, link);
    for (krm_allocation *kept; (kept = SLIST_FIRST(&graph->kept));) {
        SLIST_REMOVE_HEAD(&graph->kept, link);
        kept->is_kept = false;
        krm_free_locked(device, kept);
    }
    pthread_mutex_unlock(&device->lock);
    krm_graph_unbuild(graph);
    for (uint32_t i = 0; i < graph->node_count; i++)
        krm_node_finish(device, &graph->nodes[i]);
    pthread_mutex_destroy(&graph->lock);
    free(graph->schedule);
    free(graph->nodes);
    free(graph);
}
