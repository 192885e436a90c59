/* Buffer objects, whichever interface made them. */
#pragma once

#include <linux/dma-buf.h>

#include "base/uapi.h"
#include "vgpu/driver/arena.h"
#include "vgpu/driver/fence.h"

typedef enum buffer_place {
    BUFFER_VRAM,
    BUFFER_GTT,
    BUFFER_USER,      /* the program's own pages */
    BUFFER_REGISTERS, /* doorbells and the like */
} buffer_place;

/* A DRM client that may map the buffer. `handle` is 0 where KFD gave the right. */
typedef struct buffer_holder {
    struct drm_file *client;
    uint32_t handle;
    struct buffer_holder *next;
} buffer_holder;

/* What another process needs in order to share a buffer. */
typedef struct buffer_traits {
    uint32_t gpu;
    buffer_place place;
    uint64_t size, alignment;
    uint64_t domains, flags; /* as GEM_CREATE takes them */
    bool host_visible;
    uint64_t tiling, metadata_flags;
    uint32_t metadata_bytes, metadata[64];
} buffer_traits;

typedef struct buffer {
    uint32_t references;
    buffer_traits traits;
    arena_block block;
    bool charged;               /* against its GPU's heaps */
    uint64_t visible_bytes;     /* of that charge */
    bool read_only;             /* user pages that the GPU may not write */
    struct vm *always_valid;    /* the one address space that needs no list to use it */
    _Atomic uint32_t listed;    /* by unfinished jobs */
    _Atomic uint32_t validated; /* a bit for each GPU on which a job has named it */
    _Atomic bool *settled;      /* per granule: no longer awaits its garbage. NULL if none does */
    fence *readers, *writers;   /* its reservation */
    buffer_holder *holders;
    struct mapping *mappings;
    struct open_file *dmabuf;
    struct foreign_memory *foreign; /* where another process owns the pages */
} buffer;

/* Charges the heap. VRAM holds garbage unless the flags ask for it cleared. */
int buffer_create(const buffer_traits *traits, buffer **out);
/* Zeroed memory that is not charged, for the driver's own use and for imports. */
int buffer_create_uncharged(const buffer_traits *traits, buffer **out);
int buffer_wrap_user_pages(uint32_t gpu, uint64_t address, uint64_t size, uint64_t flags,
                           buffer **out);
/* -EFAULT unless a buffer's user pages are there, with the rights that the GPU needs. */
int buffer_fault_in(const buffer *user);
buffer *buffer_retain(buffer *shared);
void buffer_release(buffer *shared);

bool user_pages_are_mapped(const uint8_t *start, uint64_t size);
uint64_t heap_free_bytes(uint32_t gpu, vgpu_heap heap);

/* NULL unless a buffer starts there. */
buffer *buffer_at_offset(uint64_t offset);
uint64_t buffer_mmap_offset(const buffer *mapped);
/* Call before the CPU can write it. */
void buffer_expose(buffer *exposed);
/* For the GPU, without the lock: readies the byte at `offset`, and narrows [*start, *end) to
 * bytes around it that are ready too. */
void buffer_touch(buffer *touched, uint64_t offset, uint64_t *start, uint64_t *end);
void buffers_lose_vram(uint32_t gpu);

int buffer_add_holder(buffer *held, struct drm_file *client, uint32_t handle);
void buffer_remove_holder(buffer *held, struct drm_file *client, uint32_t handle);
/* Prefers the holder that has a handle. */
const buffer_holder *buffer_find_holder(const buffer *held, const struct drm_file *client);
/* Adds what a new reader, or a new writer, must wait for to `*set`. */
int buffer_collect_fences(const buffer *shared, bool writing, fence **set);

/* dma-buf. Import gives a new reference. */
int dmabuf_export(buffer *exported, int flags);
int dmabuf_import(int fd, buffer **out);
/* The file and offset that hold a buffer's pages. */
int dmabuf_backing(const buffer *mapped, uint64_t *out_offset);
void dmabuf_forget_import(buffer *imported);

int dmabuf_sync(buffer *shared, struct dma_buf_sync *args);
int dmabuf_export_fences(buffer *shared, struct dma_buf_export_sync_file *args);
int dmabuf_import_fence(buffer *shared, struct dma_buf_import_sync_file *args);
