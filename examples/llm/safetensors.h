/* Reads the index of a safetensors file: a 64-bit length, that much JSON, and the tensors' bytes.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define SAFETENSORS_MAX_RANK 8

typedef struct safetensor {
    const char *name, *type; /* such as "BF16" */
    int rank;
    int64_t shape[SAFETENSORS_MAX_RANK];
    const char *data; /* within the file, at any alignment */
    size_t bytes;
} safetensor;

typedef struct safetensors {
    safetensor *tensors;
    size_t count;
    json_t *header;
    char error[400];
} safetensors;

/* Takes any bytes at all, and touches nothing else. On failure `error` says why, and there is
 * nothing to free. A tensor of F16, BF16 or F32 is sure to have the bytes that its shape needs. */
bool safetensors_parse(const void *file, size_t size, safetensors *out);
void safetensors_free(safetensors *index);

/* NULL if there is none. */
const safetensor *safetensors_find(const safetensors *index, const char *name);
