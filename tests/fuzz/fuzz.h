/* What the fuzz targets share. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A promise of the parser's that no sanitizer can see. The crash's stack says which. */
#define require(condition) ((condition) ? (void)0 : abort())

/* Of exactly that size, so that a read past the end is seen. */
static inline void *copy_of(const void *data, size_t size)
{
    void *copy = malloc(size); /* NOLINT(clang-analyzer-optin.portability.UnixAPI): glibc takes 0 */
    require(copy);
    return memcpy(copy, data, size);
}

/* The path of a regular file that holds those bytes, until the next call. */
static inline char *file_of(const void *data, size_t size)
{
    static int fd;
    static char path[32];
    if (!fd)
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd = memfd_create("input", 0));
    require(pwrite(fd, data, size, 0) == (ssize_t)size && !ftruncate(fd, (off_t)size));
    return path;
}
