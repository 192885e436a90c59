/* The arguments of every random kernel. Each pointer has a buffer of its own. */
#pragma once

#include <stdint.h>

enum { THREADS = 64, BUFFER_WORDS = 4 * THREADS, TABLE_POINTERS = 2 };

typedef struct bundle {
    uint32_t *first;
    uint32_t count;
    uint32_t *array[3];
    struct {
        uint32_t *data;
        uint32_t tag;
    } rows[2];
} bundle;

typedef struct __attribute__((packed)) packed {
    uint8_t flag;
    uint32_t *data;
} packed;

/* As a structure, these lie as they do in the argument segment. */
#define PARAMETERS(X)                                                              \
    uint32_t *a X uint32_t *b X uint32_t *c X bundle s X uint32_t key X packed odd \
        X uint32_t **table X uint64_t address
