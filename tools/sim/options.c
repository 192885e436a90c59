#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tools/commands.h"
#include "tools/sim/sim.h"
#include "vgpu/driver/calls.h"

static const char usage[] =
    "usage: krm sim [OPTIONS] -- PROGRAM ARGS...\n"
    "Runs a program on virtual AMD GPUs. Exits with its status, or 70 after a violation.\n"
    "\n"
    "  --chip NAME[,NAME...]  gfx1030, gfx1100 (default), gfx1103, gfx1151, gfx1201,\n"
    "                         gfx90a, gfx942 or gfx950; a list makes one GPU of each\n"
    "  --gpus N               1 to 8 GPUs, repeating the list of chips\n"
    "  --report FILE          write counts and violations as JSON\n"
    "  --trace FILE           write a timeline for Perfetto, with needless barriers marked\n"
    "  --time[=MODE]          model the GPU's time. By default (sample) only part of a large\n"
    "                         dispatch runs, so RESULTS ARE WRONG; exact runs it all, and\n"
    "                         full times it all too\n"
    "  --clock MHZ            a fixed clock, for --time\n"
    "  --time-set NAME=VALUE  change a constant of the model; --time-set list prints them\n"
    "  --time-constants FILE  change those in a JSON file\n"
    "  --modelled-timestamps  the queues' timestamps count the modelled time, for --time\n"
    "  --null                 retire packets without running shaders\n"
    "  --no-check             skip the checks for races, stale reads and missing waits\n"
    "  --vram SIZE            each GPU's VRAM, such as 64M or 2G\n"
    "  --gtt SIZE             the system memory that each GPU may use (default 32G)\n"
    "  --small-bar            let the CPU reach only 256 MiB of VRAM\n"
    "  --kernel RELEASE       Linux 6.1, 6.12.0, 6.12, 7.0 (default), or oldest\n"
    "  --no-kfd               leave out /dev/kfd\n"
    "  --no-user-queues       turn DRM user queues off\n"
    "  --job-timeout SECONDS  reset a job that takes longer, in host time\n"
    "  --fail CALL[:N[+]][=ERRNO]\n"
    "                         fail every such call, the Nth, or all from the Nth on, with\n"
    "                         ENOMEM or the named error; --fail list prints the calls\n"
    "  --plant NAME[,NAME...] make the chip or machine wrong; --plant list prints the ways\n";

#define NAME(name, request, release, handler) #name,
static const char *const call_names[] = {"any", "open", "mmap", ALL_CALLS(NAME)};

static const struct {
    const char *name, *effect;
} plants[] = {
#define PLANT(symbol, name, effect) {name, effect},
#include "vgpu/plants.def"
};
_Static_assert(KRM_COUNT(plants) <= 32, "each is a bit");

/* The options that take effect only once all have been read. */
typedef struct wishes {
    uint32_t chips[VGPU_MAX_GPUS], chip_count;
    uint64_t gpus, vram, gtt;
    bool small_bar;
} wishes;

/* Reads leading digits, and moves past them. */
static bool take_number(const char **text, uint64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoull(*text, &end, 10);
    bool valid = isdigit((unsigned char)**text) && !errno;
    *text = end;
    return valid;
}

static bool parse_gpus(const char *text, uint64_t *out)
{
    const char *rest = text;
    return (take_number(&rest, out) && !*rest && *out >= 1 && *out <= VGPU_MAX_GPUS) ||
           sim_fail("--gpus takes a number from 1 to %d, not \"%s\"", VGPU_MAX_GPUS, text);
}

static bool parse_size(const char *option, const char *text, uint64_t *out)
{
    static const char units[] = "KMGT";
    const char *rest = text;
    bool valid = take_number(&rest, out);
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    rest += unit != NULL;
    if (!valid || (*rest && strcmp(rest, "B") != 0 && (!unit || strcmp(rest, "iB") != 0)) ||
        *out > KRM_GIB(16384) >> shift || *out << shift < KRM_MIB(1))
        return sim_fail("%s takes a size from 1M to 16T, such as 512M, not \"%s\"", option, text);
    *out = (*out << shift) / GPU_PAGE * GPU_PAGE;
    return true;
}

static bool parse_chips(char *list, wishes *wanted)
{
    wanted->chip_count = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        const vgpu_chip *chip = vgpu_chip_find(name);
        if (!chip) {
            sim_fail("there is no chip \"%s\"; choose from:", name);
            for (size_t i = 0; i < VGPU_CHIP_COUNT; i++)
                fprintf(stderr, "  %-8s %s\n", vgpu_chips[i].name, vgpu_chips[i].product);
            return false;
        }
        if (wanted->chip_count == VGPU_MAX_GPUS)
            return sim_fail("--chip lists more than %d GPUs", VGPU_MAX_GPUS);
        wanted->chips[wanted->chip_count++] = (uint32_t)(chip - vgpu_chips);
    }
    return true;
}

