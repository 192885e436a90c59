#include "tools/arrays/npy.h"

#include <ctype.h>
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"
#include "tools/output.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6
#define HUGE_PAGE_BYTES KRM_MIB(2)
#define MAX_HEADER_BYTES 65535

#define refuse(path, text, ...) (warnx("%s: " text, path, ##__VA_ARGS__), false)
#define damaged(path, what) refuse(path, what "; save it again with numpy.save")

/* NumPy has no bfloat16, and saves that of ml_dtypes or JAX as two opaque bytes. It saves their fp8
 * types in ways that do not tell them apart. */
static const char *const kinds[] = {
    [KRM_F16] = "f2", [KRM_BF16] = "V2", [KRM_F32] = "f4", [KRM_I8] = "i1", [KRM_I32] = "i4"};

static size_t element_bytes(const npy_array *array)
{
    return (size_t)(kinds[array->dtype][1] - '0');
}

void npy_retype(npy_array *array, krm_dtype dtype)
{
    array->dtype = dtype;
    snprintf(array->descr, sizeof array->descr, "<%s", kinds[dtype]);
}

size_t npy_bytes(const npy_array *array)
{
    size_t bytes = element_bytes(array);
    bool overflow = false;
    for (int axis = 0; axis < array->rank; axis++) {
        if (!array->shape[axis])
            return 0;
        overflow |= __builtin_mul_overflow(bytes, (size_t)array->shape[axis], &bytes);
    }
    return overflow || bytes > PTRDIFF_MAX ? SIZE_MAX : bytes;
}

bool npy_allocate(npy_array *array, const char *path)
{
    size_t bytes = npy_bytes(array);
    array->data = bytes == SIZE_MAX ? NULL : malloc(bytes + 1);
    if (!array->data)
        return refuse(path, "the array does not fit in host memory; use a smaller one");
    /* Faulting in small pages would take longer than reading the file. */
    size_t unaligned = -(uintptr_t)array->data % HUGE_PAGE_BYTES;
    if (bytes > unaligned + HUGE_PAGE_BYTES)
        madvise((char *)array->data + unaligned, bytes - unaligned, MADV_HUGEPAGE);
    return true;
}

/* The header is a Python dictionary with three keys. Gives what follows one, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    int skipped = 0;
    if (at)
        sscanf(at + strlen(key), "%*1['\"] : %n", &skipped);
    return skipped ? at + strlen(key) + skipped : "";
}

static bool parse_type(const char *path, const char *text, npy_array *array)
{
    if (*text == '[')
        return refuse(path, "its elements are records; save an array of numpy.float16");
    if (sscanf(text, "%*1['\"]%15[^'\"]", array->descr) != 1)
        return damaged(path, "its header gives no type");
    const char *kind = array->descr + (strchr("<>|=", array->descr[0]) != NULL);
    for (array->dtype = KRM_F16; array->dtype <= KRM_I8; array->dtype++)
        if (!strcmp(kind, kinds[array->dtype]))
            return true;
    const char *name = !strcmp(kind, "f8") ? " (float64)" : "";
    for (char *c = array->descr; *c; c++)
        *c = isprint((unsigned char)*c) ? *c : '?';
    return refuse(path,
                  "its type is %s%s, and the kernels take float16, bfloat16, float32 or int8; "
                  "convert it with .astype",
                  array->descr, name);
}

static bool parse_shape(const char *path, const char *text, npy_array *array)
{
    if (*text++ != '(')
        return damaged(path, "its header gives no shape");
    /* Python 2 wrote an L after each length. */
    for (char *end; *(text += strspn(text, " ,L")) != ')'; text = end) {
        if (!isdigit((unsigned char)*text))
            return damaged(path, "its shape is malformed");
        if (array->rank == KRM_MAX_RANK)
            return refuse(path, "it has more than %d axes; reshape it", KRM_MAX_RANK);
        array->shape[array->rank++] = strtoll(text, &end, 10);
    }
    return true;
}

