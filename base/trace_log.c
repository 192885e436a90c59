#include "base/trace_log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/host.h"

static char path[PATH_MAX];
static krm_log_header *header;
static char *_Atomic segments[KRM_LOG_SEGMENTS];
static _Atomic krm_log_ref process;

/* No descriptor is kept, since programs close those. The blocks are allocated first, so that a full
 * disk does not become a SIGBUS. By system call, because the virtual GPU's libc hooks take locks.
 */
static char *map_segment(uint64_t index)
{
    int error = errno, fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    off_t offset = (off_t)(index * KRM_LOG_SEGMENT_BYTES);
    char *mapped = MAP_FAILED, *first = NULL;
    struct rlimit limit; /* to pass it is a signal, not an error */
    if (fd >= 0 && !getrlimit(RLIMIT_FSIZE, &limit) &&
        offset + KRM_LOG_SEGMENT_BYTES <= limit.rlim_cur &&
        !fallocate(fd, 0, offset, KRM_LOG_SEGMENT_BYTES))
        mapped = mmap(NULL, KRM_LOG_SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    if (fd >= 0)
        syscall(SYS_close, fd);
    if (mapped != MAP_FAILED && !atomic_compare_exchange_strong(&segments[index], &first, mapped))
        munmap(mapped, KRM_LOG_SEGMENT_BYTES);
    errno = error;
    return segments[index];
}

static void forget_process(void)
{
    process = 0;
}

const krm_log_header *krm_log_open(const char *variable)
{
    const char *name = getenv(variable);
    if (header || !name || snprintf(path, sizeof path, "%s", name) >= (int)sizeof path)
        return header;
    pthread_atfork(NULL, NULL, forget_process);
    return header = (krm_log_header *)map_segment(0);
}

void *krm_log_reserve(size_t size, krm_log_ref *out)
{
    *out = 0;
    if (!header)
        return NULL;
    size = krm_align_up(size, 8);
    /* After one loss nothing more is kept: a trace may stop short, but has no holes. */
    while (size <= KRM_LOG_SEGMENT_BYTES / 2 &&
           !atomic_load_explicit(&header->lost, memory_order_relaxed)) {
        uint64_t ref = atomic_fetch_add(&header->end, size);
        uint64_t index = ref / KRM_LOG_SEGMENT_BYTES, offset = ref % KRM_LOG_SEGMENT_BYTES;
        if (offset + size > KRM_LOG_SEGMENT_BYTES)
            continue;
        if (index >= KRM_LOG_SEGMENTS || !(segments[index] || map_segment(index)))
            break;
        krm_log_record *record = (krm_log_record *)(segments[index] + offset);
        /* First, so that a reader can step over the record if we die while filling it in. */
        record->size = (uint32_t)size;
        atomic_thread_fence(memory_order_release);
        *out = ref;
        return record;
    }
    header->lost++;
    return NULL;
}

void *krm_log_find(krm_log_ref ref, krm_log_type type)
{
    uint64_t index = ref / KRM_LOG_SEGMENT_BYTES;
    if (ref < sizeof *header || ref % 8 || index >= KRM_LOG_SEGMENTS || !segments[index])
        return NULL;
    krm_log_record *record = (krm_log_record *)(segments[index] + ref % KRM_LOG_SEGMENT_BYTES);
    return record->type == type ? record : NULL;
}

krm_log_ref krm_log_add_text(krm_log_type type, const char *text)
{
    krm_log_ref ref;
    size_t length = strnlen(text, KRM_KIB(64));
    krm_log_text *record = krm_log_reserve(sizeof *record + length + 1, &ref);
    if (record) {
        memcpy(record->text, text, length);
        krm_log_commit(&record->record, type);
    }
    return ref;
}

krm_log_ref krm_log_name(const char *text)
{
    static _Atomic krm_log_ref recent[4093];
    if (!text)
        return 0;
    _Atomic krm_log_ref *slot = &recent[(uintptr_t)text % KRM_COUNT(recent)];
    krm_log_ref ref = *slot;
    const krm_log_text *known = krm_log_find(ref, KRM_LOG_TEXT);
    if (!known || strcmp(known->text, text) != 0)
        *slot = ref = krm_log_add_text(KRM_LOG_TEXT, text);
    return ref;
}

krm_log_ref krm_log_this_process(void)
{
    krm_log_ref ref = process, first = 0;
    if (ref)
        return ref;
    krm_log_ref name = krm_log_name(program_invocation_short_name);
    krm_log_process *record = krm_log_reserve(sizeof *record, &ref);
    if (record) {
        record->name = name;
        record->pid = (uint32_t)getpid();
        record->simulated = getenv("KRM_SIM_DIRECTORY") != NULL;
        krm_log_commit(&record->record, KRM_LOG_PROCESS);
    }
    return atomic_compare_exchange_strong(&process, &first, ref) ? ref : first;
}

krm_log_command *krm_log_add_command(krm_log_source source, const krm_trace_command *command,
                                     krm_log_ref call, krm_log_ref *out)
{
    krm_log_ref owner = krm_log_this_process(), name = krm_log_name(command->name);
    uint32_t spans = KRM_MIN(command->span_count, 1u << 16); /* what one record can hold */
    krm_log_command *record = krm_log_reserve(sizeof *record + spans * sizeof *record->spans, out);
    if (!record)
        return NULL;
    record->process = owner;
    record->call = call;
    record->name = name;
    record->submitted_ns = krm_now_ns();
    record->source = source;
    record->what = *command;
    record->what.span_count = spans;
    if (spans)
        memcpy(record->spans, command->spans, spans * sizeof *record->spans);
    krm_log_commit(&record->record, KRM_LOG_COMMAND);
    return record;
}