/* "oldest" is 0 until the chips are known. */
static bool parse_release(const char *text, vgpu_machine *out)
{
    static const struct {
        const char *name;
        uint32_t release;
        bool unpatched;
    } releases[] = {{"oldest", 0, true},
                    {"6.1", LINUX_6_1, false},
                    {"6.12.0", LINUX_6_12, true},
                    {"6.12", LINUX_6_12, false},
                    {"7.0", LINUX_7_0, false}};
    for (size_t i = 0; i < KRM_COUNT(releases); i++) {
        if (!strcmp(text, releases[i].name)) {
            out->linux_release = releases[i].release;
            out->unpatched = releases[i].unpatched;
            return true;
        }
    }
    return sim_fail("--kernel takes 6.1, 6.12.0, 6.12, 7.0 or oldest, not \"%s\"", text);
}

static bool parse_timeout(const char *text, uint32_t *out_ms)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds >= 0.001 && seconds <= 1e6))
        return sim_fail("--job-timeout takes seconds, from 0.001 to 1000000, not \"%s\"", text);
    *out_ms = (uint32_t)(seconds * 1000 + 0.5);
    return true;
}

static int errno_named(const char *name)
{
    for (int error = 1; error < 256; error++)
        if (strerrorname_np(error) && !strcmp(strerrorname_np(error), name))
            return error;
    return 0;
}

static bool parse_failure(const char *text, vgpu_run *run)
{
    if (run->failure_count == VGPU_MAX_FAILURES)
        return sim_fail("--fail can be given at most %d times", VGPU_MAX_FAILURES);
    vgpu_failure *failure = &run->failures[run->failure_count++];
    int length = (int)strcspn(text, ":=");
    snprintf(failure->call, sizeof failure->call, "%.*s", length, text);
    size_t known = 0;
    while (known < KRM_COUNT(call_names) && strcmp(call_names[known], failure->call) != 0)
        known++;
    if (known == KRM_COUNT(call_names))
        return sim_fail("there is no call \"%.*s\"; `krm sim --fail list` prints them", length,
                        text);

    const char *rest = text + length;
    failure->first = 1;
    failure->last = UINT64_MAX;
    if (*rest == ':') {
        rest++;
        if (!take_number(&rest, &failure->first) || !failure->first)
            return sim_fail("in --fail %s, a number from 1 must follow the colon", text);
        if (*rest == '+')
            rest++;
        else
            failure->last = failure->first;
    }
    failure->error = !*rest ? ENOMEM : *rest == '=' ? errno_named(rest + 1) : 0;
    return failure->error ||
           sim_fail("in --fail %s, expected =ERRNO, such as =EIO, at the end", text);
}

static bool parse_plants(char *list, uint32_t *out)
{
    for (const char *name; (name = strsep(&list, ","));) {
        size_t known = 0;
        while (known < KRM_COUNT(plants) && strcmp(plants[known].name, name) != 0)
            known++;
        if (known == KRM_COUNT(plants))
            return sim_fail("there is no plant \"%s\"; `krm sim --plant list` prints them", name);
        *out |= 1u << known;
    }
    return true;
}

static bool build_machine(const wishes *wanted, vgpu_machine *machine)
{
    if (machine->plants && (machine->null || !machine->check))
        return sim_fail("--plant follows what shaders touch, so leave out --null and --no-check");
    machine->gpu_count = wanted->gpus ? (uint32_t)wanted->gpus : wanted->chip_count;
    if (machine->gpu_count < wanted->chip_count)
        return sim_fail("--chip lists %u GPUs, but --gpus asks for %u", wanted->chip_count,
                        machine->gpu_count);
    bool oldest = !machine->linux_release;
    for (uint32_t gpu = 0; gpu < machine->gpu_count; gpu++) {
        vgpu_card *card = &machine->cards[gpu];
        card->chip = wanted->chips[gpu % wanted->chip_count];
        const vgpu_chip *chip = &vgpu_chips[card->chip];
        if (oldest)
            machine->linux_release = KRM_MAX(machine->linux_release, chip->oldest_linux);
        if (machine->linux_release < chip->oldest_linux)
            return sim_fail("that kernel has no driver for %s; use --kernel %u.%u", chip->name,
                            chip->oldest_linux / 100, chip->oldest_linux % 100);
        uint64_t vram = wanted->vram ? wanted->vram : chip->vram_bytes;
        card->heap_bytes[VGPU_VRAM] = vram;
        card->heap_bytes[VGPU_GTT] = wanted->gtt;
        /* The CPU reaches all of an APU's memory. */
        card->heap_bytes[VGPU_VISIBLE_VRAM] =
            wanted->small_bar && !chip->integrated ? KRM_MIN(vram / 2, KRM_MIB(256)) : vram;
    }
    machine->unpatched &= machine->linux_release == LINUX_6_12;
    return true;
}

