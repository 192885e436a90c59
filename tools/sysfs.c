#include "tools/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sysfs_path join(const char *directory, const char *name)
{
    sysfs_path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", directory, name) >= PATH_MAX)
        *path.text = '\0';
    return path;
}

sysfs_text sysfs_line(const char *directory, const char *name)
{
    sysfs_text line = {""};
    FILE *file = fopen(join(directory, name).text, "re");
    if (file && fgets(line.text, sizeof line.text, file))
        line.text[strcspn(line.text, "\n")] = '\0';
    if (file)
        fclose(file);
    return line;
}

sysfs_text sysfs_link(const char *directory, const char *name)
{
    sysfs_text last = {""};
    char target[PATH_MAX] = "";
    if (readlink(join(directory, name).text, target, sizeof target - 1) > 0)
        snprintf(last.text, sizeof last.text, "%.255s", basename(target));
    return last;
}

uint64_t sysfs_number(const char *directory, const char *name)
{
    return strtoull(sysfs_line(directory, name).text, NULL, 0);
}

uint64_t sysfs_property(const char *directory, const char *name)
{
    FILE *file = fopen(join(directory, "properties").text, "re");
    uint64_t value = 0;
    size_t length = strlen(name);
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (!strncmp(line, name, length) && line[length] == ' ')
            value = strtoull(line + length, NULL, 10);
    if (file)
        fclose(file);
    return value;
}

glob_t sysfs_list(const char *directory, const char *pattern)
{
    glob_t found = {0};
    if (*directory)
        glob(join(directory, pattern).text, 0, NULL, &found);
    return found;
}

bool sysfs_is_amd_gpu(const char *pci_device)
{
    const uint64_t amd = 0x1002, display = 0x03, accelerator = 0x12;
    if (sysfs_number(pci_device, "vendor") != amd)
        return false;
    uint64_t class = sysfs_number(pci_device, "class") >> 16;
    return class == display || class == accelerator;
}

/* Source: Linux kfd_topology_add_device. A card's later partitions have other function numbers. */
sysfs_path sysfs_kfd_node(const char *pci_address)
{
    sysfs_path found = {""};
    glob_t nodes = sysfs_list("/sys/devices/virtual/kfd/kfd/topology/nodes", "*");
    for (size_t i = 0; i < nodes.gl_pathc && !*found.text; i++) {
        const char *node = nodes.gl_pathv[i];
        unsigned location = (unsigned)sysfs_property(node, "location_id");
        char address[32];
        snprintf(address, sizeof address, "%04x:%02x:%02x.%x",
                 (unsigned)sysfs_property(node, "domain"), location >> 8 & 0xFF, location >> 3 & 31,
                 location & 7);
        if (sysfs_number(node, "gpu_id") && !strcmp(address, pci_address))
            snprintf(found.text, sizeof found.text, "%s", node);
    }
    globfree(&nodes);
    return found;
}
