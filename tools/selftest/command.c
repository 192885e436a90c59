/* krm selftest */
#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/names.h"
#include "kernels/gemm/tuning_file.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/selftest/attempt.h"
#include "tools/selftest/selftest.h"

#define DEFAULT_REPORT "kermes-selftest.json"
/* The report is also a file for `krm sim --time-constants`, whose version this is. */
#define REPORT_VERSION 1

static const char usage[] =
    "usage: krm selftest [-o REPORT.json] [--risky] [OPTIONS]\n\n"
    "Tries what Kermes assumes of a GPU, a rung at a time and on each path. It names any\n"
    "assumption that is wrong, looks for a workaround, and measures the timing model's constants.\n"
    "The status is 0 if every rung that ran passed.\n"
    "\n"
    "  -o, --output FILE   the report; by default " DEFAULT_REPORT "\n"
    "  --risky             also fault and hang the GPU, which can freeze a display\n"
    "  --device N          only this GPU\n"
    "  --path NAME         only userq, kfd, aql (kfd with AQL packets) or cs\n"
    "  --only RUNG[,RUNG]  only these\n"
    "  --timeout SECONDS   for each rung; by default 30\n"
    "  --list              print the rungs and the workarounds\n"
    "  --here RUNG         climb one in this process, as for a debugger, and print JSON\n";

bool list_has(const char *list, const char *name)
{
    for (size_t length; (length = krm_next_name(&list)); list += length)
        if (krm_is_name(name, list, length))
            return true;
    return false;
}

static const rung *find_rung(const char *name, size_t length)
{
    for (const rung *each = ladder; each < ladder + ladder_height; each++)
        if (krm_is_name(each->name, name, length))
            return each;
    warnx("there is no rung \"%.*s\"; `krm selftest --list` prints them", (int)length, name);
    return NULL;
}

static bool are_rungs(const char *list)
{
    for (size_t length; (length = krm_next_name(&list)); list += length)
        if (!find_rung(list, length))
            return false;
    return true;
}

static bool parse_number(const char *option, double least, double *out)
{
    char *end;
    *out = strtod(optarg, &end);
    if (end != optarg && !*end && *out >= least && *out <= 1e6)
        return true;
    warnx("%s takes a number from %g to a million, not \"%s\"", option, least, optarg);
    return false;
}

static bool choose_file(selftest *test)
{
    struct stat existing;
    if (!test->file && !access(".", W_OK))
        test->file = DEFAULT_REPORT;
    test->keeps_file_fresh =
        test->file && (stat(test->file, &existing) || S_ISREG(existing.st_mode));
    return output_is_writable("report", test->file);
}

static int run(selftest *test, int only_device)
{
    const char *given = getenv("KRM_WORKAROUNDS");
    char *workarounds = strdup(given ? given : "");
    test->given_workarounds = workarounds ? workarounds : "";
    json_t *doctor = attempt((const char *[]){"doctor", "--json", NULL}, test->timeout_seconds),
           *gpu;
    test->report =
        json_pack("{si so s[] s{}}", "version", REPORT_VERSION, "doctor", doctor, "runs", "chips");
    /* What is tested must not depend on whose account it is. */
    setenv(TUNING_VARIABLE, "/dev/null", 1);
    size_t i;
    json_array_foreach (json_object_get(doctor, "gpus"), i, gpu) {
        const json_t *index = json_object_get(gpu, "index");
        if (index && (only_device < 0 || json_integer_value(index) == only_device))
            climb_every_path(test, gpu);
    }
    print_verdict(test);
    fflush(stdout);
    bool saved = save_report(test);
    json_decref(test->report);
    free(workarounds);
    return !saved || test->failed || !test->passed;
}

int command_selftest(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, {"risky", no_argument, NULL, 'r'},
        {"device", required_argument, NULL, 'd'}, {"path", required_argument, NULL, 'p'},
        {"only", required_argument, NULL, 'n'},   {"timeout", required_argument, NULL, 't'},
        {"list", no_argument, NULL, 'l'},         {"here", required_argument, NULL, 'H'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    selftest test = {.timeout_seconds = 30};
    const rung *here = NULL;
    double index = -1;
    bool good = true;
    for (int option; good && (option = getopt_long(argc, argv, "o:h", options, NULL)) != -1;) {
        switch (option) {
        case 'o':
            test.file = optarg;
            break;
        case 'r':
            test.risky = true;
            break;
        case 'd':
            good = parse_number("--device", 0, &index);
            break;
        case 'p':
            if (!(good = is_known_path(test.path = optarg)))
                warnx("--path takes userq, kfd, aql or cs, not \"%s\"", optarg);
            break;
        case 'n':
            good = are_rungs(test.only = optarg);
            break;
        case 't':
            good = parse_number("--timeout", 0.001, &test.timeout_seconds);
            break;
        case 'H':
            good = (here = find_rung(optarg, strlen(optarg)));
            break;
        case 'l':
            print_ladder();
            return 0;
        default:
            return print_usage(usage, option == 'h');
        }
    }
    if (!good || optind != argc)
        return good ? print_usage(usage, false) : EXIT_USAGE;
    if (here)
        return climb_here(here, index < 0 ? 0 : (int)index);
    return choose_file(&test) ? run(&test, (int)index) : 1;
}
