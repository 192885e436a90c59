/* The compiler's worker: serves libkermes-compiler's requests, one at a time. */
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "compiler/worker/guard.h"
#include "compiler/worker/job.h"
#include "compiler/worker/record.h"

#define IDLE_MS (60 * 1000)
#define RETIRE_ABOVE_BYTES KRM_MIB(512)

static void receive(void *data, size_t size)
{
    for (ssize_t got; size; data = (char *)data + got, size -= (size_t)got)
        if (!data || (got = read(KRM_WORKER_SOCKET, data, size)) <= 0)
            _exit(0);
}

static void send_all(const void *data, size_t size)
{
    for (ssize_t sent; size; data = (const char *)data + sent, size -= (size_t)sent)
        if ((sent = send(KRM_WORKER_SOCKET, data, size, MSG_NOSIGNAL)) < 0)
            _exit(0);
}

/* Returns whether the worker can take another. */
static bool serve(const krm_request *request, const char *home, const char *headers)
{
    krm_bytes strings = {0}, list = {0}, source = {0}, code = {0};
    receive(krm_bytes_extend(&strings, request->string_bytes), request->string_bytes);
    receive(krm_bytes_extend(&source, request->source_bytes), request->source_bytes);
    for (char *at = strings.data; at < strings.data + strings.size; at += strlen(at) + 1)
        krm_bytes_add(&list, &at, sizeof at);
    krm_bytes_add(&list, &(char *){NULL}, sizeof(char *));
    /* After an upgrade, the library starts the new worker and asks again. */
    if (list.failed || source.failed || !krm_record_start())
        _exit(0);
    const char *const *words = (const char *const *)list.data;
    krm_job job = {.language = request->language,
                   .output = request->output,
                   .chip = words[1],
                   .name = words[2],
                   .flags = words + 3,
                   .source = source.data,
                   .source_bytes = source.size,
                   .home = home,
                   .headers = headers};

    krm_guard_begin(job.name, request->memory_limit);
    /* A directory that is gone has no files, and neither has this one. */
    bool entered = !chdir(words[0]) || !chdir("/proc/self/fdinfo");
    krm_run_job(&job, &code);
    const krm_bytes *inputs = krm_recorded_inputs();
    if (code.failed || inputs->failed)
        krm_abandon_job(KRM_OVER_MEMORY);
    bool left = !chdir("/"); /* so as not to keep a file system busy */
    fflush(stdout);
    krm_guard_end();

    krm_reply reply = {
        .verdict = job.verdict,
        .repeatable = entered && !job.unrepeatable,
        .last = !left || job.spoils_worker || krm_resident_bytes() > RETIRE_ABOVE_BYTES,
        .code_bytes = job.verdict ? 0 : code.size,
        .input_bytes = inputs->size,
    };
    /* In one piece, so that the caller is woken once. */
    krm_bytes message = {0};
    krm_bytes_add(&message, &reply, sizeof reply);
    krm_bytes_add(&message, code.data, reply.code_bytes);
    krm_bytes_add(&message, inputs->data, reply.input_bytes);
    if (message.failed)
        errx(1, "it ran out of memory");
    send_all(message.data, message.size);
    krm_bytes_free(&message);
    krm_bytes_free(&strings);
    krm_bytes_free(&list);
    krm_bytes_free(&source);
    krm_bytes_free(&code);
    return !reply.last;
}

int main(int argc, char **argv)
{
    struct stat socket;
    if (argc != 1 || fstat(KRM_WORKER_SOCKET, &socket) || !S_ISSOCK(socket.st_mode))
        errx(2, "this is libkermes-compiler's worker; use `krm cc`");
    const char *home = dirname(argv[0]);
    char link[PATH_MAX], headers[PATH_MAX];
    snprintf(link, sizeof link, "%s/include", home);
    if (!realpath(link, headers))
        err(1, "%s", link);

    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmParser();
    LLVMInitializeAMDGPUAsmPrinter();
    krm_guard_install();
    krm_request request;
    do {
        if (!poll(&(struct pollfd){KRM_WORKER_SOCKET, POLLIN, 0}, 1, IDLE_MS))
            break;
        receive(&request, sizeof request);
        if (request.protocol != KRM_PROTOCOL)
            errx(1, "it is from another release of Kermes than the library");
    } while (serve(&request, home, headers));
    _exit(0);
}
