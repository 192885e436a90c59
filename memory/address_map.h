/* From an address to the heap block that holds it, on any GPU of the process. It is a radix table
 * over 2 MiB fragments, each of which belongs to at most one block. */
#pragma once

#include "base/util.h"
#include "kmd-iface/kmd.h"

#define KRM_LEAF_BITS 13
#define KRM_LEAF_SHIFT (KRM_FRAGMENT_SHIFT + KRM_LEAF_BITS)

struct krm_block;

typedef struct krm_fragment {
    struct krm_block *_Atomic block;
    _Atomic uint64_t end; /* a block's last fragment may end in someone else's memory */
} krm_fragment;

/* Leaves are never freed, so readers need no lock. */
extern KRM_INTERNAL krm_fragment *_Atomic krm_leaves[1 << (KRM_ADDRESS_BITS - KRM_LEAF_SHIFT)];

krm_status krm_address_map_insert(const krm_buffer *buffer, struct krm_block *block);
void krm_address_map_remove(const krm_buffer *buffer);

static inline krm_fragment *krm_fragment_at(uint64_t address)
{
    uint64_t index = address >> KRM_LEAF_SHIFT;
    krm_fragment *leaf = index < KRM_COUNT(krm_leaves) ? krm_leaves[index] : NULL;
    return leaf ? &leaf[(address >> KRM_FRAGMENT_SHIFT) % (1u << KRM_LEAF_BITS)] : NULL;
}

/* Takes no lock. NULL for an address outside every block. */
static inline struct krm_block *krm_address_map_find(uint64_t address)
{
    krm_fragment *found = krm_fragment_at(address);
    return found && address < found->end ? found->block : NULL;
}
