/* The side of `krm selftest` that touches no GPU, and so outlives any rung. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#include "tools/selftest/rung.h"

typedef struct selftest {
    const char *only;      /* names of rungs, or NULL */
    const char *path;      /* or NULL for each */
    const char *file;      /* for the report, or NULL if there is nowhere to write one */
    bool keeps_file_fresh; /* before every rung, in case that takes the machine down */
    bool risky;
    double timeout_seconds;
    const char *given_workarounds;
    json_t *report;
    unsigned passed, failed, skipped;
} selftest;

/* Whether a list that commas or spaces separate has the name. */
bool list_has(const char *list, const char *name);

/* climb.c. `gpu` is as `krm doctor` describes it. */
void climb_every_path(selftest *test, const json_t *gpu);
bool is_known_path(const char *name);

/* report.c */
bool save_report(const selftest *test);
void print_ladder(void);
void print_result(const json_t *outcome);
void print_verdict(const selftest *test);
/* What Kermes assumes without it. */
const char *assumption_behind(const char *workaround);
