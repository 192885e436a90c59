/* The inside of a graph. During its capture it is under the device's lock, and then under its own,
 * which is taken before any other. */
#pragma once

#include "queues/recorder.h"
#include "runtime/runtime.h"

#define KRM_MAX_NODES (1u << 24)
#define KRM_MAX_PATCHES 64 /* with more changed nodes, it is quicker to write a new image */

typedef enum krm_node_kind {
    KRM_NODE_LAUNCH,
    KRM_NODE_TRANSFER,
    KRM_NODE_JOIN, /* of another stream's work */
    KRM_NODE_SECTION,
    KRM_NODE_SECTION_END,
} krm_node_kind;

typedef struct krm_graph_node {
    krm_node_kind kind;
    uint32_t after[2]; /* the numbers of the nodes that its stream puts it behind; 0 for none */
    uint32_t level;
    union {
        krm_launch_desc launch; /* packed */
        krm_transfer transfer;
        struct {
            uint64_t condition;
            uint32_t max_runs;
        } section;
    };
    void *operands;         /* a launch's spans and arguments */
    krm_allocation *source; /* a copy's, if that was ordinary memory */
    krm_footprint footprint;

    krm_place place;
    bool in_image, needs_patch;
} krm_graph_node;

/* A replay is these in turn. Most have one batch and nothing else. */
typedef struct krm_step {
    uint32_t first, end; /* in the schedule */
    bool batched;        /* otherwise it is one node, which goes to the queue as any command does */
    union {
        krm_batch batch;
        uint64_t guard; /* of a section on several dies */
    };
} krm_step;

struct krm_graph {
    krm_device *device;
    LIST_ENTRY(krm_graph) link;
    krm_graph_node *nodes; /* node n is at n - 1 */
    uint32_t node_count, node_capacity;
    krm_allocation_list kept; /* freed in stream order during the capture */

    krm_stream *origin; /* until the capture ends */
    uint32_t depth;

    pthread_mutex_t lock;
    uint64_t layout;    /* the heap's, when the footprints were found */
    uint32_t *schedule; /* indices of the nodes that do something, by level */
    uint32_t scheduled_count;
    uint64_t scratch_wave_bytes;
    krm_step *steps; /* NULL if it must be scheduled and written again */
    uint32_t step_count;
    krm_image image;
    krm_allocation *memory;
    uint32_t patches[KRM_MAX_PATCHES], patch_count;
    uint32_t moves; /* of accesses, since the batches' footprints were summed */

    krm_queue *last_queue; /* and the value there that covers the last replay */
    uint64_t last_horizon;
};

/* Nodes */

/* Each fills in a zeroed node from checked operands. Call krm_node_finish even if it fails. */
krm_status krm_node_from_launch(krm_graph_node *node, const krm_launch_desc *launch);
krm_status krm_node_from_transfer(krm_device *device, krm_graph_node *node,
                                  const krm_transfer *transfer, unsigned reach);

krm_status krm_node_find_footprint(krm_device *device, krm_graph_node *node);
void krm_node_finish(krm_device *device, krm_graph_node *node);

static inline bool krm_node_is_empty(const krm_graph_node *node)
{
    if (node->kind == KRM_NODE_LAUNCH)
        return krm_launch_is_empty(&node->launch);
    return node->kind == KRM_NODE_JOIN || (node->kind == KRM_NODE_TRANSFER && !node->transfer.rows);
}

/* Gives each node its level, and makes the schedule. */
krm_status krm_graph_schedule(krm_graph *graph);

/* Schedules it, and writes its image for the stream's queue. */
krm_status krm_graph_build(krm_graph *graph, krm_stream *stream);
void krm_graph_unbuild(krm_graph *graph);

/* Gives each batch the footprint of its nodes. */
void krm_graph_sum_footprints(krm_graph *graph);
