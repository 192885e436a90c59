/* AMD's compiler library, as HIP 6.3 ships it (version 2.8). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

void comgr_open(const char *path);

/* Compiles HIP source or LLVM IR at -O3 for gfx1100, and links it. The caller frees the result. */
void *comgr_compile(const char *source, bool is_hip, size_t *out_size);
