/* The process-wide calls of kfd_chardev.c. */
#include "vgpu/driver/kfd.h"

#include <stdlib.h>

#include "base/util.h"
#include "vgpu/driver/files.h"

int kfd_open(dev_t device, int flags)
{
    if (!driver.kfd) {
        if (!(driver.kfd = calloc(1, sizeof *driver.kfd)))
            return -ENOMEM;
        for (uint32_t gpu = 0; gpu < VGPU_MAX_GPUS; gpu++)
            driver.kfd->devices[gpu].gpu = gpu;
    }
    return file_open_device(FILE_KFD, device, flags, driver.kfd, NULL);
}

/* kfd_doorbell_mmap, kfd_mmio_mmap and kfd_event_mmap */
int kfd_check_mmap(kfd_process *process, const buffer *mapped, uint64_t size)
{
    const kfd_device *device = &process->devices[mapped->traits.gpu];
    if (mapped == device->doorbells || mapped == device->hdp_page)
        return size == mapped->traits.size ? 0 : -EINVAL;
    if (mapped != process->event_page || size > KFD_SIGNAL_EVENTS * sizeof(uint64_t))
        return -EINVAL;
    process->event_slots = (uint32_t)(size / sizeof(uint64_t));
    return 0;
}

kfd_device *kfd_find_device(kfd_process *process, uint32_t gpu_id)
{
    for (uint32_t gpu = 0; gpu < driver_machine()->gpu_count; gpu++)
        if (machine_kfd_id(gpu) == gpu_id)
            return &process->devices[gpu];
    return NULL;
}

int kfd_bind_device(kfd_process *process, uint32_t gpu_id, kfd_device **out)
{
    *out = kfd_find_device(process, gpu_id);
    return !*out ? -EINVAL : !(*out)->client ? -ENODEV : 0;
}

/* Several calls turn the -ENODEV of an unbound device into this. */
static int bind_or_esrch(kfd_process *process, uint32_t gpu_id)
{
    kfd_device *device;
    int error = kfd_bind_device(process, gpu_id, &device);
    return error == -ENODEV ? -ESRCH : error;
}

buffer *kfd_register_page(const kfd_device *device, uint64_t size, buffer **slot)
{
    buffer_traits traits = {.gpu = device->gpu,
                            .place = BUFFER_REGISTERS,
                            .size = size,
                            .flags = UAPI_GEM_CREATE_UNCACHED,
                            .host_visible = true};
    return *slot || buffer_create_uncharged(&traits, slot) == 0 ? *slot : NULL;
}

void kfd_gpu_was_reset(uint32_t gpu)
{
    if (!driver.kfd)
        return;
    kfd_evict(&driver.kfd->devices[gpu]);
    kfd_signal_reset(driver.kfd, gpu);
}

int kfd_get_version(kfd_process *process, struct kfd_ioctl_get_version_args *args)
{
    (void)process;
    args->major_version = 1;
    args->minor_version = linux_at_least(LINUX_7_0) ? 22 : linux_at_least(LINUX_6_12) ? 17 : 11;
    return 0;
}

/* kfd_init_apertures_v9 */
static struct kfd_process_device_apertures apertures_of(uint32_t gpu)
{
    return (struct kfd_process_device_apertures){
        .lds_base = LDS_APERTURE,
        .lds_limit = LDS_APERTURE | UINT32_MAX,
        .scratch_base = PRIVATE_APERTURE,
        .scratch_limit = PRIVATE_APERTURE | UINT32_MAX,
        .gpuvm_base = linux_at_least(LINUX_6_12) ? vm_lowest_address() : KRM_KIB(16),
        .gpuvm_limit = VM_HOLE_START - 1,
        .gpu_id = machine_kfd_id(gpu),
    };
}

int kfd_get_apertures(kfd_process *process, struct kfd_ioctl_get_process_apertures_new_args *args)
{
    (void)process;
    uint32_t gpus = driver_machine()->gpu_count, wanted = args->num_of_nodes;
    if (wanted > gpus + 1 && linux_at_least(LINUX_7_0))
        return -EINVAL;
    args->num_of_nodes = wanted ? KRM_MIN(wanted, gpus) : gpus;
    struct kfd_process_device_apertures all[VGPU_MAX_GPUS];
    for (uint32_t gpu = 0; gpu < VGPU_MAX_GPUS; gpu++)
        all[gpu] = apertures_of(gpu);
    return copy_to_user(args->kfd_process_device_apertures_ptr, all,
                        KRM_MIN(wanted, gpus) * sizeof *all);
}

