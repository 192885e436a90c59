/* The file into which every traced process records, for `krm` to read once the program has ended.
 * All of them map it and take room from one counter, so records are in the order in which they
 * began, and survive a crash. It is private to one build, and is not part of libkermes. */
#pragma once

#include <stdatomic.h>

#include "base/trace.h"
#include "base/util.h"

#define KRM_LOG_VARIABLE "KRM_TRACE_LOG"         /* its path, for the recorder */
#define KRM_LOG_SIM_VARIABLE "KRM_SIM_TRACE_LOG" /* and for the virtual GPU */

#define KRM_LOG_SEGMENT_BYTES KRM_MIB(4) /* the file grows, and is mapped, in these */
#define KRM_LOG_SEGMENTS 8192
#define KRM_LOG_FRAMES 4

/* A record's offset in the file, or 0 for none. */
typedef uint64_t krm_log_ref;

typedef struct krm_log_header {
    _Atomic uint64_t end;
    _Atomic uint64_t lost; /* records for which there was no room */
    uint64_t wants_packets;
} krm_log_header;

typedef enum krm_log_type {
    KRM_LOG_UNFINISHED,
    KRM_LOG_TEXT,
    KRM_LOG_PROCESS,
    KRM_LOG_THREAD,
    KRM_LOG_SITE,
    KRM_LOG_CALL,
    KRM_LOG_COMMAND,
    KRM_LOG_PACKETS,
    KRM_LOG_WARNING, /* laid out as a text */
    KRM_LOG_TYPE_COUNT,
} krm_log_type;

/* Zeros may lie between records, eight bytes at a time. */
typedef struct krm_log_record {
    uint32_t size;
    _Atomic uint32_t type;
} krm_log_record;

typedef struct krm_log_text {
    krm_log_record record;
    char text[];
} krm_log_text;

typedef struct krm_log_process {
    krm_log_record record;
    krm_log_ref name;
    uint32_t pid, simulated;
} krm_log_process;

typedef struct krm_log_thread {
    krm_log_record record;
    krm_log_ref process;
    uint32_t tid;
    char name[16];
} krm_log_thread;

/* Where a call was made, innermost first. */
typedef struct krm_log_site {
    krm_log_record record;
    uintptr_t return_addresses[KRM_LOG_FRAMES];
    struct {
        krm_log_ref path;
        uint64_t bias;
    } modules[KRM_LOG_FRAMES];
} krm_log_site;

/* What HIP's arguments say of a call. */
enum {
    KRM_LOG_PAGEABLE = 1,
    KRM_LOG_NULL_STREAM = 2,
    KRM_LOG_MAKES_BLOCKING_STREAM = 4,
    KRM_LOG_MAKES_OTHER_STREAM = 8,
};

typedef struct krm_log_call {
    krm_log_record record;
    krm_log_ref thread, name, site;
    uint64_t begin_ns, end_ns; /* the end stays 0 if it never returned */
    uint64_t blocked_ns;
    uint64_t stream;
    uint32_t flags;
} krm_log_call;

typedef enum krm_log_source { KRM_LOG_KERMES, KRM_LOG_HIP, KRM_LOG_SIM } krm_log_source;

typedef struct krm_log_command {
    krm_log_record record;
    krm_log_ref process, call, name;
    uint64_t submitted_ns, begin_ns, end_ns;
    uint64_t bytes; /* that it moves, or in which the checker found a conflict */
    krm_log_source source;
    /* The checker's verdict on the barrier. It keeps apart the dispatch whose `what.value` is
     * `earlier`, and `later`, which is this command or one that follows. */
    uint32_t needless;
    uint64_t earlier;
    krm_log_ref later;
    krm_trace_command what; /* its pointers lead nowhere */
    krm_trace_span spans[];
} krm_log_command;

typedef struct krm_log_packets {
    krm_log_record record;
    krm_log_ref command;
    krm_trace_format format;
    uint32_t count;
    uint32_t dwords[];
} krm_log_packets;

/* Any thread may call these, with any lock held. They leave errno alone. */

/* Starts recording into the file that `variable` names. NULL if there is none. */
const krm_log_header *krm_log_open(const char *variable);

/* A zeroed record for the caller to fill in and commit, or NULL and 0. */
void *krm_log_reserve(size_t size, krm_log_ref *out);

static inline void krm_log_commit(krm_log_record *record, krm_log_type type)
{
    atomic_store_explicit(&record->type, type, memory_order_release);
}

/* A committed record of that type, or NULL. It may still be changed. */
void *krm_log_find(krm_log_ref ref, krm_log_type type);

krm_log_ref krm_log_add_text(krm_log_type type, const char *text);

/* The same, but it reuses the record for a string that it saw lately. `text` may be NULL. */
krm_log_ref krm_log_name(const char *text);

krm_log_ref krm_log_this_process(void);

/* Returns it committed, or NULL. */
krm_log_command *krm_log_add_command(krm_log_source source, const krm_trace_command *command,
                                     krm_log_ref call, krm_log_ref *out);
