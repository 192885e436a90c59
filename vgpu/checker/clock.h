/* The host's clocks, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Zero if there is no such clock. */
static inline uint64_t vgpu_clock_ns(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static inline uint64_t vgpu_now_ns(void)
{
    return vgpu_clock_ns(CLOCK_MONOTONIC);
}

static inline struct timespec vgpu_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / 1000000000),
                             .tv_nsec = (long)(ns % 1000000000)};
}
