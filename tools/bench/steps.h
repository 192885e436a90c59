/* Single-steps the calling thread with the trap flag, which needs no privilege and no counters. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `visit` runs in a signal handler, before each instruction of `call` and a few of our own. Returns
 * false, with nothing run, on a host that has no such flag. */
bool step_through(void (*call)(void), void (*visit)(uintptr_t address));
