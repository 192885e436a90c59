/* Reads a GPU's node from KFD's topology in sysfs. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "kmd-iface/kfd.h"

#define NODES "/sys/devices/virtual/kfd/kfd/topology/nodes"

/* Leaves `text` empty for a node that a container hides. It starts with a newline, so that every
 * property follows one. */
static void read_node_file(const char *node, const char *name, char text[KRM_PAGE_BYTES])
{
    char path[sizeof NODES + 300];
    snprintf(path, sizeof path, NODES "/%s/%s", node, name);
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text + 1, 1, KRM_PAGE_BYTES - 2, file) : 0;
    text[0] = '\n';
    text[length + 1] = 0;
    if (file)
        fclose(file);
}

static uint32_t property(const char *text, const char *name)
{
    char key[64];
    int length = snprintf(key, sizeof key, "\n%s ", name);
    const char *line = strstr(text, key);
    return line ? (uint32_t)strtoul(line + length, NULL, 10) : 0;
}

static uint32_t ratio(const char *text, const char *dividend, const char *divisor)
{
    uint32_t by = property(text, divisor);
    return by ? property(text, dividend) / by : 0;
}

/* Kernels that do not publish these sizes still insist on them, so this follows Linux
 * kfd_queue_ctx_save_restore_size. */
static void size_wave_save(const krm_chip *chip, const char *properties, kfd_node *node)
{
    const uint32_t stack_header = 48, debug_per_wave = 32, sgprs_and_registers = 0x5000;
    const uint32_t waves_per_engine = 512; /* binds on CDNA alone */
    uint32_t cus = node->compute_units / node->dies;
    uint32_t engines = ratio(properties, "array_count", "simd_arrays_per_engine");
    uint32_t waves = cus * chip->saved_waves_per_cu;
    if (!chip->has_gcr)
        waves = KRM_MIN(waves, engines * waves_per_engine);
    node->control_stack_bytes = property(properties, "ctl_stack_size");
    node->wave_save_bytes = property(properties, "cwsr_size");
    if (!node->wave_save_bytes) {
        uint64_t stack =
            krm_align_up(stack_header + waves * chip->saved_stack_per_wave, KRM_PAGE_BYTES);
        /* Those kernels all predate the correction of gfx1151's VGPRs. */
        uint32_t vgprs =
            chip->gc_version == KRM_GC_VERSION(11, 5, 1) ? 256 << 10 : chip->vgpr_bytes_per_cu;
        node->control_stack_bytes = (uint32_t)KRM_MIN(stack, chip->max_saved_stack);
        node->wave_save_bytes =
            node->control_stack_bytes +
            (uint32_t)krm_align_up(cus * (vgprs + sgprs_and_registers + chip->lds_bytes),
                                   KRM_PAGE_BYTES);
    }
    node->wave_save_buffer_bytes =
        (node->wave_save_bytes + krm_align_up(waves * debug_per_wave, 64)) * node->dies;
}

krm_status krm_kfd_find_node(const krm_gpu *gpu, kfd_node *out)
{
    *out = (kfd_node){0};
    DIR *nodes = opendir(NODES);
    for (const struct dirent *entry; nodes && !out->gpu_id && (entry = readdir(nodes));) {
        char text[KRM_PAGE_BYTES];
        read_node_file(entry->d_name, "properties", text);
        if (property(text, "drm_render_minor") != gpu->render_minor)
            continue;
        uint32_t dies = property(text, "num_xcc");
        out->dies = KRM_MAX(dies, 1);
        out->compute_units = ratio(text, "simd_count", "simd_per_cu");
        size_wave_save(gpu->chip, text, out);
        read_node_file(entry->d_name, "gpu_id", text);
        out->gpu_id = (uint32_t)strtoul(text, NULL, 10);
    }
    if (nodes)
        closedir(nodes);
    if (!out->gpu_id)
        return krm_fail(KRM_ERR_NO_DEVICE,
                        "KFD does not list GPU %s; check that the kernel has CONFIG_HSA_AMD, and "
                        "see dmesg for why it skipped this GPU",
                        gpu->pci_address);
    return KRM_OK;
}
