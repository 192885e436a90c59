#include "tools/bench/worker.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/bench/rows.h"

const bench_runtime *gpu;
bench_setting setting;

/* A runtime's own exit handlers are no part of any row, and may hang after a failure. */
static _Noreturn void finish(int status)
{
    _exit(fflush(stdout) ? 1 : status);
}

void bench_sample(double value)
{
    printf("%c%.9g\n", SAYS_SAMPLE, value);
}

void bench_tell(const char *fact, const char *value)
{
    printf("%c%s=%s\n", SAYS_FACT, fact, value);
}

void bench_skip(const char *reason)
{
    printf("%c%s\n", SAYS_SKIPPED, reason);
    finish(0);
}

void bench_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    putchar(SAYS_FAILED);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
    finish(1);
}

int bench_work(char **arguments)
{
    alarm(WORKER_SECONDS);
    gpu = strcmp(arguments[WORKER_RUNTIME], "hip") ? &kermes_runtime : &hip_runtime;
    setting = (bench_setting){.chip = arguments[WORKER_CHIP],
                              .device = (int)strtol(arguments[WORKER_DEVICE], NULL, 10),
                              .pci_address = arguments[WORKER_PCI_ADDRESS],
                              .library = arguments[WORKER_LIBRARY]};
    if (gpu->load_library)
        gpu->load_library(&setting);
    if (!strcmp(arguments[WORKER_ROW], WORKER_PROBE)) {
        gpu->open(&setting, false);
        gpu->stream();
        gpu->describe();
        finish(0);
    }
    for (const bench_row *const *row = bench_rows(); *row; row++) {
        if (!strcmp((*row)->name, arguments[WORKER_ROW])) {
            (*row)->measure(*row);
            finish(0);
        }
    }
    bench_fail("there is no row \"%s\"", arguments[WORKER_ROW]);
}