static bool read_header(const char *path, FILE *file, npy_array *array, bool *fortran_order)
{
    unsigned char start[MAGIC_BYTES + 2] = {0};
    size_t started = fread(start, 1, sizeof start, file);
    if (ferror(file))
        return refuse(path, "%s; name a readable .npy file", strerror(errno));
    if (!memcmp(start, "PK", 2))
        return refuse(path, "this is an archive; save each array on its own with numpy.save");
    if (started != sizeof start || memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return refuse(path, "this is not a .npy file; save the array with numpy.save");
    unsigned version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return refuse(path, "its format version is %u; save it as version 1, 2 or 3", version);

    static char header[MAX_HEADER_BYTES + 1];
    uint32_t length = 0;
    bool whole = fread(&length, version == 1 ? 2 : 4, 1, file);
    length = le32toh(length);
    if (!whole || length > MAX_HEADER_BYTES || fread(header, 1, length, file) != length)
        return damaged(path, "its header is truncated or too long");
    header[length] = 0;

    const char *order = value_of(header, "fortran_order");
    *fortran_order = !strncmp(order, "True", 4);
    if (!*fortran_order && strncmp(order, "False", 5) != 0)
        return damaged(path, "its header gives no order");
    return parse_type(path, value_of(header, "descr"), array) &&
           parse_shape(path, value_of(header, "shape"), array);
}

static bool read_data(const char *path, FILE *file, npy_array *array)
{
    /* A damaged shape is caught here, before it costs memory. */
    size_t bytes = npy_bytes(array);
    struct stat status;
    bool too_short = !fstat(fileno(file), &status) && S_ISREG(status.st_mode) &&
                     (uint64_t)(status.st_size - ftello(file)) < bytes;
    if (!too_short && !npy_allocate(array, path))
        return false;
    if (too_short || fread(array->data, 1, bytes, file) != bytes)
        return damaged(path, "it is truncated, with less data than its shape needs");
    return true;
}

/* Converts between the file's byte order and the host's. */
static void swap_if_big_endian(npy_array *array)
{
    size_t size = element_bytes(array), bytes = array->descr[0] == '>' ? npy_bytes(array) : 0;
    for (size_t i = 0; size == 2 && i < bytes / 2; i++)
        ((uint16_t *)array->data)[i] = be16toh(((uint16_t *)array->data)[i]);
    for (size_t i = 0; size == 4 && i < bytes / 4; i++)
        ((uint32_t *)array->data)[i] = be32toh(((uint32_t *)array->data)[i]);
}

/* Reverses the axes. The first and last are walked in squares that stay in the cache. It is inlined
 * for each size, so that an element's copy is one instruction. */
KRM_INLINE void transpose(char *to, const char *from, const npy_array *array, int64_t size)
{
    const int64_t square = 32, *shape = array->shape;
    int64_t first = shape[0], last = shape[array->rank - 1];
    int64_t second = array->rank > 2 ? shape[1] : 1, third = array->rank > 3 ? shape[2] : 1;
    int64_t middle = second * third;
    for (int64_t m = 0; m < middle; m++) {
        char *to_plane = to + m * last * size;
        const char *from_plane = from + (m % third * second + m / third) * first * size;
        for (int64_t top = 0; top < first; top += square)
            for (int64_t left = 0; left < last; left += square)
                for (int64_t i = top; i < KRM_MIN(top + square, first); i++)
                    for (int64_t j = left; j < KRM_MIN(left + square, last); j++)
                        memcpy(to_plane + (i * middle * last + j) * size,
                               from_plane + (j * middle * first + i) * size, (size_t)size);
    }
}

static bool to_row_major(const char *path, npy_array *array)
{
    if (array->rank < 2 || !npy_bytes(array))
        return true;
    char *column_major = array->data;
    size_t size = npy_allocate(array, path) ? element_bytes(array) : 0;
    if (size == 1)
        transpose(array->data, column_major, array, 1);
    else if (size == 2)
        transpose(array->data, column_major, array, 2);
    else if (size == 4)
        transpose(array->data, column_major, array, 4);
    free(column_major);
    return array->data != NULL;
}

bool npy_read(const char *path, npy_array *out)
{
    *out = (npy_array){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return refuse(path, "%s; name a readable .npy file", strerror(errno));
    bool fortran_order;
    bool read = read_header(path, file, out, &fortran_order) && read_data(path, file, out);
    fclose(file);
    if (!read)
        return false;
    swap_if_big_endian(out);
    return !fortran_order || to_row_major(path, out);
}

bool npy_write(const char *path, npy_array *array)
{
    char header[256] = MAGIC "\x01\x00";
    const size_t text_start = MAGIC_BYTES + 4;
    char *end = header + text_start;
    end += sprintf(end, "{'descr': '%s', 'fortran_order': False, 'shape': (", array->descr);
    for (int axis = 0; axis < array->rank; axis++)
        end += sprintf(end, "%" PRId64 ", ", array->shape[axis]);
    end += sprintf(end, "), }");
    /* Spaces and a newline pad it, so that the data is aligned. */
    size_t length = krm_align_up((size_t)(end - header) + 1, 64);
    memset(end, ' ', length - (size_t)(end - header));
    header[length - 1] = '\n';
    header[MAGIC_BYTES + 2] = (char)(length - text_start);

    swap_if_big_endian(array);
    struct iovec parts[] = {{header, length}, {array->data, npy_bytes(array)}};
    return write_whole_file(path, parts, KRM_COUNT(parts));
}
