/* Finds AMD GPUs and asks what they are. Every path needs the render node, so that is the source.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xf86drm.h>

#include "base/util.h"
#include "kmd-iface/path.h"

#define AMD_VENDOR_ID 0x1002

typedef struct node {
    char pci_address[sizeof((krm_gpu *)0)->pci_address];
    char file[64];
} node;

static int by_pci_address(const void *a, const void *b)
{
    return strcmp(((const node *)a)->pci_address, ((const node *)b)->pci_address);
}

static krm_status list_nodes(node nodes[KRM_MAX_GPUS], int *count)
{
    drmDevicePtr devices[KRM_MAX_GPUS];
    int listed = drmGetDevices2(0, devices, KRM_MAX_GPUS);
    listed = KRM_MIN(listed, KRM_MAX_GPUS);
    *count = 0;
    for (int i = 0; i < listed; i++) {
        const drmDevice *device = devices[i];
        if (device->bustype != DRM_BUS_PCI || device->deviceinfo.pci->vendor_id != AMD_VENDOR_ID ||
            !(device->available_nodes & 1 << DRM_NODE_RENDER))
            continue;
        const drmPciBusInfo *bus = device->businfo.pci;
        node *found = &nodes[(*count)++];
        snprintf(found->pci_address, sizeof found->pci_address, "%04x:%02x:%02x.%x", bus->domain,
                 bus->bus, bus->dev, bus->func);
        snprintf(found->file, sizeof found->file, "%s", device->nodes[DRM_NODE_RENDER]);
    }
    if (listed > 0)
        drmFreeDevices(devices, listed);
    if (!*count)
        return krm_fail(KRM_ERR_NO_DEVICE,
                        "there is no AMD GPU under /dev/dri; load the amdgpu driver, give the "
                        "container /dev/dri, or run on the virtual GPU with `krm sim -- PROGRAM`");
    qsort(nodes, (size_t)*count, sizeof *nodes, by_pci_address);
    return KRM_OK;
}

krm_status krm_gpu_count(int *out)
{
    node nodes[KRM_MAX_GPUS];
    return list_nodes(nodes, out);
}

static krm_status open_node(const node *found, krm_gpu *gpu)
{
    memcpy(gpu->pci_address, found->pci_address, sizeof gpu->pci_address);
    gpu->info.pci_address = gpu->pci_address;
    struct stat status;
    gpu->render_fd = open(found->file, O_RDWR | O_CLOEXEC);
    if (gpu->render_fd < 0 || fstat(gpu->render_fd, &status))
        return krm_fail(KRM_ERR_NO_DEVICE,
                        "could not open %s: %s; join the group that owns it (usually `render`), "
                        "or give it to the container",
                        found->file, strerror(errno));
    gpu->render_minor = minor(status.st_rdev);

    /* The older radeon driver has the same vendor, and other meanings for the same ioctls. */
    char driver[16] = "";
    struct drm_version version = {.name = driver, .name_len = sizeof driver - 1};
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(gpu->render_fd, DRM_IOCTL_VERSION, &version),
                              "name its driver"));
    if (strcmp(driver, "amdgpu") != 0)
        return krm_fail(KRM_ERR_UNSUPPORTED, "GPU %s runs on the %s driver; Kermes needs amdgpu",
                        gpu->pci_address, driver);
    return KRM_OK;
}

static krm_status refuse_chip(const krm_gpu *gpu, uint32_t gc_version, uint32_t device_id)
{
    const char *name = krm_other_chip_name(gc_version);
    return krm_fail(
        KRM_ERR_UNSUPPORTED,
        "GPU %s is %s (device 0x%04x, graphics core %u.%u.%u); Kermes drives " KRM_CHIP_NAMES,
        gpu->pci_address, name ? name : "an unknown chip", device_id, gc_version >> 16,
        gc_version >> 8 & 0xFF, gc_version & 0xFF);
}

static void size_memory(krm_gpu *gpu, const struct drm_amdgpu_memory_info *memory)
{
    krm_device_info *info = &gpu->info;
    info->memory_bytes = info->vram_bytes = memory->vram.usable_heap_size;
    info->system_bytes = memory->gtt.usable_heap_size;
    if (!gpu->integrated)
        return;
    /* GTT is a limit, which may be set above the machine's memory. */
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    /* KFD may serve even VRAM from GTT (Linux apu_prefer_gtt), so the two are not added. */
    info->memory_bytes = KRM_MAX(info->vram_bytes, KRM_MIN(info->system_bytes, physical));
}

