#include "queues/emitter.h"

void krm_emitter_init(krm_emitter *emitter, const krm_gpu *gpu)
{
    *emitter = (krm_emitter){.gpu = gpu, .chip = gpu->chip};
    uint32_t *end = krm_emit_barrier(emitter, emitter->invalidate, KRM_INVALIDATE);
    emitter->invalidate_dwords = (uint32_t)(end - emitter->invalidate);
}

static bool has_usual_hidden(const krm_program *program)
{
    if (program->hidden_count != 2)
        return false;
    uint32_t base = program->hidden_arguments->offset;
    const uint32_t rest = offsetof(krm_usual_hidden, global_offset);
    const krm_argument usual[] = {
        {base, offsetof(krm_usual_hidden, reserved), offsetof(krm_hidden_values, block_count)},
        {base + rest, sizeof(krm_usual_hidden) - rest, offsetof(krm_hidden_values, global_offset)},
    };
    return base >= program->explicit_bytes &&
           !memcmp(program->hidden_arguments, usual, sizeof usual);
}

void krm_plan_launches(krm_program *program)
{
    krm_launch_layout *layout = &program->layout;
    uint32_t properties = program->descriptor.properties, i = 0, offset = 0;
    bool has_packet = properties & AMDHSA_DISPATCH_POINTER;
    layout->slot_bytes = krm_packet_offset(program) + has_packet * sizeof(amdhsa_dispatch_packet);
    for (uint32_t size = 8; size >= 4; size /= 2) {
        const krm_argument *arguments = program->explicit_arguments;
        for (; i < program->explicit_count && arguments[i].size == size &&
               arguments[i].offset == offset;
             i++)
            offset += size;
        *(size == 8 ? &layout->wide_end : &layout->narrow_end) = i;
    }
    layout->initiator = INITIATOR_ENABLE | INITIATOR_START_AT_ZERO | INITIATOR_ORDER_MODE |
                        (properties & AMDHSA_WAVE32 ? INITIATOR_WAVE32 : 0);
    layout->implied = has_packet || program->hidden_count ? KRM_OTHERS_IMPLIED : KRM_NONE_IMPLIED;
    if (!has_packet && has_usual_hidden(program)) {
        layout->implied = KRM_USUAL_IMPLIED;
        layout->usual_hidden = program->hidden_arguments->offset;
    }
    layout->takes_only_arguments =
        (properties & ~AMDHSA_WAVE32) == AMDHSA_KERNARG_POINTER && !program->descriptor.preload;
}

amdhsa_dispatch_packet krm_dispatch_packet(const krm_program *program,
                                           const krm_launch_desc *launch, uint64_t arguments)
{
    const krm_dim3 block = launch->block;
    amdhsa_dispatch_packet packet = {
        .header = AMDHSA_PACKET_DISPATCH,
        .block = {(uint16_t)block.x, (uint16_t)block.y, (uint16_t)block.z},
        .private_bytes = program->descriptor.private_bytes,
        .lds_bytes = program->descriptor.lds_bytes + launch->shared_bytes,
        .descriptor = program->descriptor_address,
    };
    packet.dimensions = krm_set_grid(&packet, launch, arguments);
    return packet;
}

void krm_write_other_arguments(const krm_emitter *emitter, krm_slot slot,
                               const krm_program *program, krm_dim3 grid, krm_dim3 block,
                               uint32_t shared_bytes)
{
    const krm_launch_desc launch = {.grid = grid, .block = block, .shared_bytes = shared_bytes};
    const krm_hidden_values values = {
        .block_count = {grid.x, grid.y, grid.z},
        .group_size = {(uint16_t)block.x, (uint16_t)block.y, (uint16_t)block.z},
        .grid_dims = krm_dimensions(grid, block),
        .dynamic_lds_bytes = shared_bytes,
        .queue = emitter->queue_descriptor,
    };
    for (uint32_t i = 0; i < program->hidden_count; i++) {
        const krm_argument *run = &program->hidden_arguments[i];
        memcpy(slot.bytes + run->offset, (const char *)&values + run->source, run->size);
    }
    if (program->descriptor.properties & AMDHSA_DISPATCH_POINTER)
        *(amdhsa_dispatch_packet *)(slot.bytes + krm_packet_offset(program)) =
            krm_dispatch_packet(program, &launch, slot.address);
}

