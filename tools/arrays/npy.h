/* NumPy's .npy files of the types that the kernels take. Source: numpy.lib.format. */
#pragma once

#include <kermes/ops.h>
#include <stdbool.h>

typedef struct npy_array {
    char descr[16]; /* the type, as the file spells it */
    krm_dtype dtype;
    int rank;
    int64_t shape[KRM_MAX_RANK];
    void *data; /* row-major and in the host's byte order, whatever the file's; from malloc */
} npy_array;

/* Gives it another type, as NumPy spells it. */
void npy_retype(npy_array *array, krm_dtype dtype);

/* SIZE_MAX if no array could be that large. */
size_t npy_bytes(const npy_array *array);

/* On failure each says why. Writing may change the data's byte order. */
bool npy_allocate(npy_array *array, const char *path);
bool npy_read(const char *path, npy_array *out);
bool npy_write(const char *path, npy_array *array);
