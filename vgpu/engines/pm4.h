/* The PM4 processor's packets. Field layouts: Mesa src/amd/packets; Linux nvd.h and soc15d.h. */
#pragma once

#include "base/pm4.h"
#include "vgpu/engines/engine.h"

typedef struct pm4_packet {
    const uint32_t *body; /* what follows the header */
    uint32_t count;
    bool in_ring;
    /* What the packet asks of the stream that holds it. */
    uint32_t skip;
    uint32_t predicated_dwords, predicated_dies;
    bool jumps;
    vgpu_ib target;
} pm4_packet;

typedef bool pm4_handler(vgpu_queue *queue, pm4_packet *packet);

#define PM4_CACHE_POLICY (3u << 25)

/* pm4.c */
/* Runs a lone INDIRECT_BUFFER packet of four dwords, as AQL's vendor packet holds. */
bool pm4_run_jump(vgpu_queue *queue, const uint32_t *dwords);

/* pm4_dispatch.c */
pm4_handler pm4_set_registers, pm4_dispatch_direct, pm4_dispatch_indirect;
/* Leaves set only the registers that the kernel initialises for this kind of queue. */
void pm4_reset_registers(vgpu_queue *queue);

/* pm4_sync.c */
pm4_handler pm4_event_write, pm4_acquire_mem, pm4_release_mem, pm4_wait_reg_mem, pm4_wait_reg_mem64,
    pm4_fence_wait_multi, pm4_protected_fence;

/* pm4_data.c */
pm4_handler pm4_write_data, pm4_copy_data, pm4_dma_data, pm4_atomic_mem;
