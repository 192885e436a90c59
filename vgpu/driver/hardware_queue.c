#include "vgpu/driver/hardware_queue.h"

static void raise_interrupt(void *context, uint32_t id)
{
    const hardware_queue *queue = context;
    if (queue->on_interrupt)
        interrupt_raise(queue->on_interrupt, queue->source, id, 0);
}

static void raise_fence(void *context, uint64_t value)
{
    const hardware_queue *queue = context;
    if (queue->fence_value)
        *queue->fence_value = value;
    if (queue->on_fence)
        interrupt_raise(queue->on_fence, queue->source, value, 0);
}

static void raise_page_fault(void *context, uint64_t va, uint32_t rights)
{
    const hardware_queue *queue = context;
    interrupt_raise(queue->on_stop, queue->source, va, rights);
}

static void raise_hang(void *context)
{
    raise_page_fault(context, 0, 0);
}

/* Only KFD stops a queue for a fault. Otherwise the access goes to a dummy page, and the kernel
 * takes note (gfxhub_v3_0_set_fault_enable_default, gmc_v11_0_process_interrupt). */
static void note_shader_fault(void *context, uint64_t va, uint32_t rights)
{
    vm_note_fault(((hardware_queue *)context)->vm, va, rights);
}

int hardware_queue_start(hardware_queue *queue, vm *space, vgpu_queue_config config)
{
    static const vgpu_queue_events kfd_events = {raise_interrupt, raise_fence, raise_page_fault,
                                                 raise_hang, NULL},
                                   drm_events = {raise_interrupt, raise_fence, raise_page_fault,
                                                 raise_hang, note_shader_fault};
    /* KFD: kfd_init_apertures_v9. DRM: gmc_v11_0_early_init and its siblings. */
    bool kfd = config.owner == VGPU_KFD_QUEUE;
    config.lds_aperture = kfd ? LDS_APERTURE : 0x2000000000000000;
    config.private_aperture = kfd ? PRIVATE_APERTURE : 0x1000000000000000;
    config.chip = gpu_chip(space->gpu);
    config.gpu = space->gpu;
    config.run_timed = vgpu_run_get()->timing_mode ? vgpu_timing_run : NULL;
    if (vgpu_run_get()->modelled_timestamps)
        config.modelled_ps = &vgpu_run_get()->modelled_ps[space->gpu];
    config.plants = driver_machine()->plants;
    config.memory = &space->memory;
    config.null = driver_machine()->null;
    config.check = driver_machine()->check;
    config.events = kfd ? &kfd_events : &drm_events;
    queue->vm = space;
    config.context = queue;
    return interrupts_start() == 0 && (queue->engine = vgpu_queue_create(&config)) ? 0 : -ENOMEM;
}

void hardware_queue_stop(hardware_queue *queue)
{
    if (queue->engine)
        vgpu_queue_destroy(queue->engine);
    queue->engine = NULL;
}
