/* How many of a dispatch's workgroups the chip holds at once. */
#pragma once

#include "vgpu/shader/wave.h"
#include "vgpu/timing/constants.h"
#include "vgpu/timing/results.h"

enum { MOST_SIMDS = 4, MOST_SIMD_WAVES = 16 };

/* A unit is what a workgroup lives in: a WGP in RDNA's WGP mode, and otherwise a CU. */
typedef struct occupancy {
    unsigned units;      /* on a die */
    unsigned cus, simds; /* in a unit */
    unsigned groups;     /* that a unit holds */
    unsigned waves;      /* in a group */
    timing_limit limit;
} occupancy;

occupancy occupancy_of(const run *r, const timing_constants *k);
