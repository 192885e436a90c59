/* The memory behind every buffer of one process: a sparse memfd, so that only touched pages cost
 * anything. Device descriptors are opens of that same file, and a buffer's mmap offset is its
 * place in it, so a program that bypasses libc's mmap still gets the right pages. */
#pragma once

#include <stdint.h>

/* Mapping an offset past this succeeds, and touching it raises SIGBUS. */
#define ARENA_BYTES (1ull << 50)

typedef struct arena_block {
    uint8_t *host; /* never unmapped */
    uint64_t offset;
} arena_block;

/* Creates the file on first use. */
int arena_descriptor(void);
/* The block is zero, and aligned in the file to its size. */
int arena_allocate(uint64_t size, arena_block *out);
void arena_release(arena_block block, uint64_t size);
/* Gives the pages back to the host. */
void arena_clear(arena_block block, uint64_t size);
/* Shows another file's pages at `host`; `fd` may be the arena's own, to undo that. */
int arena_overlay(uint8_t *host, uint64_t size, int fd, uint64_t offset);
