/* One request to a worker, and whatever becomes of it. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "compiler/pool.h"
#include "compiler/unit.h"

typedef struct exchange {
    int socket;
    int64_t deadline_ms;
    enum { GOING, GONE, LATE, NO_ROOM } state; /* once it is not going, nothing more moves */
} exchange;

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void transfer(exchange *talk, short direction, const void *data, size_t size)
{
    for (char *at = (char *)data; size && talk->state == GOING;) {
        int64_t left = talk->deadline_ms - now_ms();
        ssize_t moved = direction == POLLOUT
                            ? send(talk->socket, at, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recv(talk->socket, at, size, MSG_DONTWAIT);
        if (moved > 0) {
            at += moved;
            size -= (size_t)moved;
        } else if (!moved || errno != EAGAIN) {
            talk->state = GONE;
        } else if (left <= 0) {
            talk->state = LATE;
        } else {
            poll(&(struct pollfd){talk->socket, direction, 0}, 1, (int)KRM_MIN(left, INT_MAX));
        }
    }
}

static void send_request(exchange *talk, const krm_task *task, const char *chip)
{
    krm_bytes head = {0};
    krm_bytes_extend(&head, sizeof(krm_request));
    krm_bytes_add_string(&head, task->directory);
    krm_bytes_add_string(&head, chip);
    krm_bytes_add_string(&head, task->options.name);
    krm_bytes_add(&head, task->flags.data, task->flags.size);
    if (head.failed)
        talk->state = NO_ROOM;
    else
        *(krm_request *)head.data = (krm_request){
            .protocol = KRM_PROTOCOL,
            .language = task->options.language,
            .output = task->options.output,
            .memory_limit = task->options.memory_limit,
            .string_bytes = head.size - sizeof(krm_request),
            .source_bytes = task->source_bytes,
        };
    transfer(talk, POLLOUT, head.data, head.size);
    transfer(talk, POLLOUT, task->source, task->source_bytes);
    krm_bytes_free(&head);
}

static void receive_bytes(exchange *talk, krm_bytes *to, size_t size)
{
    krm_bytes_free(to);
    if (talk->state == GOING && !krm_bytes_extend(to, size))
        talk->state = NO_ROOM;
    transfer(talk, POLLIN, to->data, size);
}

static void collect_diagnostics(int log, krm_bytes *to)
{
    static const char cut[] = "\n(further diagnostics are left out)\n";
    struct stat file;
    krm_bytes_free(to);
    if (fstat(log, &file) || !file.st_size)
        return;
    size_t size = KRM_MIN((size_t)file.st_size, KRM_MAX_DIAGNOSTIC_BYTES);
    if (krm_bytes_extend(to, size) &&
        (pread(log, to->data, size, 0) != (ssize_t)size || ftruncate(log, 0)))
        to->failed = true;
    if (size < (size_t)file.st_size)
        krm_bytes_add(to, cut, strlen(cut));
}

/* The first line that reports an error, or failing that the first line. */
static const char *first_error(const krm_bytes *diagnostics, int *length)
{
    const char *text = diagnostics->size ? diagnostics->data : "it gave no reason";
    const char *line = strstr(text, "error: ");
    while (line && line > text && line[-1] != '\n')
        line--;
    line = line ? line : text;
    *length = (int)KRM_MIN(strcspn(line, "\n"), 700);
    return line;
}

static krm_status explain(const krm_task *task, const krm_unit *unit, const exchange *talk,
                          krm_verdict verdict)
{
    const char *name = task->options.name;
    int length;
    const char *line = first_error(&unit->diagnostics, &length);
    if (talk->state == NO_ROOM || unit->diagnostics.failed)
        return krm_out_of_host_memory();
    if (talk->state == LATE)
        return krm_fail(KRM_ERR_TIMEOUT,
                        "compiling %.200s for %s took more than %" PRIu32
                        " ms; simplify the source, or raise the time limit",
                        name, unit->chip, task->options.timeout_ms);
    if (talk->state == GONE)
        return krm_fail(KRM_ERR_SYSTEM,
                        "the compiler's worker ended while compiling %.200s (%.*s); check that "
                        "LLVM 22 is installed and that memory is free",
                        name, length, line);
    switch (verdict) {
    case KRM_COMPILED:
        return KRM_OK;
    case KRM_OVER_MEMORY:
        return krm_fail(KRM_ERR_NO_MEMORY,
                        "compiling %.200s for %s needs more than %" PRIu64
                        " MiB, or than is free; simplify the source, or raise the memory limit",
                        name, unit->chip, task->options.memory_limit >> 20);
    case KRM_BAD_OPTION:
        return krm_fail(KRM_ERR_INVALID, "%.*s", length, line);
    default:
        return krm_fail(KRM_ERR_BAD_CODE, "could not compile for %s: %.*s", unit->chip, length,
                        line);
    }
}

krm_status krm_worker_compile(const krm_task *task, krm_unit *unit)
{
    for (;;) {
        krm_worker *worker;
        KRM_TRY(krm_pool_take(&worker));
        exchange talk = {worker->socket.fd, now_ms() + task->options.timeout_ms, GOING};
        krm_reply reply = {0};
        send_request(&talk, task, unit->chip);
        transfer(&talk, POLLIN, &reply, sizeof reply);
        receive_bytes(&talk, &unit->code, reply.code_bytes);
        receive_bytes(&talk, &unit->inputs, reply.input_bytes);
        collect_diagnostics(worker->log.fd, &unit->diagnostics);
        /* An old worker may have ended for reasons of its own, such as a long rest. */
        bool again = talk.state == GONE && !worker->fresh;
        krm_pool_return(worker, talk.state == GOING && !reply.last && !unit->diagnostics.failed);
        unit->repeatable = reply.repeatable;
        if (!again)
            return explain(task, unit, &talk, reply.verdict);
    }
}