/* Linux 6.16 and 6.17 never flush a user queue's TLB after an unmap (amdgpu_vm_tlb_flush), so a
 * reused address would reach the old pages. The DRM version is the same in 6.18, which mends that;
 * what shows it is that GEM takes this flag. */
static bool flushes_user_queue_tlbs(const krm_gpu *gpu)
{
    union drm_amdgpu_gem_create probe = {.in = {.bo_size = KRM_PAGE_BYTES,
                                                .domains = AMDGPU_GEM_DOMAIN_GTT,
                                                .domain_flags = UAPI_GEM_CREATE_UNCACHED}};
    int error = krm_ioctl(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_CREATE, &probe);
    if (!error)
        krm_ioctl(gpu->render_fd, DRM_IOCTL_GEM_CLOSE,
                  &(struct drm_gem_close){.handle = probe.out.handle});
    return error != EINVAL;
}

static krm_status describe(const krm_gpu *gpu, int error, union uapi_device_info *device,
                           struct drm_amdgpu_memory_info *memory)
{
    if (!error)
        error = krm_query_info(gpu->render_fd, AMDGPU_INFO_DEV_INFO, device, sizeof *device);
    if (!error)
        error = krm_query_info(gpu->render_fd, AMDGPU_INFO_MEMORY, memory, sizeof *memory);
    return krm_kernel_status(gpu, error, "describe itself");
}

krm_status krm_gpu_hardware(const krm_gpu *gpu, krm_hardware *out)
{
    union uapi_device_info device;
    struct drm_amdgpu_memory_info memory;
    KRM_TRY(describe(gpu, 0, &device, &memory));
    uint64_t total = gpu->info.memory_bytes;
    uint64_t used = total == gpu->info.vram_bytes ? memory.vram.heap_usage : memory.gtt.heap_usage;
    *out = (krm_hardware){
        .free_bytes = total - KRM_MIN(used, total),
        .engine_khz = (uint32_t)device.base.max_engine_clock,
        .memory_khz = (uint32_t)device.base.max_memory_clock,
        .timestamp_khz = gpu->clock_khz,
        .memory_bus_bits = device.base.vram_bit_width,
        .l2_bytes = device.gl2c_cache_size << 10,
        .wave_size = gpu->chip->has_wave32 ? 32 : 64,
        .waves_per_cu = gpu->chip->simds_per_cu * gpu->chip->waves_per_simd,
        .vgpr_bytes_per_cu = gpu->chip->vgpr_bytes_per_cu,
        .integrated = gpu->integrated,
    };
    return KRM_OK;
}

static krm_status identify(krm_gpu *gpu)
{
    struct uapi_hw_ip_info compute;
    union uapi_device_info device;
    struct drm_amdgpu_memory_info memory;
    int error = krm_query_engine(gpu->render_fd, AMDGPU_HW_IP_COMPUTE, &compute);
    KRM_TRY(describe(gpu, error, &device, &memory));

    gpu->chip = krm_chip_find(compute.ip_discovery_version);
    if (!gpu->chip)
        return refuse_chip(gpu, compute.ip_discovery_version, device.base.device_id);
    gpu->shader_engines = device.base.num_shader_engines;
    gpu->max_cus_per_die =
        gpu->shader_engines * device.base.num_shader_arrays_per_engine * device.base.num_cu_per_sh;
    gpu->clock_khz = device.base.gpu_counter_freq;
    if (device.userq_ip_mask && flushes_user_queue_tlbs(gpu))
        gpu->user_queue_engines = device.userq_ip_mask;
    gpu->integrated = device.base.ids_flags & AMDGPU_IDS_FLAGS_FUSION;
    gpu->info.chip = gpu->chip->name;
    gpu->info.pci_device_id = device.base.device_id;
    gpu->info.compute_units = device.base.cu_active_number;
    gpu->info.max_shared_bytes = gpu->chip->lds_bytes;
    size_memory(gpu, &memory);
    return KRM_OK;
}

krm_status krm_gpu_discover(int index, krm_gpu *gpu)
{
    node nodes[KRM_MAX_GPUS];
    int count;
    KRM_TRY(list_nodes(nodes, &count));
    if (index < 0 || index >= count)
        return krm_fail(KRM_ERR_NO_DEVICE, "there is no GPU %d; choose one from 0 to %d", index,
                        count - 1);
    KRM_TRY(open_node(&nodes[index], gpu));
    return identify(gpu);
}
