/* The results, as the JSON that --json prints and that the other forms are made from. */
#pragma once

#include "tools/bench/sides.h"

/* Replaces each side's "samples" in a row's `cells` with its statistics, ratios and verdict.
 * `plain` is the plain launch's cells, already summarised; NULL if there are none. */
json_t *summarise_row(const bench_machine *machine, const bench_row *row, json_t *cells,
                      const json_t *plain);

/* Takes the reference to `rows`. */
json_t *describe_results(const bench_machine *machine, int rounds, json_t *rows);

void print_text(const json_t *results);
void print_markdown(const json_t *results);

static inline double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
