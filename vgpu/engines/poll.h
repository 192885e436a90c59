/* Waiting for memory to change. A store to a doorbell or a signal wakes nobody, so it is polled. */
#pragma once

#include <stdbool.h>

#define POLL_SPIN_NS 200000
#define POLL_SHORTEST_SLEEP_NS 50000
#define POLL_LONGEST_SLEEP_NS 8000000
#include <stdint.h>

/* Returns once `ready` has. Any waiting thread may call it, so it only reads memory. */
void poll_until(bool (*ready)(void *context), void *context);

/* Has the sleepers look now, after a change that the simulator itself made. */
void poll_nudge(void);
