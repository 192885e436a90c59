/* Objects by small integer, handed out lowest first as the kernel's idr does. */
#pragma once

#include <stdint.h>

typedef struct table {
    void **items;
    uint32_t capacity, count;
    uint32_t lowest_free; /* no id below this is free, but those below `first` */
} table;

/* The new id, at least `first`, which is the same for every call; or -ENOMEM. */
int table_add(table *objects, void *item, uint32_t first);
/* NULL for an id that is not in use. */
void *table_get(const table *objects, uint64_t id);
void *table_remove(table *objects, uint64_t id);
void table_free(table *objects);

/* The body may remove `item`. */
#define TABLE_FOR_EACH(type, item, objects)                                    \
    for (uint32_t item##_id = 0; item##_id < (objects)->capacity; item##_id++) \
        for (type *item = (objects)->items[item##_id]; item; item = NULL) /* NOLINT */
