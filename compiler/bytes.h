/* A buffer that grows. Running out of memory sticks, so it is checked once, at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct krm_bytes {
    char *data; /* a zero byte follows the contents */
    size_t size, capacity;
    bool failed;
} krm_bytes;

/* Adds `size` undefined bytes and returns them, or NULL. */
void *krm_bytes_extend(krm_bytes *bytes, size_t size);

void krm_bytes_add(krm_bytes *bytes, const void *data, size_t size);

/* With its terminator. */
void krm_bytes_add_string(krm_bytes *bytes, const char *string);

/* Adds what is left in a file. On failure it sets errno, to EFBIG past `limit` bytes. */
bool krm_bytes_read(krm_bytes *bytes, int fd, size_t limit);

void krm_bytes_free(krm_bytes *bytes);
