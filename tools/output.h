/* Files that appear whole or not at all. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/uio.h>

/* Writes the parts in order. On failure it says why, and leaves an existing file as it was. */
bool write_whole_file(const char *path, const struct iovec *parts, int count);

/* The same for output that is too large to hold. `writer` need not check for errors. */
typedef void output_writer(FILE *to, void *context);
bool write_whole_stream(const char *path, output_writer *writer, void *context);

/* Finds out before a long run, and says why not. `path` may be NULL. */
bool output_is_writable(const char *what, const char *path);

/* Whether both name one regular file. */
bool same_file(const char *one, const char *other);
