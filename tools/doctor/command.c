/* krm doctor */
#include <string.h>

#include "tools/commands.h"
#include "tools/doctor/doctor.h"

static const char usage[] =
    "usage: krm doctor [--json]\n\n"
    "Says what this machine has, which paths lead to each AMD GPU, and what to do about the\n"
    "others. It runs nothing on a GPU. The status is 0 if at least one can be used.\n"
    "\n"
    "  --json  print the same as JSON\n";

static void print_value(const char *key, json_t *value)
{
    const char *name, *separator = "";
    json_t *member;
    if (json_is_string(value))
        fputs(json_string_value(value), stdout);
    else if (json_is_integer(value) && strstr(key, "_bytes") && json_integer_value(value) >> 20)
        printf("%lld (%.2f GiB)", json_integer_value(value), json_number_value(value) / (1 << 30));
    else if (json_is_integer(value))
        printf("%lld", json_integer_value(value));
    else if (!json_object_size(value))
        fputs(json_is_true(value) ? "yes" : json_is_false(value) ? "no" : "none", stdout);
    json_object_foreach (value, name, member) {
        printf("%s%s ", separator, name);
        print_value(name, member);
        separator = ", ";
    }
}

static void print_facts(json_t *facts)
{
    const char *key;
    json_t *value;
    json_object_foreach (facts, key, value) {
        if (!strcmp(key, "paths")) {
            print_facts(value);
            continue;
        }
        printf("  %-18s", key);
        print_value(key, value);
        putchar('\n');
    }
}

static void print(json_t *machine, json_t *gpus, json_t *findings, bool usable)
{
    size_t i;
    json_t *each;
    puts("Machine");
    print_facts(machine);
    json_array_foreach (gpus, i, each) {
        puts("\nGPU");
        print_facts(each);
    }
    json_array_foreach (findings, i, each)
        printf("\n%s: %s\n  %s\n", text_at(each, "level"), text_at(each, "what"),
               text_at(each, "remedy"));
    puts(usable ? "\nKermes can use a GPU here. Run `krm selftest` next."
                : "\nKermes can use no GPU here.");
}

int command_doctor(int argc, char **argv)
{
    bool json;
    int status = parse_json_option(argc, argv, usage, &json);
    if (status >= 0)
        return status;
    doctor doc = {.findings = json_array()};
    json_t *machine = examine_machine(&doc), *gpus = examine_gpus(&doc), *gpu;
    bool usable = false;
    size_t i;
    json_array_foreach (gpus, i, gpu)
        usable |= json_is_true(json_object_get(
            json_object_get(json_object_get(gpu, "paths"), text_at(gpu, "path")), "usable"));
    json_t *root =
        json_pack("{so so so}", "machine", machine, "gpus", gpus, "findings", doc.findings);
    if (!json)
        print(machine, gpus, doc.findings, usable);
    else if (!json_dumpf(root, stdout, JSON_INDENT(2)))
        putchar('\n');
    json_decref(root);
    return !usable;
}
