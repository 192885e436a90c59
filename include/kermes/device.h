/* The device library: all that a kernel needs. Compile with `krm cc`; docs/kernels.md is its
 * manual. CUDA and HIP sources have it already. */
#pragma once

#include <kermes/device/atomic.h>
#include <kermes/device/floats.h>
#include <kermes/device/grid.h>
#include <kermes/device/libc/assert.h>
#include <kermes/device/math.h>
#include <kermes/device/print.h>
#include <kermes/device/wave.h>
