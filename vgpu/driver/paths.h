/* Which paths are the virtual machine's. Their files lie in the run's directory, at the same path.
 * None of these needs the driver's lock. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

/* `path` itself, or its place in the run's directory, written to `buffer`. */
const char *path_redirect(const char *path, char buffer[PATH_MAX]);
/* Takes the run's directory off the front of a resolved path. */
void path_conceal(char *path);
/* Whether its last part could name a device node or the reset file. */
bool path_may_be_special(const char *path);
/* The device that a file in the run's directory stands for, or 0. */
dev_t path_device(const struct stat *status);
/* The GPU that opening this file resets, or -1. */
int path_recovered_gpu(const struct stat *status);
