/* Finds AMD GPUs and asks what they are. Every path needs the render node, so that is the source.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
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

static krm_status identify(krm_gpu *gpu)
{
    /* drm_amdgpu_info_hw_ip up to ip_discovery_version, which Debian 12's header calls padding. */
    struct {
        uint32_t other_fields[7], gc_version;
    } compute = {0};
    struct drm_amdgpu_info request = {
        .return_pointer = (uintptr_t)&compute,
        .return_size = sizeof compute,
        .query = AMDGPU_INFO_HW_IP_INFO,
        .query_hw_ip.type = AMDGPU_HW_IP_COMPUTE,
    };
    union uapi_device_info device;
    struct drm_amdgpu_memory_info memory;
    int error = krm_ioctl(gpu->render_fd, DRM_IOCTL_AMDGPU_INFO, &request);
    if (!error)
        error = krm_query_info(gpu->render_fd, AMDGPU_INFO_DEV_INFO, &device, sizeof device);
    if (!error)
        error = krm_query_info(gpu->render_fd, AMDGPU_INFO_MEMORY, &memory, sizeof memory);
    KRM_TRY(krm_kernel_status(gpu, error, "describe itself"));

    gpu->chip = krm_chip_find(compute.gc_version);
    if (!gpu->chip)
        return krm_fail(
            KRM_ERR_UNSUPPORTED,
            "GPU %s (device 0x%04x) has graphics core %u.%u.%u; Kermes drives " KRM_CHIP_NAMES,
            gpu->pci_address, device.base.device_id, compute.gc_version >> 16,
            compute.gc_version >> 8 & 0xFF, compute.gc_version & 0xFF);
    gpu->shader_engines = device.base.num_shader_engines;
    gpu->offers_user_queues = device.userq_ip_mask & 1u << AMDGPU_HW_IP_COMPUTE;
    gpu->info.chip = gpu->chip->name;
    gpu->info.pci_device_id = device.base.device_id;
    gpu->info.compute_units = device.base.cu_active_number;
    gpu->info.max_shared_bytes = gpu->chip->lds_bytes;
    gpu->info.memory_bytes = memory.vram.usable_heap_size;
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
