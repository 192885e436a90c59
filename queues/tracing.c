/* What a queue tells `krm trace`: each command, the cause of its barrier, and when it ran. */
#include "queues/internal.h"

/* As large as an AQL signal, whose last two words are free. */
typedef struct times {
    uint64_t words[6];
    uint64_t command;
    uint64_t horizon : 63, is_signal : 1;
} times;
_Static_assert(sizeof(times) == KRM_SLOT_BYTES, "the buffer has one for each slot");

_Thread_local uint64_t krm_traced_replay;

static krm_trace_cause order_of(const krm_footprint *footprint)
{
    return footprint->traits & KRM_UNKNOWN         ? KRM_TRACE_UNKNOWN_EFFECTS
           : footprint->traits & KRM_OBSERVABLE    ? KRM_TRACE_OBSERVABLE
           : footprint->traits & KRM_WRITES_SHARED ? KRM_TRACE_WRITES_HOST_MEMORY
                                                   : KRM_TRACE_NO_CAUSE;
}

void krm_trace_footprint(krm_queue *queue, const krm_footprint *footprint)
{
    const krm_hazards *hazards = &queue->hazards;
    krm_trace_command *command = &queue->traced;
    *command = (krm_trace_command){.ordered = order_of(footprint)};
    uint32_t heaviest = krm_barrier_after(hazards, hazards->last_ordered, 0);
    command->cause = heaviest                       ? KRM_TRACE_AFTER_ORDERED
                     : hazards->owed & KRM_NEW_CODE ? KRM_TRACE_NEW_CODE
                                                    : KRM_TRACE_BOOKKEEPING;
    for (uint32_t i = 0; i < footprint->count && !(heaviest & KRM_WAIT); i++) {
        const krm_access *access = &footprint->accesses[i];
        uint32_t barrier = krm_hazard_of(hazards, access);
        if (!(barrier & ~heaviest))
            continue;
        heaviest = barrier;
        krm_access as_read = *access;
        as_read.use &= ~KRM_EFFECT_WRITES;
        command->cause_span = i;
        command->cause = (krm_hazard_of(hazards, &as_read) ^ barrier) & KRM_WAIT
                             ? KRM_TRACE_WRITE_AFTER_READ
                         : access->use & KRM_EFFECT_READS ? KRM_TRACE_READ_AFTER_WRITE
                                                          : KRM_TRACE_WRITE_AFTER_WRITE;
    }
    if (command->ordered)
        command->cause = command->ordered;
    if (queue->gpu->full_sync)
        command->cause = KRM_TRACE_SYNC_FULL;
}

static krm_trace_queue queue_at(const krm_gpu *gpu, uint64_t timeline)
{
    return (krm_trace_queue){(uint16_t)gpu->number,
                             (uint16_t)((timeline - gpu->timelines) / KRM_TIMELINE_BYTES)};
}

static uint64_t report(const krm_queue *queue, krm_trace_command *command)
{
    command->queue = queue_at(queue->gpu, (uintptr_t)queue->timeline.value);
    command->stream = queue->client;
    return krm_tracer->command(command);
}

static uint32_t actions_of(const krm_gpu *gpu, uint32_t barrier)
{
    bool l2 = krm_flushes_l2(gpu, barrier);
    return (barrier & KRM_WAIT ? KRM_TRACE_WAITS : 0) |
           (barrier & KRM_INVALIDATE || l2
                ? KRM_TRACE_INVALIDATES_SCALAR | KRM_TRACE_INVALIDATES_VECTOR
                : 0) |
           (barrier & KRM_NEW_CODE ? KRM_TRACE_INVALIDATES_CODE : 0) |
           (l2 ? KRM_TRACE_INVALIDATES_L2 | KRM_TRACE_WRITES_BACK_L2 : 0);
}

