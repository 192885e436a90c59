/* Counts what the core takes from the system, and makes its calls fail. The core is linked in
 * whole, with these calls wrapped. */
#pragma once

#include <stdbool.h>

extern _Atomic long live_allocations, mapped_bytes;

/* The program supplies this. `request` is an ioctl's, or else zero. */
bool should_fail(const char *call, unsigned long request);

/* Of a directory such as /proc/self/fd. */
long count_entries(const char *directory);
