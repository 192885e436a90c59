#include "vgpu/checker/pages.h"

#include <search.h>
#include <stdlib.h>

#include "base/util.h"
#include "vgpu/checker/state.h"

#define BLOCK_PAGES 512
#define BLOCK_BYTES ((uint64_t)BLOCK_PAGES * CHECK_PAGE_BYTES)

typedef struct page_block {
    uint64_t number; /* first, so that a block is its own key */
    uint32_t used;
    void *records[BLOCK_PAGES];
} page_block;

static int compare_numbers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static page_block *find_block(page_table *table, uint64_t address)
{
    uint64_t number = address / BLOCK_BYTES;
    if (table->recent && table->recent->number == number)
        return table->recent;
    page_block **node = tfind(&number, &table->blocks, compare_numbers);
    return node ? table->recent = *node : NULL;
}

static void **slot_in(page_block *block, uint64_t address)
{
    return &block->records[address / CHECK_PAGE_BYTES % BLOCK_PAGES];
}

void *pages_find(page_table *table, uint64_t address)
{
    page_block *block = find_block(table, address);
    return block ? *slot_in(block, address) : NULL;
}

void *pages_get(page_table *table, uint64_t address, size_t record_size)
{
    page_block *block = find_block(table, address);
    if (!block) {
        if (!(block = check_new(sizeof *block)))
            return NULL;
        block->number = address / BLOCK_BYTES;
        if (!check_allocated(tsearch(block, &table->blocks, compare_numbers))) {
            free(block);
            return NULL;
        }
    }
    void **slot = slot_in(block, address);
    if (!*slot && (*slot = check_new(record_size)))
        block->used++;
    return *slot;
}

void pages_drop(page_table *table, uint64_t address, uint64_t size,
                bool (*drop)(void *record, uint64_t address, void *context), void *context)
{
    for (uint64_t end = address + size, next; address < end; address = next) {
        next = KRM_MIN(end, (address / BLOCK_BYTES + 1) * BLOCK_BYTES);
        page_block *block = find_block(table, address);
        if (!block)
            continue;
        for (; address < next; address += CHECK_PAGE_BYTES) {
            void **slot = slot_in(block, address);
            if (*slot && (!drop || drop(*slot, address, context))) {
                free(*slot);
                *slot = NULL;
                block->used--;
            }
        }
        if (!block->used) {
            tdelete(block, &table->blocks, compare_numbers);
            table->recent = NULL;
            free(block);
        }
    }
}

static void free_block(void *node)
{
    page_block *block = node;
    for (size_t i = 0; i < BLOCK_PAGES; i++)
        free(block->records[i]);
    free(block);
}

void pages_clear(page_table *table)
{
    tdestroy(table->blocks, free_block);
    *table = (page_table){0};
}
