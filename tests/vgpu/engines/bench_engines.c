/* What the engines and the checker cost the host, apart from the shader cores. */
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/vgpu/engines/packets.h"
#include "vgpu/checker/clock.h"

#define BATCH 1000
#define RING_BYTES (1 << 20)

/* Dependent launches, in nanoseconds each. */
static double launches(rig_queue *queue, uint64_t kernel, int count)
{
    uint64_t total = 0;
    for (int done = 0; done < count; done += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            if (queue->config.engine == VGPU_AQL) {
                aql_launch(queue, IN_ORDER, kernel, 0);
            } else {
                pm4_barrier(queue);
                pm4_launch(queue, kernel);
            }
        }
        signal_host(queue);
        uint64_t start = vgpu_now_ns();
        rig_ring(queue);
        while (rig_u64(SIGNAL_VALUE(queue->fence)) != queue->fence_value)
            sched_yield();
        total += vgpu_now_ns() - start;
    }
    return (double)total / count;
}

static void time_engine(vgpu_engine engine, bool null)
{
    rig_open(vgpu_chip_find("gfx1100"));
    rig_options options = {.null = null, .ring_bytes = RING_BYTES};
    rig_queue *queue = engine == VGPU_PM4 ? pm4_queue(options) : rig_queue_with(engine, options);
    uint64_t data = rig_map(VRAM, 4096), kernel = KERNEL(READS(data, 256), WRITES(data, 256));
    double first = launches(queue, kernel, 100000);
    launches(queue, kernel, 800000);
    printf("%s, %s: %.0f ns a launch in the first tenth of a million, %.0f in the last\n",
           engine == VGPU_PM4 ? "PM4" : "AQL", null ? "null" : "checked", first,
           launches(queue, kernel, 100000));
}

static void time_idle(void)
{
    rig_open(vgpu_chip_find("gfx1100"));
    for (int i = 0; i < 16; i++)
        finish(rig_queue_of(VGPU_PM4));
    usleep(200000);
    uint64_t start = vgpu_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    sleep(2);
    printf("16 idle queues: %.2f%% of a core\n",
           (double)(vgpu_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start) / 2e7);
}

int main(void)
{
    puts("Measured:");
    time_engine(VGPU_PM4, true);
    time_engine(VGPU_AQL, true);
    time_engine(VGPU_PM4, false);
    time_engine(VGPU_AQL, false);
    time_idle();
    rig_close();
    return rig.finding_count != 0;
}
