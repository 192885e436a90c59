/* Changes to a graph. One that leaves its schedule and its packets' lengths alone is patched into
 * the image at the next replay, and any other has the graph built again then. */
#include <inttypes.h>

#include "base/options.h"
#include "runtime/graph.h"

static bool is_same(const krm_access *a, const krm_access *b)
{
    return a->allocation == b->allocation && a->start == b->start && a->end == b->end;
}

/* Whether it would conflict with just what it did before. */
static bool moves_freely(const krm_graph *graph, const krm_graph_node *moved,
                         const krm_access *from, const krm_access *to)
{
    for (const krm_graph_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (uint32_t i = 0; node != moved && i < node->footprint.count; i++) {
            const krm_access *other = &node->footprint.accesses[i];
            if ((other->allocation == from->allocation || other->allocation == to->allocation) &&
                krm_accesses_conflict(from, other) != krm_accesses_conflict(to, other))
                return false;
        }
    return true;
}

static bool keeps_schedule(krm_graph *graph, const krm_graph_node *node, const krm_footprint *after)
{
    const krm_footprint *before = &node->footprint;
    if (before->traits != after->traits || before->count != after->count)
        return false;
    for (uint32_t i = 0; i < before->count; i++) {
        const krm_access *from = &before->accesses[i], *to = &after->accesses[i];
        if (from->use != to->use)
            return false;
        /* Each move is compared with the whole graph, so after a few it is quicker to start over.
         */
        if (!is_same(from, to) &&
            (++graph->moves > KRM_MAX_PATCHES || !moves_freely(graph, node, from, to)))
            return false;
    }
    return true;
}

static bool keeps_packets(const krm_chip *chip, const krm_graph_node *node,
                          const krm_graph_node *changed)
{
    if (krm_node_is_empty(node) != krm_node_is_empty(changed))
        return false;
    if (node->kind == KRM_NODE_TRANSFER)
        return !node->in_image ||
               krm_transfers_are_alike(chip, &node->transfer, &changed->transfer);
    const krm_launch_desc *a = &node->launch, *b = &changed->launch;
    return a->kernel == b->kernel && krm_same_block(a->block, b->block) &&
           a->shared_bytes == b->shared_bytes && a->indirect_grid == b->indirect_grid;
}

static void replace(krm_graph *graph, uint32_t index, krm_graph_node *changed)
{
    krm_graph_node *node = &graph->nodes[index], old = *node;
    bool needs_patch = node->in_image && !krm_node_is_empty(node);
    if (!graph->steps || !keeps_packets(graph->device->gpu.chip, node, changed) ||
        (needs_patch && graph->patch_count == KRM_MAX_PATCHES) ||
        !keeps_schedule(graph, node, &changed->footprint)) {
        krm_graph_unbuild(graph);
    } else if (needs_patch && !node->needs_patch) {
        node->needs_patch = true;
        graph->patches[graph->patch_count++] = index;
    }
    if (node->kind == KRM_NODE_LAUNCH)
        node->launch = changed->launch;
    else
        node->transfer = changed->transfer;
    node->operands = changed->operands;
    node->source = changed->source;
    node->footprint = changed->footprint;
    *changed = old;
}

/* Takes ownership of `changed`, and `status` says how making it went. */
static krm_status set(krm_graph *graph, krm_node node, krm_graph_node *changed, krm_status status)
{
    if (!status && (node - 1 >= graph->node_count || graph->nodes[node - 1].kind != changed->kind))
        status = krm_fail(KRM_ERR_INVALID,
                          "%" PRIu64 " names no %s of this graph; use a node from its capture",
                          node, changed->kind == KRM_NODE_LAUNCH ? "launch" : "copy or fill");
    if (!status) {
        pthread_mutex_lock(&graph->lock);
        replace(graph, (uint32_t)node - 1, changed);
        pthread_mutex_unlock(&graph->lock);
    }
    krm_node_finish(graph->device, changed);
    return status;
}

krm_status krm_graph_set_launch(krm_graph *graph, krm_node node, const krm_launch_desc *desc)
{
    KRM_TRACE_CALL();
    krm_launch_desc launch;
    KRM_TRY(KRM_READ_OPTIONS(krm_launch_desc, desc, &launch));
    KRM_TRY(krm_check_call(__func__, graph ? graph->device : NULL, launch.kernel));
    KRM_TRY(krm_check_launch(graph->device, &launch));
    krm_graph_node changed = {0};
    return set(graph, node, &changed, krm_node_from_launch(&changed, &launch));
}

static krm_status set_transfer(const char *call, krm_graph *graph, krm_node node,
                               krm_transfer transfer)
{
    KRM_TRY(krm_check_call(call, graph ? graph->device : NULL, true));
    unsigned reach;
    KRM_TRY(krm_check_transfer(graph->device, &transfer, &reach));
    krm_graph_node changed = {0};
    return set(graph, node, &changed,
               krm_node_from_transfer(graph->device, &changed, &transfer, reach));
}

krm_status krm_graph_set_copy(krm_graph *graph, krm_node node, void *dst, const void *src,
                              size_t size)
{
    return set_transfer(__func__, graph, node, krm_copy_of(dst, 0, src, 0, size, 1));
}

krm_status krm_graph_set_fill(krm_graph *graph, krm_node node, void *dst, uint32_t pattern,
                              size_t size)
{
    return set_transfer(__func__, graph, node, krm_fill_of(dst, 0, pattern, size, 1));
}
