/* A tuning file. Each entry must survive being printed, and storing a winner must lose no other. */
#include "tests/fuzz/fuzz.h"
#include "tools/output.h"
#include "tools/tune/tune.h"

static const tuning_entry winner = {
    {64, 64, 64, 1, KRM_F16, KRM_F16, 1, 1, 96, "gfx1100"}, "winner", .modelled = true};

bool write_whole_stream(const char *path, output_writer *writer, void *context)
{
    FILE *file = fopen(path, "w");
    require(file);
    writer(file, context);
    return !fclose(file);
}

static void check_printing(const tuning_entry *entry)
{
    char line[256] = "";
    FILE *text = fmemopen(line, sizeof line, "w");
    require(text);
    krm_print_tuning_line(text, entry, 1);
    fclose(text);
    tuning_entry again;
    require(krm_parse_tuning_line(line, &again));
    require(!memcmp(&again.key, &entry->key, sizeof again.key) &&
            !strcmp(again.config, entry->config) && again.modelled == entry->modelled);
}

typedef struct counts {
    size_t winners, others;
} counts;

static bool count_lines(const char *path, counts *out)
{
    char *lines = krm_read_tuning_file(path);
    if (!lines)
        return false;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        tuning_entry entry;
        bool parsed = krm_parse_tuning_line(line, &entry);
        if (parsed)
            check_printing(&entry);
        if (parsed && !memcmp(&entry.key, &winner.key, sizeof entry.key))
            out->winners++;
        else if (*line)
            out->others++;
    }
    free(lines);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = file_of(data, size);
    counts before = {0}, after = {0};
    if (count_lines(path, &before))
        require(tune_store(path, &winner, 1) && count_lines(path, &after) && after.winners &&
                after.others == before.others);
    return 0;
}
