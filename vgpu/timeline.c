#include "vgpu/timeline.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "base/host.h"
#include "base/trace_log.h"

static bool enabled;

static _Thread_local struct {
    const vgpu_queue_config *config;
    krm_trace_queue id;
    krm_log_command *last, *barrier;
    krm_log_ref last_ref;
    bool running;
    uint64_t packet_va, position; /* of `last`, if that is a transfer */
} queue;

static void open_log(void)
{
    enabled = krm_log_open(KRM_LOG_SIM_VARIABLE) != NULL;
}

void vgpu_timeline_adopt_thread(const vgpu_queue_config *config)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint16_t queues;
    pthread_once(&once, open_log);
    queue.config = config;
    queue.id = (krm_trace_queue){(uint16_t)config->gpu, queues++};
}

static void start(krm_trace_command *command)
{
    command->queue = queue.id;
    command->copy_engine = queue.config->engine == VGPU_SDMA;
    queue.last = krm_log_add_command(KRM_LOG_SIM, command, 0, &queue.last_ref);
    queue.running = queue.last != NULL;
    if (queue.last)
        queue.last->begin_ns = queue.last->submitted_ns;
}

void vgpu_timeline_dispatch(const vgpu_dispatch *dispatch, bool barrier)
{
    if (!enabled)
        return;
    vgpu_code_location code;
    vgpu_shader_name(queue.config->memory, dispatch->entry, &code);
    if (!*code.kernel)
        snprintf(code.kernel, sizeof code.kernel, "kernel at 0x%" PRIx64, dispatch->entry);
    const uint32_t *groups = dispatch->groups, *block = dispatch->block;
    start(&(krm_trace_command){.kind = KRM_TRACE_LAUNCH,
                               .name = code.kernel,
                               .grid = {groups[0], groups[1], groups[2]},
                               .block = {block[0], block[1], block[2]},
                               .barrier = barrier ? KRM_TRACE_WAITS : 0});
    queue.packet_va = 0;
    if (barrier)
        queue.barrier = queue.last;
}

void vgpu_timeline_transfer(uint64_t packet_va, uint64_t position, bool fill, uint64_t bytes)
{
    if (!enabled)
        return;
    if (packet_va != queue.packet_va || position != queue.position)
        start(&(krm_trace_command){.kind = fill ? KRM_TRACE_FILL : KRM_TRACE_COPY});
    queue.packet_va = packet_va;
    queue.position = position;
    queue.running = queue.last != NULL;
    if (queue.running)
        queue.last->bytes += bytes;
}

void vgpu_timeline_finish(void)
{
    if (!enabled || !queue.running)
        return;
    queue.last->end_ns = krm_now_ns();
    queue.running = false;
}

void vgpu_timeline_tick(uint64_t tick)
{
    if (enabled && queue.running)
        queue.last->what.value = tick;
}

void vgpu_timeline_verdict(bool needless, uint64_t earlier_tick)
{
    if (!enabled || !queue.barrier)
        return;
    queue.barrier->needless = needless;
    queue.barrier->earlier = earlier_tick;
    queue.barrier->what.cause = needless ? KRM_TRACE_NO_CAUSE : KRM_TRACE_BOOKKEEPING;
    queue.barrier->later = earlier_tick && queue.running ? queue.last_ref : 0;
}

void vgpu_timeline_conflict(uint64_t earlier_tick, bool earlier_writes, bool writes, uint64_t bytes)
{
    krm_log_command *barrier = enabled && queue.running ? queue.barrier : NULL;
    if (!barrier || barrier->earlier != earlier_tick || barrier->later != queue.last_ref)
        return;
    krm_trace_cause cause = !writes          ? KRM_TRACE_READ_AFTER_WRITE
                            : earlier_writes ? KRM_TRACE_WRITE_AFTER_WRITE
                                             : KRM_TRACE_WRITE_AFTER_READ;
    /* An update in place is all three, and the first says most. */
    if (cause < barrier->what.cause) {
        barrier->what.cause = cause;
        barrier->bytes = 0;
    }
    if (cause == barrier->what.cause)
        barrier->bytes += bytes;
}
