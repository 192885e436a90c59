/* Each AMD GPU on the PCI bus, whether or not a driver has taken it. The names of the files are
 * from Linux's pci-sysfs.c, amdgpu_ucode.c, amdgpu_vram_mgr.c, amdgpu_gfx.c and kfd_topology.c. */
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/doctor/doctor.h"

static bool check_driver(doctor *doc, const char *address, const char *driver)
{
    if (!strcmp(driver, "amdgpu"))
        return true;
    if (*driver)
        add_finding(doc, PROBLEM, "other-driver",
                    !strcmp(driver, "radeon") ? "Kermes does not drive a card of that age."
                                              : "It is set aside for a virtual machine. Run Kermes "
                                                "in that, or bind the card to amdgpu.",
                    "GPU %s has the driver %s, not amdgpu.", address, driver);
    else if (access(AMDGPU_MODULE, F_OK))
        add_finding(doc, PROBLEM, "no-driver",
                    "On the host, run `sudo modprobe amdgpu`, and remove any nomodeset or "
                    "blacklist that kept it out.",
                    "GPU %s has no driver, since amdgpu is not loaded.", address);
    else
        add_finding(doc, PROBLEM, "failed-probe",
                    "See `sudo dmesg | grep -i amdgpu`. Usually its firmware is not installed, or "
                    "the kernel is older than the card.",
                    "amdgpu is loaded, and has not taken GPU %s.", address);
    return false;
}

static json_t *list_firmware(const char *device)
{
    json_t *firmware = json_object();
    glob_t files = sysfs_list(device, "fw_version/*_fw_version");
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *name = basename(files.gl_pathv[i]);
        uint64_t version = sysfs_number("", files.gl_pathv[i]);
        if (version)
            json_object_setn_new(firmware, name, strlen(name) - strlen("_fw_version"),
                                 json_integer((json_int_t)version));
    }
    globfree(&files);
    return firmware;
}

/* A Radeon sits behind a switch of its own, so the slot's link is that of a bridge above it. */
static void examine_link(doctor *doc, json_t *gpu, const char *device)
{
    uint64_t most = sysfs_number(device, "max_link_width"), narrowest = most;
    char port[PATH_MAX];
    for (snprintf(port, sizeof port, "%s", device); strlen(port) < sizeof port - 4;
         memcpy(port + strlen(port), "/..", 4)) {
        uint64_t width = sysfs_number(port, "current_link_width");
        if (!width)
            break;
        narrowest = KRM_MIN(narrowest, width);
    }
    if (!most || most > 32) /* the width of what has no link is 255 */
        return;
    json_object_set_new(gpu, "pcie",
                        json_pack("{si si ss}", "lanes", (int)narrowest, "max_lanes", (int)most,
                                  "max_speed", sysfs_line(device, "max_link_speed").text));
    if (narrowest * 4 <= most)
        add_finding(doc, NOTE, "narrow-link",
                    "An idle card may drop lanes. If it stays so while it works, and copies "
                    "matter, move it to a wider slot.",
                    "GPU %s has %d of its %d PCIe lanes now.", basename(device), (int)narrowest,
                    (int)most);
}

static void examine_bar(doctor *doc, json_t *gpu, const char *device)
{
    uint64_t vram = sysfs_number(device, "mem_info_vram_total");
    uint64_t visible = sysfs_number(device, "mem_info_vis_vram_total");
    json_object_update_new(gpu, json_pack("{sI sI sI}", "vram_bytes", (json_int_t)vram, "bar_bytes",
                                          (json_int_t)visible, "gtt_bytes",
                                          (json_int_t)sysfs_number(device, "mem_info_gtt_total")));
    if (visible < vram)
        add_finding(doc, NOTE, "small-bar",
                    "That matters only to peers. For them, turn on Above 4G Decoding and Resizable "
                    "BAR in the firmware's setup.",
                    "GPU %s shows only %ju MiB of its VRAM through its BAR.", basename(device),
                    (uintmax_t)visible >> 20);
}

