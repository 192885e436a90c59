/* What one `krm sim` run counted and found, shared by every process under it. */
#pragma once

#include <stdint.h>

typedef enum vgpu_counter {
    VGPU_DISPATCHES,
    VGPU_BARRIERS,
    VGPU_NEEDLESS_BARRIERS,
    VGPU_WAVE_INSTRUCTIONS,
    VGPU_MATRIX_INSTRUCTIONS,
    VGPU_PM4_DWORDS,
    VGPU_INDIRECT_BUFFERS,
    VGPU_DOORBELLS,
    VGPU_COUNTER_COUNT,
} vgpu_counter;

/* Fields that do not apply are NULL or zero. */
typedef struct vgpu_violation {
    const char *kind;    /* a stable slug, such as "lds-race" */
    const char *message; /* a sentence: what happened, and what would prevent it */
    const char *kernel;
    const char *instruction;
    const char *source; /* file:line */
    const char *other;  /* the other party */
    uint64_t address;
} vgpu_violation;

/* Both are callable from any thread, and what they record survives a crash. */
void vgpu_count(vgpu_counter counter, int64_t amount);
void vgpu_report(const vgpu_violation *violation);
