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

/* Kernels that do not publish these sizes still insist on them, so this follows Linux
 * kfd_queue_ctx_save_restore_size. */
static void size_wave_save(const krm_chip *chip, const char *properties, kfd_node *node)
{
    const uint32_t waves_per_cu = 32, stack_header = 48, stack_per_wave = 12, debug_per_wave = 32;
    uint32_t simds_per_cu = property(properties, "simd_per_cu");
    uint32_t cus = simds_per_cu ? property(properties, "simd_count") / simds_per_cu : 0;
    uint32_t waves = cus * waves_per_cu;
    node->control_stack_bytes = property(properties, "ctl_stack_size");
    node->wave_save_bytes = property(properties, "cwsr_size");
    if (!node->wave_save_bytes) {
        node->control_stack_bytes =
            (uint32_t)krm_align_up(stack_header + waves * stack_per_wave, KRM_PAGE_BYTES);
        node->wave_save_bytes =
            node->control_stack_bytes +
            (uint32_t)krm_align_up(cus * chip->wave_save_bytes_per_cu, KRM_PAGE_BYTES);
    }
    node->wave_save_buffer_bytes = node->wave_save_bytes + krm_align_up(waves * debug_per_wave, 64);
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
