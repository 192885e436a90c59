/* Buffers, the addresses that they live at, and the pool that they come from. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "kmd-iface/path.h"

#define RESERVATION (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static krm_status reserve_at(const krm_buffer *buffer)
{
    if (mmap((void *)buffer->address, buffer->size, PROT_NONE, RESERVATION | MAP_FIXED_NOREPLACE,
             -1, 0) != MAP_FAILED)
        return KRM_OK;
    return krm_fail(errno == ENOMEM ? KRM_ERR_NO_MEMORY : KRM_ERR_INVALID,
                    "the %" PRIu64 " bytes at 0x%" PRIx64 " are not free in this process: %s; "
                    "choose another address",
                    buffer->size, buffer->address, strerror(errno));
}

/* A page on either side stays reserved, so the end of one buffer is never the start of another. */
static krm_status reserve_anywhere(krm_buffer *buffer)
{
    uint64_t kept = buffer->size + 2 * KRM_PAGE_BYTES, slack = KRM_FRAGMENT_BYTES - KRM_PAGE_BYTES;
    char *start = mmap(NULL, kept + slack, PROT_NONE, RESERVATION, -1, 0);
    if (start == MAP_FAILED)
        return krm_fail(KRM_ERR_NO_MEMORY,
                        "could not reserve %" PRIu64 " bytes of addresses: %s; ask for less, or "
                        "raise `ulimit -v`",
                        buffer->size, strerror(errno));
    buffer->margin = KRM_PAGE_BYTES;
    buffer->address = krm_align_up((uintptr_t)start + buffer->margin, KRM_FRAGMENT_BYTES);
    uint64_t before = buffer->address - buffer->margin - (uintptr_t)start;
    if (before)
        munmap(start, before);
    if (before < slack)
        munmap(start + before + kept, slack - before);
    return KRM_OK;
}

krm_status krm_map_for_cpu(const krm_gpu *gpu, int fd, uint64_t offset, krm_buffer *buffer)
{
    void *mapped = mmap((void *)buffer->address, buffer->size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | (buffer->address ? MAP_FIXED : 0), fd, (off_t)offset);
    if (mapped == MAP_FAILED)
        return krm_kernel_status(gpu, errno, "map a buffer for the CPU");
    buffer->address = (uintptr_t)mapped;
    buffer->reserved = true;
    /* A child process must not keep the buffer alive, nor write to a ring. */
    madvise(mapped, buffer->size, MADV_DONTFORK);
    return KRM_OK;
}

/* Shareable memory is made by GEM on every path, since KFD exports its own only from Linux 6.4.
 * Each path then imports it. */
static krm_status make_dma_buf(krm_gpu *gpu, krm_buffer *buffer)
{
    union drm_amdgpu_gem_create create = {
        .in = {.bo_size = buffer->size,
               .alignment = KRM_PAGE_BYTES,
               .domains = buffer->in_vram ? AMDGPU_GEM_DOMAIN_VRAM : AMDGPU_GEM_DOMAIN_GTT,
               .domain_flags = AMDGPU_GEM_CREATE_EXPLICIT_SYNC},
    };
    KRM_TRY(krm_kernel_status(gpu, krm_ioctl(gpu->render_fd, DRM_IOCTL_AMDGPU_GEM_CREATE, &create),
                              "allocate memory"));
    struct drm_prime_handle prime = {.handle = create.out.handle, .flags = DRM_CLOEXEC | DRM_RDWR};
    int error = krm_ioctl(gpu->render_fd, DRM_IOCTL_PRIME_HANDLE_TO_FD, &prime);
    krm_ioctl(gpu->render_fd, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){.handle = prime.handle});
    buffer->dma_buf = prime.fd;
    return krm_kernel_status(gpu, error, "export memory");
}

static krm_status hold_dma_buf(krm_gpu *gpu, krm_buffer *buffer)
{
    if (buffer->kind == KRM_MEMORY_SHAREABLE)
        KRM_TRY(make_dma_buf(gpu, buffer));
    else if ((buffer->dma_buf = fcntl(buffer->dma_buf, F_DUPFD_CLOEXEC, 0)) < 0)
        return krm_kernel_status(gpu, errno, "keep a dma-buf");
    buffer->has_dma_buf = true;
    gpu->foreign_buffers++;
    return KRM_OK;
}

/* An APU's VRAM is a carve-out of the same memory as GTT, and the display needs it more. So it is
 * used only where it is the larger pool. */
static bool belongs_in_vram(const krm_gpu *gpu, krm_memory_kind kind)
{
    return krm_memory_is_own(kind) && gpu->info.memory_bytes == gpu->info.vram_bytes;
}

static krm_status create(krm_gpu *gpu, krm_buffer *buffer)
{
    /* A GPU address is reserved in the CPU's address space too. That keeps it apart from host
     * pointers, from other GPUs, and from other users of this GPU in the process. */
    if (!buffer->address_is_taken) {
        KRM_TRY(buffer->address ? reserve_at(buffer) : reserve_anywhere(buffer));
        buffer->reserved = true;
    }
    if ((buffer->address + buffer->size - 1) >> KRM_ADDRESS_BITS)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "0x%" PRIx64 " is above %d bits, which the GPU cannot share with the host",
                        buffer->address, KRM_ADDRESS_BITS);
    if (buffer->kind == KRM_MEMORY_RESERVED)
        return KRM_OK;
    buffer->in_vram = belongs_in_vram(gpu, buffer->kind);
    if (krm_memory_is_dma_buf(buffer->kind))
        KRM_TRY(hold_dma_buf(gpu, buffer));
    return gpu->path->map(gpu, buffer);
}

krm_status krm_buffer_create(krm_gpu *gpu, krm_buffer wanted, krm_buffer *out)
{
    *out = wanted;
    out->size = krm_align_up(wanted.size, KRM_PAGE_BYTES);
    krm_status status = create(gpu, out);
    if (status)
        krm_buffer_destroy(gpu, out);
    return status;
}

void krm_buffer_destroy(krm_gpu *gpu, krm_buffer *buffer)
{
    if (buffer->handle)
        gpu->path->unmap(gpu, buffer);
    if (buffer->has_dma_buf) {
        close(buffer->dma_buf);
        gpu->foreign_buffers--;
    }
    if (buffer->reserved)
        munmap((void *)(buffer->address - buffer->margin), buffer->size + 2 * buffer->margin);
    *buffer = (krm_buffer){0};
}
