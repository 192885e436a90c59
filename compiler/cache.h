/* Compiled units on disk. Any failure here is only a miss. */
#pragma once

#include <limits.h>
#include <xxhash.h>

#include "compiler/unit.h"

typedef struct krm_cache {
    char directory[PATH_MAX - 64]; /* "" for none */
    uint64_t bound;
    XXH128_hash_t task_hash;
} krm_cache;

void krm_cache_init(krm_cache *cache, const krm_task *task);

/* Fills in the unit, if the cache has it and its inputs are unchanged. */
bool krm_cache_load(const krm_cache *cache, krm_unit *unit);

void krm_cache_store(const krm_cache *cache, const krm_unit *unit);
