#include "safetensors.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HEADER_BYTES 100000000 /* the format's own limit */

#define refuse(index, ...) (snprintf((index)->error, sizeof(index)->error, __VA_ARGS__), false)

static int by_place(const void *left, const void *right)
{
    const safetensor *a = left, *b = right;
    return a->data != b->data ? (a->data > b->data) - (a->data < b->data)
                              : (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const safetensor *)left)->name, ((const safetensor *)right)->name);
}

static bool read_shape(const json_t *shape, safetensor *tensor)
{
    if (!json_is_array(shape) || json_array_size(shape) > SAFETENSORS_MAX_RANK)
        return false;
    const char *type = tensor->type;
    size_t element = !strcmp(type, "F32")                            ? 4
                     : !strcmp(type, "F16") || !strcmp(type, "BF16") ? 2
                                                                     : 0;
    size_t bytes = element;
    for (; (size_t)tensor->rank < json_array_size(shape); tensor->rank++) {
        const json_t *axis = json_array_get(shape, (size_t)tensor->rank);
        int64_t length = tensor->shape[tensor->rank] = json_integer_value(axis);
        if (!json_is_integer(axis) || length < 0 || __builtin_mul_overflow(bytes, length, &bytes))
            return false;
    }
    return !element || bytes == tensor->bytes;
}

static bool read_entry(safetensors *index, const char *name, json_t *entry, const char *data,
                       size_t size)
{
    safetensor *tensor = &index->tensors[index->count++];
    json_t *shape;
    json_int_t first, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &tensor->type, "shape", &shape,
                    "data_offsets", &first, &end) ||
        first < 0 || end < first)
        return refuse(index, "the entry for %.200s is damaged", name);
    if ((uint64_t)end > size)
        return refuse(index, "it is cut short, before the end of %.200s", name);
    tensor->name = name;
    tensor->data = data + first;
    tensor->bytes = (size_t)(end - first);
    return read_shape(shape, tensor) ||
           refuse(index, "the shape of %.200s does not fit its %zu bytes", name, tensor->bytes);
}

static bool read_entries(safetensors *index, const char *data, size_t size)
{
    if (!json_is_object(index->header))
        return refuse(index, "its header is not a JSON object");
    index->tensors = calloc(json_object_size(index->header) + 1, sizeof *index->tensors);
    if (!index->tensors)
        return refuse(index, "there is no memory for its header");
    const char *name;
    json_t *entry;
    json_object_foreach (index->header, name, entry) {
        if (strcmp(name, "__metadata__") != 0 && !read_entry(index, name, entry, data, size))
            return false;
    }
    /* The format allows no gaps and no overlaps. */
    qsort(index->tensors, index->count, sizeof *index->tensors, by_place);
    const char *next = data;
    for (const safetensor *at = index->tensors; at < index->tensors + index->count; at++) {
        if (at->data != next)
            return refuse(index, "%.200s does not start where the tensor before it ends", at->name);
        next += at->bytes;
    }
    if (next != data + size)
        return refuse(index, "it goes on after its last tensor");
    qsort(index->tensors, index->count, sizeof *index->tensors, by_name);
    return true;
}

bool safetensors_parse(const void *file, size_t size, safetensors *out)
{
    static const char pointer[] = "version https://git-lfs";
    *out = (safetensors){0};
    uint64_t length;
    if (size < sizeof length)
        return refuse(out, "it is cut short, before its header");
    if (size >= sizeof pointer && !memcmp(file, pointer, sizeof pointer - 1))
        return refuse(out, "it is a Git LFS pointer, and not the weights");
    memcpy(&length, file, sizeof length);
    length = le64toh(length);
    const char *header = (const char *)file + sizeof length;
    size -= sizeof length;
    if (length > MAX_HEADER_BYTES)
        return refuse(out, "it is not a safetensors file");
    if (length > size)
        return refuse(out, "it is cut short, within its header");
    json_error_t error;
    out->header = json_loadb(header, length, JSON_REJECT_DUPLICATES, &error);
    if (!out->header)
        return refuse(out, "its header is damaged (%s)", error.text);
    if (read_entries(out, header + length, size - length))
        return true;
    safetensors_free(out);
    return false;
}

void safetensors_free(safetensors *index)
{
    free(index->tensors);
    json_decref(index->header);
    index->tensors = NULL;
    index->header = NULL;
    index->count = 0;
}

const safetensor *safetensors_find(const safetensors *index, const char *name)
{
    return bsearch(&(safetensor){.name = name}, index->tensors, index->count,
                   sizeof *index->tensors, by_name);
}
