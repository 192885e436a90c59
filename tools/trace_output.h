/* Makes the log that a program records into, and turns it into files. Each prints its own errors.
 */
#pragma once

#include <limits.h>

#include "trace/writer.h"

typedef struct trace_output {
    const char *timeline, *packets; /* the files to write; either may be NULL */
    const trace_writer *writer;
    char log[PATH_MAX + sizeof "/log"];
} trace_output;

/* Makes the log in `directory`, and names it in the environment. */
bool trace_begin(trace_output *output, const char *directory, const char *variable);

/* Writes the files, and the summary to standard error. */
bool trace_end(const trace_output *output);
