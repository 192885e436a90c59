/* The clock that a chip holds within its power limit. */
#pragma once

#include "base/util.h"
#include "vgpu/timing/constants.h"

/* Switching power goes as activity times the clock times the voltage squared, and the voltage as
 * the clock. So at a fixed power the clock goes as the inverse cube root of the activity. The
 * arguments are the shares of time in which those pipes are busy. */
static inline double power_clock_mhz(const timing_constants *k, double matrix, double vector)
{
    double activity = KRM_MIN(matrix + k->vector_power * vector, 1);
    double clock = KRM_MAX(k->peak_mhz, k->clock_mhz), least = k->clock_mhz / clock;
    if (activity <= least * least * least)
        return clock;
    /* Newton's method, since cbrt's last bit depends on the host's library. */
    double root = 1;
    for (unsigned i = 0; i < 6; i++)
        root = (2 * root + activity / (root * root)) / 3;
    return k->clock_mhz / root;
}
