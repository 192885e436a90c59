/* A GPU's memory, carved from kernel buffers. The bookkeeping stays on the host, which cannot
 * touch VRAM. The caller serialises calls on one heap. */
#pragma once

#include <sys/queue.h>

#include "base/util.h"
#include "kmd-iface/kmd.h"

#define KRM_MIN_ALIGNMENT 256
#define KRM_MAX_SLOT_BYTES KRM_KIB(448)      /* a larger allocation has a block to itself */
#define KRM_HEAP_KINDS (KRM_MEMORY_HOST + 1) /* those that share blocks, and keep empty ones */
#define KRM_SIZE_CLASSES 40
#define KRM_TRACKERS 14 /* one for each queue, and one for recording graphs */

/* When one tracker last saw an allocation read and written. */
typedef struct krm_stamps {
    uint64_t read, write;
} krm_stamps;

typedef struct krm_allocation {
    struct krm_block *block;
    uint64_t address;
    uint64_t size; /* as asked for; zero once it is hidden */
    SLIST_ENTRY(krm_allocation) link;
    krm_stamps *stamps; /* the first tracker's. A tracker has those of a block's slots together */
    uint32_t stamp_stride; /* to the next tracker's */
    bool is_kept;          /* freed during a capture, so that its graph has it */
} krm_allocation;
typedef SLIST_HEAD(krm_allocation_list, krm_allocation) krm_allocation_list;

static inline krm_stamps *krm_stamps_of(const krm_allocation *allocation, uint32_t tracker)
{
    return allocation->stamps + (size_t)(tracker * allocation->stamp_stride);
}

/* A block's trait: the host, a peer or another process can reach its memory. */
enum { KRM_SHARED_MEMORY = 16 };

/* One kernel buffer, divided into equal slots. Launches look at blocks with no lock, and may hold a
 * stale pointer, so a block's memory is only ever reused for another of as many slots. */
typedef struct krm_block {
    /* Its heap, if a pointer into a slot or just past it means that slot and no other. */
    const struct krm_heap *_Atomic plain_for;
    uint64_t slot_reciprocal; /* of the stride, times 2^KRM_RECIPROCAL_BITS; 0 for one slot */
    uint32_t traits;

    struct krm_heap *heap;
    krm_buffer buffer;
    uint64_t slot_bytes, stride;
    uint32_t slot_count, slots_made, slots_in_use;
    krm_allocation_list free_slots;
    bool single_use;               /* it goes back to the kernel with its allocation */
    struct krm_block **pieces;     /* of a reservation: the block behind each fragment */
    struct krm_block *reservation; /* of such a piece */
    uint64_t inode;                /* of a dma-buf */
    krm_allocation *original;      /* the first mapping of that, if this is another */
    uint64_t original_offset;      /* from this one's addresses to those */
    struct krm_block_list *list;   /* the one it is on */
    TAILQ_ENTRY(krm_block) link;
    krm_allocation slots[]; /* and an unused one for the space after the last, and their stamps */
} krm_block;
typedef TAILQ_HEAD(krm_block_list, krm_block) krm_block_list;

typedef struct krm_heap {
    krm_gpu *gpu;
    uint64_t device_limit, device_bytes;
    krm_block_list partial[KRM_HEAP_KINDS][KRM_SIZE_CLASSES];
    krm_block_list full, registered, dma_bufs;
    krm_block_list spare; /* empty, newest first */
    uint64_t spare_bytes;
    krm_block_list retired[2]; /* with no buffer: of one slot, and of several */
    void *parts;               /* that the caller has declared; a tree of <search.h> */
    _Atomic uint64_t layout;   /* rises whenever a pointer may have come to mean something else */
} krm_heap;

#define KRM_RECIPROCAL_BITS 42 /* exact for a fragment's offsets and a slot's strides */

/* The address is in one of the block's fragments. */
static inline krm_allocation *krm_slot_at(krm_block *block, uint64_t address)
{
    return &block->slots[address % KRM_FRAGMENT_BYTES * block->slot_reciprocal >>
                         KRM_RECIPROCAL_BITS];
}

/* A limit of zero is the card's. */
void krm_heap_init(krm_heap *heap, krm_gpu *gpu, uint64_t device_limit);
void krm_heap_finish(krm_heap *heap);

/* Takes memory that the heap already holds; NULL if none fits. `size` is from 1 to 2^47. For
 * code, one that is a power of two, up to 2 MiB, is aligned to itself. */
krm_allocation *krm_heap_reuse(krm_heap *heap, krm_memory_kind kind, uint64_t size);

/* The same from a new kernel buffer. */
krm_status krm_heap_grow(krm_heap *heap, krm_memory_kind kind, uint64_t size, krm_allocation **out);

/* Takes it out of lookups, with its declared parts. Setting its size brings it back. */
void krm_heap_hide(krm_heap *heap, krm_allocation *allocation);

/* No queued work may still use it. */
void krm_heap_release(krm_heap *heap, krm_allocation *allocation);

/* Returns empty blocks to the kernel until they hold at most `keep_bytes`. */
void krm_heap_trim(krm_heap *heap, uint64_t keep_bytes);

/* Makes a single-use block for one allocation. With a reservation it is a piece of
 * that, which lives until it and all its pieces are released. */
krm_status krm_heap_dedicate(krm_heap *heap, krm_buffer wanted, krm_block *reservation,
                             krm_allocation **out);

/* The live allocation that holds `address`, or NULL. */
krm_allocation *krm_heap_find(krm_heap *heap, uint64_t address);

/* The same, for an allocation that starts there. */
krm_allocation *krm_heap_find_start(krm_heap *heap, uint64_t address);

/* The live allocation closest to `address`, or NULL if there is none. Slow. */
const krm_allocation *krm_heap_nearest(krm_heap *heap, uint64_t address);

/* What `size` bytes take up. */
uint64_t krm_slot_bytes(uint64_t size);

static inline krm_block **krm_piece_at(const krm_block *reservation, uint64_t address)
{
    return &reservation->pieces[(address - reservation->buffer.address) >> KRM_FRAGMENT_SHIFT];
}
