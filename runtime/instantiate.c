/* Turns a graph's nodes into steps, and an image on the GPU. */
#include <stdlib.h>

#include "runtime/graph.h"

/* On several dies the host queues every run that a loop might make. */
#define MAX_UNROLLED_COMMANDS (1u << 20)

typedef enum form { ALONE, PM4_BATCH, AQL_BATCH } form;

static krm_graph_node *scheduled(const krm_graph *graph, uint32_t position)
{
    return &graph->nodes[graph->schedule[position]];
}

static form form_of(const krm_gpu *gpu, const krm_graph_node *node, bool in_section)
{
    if (in_section)
        return gpu->dies > 1 ? ALONE : PM4_BATCH;
    /* A job that held many kernels could outlast its timeout, and a trace times each command. */
    if (gpu->transport == KRM_TRANSPORT_JOBS || gpu->chip->avoids_batches || KRM_TRACING)
        return ALONE;
    if (gpu->transport == KRM_TRANSPORT_AQL)
        return node->kind == KRM_NODE_LAUNCH && !node->launch.indirect_grid ? AQL_BATCH : ALONE;
    return node->kind == KRM_NODE_LAUNCH || krm_transfer_suits_batch(gpu, &node->transfer)
               ? PM4_BATCH
               : ALONE;
}

/* Counts the steps, and fills in their ranges if there is somewhere to. */
static uint32_t divide(const krm_graph *graph, krm_step *steps)
{
    uint32_t count = 0, depth = 0, first = 0;
    form last = ALONE;
    for (uint32_t at = 0; at < graph->scheduled_count; at++) {
        const krm_graph_node *node = scheduled(graph, at);
        depth += node->kind == KRM_NODE_SECTION;
        form next = form_of(&graph->device->gpu, node, depth);
        depth -= node->kind == KRM_NODE_SECTION_END;
        if (next == ALONE || next != last ||
            (next == AQL_BATCH && at - first == KRM_MAX_AQL_BATCH)) {
            first = at;
            count++;
        }
        if (steps)
            steps[count - 1] =
                (krm_step){first, at + 1, next != ALONE, .batch.aql = next == AQL_BATCH};
        last = next;
    }
    return count;
}

static krm_status check_unrolling(const krm_graph *graph)
{
    uint64_t runs[KRM_MAX_SECTION_DEPTH + 1] = {1}, commands = 0;
    for (uint32_t at = 0, depth = 0;
         at < graph->scheduled_count && commands <= MAX_UNROLLED_COMMANDS; at++) {
        const krm_graph_node *node = scheduled(graph, at);
        if (node->kind == KRM_NODE_SECTION && depth < KRM_MAX_SECTION_DEPTH) {
            runs[depth + 1] = runs[depth] * node->section.max_runs;
            depth++;
        }
        commands += depth ? runs[depth] : 0;
        depth -= depth && node->kind == KRM_NODE_SECTION_END;
    }
    if (commands <= MAX_UNROLLED_COMMANDS)
        return KRM_OK;
    return krm_fail(KRM_ERR_UNSUPPORTED,
                    "on %s a replay queues every run that its sections might make, and these could "
                    "make over %u commands; lower their max_runs",
                    graph->device->gpu.chip->name, MAX_UNROLLED_COMMANDS);
}

static krm_room measure(krm_graph *graph)
{
    krm_room room = {0};
    graph->scratch_wave_bytes = 0;
    for (const krm_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        for (uint32_t at = step->first; at < step->end; at++) {
            krm_graph_node *node = scheduled(graph, at);
            node->in_image = step->batched;
            if (node->kind == KRM_NODE_LAUNCH)
                graph->scratch_wave_bytes =
                    KRM_MAX(graph->scratch_wave_bytes, node->launch.kernel->scratch_wave_bytes);
            if (node->kind >= KRM_NODE_SECTION)
                krm_room_for_section(&room);
            else if (step->batched && node->kind == KRM_NODE_LAUNCH)
                krm_room_for_launch(&room, node->launch.kernel->program);
            else if (step->batched)
                krm_room_for_transfer(&room, graph->device->gpu.chip, &node->transfer);
        }
    }
    return room;
}

