/* Decoded code, kept from one dispatch to the next as straight-line blocks. */
#pragma once

#include "vgpu/shader/wave.h"

struct block {
    uint64_t pc, end;
    uint32_t count, matrix_count;
    block *successors[2]; /* the next in memory, and the last one jumped to */
    instruction *code;
    uint8_t *bytes;
    uint64_t serial; /* the last dispatch that compared `bytes` with memory */
    const vgpu_chip *chip;
    bool wave32;
    struct routine *timing; /* owned; NULL until the timing model meets the block */
    block *next_in_bucket;
};

enum { BLOCK_BUCKETS = 4096 };

struct program_cache {
    block *buckets[BLOCK_BUCKETS];
    uint64_t serial;
    size_t instructions;
};

void programs_begin_dispatch(program_cache *cache);
/* Decodes again if the bytes at `pc` have changed since an earlier dispatch. */
block *programs_find(run *r, uint64_t pc);
void programs_clear(program_cache *cache);

/* Copies up to `size` bytes, stopping at the first that lacks `rights`. Returns how many. */
size_t memory_peek(vgpu_memory *memory, uint64_t va, uint32_t rights, void *to, size_t size);
