/* The parts of `krm sim`. Each prints its own errors. */
#pragma once

#include "vgpu/driver/machine.h"

typedef struct sim_options {
    const char *report, *trace;
    char **program;
} sim_options;

/* Fills in the run's machine and failures. Returns -1 to go on, or an exit status. */
int sim_parse_options(int argc, char **argv, vgpu_run *run, sim_options *out);

/* Writes the machine's /dev and /sys under `directory`, and notes its nodes' inodes. */
bool sim_write_sysfs(const char *directory, vgpu_machine *machine);

bool sim_write_report(const char *path, const vgpu_run *run);

__attribute__((format(printf, 1, 2))) bool sim_fail(const char *format, ...);
