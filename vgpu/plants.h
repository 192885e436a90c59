#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum vgpu_plant {
#define PLANT(symbol, name, effect) PLANT_##symbol,
#include "vgpu/plants.def"
#undef PLANT
} vgpu_plant;

/* `plants` has a bit for each. */
static inline bool is_planted(uint32_t plants, vgpu_plant plant)
{
    return plants >> plant & 1;
}
