/* Files that appear whole or not at all. */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

/* Writes the parts in order. On failure it says why, and leaves an existing file as it was. */
bool write_whole_file(const char *path, const struct iovec *parts, int count);
