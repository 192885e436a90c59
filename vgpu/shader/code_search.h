/* Nobody tells a GPU about code objects, so reports look for them where loaders leave them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `file` is from malloc. Returning true ends the search and takes ownership of it. */
typedef bool code_object_visitor(uint8_t *file, size_t size, void *context);

/* Visits the AMDGPU ELF files in this process's memory, in the files that its command line names,
 * and in those called *.co, *.hsaco or *.o in its directory and its program's. */
void search_code_objects(code_object_visitor *visit, void *context);

bool is_code_object(const void *header);
