/* A launch. Under AQL the firmware turns a kernel descriptor into registers, and under PM4 this
 * file does (LLVM AMDGPUUsage.rst, "Initial Kernel Execution State"). */
#include <string.h>

#include "base/registers.h"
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
        .queue = (uintptr_t)queue->hardware.descriptor,
    };
    for (uint32_t i = 0; i < program->hidden_count; i++) {
        const krm_argument *run = &program->hidden_arguments[i];
        memcpy(slot + run->offset, (const char *)&values + run->source, run->size);
    }
}

/* Under PM4 too a kernel may read the AQL packet that it believes launched it. */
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

/* Source: Mesa ac_init_compute_preamble_state. */
uint32_t *krm_emit_preamble(const krm_queue *queue, uint32_t *p)
{
    const krm_gpu *gpu = queue->gpu;
    p = krm_pm4_fill_registers(p, COMPUTE_START_X, 3, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_RESTART_X, 3, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_RESOURCE_LIMITS, 1, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_TMPRING_SIZE, 1, 0);
    if (!queue->hardware.enabled_engines) {
        p = krm_pm4_fill_registers(p, COMPUTE_STATIC_THREAD_MGMT_SE0, 2, UINT32_MAX);
        p = krm_pm4_fill_registers(p, COMPUTE_STATIC_THREAD_MGMT_SE2, 2, UINT32_MAX);
    }
    if (gpu->shader_engines > KRM_MAX(queue->hardware.enabled_engines, 4))
        p = krm_pm4_fill_registers(p, gpu->chip->high_cu_masks_register,
                                   KRM_MIN(gpu->shader_engines - 4, 4), UINT32_MAX);
    return p;
}

static bool is_new_code(krm_queue *queue, const krm_program *program)
{
    if (program->code_epoch <= queue->code_epoch)
        return false;
    queue->code_epoch = program->code_epoch;
    queue->program = NULL; /* a new program may have the address of a freed one */
    return true;
}

static uint32_t *emit_barrier(krm_queue *queue, uint32_t *p, const krm_program *program)
{
    const krm_chip *chip = queue->gpu->chip;
    uint32_t cache_actions = krm_l2_may_be_stale(queue) ? chip->acquire_system : chip->acquire_data;
    /* A job may land on any die (Linux amdgpu_xcp_select_scheds), each with its own caches. */
    if (is_new_code(queue, program) || queue->transport == KRM_TRANSPORT_JOBS)
        cache_actions |= chip->acquire_code;
    return krm_pm4_acquire(krm_pm4_wait_for_dispatches(p), chip, cache_actions);
}

