#include "support.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void die(const char *format, ...)
{
    char text[8192];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    /* Names come from the model's files, and must not steer the terminal. */
    for (char *at = text; *at; at++)
        *at = iscntrl((unsigned char)*at) ? (char)'?' : *at;
    fprintf(stderr, "llm: %s\n", text);
    exit(1);
}

void check(krm_status status)
{
    if (status != KRM_OK)
        die("%s", krm_last_error());
}

void *allocate(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    if (!memory)
        die("the host is out of memory; free some and try again");
    return memory;
}

void *allocate_on(krm_stream *stream, int64_t count, size_t size)
{
    void *memory;
    check(krm_malloc(krm_stream_device(stream), (size_t)count * size, &memory));
    return memory;
}

char *path_in(const char *folder, const char *name)
{
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = allocate((int64_t)size, 1);
    snprintf(path, size, "%s/%s", folder, name);
    return path;
}

bool has_file(const char *folder, const char *name)
{
    char *path = path_in(folder, name);
    bool found = !access(path, F_OK);
    free(path);
    return found;
}

file map_file(const char *path)
{
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 || fstat(descriptor, &status))
        die("cannot open %s: %s; give the folder of a whole Hugging Face model", path,
            strerror(errno));
    if (!S_ISREG(status.st_mode) || !status.st_size)
        die("%s is empty, or is not a file; download it again", path);
    file mapped = {mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0),
                   (size_t)status.st_size};
    if (mapped.data == MAP_FAILED)
        die("cannot map %s: %s", path, strerror(errno));
    close(descriptor);
    return mapped;
}

void unmap_file(file mapped)
{
    munmap((void *)mapped.data, mapped.size);
}
