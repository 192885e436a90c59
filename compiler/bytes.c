#include "compiler/bytes.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

static bool reserve(krm_bytes *bytes, size_t more)
{
    if (bytes->failed || more < bytes->capacity - bytes->size)
        return !bytes->failed;
    size_t capacity = KRM_MAX(bytes->size + more + 1, 2 * bytes->capacity + 256);
    char *data = more < PTRDIFF_MAX ? realloc(bytes->data, capacity) : NULL;
    if (data) {
        bytes->data = data;
        bytes->capacity = capacity;
    }
    bytes->failed = !data;
    return data;
}

void *krm_bytes_extend(krm_bytes *bytes, size_t size)
{
    if (!reserve(bytes, size))
        return NULL;
    bytes->size += size;
    bytes->data[bytes->size] = '\0';
    return bytes->data + bytes->size - size;
}

void krm_bytes_add(krm_bytes *bytes, const void *data, size_t size)
{
    void *room = krm_bytes_extend(bytes, size);
    if (room && size)
        memcpy(room, data, size);
}

void krm_bytes_add_string(krm_bytes *bytes, const char *string)
{
    krm_bytes_add(bytes, string, strlen(string) + 1);
}

bool krm_bytes_read(krm_bytes *bytes, int fd, size_t limit)
{
    struct stat file;
    if (fstat(fd, &file))
        return false;
    size_t start = bytes->size;
    for (size_t expected = (size_t)file.st_size; expected <= limit;) {
        if (!reserve(bytes, expected - (bytes->size - start) + 1)) {
            errno = ENOMEM;
            return false;
        }
        ssize_t got = read(fd, bytes->data + bytes->size, bytes->capacity - bytes->size - 1);
        if (got < 0 && errno == EINTR)
            continue;
        bytes->size += (size_t)KRM_MAX(got, 0);
        bytes->data[bytes->size] = '\0';
        if (got <= 0)
            return !got;
        expected = KRM_MAX(expected, bytes->size - start);
    }
    errno = EFBIG;
    return false;
}

void krm_bytes_free(krm_bytes *bytes)
{
    free(bytes->data);
    *bytes = (krm_bytes){0};
}
