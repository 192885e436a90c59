/* Scratch: the private memory of waves. Source: Mesa ac_get_scratch_tmpring_size; ROCr
 * AqlQueue::InitScratchSRD. */
#include "base/registers.h"
#include "queues/internal.h"

/* Beyond this, fewer waves run at once. */
#define SCRATCH_BUDGET KRM_MIB(512)
#define WAVES_PER_CU 32 /* KFD's max_slots_scratch_cu */
/* A block runs within one shader engine, so each has room for the largest. */
#define MIN_WAVES_PER_ENGINE (KRM_MAX_BLOCK_THREADS / 32)

uint64_t krm_scratch_wave_bytes(const krm_chip *chip, const krm_program *program)
{
    return krm_align_up(krm_align_up(program->descriptor.private_bytes, 4) * krm_wave_size(program),
                        chip->scratch_granule);
}

krm_scratch krm_scratch_plan(const krm_gpu *gpu, uint64_t wave_bytes)
{
    const krm_chip *chip = gpu->chip;
    uint64_t engines = gpu->shader_engines, counted = chip->scratch_waves_per_engine ? 1 : engines;
    uint64_t waves =
        KRM_MIN((uint64_t)gpu->info.compute_units * WAVES_PER_CU, SCRATCH_BUDGET / wave_bytes);
    uint64_t per_engine = KRM_MAX(waves / gpu->dies / engines, MIN_WAVES_PER_ENGINE);
    per_engine = KRM_MIN(per_engine, TMPRING_WAVES_MASK / counted);
    return (krm_scratch){
        .wave_bytes = wave_bytes,
        .die_bytes = per_engine * engines * wave_bytes,
        .total_bytes = per_engine * engines * wave_bytes * gpu->dies,
        .tmpring_size = (uint32_t)(per_engine * counted | wave_bytes / chip->scratch_granule
                                                              << TMPRING_WAVE_SIZE_SHIFT),
    };
}

void krm_scratch_descriptor(const krm_emitter *emitter, uint32_t out[4])
{
    out[0] = (uint32_t)emitter->scratch.address;
    out[1] = (uint32_t)(emitter->scratch.address >> 32) | emitter->chip->scratch_word1;
    out[2] = (uint32_t)emitter->scratch.die_bytes;
    out[3] = emitter->chip->scratch_word3;
}

void krm_describe_scratch(const krm_queue *queue, amdhsa_queue *descriptor)
{
    const krm_scratch *scratch = &queue->emitter.scratch;
    krm_scratch_descriptor(&queue->emitter, descriptor->scratch_descriptor);
    descriptor->tmpring_size = scratch->tmpring_size;
    descriptor->scratch_base = scratch->address;
    descriptor->scratch_bytes = scratch->die_bytes;
    descriptor->scratch_wave64_lane_bytes = (uint32_t)(scratch->wave_bytes / 64);
}

/* AQL's firmware keeps its own copy of the descriptor while the queue is on the hardware (ROCr
 * AqlQueue::AsyncReclaimMainScratch). Queued launches may get either buffer, and both suit them. */
krm_status krm_queue_set_scratch(krm_queue *queue, const krm_scratch *scratch)
{
    krm_lock_take(&queue->lock);
    bool described = queue->transport == KRM_TRANSPORT_AQL && queue->hardware.descriptor;
    krm_status status =
        described ? krm_hardware_queue_pause(queue->gpu, &queue->hardware, true) : KRM_OK;
    if (!status) {
        queue->emitter.scratch = *scratch;
        krm_forget_registers(&queue->emitter);
    }
    if (!status && described) {
        krm_describe_scratch(queue, queue->hardware.descriptor);
        status = krm_hardware_queue_pause(queue->gpu, &queue->hardware, false);
    }
    krm_lock_release(&queue->lock);
    return status;
}
