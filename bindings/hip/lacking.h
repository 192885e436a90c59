/* The calls that the library lacks. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* The one library has this name. Its others lead to it. */
#define HIP_SONAME "libamdhip64.so.7"

/* What a stand-in does. */
int hip_refuse(atomic_flag *said, const char *name);
bool hip_is_stand_in(const void *function);

/* Exported, for `krm hip --check`. */
__attribute__((visibility("default"))) bool krm_hip_has(const char *name);
