/* AMD's compiler library, as HIP 6.3 ships it (version 2.8). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Of the directory that has libamd_comgr.so and libhiprtc.so. */
void comgr_open(const char *directory);

/* Compiles HIP source or LLVM IR at -O3 for gfx1100, and links it. The caller frees the result. */
void *comgr_compile(const char *source, bool is_hip, size_t *out_size);

/* The same for HIP source through hiprtc, which gives comgr HIP's own headers too. */
void *hiprtc_compile(const char *source, size_t *out_size);
