/* KFD's queues: kfd_chardev.c, kfd_queue.c and kfd_process_queue_manager.c. */
#include <stdlib.h>

#include "base/util.h"
#include "vgpu/driver/kfd.h"

enum { MIN_RING_BYTES = 1024, EOP_BYTES = 4096 };
enum { WRITE_POINTER, READ_POINTER, RING, EOP, WAVE_SAVE, QUEUE_BUFFERS };

typedef struct kfd_queue {
    kfd_device *device;
    hardware_queue hardware; /* stopped once its device is evicted */
    vgpu_engine engine;
    int sdma_engine, doorbell; /* -1 where it has none */
    uint64_t ring_va, ring_bytes;
    uint64_t held[QUEUE_BUFFERS]; /* the addresses of mappings that may not be unmapped */
} kfd_queue;

void kfd_evict(kfd_device *device)
{
    device->evicted = true;
    TABLE_FOR_EACH (kfd_queue, each, &driver.kfd->queues)
        if (each->device == device)
            hardware_queue_stop(&each->hardware);
}

static void handle_interrupt(void *source, uint64_t id, uint32_t unused)
{
    (void)source, (void)unused;
    kfd_event_interrupt(driver.kfd, (uint32_t)id);
}

/* A fault: event_interrupt_wq_v11 and kfd_set_dbg_ev_from_interrupt. A queue that hangs cannot be
 * preempted, which ends in a reset of the GPU: unmap_queues_cpsch. */
static void handle_stop(void *source, uint64_t va, uint32_t rights)
{
    kfd_device *device = source;
    if (!rights) {
        driver_reset_gpu(device->gpu);
        return;
    }
    vm *space = device->client->vm;
    bool present = vm_lookup(space, va % VM_BYTES);
    vm_note_fault(space, va, rights);
    struct kfd_hsa_memory_exception_data fault = {
        .failure = {.NotPresent = !present,
                    .ReadOnly = present && rights & VGPU_WRITE,
                    .NoExecute = present && rights & VGPU_EXECUTE},
        .va = space->fault.addr,
        .gpu_id = machine_kfd_id(device->gpu),
    };
    kfd_evict(device);
    kfd_signal_memory_fault(driver.kfd, &fault);
}

static void destroy(kfd_queue *queue)
{
    hardware_queue_stop(&queue->hardware);
    for (size_t i = 0; i < QUEUE_BUFFERS; i++) {
        mapping *held =
            queue->held[i] ? vm_lookup(queue->device->client->vm, queue->held[i]) : NULL;
        if (held && held->queue_users)
            held->queue_users--;
    }
    table_remove(&queue->device->doorbell_slots, (uint32_t)queue->doorbell);
    free(queue);
}

/* kfd_queue_buffer_get: the address lies in the first page of a mapping of just this size. */
static bool is_whole_mapping(const kfd_queue *queue, uint64_t va, uint64_t size)
{
    const mapping *found = vm_lookup(queue->device->client->vm, va);
    return found && found->va / GPU_PAGE == va / GPU_PAGE &&
           (size < GPU_PAGE || found->size / GPU_PAGE == size / GPU_PAGE);
}

static bool hold(kfd_queue *queue, size_t which, uint64_t va, uint64_t size)
{
    if (!is_whole_mapping(queue, va, size))
        return false;
    vm_lookup(queue->device->client->vm, va)->queue_users++;
    queue->held[which] = va;
    return true;
}

/* kfd_queue_acquire_buffers. Linux 6.1 checks none of this. */
static bool hold_buffers(kfd_queue *queue, const union uapi_kfd_create_queue *args)
{
    const struct kfd_ioctl_create_queue_args *in = &args->base;
    uint64_t ring_bytes = in->ring_size;
    if (linux_at_least(LINUX_7_0))
        ring_bytes = krm_align_up(
            ring_bytes + (queue->engine == VGPU_AQL ? args->metadata_ring_size : 0), GPU_PAGE);
    if (!hold(queue, WRITE_POINTER, in->write_pointer_address, GPU_PAGE) ||
        !hold(queue, READ_POINTER, in->read_pointer_address, GPU_PAGE) ||
        !hold(queue, RING, in->ring_base_address, ring_bytes))
        return false;
    if (queue->engine == VGPU_SDMA)
        return true;
    if (in->eop_buffer_address &&
        (in->eop_buffer_size < EOP_BYTES ||
         !hold(queue, EOP, in->eop_buffer_address, krm_align_up(in->eop_buffer_size, GPU_PAGE))))
        return false;
    const vgpu_chip *chip = gpu_chip(queue->device->gpu);
    wave_save_sizes sizes = machine_wave_save_sizes(driver_machine(), queue->device->gpu);
    /* At first, a larger buffer was refused too. */
    if (driver_machine()->unpatched &&
        (in->ctx_save_restore_size != sizes.total ||
         (in->eop_buffer_address && in->eop_buffer_size != EOP_BYTES)))
        return false;
    uint64_t total = ((uint64_t)in->ctx_save_restore_size + sizes.debugger) * chip->dies;
    return in->ctl_stack_size == sizes.control_stack && in->ctx_save_restore_size >= sizes.total &&
           hold(queue, WAVE_SAVE, in->ctx_save_restore_address, krm_align_up(total, GPU_PAGE));
}

