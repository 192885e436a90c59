/* Graphs: commands that are recorded once and replayed with one call, and sections of them that the
 * GPU runs or repeats by itself. A replay acts as its commands would have on their streams.
 *
 * Between krm_graph_begin and krm_graph_end a stream's launches, copies and fills are recorded and
 * not run. Another stream joins the capture by waiting for an event that was recorded in it. What
 * would make the host wait is refused, and a refused call leaves the capture as it was. */
#ifndef KERMES_GRAPH_H
#define KERMES_GRAPH_H

#include <kermes/kermes.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The node of the last launch, copy or fill that this stream recorded; 0 if there is none. */
KRM_API krm_node krm_graph_last_node(krm_stream *stream);

/* Each gives a node other operands, for later replays. Earlier ones may still be running. */
KRM_API krm_status krm_graph_set_launch(krm_graph *graph, krm_node node,
                                        const krm_launch_desc *desc);
KRM_API krm_status krm_graph_set_copy(krm_graph *graph, krm_node node, void *dst, const void *src,
                                      size_t size);
KRM_API krm_status krm_graph_set_fill(krm_graph *graph, krm_node node, void *dst, uint32_t pattern,
                                      size_t size);

#define KRM_MAX_SECTION_DEPTH 8

/* What the capture records until the matching end runs while `*condition` is not zero, and at most
 * `max_runs` times: with 1 it is an `if`. The GPU reads the condition before each run. */
KRM_API krm_status krm_section_begin(krm_stream *stream, const uint32_t *condition,
                                     uint32_t max_runs);
KRM_API krm_status krm_section_end(krm_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
