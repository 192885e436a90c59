/* krm sim's options for the timing model: its mode, and changes to its constants. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tools/sim/sim.h"

enum { FORMAT_VERSION = 1 };
#define LARGEST_VALUE 1e6
#define LARGEST_SAMPLE 1e12

/* What the options have asked for, until the chips are known. */
static struct change {
    bool made;
    double value;
} changes[VGPU_CHIP_COUNT][TIMING_CONSTANT_COUNT];
static bool any_changed;

bool sim_parse_time_mode(const char *text, vgpu_run *run)
{
    run->timing_mode = !text || !strcmp(text, "sample") ? TIMING_SAMPLE
                       : !strcmp(text, "exact")         ? TIMING_EXACT
                       : !strcmp(text, "full")          ? TIMING_FULL
                                                        : TIMING_OFF;
    return run->timing_mode || sim_fail("--time takes sample, exact or full, not \"%s\"", text);
}

/* For every chip if `chip` is NULL. */
static bool change(const vgpu_chip *chip, const char *name, size_t length, double value)
{
    const timing_constant *which = timing_table, *end = which + TIMING_CONSTANT_COUNT;
    while (which < end &&
           (strlen(which->name) != length || strncmp(which->name, name, length) != 0))
        which++;
    if (which == end)
        return sim_fail("the timing model has no constant \"%.*s\"; `krm sim --time-set list` "
                        "prints them",
                        (int)length, name);
    double most = which->offset == offsetof(timing_constants, sample_instructions) ? LARGEST_SAMPLE
                                                                                   : LARGEST_VALUE;
    if (!(value >= which->least && value <= most))
        return sim_fail("%s takes a number from %g to %g", which->name, which->least, most);
    for (size_t i = 0; i < VGPU_CHIP_COUNT; i++)
        if (!chip || chip == &vgpu_chips[i])
            changes[i][which - timing_table] = (struct change){true, value};
    return any_changed = true;
}

static double whole_number(const char *text)
{
    char *end;
    double value = strtod(text, &end);
    return end == text || *end ? NAN : value;
}

bool sim_parse_clock(const char *text)
{
    return change(NULL, "clock_mhz", strlen("clock_mhz"), whole_number(text)) &&
           change(NULL, "peak_mhz", strlen("peak_mhz"), 0);
}

bool sim_parse_constant(const char *text)
{
    const char *equals = strchr(text, '=');
    if (!equals)
        return sim_fail("--time-set takes NAME=VALUE, or list, not \"%s\"", text);
    return change(NULL, text, (size_t)(equals - text), whole_number(equals + 1));
}

static bool take_chips(const char *path, json_t *chips)
{
    const char *chip_name, *name;
    json_t *constants, *value;
    json_object_foreach (chips, chip_name, constants) {
        const vgpu_chip *chip = vgpu_chip_find(chip_name);
        if (!chip || !json_is_object(constants))
            return sim_fail("%s: \"%s\" must be a chip of `krm sim --help`, with an object of "
                            "constants",
                            path, chip_name);
        json_object_foreach (constants, name, value)
            if (!change(chip, name, strlen(name),
                        json_is_number(value) ? json_number_value(value) : NAN))
                return false;
    }
    return true;
}

bool sim_read_constants(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return sim_fail("cannot read %s: %m", path);
    static char text[1 << 20];
    size_t size = fread(text, 1, sizeof text, file);
    fclose(file);
    size_t mark = size >= 3 && !memcmp(text, "\xEF\xBB\xBF", 3) ? 3 : 0;
    json_error_t error;
    json_t *root = json_loadb(text + mark, size - mark, 0, &error);
    json_t *chips = json_object_get(root, "chips");
    bool taken = !root ? sim_fail("%s:%d: %s", path, error.line, error.text)
                 : json_integer_value(json_object_get(root, "version")) != FORMAT_VERSION ||
                         !json_is_object(chips)
                     ? sim_fail("%s must hold {\"version\": %d, \"chips\": {CHIP: {NAME: VALUE}}}",
                                path, FORMAT_VERSION)
                     : take_chips(path, chips);
    json_decref(root);
    return taken;
}

void sim_list_constants(void)
{
    printf("%-24s", "");
    for (size_t chip = 0; chip < VGPU_CHIP_COUNT; chip++)
        printf("%8s", vgpu_chips[chip].name);
    for (const timing_constant *each = timing_table; each < timing_table + TIMING_CONSTANT_COUNT;
         each++) {
        printf("\n%-24s", each->name);
        for (size_t chip = 0; chip < VGPU_CHIP_COUNT; chip++)
            printf("%8g", each->values[chip]);
        printf("\n    %s\n    source: %s\n", each->meaning, each->source);
    }
}

bool sim_settle_constants(vgpu_run *run)
{
    if ((any_changed || run->modelled_timestamps) && !run->timing_mode)
        return sim_fail(
            "--clock, --time-set, --time-constants and --modelled-timestamps need --time");
    if (run->timing_mode && run->machine.null)
        return sim_fail("--time needs the shaders to run, so leave out --null");
    for (uint32_t gpu = 0; gpu < run->machine.gpu_count; gpu++) {
        uint32_t chip = run->machine.cards[gpu].chip;
        run->constants[gpu] = timing_defaults(&vgpu_chips[chip]);
        for (size_t i = 0; i < TIMING_CONSTANT_COUNT; i++)
            if (changes[chip][i].made)
                *timing_value(&run->constants[gpu], &timing_table[i]) = changes[chip][i].value;
    }
    return true;
}
