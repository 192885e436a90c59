/* Graphs that can run. The nodes go into Kermes's graphs in an order that keeps their edges, and it
 * finds again which may overlap. A node that needs the host parts one such graph from the next. */
#include <stdlib.h>
#include <string.h>

#include "bindings/hip/internal.h"

typedef struct place {
    krm_graph *graph; /* NULL for a node that is run by itself, or does nothing */
    krm_node node;
} place;

typedef struct step {
    krm_graph *graph; /* or else: */
    const hip_command *command;
} step;

typedef struct hipGraphExec {
    hip_graph *graph;
    uint32_t *order;
    place *places;
    step *steps;
    uint32_t step_count;
    bool built;
    hip_stream *last_stream;
    krm_event *last_launch;
    pthread_mutex_t lock;
} hip_exec;

/* Depth first, with a stack of its own, since a chain may be long. A cycle is refused. */
static hipError_t sort(const hip_graph *graph, uint32_t *order)
{
    enum { UNSEEN, OPEN, PLACED };
    struct {
        uint32_t stacked, state;
        size_t next_edge;
    } *work = calloc(graph->count + 1, sizeof *work);
    hipError_t error = work ? hipSuccess : hipErrorOutOfMemory;
    for (uint32_t root = 0, depth = 0; !error && (depth || root < graph->count);) {
        uint32_t top = depth ? work[depth - 1].stacked : 0, next;
        if (!depth) {
            next = root++;
        } else if (work[top].next_edge < graph->nodes[top]->after_count) {
            next = graph->nodes[top]->after[work[top].next_edge++];
        } else {
            work[ *order++ = top].state = PLACED;
            depth--;
            continue;
        }
        if (work[next].state == OPEN)
            error = hipErrorInvalidValue;
        else if (work[next].state == UNSEEN)
            work[work[depth++].stacked = next].state = OPEN;
    }
    free(work);
    return error;
}

static bool is_transfer(const hip_command *command)
{
    return command->type == hipGraphNodeTypeMemcpy || command->type == hipGraphNodeTypeMemset;
}

static bool reaches(const hip_device *device, const void *ptr)
{
    krm_pointer_info info;
    return !ptr || !krm_pointer_query(device->krm, ptr, &info);
}

/* HIP reads ordinary memory at each replay, where Kermes's graph would keep the bytes. */
static bool needs_host(const hip_device *device, const hip_command *command)
{
    return command->type == hipGraphNodeTypeHost ||
           (is_transfer(command) &&
            !(reaches(device, command->transfer.to) && reaches(device, command->transfer.from)));
}

static void unbuild(hip_exec *exec)
{
    for (; exec->step_count; exec->step_count--)
        krm_graph_destroy(exec->steps[exec->step_count - 1].graph);
    memset(exec->places, 0, exec->graph->count * sizeof *exec->places);
    exec->built = false;
}

/* Records nodes from `*at` up to one that needs the host. */
static krm_status record_run(hip_exec *exec, uint32_t *at)
{
    const hip_graph *graph = exec->graph;
    krm_stream *recorder = graph->device->recorder;
    krm_status status = krm_graph_begin(recorder);
    uint32_t first = *at;
    for (; !status && *at < graph->count; ++*at) {
        const hip_command *command = &graph->nodes[exec->order[*at]]->command;
        if (needs_host(graph->device, command))
            break;
        if (command->type == hipGraphNodeTypeKernel)
            status =
                krm_launch_ex(recorder, &command->launch, &exec->places[exec->order[*at]].node);
        else if (is_transfer(command))
            status = hip_queue_transfer(recorder, &command->transfer);
    }
    krm_graph *run = NULL;
    krm_status ending = krm_graph_end(recorder, &run);
    exec->steps[exec->step_count++] = (step){.graph = run};
    for (; first < *at; first++)
        exec->places[exec->order[first]].graph = run;
    return status ? status : ending;
}

static hipError_t build(hip_exec *exec)
{
    static pthread_mutex_t recorders = PTHREAD_MUTEX_INITIALIZER;
    if (exec->built)
        return hipSuccess;
    const hip_graph *graph = exec->graph;
    krm_status status = KRM_OK;
    pthread_mutex_lock(&recorders);
    for (uint32_t at = 0; !status && at < graph->count;) {
        const hip_command *command = &graph->nodes[exec->order[at]]->command;
        if (needs_host(graph->device, command))
            exec->steps[exec->step_count++] = (step){.command = command}, at++;
        else
            status = record_run(exec, &at);
    }
    pthread_mutex_unlock(&recorders);
    exec->built = true;
    if (status)
        unbuild(exec);
    return hip_from(status);
}

