/* Control on a GPU of several dies, where only an AQL packet dispatches to them all, and no such
 * packet is indirect or conditional. So the host leaves one with an invalid header, at which the
 * firmware waits (ROCr hsa.h, HSA_PACKET_TYPE_INVALID), and packets before it make it a dispatch or
 * a barrier with nothing to wait for. */
#include "queues/internal.h"

#define ENTRY_OFFSET 256

/* The command processor cannot multiply, and a packet counts threads. This kernel, for gfx9, takes
 * a packet whose grid holds the block's sizes and whose reserved word points to the block counts.
 * A test assembles it from these comments. */
static const uint32_t scale_grid[] = {
    0xC0060080, 0x00000030, /* s_load_dwordx2 s[2:3], s[0:1], 48 */
    0x24000082,             /* v_lshlrev_b32 v0, 2, v0 */
    0xBF8CC07F,             /* s_waitcnt lgkmcnt(0) */
    0xDC508000, 0x01020000, /* global_load_dword v1, v0, s[2:3] */
    0xDC50800C, 0x02000000, /* global_load_dword v2, v0, s[0:1] offset:12 */
    0xBF8C0F70,             /* s_waitcnt vmcnt(0) */
    0xD2850001, 0x00020501, /* v_mul_lo_u32 v1, v1, v2 */
    0xDC70800C, 0x00000100, /* global_store_dword v0, v1, s[0:1] offset:12 */
    0xBF810000,             /* s_endpgm */
};

krm_status krm_steering_start(krm_queue *queue)
{
    KRM_TRY(
        krm_buffer_allocate(queue->gpu, KRM_MEMORY_RING, KRM_PAGE_BYTES, &queue->steering_code));
    char *page = (char *)queue->steering_code.address;
    *(amdhsa_descriptor *)page = (amdhsa_descriptor){
        .kernarg_bytes = sizeof(amdhsa_dispatch_packet),
        .entry_offset = ENTRY_OFFSET,
        .rsrc1 = 1 << 6, /* 16 SGPRs, and the least VGPRs */
        .rsrc2 = 2 << 1, /* user SGPRs */
        .properties = AMDHSA_KERNARG_POINTER,
    };
    memcpy(page + ENTRY_OFFSET, scale_grid, sizeof scale_grid);
    return KRM_OK;
}

static void submit_scaling(krm_queue *queue, amdhsa_dispatch_packet *draft, const krm_dim3 *counts,
                           uint16_t header)
{
    for (int axis = 0; axis < 3; axis++)
        draft->grid[axis] = draft->block[axis];
    draft->reserved1 = (uintptr_t)counts;
    krm_submit_aql(queue,
                   &(amdhsa_dispatch_packet){.header = AMDHSA_PACKET_DISPATCH,
                                             .dimensions = 1,
                                             .block = {3, 1, 1},
                                             .grid = {3, 1, 1},
                                             .descriptor = queue->steering_code.address,
                                             .kernarg = (uintptr_t)draft},
                   header);
}

void krm_steer_launch(krm_queue *queue, const krm_program *program, const krm_launch_desc *launch,
                      krm_slot slot, uint32_t barrier, uint64_t guard)
{
    const uint32_t ordered = KRM_WAIT | KRM_INVALIDATE;
    uint16_t header = krm_aql_barrier(queue->gpu, barrier | ordered);
    krm_submit_aql_barrier(queue, barrier);
    amdhsa_dispatch_packet *draft = (void *)krm_queue_take_arguments(queue, sizeof *draft);
    *draft = krm_dispatch_packet(program, launch, slot.address);
    draft->header |= header;
    draft->completion_signal = AMDHSA_PACKET_BARRIER_AND | AMDHSA_HEADER_BARRIER;
    uint64_t chosen_header = (uintptr_t)&draft->completion_signal;
    if (launch->indirect_grid)
        submit_scaling(queue, draft, launch->indirect_grid, header);

    amdhsa_dispatch_packet *target = krm_aql_slot(queue, queue->aql_packets + 1);
    *target = (amdhsa_dispatch_packet){.header = AMDHSA_PACKET_INVALID};
    uint32_t *p = krm_queue_cursor(queue), *tests[4], test_count = 0;
    if (guard)
        p = tests[test_count++] = krm_pm4_test(p, guard);
    for (int axis = 0; launch->indirect_grid && axis < 3; axis++)
        p = tests[test_count++] = krm_pm4_test(p, (uintptr_t)&draft->grid[axis]);
    if (launch->indirect_grid)
        p = krm_emit_block_counts(p, program, launch, slot);
    p = krm_pm4_copy(p, chosen_header, (uintptr_t)draft, PM4_DATA_FROM_MEMORY);
    p = krm_pm4_copy(p, (uintptr_t)target + 4, (uintptr_t)draft + 4, PM4_DATA_FROM_MEMORY);
    for (size_t at = 8; at < offsetof(amdhsa_dispatch_packet, reserved1); at += 8)
        p = krm_pm4_copy(p, (uintptr_t)target + at, (uintptr_t)draft + at,
                         PM4_DATA_FROM_MEMORY | PM4_DATA_WIDE);
    while (test_count)
        krm_pm4_end_test(tests[--test_count], p);
    p = krm_pm4_copy(p, (uintptr_t)target, chosen_header, PM4_DATA_FROM_MEMORY);
    krm_queue_submit(queue, p, &(krm_submission){.waits = true});
    queue->packets.cursor += KRM_SLOT_BYTES;
    queue->aql_packets++;
    krm_ring_doorbell(&queue->hardware, queue->aql_packets, queue->aql_packets - 1);
}

krm_status krm_queue_latch(krm_client *client, uint64_t guard, uint64_t condition, uint64_t only_if)
{
    krm_queue *queue = client->queue;
    KRM_TRY(krm_queue_begin(client, (krm_needs){0}));
    krm_queue_track_transfer(queue, &(krm_footprint){.traits = KRM_UNKNOWN}, false);
    uint32_t *p = krm_queue_cursor(queue);
    if (only_if != guard)
        p = krm_pm4_write(p, guard, 0);
    uint32_t *tested = only_if ? krm_pm4_test(p, only_if) : p;
    p = krm_pm4_copy(tested, guard, condition, PM4_DATA_FROM_MEMORY);
    if (only_if)
        krm_pm4_end_test(tested, p);
    krm_queue_submit(queue, p, &(krm_submission){.waits = true});
    krm_lock_release(&queue->lock);
    return KRM_OK;
}
