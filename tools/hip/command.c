/* krm hip: runs a program with our libamdhip64 in place of ROCm's. */
#include "tools/hip/hip.h"

#include <err.h>
#include <getopt.h>
#include <libgen.h>
#include <string.h>
#include <sys/wait.h>

#include "bindings/hip/lacking.h"
#include "tools/child.h"
#include "tools/commands.h"

#define BUILT_IN "bindings/hip"
#define INSTALLED_IN "kermes/hip/"

static const char usage[] =
    "usage: krm hip -- PROGRAM ARGS...\n"
    "       krm hip --check PROGRAM\n"
    "       krm hip --library\n"
    "Runs a program that was built for ROCm 6 or 7 on Kermes, and exits with its status.\n"
    "\n"
    "  --check    list the HIP calls that it, or a library that it loads, would miss; exit with 1\n"
    "             if there are any. The program is not run\n"
    "  --library  print the path of Kermes's libamdhip64\n";

bool find_hip_library(char path[PATH_MAX])
{
    return find_library(BUILT_IN, INSTALLED_IN HIP_SONAME, path);
}

/* Preloading beats a path that was linked into the program. The search path serves dlopen. */
static bool use_our_library(char library[PATH_MAX])
{
    char path[PATH_MAX];
    return child_preload(BUILT_IN, INSTALLED_IN "libamdhip64.so.6", path) &&
           child_preload(BUILT_IN, INSTALLED_IN HIP_SONAME, path) &&
           child_set("TRITON_LIBHIP_PATH", library) &&
           child_prepend("LD_LIBRARY_PATH", dirname(strcpy(path, library)));
}

int command_hip(int argc, char **argv)
{
    static const struct option options[] = {
        {"check", no_argument, NULL, 'c'},
        {"library", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    int mode = 0;
    for (int option; (option = getopt_long(argc, argv, "+h", options, NULL)) != -1; mode = option)
        if (option != 'c' && option != 'l')
            return print_usage(usage, option == 'h');
    if (mode ? argc - optind != (mode == 'c') : optind == argc)
        return print_usage(usage, false);
    char library[PATH_MAX];
    if (!find_hip_library(library) || !use_our_library(library))
        return EXIT_TOOL_FAILED;
    if (mode)
        return mode == 'c' ? check_hip_program(argv[optind], library) : puts(library) < 0;
    child program;
    if (!child_prepare(&program))
        return EXIT_TOOL_FAILED;
    return child_finish(&program, child_run(&program, argv + optind));
}
