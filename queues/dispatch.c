/* A launch as PM4. Under AQL the firmware does this work: it turns a kernel descriptor into
 * registers (LLVM AMDGPUUsage.rst, "Initial Kernel Execution State"). */
#include <string.h>

#include "base/registers.h"
#include "base/util.h"
#include "queues/internal.h"

static uint16_t dimensions(const krm_launch_desc *launch)
{
    return launch->grid.z > 1 || launch->block.z > 1   ? 3
           : launch->grid.y > 1 || launch->block.y > 1 ? 2
                                                       : 1;
}

static void write_explicit_arguments(char *slot, const krm_program *program,
                                     const krm_launch_desc *launch)
{
    void *const *values = launch->args;
    if (!values) {
        if (program->explicit_bytes)
            memcpy(slot, launch->packed_args, program->explicit_bytes);
        return;
    }
    const krm_argument *arguments = program->explicit_arguments;
    for (uint32_t i = 0, count = program->explicit_count; i < count; i++) {
        /* Constant sizes compile to one move. */
        if (arguments[i].size == 8)
            memcpy(slot + arguments[i].offset, values[i], 8);
        else if (arguments[i].size == 4)
            memcpy(slot + arguments[i].offset, values[i], 4);
        else
            memcpy(slot + arguments[i].offset, values[i], arguments[i].size);
    }
}

static void write_hidden_arguments(const krm_queue *queue, char *slot, const krm_program *program,
                                   const krm_launch_desc *launch)
{
    const krm_dim3 *grid = &launch->grid, *block = &launch->block;
    const krm_hidden_values values = {
        .block_count = {grid->x, grid->y, grid->z},
        .group_size = {(uint16_t)block->x, (uint16_t)block->y, (uint16_t)block->z},
        .grid_dims = dimensions(launch),
        .dynamic_lds_bytes = launch->shared_bytes,
        .queue = queue->hsa_queue,
    };
    for (uint32_t i = 0; i < program->hidden_count; i++) {
        const krm_argument *run = &program->hidden_arguments[i];
        memcpy(slot + run->offset, (const char *)&values + run->source, run->size);
    }
}

/* The AQL packet that the kernel believes launched it. */
static void write_dispatch_packet(amdhsa_dispatch_packet *packet, const char *arguments,
                                  const krm_program *program, const krm_launch_desc *launch)
{
    const krm_dim3 *grid = &launch->grid, *block = &launch->block;
    *packet = (amdhsa_dispatch_packet){
        .header = AMDHSA_PACKET_DISPATCH,
        .dimensions = dimensions(launch),
        .block = {(uint16_t)block->x, (uint16_t)block->y, (uint16_t)block->z},
        .grid = {grid->x * block->x, grid->y * block->y, grid->z * block->z},
        .private_bytes = program->descriptor.private_bytes,
        .lds_bytes = program->descriptor.lds_bytes + launch->shared_bytes,
        .descriptor = program->descriptor_address,
        .kernarg = (uintptr_t)arguments,
    };
}

static uint32_t *emit_barrier(krm_queue *queue, uint32_t *p, const krm_program *program)
{
    const krm_chip *chip = queue->gpu->chip;
    uint32_t cache_actions = chip->acquire_data;
    if (program->code_epoch > queue->code_epoch) {
        cache_actions |= chip->acquire_code;
        queue->code_epoch = program->code_epoch;
        queue->program = NULL; /* a new program may have the address of a freed one */
    }
    return krm_pm4_acquire(krm_pm4_wait_for_dispatches(p), chip, cache_actions);
}

static uint32_t *emit_program(krm_queue *queue, uint32_t *p, const krm_program *program,
                              uint32_t shared_bytes)
{
    if (program == queue->program && shared_bytes == queue->shared_bytes)
        return p;
    queue->program = program;
    queue->shared_bytes = shared_bytes;
    const krm_chip *chip = queue->gpu->chip;
    const amdhsa_descriptor *descriptor = &program->descriptor;
    uint32_t granules =
        (descriptor->lds_bytes + shared_bytes + chip->lds_granule - 1) / chip->lds_granule;
    p = krm_pm4_set_registers(p, COMPUTE_PGM_LO, 2);
    p = krm_pm4_u64(p, (program->descriptor_address + (uint64_t)descriptor->entry_offset) >> 8);
    p = krm_pm4_set_registers(p, COMPUTE_PGM_RSRC1, 2);
    *p++ = descriptor->rsrc1 | queue->hardware.rsrc1_bits;
    *p++ = (descriptor->rsrc2 & ~RSRC2_LDS_MASK) | granules << RSRC2_LDS_SHIFT;
    return krm_pm4_fill_registers(p, chip->rsrc3_register, 1, descriptor->rsrc3);
}

