/* What the other files share. Any failure ends the program with a sentence. */
#pragma once

#include <kermes/ops.h>
#include <stdbool.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* A dense tensor, which lives until the end of the block: TENSOR(data, KRM_F16, rows, columns). */
#define TENSOR(data, type, ...)                                                    \
    (&(krm_tensor){data, type, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), \
                   (int64_t[]){__VA_ARGS__}, NULL})

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(krm_status status);

void *allocate(int64_t count, size_t size); /* zeroed */
void *allocate_on(krm_stream *stream, int64_t count, size_t size);
char *path_in(const char *folder, const char *name);
bool has_file(const char *folder, const char *name);

typedef struct file {
    const char *data;
    size_t size;
} file;

file map_file(const char *path);
void unmap_file(file mapped);
