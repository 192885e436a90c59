/* The chips that the virtual GPU can be. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum vgpu_family {
    VGPU_CDNA2,
    VGPU_CDNA3,
    VGPU_CDNA4,
    VGPU_RDNA2,
    VGPU_RDNA3,
    VGPU_RDNA35,
    VGPU_RDNA4,
} vgpu_family;

typedef struct vgpu_chip {
    const char *name; /* as LLVM spells it */
    vgpu_family family;
    bool integrated;
    uint32_t dies;
    uint32_t shader_engines;       /* per die */
    uint32_t compute_units;        /* per die */
    uint32_t scratch_slots_per_cu; /* waves that may hold scratch at once */
    uint32_t lds_bytes;            /* the most for one workgroup */
} vgpu_chip;

/* NULL for a name that is not in the table. */
const vgpu_chip *vgpu_chip_find(const char *name);
