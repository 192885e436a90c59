/* dma-bufs. Each is a memfd of the buffer's size, which says where the pages really are. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "vgpu/driver/drm.h"
#include "vgpu/driver/files.h"
#include "vgpu/driver/libc.h"

#define DMABUF_MAGIC 0x6675626d64206b76ull

typedef struct dmabuf_label {
    uint64_t magic;
    pid_t exporter;
    int arena_fd;
    uint64_t offset;
    buffer_traits traits;
} dmabuf_label;

typedef struct foreign_memory {
    int dmabuf; /* held, so that the exporter keeps the buffer */
    int arena;
    uint64_t offset, inode;
    uint32_t id;
} foreign_memory;

static void release_exported(void *object)
{
    buffer *exported = object;
    exported->dmabuf = NULL;
    buffer_release(exported);
}

int dmabuf_export(buffer *exported, int flags)
{
    if (exported->traits.place == BUFFER_USER || exported->always_valid)
        return -EPERM; /* amdgpu_gem_prime_export */
    if (exported->foreign) {
        int fd = fcntl(exported->foreign->dmabuf, flags & O_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
        return fd < 0 ? -errno : fd;
    }
    flags = O_RDWR | (flags & O_CLOEXEC);
    if (exported->dmabuf)
        return file_reopen(exported->dmabuf, flags);

    dmabuf_label label = {DMABUF_MAGIC, getpid(), arena_descriptor(), exported->block.offset,
                          exported->traits};
    int memfd = memfd_create("kermes-vgpu-dmabuf", MFD_CLOEXEC);
    if (memfd < 0)
        return -errno;
    int fd = -ENOMEM;
    open_file *file = NULL;
    if (ftruncate(memfd, (off_t)exported->traits.size) == 0 &&
        pwrite(memfd, &label, sizeof label, 0) == sizeof label)
        fd = file_open_dmabuf(memfd, flags, exported, release_exported, &file);
    if (fd < 0) {
        libc_close(memfd);
        return fd;
    }
    buffer_retain(exported)->dmabuf = file;
    buffer_expose(exported);
    return fd;
}

static int attach_foreign(buffer *imported, int fd, const dmabuf_label *label, uint64_t inode)
{
    foreign_memory *foreign = imported->foreign = malloc(sizeof *foreign);
    if (!foreign)
        return -ENOMEM;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", label->exporter, label->arena_fd);
    int id = table_add(&driver.imports, imported, 0);
    *foreign = (foreign_memory){
        .dmabuf = fcntl(fd, F_DUPFD_CLOEXEC, 0),
        .arena = libc_openat(AT_FDCWD, path, O_RDWR | O_CLOEXEC, 0),
        .offset = label->offset,
        .inode = inode,
        .id = (uint32_t)id,
    };
    struct stat status;
    if (foreign->arena < 0 || libc_fstat(foreign->arena, &status) ||
        (uint64_t)status.st_size != ARENA_BYTES)
        return -EINVAL; /* the exporter has gone */
    if (id < 0 || foreign->dmabuf < 0)
        return -ENOMEM;
    return arena_overlay(imported->block.host, label->traits.size, foreign->arena, label->offset);
}

int dmabuf_import(int fd, buffer **out)
{
    if ((*out = buffer_retain(file_object(fd, FILE_DMABUF))))
        return 0;
    struct stat status;
    dmabuf_label label;
    if (libc_fstat(fd, &status))
        return -EBADF;
    if (!S_ISREG(status.st_mode) || pread(fd, &label, sizeof label, 0) != sizeof label ||
        label.magic != DMABUF_MAGIC || label.traits.gpu >= driver_machine()->gpu_count)
        return -EINVAL;
    TABLE_FOR_EACH (buffer, known, &driver.imports) {
        if (known->foreign->inode == status.st_ino) {
            *out = buffer_retain(known);
            return 0;
        }
    }
    int error = buffer_create_uncharged(&label.traits, out);
    if (!error && (error = attach_foreign(*out, fd, &label, status.st_ino)))
        buffer_release(*out);
    return error;
}

int dmabuf_backing(const buffer *mapped, uint64_t *out_offset)
{
    *out_offset = buffer_mmap_offset(mapped);
    if (!mapped->foreign)
        return arena_descriptor();
    *out_offset += mapped->foreign->offset - mapped->block.offset;
    return mapped->foreign->arena;
}

void dmabuf_forget_import(buffer *imported)
{
    foreign_memory *foreign = imported->foreign;
    arena_overlay(imported->block.host, imported->traits.size, arena_descriptor(),
                  imported->block.offset);
    table_remove(&driver.imports, foreign->id);
    libc_close(foreign->dmabuf);
    libc_close(foreign->arena);
    free(foreign);
}

/* dma_buf_ioctl */
int dmabuf_sync(buffer *shared, struct dma_buf_sync *args)
{
    if (args->flags & ~(uint64_t)DMA_BUF_SYNC_VALID_FLAGS_MASK || !(args->flags & DMA_BUF_SYNC_RW))
        return -EINVAL;
    if (args->flags & DMA_BUF_SYNC_END)
        return 0;
    fence *set = NULL;
    int error = buffer_collect_fences(shared, args->flags & DMA_BUF_SYNC_WRITE, &set);
    error = error ? error : fence_wait(set, NEVER);
    fence_release(set);
    return error;
}

static bool names_an_access(uint32_t flags)
{
    return flags && !(flags & ~(uint32_t)DMA_BUF_SYNC_RW);
}

int dmabuf_export_fences(buffer *shared, struct dma_buf_export_sync_file *args)
{
    if (!names_an_access(args->flags))
        return -EINVAL;
    fence *set = NULL;
    int result = buffer_collect_fences(shared, args->flags & DMA_BUF_SYNC_WRITE, &set);
    result = result ? result : sync_file_create(set);
    fence_release(set);
    if (result < 0)
        return result;
    args->fd = result;
    return 0;
}

int dmabuf_import_fence(buffer *shared, struct dma_buf_import_sync_file *args)
{
    fence *imported = sync_file_fence(args->fd);
    if (!names_an_access(args->flags) || !imported)
        return -EINVAL;
    return fence_append(args->flags & DMA_BUF_SYNC_WRITE ? &shared->writers : &shared->readers,
                        imported, 0);
}
