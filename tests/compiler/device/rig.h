/* Compiles this directory's sources for the open device, and runs their kernels. */
#pragma once

#include <kermes/compiler.h>

#include "tests/fixture.h"

/* `flags` may be NULL. A warning fails the test. */
krm_module *module_from_file(const char *name, const char *const *flags);
krm_module *module_from_text(const char *name, const char *source, const char *const *flags);

void launch(krm_module *module, const char *name, krm_dim3 grid, krm_dim3 block, void **args);
