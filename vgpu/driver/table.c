#include "vgpu/driver/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

int table_add(table *objects, void *item, uint32_t first)
{
    uint32_t id = KRM_MAX(first, objects->lowest_free);
    while (id < objects->capacity && objects->items[id])
        id++;
    if (id >= objects->capacity) {
        uint32_t capacity = 2 * id + 16;
        void **items = reallocarray(objects->items, capacity, sizeof *items);
        if (!items)
            return -ENOMEM;
        memset(items + objects->capacity, 0, (capacity - objects->capacity) * sizeof *items);
        objects->items = items;
        objects->capacity = capacity;
    }
    objects->items[id] = item;
    objects->count++;
    objects->lowest_free = id + 1;
    return (int)id;
}

void *table_get(const table *objects, uint64_t id)
{
    return id < objects->capacity ? objects->items[id] : NULL;
}

void *table_remove(table *objects, uint64_t id)
{
    void *item = table_get(objects, id);
    if (item) {
        objects->items[id] = NULL;
        objects->count--;
        objects->lowest_free = KRM_MIN(objects->lowest_free, (uint32_t)id);
    }
    return item;
}

void table_free(table *objects)
{
    free(objects->items);
    *objects = (table){0};
}
