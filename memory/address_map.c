#include "memory/address_map.h"

#include <stdlib.h>

krm_fragment *_Atomic krm_leaves[];

static void set_range(const krm_buffer *buffer, struct krm_block *block)
{
    uint64_t end = buffer->address + buffer->size;
    for (uint64_t address = buffer->address; address < end; address += KRM_FRAGMENT_BYTES) {
        krm_fragment *found = krm_fragment_at(address);
        if (found) {
            found->block = block;
            found->end = block ? end : 0;
        }
    }
}

krm_status krm_address_map_insert(const krm_buffer *buffer, struct krm_block *block)
{
    uint64_t last = (buffer->address + buffer->size - 1) >> KRM_LEAF_SHIFT;
    for (uint64_t i = buffer->address >> KRM_LEAF_SHIFT; i <= last; i++) {
        if (krm_leaves[i])
            continue;
        krm_fragment *leaf = calloc(1u << KRM_LEAF_BITS, sizeof *leaf), *absent = NULL;
        if (!leaf)
            return krm_out_of_host_memory();
        if (!atomic_compare_exchange_strong(&krm_leaves[i], &absent, leaf))
            free(leaf);
    }
    set_range(buffer, block);
    return KRM_OK;
}

void krm_address_map_remove(const krm_buffer *buffer)
{
    set_range(buffer, NULL);
}
