/* The virtual machine's /dev and /sys, as ordinary files: kfd_topology.c, drm_sysfs.c and
 * pci-sysfs.c. Links are relative, so they stay inside the run's directory. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/sim/sim.h"
#include "tools/sysfs.h"

#define KFD_DEVICE "/sys/devices/virtual/kfd/kfd"

enum { AMD_VENDOR = 0x1002, LINK_PCIE = 2, LINK_XGMI = 11 };

/* Writes go to the file that was last started, in the directory that was last entered. */
typedef struct tree {
    const char *root;
    vgpu_machine *machine;
    char directory[256];
    FILE *file;
    int error;
} tree;

#define FORMATS(position) __attribute__((format(printf, position, (position) + 1)))

static void note_failure(tree *out, bool failed)
{
    if (failed && !out->error)
        out->error = errno;
}

static const char *path_of(const tree *out, const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s%s/%s", out->root, out->directory, name);
    return path;
}

FORMATS(2) static void enter(tree *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->directory, sizeof out->directory, format, arguments);
    va_end(arguments);
    char path[PATH_MAX];
    path_of(out, "", path);
    for (char *slash = path + strlen(out->root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        note_failure(out, mkdir(path, 0755) && errno != EEXIST);
        *slash = '/';
    }
}

static void finish_file(tree *out)
{
    note_failure(out, out->file && fclose(out->file));
    out->file = NULL;
}

