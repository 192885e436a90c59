/* The command processor's copies and fills, for a ring or a recording. */
#pragma once

#include "queues/emitter.h"

typedef struct krm_progress {
    const krm_transfer *transfer;
    uint64_t row, column;
} krm_progress;

static inline bool krm_transfer_finished(const krm_progress *at)
{
    return at->row == at->transfer->rows;
}

/* The most in one command. The bytes are far inside a job's timeout. */
#define KRM_DMA_PACKETS 16
#define KRM_BATCH_BYTES KRM_MIB(128)

/* One command's worth. Later packets wait for it. */
uint32_t *krm_emit_transfer(const krm_emitter *emitter, uint32_t *p, krm_progress *at,
                            uint32_t barrier);

/* Both engines fill whole, aligned dwords. So a fill may have `ragged` parts, under four bytes
 * wide, that must be copied from somewhere. */
typedef krm_status krm_part_taker(void *context, const krm_transfer *part, bool ragged);
krm_status krm_split_transfer(const krm_transfer *transfer, krm_part_taker *take, void *context);

bool krm_prefers_sdma(const krm_chip *chip, const krm_transfer *transfer);
