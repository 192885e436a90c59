/* The parts of `krm sim`. Each prints its own errors. */
#pragma once

#include <jansson.h>

#include "vgpu/driver/machine.h"

#define VGPU_LIBRARY "kermes/libkermes-vgpu.so"

typedef struct sim_options {
    const char *report, *trace;
    char **program;
} sim_options;

/* Fills in the run's machine and failures. Returns -1 to go on, or an exit status. */
int sim_parse_options(int argc, char **argv, vgpu_run *run, sim_options *out);

/* Writes the machine's /dev and /sys under `directory`, and notes its nodes' inodes. */
bool sim_write_sysfs(const char *directory, vgpu_machine *machine);

bool sim_write_report(const char *path, const vgpu_run *run);
/* Sets a key to a record's field of the same name, or to null if that is empty. */
void sim_set_text(json_t *object, const char *key, const char *text, size_t capacity);
#define SIM_SET_TEXT(object, record, field) \
    sim_set_text(object, #field, (record)->field, sizeof(record)->field)

/* The timing model's options. The last applies them, once the machine is known. */
bool sim_parse_time_mode(const char *text, vgpu_run *run);
bool sim_parse_clock(const char *text);
bool sim_parse_constant(const char *text);
bool sim_read_constants(const char *path);
void sim_list_constants(void);
bool sim_settle_constants(vgpu_run *run);

void sim_print_timing(const vgpu_run *run);
void sim_describe_timing(const vgpu_run *run, json_t *report);

__attribute__((format(printf, 1, 2))) bool sim_fail(const char *format, ...);
