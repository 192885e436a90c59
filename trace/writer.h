/* Turns a log into a trace and a summary. It is a library that `krm` opens when it needs it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define TRACE_WRITER_SYMBOL "krm_trace_writer"

typedef struct recording recording;

typedef struct trace_writer {
    /* The log must stay mapped until the trace is freed. Damaged records are left out. */
    recording *(*read)(const void *log, size_t size);
    void (*timeline)(FILE *to, void *trace);
    void (*packets)(FILE *to, void *trace);
    void (*summary)(FILE *to, const recording *trace);
    void (*free)(recording *trace);
} trace_writer;
