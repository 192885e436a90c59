/* Graphs as a program builds them: commands and their order. exec.c makes them run. */
#include <stdlib.h>
#include <string.h>

#include "bindings/hip/internal.h"

static bool holds_memory(const hip_command *command)
{
    return command->type == hipGraphNodeTypeMemAlloc || command->type == hipGraphNodeTypeMemFree;
}

static void drop_command(hip_command *command)
{
    if (command->type == hipGraphNodeTypeKernel)
        free(command->launch.args);
    else if (holds_memory(command))
        hip_release(command->allocation);
}

/* One block holds a pointer to each argument, and then the arguments with their padding zeroed. */
static hipError_t keep_arguments(krm_launch_desc *launch)
{
    krm_kernel_info info;
    HIP_TRY(hip_from(krm_kernel_query(launch->kernel, &info)));
    size_t pointer_bytes = krm_align_up((info.arg_count + 1) * sizeof(void *), 16);
    void **args = calloc(1, pointer_bytes + info.packed_size);
    if (!args)
        return hipErrorOutOfMemory;
    for (uint32_t i = 0, offset, size; i < info.arg_count; i++) {
        krm_kernel_argument(launch->kernel, i, &offset, &size);
        const void *value = launch->args ? launch->args[i] : (char *)launch->packed_args + offset;
        if (!value) {
            free(args);
            return hipErrorInvalidValue;
        }
        args[i] = memcpy((char *)args + pointer_bytes + offset, value, size);
    }
    launch->args = args;
    launch->packed_args = NULL;
    launch->packed_size = info.packed_size;
    return hipSuccess;
}

hipError_t hip_set_command(hip_node *node, const hip_command *command)
{
    hip_command kept = *command;
    if (kept.type == hipGraphNodeTypeKernel)
        HIP_TRY(keep_arguments(&kept.launch));
    else if (holds_memory(&kept))
        hip_hold(kept.allocation);
    drop_command(&node->command);
    node->command = kept;
    return hipSuccess;
}

static hipError_t add_edge(hip_node *node, uint32_t before)
{
    /* Its room doubles at each power of two. */
    if (!(node->after_count & (node->after_count - 1))) {
        uint32_t *after = reallocarray(node->after, 2 * node->after_count + 1, sizeof *after);
        if (!after)
            return hipErrorOutOfMemory;
        node->after = after;
    }
    node->after[node->after_count++] = before;
    return hipSuccess;
}

static void destroy_node(hip_node *node)
{
    drop_command(&node->command);
    free(node->after);
    free(node);
}

static hipError_t make_room(hip_graph *graph)
{
    if (graph->count < graph->capacity)
        return hipSuccess;
    uint32_t capacity = KRM_MAX(2 * graph->capacity, 16);
    hip_node **nodes = reallocarray(graph->nodes, capacity, sizeof(hip_node *));
    if (!nodes)
        return hipErrorOutOfMemory;
    graph->nodes = nodes;
    graph->capacity = capacity;
    return hipSuccess;
}

hipError_t hip_add_node(hip_graph *graph, hip_node *const *after, size_t after_count,
                        const hip_command *command, hip_node **out)
{
    if (!graph || !out || (after_count && !after))
        return hipErrorInvalidValue;
    for (size_t i = 0; i < after_count; i++)
        if (!after[i] || after[i]->graph != graph)
            return hipErrorInvalidValue;
    HIP_TRY(make_room(graph));
    hip_node *node = malloc(sizeof *node);
    if (!node)
        return hipErrorOutOfMemory;
    *node = (hip_node){graph, graph->count, .command.type = hipGraphNodeTypeEmpty};
    hipError_t error = hip_set_command(node, command);
    for (size_t i = 0; !error && i < after_count; i++)
        error = add_edge(node, after[i]->index);
    if (error)
        destroy_node(node);
    else
        *out = graph->nodes[graph->count++] = node;
    return error;
}

hipError_t hip_make_graph(hip_device *device, hip_graph **out)
{
    if (!(*out = calloc(1, sizeof **out)))
        return hipErrorOutOfMemory;
    (*out)->device = device;
    return hipSuccess;
}

void hip_destroy_graph(hip_graph *graph)
{
    if (!graph)
        return;
    for (uint32_t i = 0; i < graph->count; i++)
        destroy_node(graph->nodes[i]);
    free(graph->nodes);
    free(graph);
}

hipError_t hip_clone_graph(const hip_graph *graph, hip_graph **out)
{
    hipError_t error = hip_make_graph(graph->device, out);
    for (uint32_t i = 0; !error && i < graph->count; i++) {
        const hip_node *original = graph->nodes[i];
        hip_node *node;
        error = hip_add_node(*out, NULL, 0, &original->command, &node);
        if (!error)
            node->original = original;
        for (size_t j = 0; !error && j < original->after_count; j++)
            error = add_edge(node, original->after[j]);
    }
    if (error) {
        hip_destroy_graph(*out);
        *out = NULL;
    }
    return error;
}

hipError_t hipGraphCreate(hipGraph_t *out, unsigned flags)
{
    hip_device *device;
    HIP_CHECK(hip_current_device(&device));
    HIP_NEED(out && !flags, hipErrorInvalidValue);
    return hip_done(hip_make_graph(device, out));
}

hipError_t hipGraphDestroy(hipGraph_t graph)
{
    HIP_NEED(graph, hipErrorInvalidValue);
    hip_destroy_graph(graph);
    return hip_done(hipSuccess);
}

