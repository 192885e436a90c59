/* One source for one chip: what the cache keeps, and what a worker compiles. */
#pragma once

#include "base/error.h"
#include "compiler/bytes.h"
#include "compiler/protocol.h"

/* What the chips of one call share. */
typedef struct krm_task {
    krm_compile_options options; /* with the defaults filled in */
    const char *source;
    size_t source_bytes;
    krm_bytes flags;       /* strings: the defines, the include paths and the rest */
    const char *directory; /* the working directory */
} krm_task;

typedef struct krm_unit {
    const char *chip;
    krm_bytes code, diagnostics, inputs;
    bool repeatable, cached;
    krm_status status;
    char error[KRM_ERROR_BYTES]; /* since it may have failed on another thread */
} krm_unit;

static inline void krm_unit_clear(krm_unit *unit)
{
    krm_bytes_free(&unit->code);
    krm_bytes_free(&unit->diagnostics);
    krm_bytes_free(&unit->inputs);
}

/* Has a worker fill in the unit's code, diagnostics and inputs. */
krm_status krm_worker_compile(const krm_task *task, krm_unit *unit);

/* Joins the units' code into a clang offload bundle. */
void krm_write_bundle(const krm_unit *units, size_t count, krm_bytes *out);
