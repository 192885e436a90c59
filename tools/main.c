#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "tools/commands.h"

#ifdef KRM_WITH_OPS
#define WITH_OPS(run) run
#else
#define WITH_OPS(run) left_out
static int left_out(int argc, char **argv)
{
    (void)argc, (void)argv;
    warnx("this krm was built without the built-in kernels; build Kermes with -Dops=enabled");
    return 1;
}
#endif

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"info", command_info, "list the GPUs, and the path taken to each"},
    {"doctor", command_doctor, "say what this machine has, and what keeps Kermes from a GPU"},
    {"selftest", WITH_OPS(command_selftest), "try all that Kermes assumes of a GPU, and report"},
    {"gemm", WITH_OPS(command_gemm), "multiply two .npy matrices"},
    {"attention", WITH_OPS(command_attention), "run attention on .npy tensors"},
    {"tune", WITH_OPS(command_tune), "find and store the fastest way to run each of some GEMMs"},
    {"cc", command_cc, "compile C, CUDA, HIP, LLVM IR or assembly to a code object"},
    {"inspect", command_inspect, "describe a code object: effects, registers, occupancy, code"},
    {"sim", command_sim, "run a program on the virtual GPU"},
    {"hip", command_hip, "run a HIP program on Kermes, or list the calls that it would miss"},
    {"trace", command_trace, "record a Kermes or HIP program, and say where it waits"},
    {"bench", WITH_OPS(command_bench), "time Kermes and AMD's HIP on the same GPU"},
};

static void usage(FILE *to)
{
    fputs("usage: krm COMMAND [ARGUMENTS]\n\n", to);
    for (size_t i = 0; i < KRM_COUNT(commands); i++)
        fprintf(to, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`krm COMMAND --help` describes one. `krm --version` prints the version.\n", to);
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < KRM_COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) != 0)
            continue;
        /* <err.h> then starts each message with "krm gemm: ". */
        static char full_name[32];
        snprintf(full_name, sizeof full_name, "krm %s", name);
        program_invocation_short_name = full_name;
        argv[1] = full_name; /* and so does getopt */
        int status = commands[i].run(argc - 1, argv + 1);
        if (fflush(stdout) || ferror(stdout)) {
            warn("could not write the output");
            return 1;
        }
        return status;
    }
    if (!strcmp(name, "--version")) {
        puts("krm " KRM_VERSION);
        return 0;
    }
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
        usage(stdout);
        return 0;
    }
    if (argc > 1)
        fprintf(stderr, "krm: there is no command \"%s\"\n", name);
    usage(stderr);
    return EXIT_USAGE;
}
