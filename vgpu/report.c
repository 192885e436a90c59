#include "vgpu/report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "vgpu/run.h"

static vgpu_run private_run;
static vgpu_run *run = &private_run;
static char directory[PATH_MAX];

/* By system call, because libc's open is ours and asks for the run. */
static void attach(void)
{
    const char *name = getenv(VGPU_RUN_VARIABLE);
    char path[PATH_MAX];
    if (!name || snprintf(path, sizeof path, "%s/" VGPU_RUN_FILE, name) >= (int)sizeof path)
        return;
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    vgpu_run *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    syscall(SYS_close, fd);
    if (shared == MAP_FAILED)
        return;
    if (shared->size != sizeof *shared) {
        dprintf(STDERR_FILENO, "krm sim: krm and libkermes-vgpu are from different builds; "
                               "rebuild or reinstall both\n");
        munmap(shared, sizeof *shared);
        return;
    }
    snprintf(directory, sizeof directory, "%s", name);
    run = shared;
}

vgpu_run *vgpu_run_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return run;
}

const char *vgpu_run_directory(void)
{
    return vgpu_run_get() == &private_run ? NULL : directory;
}

void vgpu_count(vgpu_counter counter, int64_t amount)
{
    atomic_fetch_add_explicit(&vgpu_run_get()->counters[counter], amount, memory_order_release);
}

static void append_field(char *text, size_t size, const char *label, const char *value)
{
    size_t used = strlen(text);
    if (*value)
        snprintf(text + used, size - used, "    %s: %s\n", label, value);
}

/* One write, so that reports from several threads do not interleave. */
static void print_record(const vgpu_violation_record *record)
{
    char text[sizeof *record + 256], address[24] = "";
    if (record->address)
        snprintf(address, sizeof address, "0x%" PRIx64, record->address);
    snprintf(text, sizeof text, "krm sim: %s: %s\n", record->kind, record->message);
    append_field(text, sizeof text, "kernel", record->kernel);
    append_field(text, sizeof text, "instruction", record->instruction);
    append_field(text, sizeof text, "source", record->source);
    append_field(text, sizeof text, "address", address);
    append_field(text, sizeof text, "other party", record->other);
    dprintf(STDERR_FILENO, "%s", text);
}

#define KEEP(field) \
    snprintf(record->field, sizeof record->field, "%s", violation->field ? violation->field : "")

void vgpu_report(const vgpu_violation *violation)
{
    vgpu_run *current = vgpu_run_get();
    uint64_t index = atomic_fetch_add(&current->violation_count, 1);
    if (index >= VGPU_MAX_VIOLATIONS)
        return;
    vgpu_violation_record *record = &current->violations[index];
    KEEP(kind);
    KEEP(message);
    KEEP(kernel);
    KEEP(instruction);
    KEEP(source);
    KEEP(other);
    record->address = violation->address;
    atomic_store(&record->complete, true);
    print_record(record);
}
