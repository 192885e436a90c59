/* krm info */
#include <err.h>
#include <getopt.h>
#include <jansson.h>
#include <kermes/kermes.h>
#include <stdbool.h>

#include "tools/commands.h"

static const char usage[] = "usage: krm info [--json]\n\n"
                            "Lists each AMD GPU, with the path that Kermes takes to it and why.\n"
                            "The status is 0 if at least one can be used.\n";

static json_t *as_json(int index, const krm_device_info *info)
{
    if (!info)
        return json_pack("{si ss}", "index", index, "error", krm_last_error());
    return json_pack("{si ss ss si si sI sI sI si ss ss ss}", "index", index, "chip", info->chip,
                     "pci_address", info->pci_address, "pci_device_id", (int)info->pci_device_id,
                     "compute_units", (int)info->compute_units, "memory_bytes",
                     (json_int_t)info->memory_bytes, "vram_bytes", (json_int_t)info->vram_bytes,
                     "system_bytes", (json_int_t)info->system_bytes, "max_shared_bytes",
                     (int)info->max_shared_bytes, "path", info->path, "path_reason",
                     info->path_reason, "packets", info->packets);
}

static void print(int index, const krm_device_info *info)
{
    if (!info) {
        printf("GPU %d: unusable: %s\n", index, krm_last_error());
        return;
    }
    printf("GPU %d: %s at %s (device 0x%04x), %u compute units, %.1f GiB\n", index, info->chip,
           info->pci_address, info->pci_device_id, info->compute_units,
           (double)info->memory_bytes / (1 << 30));
    printf("  path: %s, because %s\n", info->path, info->path_reason);
    printf("  packets: %s\n", info->packets);
}

int parse_json_option(int argc, char **argv, const char *help, bool *out_json)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};
    *out_json = false;
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option != 'j')
            return print_usage(help, option == 'h');
        *out_json = true;
    }
    return optind == argc ? -1 : print_usage(help, false);
}

int command_info(int argc, char **argv)
{
    bool json;
    int status = parse_json_option(argc, argv, usage, &json);
    if (status >= 0)
        return status;

    int count, usable = 0;
    if (krm_device_count(&count))
        warnx("%s", krm_last_error());
    json_t *devices = json_array();
    for (int i = 0; i < count; i++) {
        krm_device *device;
        usable += krm_device_open(i, NULL, &device) == KRM_OK;
        if (json)
            json_array_append_new(devices, as_json(i, krm_device_get_info(device)));
        else
            print(i, krm_device_get_info(device));
        krm_device_close(device);
    }
    json_t *root = json_pack("{so}", "devices", devices);
    if (json && !json_dumpf(root, stdout, JSON_INDENT(2)))
        putchar('\n');
    json_decref(root);
    return !usable;
}