int kfd_get_apertures_old(kfd_process *process, struct kfd_ioctl_get_process_apertures_args *args)
{
    (void)process;
    args->num_of_nodes = KRM_MIN(driver_machine()->gpu_count, (uint32_t)NUM_OF_SUPPORTED_GPUS);
    for (uint32_t gpu = 0; gpu < args->num_of_nodes; gpu++)
        args->process_apertures[gpu] = apertures_of(gpu);
    return 0;
}

int kfd_acquire_vm(kfd_process *process, struct kfd_ioctl_acquire_vm_args *args)
{
    kfd_device *device = kfd_find_device(process, args->gpu_id);
    drm_file *client = file_object((int)args->drm_fd, FILE_DRM);
    if (device && device->client && client)
        return device->client == client ? 0 : -EBUSY;
    if (!device || !client || client->vm->gpu != device->gpu)
        return -EINVAL;
    device->client = drm_file_retain(client);
    client->vm->for_kfd = true;
    return 0;
}

int kfd_runtime_enable(kfd_process *process, struct uapi_kfd_runtime_enable *args)
{
    bool enable = args->mode_mask & UAPI_KFD_RUNTIME_MODE_ENABLE;
    if (enable && process->runtime_enabled)
        return -EBUSY;
    if (enable && process->queues.count)
        return -EEXIST;
    process->runtime_enabled = enable;
    return 0;
}

int kfd_set_memory_policy(kfd_process *process, struct kfd_ioctl_set_memory_policy_args *args)
{
    if (args->default_policy > KFD_IOC_CACHE_POLICY_NONCOHERENT ||
        args->alternate_policy > KFD_IOC_CACHE_POLICY_NONCOHERENT)
        return -EINVAL;
    return bind_or_esrch(process, args->gpu_id);
}

int kfd_get_clock_counters(kfd_process *process, struct kfd_ioctl_get_clock_counters_args *args)
{
    args->gpu_clock_counter = kfd_find_device(process, args->gpu_id) ? driver_gpu_clock() : 0;
    args->cpu_clock_counter = driver_read_clock(CLOCK_MONOTONIC_RAW);
    args->system_clock_counter = driver_read_clock(CLOCK_BOOTTIME);
    args->system_clock_freq = 1000000000;
    return 0;
}

/* Only chips before gfx9 use this address. */
int kfd_set_scratch_va(kfd_process *process, struct kfd_ioctl_set_scratch_backing_va_args *args)
{
    kfd_device *device;
    return kfd_bind_device(process, args->gpu_id, &device);
}

int kfd_get_tile_config(kfd_process *process, struct kfd_ioctl_get_tile_config_args *args)
{
    const kfd_device *device = kfd_find_device(process, args->gpu_id);
    if (!device)
        return -EINVAL;
    /* The tables are zero from gfx9 on. */
    static const uint32_t modes[32];
    args->gb_addr_config = gpu_chip(device->gpu)->address_config;
    args->num_banks = args->num_ranks = 0;
    args->num_tile_configs = KRM_MIN(args->num_tile_configs, 32u);
    args->num_macro_tile_configs = KRM_MIN(args->num_macro_tile_configs, 16u);
    if (copy_to_user(args->tile_config_ptr, modes, args->num_tile_configs * sizeof *modes))
        return -EFAULT;
    return copy_to_user(args->macro_tile_config_ptr, modes,
                        args->num_macro_tile_configs * sizeof *modes);
}

/* A trap is reported as a violation, so the handler never runs. */
int kfd_set_trap_handler(kfd_process *process, struct kfd_ioctl_set_trap_handler_args *args)
{
    return bind_or_esrch(process, args->gpu_id);
}

/* As in a kernel built without CONFIG_HSA_AMD_SVM. */
int kfd_without_svm(kfd_process *process, void *args)
{
    (void)process, (void)args;
    return -EPERM;
}
