/* Copies on the command processor's own DMA engine, which needs no shader and no second queue. */
#include <string.h>

#include "base/util.h"
#include "queues/internal.h"

/* The engine reads and writes through L2, which finished dispatches have reached: their nearer
 * caches write through. So waiting for them is enough. */
static krm_status copy_locked(krm_queue *queue, uint64_t to, uint64_t from, uint64_t size)
{
    for (uint64_t done = 0, bytes; done < size; done += bytes) {
        KRM_TRY(krm_queue_reserve(queue, 0));
        uint32_t *p = krm_queue_cursor(queue);
        if (!done)
            p = krm_pm4_wait_for_dispatches(p);
        bytes = KRM_MIN(size - done, queue->gpu->chip->max_dma_bytes);
        p = krm_pm4_copy(p, to + done, from + done, (uint32_t)bytes, done + bytes == size);
        krm_queue_submit_command(queue, p);
    }
    return KRM_OK;
}

krm_status krm_queue_copy(krm_queue *queue, uint64_t to, uint64_t from, uint64_t size)
{
    pthread_mutex_lock(&queue->lock);
    krm_status status = copy_locked(queue, to, from, size);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

krm_status krm_queue_write(krm_queue *queue, uint64_t to, const void *from, uint32_t size)
{
    uint32_t slot_bytes = (uint32_t)krm_align_up(size, KRM_ARGUMENT_ALIGNMENT);
    pthread_mutex_lock(&queue->lock);
    krm_status status = krm_queue_reserve(queue, slot_bytes);
    if (!status) {
        char *slot = memcpy(queue->arguments.cursor, from, size);
        queue->arguments.cursor += slot_bytes;
        status = copy_locked(queue, to, (uintptr_t)slot, size);
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}