hipError_t hipGraphClone(hipGraph_t *out, hipGraph_t graph)
{
    HIP_NEED(out && graph, hipErrorInvalidValue);
    return hip_done(hip_clone_graph(graph, out));
}

#define ADD_NODE(name, making, ...)                                                     \
    hipError_t name(hipGraphNode_t *out, hipGraph_t graph, const hipGraphNode_t *after, \
                    size_t after_count, __VA_ARGS__)                                    \
    {                                                                                   \
        hip_command command;                                                            \
        HIP_CHECK(graph ? (making) : hipErrorInvalidValue);                             \
        return hip_done(hip_add_node(graph, after, after_count, &command, out));        \
    }

static hipError_t host_command(const hipHostNodeParams *call, hip_command *out)
{
    if (!call || !call->fn)
        return hipErrorInvalidValue;
    *out = (hip_command){hipGraphNodeTypeHost, .host = *call};
    return hipSuccess;
}

ADD_NODE(hipGraphAddKernelNode, hip_launch_command(graph->device, launch, &command),
         const hipKernelNodeParams *launch)
ADD_NODE(hipGraphAddMemcpyNode, hip_copy_3d_command(copy, &command), const hipMemcpy3DParms *copy)
ADD_NODE(hipGraphAddMemcpyNode1D, hip_copy_command(hip_flat_copy(to, from, size), kind, &command),
         void *to, const void *from, size_t size, hipMemcpyKind kind)
ADD_NODE(hipGraphAddMemsetNode, hip_fill_command(fill, &command), const hipMemsetParams *fill)
ADD_NODE(hipGraphAddHostNode, host_command(call, &command), const hipHostNodeParams *call)

hipError_t hipGraphAddEmptyNode(hipGraphNode_t *out, hipGraph_t graph, const hipGraphNode_t *after,
                                size_t after_count)
{
    const hip_command nothing = {.type = hipGraphNodeTypeEmpty};
    return hip_done(hip_add_node(graph, after, after_count, &nothing, out));
}

hipError_t hipGraphAddDependencies(hipGraph_t graph, const hipGraphNode_t *from,
                                   const hipGraphNode_t *to, size_t count)
{
    HIP_NEED(graph && (!count || (from && to)), hipErrorInvalidValue);
    for (size_t i = 0; i < count; i++) {
        HIP_NEED(from[i] && to[i] && from[i] != to[i] && from[i]->graph == graph &&
                     to[i]->graph == graph,
                 hipErrorInvalidValue);
        for (size_t j = 0; j < to[i]->after_count; j++)
            HIP_NEED(to[i]->after[j] != from[i]->index, hipErrorInvalidValue);
    }
    for (size_t i = 0; i < count; i++)
        HIP_CHECK(add_edge(to[i], from[i]->index));
    return hip_done(hipSuccess);
}

/* With no `out` it only counts. `indices` may be NULL for every node. */
static hipError_t list(const hip_graph *graph, const uint32_t *indices, size_t total,
                       bool only_roots, hipGraphNode_t *out, size_t *count)
{
    size_t found = 0;
    for (size_t i = 0; i < total && (!out || found < *count); i++) {
        hip_node *node = graph->nodes[indices ? indices[i] : i];
        if (only_roots && node->after_count)
            continue;
        if (out)
            out[found] = node;
        found++;
    }
    for (size_t i = found; out && i < *count; i++)
        out[i] = NULL;
    *count = found;
    return hip_done(hipSuccess);
}

hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t *out, size_t *count)
{
    HIP_NEED(graph && count, hipErrorInvalidValue);
    return list(graph, NULL, graph->count, false, out, count);
}

hipError_t hipGraphGetRootNodes(hipGraph_t graph, hipGraphNode_t *out, size_t *count)
{
    HIP_NEED(graph && count, hipErrorInvalidValue);
    return list(graph, NULL, graph->count, true, out, count);
}

hipError_t hipGraphNodeGetDependencies(hipGraphNode_t node, hipGraphNode_t *out, size_t *count)
{
    HIP_NEED(node && count, hipErrorInvalidValue);
    return list(node->graph, node->after, node->after_count, false, out, count);
}

hipError_t hipGraphNodeGetType(hipGraphNode_t node, hipGraphNodeType *out)
{
    HIP_NEED(node && out, hipErrorInvalidValue);
    *out = node->command.type;
    return hip_done(hipSuccess);
}

hipError_t hipGraphKernelNodeGetParams(hipGraphNode_t node, hipKernelNodeParams *out)
{
    HIP_NEED(node && out && node->command.type == hipGraphNodeTypeKernel, hipErrorInvalidValue);
    const krm_launch_desc *it = &node->command.launch;
    *out = (hipKernelNodeParams){.func = (void *)node->command.function,
                                 .gridDim = {it->grid.x, it->grid.y, it->grid.z},
                                 .blockDim = {it->block.x, it->block.y, it->block.z},
                                 .kernelParams = it->args,
                                 .sharedMemBytes = it->shared_bytes};
    return hip_done(hipSuccess);
}

hipError_t hipGraphKernelNodeSetParams(hipGraphNode_t node, const hipKernelNodeParams *launch)
{
    hip_command command;
    HIP_NEED(node && node->command.type == hipGraphNodeTypeKernel, hipErrorInvalidValue);
    HIP_CHECK(hip_launch_command(node->graph->device, launch, &command));
    return hip_done(hip_set_command(node, &command));
}
