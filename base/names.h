/* Lists of names that commas or spaces separate, as people type them. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Moves `*list` to its next name, and returns that name's length; 0 at the end. */
static inline size_t krm_next_name(const char **list)
{
    *list += strspn(*list, ", ");
    return strcspn(*list, ", ");
}

static inline bool krm_is_name(const char *name, const char *text, size_t length)
{
    return !strncmp(name, text, length) && !name[length];
}
