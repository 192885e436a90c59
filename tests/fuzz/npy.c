/* A .npy file. What is accepted must hold the file's elements, and survive being saved. */
#include "tools/arrays/npy.h"

#include "tests/fuzz/fuzz.h"
#include "tools/output.h"

static const char *saved;

bool write_whole_file(const char *path, const struct iovec *parts, int count)
{
    (void)path;
    require(count == 2);
    char *whole = malloc(parts[0].iov_len + parts[1].iov_len);
    require(whole);
    memcpy(mempcpy(whole, parts[0].iov_base, parts[0].iov_len), parts[1].iov_base,
           parts[1].iov_len);
    saved = file_of(whole, parts[0].iov_len + parts[1].iov_len);
    free(whole);
    return true;
}

static size_t column_major_index(const npy_array *array, size_t row_major)
{
    size_t index = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        size_t length = (size_t)array->shape[axis];
        index = index * length + row_major % length;
        row_major /= length;
    }
    return index;
}

static bool holds(const npy_array *array, const uint8_t *stored, bool by_columns)
{
    size_t width = (size_t)(array->descr[strlen(array->descr) - 1] - '0');
    size_t flip = array->descr[0] == '>' ? width - 1 : 0, bytes = npy_bytes(array);
    for (size_t i = 0; i < bytes; i++) {
        size_t element = by_columns ? column_major_index(array, i / width) : i / width;
        if (((const uint8_t *)array->data)[i] != stored[element * width + (i % width ^ flip)])
            return false;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    npy_array array, again = {0};
    if (npy_read(file_of(data, size), &array)) {
        size_t start = (data[6] == 1 ? 10u : 12u) + data[8] + data[9] * 256u;
        require(npy_bytes(&array) <= size - start);
        bool says_true = memmem(data, start, "True", 4),
             says_false = memmem(data, start, "False", 5);
        require((says_true && holds(&array, data + start, true)) ||
                (says_false && holds(&array, data + start, false)));
        void *elements = copy_of(array.data, npy_bytes(&array));
        require(npy_write("", &array) && npy_read(saved, &again));
        require(again.dtype == array.dtype && again.rank == array.rank &&
                !memcmp(again.shape, array.shape, sizeof array.shape) &&
                !memcmp(again.data, elements, npy_bytes(&array)));
        free(elements);
    }
    free(array.data);
    free(again.data);
    return 0;
}
