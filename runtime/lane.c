/* Shares a few hardware queues among any number of streams. */
#include <stdlib.h>

#include "runtime/runtime.h"

#define LANES_PER_PRIORITY 4 /* as many as HIP takes */
_Static_assert(3 * LANES_PER_PRIORITY + 1 <= KRM_MAX_TIMELINES, "each lane needs a timeline");
_Static_assert(3 * LANES_PER_PRIORITY + 1 < KRM_TRACKERS, "and stamps, as do recordings");

static bool is_busy(const krm_lane *lane)
{
    return !krm_timeline_reached(krm_queue_timeline(lane->queue), krm_queue_horizon(lane->queue));
}

static uint32_t load_of(const krm_lane *lane)
{
    return 2 * lane->streams + is_busy(lane);
}

/* Takes an unused lane, or else a new one, or else the least used. */
static krm_status choose_lane(krm_stream *stream, krm_lane **out)
{
    krm_device *device = stream->device;
    bool for_uploads = stream == device->uploads;
    uint32_t alike = 0, count = device->lane_count;
    *out = NULL;
    for (krm_lane *lane = device->lanes; lane < device->lanes + count; lane++) {
        if (lane->priority != stream->priority || lane->for_uploads != for_uploads)
            continue;
        alike++;
        if (!*out || load_of(lane) < load_of(*out))
            *out = lane;
    }
    if (*out && (!load_of(*out) || alike == LANES_PER_PRIORITY))
        return KRM_OK;
    krm_lane *lane = *out = &device->lanes[count];
    *lane = (krm_lane){.priority = stream->priority, .for_uploads = for_uploads};
    lane->known_pointers = calloc(KRM_KNOWN_POINTERS, sizeof *lane->known_pointers);
    krm_status status = lane->known_pointers
                            ? krm_queue_create(&device->gpu, count, stream->priority,
                                               device->wait_mode, &lane->queue)
                            : krm_out_of_host_memory();
    if (status) {
        free(lane->known_pointers);
        return status;
    }
    pthread_mutex_init(&lane->scratch_lock, NULL);
    device->lane_count++;
    return KRM_OK;
}

static krm_status try_to_attach(void *context)
{
    krm_stream *stream = context;
    krm_lane *lane;
    if (stream->lane)
        return KRM_OK;
    KRM_TRY(choose_lane(stream, &lane));
    KRM_TRY(krm_queue_start(lane->queue, false));
    lane->streams++;
    stream->lane = lane;
    stream->client.queue = lane->queue;
    return KRM_OK;
}

krm_status krm_stream_attach(krm_stream *stream)
{
    return krm_with_memory(stream->device, try_to_attach, stream);
}

/* The size for each wave cannot change under running waves, so scratch grows into a new buffer. */
static krm_status replace_scratch(krm_stream *stream, uint64_t wave_bytes)
{
    krm_device *device = stream->device;
    krm_lane *lane = stream->lane;
    krm_scratch plan = krm_scratch_plan(&device->gpu, wave_bytes);
    krm_allocation *memory;
    krm_status status = krm_allocate(device, KRM_MEMORY_DEVICE, plan.total_bytes, &memory);
    if (status)
        return krm_fail(status, "the kernel's scratch could not be allocated: %s",
                        krm_last_error());
    plan.address = memory->address;
    status = krm_queue_set_scratch(lane->queue, &plan);
    krm_release_later(device, status ? memory : lane->scratch);
    if (!status) {
        lane->scratch = memory;
        lane->scratch_wave_bytes = wave_bytes;
    }
    return status;
}

krm_status krm_stream_grow_scratch(krm_stream *stream, uint64_t wave_bytes)
{
    krm_lane *lane = stream->lane;
    pthread_mutex_lock(&lane->scratch_lock);
    krm_status status =
        wave_bytes > lane->scratch_wave_bytes ? replace_scratch(stream, wave_bytes) : KRM_OK;
    pthread_mutex_unlock(&lane->scratch_lock);
    return status;
}
