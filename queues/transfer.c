/* Copies and fills. Small ones run on the command processor's own DMA engine, and large ones on
 * SDMA, which leaves the CUs and the processor to other streams. Neither needs a shader. */
#include <string.h>

#include "queues/internal.h"
#include "queues/sdma_builder.h"

/* Below these, the handshake with SDMA or its cost for each packet outweighs its speed. */
#define MIN_SDMA_BYTES KRM_KIB(256)
#define MIN_SDMA_WIDTH 4096
#define DMA_PACKETS 16 /* in one command */
#define SDMA_PACKETS 512
#define BATCH_BYTES KRM_MIB(128) /* far inside a job's timeout */
#define LENGTHY_BYTES KRM_MIB(1)
_Static_assert(SDMA_PACKETS *KRM_SDMA_MAX_PACKET_BYTES + 512 <= KRM_SDMA_BATCH_BYTES, "SDMA batch");

typedef struct progress {
    const krm_transfer *transfer;
    uint64_t row, column;
} progress;

typedef struct piece {
    uint64_t to, from;
    uint32_t bytes;
} piece;

static bool finished(const progress *at)
{
    return at->row == at->transfer->rows;
}

static piece next_piece(progress *at, uint32_t max_bytes)
{
    const krm_transfer *transfer = at->transfer;
    piece next = {
        transfer->to + at->row * transfer->to_pitch + at->column,
        transfer->fill ? transfer->from
                       : transfer->from + at->row * transfer->from_pitch + at->column,
        (uint32_t)KRM_MIN(transfer->width - at->column, max_bytes),
    };
    if ((at->column += next.bytes) == transfer->width) {
        at->column = 0;
        at->row++;
    }
    return next;
}

/* The engine reads and writes through L2, which finished dispatches have reached: their nearer
 * caches write through. So waiting for them is enough, unless it bypasses L2 or cannot trust it. */
static void submit_on_processor(krm_client *client, krm_queue *queue, progress *at)
{
    const krm_chip *chip = queue->gpu->chip;
    uint32_t *p = krm_pm4_wait_for_dispatches(krm_queue_cursor(queue));
    if (chip->dma_bypasses_l2 || krm_l2_may_be_stale(queue))
        p = krm_pm4_acquire(p, chip, chip->acquire_system);
    uint64_t bytes = 0;
    for (int count = 1, last = false; !last; count++) {
        piece next = next_piece(at, chip->max_dma_bytes);
        bytes += next.bytes;
        last = finished(at) || count == DMA_PACKETS || bytes >= BATCH_BYTES;
        p = krm_pm4_dma(p, next.to, next.from, next.bytes, at->transfer->fill, last);
    }
    if (chip->dma_bypasses_l2)
        p = krm_pm4_acquire(p, chip, chip->acquire_system);
    krm_queue_note_command(client, queue);
    krm_queue_submit(queue, p, &(krm_submission){.lengthy = bytes >= LENGTHY_BYTES});
}

/* The compute queue starts SDMA and waits for it, so its own timeline covers the transfer. On
 * user-mode queues they meet through two flags; jobs are ordered by the kernel. */
static void submit_on_sdma(krm_client *client, krm_queue *queue, progress *at)
{
    const krm_chip *chip = queue->gpu->chip;
    bool flagged = queue->transport != KRM_TRANSPORT_JOBS;
    char *flags =
        memset(krm_queue_take_arguments(queue, KRM_ARGUMENT_ALIGNMENT), 0, KRM_ARGUMENT_ALIGNMENT);
    uint64_t started = (uintptr_t)flags, done = started + sizeof(uint64_t);

    uint32_t *s = (uint32_t *)queue->sdma_packets.cursor;
    if (flagged)
        s = krm_sdma_await_flag(s, started);
    for (uint64_t count = 0, bytes = 0;
         !finished(at) && count < SDMA_PACKETS && bytes < BATCH_BYTES; count++) {
        piece next = next_piece(at, chip->max_sdma_bytes);
        bytes += next.bytes;
        s = krm_sdma_transfer(s, next.to, next.from, next.bytes, at->transfer->fill);
    }
    if (flagged)
        s = krm_sdma_raise_flag(s, chip, done);
    krm_queue_note_command(client, queue);
    krm_submit_sdma(queue, s);

    /* SDMA does not share L2, so that is written back before and invalidated after. */
    if (flagged)
        krm_queue_submit(queue,
                         krm_pm4_release(krm_queue_cursor(queue), chip->release_host,
                                         PM4_RELEASE_DATA_32 | PM4_RELEASE_CONFIRM_WRITE, started,
                                         1, 0),
                         &(krm_submission){0});
    uint32_t *p = krm_queue_cursor(queue);
    if (flagged)
        p = krm_pm4_wait(p, chip, done, 1);
    krm_queue_submit(queue, krm_pm4_acquire(p, chip, chip->acquire_system),
                     &(krm_submission){.every_die = true});
}

