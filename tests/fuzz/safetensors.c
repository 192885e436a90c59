/* A safetensors file. A header's length of 0 stands for the text up to the first zero byte, so that
 * the text can grow and shrink. */
#include "examples/llm/safetensors.h"

#include "tests/fuzz/fuzz.h"

static void check_tensor(const safetensors *index, const safetensor *tensor, const char *file,
                         size_t size)
{
    require(tensor->data >= file && tensor->bytes <= (size_t)(file + size - tensor->data));
    require(safetensors_find(index, tensor->name) == tensor);
    double bytes = !strcmp(tensor->type, "F32") ? 4 : 2;
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= (double)tensor->shape[axis];
    if (!strcmp(tensor->type, "F32") || !strcmp(tensor->type, "F16") ||
        !strcmp(tensor->type, "BF16"))
        require(bytes == (double)tensor->bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *file = copy_of(data, size);
    uint64_t *length = (uint64_t *)file;
    if (size > sizeof *length && !*length)
        *length = strnlen(file + sizeof *length, size - sizeof *length);
    safetensors index;
    if (safetensors_parse(file, size, &index)) {
        size_t total = sizeof *length + *length;
        for (size_t i = 0; i < index.count; i++) {
            check_tensor(&index, &index.tensors[i], file, size);
            total += index.tensors[i].bytes;
        }
        require(total == size);
        safetensors_free(&index);
    } else {
        require(*index.error);
    }
    free(file);
    return 0;
}
