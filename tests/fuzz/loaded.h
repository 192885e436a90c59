#pragma once

#include "loader/internal.h"

/* The chip that an object or bundle is for, or else gfx1100. */
const krm_chip *chip_for(const uint8_t *data, size_t size);

/* Loads it, and requires all that the runtime relies on in whatever the loader accepts. */
void load_and_check(const void *data, size_t size, const krm_chip *chip);
