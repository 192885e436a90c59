/* From an address to the heap block that holds it, on any GPU of the process. It is a radix table
 * over 2 MiB fragments, each of which belongs to at most one block. */
#pragma once

#include "kmd-iface/kmd.h"

struct krm_block;

krm_status krm_address_map_insert(const krm_buffer *buffer, struct krm_block *block);
void krm_address_map_remove(const krm_buffer *buffer);

/* Takes no lock. NULL for an address outside every block. */
struct krm_block *krm_address_map_find(uint64_t address);