/* From gfx11 the scheduler firmware reads the write pointer through the GART: init_user_queue. */
static int check_write_pointer(const kfd_device *device, uint64_t va)
{
    if (chip_gc_major(gpu_chip(device->gpu)) < 11)
        return 0;
    const mapping *found = vm_lookup(device->client->vm, va);
    if (!found || !found->buffer || found->buffer->traits.size > GPU_PAGE ||
        (linux_at_least(LINUX_6_12) && found->buffer->traits.gpu != device->gpu))
        return -EINVAL;
    return found->buffer->traits.place == BUFFER_USER ? -EPERM : 0; /* amdgpu_bo_pin */
}

static uint32_t queues_on_engine(const kfd_device *device, uint32_t engine)
{
    uint32_t count = 0;
    TABLE_FOR_EACH (kfd_queue, each, &driver.kfd->queues)
        count += each->device == device && each->sdma_engine == (int)engine;
    return count;
}

/* allocate_sdma_queue */
static int assign_sdma_engine(kfd_queue *queue, const union uapi_kfd_create_queue *args)
{
    const vgpu_chip *chip = gpu_chip(queue->device->gpu);
    uint32_t first = 0, end = chip->sdma_engines + chip->sdma_xgmi_engines;
    if (args->base.queue_type == KFD_IOC_QUEUE_TYPE_SDMA) {
        end = chip->sdma_engines;
    } else if (args->base.queue_type == KFD_IOC_QUEUE_TYPE_SDMA_XGMI) {
        first = chip->sdma_engines;
    } else if (args->sdma_engine_id < end) {
        first = args->sdma_engine_id;
        end = first + 1;
    } else {
        return -EINVAL;
    }
    uint32_t fewest = chip_kfd_sdma_queues(chip);
    for (uint32_t engine = first; engine < end; engine++) {
        uint32_t count = queues_on_engine(queue->device, engine);
        if (count < fewest) {
            fewest = count;
            queue->sdma_engine = (int)engine;
        }
    }
    return queue->sdma_engine < 0 ? -ENOMEM : 0;
}

/* set_queue_properties_from_user. Bits 15:8 of the percentage choose a die, after 6.1. */
static int check_ring(uint32_t percentage, uint32_t priority, __u32 *ring_size)
{
    if ((linux_at_least(LINUX_6_12) ? percentage & 0xff : percentage) > KFD_MAX_QUEUE_PERCENTAGE ||
        priority > KFD_MAX_QUEUE_PRIORITY || *ring_size & (*ring_size - 1))
        return -EINVAL;
    *ring_size = KRM_MAX(*ring_size, (uint32_t)MIN_RING_BYTES);
    return 0;
}

static int not_modelled(const char *message)
{
    vgpu_report(&(vgpu_violation){.kind = "not-modelled", .message = message});
    return -EINVAL;
}

static int start(kfd_queue *queue, const struct kfd_ioctl_create_queue_args *in)
{
    kfd_device *device = queue->device;
    if (!kfd_register_page(device, KFD_DOORBELL_BYTES, &device->doorbells) ||
        (queue->doorbell = table_add(&device->doorbell_slots, queue, 0)) < 0)
        return -ENOMEM;
    if (device->evicted)
        return 0;
    vgpu_queue_config config = {
        .die = gpu_chip(device->gpu)->dies > 1 ? in->queue_percentage >> 8 & 0xff : 0,
        .engine = queue->engine,
        .owner = VGPU_KFD_QUEUE,
        .ring_va = queue->ring_va,
        .ring_bytes = queue->ring_bytes,
        .rptr_va = in->read_pointer_address,
        .wptr_va = in->write_pointer_address,
        .eop_va = in->eop_buffer_address,
        .doorbell = (_Atomic uint64_t *)device->doorbells->block.host + queue->doorbell,
    };
    if (config.die >= gpu_chip(device->gpu)->dies)
        return not_modelled("CREATE_QUEUE names a die that the GPU does not have; check bits 15:8 "
                            "of queue_percentage.");
    /* The source is the device: an interrupt outlives the queue that raised it. */
    queue->hardware = (hardware_queue){
        .source = device, .on_interrupt = handle_interrupt, .on_stop = handle_stop};
    int error = hardware_queue_start(&queue->hardware, device->client->vm, config);
    if (!error && !(in->queue_percentage & 0xff))
        vgpu_queue_pause(queue->hardware.engine, true);
    return error;
}

