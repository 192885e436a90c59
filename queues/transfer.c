/* Copies and fills. Small ones run on the command processor's own DMA engine, and large ones on
 * SDMA, which leaves the CUs and the processor to other streams. Neither needs a shader. */
#include "queues/transfer.h"

#include "queues/internal.h"
#include "queues/sdma_builder.h"

/* Below these, the handshake with SDMA or its cost for each packet outweighs its speed. */
#define MIN_SDMA_BYTES KRM_KIB(256)
#define MIN_SDMA_WIDTH 4096
#define SDMA_PACKETS 512
#define LENGTHY_BYTES KRM_MIB(1)
_Static_assert(SDMA_PACKETS *KRM_SDMA_MAX_PACKET_BYTES + 512 <= KRM_SDMA_BATCH_BYTES, "SDMA batch");

typedef struct piece {
    uint64_t to, from;
    uint32_t bytes;
} piece;

static piece next_piece(krm_progress *at, uint32_t max_bytes)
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
uint32_t *krm_emit_transfer(const krm_emitter *emitter, uint32_t *p, krm_progress *at,
                            uint32_t barrier)
{
    const krm_transfer *transfer = at->transfer;
    p = krm_emit_barrier(emitter, p, barrier | krm_processor_barrier(emitter->chip));
    uint32_t *tested = p = transfer->guard ? krm_pm4_test(p, transfer->guard) : p;
    uint64_t bytes = 0;
    for (int count = 1, last = false; !last; count++) {
        piece next = next_piece(at, emitter->chip->max_dma_bytes);
        bytes += next.bytes;
        last = krm_transfer_finished(at) || count == KRM_DMA_PACKETS || bytes >= KRM_BATCH_BYTES;
        p = krm_pm4_dma(p, next.to, next.from, next.bytes, transfer->fill, last);
    }
    if (transfer->guard)
        krm_pm4_end_test(tested, p);
    return krm_emit_barrier(emitter, p, krm_processor_barrier(emitter->chip));
}

static uint64_t trace(krm_queue *queue, const krm_progress *at, const krm_footprint *footprint,
                      uint32_t barrier, bool on_sdma)
{
    if (!KRM_TRACING)
        return 0;
    queue->traced.copy_engine = on_sdma;
    return krm_trace_command_times(queue, at->transfer->fill ? KRM_TRACE_FILL : KRM_TRACE_COPY,
                                   footprint, barrier);
}

static void submit_on_processor(krm_queue *queue, krm_progress *at, const krm_footprint *footprint)
{
    uint32_t barrier = krm_queue_track_transfer(queue, footprint, false);
    uint64_t times = trace(queue, at, footprint, barrier, false);
    uint32_t *p = krm_queue_cursor(queue);
    if (times)
        p = krm_emit_begin_time(krm_emit_barrier(&queue->emitter, p, barrier), times);
    p = krm_emit_transfer(&queue->emitter, p, at, times ? 0 : barrier);
    if (times)
        p = krm_pm4_copy(p, times + KRM_END_TIME, 0, PM4_DATA_FROM_CLOCK | PM4_DATA_WIDE);
    bool lengthy = at->transfer->width * at->transfer->rows >= LENGTHY_BYTES;
    krm_queue_submit(queue, p, &(krm_submission){.waits = barrier & KRM_WAIT, .lengthy = lengthy});
    /* One die does this, and only a barrier bit makes the others wait for it. */
    if (queue->gpu->dies > 1)
        queue->hazards.last_ordered = queue->hazards.last_dispatch = queue->hazards.now + 1;
}

static uint32_t *emit_sdma_batch(const krm_chip *chip, uint32_t *s, krm_progress *at,
                                 uint64_t times)
{
    if (times)
        s = krm_sdma_timestamp(s, times + KRM_BEGIN_TIME);
    s = krm_sdma_flush(s, chip);
    for (uint64_t count = 0, bytes = 0;
         !krm_transfer_finished(at) && count < SDMA_PACKETS && bytes < KRM_BATCH_BYTES; count++) {
        piece next = next_piece(at, chip->max_sdma_bytes);
        bytes += next.bytes;
        s = krm_sdma_transfer(s, next.to, next.from, next.bytes, at->transfer->fill);
    }
    s = krm_sdma_flush(s, chip);
    return times ? krm_sdma_timestamp(s, times + KRM_END_TIME) : s;
}

/* The kernel puts it after the whole job before, whose end writes L2 back, and before the next. */
static void submit_sdma_job(krm_queue *queue, krm_progress *at, uint64_t times)
{
    krm_submit_sdma(queue, emit_sdma_batch(queue->gpu->chip, (uint32_t *)queue->sdma_packets.cursor,
                                           at, times));
    krm_hazards_finish(&queue->hazards);
    krm_queue_submit(queue,
                     krm_emit_barrier(&queue->emitter, krm_queue_cursor(queue), KRM_FLUSH_L2),
                     &(krm_submission){0});
}

/* The compute queue starts SDMA with one flag, and goes on. It waits for another once a command or
 * a signal depends on the transfer, so its own timeline covers that. */
