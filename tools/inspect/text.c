/* Prints an object's description for a person. */
#include <stdio.h>
#include <string.h>

#include "tools/inspect/inspect.h"

static void label(const char *text)
{
    printf("  %-11s", text);
}

static const char *access_of(const json_t *use)
{
    bool reads = json_is_true(json_object_get(use, "reads"));
    return !json_is_true(json_object_get(use, "writes")) ? "reads"
           : reads                                       ? "reads and writes"
                                                         : "writes";
}

static void print_finding(const json_t *finding)
{
    printf("%s", text_at(finding, "reason"));
    if (*text_at(finding, "subject"))
        printf(" (%s)", text_at(finding, "subject"));
    if (number_at(finding, "line"))
        printf(" at %s:%lld", text_at(finding, "file"), number_at(finding, "line"));
    putchar('\n');
    label("");
    puts(text_at(finding, "explanation"));
}

static void print_arguments(const json_t *kernel)
{
    label("arguments");
    printf("%lld bytes\n", number_at(kernel, "argument_bytes"));
    const json_t *argument;
    size_t i, hidden = 0;
    json_array_foreach (json_object_get(kernel, "arguments"), i, argument) {
        const char *kind = text_at(argument, "kind"), *name = text_at(argument, "name");
        if (!strncmp(kind, "hidden_", strlen("hidden_"))) {
            hidden++;
            continue;
        }
        label("");
        printf("%zu%s%s: %s of %lld bytes at %lld\n", i, *name ? " " : "", name,
               !strcmp(kind, "global_buffer") ? "pointer"
               : !strcmp(kind, "by_value")    ? "value"
                                              : kind,
               number_at(argument, "size"), number_at(argument, "offset"));
    }
    if (hidden) {
        label("");
        printf("and %zu hidden\n", hidden);
    }
}

static void print_effects(const json_t *effects, const json_t *arguments)
{
    const json_t *use;
    size_t i;
    label("effects");
    if (json_is_true(json_object_get(effects, "known"))) {
        puts("known");
    } else {
        printf("unknown: ");
        print_finding(json_object_get(effects, "why_unknown"));
    }
    json_array_foreach (json_object_get(effects, "pointers"), i, use) {
        const json_t *argument = json_array_get(arguments, (size_t)number_at(use, "argument"));
        label("");
        printf("%s argument %lld", access_of(use), number_at(use, "argument"));
        if (*text_at(argument, "name"))
            printf(" %s", text_at(argument, "name"));
        if (number_at(argument, "size") != sizeof(uint64_t))
            printf(", through its pointer at byte %lld",
                   number_at(use, "offset") - number_at(argument, "offset"));
        putchar('\n');
    }
    json_array_foreach (json_object_get(effects, "globals"), i, use) {
        label("");
        printf("%s variable %s\n", access_of(use), text_at(use, "name"));
    }
    if (json_is_true(json_object_get(effects, "observable"))) {
        label("observable");
        print_finding(json_object_get(effects, "why_observable"));
    }
}

static void print_registers(const json_t *kernel)
{
    label("registers");
    printf("%lld VGPRs", number_at(kernel, "vgprs"));
    if (number_at(kernel, "agprs"))
        printf(", %lld AGPRs", number_at(kernel, "agprs"));
    if (json_is_integer(json_object_get(kernel, "sgprs")))
        printf(", %lld SGPRs", number_at(kernel, "sgprs"));
    putchar('\n');
    if (json_is_integer(json_object_get(kernel, "vgpr_spills"))) {
        label("spills");
        printf("%lld VGPRs, %lld SGPRs\n", number_at(kernel, "vgpr_spills"),
               number_at(kernel, "sgpr_spills"));
    }
}

static void print_occupancy(const json_t *occupancy)
{
    label("occupancy");
    printf("%lld of %lld waves a SIMD, on %s with blocks of %lld",
           number_at(occupancy, "waves_per_simd"), number_at(occupancy, "max_waves_per_simd"),
           text_at(occupancy, "chip"), number_at(occupancy, "threads"));
    const json_t *limit;
    size_t i;
    json_array_foreach (json_object_get(occupancy, "limited_by"), i, limit)
        printf("%s%s", i ? " and " : "; limited by ", json_string_value(limit));
    putchar('\n');
}

static void print_kernel(const json_t *kernel)
{
    printf("\nkernel %s\n", text_at(kernel, "name"));
    print_arguments(kernel);
    print_effects(json_object_get(kernel, "effects"), json_object_get(kernel, "arguments"));
    label("block");
    printf("up to %lld threads, in waves of %lld\n", number_at(kernel, "max_threads"),
           number_at(kernel, "wave_size"));
    print_registers(kernel);
    label("memory");
    printf("%lld bytes of LDS a block, %lld of scratch a thread%s\n",
           number_at(kernel, "lds_bytes"), number_at(kernel, "scratch_bytes"),
           json_is_true(json_object_get(kernel, "dynamic_stack")) ? " and a dynamic stack" : "");
    if (json_is_object(json_object_get(kernel, "occupancy")))
        print_occupancy(json_object_get(kernel, "occupancy"));
}

void inspect_print(const json_t *description)
{
    const char *target = text_at(description, "target");
    printf("target %s", *target ? target : "unknown");
    if (number_at(description, "version"))
        printf(": code object version %lld, %s", number_at(description, "version"),
               json_is_true(json_object_get(description, "linked")) ? "linked" : "not linked");
    putchar('\n');
    if (*text_at(description, "why_not_loadable"))
        printf("  Kermes cannot load it: %s\n", text_at(description, "why_not_loadable"));
    const json_t *kernel;
    size_t i;
    json_array_foreach (json_object_get(description, "kernels"), i, kernel)
        print_kernel(kernel);
}
