/* The descriptors that the driver model hands out, and the objects behind them.
 *
 * Each is a real descriptor, so dup, poll and passing one over a socket need no help. Devices and
 * dma-bufs are memfds, and hold a file lock that tells when their last copy has closed. Sync
 * objects and sync files are socket pairs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

typedef enum file_kind {
    FILE_KFD,
    FILE_DRM,
    FILE_DMABUF,
    FILE_SYNCOBJ,
    FILE_SYNC_FILE,
} file_kind;

typedef void file_release(void *object);

typedef struct open_file {
    _Atomic uint64_t inode; /* 0 while the slot is free */
    _Atomic uint64_t filesystem, device;
    _Atomic bool inherited; /* from before a fork: its object is the parent's */
    file_kind kind;
    int probe; /* our own descriptor for the memfd, or the pair's other end */
    void *object;
    file_release *release;
} open_file;

/* These need no lock. NULL for a descriptor that is not the driver model's. */
open_file *file_find(int fd);
open_file *file_find_by_status(int fd, const struct stat *status);

/* NULL unless `fd` is of this kind and this process. */
void *file_object(int fd, file_kind kind);

/* Each returns the program's descriptor. On success the file owns a reference to `object`. */
int file_open_device(file_kind kind, dev_t device, int flags, void *object, file_release *release);
/* Takes `memfd` on success. */
int file_open_dmabuf(int memfd, int flags, void *object, file_release *release, open_file **out);
int file_open_socket(file_kind kind, void *object, file_release *release, open_file **out);
/* Another descriptor for a dma-buf. */
int file_reopen(const open_file *file, int flags);

/* Releases the files of which no descriptor or mapping is left. */
void files_collect(void);
void files_after_fork(void);
