/* krm inspect */
#include "tools/inspect/inspect.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/bytes.h"
#include "tools/commands.h"

static const char usage[] =
    "usage: krm inspect FILE [OPTIONS]\n\n"
    "Describes a code object, or each one in a bundle: its kernels' arguments, effects, "
    "registers,\n"
    "memory and occupancy, and then its instructions. It needs no GPU. For FILE, - means the\n"
    "standard input.\n\n"
    "  --json          write JSON\n"
    "  --no-code       leave out the instructions\n"
    "  --kernel NAME   only that kernel\n"
    "  --chip CHIP     only the object that this chip would load, with its occupancy there\n"
    "  --threads N     the block size for occupancy (default: each kernel's largest)\n"
    "  --shared BYTES  dynamic LDS for occupancy (default: 0)\n";

typedef struct report {
    inspect_options options;
    json_t *objects;
    size_t kernel_count;
} report;

/* Takes ownership of `description`. */
static void add_description(report *r, json_t *description)
{
    if (!r->options.json) {
        if (json_array_size(r->objects))
            putchar('\n');
        inspect_print(description);
    }
    r->kernel_count += json_array_size(json_object_get(description, "kernels"));
    json_array_append_new(r->objects, description);
}

static krm_status add_object(report *r, krm_slice contents)
{
    inspected object = {.options = &r->options};
    json_t *description;
    krm_status status = inspect_open(&object, contents, &description);
    if (!status) {
        add_description(r, description);
        if (!r->options.no_code) {
            json_t *code =
                inspect_code(&object, json_object_get(description, "kernels"), !r->options.json);
            json_object_set_new(description, "disassembly", code ? code : json_null());
        }
    }
    inspect_close(&object);
    return status;
}

static krm_status add_file(report *r, krm_code *file)
{
    if (r->options.chip)
        KRM_TRY(krm_unbundle(file, r->options.chip));
    krm_bundle bundle;
    KRM_TRY(krm_open_bundle(file, &bundle));
    if (!bundle.is_bundle)
        return add_object(r, (krm_slice){file->file, file->file_bytes});
    size_t unclaimed = file->file_bytes;
    for (uint64_t i = 0; i < bundle.count; i++) {
        krm_slice id, contents;
        KRM_TRY(krm_next_bundled(file, &bundle, &id, &contents));
        if (__builtin_sub_overflow(unclaimed, contents.size, &unclaimed))
            return krm_damaged("its entries overlap");
        /* Such as bitcode. The host's entry is normally empty. */
        if (contents.size && add_object(r, contents))
            add_description(r, json_pack("{so so s[]}", "target", inspect_string(id.data, id.size),
                                         "why_not_loadable",
                                         inspect_string(krm_last_error(), strlen(krm_last_error())),
                                         "kernels"));
    }
    return json_array_size(r->objects) ? KRM_OK : krm_damaged("it is a bundle with nothing in it");
}

static bool read_file(const char *path, krm_code *out)
{
    krm_bytes bytes = {0};
    int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    bool whole = fd >= 0 && krm_bytes_read(&bytes, fd, KRM_MAX_CODE_BYTES);
    if (!whole && errno == EFBIG)
        warnx("%s is over 1 GiB, the most for a code object; check that it is one", path);
    else if (!whole)
        warn("cannot read %s", path);
    if (fd >= 0)
        close(fd);
    *out = (krm_code){.file = bytes.data, .file_bytes = bytes.size};
    return whole;
}

static bool read_count(const char *option, uint32_t least, uint32_t *out)
{
    char *end;
    unsigned long value = strtoul(optarg, &end, 10);
    *out = (uint32_t)value;
    if (end != optarg && !*end && value >= least && value <= INT32_MAX)
        return true;
    warnx("%s takes a whole number from %u up, not \"%s\"", option, least, optarg);
    return false;
}

static bool read_option(int option, inspect_options *out)
{
    switch (option) {
    case 'j':
        return out->json = true;
    case 'n':
        return out->no_code = true;
    case 'k':
        return (out->kernel = optarg);
    case 'c':
        if (!(out->chip = inspect_find_chip(optarg, NULL)))
            warnx("there is no chip \"%s\"; Kermes drives " KRM_CHIP_NAMES, optarg);
        return out->chip;
    case 't':
        return read_count("--threads", 1, &out->threads);
    case 's':
        return read_count("--shared", 0, &out->shared_bytes);
    default:
        return false;
    }
}

static bool inspect(report *r, const char *path, krm_code *file)
{
    if (!read_file(path, file))
        return false;
    if (add_file(r, file)) {
        warnx("%s: %s", path, krm_last_error());
        return false;
    }
    if (r->options.kernel && !r->kernel_count) {
        warnx("%s has no kernel \"%s\"; leave out --kernel to see their names", path,
              r->options.kernel);
        return false;
    }
    json_t *root = json_pack("{sO}", "objects", r->objects);
    if (r->options.json && !json_dumpf(root, stdout, JSON_INDENT(2)))
        putchar('\n');
    json_decref(root);
    return true;
}

int command_inspect(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},          {"no-code", no_argument, NULL, 'n'},
        {"kernel", required_argument, NULL, 'k'},  {"chip", required_argument, NULL, 'c'},
        {"threads", required_argument, NULL, 't'}, {"shared", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},          {0}};
    report r = {0};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        if (!read_option(option, &r.options))
            return print_usage(usage, option == 'h');
    if (optind + 1 != argc)
        return print_usage(usage, false);

    krm_code file;
    r.objects = json_array();
    bool succeeded = inspect(&r, argv[optind], &file);
    krm_code_finish(&file);
    json_decref(r.objects);
    return !succeeded;
}
