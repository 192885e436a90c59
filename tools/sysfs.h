/* What the kernel says of AMD GPUs in files, which needs no device node and no permission. */
#pragma once

#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct sysfs_text {
    char text[256];
} sysfs_text;

typedef struct sysfs_path {
    char text[PATH_MAX];
} sysfs_path;

/* A file's first line, or the last part of where a link points. Empty if there is none. */
sysfs_text sysfs_line(const char *directory, const char *name);
sysfs_text sysfs_link(const char *directory, const char *name);

/* In decimal, or in hexadecimal after 0x. Zero if there is none. */
uint64_t sysfs_number(const char *directory, const char *name);

/* The same from the `properties` of a directory in KFD's topology. */
uint64_t sysfs_property(const char *directory, const char *name);

/* The entries of a directory that match a pattern, in order. The caller calls globfree. */
glob_t sysfs_list(const char *directory, const char *pattern);

#define SYSFS_PCI_DEVICES "/sys/bus/pci/devices"
bool sysfs_is_amd_gpu(const char *pci_device);

/* The directory in KFD's topology of the GPU at a PCI address; empty if KFD has none. */
sysfs_path sysfs_kfd_node(const char *pci_address);
