/* A graph's own copies of its commands. */
#include <stdlib.h>

#include "runtime/effects.h"
#include "runtime/graph.h"

krm_status krm_node_find_footprint(krm_device *device, krm_graph_node *node)
{
    KRM_FOOTPRINT(found);
    if (node->kind == KRM_NODE_LAUNCH) {
        KRM_TRY(krm_find_footprint(&node->launch, &found));
    } else if (node->kind == KRM_NODE_SECTION) {
        KRM_TRY(krm_add_operand(device, &found, "condition", node->section.condition,
                                sizeof(uint32_t)));
    } else if (node->kind == KRM_NODE_TRANSFER && node->transfer.rows) {
        krm_add_side(device, &found, &node->transfer, KRM_WRITE);
        if (!node->transfer.fill && !node->source)
            krm_add_side(device, &found, &node->transfer, KRM_READ);
    }
    krm_access *kept = calloc(found.count + 1, sizeof *kept);
    if (!kept)
        return krm_out_of_host_memory();
    for (uint32_t i = 0; i < found.count; i++) {
        krm_range range = krm_range_of(&found.accesses[i]);
        kept[i] = (krm_access){found.accesses[i].allocation, found.accesses[i].use, range.start,
                               range.end};
    }
    free(node->footprint.accesses);
    node->footprint = (krm_footprint){found.traits, found.count, kept};
    return KRM_OK;
}

krm_status krm_node_from_launch(krm_graph_node *node, const krm_launch_desc *launch)
{
    const krm_kernel *kernel = launch->kernel;
    const krm_program *program = kernel->program;
    size_t span_count = launch->spans ? launch->span_count : 0;
    node->kind = KRM_NODE_LAUNCH;
    node->launch = *launch;
    kernel->module->holders++;
    krm_span *spans = node->operands =
        calloc(span_count + program->explicit_bytes / sizeof *spans + 1, sizeof *spans);
    if (!spans)
        return krm_out_of_host_memory();
    if (launch->spans)
        node->launch.spans = memcpy(spans, launch->spans, span_count * sizeof *spans);
    krm_pack_arguments((char *)(spans + span_count), program, launch);
    node->launch.args = NULL;
    node->launch.packed_args = spans + span_count;
    return krm_node_find_footprint(kernel->device, node);
}

krm_status krm_node_from_transfer(krm_device *device, krm_graph_node *node,
                                  const krm_transfer *transfer, unsigned reach)
{
    node->kind = KRM_NODE_TRANSFER;
    node->transfer = *transfer;
    if (transfer->rows && !(reach & KRM_WRITE))
        return krm_fail(KRM_ERR_INVALID,
                        "a graph cannot write to ordinary host memory, such as that at %p; use "
                        "krm_malloc_host, or register it",
                        (void *)transfer->to);
    /* A copy is finished with ordinary memory when it returns, here too. */
    if (transfer->rows && !(reach & KRM_READ)) {
        KRM_TRY(
            krm_allocate(device, KRM_MEMORY_HOST, transfer->width * transfer->rows, &node->source));
        krm_transfer inward = *transfer;
        inward.to = node->transfer.from = node->source->address;
        inward.to_pitch = node->transfer.from_pitch = transfer->width;
        krm_transfer_on_host(&inward);
    }
    return krm_node_find_footprint(device, node);
}

void krm_node_finish(krm_device *device, krm_graph_node *node)
{
    if (node->kind == KRM_NODE_LAUNCH && node->launch.kernel)
        krm_module_release(node->launch.kernel->module);
    krm_release_later(device, node->source);
    free(node->operands);
    free(node->footprint.accesses);
}
