/* The runtime counts in 64 bits, but packets, the kernel and a careless cast have 32. Months of
 * work would take each count past that, so the soak reaches inside and starts them near it. */
#include "base/sdma.h"
#include "queues/internal.h"
#include "runtime/runtime.h"
#include "tests/soak/soak.h"

#define WRAP ((uint64_t)1 << 32)
#define NEWS_WRAP ((uint64_t)1 << (64 - KRM_MAX_TIMELINES)) /* the one that really does */
enum { NEARLY = 20 };

/* On CDNA a wait changes its packet at 2^31. */
static uint64_t timeline_wrap(uint32_t lane)
{
    return lane % 2 ? WRAP : WRAP / 2;
}

void age_counters(krm_device *device)
{
    static unsigned turn;
    for (uint32_t i = 0; i < KRM_MAX_TIMELINES; i++)
        *(uint64_t *)(device->gpu.timelines + i * KRM_TIMELINE_BYTES) = timeline_wrap(i) - NEARLY;
    device->gpu.news = ((turn++ % 2 ? WRAP : NEWS_WRAP) - NEARLY) << KRM_MAX_TIMELINES;
    device->heap.layout = device->code_epoch = WRAP - THREADS / 2;
    device->recording_hazards.now = WRAP - NEARLY;

    krm_module *module;
    krm_kernel *spills;
    MUST(open_kernels(device, &module) || krm_module_kernel(module, "mix_first", &spills));
    krm_stream *streams[12];
    for (size_t i = 0; i < KRM_COUNT(streams); i++) {
        const krm_stream_options options = {sizeof options, (int)i / 4 - 1};
        MUST(krm_stream_create(device, &options, &streams[i]) || krm_stream_attach(streams[i]) ||
             krm_stream_grow_scratch(streams[i], spills->scratch_wave_bytes));
        krm_queue *queue = streams[i]->client.queue;
        queue->hazards.now = WRAP - 50 * NEARLY;
        queue->emitter.dispatch_count = WRAP - NEARLY;
    }
    for (size_t i = 0; i < KRM_COUNT(streams); i++)
        krm_stream_destroy(streams[i]);
    krm_module_close(module);
}

void tally_wraps(krm_device *device)
{
    uint64_t news = device->gpu.news >> KRM_MAX_TIMELINES;
    tallies->counter_wraps += (news % WRAP < WRAP / 2) + (device->heap.layout >= WRAP) +
                              (device->code_epoch >= WRAP) +
                              (device->recording_hazards.now >= WRAP);
    for (uint32_t i = 0; i < device->lane_count; i++) {
        const krm_queue *queue = device->lanes[i].queue;
        tallies->counter_wraps +=
            (queue->signalled >= timeline_wrap(i)) + (queue->hazards.now >= WRAP);
    }
}

/* The kernel starts a queue's pointers at zero, so these go the whole way, in long NOPs. PM4's
 * count dwords, and SDMA's bytes. A fill after each of SDMA's lets the timeline cover it. */
void age_rings(krm_stream *stream)
{
    void *large;
    MUST(krm_stream_prepare(stream) || krm_malloc(stream->device, SDMA_BYTES, &large));
    const uint32_t dwords = (KRM_RING_BYTES / KRM_RING_SEGMENTS - 2 * KRM_COMMAND_BYTES) / 8;
    krm_queue *queue = stream->client.queue;
    while (krm_ring_position(&queue->sdma_packets) < WRAP - KRM_RING_BYTES / 4) {
        MUST(krm_queue_begin(&stream->client, (krm_needs){.sdma = true}));
        uint32_t *s = (uint32_t *)queue->sdma_packets.cursor;
        uint32_t room = (uint32_t)(queue->sdma_packets.limit - (char *)s - KRM_SDMA_BATCH_BYTES);
        for (uint32_t left = room / 4, length; left; left -= length, s += length)
            *s = SDMA_NOP | ((length = KRM_MIN(left, 0x4000)) - 1) << 16;
        krm_submit_sdma(queue, s);
        krm_lock_release(&queue->lock);
        MUST(krm_fill(stream, large, 0, SDMA_BYTES));
        tallies->steps++;
    }
    while (krm_ring_position(&queue->packets) < 4 * WRAP - KRM_RING_BYTES) {
        MUST(krm_queue_begin(&stream->client, (krm_needs){.packet_bytes = 4 * dwords}));
        uint32_t *p = krm_queue_cursor(queue);
        *p = PM4_HEADER(PM4_NOP, dwords - 1);
        krm_queue_submit(queue, p + dwords, &(krm_submission){0});
        krm_lock_release(&queue->lock);
        tallies->steps++;
    }
    MUST(krm_free(stream->device, large));
}

bool rings_have_wrapped(const krm_stream *stream)
{
    const krm_queue *queue = stream->client.queue;
    return krm_ring_position(&queue->packets) > 4 * WRAP &&
           krm_ring_position(&queue->sdma_packets) > WRAP;
}

long settle(krm_device *device)
{
    MUST(krm_device_wait(device, KRM_FOREVER));
    for (uint32_t i = 0; i < device->lane_count; i++) {
        const krm_queue *queue = device->lanes[i].queue;
        tallies->ring_laps += krm_ring_position(&queue->packets) / KRM_RING_BYTES +
                              krm_ring_position(&queue->arguments) / KRM_RING_BYTES;
    }
    MUST(krm_device_trim(device));
    long count = 0;
    const krm_block *block;
    for (size_t i = 0; i < KRM_COUNT(device->heap.retired); i++)
        TAILQ_FOREACH (block, &device->heap.retired[i], link)
            count++;
    return count;
}
