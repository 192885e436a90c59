/* A set of byte offsets: those from `low` to `high` that differ from `phase` by a multiple of
 * `step`. With a step of 0, that is `phase` alone. */
#pragma once

#include <llvm-c/Types.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct span {
    int64_t low, high, step, phase;
} span;

#define UNBOUNDED ((int64_t)1 << 31) /* as `high`, or negated as `low` */
#define ANYWHERE ((span){-UNBOUNDED, UNBOUNDED, 1, 0})

span span_at(int64_t offset);
span span_add(span a, span b);
span span_scale(span a, int64_t factor);
span span_join(span a, span b);

/* The least member from `from` on, or INT64_MAX. */
int64_t span_next(span a, int64_t from);

/* The values that an integer can take, as far as the last few operations on it show. */
span span_of_integer(LLVMValueRef value);
