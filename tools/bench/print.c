/* The results for people: a block for each row, or one Markdown table. */
#include <string.h>

#include "tools/bench/results.h"

typedef struct words {
    char text[64];
} words;

static words digits(double value)
{
    words out;
    snprintf(out.text, sizeof out.text, value < 100 ? "%.3g" : "%.0f", value);
    return out;
}

/* Empty if the cell has no such figure. */
static words figure(const json_t *row, const json_t *cell, const char *key)
{
    words out = {""};
    const char *unit = text_of(row, "unit"), *suffix = "";
    double value = number_of(cell, key), scale = 1;
    if (!strcmp(unit, "ns")) {
        scale = value >= 1e6 ? 1e6 : value >= 1e3 ? 1e3 : 1;
        suffix = value >= 1e6 ? " ms" : value >= 1e3 ? " µs" : " ns";
    } else if (!strcmp(unit, "bytes")) {
        scale = 1 << 20;
        suffix = " MiB";
    } else if (!strcmp(unit, "%")) {
        suffix = "%";
    }
    if (json_object_get(cell, key))
        snprintf(out.text, sizeof out.text, "%.40s%s", digits(value / scale).text, suffix);
    return out;
}

static words ratio(const json_t *cell, const char *key)
{
    return json_object_get(cell, key) ? digits(number_of(cell, key)) : (words){""};
}

static const char *absence(const json_t *cell)
{
    return text_of(cell, "failed") ? "failed" : text_of(cell, "skipped") ? "skipped" : NULL;
}

static void print_heading(const json_t *results)
{
    const json_t *hip = json_object_get(json_object_get(results, "sides"), "HIP");
    printf("%s%s at %s, in %g round%s",
           json_is_true(json_object_get(results, "virtual")) ? "Virtual " : "",
           text_of(results, "chip"), text_of(results, "pci_address"), number_of(results, "rounds"),
           number_of(results, "rounds") > 1 ? "s" : "");
    if (hip)
        printf(", beside HIP %s", text_of(hip, "version"));
    puts(".");
    const char *name;
    size_t i;
    json_t *text;
    json_object_foreach (json_object_get(results, "absent"), name, text)
        printf("Skipping %s: %s.\n", name, json_string_value(text));
    json_array_foreach (json_object_get(results, "notes"), i, text)
        puts(json_string_value(text));
}

/* Pads by characters, of which µ is two bytes. */
static void print_column(words column)
{
    printf("%*s", strstr(column.text, "µ") ? 13 : 12, column.text);
}

static void print_line(const json_t *row, const char *side, const json_t *cell)
{
    printf("  %-8s", side);
    if (absence(cell)) {
        printf("%s: %s\n", absence(cell), text_of(cell, absence(cell)));
        return;
    }
    print_column(figure(row, cell, "minimum"));
    print_column(figure(row, cell, "median"));
    print_column(ratio(cell, "hip_ratio"));
    print_column(ratio(cell, "hip_ratio_of_medians"));
    print_column(ratio(cell, "plain_ratio"));
    if (json_object_get(cell, "met"))
        printf("  %s", json_is_true(json_object_get(cell, "met")) ? "met" : "MISSED");
    if (json_object_get(cell, "maximum"))
        printf("\n  %8s  99.9th percentile %s, maximum %s, of %g calls", "",
               figure(row, cell, "p99.9").text, figure(row, cell, "maximum").text,
               number_of(cell, "samples"));
    putchar('\n');
}

void print_text(const json_t *results)
{
    print_heading(results);
    printf("\n%10s%12s%12s%12s%12s%12s\n", "", "minimum", "median", "HIP/this", "of medians",
           "this/plain");
    size_t i;
    const char *side;
    json_t *row, *cell;
    json_array_foreach (json_object_get(results, "rows"), i, row) {
        const char *target = text_of(row, "target");
        printf("\n%s: %s (%s%s%s)\n", text_of(row, "name"), text_of(row, "title"),
               text_of(row, "kind"), target ? "; target: " : "", target ? target : "");
        json_object_foreach (json_object_get(row, "sides"), side, cell)
            print_line(row, side, cell);
    }
}

/* One figure if the two read the same. */
static void print_pairs(const json_t *row, const char *first, const char *second)
{
    const char *side;
    json_t *cell;
    json_object_foreach (json_object_get(row, "sides"), side, cell) {
        words one = figure(row, cell, first), two = figure(row, cell, second);
        bool same = !strcmp(one.text, two.text);
        printf(" %s%s%s |", absence(cell) ? absence(cell) : one.text, same ? "" : " / ",
               same ? "" : two.text);
    }
}

/* In the order of the sides. A dash keeps the place of one that has none. */
static void print_ratios(const json_t *row, const char *key)
{
    const char *side, *separator = "";
    json_t *cell;
    int gaps = 0;
    json_object_foreach (json_object_get(row, "sides"), side, cell) {
        if (!json_object_get(cell, key)) {
            gaps++;
            continue;
        }
        for (; gaps; gaps--, separator = ",")
            printf("%s –", separator);
        printf("%s %s", separator, ratio(cell, key).text);
        separator = ",";
    }
    printf(" |");
}

static void print_verdict(const json_t *row)
{
    const char *side;
    json_t *cell;
    int judged = 0, missed = 0;
    printf(" %s", text_of(row, "target") ? text_of(row, "target") : "");
    json_object_foreach (json_object_get(row, "sides"), side, cell) {
        judged += json_object_get(cell, "met") != NULL;
        if (json_is_false(json_object_get(cell, "met")))
            printf("%s%s", missed++ ? ", " : ": **missed** on ", side);
    }
    puts(judged && !missed ? ": met |" : " |");
}

void print_markdown(const json_t *results)
{
    print_heading(results);
    size_t i;
    const char *side;
    json_t *sides = json_object_get(results, "sides"), *row, *facts;
    printf("\n| Minimum / median | Kind |");
    json_object_foreach (sides, side, facts)
        printf(" %s |", side);
    printf(" HIP ÷ each | Each ÷ plain launch | Target |\n");
    for (i = 0; i < json_object_size(sides) + 5; i++)
        printf("|---");
    puts("|");
    json_array_foreach (json_object_get(results, "rows"), i, row) {
        printf("| %s | %s |", text_of(row, "title"), text_of(row, "kind"));
        print_pairs(row, "minimum", "median");
        print_ratios(row, "hip_ratio");
        print_ratios(row, "plain_ratio");
        print_verdict(row);
        json_t *first = json_object_iter_value(json_object_iter(json_object_get(row, "sides")));
        if (json_object_get(first, "maximum")) {
            printf("| its 99.9th percentile / maximum | %s |", text_of(row, "kind"));
            print_pairs(row, "p99.9", "maximum");
            puts(" | | |");
        }
    }
}
