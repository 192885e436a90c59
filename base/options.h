/* Structures that start with their own size, so that they can grow between releases. */
#pragma once

#include <string.h>

#include "base/error.h"

/* Copies `given`, which may be NULL, older or newer, into today's structure. */
static inline krm_status krm_read_options(const char *type, const void *given, void *out,
                                          size_t out_size)
{
    memset(out, 0, out_size);
    if (!given)
        return KRM_OK;
    size_t size = *(const size_t *)given;
    if (size < sizeof size || size > 4096)
        return krm_fail(KRM_ERR_INVALID, "%s has size %zu; set its size field to sizeof(%s)", type,
                        size, type);
    for (size_t i = out_size; i < size; i++)
        if (((const char *)given)[i])
            return krm_fail(KRM_ERR_UNSUPPORTED,
                            "%s sets a field that this Kermes does not know; upgrade Kermes", type);
    memcpy(out, given, size < out_size ? size : out_size);
    return KRM_OK;
}

#define KRM_READ_OPTIONS(type, given, out) krm_read_options(#type, given, out, sizeof(type))