void krm_write_arguments(const krm_emitter *emitter, krm_slot slot, const krm_program *program,
                         const krm_launch_desc *launch)
{
    krm_pack_arguments(slot.bytes, program, launch);
    krm_write_implied_arguments(emitter, slot, program, launch);
}

uint32_t *krm_emit_barrier(const krm_emitter *emitter, uint32_t *p, uint32_t barrier)
{
    const krm_chip *chip = emitter->chip;
    bool l2 = krm_flushes_l2(emitter->gpu, barrier) || (chip->stale_l2 && barrier & KRM_INVALIDATE);
    uint32_t actions = (l2 ? chip->acquire_system : 0) |
                       (barrier & KRM_INVALIDATE ? chip->acquire_data : 0) |
                       (barrier & KRM_NEW_CODE ? chip->acquire_code : 0);
    if (barrier & KRM_WAIT)
        p = krm_pm4_wait_for_dispatches(p);
    return actions ? krm_pm4_acquire(p, chip, actions) : p;
}

uint16_t krm_aql_barrier(const krm_gpu *gpu, uint32_t barrier)
{
    if (!gpu->chip->needs_system_scope)
        return krm_usual_aql_barrier(gpu, barrier);
    return (barrier & KRM_WAIT ? AMDHSA_HEADER_BARRIER : 0) | AMDHSA_HEADER_SYSTEM_FENCES;
}

/* Source: Mesa ac_init_compute_preamble_state. */
uint32_t *krm_emit_preamble(krm_emitter *emitter, uint32_t *p)
{
    uint32_t engines = emitter->gpu->shader_engines;
    krm_forget_registers(emitter);
    p = krm_pm4_fill_registers(p, COMPUTE_START_X, 3, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_RESTART_X, 3, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_RESOURCE_LIMITS, 1, 0);
    p = krm_pm4_fill_registers(p, COMPUTE_TMPRING_SIZE, 1, 0);
    if (!emitter->enabled_engines) {
        p = krm_pm4_fill_registers(p, COMPUTE_STATIC_THREAD_MGMT_SE0, 2, UINT32_MAX);
        p = krm_pm4_fill_registers(p, COMPUTE_STATIC_THREAD_MGMT_SE2, 2, UINT32_MAX);
    }
    if (engines > KRM_MAX(emitter->enabled_engines, 4))
        p = krm_pm4_fill_registers(p, emitter->chip->high_cu_masks_register,
                                   KRM_MIN(engines - 4, 4), UINT32_MAX);
    return p;
}

static uint32_t *emit_scratch(const krm_emitter *emitter, uint32_t *p)
{
    if (emitter->chip->architected_scratch)
        p = krm_pm4_u64(krm_pm4_set_registers(p, COMPUTE_DISPATCH_SCRATCH_BASE_LO, 2),
                        emitter->scratch.address >> 8);
    return krm_pm4_fill_registers(p, COMPUTE_TMPRING_SIZE, 1, emitter->scratch.tmpring_size);
}

static uint32_t *emit_program(krm_emitter *emitter, uint32_t *p, const krm_program *program,
                              uint32_t shared_bytes)
{
    const krm_chip *chip = emitter->chip;
    const amdhsa_descriptor *descriptor = &program->descriptor;
    uint32_t lds_bytes = descriptor->lds_bytes + shared_bytes;
    uint32_t granules = lds_bytes ? (lds_bytes - 1) / chip->lds_granule + 1 : 0;
    uint32_t resources[] = {descriptor->rsrc1 | emitter->rsrc1_bits,
                            (descriptor->rsrc2 & ~RSRC2_LDS_MASK) | granules << RSRC2_LDS_SHIFT |
                                emitter->rsrc2_bits};
    if (!emitter->program || memcmp(resources, emitter->resources, sizeof resources) != 0) {
        p = krm_pm4_set_registers(p, COMPUTE_PGM_RSRC1, 2);
        *p++ = emitter->resources[0] = resources[0];
        *p++ = emitter->resources[1] = resources[1];
    }
    emitter->shared_bytes = shared_bytes;
    if (program == emitter->program)
        return p;
    emitter->program = program;
    if (descriptor->private_bytes)
        p = emit_scratch(emitter, p);
    /* The first 256 bytes load the arguments for firmware that cannot preload them. */
    uint64_t entry = program->descriptor_address + (uint64_t)descriptor->entry_offset +
                     (krm_preload_count(descriptor) ? 256 : 0);
    p = krm_pm4_u64(krm_pm4_set_registers(p, COMPUTE_PGM_LO, 2), entry >> 8);
    return krm_pm4_fill_registers(p, chip->rsrc3_register, 1, descriptor->rsrc3);
}

