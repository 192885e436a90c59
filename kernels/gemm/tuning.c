#include "kernels/gemm/tuning.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "kernels/gemm/tuning_file.h"

/* Sorted, and never changed once loaded. */
static tuning_entry *entries;
static size_t entry_count;

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(tuning_key));
}

static void add_lines(char *text)
{
    size_t capacity = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        tuning_entry entry;
        if (!krm_parse_tuning_line(line, &entry))
            continue;
        if (entry_count == capacity) {
            tuning_entry *grown = reallocarray(entries, capacity = 2 * capacity + 64, sizeof entry);
            if (!grown)
                return;
            entries = grown;
        }
        entries[entry_count++] = entry;
    }
}

/* Every configuration gives a right result, so whatever cannot be read is only passed over. */
static void load(void)
{
    char path[PATH_MAX];
    char *text = krm_tuning_path(path) ? krm_read_tuning_file(path) : NULL;
    add_lines(text);
    free(text);
    if (entry_count)
        qsort(entries, entry_count, sizeof *entries, compare_keys);
}

void krm_load_tuning(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
}

const char *krm_tuned_config(const gemm_problem *p)
{
    krm_load_tuning();
    if (!entry_count)
        return NULL;
    tuning_key key = {
        .m = p->epilogue.m,
        .n = p->epilogue.n,
        .k = p->k,
        .batches = (uint32_t)KRM_MIN((uint64_t)p->batch[0] * p->batch[1], UINT32_MAX),
        .a_type = (uint8_t)krm_type_of_a(p),
        .b_type = (uint8_t)krm_type_of_b(p),
        .a_along_k = p->a.inner_stride == 1 || p->k == 1,
        .b_along_k = p->b.inner_stride == 1 || p->k == 1,
        .compute_units = p->info->compute_units,
    };
    strncpy(key.chip, p->info->chip, sizeof key.chip - 1);
    const tuning_entry *found = bsearch(&key, entries, entry_count, sizeof *entries, compare_keys);
    return found ? found->config : NULL;
}
