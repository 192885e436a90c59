#include "memory/address_map.h"

#include <stdlib.h>

#define LEAF_BITS 13
#define LEAF_SHIFT (KRM_FRAGMENT_SHIFT + LEAF_BITS)

typedef struct entry {
    struct krm_block *_Atomic block;
    /* A block's last fragment may end in someone else's memory. Keeping the end here lets a
     * lookup of that memory leave the block alone, which another thread may be freeing. */
    _Atomic uint64_t end;
} entry;

/* Leaves are never freed, so readers need no lock. */
static entry *_Atomic leaves[(size_t)1 << (KRM_ADDRESS_BITS - LEAF_SHIFT)];

static entry *find_entry(uint64_t address)
{
    if (address >> KRM_ADDRESS_BITS)
        return NULL;
    entry *leaf = leaves[address >> LEAF_SHIFT];
    return leaf ? &leaf[(address >> KRM_FRAGMENT_SHIFT) % (1u << LEAF_BITS)] : NULL;
}

static void set_range(const krm_buffer *buffer, struct krm_block *block)
{
    uint64_t end = buffer->address + buffer->size;
    for (uint64_t address = buffer->address; address < end; address += KRM_FRAGMENT_BYTES) {
        entry *found = find_entry(address);
        if (found) {
            found->block = block;
            found->end = block ? end : 0;
        }
    }
}

krm_status krm_address_map_insert(const krm_buffer *buffer, struct krm_block *block)
{
    uint64_t last = (buffer->address + buffer->size - 1) >> LEAF_SHIFT;
    for (uint64_t i = buffer->address >> LEAF_SHIFT; i <= last; i++) {
        if (leaves[i])
            continue;
        entry *leaf = calloc(1u << LEAF_BITS, sizeof *leaf), *absent = NULL;
        if (!leaf)
            return krm_out_of_host_memory();
        if (!atomic_compare_exchange_strong(&leaves[i], &absent, leaf))
            free(leaf);
    }
    set_range(buffer, block);
    return KRM_OK;
}

void krm_address_map_remove(const krm_buffer *buffer)
{
    set_range(buffer, NULL);
}

struct krm_block *krm_address_map_find(uint64_t address)
{
    entry *found = find_entry(address);
    return found && address < found->end ? found->block : NULL;
}
