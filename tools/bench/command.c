/* krm bench */
#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/bench/results.h"
#include "tools/bench/worker.h"
#include "tools/commands.h"
#include "tools/fallback.h"

#define MAX_NUMBER 1000

static const char usage[] =
    "usage: krm bench [OPTIONS] [ROW...]\n"
    "Times Kermes, on each of its paths, and AMD's HIP on the same GPU, in turn. With no AMD GPU "
    "it\n"
    "uses the null virtual one. A ROW is a name or a pattern, such as 'graph-*'; the default is "
    "all.\n"
    "\n"
    "  --hip LIBRARY  this libamdhip64.so, in place of the system's\n"
    "  --device N     the GPU, as `krm info` numbers them (default 0)\n"
    "  --rounds N     processes for each row and side (default 5)\n"
    "  --json         print JSON\n"
    "  --markdown     print one table\n"
    "  --list         list the rows\n"
    "\n"
    "KRM_PATH keeps Kermes to one path. The status is 1 if a row fails on Kermes's side; a missed\n"
    "target does not change it.\n";

typedef struct plan {
    const bench_row *rows[MAX_ROWS];
    size_t row_count;
    int rounds;
    void (*print)(const json_t *results);
} plan;

static void print_json(const json_t *results)
{
    if (!json_dumpf(results, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9)))
        putchar('\n');
}

static int list_rows(void)
{
    for (const bench_row *const *row = bench_rows(); *row; row++)
        printf("%-22s%s\n", (*row)->name, (*row)->title);
    return 0;
}

static bool parse_number(const char *option, int least, int *out)
{
    char *end;
    long value = strtol(optarg, &end, 10);
    *out = (int)value;
    if (end != optarg && !*end && value >= least && value <= MAX_NUMBER)
        return true;
    warnx("%s takes a number from %d to %d, not \"%s\"", option, least, MAX_NUMBER, optarg);
    return false;
}

/* The plain launch is the first row, and comes along with any that is compared with it. */
static bool choose_rows(char **patterns, plan *out)
{
    const bench_row *const *all = bench_rows();
    bool chosen[MAX_ROWS] = {false};
    for (char **pattern = patterns; *pattern; pattern++) {
        bool matched = false;
        for (size_t i = 0; all[i]; i++) {
            if (!fnmatch(*pattern, all[i]->name, 0)) {
                matched = chosen[i] = true;
                chosen[0] |= all[i]->beside_plain;
            }
        }
        if (!matched) {
            warnx("no row matches \"%s\"; --list names them", *pattern);
            return false;
        }
    }
    for (size_t i = 0; all[i]; i++)
        if (chosen[i] || !*patterns)
            out->rows[out->row_count++] = all[i];
    return true;
}

/* Returns false if it failed on one of Kermes's sides. */
static bool run_sides(const bench_machine *machine, const bench_row *row, int round, json_t *cells)
{
    bool worked = true;
    for (const bench_side *side = machine->sides; side < machine->sides + SIDE_COUNT; side++) {
        if (!side->present)
            continue;
        if (!round)
            json_object_set_new(cells, side->name, json_pack("{s[]}", "samples"));
        json_t *cell = json_object_get(cells, side->name);
        if ((round && row->once) || text_of(cell, "failed") || text_of(cell, "skipped"))
            continue;
        run_row(machine, side, row, cell);
        worked &= !side->path || !text_of(cell, "failed");
    }
    return worked;
}

/* Each round takes every row, and each row every side, so that a change of load meets them all. */
static int run_plan(const bench_machine *machine, const plan *wanted)
{
    json_t *cells[MAX_ROWS] = {NULL}, *rows = json_array();
    bool worked = true, terminal = isatty(STDERR_FILENO);
    for (int round = 0; round < wanted->rounds; round++) {
        for (size_t i = 0; i < wanted->row_count; i++) {
            if (terminal)
                fprintf(stderr, "\r\033[Kround %d of %d, row %zu of %zu: %s", round + 1,
                        wanted->rounds, i + 1, wanted->row_count, wanted->rows[i]->name);
            if (!round)
                cells[i] = json_object();
            worked &= run_sides(machine, wanted->rows[i], round, cells[i]);
        }
    }
    if (terminal)
        fputs("\r\033[K", stderr);
    for (size_t i = 0; i < wanted->row_count; i++)
        json_array_append_new(rows, summarise_row(machine, wanted->rows[i], cells[i], cells[0]));
    json_t *results = describe_results(machine, wanted->rounds, rows);
    wanted->print(results);
    json_decref(results);
    return !worked;
}

int command_bench(int argc, char **argv)
{
    static const struct option options[] = {
        {"hip", required_argument, NULL, 'H'},    {"device", required_argument, NULL, 'd'},
        {"rounds", required_argument, NULL, 'r'}, {"json", no_argument, NULL, 'j'},
        {"markdown", no_argument, NULL, 'm'},     {"list", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},         {0}};
    if (argc == 2 + WORKER_ARGUMENTS && !strcmp(argv[1], WORKER_OPTION))
        return bench_work(argv + 2);

    static bench_machine machine;
    plan wanted = {.rounds = 5, .print = print_text};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'H')
            machine.library = optarg;
        else if (option == 'j' || option == 'm')
            wanted.print = option == 'j' ? print_json : print_markdown;
        else if (option == 'l')
            return list_rows();
        else if (option != 'd' && option != 'r')
            return print_usage(usage, option == 'h');
        else if (option == 'd' ? !parse_number("--device", 0, &machine.device)
                               : !parse_number("--rounds", 1, &wanted.rounds))
            return EXIT_USAGE;
    }
    if (!choose_rows(argv + optind, &wanted))
        return EXIT_USAGE;
    if (!machine_has_amd_gpu())
        return restart_on_virtual_gpu(argc, argv, true);
    return find_sides(&machine) ? run_plan(&machine, &wanted) : 1;
}
