#include "tools/bench/results.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/bench/simulator.h"
#include "vgpu/engines/poll.h"

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void set_number(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, json_real(value));
}

static void take_statistics(json_t *cell, bool tail)
{
    const json_t *samples = json_object_get(cell, "samples");
    size_t count = text_of(cell, "failed") ? 0 : json_array_size(samples);
    double *sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted)
        err(1, NULL);
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_number_value(json_array_get(samples, i));
    qsort(sorted, count, sizeof *sorted, compare);
    json_object_set_new(cell, "samples", json_integer((json_int_t)count));
    if (count) {
        set_number(cell, "minimum", sorted[0]);
        set_number(cell, "median", (sorted[(count - 1) / 2] + sorted[count / 2]) / 2);
    }
    if (count && tail) {
        set_number(cell, "p99.9", sorted[krm_div_up(count * 999, 1000) - 1]);
        set_number(cell, "maximum", sorted[count - 1]);
    }
    free(sorted);
}

static void set_ratio(json_t *cell, const char *key, const json_t *over, const json_t *under,
                      const char *statistic)
{
    if (number_of(over, statistic) > 0 && number_of(under, statistic) > 0)
        set_number(cell, key, number_of(over, statistic) / number_of(under, statistic));
}

static void judge(const bench_machine *machine, const bench_side *side, const bench_target *target,
                  json_t *cell)
{
    static const char *const judged[] = {[TIMES_FASTER] = "hip_ratio",
                                         [TIMES_PLAIN] = "plain_ratio",
                                         [AT_MOST] = "median",
                                         [EXACTLY] = "median"};
    if (!target->bound || !json_object_get(cell, judged[target->bound]) ||
        (target->chip && strcmp(target->chip, machine->chip) != 0) ||
        (target->user_queues_only && !strcmp(side->path, "cs")))
        return;
    double value = number_of(cell, judged[target->bound]);
    double limit = target->aql_limit > 0 && uses_aql(side) ? target->aql_limit : target->limit;
    bool met = target->bound == TIMES_FASTER ? value >= limit
               : target->bound == EXACTLY    ? value == limit
                                             : value <= limit;
    json_object_set_new(cell, "met", json_boolean(met));
}

static json_t *describe_target(const bench_row *row)
{
    const bench_target *target = &row->target;
    if (target->bound == NO_TARGET)
        return json_null();
    if (target->bound == TIMES_PLAIN)
        return json_sprintf("within %g times the plain launch", target->limit);
    if (target->aql_limit > 0)
        return json_sprintf("1/%g of HIP's on PM4, 1/%g on AQL", target->limit, target->aql_limit);
    if (target->bound == TIMES_FASTER)
        return json_sprintf("1/%g of HIP's", target->limit);
    bool bytes = row->unit == UNIT_BYTES;
    const char *where = target->user_queues_only ? "user queues" : target->chip;
    return json_sprintf("%s %g%s%s%s", target->bound == EXACTLY ? "exactly" : "at most",
                        bytes ? target->limit / (1 << 20) : target->limit, bytes ? " MiB" : "",
                        where ? " on " : "", where ? where : "");
}

json_t *summarise_row(const bench_machine *machine, const bench_row *row, json_t *cells,
                      const json_t *plain)
{
    static const char *const units[] = {
        [UNIT_NS] = "ns", [UNIT_BYTES] = "bytes", [UNIT_PERCENT] = "%", [UNIT_COUNT] = "count"};
    json_t *hip = json_object_get(cells, machine->sides[HIP_SIDE].name);
    for (size_t i = SIDE_COUNT; i--;) { /* HIP first */
        const bench_side *side = &machine->sides[i];
        json_t *cell = json_object_get(cells, side->name);
        if (!cell)
            continue;
        take_statistics(cell, row->tail);
        if (row->beside_plain)
            set_ratio(cell, "plain_ratio", cell, json_object_get(plain, side->name), "minimum");
        if (cell == hip)
            continue;
        set_ratio(cell, "hip_ratio", hip, cell, "minimum");
        set_ratio(cell, "hip_ratio_of_medians", hip, cell, "median");
        judge(machine, side, &row->target, cell);
    }
    return json_pack("{ss ss ss ss so so}", "name", row->name, "title", row->title, "kind",
                     row->unit == UNIT_COUNT ? "counted" : "measured", "unit", units[row->unit],
                     "target", describe_target(row), "sides", cells);
}

static json_t *describe_method(void)
{
    const vgpu_run *run = bench_simulator();
    json_t *notes = json_pack("[s]", "Times are the calling thread's, for one call. Ratios divide "
                                     "minimums, unless they say otherwise.");
    double load;
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    if (getloadavg(&load, 1) == 1 && load > (double)cores + 1)
        json_array_append_new(notes, json_sprintf("The machine was busy (a load of %.0f on %ld "
                                                  "cores), so trust no ratio in a row that waits.",
                                                  load, cores));
    if (!run)
        return notes;
    json_array_append_new(notes, json_string("This is the virtual GPU: a real doorbell write, and "
                                             "the real kernel's work, are in neither side."));
    json_array_append_new(
        notes, json_sprintf("An idle queue polls without pause for %g ms, and then every %g to %g "
                            "ms. Rows that wait include that.",
                            POLL_SPIN_NS / 1e6, POLL_SHORTEST_SLEEP_NS / 1e6,
                            POLL_LONGEST_SLEEP_NS / 1e6));
    if (!run->machine.null)
        json_array_append_new(notes, json_string("It is running shaders, which slows both sides; "
                                                 "use `krm sim --null --no-check`."));
    return notes;
}

json_t *describe_results(const bench_machine *machine, int rounds, json_t *rows)
{
    json_t *sides = json_object(), *absent = json_object();
    for (const bench_side *side = machine->sides; side < machine->sides + SIDE_COUNT; side++) {
        if (side->present)
            json_object_set(sides, side->name, side->facts);
        else
            json_object_set(absent, side->name, json_object_get(side->facts, "failed"));
    }
    return json_pack("{ss ss sb si so so so so}", "chip", machine->chip, "pci_address",
                     machine->pci_address, "virtual", bench_simulator() != NULL, "rounds", rounds,
                     "sides", sides, "absent", absent, "notes", describe_method(), "rows", rows);
}
