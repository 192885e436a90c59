#include "vgpu/driver/files.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "vgpu/driver/arena.h"
#include "vgpu/driver/driver.h"
#include "vgpu/driver/libc.h"

enum { MAX_FILES = 4096 };

/* A fixed array, so that close and fstat can search it from a signal handler. */
static open_file files[MAX_FILES];
static _Atomic uint32_t slots_used;

/* All of a process's devices are one inode, so each open is known by its file position. */
static off_t position_of(const open_file *file)
{
    return (off_t)(ARENA_BYTES + (uint64_t)(file - files));
}

open_file *file_find_by_status(int fd, const struct stat *status)
{
    uint32_t end = slots_used;
    for (uint32_t i = 0; i < end && i < MAX_FILES && status->st_ino; i++) {
        open_file *file = &files[i];
        if (file->inode != status->st_ino || file->filesystem != status->st_dev)
            continue;
        if (!file->device)
            return file;
        uint64_t slot = (uint64_t)lseek(fd, 0, SEEK_CUR) - ARENA_BYTES;
        return slot < MAX_FILES && files[slot].inode == status->st_ino ? &files[slot] : NULL;
    }
    return NULL;
}

open_file *file_find(int fd)
{
    struct stat status;
    int saved = errno;
    bool valid = fd >= 0 && slots_used && libc_fstat(fd, &status) == 0;
    errno = saved;
    return valid ? file_find_by_status(fd, &status) : NULL;
}

void *file_object(int fd, file_kind kind)
{
    const open_file *file = file_find(fd);
    return file && file->kind == kind && !file->inherited ? file->object : NULL;
}

static open_file *free_slot(file_kind kind, void *object, file_release *release)
{
    files_collect();
    for (uint32_t i = 0; i < MAX_FILES; i++) {
        open_file *file = &files[i];
        if (file->inode)
            continue;
        file->kind = kind;
        file->device = 0;
        file->object = object;
        file->release = release;
        if (i >= slots_used)
            slots_used = i + 1;
        return file;
    }
    return NULL;
}

static int publish(open_file *file, int fd)
{
    struct stat status;
    if (fd >= 0 && libc_fstat(fd, &status) == 0) {
        file->filesystem = status.st_dev;
        file->inode = status.st_ino;
    }
    return fd;
}

static struct flock lock_of(const open_file *file, short type)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = file - files, .l_len = 1};
}

int file_reopen(const open_file *file, int flags)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", file->probe);
    int fd = libc_openat(AT_FDCWD, path, flags & (O_ACCMODE | O_CLOEXEC | O_NONBLOCK), 0);
    if (fd < 0)
        return -errno;
    struct flock lock = lock_of(file, F_RDLCK);
    if (fcntl(fd, F_OFD_SETLK, &lock)) {
        libc_close(fd);
        return -EINVAL;
    }
    return fd;
}

int file_open_device(file_kind kind, dev_t device, int flags, void *object, file_release *release)
{
    open_file *file = free_slot(kind, object, release);
    if (!file)
        return -ENFILE;
    file->device = device;
    file->probe = arena_descriptor();
    /* The file lock needs a descriptor that can read. */
    int fd = file_reopen(file, (flags & O_ACCMODE) == O_WRONLY ? flags ^ O_ACCMODE : flags);
    if (fd >= 0)
        lseek(fd, position_of(file), SEEK_SET);
    return publish(file, fd);
}

int file_open_dmabuf(int memfd, int flags, void *object, file_release *release, open_file **out)
{
    open_file *file = *out = free_slot(FILE_DMABUF, object, release);
    if (!file)
        return -ENFILE;
    file->probe = memfd;
    return publish(file, file_reopen(file, flags));
}

int file_open_socket(file_kind kind, void *object, file_release *release, open_file **out)
{
    open_file *file = *out = free_slot(kind, object, release);
    int ends[2];
    if (!file)
        return -ENFILE;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -errno;
    file->probe = ends[1];
    return publish(file, ends[0]);
}

static bool is_closed(const open_file *file)
{
    if (file->kind == FILE_SYNCOBJ || file->kind == FILE_SYNC_FILE) {
        struct pollfd writer = {.fd = file->probe};
        return poll(&writer, 1, 0) > 0 && writer.revents & POLLHUP;
    }
    struct flock lock = lock_of(file, F_WRLCK);
    return fcntl(file->probe, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

void files_collect(void)
{
    for (uint32_t i = 0; i < slots_used; i++) {
        open_file *file = &files[i];
        if (!file->inode || file->inherited || !is_closed(file))
            continue;
        file->inode = 0;
        if (file->release)
            file->release(file->object);
        if (!file->device)
            libc_close(file->probe);
    }
}

void files_after_fork(void)
{
    for (uint32_t i = 0; i < slots_used; i++)
        files[i].inherited = files[i].inode != 0;
}
