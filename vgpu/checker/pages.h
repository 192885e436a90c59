/* A sparse table with one record for each 4 KiB page that has been touched. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CHECK_PAGE_BYTES 4096u

/* All zeros is the empty table. */
typedef struct page_table {
    void *blocks;
    struct page_block *recent;
} page_table;

/* NULL if the page that holds `address` has no record. */
void *pages_find(page_table *table, uint64_t address);
/* Makes a zeroed record where there is none. NULL when the host is out of memory. */
void *pages_get(page_table *table, uint64_t address, size_t record_size);

/* Visits the records in a range, and frees those for which `drop` is true or NULL. */
void pages_drop(page_table *table, uint64_t address, uint64_t size,
                bool (*drop)(void *record, uint64_t address, void *context), void *context);
void pages_clear(page_table *table);
