/* Scratch: the private memory of waves. Source: Mesa ac_get_scratch_tmpring_size. */
#include "base/registers.h"
#include "base/util.h"
#include "queues/internal.h"

/* Beyond this, fewer waves run at once. */
#define SCRATCH_BUDGET KRM_MIB(512)
/* A block runs within one shader engine, so each has room for the largest. */
#define MIN_WAVES_PER_ENGINE (KRM_MAX_BLOCK_THREADS / 32)

uint64_t krm_scratch_wave_bytes(const krm_chip *chip, const krm_program *program)
{
    uint64_t lanes = program->descriptor.properties & AMDHSA_WAVE32 ? 32 : 64;
    return krm_align_up(krm_align_up(program->descriptor.private_bytes, 4) * lanes,
                        chip->scratch_granule);
}

krm_scratch_layout krm_scratch_plan(const krm_gpu *gpu, uint64_t wave_bytes)
{
    uint64_t waves = KRM_MIN((uint64_t)gpu->info.compute_units * 32, SCRATCH_BUDGET / wave_bytes);
    uint64_t per_engine = KRM_MAX(waves / gpu->shader_engines, MIN_WAVES_PER_ENGINE);
    return (krm_scratch_layout){
        .wave_bytes = wave_bytes,
        .total_bytes = per_engine * gpu->shader_engines * wave_bytes,
        .tmpring_size = (uint32_t)(per_engine | wave_bytes / gpu->chip->scratch_granule
                                                    << TMPRING_WAVE_SIZE_SHIFT),
    };
}

krm_status krm_queue_set_scratch(krm_queue *queue, uint64_t address,
                                 const krm_scratch_layout *layout)
{
    pthread_mutex_lock(&queue->lock);
    krm_status status = krm_queue_reserve(queue, 0);
    if (!status) {
        uint32_t *p = krm_queue_cursor(queue);
        p = krm_pm4_u64(krm_pm4_set_registers(p, COMPUTE_DISPATCH_SCRATCH_BASE_LO, 2),
                        address >> 8);
        p = krm_pm4_fill_registers(p, COMPUTE_TMPRING_SIZE, 1, layout->tmpring_size);
        krm_queue_submit_command(queue, p);
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}