static void submit_on_sdma(krm_queue *queue, krm_progress *at, const krm_footprint *footprint)
{
    /* SDMA does not share L2, so that is written back first. */
    uint32_t barrier = krm_queue_track_transfer(queue, footprint, true) | KRM_FLUSH_L2;
    uint64_t times = trace(queue, at, footprint, barrier, true);
    if (queue->transport == KRM_TRANSPORT_JOBS) {
        submit_sdma_job(queue, at, times);
        return;
    }
    const krm_chip *chip = queue->gpu->chip;
    char *flags =
        memset(krm_queue_take_arguments(queue, KRM_ARGUMENT_ALIGNMENT), 0, KRM_ARGUMENT_ALIGNMENT);
    uint64_t started = (uintptr_t)flags, done = started + sizeof(uint64_t);
    uint32_t *s = krm_sdma_await_flag((uint32_t *)queue->sdma_packets.cursor, started);
    krm_submit_sdma(queue, krm_sdma_raise_flag(emit_sdma_batch(chip, s, at, times), chip, done));
    uint32_t *p = krm_emit_barrier(&queue->emitter, krm_queue_cursor(queue), barrier);
    krm_queue_submit(queue, krm_pm4_write(p, started, 1),
                     &(krm_submission){.waits = barrier & KRM_WAIT});

    /* Whoever watches a copy land cannot tell whether later kernels have started. */
    krm_footprint copy = *footprint;
    copy.traits &= ~KRM_WRITES_SHARED;
    krm_footprint_merge(&queue->copies, &copy);
    queue->copies_done = done;
    queue->ready_client = NULL;
}

bool krm_prefers_sdma(const krm_chip *chip, const krm_transfer *transfer)
{
    return chip->avoids_processor_dma || (transfer->width >= MIN_SDMA_WIDTH &&
                                          transfer->width * transfer->rows >= MIN_SDMA_BYTES);
}

typedef struct request {
    krm_client *client;
    const krm_footprint *footprint;
    bool on_sdma;
} request;

/* Takes the lock, unless it fails, and makes room for one batch with `data_bytes` of its own. */
static krm_status begin_batch(request *asked, const krm_transfer *transfer, uint32_t data_bytes)
{
    krm_queue *queue = asked->client->queue;
    bool sdma = !transfer->guard && krm_prefers_sdma(queue->gpu->chip, transfer);
    KRM_TRY(krm_queue_begin(asked->client,
                            (krm_needs){data_bytes + KRM_ARGUMENT_ALIGNMENT, .sdma = sdma}));
    asked->on_sdma = sdma && queue->sdma_packets.base;
    return KRM_OK;
}

static void end_batch(const request *asked, krm_progress *at)
{
    krm_queue *queue = asked->client->queue;
    (asked->on_sdma ? submit_on_sdma : submit_on_processor)(queue, at, asked->footprint);
    krm_lock_release(&queue->lock);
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

krm_status krm_queue_write(krm_client *client, const krm_transfer *transfer,
                           const krm_footprint *footprint)
{
    request asked = {client, footprint, false};
    /* A slot lasts only as long as the command that took it, so each command has its own. */
    for (krm_transfer rest = *transfer; rest.rows;) {
        krm_transfer packed = rest, sent = rest;
        packed.rows = sent.rows = KRM_MIN(rest.rows, KRM_DMA_PACKETS / 4);
        uint32_t bytes = (uint32_t)krm_align_up(rest.width * sent.rows, KRM_ARGUMENT_ALIGNMENT);
        KRM_TRY(begin_batch(&asked, &sent, bytes));
        packed.to = sent.from = (uintptr_t)krm_queue_take_arguments(client->queue, bytes);
        packed.to_pitch = sent.from_pitch = rest.width;
        sent.fill = false;
        krm_transfer_on_host(&packed);
        end_batch(&asked, &(krm_progress){&sent, 0, 0});
        rest.rows -= sent.rows;
        rest.to += sent.rows * rest.to_pitch;
        rest.from += sent.rows * rest.from_pitch;
    }
    return KRM_OK;
}

static krm_status split_rows(const krm_transfer *rows, krm_part_taker *take, void *context)
{
    uint64_t head = KRM_MIN(-rows->to % 4, rows->width), middle = (rows->width - head) / 4 * 4;
    uint64_t widths[] = {head, middle, rows->width - head - middle};
    krm_transfer part = *rows;
    for (int i = 0; i < 3; i++) {
        part.width = widths[i];
        if (part.width)
            KRM_TRY(take(context, &part, i != 1));
        part.to += part.width;
        part.from = (uint32_t)((part.from << 32 | part.from) >> part.width % 4 * 8);
    }
    return KRM_OK;
}

krm_status krm_split_transfer(const krm_transfer *transfer, krm_part_taker *take, void *context)
{
    if (!transfer->fill)
        return take(context, transfer, false);
    /* Every fourth row is aligned alike, whatever the pitch. */
    uint64_t step = transfer->to_pitch % 4 ? 4 : 1;
    for (uint64_t first = 0; first < KRM_MIN(step, transfer->rows); first++) {
        krm_transfer alike = *transfer;
        alike.to += first * transfer->to_pitch;
        alike.to_pitch *= step;
        alike.rows = krm_div_up(transfer->rows - first, step);
        KRM_TRY(split_rows(&alike, take, context));
    }
    return KRM_OK;
}

static krm_status submit_part(void *context, const krm_transfer *part, bool ragged)
{
    request *asked = context;
    if (ragged)
        return krm_queue_write(asked->client, part, asked->footprint);
    for (krm_progress at = {part, 0, 0}; !krm_transfer_finished(&at);) {
        KRM_TRY(begin_batch(asked, part, 0));
        end_batch(asked, &at);
    }
    return KRM_OK;
}

krm_status krm_queue_transfer(krm_client *client, const krm_transfer *transfer,
                              const krm_footprint *footprint)
{
    return krm_split_transfer(transfer, submit_part, &(request){client, footprint, false});
}
