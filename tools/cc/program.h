/* `krm cc` in place of nvcc or hipcc: host and device code, objects, libraries and programs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* It always ends with NULL. The command is short-lived, so nothing here is freed. */
typedef struct words {
    const char **items;
    size_t count;
} words;

void add_word(words *list, const char *word);
void add_words(words *list, const char *const *more);
#define ADD(list, ...) add_words(list, (const char *const[]){__VA_ARGS__, NULL})
const char *text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef enum source_kind { NOT_SOURCE, SOURCE_C, SOURCE_CXX, SOURCE_CUDA, SOURCE_HIP } source_kind;

typedef enum build_goal {
    GOAL_PROGRAM, /* or a shared library */
    GOAL_ARCHIVE,
    GOAL_OBJECTS,
    GOAL_DEVICE_LINK, /* nvcc's step for code that calls across files */
    GOAL_TEXT,        /* -E or -M */
} build_goal;

typedef struct build_plan {
    build_goal goal;
    const char *output, *standard;
    source_kind language; /* from -x */
    words chips, defines; /* each define starts with -D or -U */
    words device, host, rule;
    words link;       /* the inputs among their flags, in order */
    size_t *input_at; /* where in `link` */
    size_t input_count;
    bool has_rule_file, has_rule_target, verbose;
    bool device_only, has_libraries;
    const char *complaint;
} build_plan;

void read_build_flags(char **arguments, build_plan *out);
source_kind kind_of_source(const build_plan *plan, const char *path);

/* Otherwise the command asks for device code alone. */
bool builds_host_code(char **arguments);

/* Returns the exit status. */
int build_program(char **arguments);