/* Only KFD publishes this, on its link to the CPU (kfd_set_iolink_no_atomics). */
static void examine_atomics(doctor *doc, json_t *gpu, const char *address)
{
    const uint64_t no_atomics = 1 << 2 | 1 << 3; /* of 32 and of 64 bits */
    sysfs_path node = sysfs_kfd_node(address);
    bool lacking = false;
    glob_t links = sysfs_list(node.text, "io_links/*");
    for (size_t i = 0; i < links.gl_pathc; i++)
        lacking |= (sysfs_property(links.gl_pathv[i], "flags") & no_atomics) != 0;
    set_text(gpu, "pcie_atomics", !links.gl_pathc ? "unknown" : lacking ? "no" : "yes");
    globfree(&links);
    if (lacking)
        add_finding(doc, NOTE, "no-atomics",
                    "Kermes needs none. If your kernels use atomics on host memory, move the card "
                    "to a slot that leads straight to the CPU.",
                    "The way from GPU %s to the CPU carries no PCIe atomics.", address);
    else if (!*node.text && !access("/sys/class/kfd/kfd", F_OK))
        add_finding(doc, NOTE, "kfd-skipped",
                    "If `sudo dmesg | grep kfd` has \"PCI rejects atomics\", update the amdgpu "
                    "firmware, or move the card to a slot that leads straight to the CPU.",
                    "KFD does not list GPU %s.", address);
}

static void examine_partitions(doctor *doc, json_t *gpu, const char *device)
{
    sysfs_text mode = sysfs_line(device, "current_compute_partition");
    set_text(gpu, "compute_partition", mode.text);
    set_text(gpu, "memory_partition", sysfs_line(device, "current_memory_partition").text);
    if (*mode.text && strcmp(mode.text, "SPX") != 0)
        add_finding(doc, NOTE, "partitioned",
                    "To use all of it, write SPX to its current_compute_partition in sysfs.",
                    "GPU %s is split (%s), and Kermes drives only its first part.",
                    basename(device), mode.text);
}

/* The library numbers those that have a render node, in the same order. */
static json_t *examine_gpu(doctor *doc, const char *device, int *next_index)
{
    const char *address = basename(device);
    sysfs_text driver = sysfs_link(device, "driver"), node = find_render_node(address);
    int index = *node.text ? (*next_index)++ : -1;
    json_t *gpu =
        json_pack("{ss ss ss}", "pci_address", address, "pci_device",
                  sysfs_line(device, "device").text, "driver", *driver.text ? driver.text : "none");
    if (!check_driver(doc, address, driver.text))
        return gpu;
    set_text(gpu, "vbios", sysfs_line(device, "vbios_version").text);
    json_object_set_new(gpu, "firmware", list_firmware(device));
    examine_bar(doc, gpu, device);
    examine_link(doc, gpu, device);
    examine_partitions(doc, gpu, device);
    if (index < 0) {
        add_finding(doc, PROBLEM, "no-render-node",
                    doc->container ? "Start the container with --device /dev/dri, unless it is "
                                     "meant to have only other GPUs."
                                   : "Check that udev or devtmpfs fills /dev.",
                    "GPU %s has no render node in /dev/dri.", address);
        return gpu;
    }
    json_t *render = examine_node(doc, node.text, PROBLEM);
    json_object_set_new(gpu, "render_node", render);
    if (!json_is_true(json_object_get(render, "opens")))
        return gpu;
    /* KFD hides a GPU that a control group withholds (kfd_devcgroup_check_permission). */
    examine_atomics(doc, gpu, address);
    examine_paths(doc, gpu, index, device);
    return gpu;
}

json_t *examine_gpus(doctor *doc)
{
    json_t *gpus = json_array();
    glob_t devices = sysfs_list(SYSFS_PCI_DEVICES, "*");
    int next_index = 0;
    for (size_t i = 0; i < devices.gl_pathc; i++)
        if (sysfs_is_amd_gpu(devices.gl_pathv[i]))
            json_array_append_new(gpus, examine_gpu(doc, devices.gl_pathv[i], &next_index));
    if (!json_array_size(gpus))
        add_finding(doc, PROBLEM, "no-gpu",
                    !access("/dev/dxg", F_OK) ? "WSL has no amdgpu driver, so boot Linux itself."
                    : access("/sys/bus", F_OK)
                        ? "Mount sysfs at /sys."
                        : "If there is a card, check its seating and power, or pass it through to "
                          "this virtual machine. With none, run programs under `krm sim`.",
                    "The PCI bus has no AMD GPU.");
    globfree(&devices);
    return gpus;
}
