/* What a kernel may touch, as the compiler proves it and the queues use it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { KRM_EFFECT_READS = 1, KRM_EFFECT_WRITES = 2 };

/* Eight bytes of the arguments, through which the kernel reaches only the allocation they name. */
typedef struct krm_pointer_effect {
    uint32_t offset; /* in the argument segment, and perhaps not aligned */
    uint32_t access;
} krm_pointer_effect;

typedef struct krm_global_effect {
    uint64_t address, size; /* on the GPU */
    uint32_t access;
} krm_global_effect;

/* Zeros mean that nothing is known. Arguments and variables that are not listed are not touched,
 * apart from data that nothing can write. */
typedef struct krm_effects {
    bool known;
    bool observable; /* another agent can watch it run, so it is ordered against everything */
    uint32_t pointer_count, global_count;
    krm_pointer_effect *pointers;
    krm_global_effect *globals;
} krm_effects;
