#include "tests/runtime/system_calls.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

_Atomic long live_allocations, mapped_bytes;

static bool must_fail(const char *call, int error)
{
    if (!should_fail(call, 0))
        return false;
    errno = error;
    return true;
}

#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters

static void *counted(void *made, const void *replaced)
{
    live_allocations += made && !replaced;
    return made;
}

WRAP(void *, malloc, (size_t size))
{
    return must_fail("malloc", ENOMEM) ? NULL : counted(__real_malloc(size), NULL);
}

WRAP(void *, calloc, (size_t count, size_t size))
{
    void *made = must_fail("calloc", ENOMEM) ? NULL : __real_calloc(count, size);
    /* The address map keeps its leaves for good, and how many depends on where mmap lands. */
    return count == 1 << 13 ? made : counted(made, NULL);
}

WRAP(void *, reallocarray, (void *old, size_t count, size_t size))
{
    return must_fail("reallocarray", ENOMEM) ? NULL
                                             : counted(__real_reallocarray(old, count, size), old);
}

WRAP(void *, strndup, (const char *text, size_t length))
{
    return must_fail("strndup", ENOMEM) ? NULL : counted(__real_strndup(text, length), NULL);
}

WRAP(void, free, (void *memory))
{
    live_allocations -= memory != NULL;
    __real_free(memory);
}

WRAP(void *, mmap64, (void *at, size_t size, int protection, int flags, int fd, off_t offset))
{
    void *mapped = must_fail("mmap", ENOMEM)
                       ? MAP_FAILED
                       : __real_mmap64(at, size, protection, flags, fd, offset);
    mapped_bytes += mapped == MAP_FAILED || flags & MAP_FIXED ? 0 : (long)size;
    return mapped;
}

WRAP(int, munmap, (void *at, size_t size))
{
    mapped_bytes -= (long)size;
    return __real_munmap(at, size);
}

WRAP(int, open64, (const char *path, int flags))
{
    return must_fail("open", EMFILE) ? -1 : __real_open64(path, flags);
}

WRAP(int, fcntl64, (int fd, int command, long argument))
{
    return must_fail("fcntl", EMFILE) ? -1 : __real_fcntl64(fd, command, argument);
}

WRAP(int, eventfd, (unsigned value, int flags))
{
    return must_fail("eventfd", EMFILE) ? -1 : __real_eventfd(value, flags);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *how, void *(*run)(void *), void *argument))
{
    return must_fail("pthread_create", EAGAIN) ? EAGAIN
                                               : __real_pthread_create(thread, how, run, argument);
}

/* Interposed and not wrapped, so that libdrm's count too. */
int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (should_fail("ioctl", request)) {
        errno = EIO;
        return -1;
    }
    return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}

long count_entries(const char *directory)
{
    long count = 0;
    DIR *listing = opendir(directory);
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}
