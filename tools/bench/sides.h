/* The sides that are compared, each of Kermes's paths and HIP, and the workers that run on them. */
#pragma once

#include <jansson.h>

#include "tools/bench/rows.h"

typedef struct bench_side {
    const char *name;
    const char *path, *packets; /* $KRM_PATH and $KRM_PACKETS; HIP has no path */
    json_t *facts;              /* what its probe said */
    bool present;
} bench_side;

enum { SIDE_COUNT = 5, HIP_SIDE = SIDE_COUNT - 1 };

typedef struct bench_machine {
    int device;
    const char *library; /* from --hip, or NULL */
    const char *chip, *pci_address;
    bench_side sides[SIDE_COUNT];
} bench_machine;

/* Fills in all but the device and the library. False, with a message, if there is nothing to run.
 */
bool find_sides(bench_machine *machine);

/* Runs one worker. It appends to the array "samples" in `cell`, or sets "skipped" or "failed". */
void run_row(const bench_machine *machine, const bench_side *side, const bench_row *row,
             json_t *cell);

/* NULL if there is no such text. */
static inline const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline bool uses_aql(const bench_side *side)
{
    const char *packets = text_of(side->facts, "packets");
    return packets && *packets == 'a';
}
