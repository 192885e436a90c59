/* The parts of `krm doctor`. Each adds facts to a JSON object, which becomes part of the report
 * that people send us. So none may hold a user's or host's name, a home, or a serial number. */
#pragma once

#include <jansson.h>
#include <kermes/kermes.h>

#include "tools/json_members.h"
#include "tools/sysfs.h"

#define AMDGPU_MODULE "/sys/module/amdgpu"
#define AMDGPU_PARAMETERS AMDGPU_MODULE "/parameters"
#define LINUX_RELEASE(major, minor) ((major) * 1000 + (minor))

typedef struct doctor {
    json_t *findings;
    unsigned release;      /* the driver's LINUX_RELEASE, or 0 if that is unknown */
    const char *container; /* its kind, or NULL */
} doctor;

/* A problem keeps Kermes from a GPU, or may make it go wrong there. A note costs speed or a path.
 */
typedef enum severity { NOTE, PROBLEM } severity;

/* findings.c. `id` is a stable slug. */
__attribute__((format(printf, 5, 6))) void add_finding(doctor *doc, severity level, const char *id,
                                                       const char *remedy, const char *format, ...);

json_t *examine_machine(doctor *doc); /* machine.c */

/* nodes.c. Describes a device node, and finds out why it does not open. */
json_t *examine_node(doctor *doc, const char *file, severity level);
/* Empty if the GPU has none in /dev/dri. */
sysfs_text find_render_node(const char *pci_address);

json_t *examine_gpus(doctor *doc); /* gpus.c */

/* paths.c. Tries each path to GPU `index`, and adds what the library then knows of it. */
void examine_paths(doctor *doc, json_t *gpu, int index, const char *pci_device);
