#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/sim.h"

static const char *const counter_names[VGPU_COUNTER_COUNT] = {
    [VGPU_DISPATCHES] = "dispatches",
    [VGPU_BARRIERS] = "barriers",
    [VGPU_NEEDLESS_BARRIERS] = "needless_barriers",
    [VGPU_WAVE_INSTRUCTIONS] = "wave_instructions",
    [VGPU_MATRIX_INSTRUCTIONS] = "matrix_instructions",
};

/* A name from a code object may be any bytes, and JSON holds only UTF-8. */
static void set_text(json_t *object, const char *key, const char *text, size_t capacity)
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
#define SET(field) set_text(object, #field, record->field, sizeof record->field)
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
    return report;
}

static bool cannot_write(const char *path)
{
    return sim_fail("cannot write the report to %s: %s", path, strerror(errno));
}

/* Such as /dev/stdout or a pipe, which must not be replaced. */
static bool is_stream(const char *path)
{
    struct stat status;
    return !strncmp(path, "/dev/std", 8) || !strncmp(path, "/dev/fd/", 8) ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

bool sim_report_is_writable(const char *path)
{
    char copy[PATH_MAX];
    struct stat status;
    errno = *path ? EISDIR : ENOENT;
    if (!*path || path[strlen(path) - 1] == '/' ||
        (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return cannot_write(path);
    snprintf(copy, sizeof copy, "%s", path);
    return access(is_stream(path) ? path : dirname(copy), W_OK) == 0 || cannot_write(path);
}

static bool write_to(FILE *file, const json_t *report)
{
    bool written =
        file && json_dumpf(report, file, JSON_INDENT(2)) == 0 && fputc('\n', file) != EOF;
    return file && fclose(file) == 0 && written;
}

static bool replace_file(const char *path, const json_t *report)
{
    char resolved[PATH_MAX], temporary[PATH_MAX + 32];
    const char *target = realpath(path, resolved) ? resolved : path;
    snprintf(temporary, sizeof temporary, "%s.%d.tmp", target, getpid());
    FILE *file = fopen(temporary, "wx");
    if (write_to(file, report) && rename(temporary, target) == 0)
        return true;
    int error = errno;
    if (file)
        unlink(temporary);
    errno = error;
    return false;
}

bool sim_write_report(const char *path, const vgpu_run *run)
{
    json_t *report = describe_run(run);
    bool written =
        is_stream(path) ? write_to(fopen(path, "a"), report) : replace_file(path, report);
    written = written || cannot_write(path);
    json_decref(report);
    return written;
}
