#pragma once

#include <kermes/kermes.h>

/* Records the explanation and yields `status`. */
#define krm_fail(status, ...) (krm_set_error(__VA_ARGS__), (status))

#define krm_out_of_host_memory() \
    krm_fail(KRM_ERR_NO_MEMORY, "the host is out of memory; free some and try again")

#define krm_out_of_descriptors() \
    krm_fail(KRM_ERR_SYSTEM, "no descriptor could be made; close some, or raise `ulimit -n`")

#define krm_null_argument(call) \
    krm_fail(KRM_ERR_INVALID, "%s was given NULL; pass a valid handle and result pointer", call)

/* Returns from the caller if `call` fails. */
#define KRM_TRY(call)              \
    do {                           \
        krm_status tried = (call); \
        if (tried != KRM_OK)       \
            return tried;          \
    } while (0)

#define KRM_ERROR_BYTES 1024
