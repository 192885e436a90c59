/* Stands in for the runtime, and tells the recorder what test_trace.py asks it to:
 *     scripted commands | crowd | many COUNT */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "base/trace.h"

enum { MAX_SPANS = 8, THREADS = 4, EACH = 5000 };

static __attribute__((noinline)) uint64_t submit(const krm_trace_command *command)
{
    KRM_TRACE_CALL();
    return krm_tracer->command(command);
}

/* In hexadecimal. */
static uint64_t take(char **line)
{
    return strtoull(*line, line, 16);
}

/* A line is a command: its fields, its times, its spans, its packets, and its name. */
static void commands(void)
{
    char *line = NULL;
    uint64_t replay = 0, start = krm_now_ns() + KRM_MILLISECONDS(60000);
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        char *at = line;
        krm_trace_span spans[MAX_SPANS];
        uint32_t dwords[64];
        krm_trace_command command = {.spans = spans};
        command.kind = (krm_trace_kind)take(&at);
        command.queue.index = (uint16_t)take(&at);
        command.barrier = (uint32_t)take(&at);
        command.cause = (krm_trace_cause)take(&at);
        command.cause_span = (uint32_t)take(&at);
        command.ordered = (krm_trace_cause)take(&at);
        command.value = take(&at);
        command.replay = take(&at) ? replay : 0;
        uint64_t begin = take(&at), end = take(&at);
        command.span_count = (uint32_t)take(&at);
        for (krm_trace_span *span = spans; span < spans + command.span_count; span++) {
            span->address = take(&at);
            span->size = take(&at);
            span->access = (uint32_t)take(&at);
            span->exact = (uint32_t)take(&at);
        }
        krm_trace_format format = (krm_trace_format)take(&at);
        size_t count = take(&at);
        for (size_t i = 0; i < count; i++)
            dwords[i] = (uint32_t)take(&at);
        at[strcspn(at, "\n")] = 0;
        command.name = at[1] ? at + 1 : NULL;

        uint64_t number = submit(&command);
        replay = command.kind == KRM_TRACE_REPLAY ? number : replay;
        if (krm_tracer->packets)
            krm_tracer->packets(format, dwords, count);
        if (end)
            krm_tracer->ran(number, start + begin, start + end);
    }
    free(line);
}

/* Each launch reads what the one before wrote. */
static void chain(uint16_t queue, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        const krm_trace_span spans[] = {{KRM_MIB(i), 4096, KRM_EFFECT_READS, 1},
                                        {KRM_MIB(i + 1), 4096, KRM_EFFECT_WRITES, 1}};
        uint64_t number = submit(&(krm_trace_command){.name = "link",
                                                      .queue.index = queue,
                                                      .spans = spans,
                                                      .span_count = 2,
                                                      .barrier = i ? KRM_TRACE_WAITS : 0,
                                                      .cause = KRM_TRACE_READ_AFTER_WRITE});
        uint64_t now = krm_now_ns();
        krm_tracer->ran(number, now, now + 10);
    }
}

static void *run_chain(void *queue)
{
    chain((uint16_t)(uintptr_t)queue, EACH);
    return NULL;
}

static __attribute__((noinline)) void die(void)
{
    KRM_TRACE_CALL();
    raise(SIGKILL);
}

/* Threads in two processes, with every descriptor closed, and then a sudden end. */
static void crowd(void)
{
    chain(THREADS, 1);
    closefrom(3);
    pid_t child = fork();
    pthread_t threads[THREADS];
    for (uintptr_t i = 1; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run_chain, (void *)i);
    run_chain(NULL);
    for (size_t i = 1; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (child && waitpid(child, NULL, 0) == child)
        die(); /* the last call */
    _exit(0);
}

int main(int argc, char **argv)
{
    if (argc < 2 || !KRM_TRACING)
        errx(2, "run this under `krm trace`, with a scenario");
    if (!strcmp(argv[1], "commands"))
        commands();
    else if (!strcmp(argv[1], "crowd"))
        crowd();
    else if (argc > 2)
        chain(0, strtoull(argv[2], NULL, 10));
    return 0;
}
