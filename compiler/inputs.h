/* A list of what a compilation saw of the file system: the files that it read, and the paths where
 * it looked. Its result stands for as long as all of that does. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "compiler/bytes.h"

typedef enum krm_input_kind {
    KRM_INPUT_ABSENT,
    KRM_INPUT_DIRECTORY,
    KRM_INPUT_PRESENT, /* found and not read, perhaps as another name of one that was */
    KRM_INPUT_READ,
    KRM_INPUT_TOOL, /* part of the compiler: too large to hash, so only its stamp counts */
} krm_input_kind;

typedef struct krm_input {
    uint32_t kind, bytes; /* to the next record */
    /* An absent path stays so while its directory is unchanged, or absent too. That spares most of
     * the checks, since a header is looked for in every directory before its own. */
    uint32_t parent;    /* how far back that record is, or 0 */
    uint32_t unchanged; /* as the last check found */
    uint64_t stamp;     /* 0 where it cannot vouch for the contents */
    XXH128_hash_t hash;
    char path[];
} krm_input;

#define KRM_FOR_EACH_INPUT(input, list)                            \
    for (krm_input * (input) = (krm_input *)(list)->data;          \
         (input) && (char *)(input) < (list)->data + (list)->size; \
         (input) = (krm_input *)((char *)(input) + (input)->bytes))

/* Changes whenever the file does, within the resolution of its file system's clock. */
uint64_t krm_file_stamp(const struct stat *file);

/* The same, or 0 for a file so new that it could change again and keep its times. */
uint64_t krm_settled_stamp(const struct stat *file);

/* Returns the new record, until the next is added, or NULL. */
krm_input *krm_inputs_add(krm_bytes *list, krm_input_kind kind, const char *path);

/* Whether all is as it was. Sets `*restamped` if the list has been given newer stamps. */
bool krm_inputs_hold(krm_bytes *list, bool *restamped);