/* Takes the lock, unless it fails, and makes room for one batch with `data_bytes` of its own. */
static krm_status begin_batch(krm_client *client, uint32_t data_bytes, bool *on_sdma)
{
    krm_queue *queue = client->queue;
    *on_sdma |= queue->gpu->chip->avoids_processor_dma;
    pthread_mutex_lock(&queue->lock);
    KRM_TRY(krm_queue_make_room(client, data_bytes + (*on_sdma ? KRM_ARGUMENT_ALIGNMENT : 0),
                                *on_sdma));
    *on_sdma &= queue->sdma_packets.base != NULL;
    return KRM_OK;
}

static void end_batch(krm_client *client, progress *at, bool on_sdma)
{
    krm_queue *queue = client->queue;
    (on_sdma ? submit_on_sdma : submit_on_processor)(client, queue, at);
    pthread_mutex_unlock(&queue->lock);
}

static krm_status transfer_aligned(krm_client *client, const krm_transfer *transfer)
{
    bool large =
        transfer->width >= MIN_SDMA_WIDTH && transfer->width * transfer->rows >= MIN_SDMA_BYTES;
    for (progress at = {transfer, 0, 0}; !finished(&at);) {
        bool on_sdma = large;
        KRM_TRY(begin_batch(client, 0, &on_sdma));
        end_batch(client, &at, on_sdma);
    }
    return KRM_OK;
}

void krm_transfer_on_host(const krm_transfer *transfer)
{
    for (uint64_t row = 0; row < transfer->rows; row++) {
        char *to = (char *)(transfer->to + row * transfer->to_pitch);
        if (!transfer->fill) {
            memcpy(to, (const char *)(transfer->from + row * transfer->from_pitch),
                   transfer->width);
            continue;
        }
        uint64_t whole = transfer->width / 4 * 4;
        for (uint64_t at = 0; at < whole; at += 4)
            memcpy(to + at, &transfer->from, 4);
        memcpy(to + whole, &transfer->from, transfer->width - whole);
    }
}

krm_status krm_queue_write(krm_client *client, const krm_transfer *transfer)
{
    krm_queue *queue = client->queue;
    /* A slot lasts only as long as the command that took it, so each command has its own. */
    for (krm_transfer rest = *transfer; rest.rows;) {
        krm_transfer packed = rest, sent = rest;
        packed.rows = sent.rows = KRM_MIN(rest.rows, DMA_PACKETS / 4);
        uint32_t bytes = (uint32_t)krm_align_up(rest.width * sent.rows, KRM_ARGUMENT_ALIGNMENT);
        bool on_sdma = false;
        KRM_TRY(begin_batch(client, bytes, &on_sdma));
        packed.to = sent.from = (uintptr_t)krm_queue_take_arguments(queue, bytes);
        packed.to_pitch = sent.from_pitch = rest.width;
        sent.fill = false;
        krm_transfer_on_host(&packed);
        end_batch(client, &(progress){&sent, 0, 0}, on_sdma);
        rest.rows -= sent.rows;
        rest.to += sent.rows * rest.to_pitch;
        rest.from += sent.rows * rest.from_pitch;
    }
    return KRM_OK;
}

/* Both engines fill whole, aligned dwords. The ragged ends of rows are written from the host. */
static krm_status fill_rows(krm_client *client, const krm_transfer *rows)
{
    uint64_t head = KRM_MIN(-rows->to % 4, rows->width), middle = (rows->width - head) / 4 * 4;
    uint64_t widths[] = {head, middle, rows->width - head - middle};
    krm_transfer part = *rows;
    for (int i = 0; i < 3; i++) {
        part.width = widths[i];
        if (part.width)
            KRM_TRY(i == 1 ? transfer_aligned(client, &part) : krm_queue_write(client, &part));
        part.to += part.width;
        part.from = (uint32_t)((part.from << 32 | part.from) >> part.width % 4 * 8);
    }
    return KRM_OK;
}

krm_status krm_queue_transfer(krm_client *client, const krm_transfer *transfer)
{
    if (!transfer->fill)
        return transfer_aligned(client, transfer);
    /* Every fourth row is aligned alike, whatever the pitch. */
    uint64_t step = transfer->to_pitch % 4 ? 4 : 1;
    for (uint64_t first = 0; first < KRM_MIN(step, transfer->rows); first++) {
        krm_transfer alike = *transfer;
        alike.to += first * transfer->to_pitch;
        alike.to_pitch *= step;
        alike.rows = krm_div_up(transfer->rows - first, step);
        KRM_TRY(fill_rows(client, &alike));
    }
    return KRM_OK;
}