static uint32_t *emit_scratch(const krm_queue *queue, uint32_t *p)
{
    if (queue->gpu->chip->architected_scratch)
        p = krm_pm4_u64(krm_pm4_set_registers(p, COMPUTE_DISPATCH_SCRATCH_BASE_LO, 2),
                        queue->scratch.address >> 8);
    return krm_pm4_fill_registers(p, COMPUTE_TMPRING_SIZE, 1, queue->scratch.tmpring_size);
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
    /* The first 256 bytes load the arguments for firmware that cannot preload them. */
    uint64_t entry = program->descriptor_address + (uint64_t)descriptor->entry_offset +
                     (krm_preload_count(descriptor) ? 256 : 0);
    if (descriptor->private_bytes)
        p = emit_scratch(queue, p);
    p = krm_pm4_u64(krm_pm4_set_registers(p, COMPUTE_PGM_LO, 2), entry >> 8);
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

static uint32_t *write_user_sgprs(const krm_queue *queue, uint32_t *p,
                                  const amdhsa_descriptor *descriptor, const char *arguments,
                                  const amdhsa_dispatch_packet *packet)
{
    uint32_t properties = descriptor->properties;
    if (properties & AMDHSA_SCRATCH_DESCRIPTOR) {
        krm_scratch_descriptor(queue, p);
        p[3] |= (properties & AMDHSA_WAVE32 ? 2u : 3u) << 21; /* INDEX_STRIDE: the wave's size */
        p += 4;
    }
    if (properties & AMDHSA_DISPATCH_POINTER)
        p = krm_pm4_u64(p, (uintptr_t)packet);
    if (properties & AMDHSA_QUEUE_POINTER)
        p = krm_pm4_u64(p, (uintptr_t)queue->hardware.descriptor);
    if (properties & AMDHSA_KERNARG_POINTER)
        p = krm_pm4_u64(p, (uintptr_t)arguments);
    if (properties & AMDHSA_DISPATCH_ID)
        p = krm_pm4_u64(p, queue->dispatch_count);
    if (properties & AMDHSA_FLAT_SCRATCH_BASE)
        p = krm_pm4_u64(p, queue->scratch.address);
    if (properties & AMDHSA_PRIVATE_SIZE)
        *p++ = (uint32_t)krm_align_up(descriptor->private_bytes, 4);
    uint32_t preloaded = krm_preload_count(descriptor);
    if (preloaded)
        memcpy(p, arguments + krm_preload_start(descriptor) * sizeof *p, preloaded * sizeof *p);
    return p + preloaded;
}

static void submit_as_pm4(krm_queue *queue, const krm_program *program,
                          const krm_launch_desc *launch, const char *arguments,
                          const amdhsa_dispatch_packet *packet)
{
    uint32_t *p = (uint32_t *)queue->packets.cursor;
    /* Other processes' jobs come between ours. */
    if (queue->transport == KRM_TRANSPORT_JOBS) {
        p = krm_emit_preamble(queue, p);
        queue->program = NULL;
        queue->block.x = 0;
    }
    p = emit_barrier(queue, p, program);
    p = emit_program(queue, p, program, launch->shared_bytes);
    p = emit_block(queue, p, &launch->block);
    uint32_t *sgprs = p + 2,
             *end = write_user_sgprs(queue, sgprs, &program->descriptor, arguments, packet);
    if (end > sgprs) {
        krm_pm4_set_registers(p, COMPUTE_USER_DATA_0, (uint32_t)(end - sgprs));
        p = end;
    }
    p = krm_pm4_dispatch(
        p, launch->grid.x, launch->grid.y, launch->grid.z,
        INITIATOR_ENABLE | INITIATOR_START_AT_ZERO | INITIATOR_ORDER_MODE |
            (program->descriptor.properties & AMDHSA_WAVE32 ? INITIATOR_WAVE32 : 0));
    queue->dispatch_count++;
    static const krm_submission kernel = {.lengthy = true};
    krm_queue_submit(queue, p, &kernel);
}

static void submit_as_aql(krm_queue *queue, const krm_program *program,
                          const krm_launch_desc *launch, const char *arguments)
{
    const krm_chip *chip = queue->gpu->chip;
    /* No fence covers the instruction cache (ROCr GpuAgent::InvalidateCodeCaches). */
    if (is_new_code(queue, program))
        krm_queue_submit(queue,
                         krm_pm4_acquire(krm_queue_cursor(queue), chip,
                                         chip->acquire_system | chip->acquire_code),
                         &(krm_submission){.every_die = true});
    amdhsa_dispatch_packet packet;
    write_dispatch_packet(&packet, arguments, program, launch);
    krm_submit_aql_dispatch(queue, &packet);
}

/* For the report of a fault. */
static void record_launch(krm_queue *queue, const krm_program *program)
{
    if (queue->launches[queue->last_launch].program != program)
        queue->last_launch = (queue->last_launch + 1) % KRM_SLOTS;
    queue->launches[queue->last_launch] = (krm_launch_record){program, queue->signalled + 1};
}

krm_status krm_queue_launch(krm_client *client, const krm_program *program,
                            const krm_launch_desc *launch)
{
    krm_queue *queue = atomic_load_explicit(&client->queue, memory_order_relaxed);
    bool aql = queue->transport == KRM_TRANSPORT_AQL;
    uint32_t argument_bytes =
        (uint32_t)krm_align_up(program->argument_bytes, KRM_ARGUMENT_ALIGNMENT);
    uint32_t packet_bytes = program->descriptor.properties & AMDHSA_DISPATCH_POINTER && !aql
                                ? sizeof(amdhsa_dispatch_packet)
                                : 0;
    KRM_TRY(krm_queue_begin(client, queue, argument_bytes + packet_bytes));

    char *arguments = krm_queue_take_arguments(queue, argument_bytes + packet_bytes);
    amdhsa_dispatch_packet *packet = (amdhsa_dispatch_packet *)(arguments + argument_bytes);
    write_explicit_arguments(arguments, program, launch);
    if (program->hidden_count)
        write_hidden_arguments(queue, arguments, program, launch);
    if (packet_bytes)
        write_dispatch_packet(packet, arguments, program, launch);
    record_launch(queue, program);
    krm_queue_note_command(client, queue);
    if (aql)
        submit_as_aql(queue, program, launch, arguments);
    else
        submit_as_pm4(queue, program, launch, arguments, packet);
    pthread_mutex_unlock(&queue->lock);
    return KRM_OK;
}
