/* The tile layer: how matrix kernels move operands from memory through LDS into the matrix unit.
 * A kernel in C23 is written once on it, and one header for each architecture supplies the rest.
 * Tile sizes and types are passed as values, and fold away when the calls are inlined.
 * docs/gemm.md is its manual. */
#pragma once

#include <kermes/tile/load.h>
#include <kermes/tile/slab.h>