uint32_t *krm_emit_registers(krm_emitter *emitter, uint32_t *p, const krm_program *program,
                             krm_dim3 block, uint32_t shared_bytes)
{
    emitter->selected = NULL;
    if (program != emitter->program || shared_bytes != emitter->shared_bytes)
        p = emit_program(emitter, p, program, shared_bytes);
    if (krm_same_block(block, emitter->block))
        return p;
    emitter->block = block;
    p = krm_pm4_set_registers(p, COMPUTE_NUM_THREAD_X, 3);
    *p++ = block.x;
    *p++ = block.y;
    *p++ = block.z;
    return p;
}

uint32_t *krm_emit_user_sgprs(krm_emitter *emitter, uint32_t *packet, const krm_program *program,
                              krm_slot slot)
{
    const amdhsa_descriptor *descriptor = &program->descriptor;
    uint32_t properties = descriptor->properties, *first = packet + 2, *p = first;
    if (properties & AMDHSA_SCRATCH_DESCRIPTOR) {
        krm_scratch_descriptor(emitter, p);
        p[3] |= (properties & AMDHSA_WAVE32 ? 2u : 3u) << 21; /* INDEX_STRIDE: the wave's size */
        p += 4;
    }
    if (properties & AMDHSA_DISPATCH_POINTER)
        p = krm_pm4_u64(p, slot.address + krm_packet_offset(program));
    if (properties & AMDHSA_QUEUE_POINTER)
        p = krm_pm4_u64(p, emitter->queue_descriptor);
    if (properties & AMDHSA_KERNARG_POINTER)
        p = krm_pm4_u64(p, slot.address);
    if (properties & AMDHSA_DISPATCH_ID)
        p = krm_pm4_u64(p, emitter->dispatch_count++);
    if (properties & AMDHSA_FLAT_SCRATCH_BASE)
        p = krm_pm4_u64(p, emitter->scratch.address);
    if (properties & AMDHSA_PRIVATE_SIZE)
        *p++ = (uint32_t)krm_align_up(descriptor->private_bytes, 4);
    uint32_t preloaded = krm_preload_count(descriptor);
    if (preloaded)
        memcpy(p, slot.bytes + krm_preload_start(descriptor) * sizeof *p, preloaded * sizeof *p);
    p += preloaded;
    if (p == first)
        return packet;
    krm_pm4_set_registers(packet, COMPUTE_USER_DATA_0, (uint32_t)(p - first));
    return p;
}

static const krm_argument *find_hidden(const krm_program *program, size_t source)
{
    for (uint32_t i = 0; i < program->hidden_count; i++)
        if (source - program->hidden_arguments[i].source < program->hidden_arguments[i].size)
            return &program->hidden_arguments[i];
    return NULL;
}

bool krm_takes_hidden(const krm_program *program, size_t source)
{
    return find_hidden(program, source);
}

uint32_t *krm_emit_block_counts(uint32_t *p, const krm_program *program,
                                const krm_launch_desc *launch, krm_slot slot)
{
    for (size_t at = 0; at < sizeof(krm_dim3); at += sizeof(uint32_t)) {
        size_t source = offsetof(krm_hidden_values, block_count) + at;
        const krm_argument *run = find_hidden(program, source);
        if (run)
            p = krm_pm4_copy(p, slot.address + run->offset + source - run->source,
                             (uintptr_t)launch->indirect_grid + at, PM4_DATA_FROM_MEMORY);
    }
    return p;
}

uint32_t *krm_emit_setup(krm_emitter *emitter, uint32_t *p, const krm_program *program,
                         const krm_launch_desc *launch, krm_slot slot, uint32_t barrier)
{
    uint32_t for_processor = launch->indirect_grid ? krm_processor_barrier(emitter->chip) : 0;
    p = krm_emit_barrier(emitter, p, barrier | for_processor);
    uint32_t *copied = launch->indirect_grid ? krm_emit_block_counts(p, program, launch, slot) : p;
    if (copied > p)
        p = krm_emit_barrier(emitter, copied, KRM_INVALIDATE | for_processor);
    return krm_emit_registers(emitter, p, program, launch->block, launch->shared_bytes);
}
