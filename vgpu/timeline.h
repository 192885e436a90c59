/* What `krm sim --trace` records. A queue calls these on its own thread, and they do nothing
 * without that option. */
#pragma once

#include "vgpu/engines/queue.h"
#include "vgpu/shader/shader.h"

void vgpu_timeline_adopt_thread(const vgpu_queue_config *queue);

/* A command starts. The rows of one packet make one transfer. */
void vgpu_timeline_dispatch(const vgpu_dispatch *dispatch, bool barrier);
void vgpu_timeline_transfer(uint64_t packet_va, uint64_t position, bool fill, uint64_t bytes);
void vgpu_timeline_finish(void);

/* From the checker: the tick by which it knows the current dispatch. */
void vgpu_timeline_tick(uint64_t tick);

/* Its verdict so far on the latest barrier, and the dispatch that makes it needed, if known. */
void vgpu_timeline_verdict(bool needless, uint64_t earlier_tick);

/* The current command touches bytes that an earlier one did, and one of them writes. */
void vgpu_timeline_conflict(uint64_t earlier_tick, bool earlier_writes, bool writes,
                            uint64_t bytes);
