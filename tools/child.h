/* Runs a program with one of our libraries in it, for `krm sim` and `krm trace`. Each function
 * prints its own errors. */
#pragma once

#include <limits.h>
#include <signal.h>
#include <stdbool.h>

/* As env and timeout do. */
enum { EXIT_TOOL_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

typedef struct child {
    sigset_t handled, original;
    char directory[PATH_MAX];
} child;

/* Makes a temporary directory, and holds signals from here on so that it is always removed. */
bool child_prepare(child *run);

/* Looks in the build's directory `built_in`, and then where libraries are installed. A directory
 * in `name` is for the second alone. */
bool find_library(const char *built_in, const char *name, char path[PATH_MAX]);

/* The sentence for a part that a build or an installation lacks. */
const char *how_to_get(const char *built_in);

/* These change the environment that the program will get. */
bool child_preload(const char *built_in, const char *name, char path[PATH_MAX]);
bool child_set(const char *variable, const char *value);
bool child_prepend(const char *variable, const char *value);

/* Passes signals on meanwhile. Returns the wait status. */
int child_run(const child *run, char **program);

/* Removes the directory and ends as the program did, so that a shell's loop stops at an interrupt.
 * Returns the exit status. */
int child_finish(const child *run, int status);
