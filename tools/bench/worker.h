/* A worker is a fresh process that takes one row's samples on one side. It prints a line for each
 * thing that it has to say, led by one of these marks. */
#pragma once

#include "tools/bench/runtime.h"

enum { SAYS_SAMPLE = '=', SAYS_FACT = ':', SAYS_SKIPPED = '-', SAYS_FAILED = '!' };

#define WORKER_OPTION "--worker"
#define WORKER_PROBE "probe" /* in place of a row: open the device and describe it */
#define WORKER_SECONDS 60

/* What follows the option. */
enum {
    WORKER_ROW,
    WORKER_RUNTIME,
    WORKER_CHIP,
    WORKER_DEVICE,
    WORKER_PCI_ADDRESS,
    WORKER_LIBRARY,
    WORKER_ARGUMENTS,
};

int bench_work(char **arguments);

extern const bench_runtime *gpu;
extern bench_setting setting;

void bench_sample(double value);
void bench_tell(const char *fact, const char *value);
_Noreturn void bench_skip(const char *reason);
__attribute__((format(printf, 1, 2))) _Noreturn void bench_fail(const char *format, ...);
