/* What the timing model knows of a chip, beyond vgpu_chip. constants.def is the table. */
#pragma once

#include <stddef.h>

#include "vgpu/chip.h"

typedef struct timing_constants {
#define CONSTANT(name, ...) double name;
#include "vgpu/timing/constants.def"
#undef CONSTANT
} timing_constants;

enum { TIMING_CONSTANT_COUNT = sizeof(timing_constants) / sizeof(double) };

typedef struct timing_constant {
    const char *name, *meaning, *source;
    size_t offset;
    double least, values[VGPU_CHIP_COUNT];
} timing_constant;

extern const timing_constant timing_table[TIMING_CONSTANT_COUNT];

timing_constants timing_defaults(const vgpu_chip *chip);

static inline double *timing_value(timing_constants *in, const timing_constant *which)
{
    return (double *)((char *)in + which->offset);
}
