/* What `krm hip` and `krm cc` share. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The real path of our libamdhip64. It says why not. */
bool find_hip_library(char path[PATH_MAX]);

/* Lists the calls that a program or library would miss, and returns the exit status. */
int check_hip_program(const char *program, const char *library);