static bool apply_option(int option, vgpu_run *run, wishes *wanted, sim_options *out)
{
    vgpu_machine *machine = &run->machine;
    switch (option) {
    case 'c':
        return parse_chips(optarg, wanted);
    case 'g':
        return parse_gpus(optarg, &wanted->gpus);
    case 'v':
        return parse_size("--vram", optarg, &wanted->vram);
    case 't':
        return parse_size("--gtt", optarg, &wanted->gtt);
    case 'k':
        return parse_release(optarg, machine);
    case 'j':
        return parse_timeout(optarg, &machine->job_timeout_ms);
    case 'f':
        return parse_failure(optarg, run);
    case 'p':
        return parse_plants(optarg, &machine->plants);
    case 'G':
        run->modelled_timestamps = true;
        return true;
    case 'r':
        out->report = optarg;
        return true;
    case 'T':
        out->trace = optarg;
        return true;
    case 'm':
        return sim_parse_time_mode(optarg, run);
    case 'M':
        return sim_parse_clock(optarg);
    case 's':
        return sim_parse_constant(optarg);
    case 'S':
        return sim_read_constants(optarg);
    case 'n':
        machine->null = true;
        return true;
    case 'C':
        machine->check = false;
        return true;
    case 'b':
        wanted->small_bar = true;
        return true;
    case 'K':
        machine->kfd = false;
        return true;
    default:
        machine->user_queues = false;
        return true;
    }
}

int sim_parse_options(int argc, char **argv, vgpu_run *run, sim_options *out)
{
    static const struct option options[] = {
        {"chip", required_argument, NULL, 'c'},
        {"gpus", required_argument, NULL, 'g'},
        {"report", required_argument, NULL, 'r'},
        {"trace", required_argument, NULL, 'T'},
        {"time", optional_argument, NULL, 'm'},
        {"clock", required_argument, NULL, 'M'},
        {"time-set", required_argument, NULL, 's'},
        {"time-constants", required_argument, NULL, 'S'},
        {"null", no_argument, NULL, 'n'},
        {"no-check", no_argument, NULL, 'C'},
        {"vram", required_argument, NULL, 'v'},
        {"gtt", required_argument, NULL, 't'},
        {"small-bar", no_argument, NULL, 'b'},
        {"kernel", required_argument, NULL, 'k'},
        {"no-kfd", no_argument, NULL, 'K'},
        {"no-user-queues", no_argument, NULL, 'U'},
        {"job-timeout", required_argument, NULL, 'j'},
        {"fail", required_argument, NULL, 'f'},
        {"plant", required_argument, NULL, 'p'},
        {"modelled-timestamps", no_argument, NULL, 'G'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    wishes wanted = {.chips = {(uint32_t)(vgpu_chip_find("gfx1100") - vgpu_chips)},
                     .chip_count = 1,
                     .gtt = KRM_GIB(32)};
    run->machine =
        (vgpu_machine){.linux_release = LINUX_7_0, .kfd = true, .user_queues = true, .check = true};
    *out = (sim_options){0};
    optind = 0;
    for (int option, at = 1; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         at = optind) {
        if (option == 'h') {
            fputs(usage, stdout);
            return 0;
        }
        if (option == 'f' && !strcmp(optarg, "list")) {
            for (size_t i = 0; i < KRM_COUNT(call_names); i++)
                puts(call_names[i]);
            return 0;
        }
        if (option == 'p' && !strcmp(optarg, "list")) {
            for (size_t i = 0; i < KRM_COUNT(plants); i++)
                printf("%-16s %s\n", plants[i].name, plants[i].effect);
            return 0;
        }
        if (option == 's' && !strcmp(optarg, "list")) {
            sim_list_constants();
            return 0;
        }
        if (option == ':' || option == '?') {
            sim_fail("%s %s; see `krm sim --help`", argv[at],
                     option == ':' ? "needs a value" : "is not an option");
            return EXIT_USAGE;
        }
        if (!apply_option(option, run, &wanted, out))
            return EXIT_USAGE;
    }
    if (optind == argc) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    out->program = argv + optind;
    return build_machine(&wanted, &run->machine) && sim_settle_constants(run) ? -1 : EXIT_USAGE;
}