uint64_t krm_trace_command_times(krm_queue *queue, krm_trace_kind kind,
                                 const krm_footprint *footprint, uint32_t barrier)
{
    krm_trace_span spans[KRM_MAX_ACCESSES];
    for (uint32_t i = 0; i < footprint->count; i++) {
        const krm_access *access = &footprint->accesses[i];
        bool ranged = access->use & KRM_ACCESS_RANGED;
        uint64_t start = ranged ? access->start : access->allocation->address;
        uint64_t size = ranged ? access->end - start : access->allocation->size;
        spans[i] = (krm_trace_span){start, size, (uint32_t)access->use & (KRM_READ | KRM_WRITE),
                                    (access->use & KRM_ACCESS_EXACT) != 0};
    }
    krm_trace_command *command = &queue->traced;
    command->kind = kind;
    command->replay = krm_traced_replay;
    command->spans = spans;
    command->span_count = footprint->count;
    command->barrier = actions_of(queue->gpu, barrier);
    if (!command->barrier)
        command->cause = KRM_TRACE_NO_CAUSE;
    uint64_t number = report(queue, command);
    command->spans = NULL;

    if (queue->times_taken - queue->times_read == KRM_SLOTS)
        krm_trace_finished_commands(queue);
    times *slot = (times *)queue->times.address + queue->times_taken++ % KRM_SLOTS;
    *slot = (times){.command = number, .horizon = queue->signalled + 1};
    return (uintptr_t)slot;
}

void krm_trace_mark(krm_queue *queue, krm_trace_kind kind, uint64_t value, uint64_t timeline)
{
    krm_trace_command command = {.kind = kind, .value = value};
    if (timeline - queue->gpu->timelines < (uint64_t)KRM_MAX_TIMELINES * KRM_TIMELINE_BYTES)
        command.awaited = queue_at(queue->gpu, timeline);
    else if (kind == KRM_TRACE_AWAIT)
        command.value = 0;
    report(queue, &command);
}

void krm_queue_trace_replay(krm_client *client)
{
    krm_queue *queue = client->queue;
    krm_trace_command command = {.kind = KRM_TRACE_REPLAY,
                                 .queue = queue_at(queue->gpu, (uintptr_t)queue->timeline.value),
                                 .stream = client};
    krm_traced_replay = krm_tracer->command(&command);
}

void krm_trace_packets(krm_trace_format format, const void *start, const void *end)
{
    if (krm_tracer->packets)
        krm_tracer->packets(format, start,
                            (size_t)((const uint32_t *)end - (const uint32_t *)start));
}

uint32_t *krm_emit_begin_time(uint32_t *p, uint64_t slot)
{
    return slot ? krm_pm4_copy(p, slot + KRM_BEGIN_TIME, 0, PM4_DATA_FROM_CLOCK | PM4_DATA_WIDE)
                : p;
}

uint32_t *krm_emit_end_time(uint32_t *p, uint64_t slot)
{
    return slot ? krm_pm4_timestamp(p, slot + KRM_END_TIME) : p;
}

uint64_t krm_times_as_signal(uint64_t slot)
{
    amdhsa_signal *signal = (amdhsa_signal *)slot;
    signal->kind = signal->value = 1; /* AMD_SIGNAL_KIND_USER */
    ((times *)slot)->is_signal = true;
    return slot;
}

void krm_trace_finished_commands(krm_queue *queue)
{
    uint64_t ticks = 0, now_ns = 0;
    for (; queue->times_read < queue->times_taken; queue->times_read++) {
        const times *slot = (const times *)queue->times.address + queue->times_read % KRM_SLOTS;
        if (!krm_timeline_reached(&queue->timeline, slot->horizon))
            return;
        if (!now_ns) {
            uint64_t before_ns = krm_now_ns();
            ticks = krm_gpu_clock(queue->gpu);
            now_ns = before_ns + (krm_now_ns() - before_ns) / 2;
        }
        const amdhsa_signal *signal = (const amdhsa_signal *)slot;
        uint64_t begin = slot->is_signal ? signal->start_time : slot->words[KRM_BEGIN_TIME / 8];
        uint64_t end = slot->is_signal ? signal->end_time : slot->words[KRM_END_TIME / 8];
        double tick_ns = 1e6 / queue->gpu->clock_khz;
        if (ticks && begin && end)
            krm_tracer->ran(slot->command, now_ns - (uint64_t)((double)(ticks - begin) * tick_ns),
                            now_ns - (uint64_t)((double)(ticks - end) * tick_ns));
    }
}
