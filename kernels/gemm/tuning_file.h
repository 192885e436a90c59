/* The file of tuned winners, which the library reads and `krm tune` writes. docs/tuning.md has its
 * format, which later releases may only add to. */
#pragma once

#include <kermes/ops.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#define TUNING_VARIABLE "KRM_TUNING"
#define TUNING_HEADER "kermes-tuning 1"
#define TUNING_MAX_BYTES (16 << 20)

/* It has no padding, so memcmp orders it. */
typedef struct tuning_key {
    uint32_t m, n, k, batches;
    uint8_t a_type, b_type, a_along_k, b_along_k;
    uint32_t compute_units;
    char chip[16];
} tuning_key;

typedef struct tuning_entry {
    tuning_key key;
    char config[sizeof((krm_gemm_config){0}.name)];
    bool modelled;
} tuning_entry;

/* False if there is none to use. */
bool krm_tuning_path(char out[PATH_MAX]);

/* The lines after the header, for the caller to free. NULL sets errno, which is EILSEQ for a file
 * of another kind or version. */
char *krm_read_tuning_file(const char *path);

bool krm_parse_tuning_line(const char *line, tuning_entry *out);
void krm_print_tuning_line(FILE *to, const tuning_entry *entry, double ns);

/* Types as the file spells them. An unknown word gives 0. */
krm_dtype krm_tuning_type(const char *word);
