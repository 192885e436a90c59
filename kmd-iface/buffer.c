/* Buffers, and the addresses that they live at. */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "kmd-iface/path.h"

/* A GPU address is reserved in the CPU's address space too. That keeps it apart from host
 * pointers, from other GPUs, and from other users of this GPU in the process. */
static krm_status reserve_address(krm_buffer *buffer)
{
    uint64_t alignment =
        buffer->size > KRM_LARGE_BUFFER_BYTES ? KRM_FRAGMENT_BYTES : KRM_PAGE_BYTES;
    uint64_t slack = alignment - KRM_PAGE_BYTES;
    char *start = mmap(NULL, buffer->size + slack, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return krm_fail(KRM_ERR_NO_MEMORY,
                        "could not reserve %" PRIu64 " bytes of addresses: %s; ask for less, or "
                        "raise `ulimit -v`",
                        buffer->size, strerror(errno));
    buffer->address = krm_align_up((uintptr_t)start, alignment);
    uint64_t before = buffer->address - (uintptr_t)start;
    if (before)
        munmap(start, before);
    if (before < slack)
        munmap(start + before + buffer->size, slack - before);
    return KRM_OK;
}

krm_status krm_map_for_cpu(const krm_gpu *gpu, int fd, uint64_t offset, krm_buffer *buffer)
{
    void *mapped = mmap((void *)buffer->address, buffer->size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | (buffer->address ? MAP_FIXED : 0), fd, (off_t)offset);
    if (mapped == MAP_FAILED)
        return krm_kernel_status(gpu, errno, "map a buffer for the CPU");
    buffer->address = (uintptr_t)mapped;
    /* A child process must not keep the buffer alive, nor write to a ring. */
    madvise(mapped, buffer->size, MADV_DONTFORK);
    return KRM_OK;
}

krm_status krm_buffer_create(krm_gpu *gpu, krm_memory_kind kind, uint64_t size, krm_buffer *out)
{
    *out = (krm_buffer){.size = krm_align_up(size, KRM_PAGE_BYTES)};
    krm_status status = reserve_address(out);
    if (!status)
        status = gpu->path->map(gpu, kind, out);
    if (status)
        krm_buffer_destroy(gpu, out);
    return status;
}

void krm_buffer_destroy(krm_gpu *gpu, krm_buffer *buffer)
{
    if (buffer->handle)
        gpu->path->unmap(gpu, buffer);
    if (buffer->address)
        munmap((void *)buffer->address, buffer->size);
    *buffer = (krm_buffer){0};
}
