/* The rungs that can take a GPU down, and with it a display. */
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "tools/selftest/rung.h"

enum { WAVES_EACH = 8 };

/* Each dispatch that has a wave on the chip adds its registers to the stack, when that is saved. */
void climb_control_stack(void)
{
    krm_occupancy fits;
    must(krm_kernel_occupancy(kernel_named("gate"), 64, 0, &fits));
    uint32_t count = fits.blocks / WAVES_EACH * WAVES_EACH;
    uint32_t *open = pinned(sizeof *open), *out = on_device(4 * count),
             *wanted = ordinary(4 * count);
    for (uint32_t *part = out; part < out + count; part += WAVES_EACH) {
        krm_span span = {part, 4 * WAVES_EACH, KRM_WRITE};
        krm_launch_desc desc = {sizeof desc,
                                kernel_named("gate"),
                                {WAVES_EACH, 1, 1},
                                {64, 1, 1},
                                .args = (void *[]){&open, &part, &(uint64_t){UINT64_MAX}},
                                .spans = &span,
                                .span_count = 1,
                                .unwatched = 1};
        must(krm_launch_ex(stream, &desc, NULL));
    }
    krm_sleep_ns(KRM_MILLISECONDS(10));
    preempt_queues();
    __atomic_store_n(open, 1, __ATOMIC_RELEASE);
    for (uint32_t i = 0; i < count; i++)
        wanted[i] = i % WAVES_EACH + 1;
    expect_words("waves that were saved and restored", out, wanted, count);
    free(wanted);
}

void climb_fault(void)
{
    void *nothing;
    krm_malloc_options reserve = {sizeof reserve, .reserve = 1};
    must(krm_malloc_ex(device, KRM_GRANULE, &reserve, &nothing));
    LAUNCH(stream, "count_down", 1, 1, 0, nothing);
    krm_status status = krm_stream_sync(stream);
    if (!status)
        rung_fail("a write to an unmapped address was not reported");
    if (status != KRM_ERR_FAULT)
        must(status);
}

void climb_hang(void)
{
    LAUNCH(stream, "gate", 1, 64, 0, pinned(4), on_device(4), UINT64_MAX);
    krm_status status = krm_stream_wait(stream, KRM_MILLISECONDS(100));
    if (!status)
        rung_fail("a kernel that never ends was taken to have ended");
    if (status != KRM_ERR_TIMEOUT)
        must(status);
}
