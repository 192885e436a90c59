/* What the library and its worker say to each other, over a socket. Diagnostics go to the worker's
 * standard error, which is a file that the library holds, so they outlast a crash. */
#pragma once

#include <kermes/compiler.h>

#include "base/util.h"

#define KRM_PROTOCOL 0x6b726d02u /* changes with anything in this file or in inputs.h */
#define KRM_WORKER_NAME "kermes-compiler"
#define KRM_WORKER_SOCKET 3
#define KRM_MAX_DIAGNOSTIC_BYTES KRM_MIB(1)

/* Strings follow, each with its terminator: the working directory, the chip, the source's name and
 * the flags. Then the source. */
typedef struct krm_request {
    uint32_t protocol;
    krm_language language;
    krm_output output;
    uint64_t memory_limit;
    uint64_t string_bytes, source_bytes;
} krm_request;

typedef enum krm_verdict {
    KRM_COMPILED,
    KRM_REJECTED, /* the source is wrong */
    KRM_BAD_OPTION,
    KRM_CRASHED,
    KRM_OVER_MEMORY,
} krm_verdict;

/* The code follows, and then the records of inputs.h. */
typedef struct krm_reply {
    krm_verdict verdict;
    uint16_t repeatable; /* the same request and inputs always give this code */
    uint16_t last;       /* the worker takes no more requests */
    uint64_t code_bytes, input_bytes;
} krm_reply;
