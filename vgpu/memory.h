/* One GPU's view of memory, as the engines and shaders see it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum vgpu_rights { VGPU_READ = 1, VGPU_WRITE = 2, VGPU_EXECUTE = 4 };

/* The page table's memory type: how this GPU's caches treat the page. */
typedef enum vgpu_mtype { VGPU_MTYPE_NC, VGPU_MTYPE_RW, VGPU_MTYPE_CC, VGPU_MTYPE_UC } vgpu_mtype;

/* A page-aligned part of one mapping. `host` stays safe to touch after an unmap. Two mappings of
 * the same bytes, on any GPU, have the same `host`, so it serves as the physical address. */
typedef struct vgpu_window {
    uint64_t va, size;
    uint8_t *host;
    uint32_t rights;
    vgpu_mtype mtype;
    bool local;        /* this GPU's VRAM, not system memory or a peer's */
    bool host_visible; /* the CPU can map it */
} vgpu_window;

typedef struct vgpu_memory {
    /* Walks the page tables; false where nothing is mapped. Callable from any thread. */
    bool (*find)(struct vgpu_memory *memory, uint64_t va, vgpu_window *out);
    /* Rises with each unmap, which outdates every window found before it. */
    _Atomic uint64_t generation;
} vgpu_memory;
