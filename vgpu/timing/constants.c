#include "vgpu/timing/constants.h"

const timing_constant timing_table[TIMING_CONSTANT_COUNT] = {
#define CONSTANT(name, least, meaning, source, ...) \
    {#name, meaning, source, offsetof(timing_constants, name), least, {__VA_ARGS__}},
#include "vgpu/timing/constants.def"
};

timing_constants timing_defaults(const vgpu_chip *chip)
{
    timing_constants out;
    for (size_t i = 0; i < TIMING_CONSTANT_COUNT; i++)
        *timing_value(&out, &timing_table[i]) = timing_table[i].values[chip - vgpu_chips];
    return out;
}