static void destroy(hip_exec *exec)
{
    if (exec->places)
        unbuild(exec);
    krm_event_destroy(exec->last_launch);
    hip_destroy_graph(exec->graph);
    pthread_mutex_destroy(&exec->lock);
    free(exec->order);
    free(exec->places);
    free(exec->steps);
    free(exec);
}

static hipError_t set_up(hip_exec *exec, const hip_graph *graph)
{
    HIP_TRY(hip_clone_graph(graph, &exec->graph));
    if (!(exec->order = calloc(graph->count + 1, sizeof *exec->order)) ||
        !(exec->places = calloc(graph->count + 1, sizeof *exec->places)) ||
        !(exec->steps = calloc(graph->count + 1, sizeof *exec->steps)))
        return hipErrorOutOfMemory;
    HIP_TRY(hip_from(krm_event_create(graph->device->krm, NULL, &exec->last_launch)));
    HIP_TRY(sort(graph, exec->order));
    return build(exec);
}

/* The flags are about a graph's memory, which is kept anyway, and when it is uploaded. */
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *out, hipGraph_t graph,
                                        unsigned long long flags)
{
    HIP_NEED(out && graph && flags < 16, hipErrorInvalidValue);
    hip_exec *exec = calloc(1, sizeof *exec);
    HIP_NEED(exec, hipErrorOutOfMemory);
    pthread_mutex_init(&exec->lock, NULL);
    hipError_t error = set_up(exec, graph);
    if (error)
        destroy(exec);
    else
        *out = exec;
    return hip_done(error);
}

hipError_t hipGraphInstantiate(hipGraphExec_t *out, hipGraph_t graph, hipGraphNode_t *out_culprit,
                               char *log, size_t log_bytes)
{
    if (out_culprit)
        *out_culprit = NULL;
    if (log && log_bytes)
        *log = '\0';
    return hipGraphInstantiateWithFlags(out, graph, 0);
}

hipError_t hipGraphExecDestroy(hipGraphExec_t exec)
{
    HIP_NEED(exec, hipErrorInvalidValue);
    destroy(exec);
    return hip_done(hipSuccess);
}

#define LOCKED(exec, call)               \
    pthread_mutex_lock(&(exec)->lock);   \
    hipError_t error = (call);           \
    pthread_mutex_unlock(&(exec)->lock); \
    return hip_done(error)

hipError_t hipGraphUpload(hipGraphExec_t exec, hipStream_t handle)
{
    hip_stream *stream;
    HIP_CHECK(exec ? hip_find_stream(handle, &stream) : hipErrorInvalidValue);
    LOCKED(exec, build(exec));
}

/* Each replay follows the one before. Kermes sees to that within one of its graphs, but there may
 * be several, and an update may have replaced them. */
static hipError_t follow_last_replay(hip_exec *exec, hip_stream *stream)
{
    hip_stream *last = exec->last_stream;
    exec->last_stream = stream;
    if (!last || last == stream)
        return hipSuccess;
    HIP_TRY(hip_from(krm_event_record(exec->last_launch, last->krm)));
    return hip_from(hip_wait_event(stream, exec->last_launch));
}

static hipError_t replay(hip_exec *exec, hip_stream *stream)
{
    if (stream->capture) {
        for (uint32_t i = 0; i < exec->graph->count; i++)
            HIP_TRY(hip_capture_command(stream, &exec->graph->nodes[exec->order[i]]->command));
        return hipSuccess;
    }
    HIP_TRY(build(exec));
    HIP_TRY(hip_begin_command(stream));
    hipError_t error = follow_last_replay(exec, stream);
    for (const step *it = exec->steps; !error && it < exec->steps + exec->step_count; it++)
        error = it->graph ? hip_from(krm_graph_launch(stream->krm, it->graph))
                          : hip_run(stream, it->command);
    return hip_end_command(stream, error);
}

hipError_t hipGraphLaunch(hipGraphExec_t exec, hipStream_t handle)
{
    hip_stream *stream;
    HIP_CHECK(exec ? hip_find_stream(handle, &stream) : hipErrorInvalidValue);
    HIP_NEED(stream->device == exec->graph->device, HIP_LACKS("a replay on another device"));
    LOCKED(exec, replay(exec, stream));
}