int kfd_create_queue(kfd_process *process, union uapi_kfd_create_queue *args)
{
    struct kfd_ioctl_create_queue_args *in = &args->base;
    uint32_t type = in->queue_type,
             metadata = linux_at_least(LINUX_7_0) ? args->metadata_ring_size : 0;
    if (check_ring(in->queue_percentage, in->queue_priority, &in->ring_size) ||
        metadata & (metadata - 1))
        return -EINVAL;
    if (type > UAPI_KFD_QUEUE_TYPE_SDMA_BY_ENGINE - !linux_at_least(LINUX_6_12))
        return -ENOTSUPP;
    kfd_device *device;
    int result = kfd_bind_device(process, in->gpu_id, &device);
    if (result)
        return result == -ENODEV ? -ESRCH : result;
    kfd_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return -ENOMEM;
    *queue = (kfd_queue){
        .device = device,
        .engine = type == KFD_IOC_QUEUE_TYPE_COMPUTE       ? VGPU_PM4
                  : type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL ? VGPU_AQL
                                                           : VGPU_SDMA,
        .sdma_engine = -1,
        .doorbell = -1,
        .ring_va = in->ring_base_address,
        .ring_bytes = in->ring_size,
    };
    if (linux_at_least(LINUX_6_12) && !hold_buffers(queue, args))
        result = -EINVAL;
    else if (device->doorbell_slots.count >= (gpu_chip(device->gpu)->dies > 1 ? 255 : 127))
        result = -ENOSPC;
    result = result ? result : check_write_pointer(device, in->write_pointer_address);
    if (!result && queue->engine == VGPU_SDMA)
        result = assign_sdma_engine(queue, args);
    result = result ? result : start(queue, in);
    int id = result ? -1 : table_add(&process->queues, queue, 0);
    if (id < 0) {
        destroy(queue);
        return result ? result : -ENOMEM;
    }
    in->queue_id = (uint32_t)id;
    in->doorbell_offset =
        buffer_mmap_offset(device->doorbells) + (uint64_t)queue->doorbell * sizeof(uint64_t);
    return 0;
}

int kfd_destroy_queue(kfd_process *process, struct kfd_ioctl_destroy_queue_args *args)
{
    kfd_queue *queue = table_remove(&process->queues, args->queue_id);
    if (!queue)
        return -EINVAL;
    destroy(queue);
    return 0;
}

/* pqm_update_queue_properties. A queue runs while it has a ring and a share of the GPU. */
int kfd_update_queue(kfd_process *process, struct kfd_ioctl_update_queue_args *args)
{
    if (check_ring(args->queue_percentage, args->queue_priority, &args->ring_size))
        return -EINVAL;
    kfd_queue *queue = table_get(&process->queues, args->queue_id);
    uint64_t ring_va = args->ring_base_address;
    if (!queue || (ring_va && linux_at_least(LINUX_6_12) &&
                   !is_whole_mapping(queue, ring_va, args->ring_size)))
        return -EFAULT;
    if (ring_va && (ring_va != queue->ring_va || args->ring_size != queue->ring_bytes))
        return not_modelled("UPDATE_QUEUE gave a queue another ring, which the virtual GPU cannot "
                            "do; destroy the queue and create a new one.");
    if (queue->hardware.engine)
        vgpu_queue_pause(queue->hardware.engine, !ring_va || !(args->queue_percentage & 0xff));
    return 0;
}

/* Results do not depend on which CUs run a wave, so the mask is only checked. */
int kfd_set_cu_mask(kfd_process *process, struct kfd_ioctl_set_cu_mask_args *args)
{
    uint32_t mask[1024 / 32];
    if (!args->num_cu_mask || args->num_cu_mask % 32)
        return -EINVAL;
    if (copy_from_user(mask, args->cu_mask_ptr, KRM_MIN(args->num_cu_mask / 8, sizeof mask)))
        return -EFAULT;
    return table_get(&process->queues, args->queue_id) ? 0 : -EFAULT;
}

/* The topology offers no global wave sync. */
int kfd_alloc_queue_gws(kfd_process *process, struct kfd_ioctl_alloc_queue_gws_args *args)
{
    return table_get(&process->queues, args->queue_id) ? -ENODEV : -EINVAL;
}
