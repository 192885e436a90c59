/* What `krm selftest` prints and saves. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "tools/json_members.h"
#include "tools/output.h"
#include "tools/selftest/selftest.h"

static const struct {
    const char *name, *assumption;
} workarounds[] = {
#define WORKAROUND(name, field, value, assumption) {name, assumption},
#include "base/workarounds.def"
};

const char *assumption_behind(const char *workaround)
{
    for (size_t i = 0; i < KRM_COUNT(workarounds); i++)
        if (!strcmp(workarounds[i].name, workaround))
            return workarounds[i].assumption;
    return NULL;
}

static void write_json(FILE *to, void *report)
{
    json_dumpf(report, to, JSON_INDENT(1) | JSON_REAL_PRECISION(4));
    fputc('\n', to);
}

bool save_report(const selftest *test)
{
    if (!test->file) {
        write_json(stdout, test->report);
        return true;
    }
    bool saved = write_whole_stream(test->file, write_json, test->report);
    /* The machine may be about to hang. */
    int fd = test->keeps_file_fresh ? open(test->file, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    return saved;
}

void print_ladder(void)
{
    puts("Each rung, and what it takes to be true:");
    for (const rung *each = ladder; each < ladder + ladder_height; each++)
        printf("  %-18s %s%s\n", each->name, each->assumption,
               each->flags & RISKY ? " (--risky)" : "");
    puts("\nEach name for KRM_WORKAROUNDS, and what Kermes assumes without it:");
    for (size_t i = 0; i < KRM_COUNT(workarounds); i++)
        printf("  %-18s %s\n", workarounds[i].name, workarounds[i].assumption);
}

void print_result(const json_t *outcome)
{
    const char *detail = text_at(outcome, "detail"), *name;
    json_t *value;
    printf("%s%s%s\n", text_at(outcome, "result"), *detail ? ": " : "", detail);
    json_object_foreach (json_object_get(outcome, "constants"), name, value)
        printf("    %-22s%.4g\n", name, json_number_value(value));
    if (json_object_get(outcome, "intermittent"))
        printf("    It then passed three times unchanged. In doubt: %s.\n",
               text_at(outcome, "assumption"));
    else if (*text_at(outcome, "assumption"))
        printf("    The wrong assumption: %s.\n", text_at(outcome, "assumption"));
    if (*text_at(outcome, "workaround"))
        printf("    It passes with %s, which the later rungs get too.\n",
               text_at(outcome, "workaround"));
}

static void print_advice(const json_t *run)
{
    size_t i;
    const json_t *outcome;
    bool mended = true;
    json_array_foreach (json_object_get(run, "rungs"), i, outcome)
        mended &= !*text_at(outcome, "assumption") || *text_at(outcome, "workaround");
    printf("GPU %d with KRM_PATH=%s%s", (int)number_at(run, "gpu"), text_at(run, "path"),
           !strcmp(text_at(run, "packets"), "aql") ? " KRM_PACKETS=aql" : "");
    if (!mended)
        puts(" has a failure that no workaround mends.");
    else if (*text_at(run, "workarounds"))
        printf(" passes only with KRM_WORKAROUNDS=%s\n", text_at(run, "workarounds"));
    else
        puts(" passes.");
}

void print_verdict(const selftest *test)
{
    size_t i;
    const json_t *run;
    printf("\n%u passed, %u failed, %u skipped.\n", test->passed, test->failed, test->skipped);
    json_array_foreach (json_object_get(test->report, "runs"), i, run)
        print_advice(run);
    const char *accident = text_at(json_object_get(test->report, "doctor"), "detail");
    if (*accident)
        printf("`krm doctor`, which finds the GPUs, failed: %s.\n", accident);
    else if (!test->passed && !test->failed)
        puts("Nothing ran. `krm doctor` says what keeps Kermes from a GPU or a path.");
    if (test->file)
        printf("Please send us %s, whatever it says. It holds no personal data.\n", test->file);
    else
        puts("This directory is not writable, so the report follows. It holds no personal data.");
}