/* `kept` is a node's own, whose arguments are together and have no stray padding. */
static bool same_launch(const krm_launch_desc *kept, const krm_launch_desc *other)
{
    return kept->kernel == other->kernel && kept->shared_bytes == other->shared_bytes &&
           !memcmp(&kept->grid, &other->grid, sizeof kept->grid) &&
           !memcmp(&kept->block, &other->block, sizeof kept->block) &&
           (!kept->packed_size || !memcmp(kept->args[0], other->args[0], kept->packed_size));
}

static bool same_transfer(const hip_transfer *a, const hip_transfer *b)
{
    return !memcmp(a, b, offsetof(hip_transfer, pattern)) && a->pattern == b->pattern;
}

static hipError_t change(hip_exec *exec, uint32_t index, const hip_command *command)
{
    hip_node *node = exec->graph->nodes[index];
    const place *at = &exec->places[index];
    if (is_transfer(command) && !same_transfer(&node->command.transfer, &command->transfer))
        unbuild(exec);
    HIP_TRY(hip_set_command(node, command));
    if (command->type != hipGraphNodeTypeKernel || !at->graph)
        return hipSuccess;
    krm_status status = krm_graph_set_launch(at->graph, at->node, &node->command.launch);
    if (status)
        unbuild(exec);
    return hip_from(status);
}

static hipError_t set_node(hip_exec *exec, const hip_node *node, const hip_command *command)
{
    HIP_NEED(node && node->index < exec->graph->count &&
                 exec->graph->nodes[node->index]->original == node &&
                 node->command.type == command->type,
             hipErrorInvalidValue);
    LOCKED(exec, change(exec, node->index, command));
}

#define SET_NODE(name, making, ...)                                        \
    hipError_t name(hipGraphExec_t exec, hipGraphNode_t node, __VA_ARGS__) \
    {                                                                      \
        hip_command command;                                               \
        HIP_CHECK(exec ? (making) : hipErrorInvalidValue);                 \
        return set_node(exec, node, &command);                             \
    }

SET_NODE(hipGraphExecKernelNodeSetParams, hip_launch_command(exec->graph->device, launch, &command),
         const hipKernelNodeParams *launch)
SET_NODE(hipGraphExecMemcpyNodeSetParams1D,
         hip_copy_command(hip_flat_copy(to, from, size), kind, &command), void *to,
         const void *from, size_t size, hipMemcpyKind kind)
SET_NODE(hipGraphExecMemsetNodeSetParams, hip_fill_command(fill, &command),
         const hipMemsetParams *fill)

static hipGraphExecUpdateResult compare(const hip_graph *old, const hip_graph *new,
                                        hip_node **out_culprit)
{
    *out_culprit = NULL;
    if (old->count != new->count || old->device != new->device)
        return hipGraphExecUpdateErrorTopologyChanged;
    for (uint32_t i = 0; i < old->count; i++) {
        const hip_node *a = old->nodes[i], *b = *out_culprit = new->nodes[i];
        if (a->command.type != b->command.type)
            return hipGraphExecUpdateErrorNodeTypeChanged;
        if (a->after_count != b->after_count ||
            (a->after_count && memcmp(a->after, b->after, a->after_count * sizeof *a->after) != 0))
            return hipGraphExecUpdateErrorTopologyChanged;
    }
    *out_culprit = NULL;
    return hipGraphExecUpdateSuccess;
}

static hipError_t update(hip_exec *exec, const hip_graph *graph)
{
    for (uint32_t i = 0; i < graph->count; i++) {
        const hip_command *command = &graph->nodes[i]->command;
        if (command->type != hipGraphNodeTypeKernel ||
            !same_launch(&exec->graph->nodes[i]->command.launch, &command->launch))
            HIP_TRY(change(exec, i, command));
    }
    return hipSuccess;
}

hipError_t hipGraphExecUpdate(hipGraphExec_t exec, hipGraph_t graph, hipGraphNode_t *out_culprit,
                              hipGraphExecUpdateResult *out)
{
    HIP_NEED(exec && graph && out_culprit && out, hipErrorInvalidValue);
    *out = compare(exec->graph, graph, out_culprit);
    HIP_NEED(!*out, hipErrorGraphExecUpdateFailure);
    LOCKED(exec, update(exec, graph));
}
