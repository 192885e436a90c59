/* The functions that the library replaces, as they were. None needs the driver's lock. */
#pragma once

#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>

int libc_openat(int directory, const char *path, int flags, mode_t mode);
int libc_close(int fd);
int libc_fstat(int fd, struct stat *out);
void *libc_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
