/* Makes the log that a program records into, and turns it into files. Each prints its own errors.
 */
#pragma once

#include <limits.h>

#include "trace/writer.h"

#define TRACE_RECORDER "kermes/libkermes-recorder.so"

typedef struct trace_output {
    const char *timeline, *packets; /* the files to write; either may be NULL */
    const trace_writer *writer;
    char log[PATH_MAX + sizeof "/log"];
} trace_output;

/* Makes the log in `directory`, and names it in the environment. */
bool trace_begin(trace_output *output, const char *directory, const char *variable);

/* The same with no directory. The log lasts until the caller closes the result, unless that is -1.
 */
int trace_begin_in_memory(trace_output *output, const char *variable);

/* The decoded packets, for the caller to free; or NULL. */
char *trace_packets(const trace_output *output);

/* Writes the files, and the summary to standard error. */
bool trace_end(const trace_output *output);
