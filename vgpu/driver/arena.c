#include "vgpu/driver/arena.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/util.h"
#include "vgpu/driver/driver.h"
#include "vgpu/driver/libc.h"

/* Blocks are powers of two: that wastes only address space. */
enum { SIZE_CLASSES = 48, SLAB_BYTES = 64 << 20, QUARANTINE_BLOCKS = 64 };

typedef struct free_block {
    arena_block block;
    STAILQ_ENTRY(free_block) link;
} free_block;

typedef struct size_class {
    arena_block slab;
    uint64_t slab_left;
    STAILQ_HEAD(, free_block) freed;
    uint64_t freed_count;
} size_class;

struct arena {
    int fd;
    uint64_t end;
    size_class classes[SIZE_CLASSES];
};

int arena_descriptor(void)
{
    struct stat status;
    /* If the program has closed it, the number may now be a file of its own. */
    if (driver.arena)
        return !libc_fstat(driver.arena->fd, &status) && (uint64_t)status.st_size == ARENA_BYTES
                   ? driver.arena->fd
                   : -EBADF;
    struct arena *arena = calloc(1, sizeof *arena);
    int fd = arena ? memfd_create("kermes-vgpu", MFD_CLOEXEC | MFD_ALLOW_SEALING) : -1;
    if (fd < 0 || ftruncate(fd, ARENA_BYTES) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK)) {
        int error = -errno;
        if (fd >= 0)
            libc_close(fd);
        free(arena);
        return error;
    }
    arena->fd = fd;
    arena->end = SLAB_BYTES; /* offset 0 is never a buffer's */
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        STAILQ_INIT(&arena->classes[i].freed);
    driver.arena = arena;
    return fd;
}

static unsigned order_of(uint64_t size)
{
    return 64 - (unsigned)__builtin_clzll(KRM_MAX(size, (uint64_t)GPU_PAGE) - 1);
}

static uint8_t *map_view(uint8_t *where, uint64_t size, int fd, uint64_t offset)
{
    int flags = MAP_SHARED | MAP_NORESERVE | (where ? MAP_FIXED : 0);
    uint8_t *host = libc_mmap(where, size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);
    if (host == MAP_FAILED)
        return NULL;
    madvise(host, size, MADV_DONTDUMP); /* a core dump would touch every page */
    return host;
}

static int add_slab(struct arena *arena, size_class *class, uint64_t block_bytes)
{
    uint64_t bytes = KRM_MAX(block_bytes, (uint64_t)SLAB_BYTES);
    uint64_t offset = krm_align_up(arena->end, bytes);
    uint8_t *host =
        offset + bytes <= ARENA_BYTES ? map_view(NULL, bytes, arena_descriptor(), offset) : NULL;
    if (!host)
        return -ENOMEM;
    arena->end = offset + bytes;
    class->slab = (arena_block){host, offset};
    class->slab_left = bytes;
    return 0;
}

int arena_allocate(uint64_t size, arena_block *out)
{
    unsigned order = order_of(size);
    if (order >= SIZE_CLASSES)
        return -ENOMEM;
    uint64_t bytes = 1ull << order;
    size_class *class = &driver.arena->classes[order];
    /* Freed blocks rest a while, so that a stale access does not land in the next buffer. */
    if (class->freed_count > (bytes < KRM_GIB(1) ? QUARANTINE_BLOCKS : 1)) {
        free_block *oldest = STAILQ_FIRST(&class->freed);
        STAILQ_REMOVE_HEAD(&class->freed, link);
        class->freed_count--;
        *out = oldest->block;
        free(oldest);
        arena_clear(*out, bytes);
        return 0;
    }
    if (!class->slab_left && add_slab(driver.arena, class, bytes))
        return -ENOMEM;
    *out = class->slab;
    class->slab.host += bytes;
    class->slab.offset += bytes;
    class->slab_left -= bytes;
    return 0;
}

void arena_release(arena_block block, uint64_t size)
{
    size_class *class = &driver.arena->classes[order_of(size)];
    arena_clear(block, size);
    free_block *freed = malloc(sizeof *freed);
    if (!freed)
        return;
    freed->block = block;
    STAILQ_INSERT_TAIL(&class->freed, freed, link);
    class->freed_count++;
}

void arena_clear(arena_block block, uint64_t size)
{
    madvise(block.host, size, MADV_REMOVE);
}

int arena_overlay(uint8_t *host, uint64_t size, int fd, uint64_t offset)
{
    return map_view(host, size, fd, offset) ? 0 : -ENOMEM;
}
