/* krm tune */
#include "tools/tune/tune.h"

#include <err.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/arrays/command.h"
#include "tools/commands.h"

/* A smaller gain than this may be noise, so the library's own choice stays. */
#define LEAST_GAIN 1.02

static const char usage[] =
    "usage: krm tune [OPTIONS] MxNxK...\n\n"
    "Times each way to run c[M, N] = a[M, K] b[K, N], and stores the fastest for krm_gemm.\n\n"
    "  -t, --type TYPE     of a and b: fp16 (the default), bf16, fp32, int8, e4m3, e5m2,\n"
    "                      e4m3fnuz or e5m2fnuz\n"
    "  -w, --weights TYPE  of b, if it is quantised: q4_0, q8_0, q4_k or q6_k\n"
    "      --km            a is column-major\n"
    "      --kn            b is row-major; by default it lies as [N, K], like a linear layer's\n"
    "  -b, --batch COUNT   how many products one call makes\n"
    "  -c, --configs GLOB  time only these, beside the library's own choice\n"
    "  -a, --all           print the time of every configuration\n"
    "  -n, --dry-run       store nothing\n"
    "  -o, --output FILE   in place of $" TUNING_VARIABLE " or ~/.config/kermes/tuning.txt\n"
    "  -d, --device N      the GPU; the default is the first that Kermes can use\n\n"
    "Under `krm sim --time`, the times are modelled.\n";

typedef struct request {
    tuning_key gemm; /* but for its shape and chip */
    char path[PATH_MAX];
    const char *pattern;
    int device;
    bool all, dry_run;
} request;

/* Reads a count that `follower` ends, and steps past both. */
static bool take_count(const char **text, char follower, uint32_t *out)
{
    char *end;
    long value = strtol(*text, &end, 10);
    *out = (uint32_t)value;
    *text = end + 1;
    return *end == follower && value > 0 && value <= INT32_MAX;
}

static bool parse_shape(const char *text, tuning_key *gemm)
{
    const char *rest = text;
    if (take_count(&rest, 'x', &gemm->m) && take_count(&rest, 'x', &gemm->n) &&
        take_count(&rest, 0, &gemm->k))
        return true;
    warnx("\"%s\" is not a shape; write three counts from 1 to 2^31 - 1, as in 1x4096x4096", text);
    return false;
}

static bool parse_type(const char *word, uint8_t *out)
{
    if (!(*out = (uint8_t)krm_tuning_type(word)))
        warnx("\"%s\" is not a type", word);
    return *out;
}

static bool take_option(int option, const char *value, request *wanted)
{
    switch (option) {
    case 't':
        return parse_type(value, &wanted->gemm.a_type);
    case 'w':
        return parse_type(value, &wanted->gemm.b_type);
    case 'd':
        return parse_device(value, &wanted->device);
    case 'b':
        if (take_count(&value, 0, &wanted->gemm.batches))
            return true;
        warnx("give --batch a count from 1 to 2^31 - 1");
        return false;
    case 'c':
        wanted->pattern = value;
        return true;
    case 'o':
        return snprintf(wanted->path, PATH_MAX, "%s", value) < PATH_MAX;
    default:
        wanted->all |= option == 'a';
        wanted->dry_run |= option == 'n';
        wanted->gemm.a_along_k &= option != 'M';
        wanted->gemm.b_along_k &= option != 'N';
        return option != 'h' && option != '?';
    }
}

/* Outside `krm sim`, `out` stays NULL. */
static bool find_model(const vgpu_run **out)
{
    const char *directory = getenv(VGPU_RUN_VARIABLE);
    if (!directory)
        return true;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" VGPU_RUN_FILE, directory);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    const vgpu_run *run = mmap(NULL, sizeof *run, PROT_READ, MAP_SHARED, fd, 0);
    if (fd >= 0)
        close(fd);
    if (run == MAP_FAILED || run->size != sizeof *run || !run->timing_mode) {
        warnx("the virtual GPU's own speed says nothing of a real one's; run this under `krm sim "
              "--time`");
        return false;
    }
    *out = run;
    return true;
}

static void print_time(const tune_times *times, size_t which)
{
    printf("%-20s %10.2f us %6.0f GB/s", times->configs[which].name, times->ns[which] / 1000,
           times->bytes / times->ns[which]);
}