static uint32_t *emit_block(krm_queue *queue, uint32_t *p, const krm_dim3 *block)
{
    if (block->x == queue->block.x && block->y == queue->block.y && block->z == queue->block.z)
        return p;
    queue->block = *block;
    p = krm_pm4_set_registers(p, COMPUTE_NUM_THREAD_X, 3);
    *p++ = block->x;
    *p++ = block->y;
    *p++ = block->z;
    return p;
}

static uint32_t *emit_user_sgprs(const krm_queue *queue, uint32_t *p, const krm_program *program,
                                 const char *arguments, const amdhsa_dispatch_packet *packet)
{
    uint32_t properties = program->descriptor.properties;
    uint32_t *first = p + 2, *end = first;
    if (properties & AMDHSA_DISPATCH_POINTER)
        end = krm_pm4_u64(end, (uintptr_t)packet);
    if (properties & AMDHSA_QUEUE_POINTER)
        end = krm_pm4_u64(end, queue->hsa_queue);
    if (properties & AMDHSA_KERNARG_POINTER)
        end = krm_pm4_u64(end, (uintptr_t)arguments);
    if (properties & AMDHSA_DISPATCH_ID)
        end = krm_pm4_u64(end, queue->dispatch_count);
    if (properties & AMDHSA_PRIVATE_SIZE)
        *end++ = (uint32_t)krm_align_up(program->descriptor.private_bytes, 4);
    if (end == first)
        return p;
    krm_pm4_set_registers(p, COMPUTE_USER_DATA_0, (uint32_t)(end - first));
    return end;
}

static krm_status launch_locked(krm_queue *queue, const krm_program *program,
                                const krm_launch_desc *launch)
{
    uint32_t properties = program->descriptor.properties;
    uint32_t argument_bytes =
        (uint32_t)krm_align_up(program->argument_bytes, KRM_ARGUMENT_ALIGNMENT);
    uint32_t packet_bytes =
        properties & AMDHSA_DISPATCH_POINTER ? sizeof(amdhsa_dispatch_packet) : 0;
    KRM_TRY(krm_queue_reserve(queue, argument_bytes + packet_bytes));

    char *arguments = queue->arguments.cursor;
    amdhsa_dispatch_packet *packet = (amdhsa_dispatch_packet *)(arguments + argument_bytes);
    queue->arguments.cursor += argument_bytes + packet_bytes;
    write_explicit_arguments(arguments, program, launch);
    if (program->hidden_count)
        write_hidden_arguments(queue, arguments, program, launch);
    if (packet_bytes)
        write_dispatch_packet(packet, arguments, program, launch);

    uint32_t *p = emit_barrier(queue, krm_queue_cursor(queue), program);
    p = emit_program(queue, p, program, launch->shared_bytes);
    p = emit_block(queue, p, &launch->block);
    p = emit_user_sgprs(queue, p, program, arguments, packet);
    p = krm_pm4_dispatch(p, launch->grid.x, launch->grid.y, launch->grid.z,
                         INITIATOR_ENABLE | INITIATOR_START_AT_ZERO | INITIATOR_ORDER_MODE |
                             (properties & AMDHSA_WAVE32 ? INITIATOR_WAVE32 : 0));
    queue->dispatch_count++;
    krm_queue_submit_command(queue, p);
    return KRM_OK;
}

krm_status krm_queue_launch(krm_queue *queue, const krm_program *program,
                            const krm_launch_desc *launch)
{
    pthread_mutex_lock(&queue->lock);
    krm_status status = launch_locked(queue, program, launch);
    pthread_mutex_unlock(&queue->lock);
    return status;
}