static void record_batch(krm_recorder *recorder, const krm_graph *graph, krm_step *step)
{
    krm_footprint footprint = step->batch.footprint;
    krm_record_begin(recorder, &step->batch, step->batch.aql);
    step->batch.footprint = footprint;
    for (uint32_t at = step->first, level = 0; at < step->end; at++) {
        krm_graph_node *node = scheduled(graph, at);
        if (node->kind == KRM_NODE_LAUNCH)
            node->place = krm_record_launch(recorder, node->launch.kernel->program, &node->launch,
                                            &node->footprint, node->level == level);
        else if (node->kind == KRM_NODE_TRANSFER)
            node->place = krm_record_transfer(recorder, &node->transfer, &node->footprint);
        else if (node->kind == KRM_NODE_SECTION)
            krm_record_section(recorder, node->section.condition, node->section.max_runs);
        else
            krm_record_section_end(recorder);
        level = node->level;
    }
    krm_record_end(recorder);
}

/* Returns the bytes of the image that it used. */
static uint64_t record(krm_graph *graph, krm_room room)
{
    krm_device *device = graph->device;
    krm_recorder recorder;
    krm_recorder_init(&recorder, &graph->image, room, &device->recording_hazards);
    pthread_mutex_lock(&device->recording_lock);
    for (krm_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        if (step->batched)
            record_batch(&recorder, graph, step);
        else if (scheduled(graph, step->first)->kind == KRM_NODE_SECTION)
            step->guard = krm_record_word(&recorder);
    }
    pthread_mutex_unlock(&device->recording_lock);
    return krm_recorded_bytes(&recorder);
}

void krm_graph_sum_footprints(krm_graph *graph)
{
    for (krm_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
        if (!step->batched)
            continue;
        krm_footprint *sum = &step->batch.footprint;
        sum->traits = 0;
        sum->count = 1;
        sum->accesses[0] = (krm_access){.allocation = graph->memory,
                                        .use = step->batch.writes_image ? KRM_WRITE : KRM_READ};
        for (uint32_t at = step->first; at < step->end; at++)
            krm_footprint_merge(sum, &scheduled(graph, at)->footprint);
    }
    graph->moves = 0;
}

static krm_status make_steps(krm_graph *graph)
{
    uint32_t count = divide(graph, NULL);
    graph->steps = calloc((size_t)count + 1, sizeof *graph->steps);
    if (!graph->steps)
        return krm_out_of_host_memory();
    graph->step_count = count;
    divide(graph, graph->steps);
    for (uint32_t i = 0; i < count; i++)
        if (graph->steps[i].batched && !(graph->steps[i].batch.footprint.accesses =
                                             calloc(KRM_MAX_ACCESSES, sizeof(krm_access))))
            return krm_out_of_host_memory();
    return KRM_OK;
}

/* The image is in the GPU's own memory, so that no launch fetches its arguments over the bus. */
static krm_status make_image(krm_graph *graph, krm_room room)
{
    krm_device *device = graph->device;
    krm_image *image = &graph->image;
    uint64_t size = krm_image_bytes(room);
    KRM_TRY(krm_allocate(device, KRM_MEMORY_CODE, size, &graph->memory));
    image->address = graph->memory->address;
    if (!(image->bytes = calloc(size, 1)))
        return krm_out_of_host_memory();
    KRM_TRY(krm_stream_upload(device->uploads, image->address, image->bytes, record(graph, room)));
    krm_graph_sum_footprints(graph);
    return krm_stream_sync(device->uploads);
}

static krm_status build(krm_graph *graph, krm_stream *stream)
{
    krm_device *device = graph->device;
    KRM_TRY(krm_graph_schedule(graph));
    if (device->gpu.dies > 1)
        KRM_TRY(check_unrolling(graph));
    KRM_TRY(make_steps(graph));
    krm_room room = measure(graph);
    KRM_TRY(krm_stream_ready(stream));
    KRM_TRY(krm_stream_grow_scratch(stream, graph->scratch_wave_bytes));
    KRM_TRY(krm_image_bind(&graph->image, stream->client.queue));
    return room.packets ? make_image(graph, room) : KRM_OK;
}

krm_status krm_graph_build(krm_graph *graph, krm_stream *stream)
{
    krm_graph_unbuild(graph);
    krm_status status = build(graph, stream);
    if (status)
        krm_graph_unbuild(graph);
    return status;
}

void krm_graph_unbuild(krm_graph *graph)
{
    for (uint32_t i = 0; i < graph->step_count; i++)
        if (graph->steps[i].batched)
            free(graph->steps[i].batch.footprint.accesses);
    while (graph->patch_count)
        graph->nodes[graph->patches[--graph->patch_count]].needs_patch = false;
    krm_release_later(graph->device, graph->memory);
    free(graph->image.bytes);
    free(graph->steps);
    graph->memory = NULL;
    graph->image.bytes = NULL;
    graph->steps = NULL;
    graph->step_count = graph->moves = 0;
}