static bool tune_shape(krm_device *device, const vgpu_run *model, const request *wanted,
                       const char *shape)
{
    const krm_device_info *info = krm_device_get_info(device);
    tuning_entry winner = {wanted->gemm, .modelled = model};
    tuning_key *key = &winner.key;
    parse_shape(shape, key);
    key->a_along_k |= key->m == 1 || key->k == 1;
    key->b_along_k |= key->n == 1 || key->k == 1;
    key->compute_units = info->compute_units;
    strncpy(key->chip, info->chip, sizeof key->chip - 1);
    tune_times times;
    if (!tune_time(device, model, key, wanted->pattern, &times))
        return false;

    size_t best = 0;
    for (size_t i = 0; i < times.count; i++)
        if (times.ns[i] < times.ns[best] && times.ns[i] * LEAST_GAIN < times.ns[0])
            best = i;
    printf("%-20s ", shape);
    print_time(&times, best);
    printf("  %.2f times as fast as %s\n", times.ns[0] / times.ns[best], times.configs[0].name);
    for (size_t i = 0; i < times.count && wanted->all; i++) {
        printf("%21s", "");
        print_time(&times, i);
        putchar('\n');
    }
    fflush(stdout);
    memcpy(winner.config, times.configs[best].name, sizeof winner.config);
    return wanted->dry_run || tune_store(wanted->path, &winner, times.ns[best]);
}

/* Each winner is stored as it is found, so an interrupted run loses only one. Each shape opens the
 * device afresh, so that nothing of the last one's stays in a modelled cache. */
static bool tune(const request *wanted, char **shapes)
{
    const vgpu_run *model = NULL;
    if (!find_model(&model))
        return false;
    bool done = true;
    for (char **shape = shapes; *shape; shape++) {
        krm_device *device;
        if (open_device(wanted->device, &device)) {
            warnx("%s", krm_last_error());
            return false;
        }
        bool ready = wanted->dry_run || tune_can_store(wanted->path);
        if (ready && shape == shapes)
            printf("%s on %s, with B read from memory\n",
                   model ? "Modelled by `krm sim --time`, not measured," : "Measured",
                   krm_device_get_info(device)->chip);
        done &= ready && tune_shape(device, model, wanted, *shape);
        krm_device_close(device);
        if (!ready)
            return false;
    }
    if (done && !wanted->dry_run)
        printf("Stored in %s\n", wanted->path);
    return done;
}

int command_tune(int argc, char **argv)
{
    static const struct option options[] = {
        {"type", required_argument, NULL, 't'},   {"weights", required_argument, NULL, 'w'},
        {"km", no_argument, NULL, 'M'},           {"kn", no_argument, NULL, 'N'},
        {"batch", required_argument, NULL, 'b'},  {"configs", required_argument, NULL, 'c'},
        {"all", no_argument, NULL, 'a'},          {"dry-run", no_argument, NULL, 'n'},
        {"output", required_argument, NULL, 'o'}, {"device", required_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},         {0},
    };
    request wanted = {{.batches = 1, .a_type = KRM_F16, .a_along_k = true, .b_along_k = true},
                      .pattern = "*",
                      .device = ANY_DEVICE};
    if (!krm_tuning_path(wanted.path))
        wanted.path[0] = 0;
    for (int option; (option = getopt_long(argc, argv, "t:w:b:c:ano:d:h", options, NULL)) != -1;)
        if (!take_option(option, optarg, &wanted))
            return print_usage(usage, option == 'h');
    if (!wanted.gemm.b_type)
        wanted.gemm.b_type = wanted.gemm.a_type;
    if (optind == argc || !(wanted.path[0] || wanted.dry_run)) {
        warnx(optind == argc ? "give the shapes to tune" : "name a file for the winners with -o");
        return print_usage(usage, false);
    }
    for (int i = optind; i < argc; i++)
        if (!parse_shape(argv[i], &wanted.gemm))
            return EXIT_USAGE;
    /* Earlier winners must not pass for the library's own choice. */
    setenv(TUNING_VARIABLE, "", 1);
    return !tune(&wanted, argv + optind);
}