/* Returns its inode. */
static uint64_t start_file(tree *out, const char *name, mode_t mode)
{
    char path[PATH_MAX];
    struct stat status = {0};
    finish_file(out);
    int fd = open(path_of(out, name, path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    note_failure(out, fd < 0 || fstat(fd, &status) || !(out->file = fdopen(fd, "w")));
    out->machine->filesystem = status.st_dev;
    return status.st_ino;
}

FORMATS(3) static void put(tree *out, const char *name, const char *format, ...)
{
    start_file(out, name, 0444);
    va_list arguments;
    va_start(arguments, format);
    if (out->file)
        vfprintf(out->file, format, arguments);
    va_end(arguments);
}

static void property(tree *out, const char *name, uint64_t value)
{
    if (out->file)
        fprintf(out->file, "%s %" PRIu64 "\n", name, value);
}

FORMATS(3) static void link_to(tree *out, const char *name, const char *format, ...)
{
    char path[PATH_MAX], target[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(target, sizeof target, format, arguments);
    va_end(arguments);
    note_failure(out, symlink(target, path_of(out, name, path)));
}

/* PCI and DRM */

static uint64_t unique_id(uint32_t gpu)
{
    return 0x6b65726d65730001 + gpu;
}

static void write_drm_node(tree *out, const char *device, const char *name, uint32_t minor,
                           uint64_t *out_inode)
{
    char number[16];
    const char *under_sys = device + strlen("/sys/");
    enter(out, "%s/drm/%s", device, name);
    put(out, "dev", "%d:%u\n", DRM_CHAR_MAJOR, minor);
    put(out, "uevent", "MAJOR=%d\nMINOR=%u\nDEVNAME=dri/%s\nDEVTYPE=drm_minor\n", DRM_CHAR_MAJOR,
        minor, name);
    link_to(out, "device", "../../../%s", basename(device));
    link_to(out, "subsystem", "../../../../../class/drm");
    enter(out, "/sys/class/drm");
    link_to(out, name, "../../%s/drm/%s", under_sys, name);
    enter(out, "/sys/dev/char");
    snprintf(number, sizeof number, "%d:%u", DRM_CHAR_MAJOR, minor);
    link_to(out, number, "../../%s/drm/%s", under_sys, name);
    if (is_planted(out->machine->plants, PLANT_NO_NODES))
        return;
    enter(out, "/dev/dri");
    *out_inode = start_file(out, name, 0666);
}

static void write_ip_block(tree *out, const char *device, const char *name, uint32_t hardware_id,
                           uint32_t version)
{
    enter(out, "%s/ip_discovery/die/0/%u/0", device, hardware_id);
    put(out, "hw_id", "%u\n", hardware_id);
    put(out, "major", "%u\n", version >> 16);
    put(out, "minor", "%u\n", version >> 8 & 0xff);
    put(out, "revision", "%u\n", version & 0xff);
    enter(out, "%s/ip_discovery/die/0", device);
    link_to(out, name, "%u", hardware_id);
}

/* What amdgpu adds to a PCI device that it has taken. */
static void write_amdgpu_files(tree *out, uint32_t gpu, const char *device)
{
    const vgpu_chip *chip = machine_chip(out->machine, gpu);
    vgpu_card *card = &out->machine->cards[gpu];
    char name[24];
    enter(out, "%s", device);
    put(out, "product_name", "%s\n", chip->product);
    put(out, "unique_id", "%016" PRIx64 "\n", unique_id(gpu));
    put(out, "mem_info_vram_total", "%" PRIu64 "\n", card->heap_bytes[VGPU_VRAM]);
    put(out, "mem_info_vis_vram_total", "%" PRIu64 "\n", card->heap_bytes[VGPU_VISIBLE_VRAM]);
    put(out, "mem_info_gtt_total", "%" PRIu64 "\n", card->heap_bytes[VGPU_GTT]);
    put(out, "power_dpm_force_performance_level", "auto\n");
    enter(out, "%s/fw_version", device); /* amdgpu_ucode.c */
    put(out, "mec_fw_version", "0x%08x\n", machine_mec_firmware(out->machine, gpu));
    put(out, "sdma_fw_version", "0x%08x\n", chip->sdma_firmware);
    write_ip_block(out, device, "GC", 11, chip->gc_version);
    write_ip_block(out, device, "SDMA0", 42, chip->sdma_version);
    write_ip_block(out, device, "NBIF", 108, chip->nbio_version);

    snprintf(name, sizeof name, "card%u", gpu);
    write_drm_node(out, device, name, gpu, &card->primary_inode);
    snprintf(name, sizeof name, "renderD%u", FIRST_RENDER_MINOR + gpu);
    write_drm_node(out, device, name, FIRST_RENDER_MINOR + gpu, &card->render_inode);
    enter(out, "/sys/bus/pci/drivers/amdgpu");
    link_to(out, basename(device), "../../../../%s", device + strlen("/sys/"));
    enter(out, MACHINE_DEBUGFS "/%u", gpu);
    card->recover_inode = start_file(out, "amdgpu_gpu_recover", 0444);
}

static void write_pci_device(tree *out, uint32_t gpu)
{
    const vgpu_chip *chip = machine_chip(out->machine, gpu);
    uint32_t plants = out->machine->plants;
    /* A VGA controller, another display controller, or a processing accelerator. */
    uint32_t class = chip->dies > 1 ? 0x120000 : chip->family == VGPU_CDNA2 ? 0x038000 : 0x030000;
    const char *driver = machine_has_driver(out->machine) ? "amdgpu"
                         : is_planted(plants, PLANT_VFIO) ? "vfio-pci"
                                                          : NULL;
    char slot[24], device[64];
    snprintf(slot, sizeof slot, "%04x:%02x:00.0", MACHINE_PCI_DOMAIN, gpu + 1);
    snprintf(device, sizeof device, MACHINE_PCI_ROOT "/%s", slot);
    enter(out, "%s", device);
    put(out, "vendor", "0x%04x\n", AMD_VENDOR);
    put(out, "device", "0x%04x\n", chip->device_id);
    put(out, "subsystem_vendor", "0x%04x\n", AMD_VENDOR);
    put(out, "subsystem_device", "0x%04x\n", chip->device_id);
    put(out, "revision", "0x%02x\n", chip->pci_revision);
    put(out, "class", "0x%06x\n", class);
    put(out, "numa_node", "-1\n");
    put(out, "max_link_width", "16\n");
    put(out, "current_link_width", "%d\n", is_planted(plants, PLANT_NARROW_LINK) ? 1 : 16);
    put(out, "max_link_speed", "16.0 GT/s PCIe\n");
    put(out, "uevent", "%s%s%sPCI_CLASS=%X\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s\n",
        driver ? "DRIVER=" : "", driver ? driver : "", driver ? "\n" : "", class, AMD_VENDOR,
        chip->device_id, slot);
    link_to(out, "subsystem", "../../../bus/pci");
    if (driver)
        link_to(out, "driver", "../../../bus/pci/drivers/%s", driver);
    enter(out, "/sys/bus/pci/devices");
    link_to(out, slot, "../../../%s", device + strlen("/sys/"));
    if (machine_has_driver(out->machine))
        write_amdgpu_files(out, gpu, device);
}

/* The host's PCI devices stay in view, but for its GPUs. */
static void link_host_devices(tree *out)
{
    glob_t found = sysfs_list(SYSFS_PCI_DEVICES, "*");
    enter(out, "/sys/bus/pci/devices");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *device = found.gl_pathv[i];
        char target[PATH_MAX];
        if (sysfs_number(device, "class") >> 16 != 0x03 && !sysfs_is_amd_gpu(device) &&
            realpath(device, target))
            link_to(out, basename(device), "%s", target);
    }
    globfree(&found);
}

/* KFD's topology. Node 0 is the CPU, and node n + 1 is GPU n. */

static void write_link(tree *out, const char *kind, uint32_t index, uint32_t from, uint32_t to)
{
    bool xgmi = from && to && machine_same_hive(out->machine, from - 1, to - 1);
    enter(out, KFD_DEVICE "/topology/nodes/%u/%s/%u", from, kind, index);
    start_file(out, "properties", 0444);
    property(out, "type", xgmi ? LINK_XGMI : LINK_PCIE);
    property(out, "version_major", 0);
    property(out, "version_minor", 0);
    property(out, "node_from", from);
    property(out, "node_to", to);
    property(out, "weight", xgmi ? 15 : from && to ? 40 : 20);
    property(out, "min_latency", 0);
    property(out, "max_latency", 0);
    property(out, "min_bandwidth", xgmi ? 50000 : 312);
    property(out, "max_bandwidth", xgmi ? 50000 : 32000);
    property(out, "recommended_transfer_size", 0);
    if (out->machine->linux_release >= LINUX_6_12)
        property(out, "recommended_sdma_engine_id_mask", 0);
    enum { ENABLED = 1, NOT_COHERENT = 2, NO_ATOMICS = 4 | 8 }; /* kfd_set_iolink_no_atomics */
    bool no_atomics = from && !xgmi && !machine_chip(out->machine, from - 1)->integrated &&
                      is_planted(out->machine->plants, PLANT_NO_ATOMICS);
    property(out, "flags", ENABLED | (from ? 0 : NOT_COHERENT) | (no_atomics ? NO_ATOMICS : 0));
}

typedef struct link_counts {
    uint32_t direct, indirect;
} link_counts;

static link_counts write_links(tree *out, uint32_t node)
{
    const vgpu_machine *machine = out->machine;
    link_counts links = {0};
    for (uint32_t other = 0; other <= machine->gpu_count; other++) {
        if (other == node || (other && !machine_kfd_lists(machine, other - 1)))
            continue;
        if (!node || !other || machine_same_hive(machine, node - 1, other - 1))
            write_link(out, "io_links", links.direct++, node, other);
        else if (machine_reaches_vram(machine, node - 1, other - 1))
            write_link(out, "p2p_links", links.indirect++, node, other);
    }
    return links;
}

static void write_memory_bank(tree *out, uint32_t node, uint32_t heap_type, uint64_t bytes,
                              uint32_t bits, uint32_t mhz)
{
    enter(out, KFD_DEVICE "/topology/nodes/%u/mem_banks/0", node);
    start_file(out, "properties", 0444);
    property(out, "heap_type", heap_type);
    property(out, "size_in_bytes", bytes);
    property(out, "flags", 0);
    property(out, "width", bits);
    property(out, "mem_clk_max", mhz);
}

static uint32_t first_simd_id(uint32_t node)
{
    return node ? 0x80000000 + 0x1000 * node : 0;
}

/* One entry for each level, where the kernel has one for each instance. */
static uint32_t write_caches(tree *out, uint32_t node, const vgpu_chip *chip)
{
    enum { DATA_CACHE_OF_A_GPU = 9 };
    uint32_t kib[] = {chip->l1_kib, chip->l2_kib, chip->mall_mib * 1024}, level = 0;
    for (; level < KRM_COUNT(kib) && kib[level]; level++) {
        enter(out, KFD_DEVICE "/topology/nodes/%u/caches/%u", node, level);
        start_file(out, "properties", 0444);
        property(out, "processor_id_low", first_simd_id(node));
        property(out, "level", level + 1);
        property(out, "size", kib[level]);
        property(out, "cache_line_size", chip->family == VGPU_CDNA2 && !level ? 64 : 128);
        property(out, "cache_lines_per_tag", 0);
        property(out, "association", 0);
        property(out, "latency", 0);
        property(out, "type", DATA_CACHE_OF_A_GPU);
        if (out->file)
            fputs("sibling_map 1\n", out->file);
    }
    return level;
}

/* HSA_CAP_* of kfd_sysfs.h. The debugger and shared virtual memory are not offered. */
static uint32_t capabilities(const vgpu_chip *chip)
{
    enum { FOUR_WATCH_POINTS = 0x280, DOORBELL_2_0 = 0x2000, MEMORY_AND_SRAM_ECC = 0x4100000 };
    return FOUR_WATCH_POINTS | DOORBELL_2_0 | (uint32_t)chip->chip_revision << 22 |
           (chip_gc_major(chip) == 9 ? MEMORY_AND_SRAM_ECC : 0);
}

static bool is_in_a_hive(const vgpu_machine *machine, uint32_t gpu)
{
    for (uint32_t other = 0; other < machine->gpu_count; other++)
        if (machine_same_hive(machine, gpu, other))
            return true;
    return false;
}

static void write_node_properties(tree *out, uint32_t node, uint32_t caches, link_counts links)
{
    static const vgpu_chip cpu;
    const vgpu_machine *machine = out->machine;
    const vgpu_chip *chip = node ? machine_chip(machine, node - 1) : &cpu;
    bool recent = machine->linux_release >= LINUX_6_12;
    start_file(out, "properties", 0444);
    property(out, "cpu_cores_count", node ? 0 : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
    property(out, "simd_count", chip->compute_units * chip->dies * chip->simds_per_cu);
    property(out, "mem_banks_count", 1);
    property(out, "caches_count", caches);
    property(out, "io_links_count", links.direct);
    property(out, "p2p_links_count", links.indirect);
    property(out, "cpu_core_id_base", 0);
    property(out, "simd_id_base", first_simd_id(node));
    property(out, "max_waves_per_simd", chip->waves_per_simd);
    property(out, "lds_size_in_kb", chip->lds_bytes / 1024);
    property(out, "gds_size_in_kb", 0);
    property(out, "num_gws", 0);
    property(out, "wave_front_size", chip->wave_size);
    property(out, "array_count", chip->shader_engines * chip->arrays_per_engine * chip->dies);
    property(out, "simd_arrays_per_engine", chip->arrays_per_engine);
    property(out, "cu_per_simd_array", chip->cus_per_array);
    property(out, "simd_per_cu", chip->simds_per_cu);
    property(out, "max_slots_scratch_cu", chip->scratch_slots_per_cu);
    property(out, "gfx_target_version", chip->gfx_target_version);
    property(out, "vendor_id", node ? AMD_VENDOR : 0);
    property(out, "device_id", chip->device_id);
    property(out, "location_id", node << 8);
    property(out, "domain", node ? MACHINE_PCI_DOMAIN : 0);
    property(out, "drm_render_minor", node ? FIRST_RENDER_MINOR + node - 1 : 0);
    property(out, "hive_id", node && is_in_a_hive(machine, node - 1) ? chip->device_id : 0);
    property(out, "num_sdma_engines", chip->sdma_engines);
    property(out, "num_sdma_xgmi_engines", chip->sdma_xgmi_engines);
    property(out, "num_sdma_queues_per_engine", node ? chip_kfd_sdma_queues(chip) : 0);
    property(out, "num_cp_queues", !node ? 0 : chip_gc_major(chip) == 9 ? 24 : 8);
    if (recent && !machine->unpatched) {
        wave_save_sizes sizes =
            node ? machine_wave_save_sizes(machine, node - 1) : (wave_save_sizes){0};
        property(out, "cwsr_size", sizes.total);
        property(out, "ctl_stack_size", sizes.control_stack);
    }
    if (node) {
        property(out, "max_engine_clk_fcompute", chip->engine_mhz);
        property(out, "local_mem_size", 0);
        property(out, "fw_version", machine_mec_firmware(machine, node - 1));
        property(out, "capability", capabilities(chip));
        property(out, "sdma_fw_version", chip->sdma_firmware);
        property(out, "unique_id", unique_id(node - 1));
        if (recent)
            property(out, "num_xcc", chip->dies);
    }
    property(out, "max_engine_clk_ccompute", 3000);
}

static void write_node(tree *out, uint32_t node)
{
    enum { HEAP_SYSTEM, HEAP_PUBLIC, HEAP_PRIVATE };
    const vgpu_machine *machine = out->machine;
    uint32_t caches = 0, gpu = node - 1;
    if (node) {
        const vgpu_chip *chip = machine_chip(machine, gpu);
        write_memory_bank(out, node, machine_large_bar(machine, gpu) ? HEAP_PUBLIC : HEAP_PRIVATE,
                          machine->cards[gpu].heap_bytes[machine_kfd_heap(machine, gpu)],
                          chip->vram_bits, chip->memory_mhz);
        caches = write_caches(out, node, chip);
    } else {
        write_memory_bank(out, node, HEAP_SYSTEM, machine_system_bytes(), 64, 3200);
    }
    link_counts links = write_links(out, node);
    enter(out, KFD_DEVICE "/topology/nodes/%u", node);
    put(out, "gpu_id", "%u\n", node ? machine_kfd_id(gpu) : 0);
    put(out, "name", "%s\n", node ? "ip discovery" : "");
    write_node_properties(out, node, caches, links);
}

/* As in a container that was given only /dev/dri, the topology is there even without the node. */
static void write_kfd(tree *out)
{
    char number[16];
    for (uint32_t node = 0; node <= out->machine->gpu_count; node++)
        if (!node || machine_kfd_lists(out->machine, node - 1))
            write_node(out, node);
    enter(out, KFD_DEVICE "/topology");
    put(out, "generation_id", "%u\n", out->machine->gpu_count + 1);
    put(out, "system_properties", "platform_oem 0\nplatform_id 0\nplatform_rev 0\n");
    snprintf(number, sizeof number, "%d:0", KFD_CHAR_MAJOR);
    enter(out, KFD_DEVICE);
    put(out, "dev", "%s\n", number);
    enter(out, "/sys/class/kfd");
    link_to(out, "kfd", "../../devices/virtual/kfd/kfd");
    enter(out, "/sys/dev/char");
    link_to(out, number, "../../devices/virtual/kfd/kfd");
    enter(out, "/dev");
    if (out->machine->kfd)
        out->machine->kfd_inode = start_file(out, "kfd", 0666);
}

static void write_module(tree *out)
{
    const vgpu_machine *machine = out->machine;
    write_kfd(out);
    enter(out, "/sys/module/amdgpu/parameters");
    put(out, "cwsr_enable", "%d\n", !is_planted(machine->plants, PLANT_NO_CWSR));
    put(out, "emu_mode", "0\n");
    if (machine->linux_release >= LINUX_7_0)
        put(out, "user_queue", "%d\n", machine->user_queues);
}

bool sim_write_sysfs(const char *directory, vgpu_machine *machine)
{
    tree out = {.root = directory, .machine = machine};
    link_host_devices(&out);
    for (uint32_t gpu = 0; gpu < machine->gpu_count; gpu++)
        write_pci_device(&out, gpu);
    enter(&out, "/proc/sys/kernel");
    put(&out, "osrelease", "%u.%u.0\n", machine->linux_release / 100, machine->linux_release % 100);
    if (!is_planted(machine->plants, PLANT_NO_DRIVER))
        write_module(&out);
    finish_file(&out);
    return !out.error || sim_fail("cannot write the machine's files in %s: %s; set TMPDIR to a "
                                  "directory with room",
                                  directory, strerror(out.error));
}
