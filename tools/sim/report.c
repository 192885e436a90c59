#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tools/output.h"
#include "tools/sim/sim.h"

static const char *const counter_names[VGPU_COUNTER_COUNT] = {
    [VGPU_DISPATCHES] = "dispatches",
    [VGPU_BARRIERS] = "barriers",
    [VGPU_NEEDLESS_BARRIERS] = "needless_barriers",
    [VGPU_WAVE_INSTRUCTIONS] = "wave_instructions",
    [VGPU_MATRIX_INSTRUCTIONS] = "matrix_instructions",
    [VGPU_PM4_DWORDS] = "pm4_dwords",
    [VGPU_INDIRECT_BUFFERS] = "indirect_buffers",
    [VGPU_DOORBELLS] = "doorbells",
};

/* A name from a code object may be any bytes, and JSON holds only UTF-8. */
void sim_set_text(json_t *object, const char *key, const char *text, size_t capacity)
{
    char plain[sizeof(vgpu_violation_record)];
    size_t length = strnlen(text, capacity);
    json_t *value = length ? json_stringn(text, length) : json_null();
    for (size_t i = 0; !value && i < length; i++)
        plain[i] = (char)((unsigned char)text[i] < 0x80 ? text[i] : '?');
    json_object_set_new(object, key, value ? value : json_stringn(plain, length));
}

static json_t *describe_violation(const vgpu_violation_record *record)
{
    json_t *object = json_object();
#define SET(field) SIM_SET_TEXT(object, record, field)
    SET(kind);
    SET(message);
    SET(kernel);
    SET(instruction);
    SET(source);
    SET(other);
    json_object_set_new(object, "address",
                        record->address ? json_sprintf("0x%" PRIx64, record->address)
                                        : json_null());
    return object;
}

static json_t *describe_run(const vgpu_run *run)
{
    json_t *report = json_object(), *chips = json_array(), *violations = json_array();
    for (uint32_t gpu = 0; gpu < run->machine.gpu_count; gpu++)
        json_array_append_new(chips, json_string(machine_chip(&run->machine, gpu)->name));
    json_object_set_new(report, "chips", chips);
    for (size_t i = 0; i < VGPU_COUNTER_COUNT; i++)
        json_object_set_new(report, counter_names[i], json_integer(run->counters[i]));
    json_object_set_new(report, "driver_calls", json_integer((json_int_t)run->driver_calls));
    json_object_set_new(report, "failures_injected",
                        json_integer((json_int_t)run->failures_injected));
    uint64_t count = run->violation_count;
    for (uint64_t i = 0; i < KRM_MIN(count, (uint64_t)VGPU_MAX_VIOLATIONS); i++)
        if (run->violations[i].complete)
            json_array_append_new(violations, describe_violation(&run->violations[i]));
    json_object_set_new(report, "violation_count", json_integer((json_int_t)count));
    json_object_set_new(report, "violations", violations);
    if (run->timing_mode)
        sim_describe_timing(run, report);
    return report;
}

bool sim_write_report(const char *path, const vgpu_run *run)
{
    json_t *report = describe_run(run);
    char *text = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    json_decref(report);
    if (!text)
        return sim_fail("out of memory for the report");
    bool written = write_whole_file(path, (struct iovec[]){{text, strlen(text)}, {"\n", 1}}, 2);
    free(text);
    return written;
}
