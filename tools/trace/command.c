/* krm trace: runs a program with the recorder preloaded. */
#include <getopt.h>
#include <sys/wait.h>

#include "base/trace_log.h"
#include "tools/child.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/trace/output.h"

static const char usage[] =
    "usage: krm trace [-o TRACE.json] [--packets FILE] -- PROGRAM ARGS...\n"
    "Records a program that uses Kermes or AMD's HIP, and says where it waited and why.\n"
    "Exits with the program's status.\n"
    "\n"
    "  -o, --output FILE  write a timeline for Perfetto\n"
    "  --packets FILE     write each Kermes command's packets, decoded\n";

int command_trace(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"packets", required_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    trace_output output = {0};
    for (int option; (option = getopt_long(argc, argv, "+o:h", options, NULL)) != -1;) {
        if (option != 'o' && option != 'p')
            return print_usage(usage, option == 'h');
        *(option == 'o' ? &output.timeline : &output.packets) = optarg;
    }
    if (optind == argc)
        return print_usage(usage, false);
    child program;
    if (!output_is_writable("trace", output.timeline) ||
        !output_is_writable("packets", output.packets) || !child_prepare(&program))
        return EXIT_TOOL_FAILED;

    const int failed = W_EXITCODE(EXIT_TOOL_FAILED, 0);
    int status = failed;
    char recorder[PATH_MAX];
    /* Preloading is for HIP. Kermes opens the recorder itself, even in a static program. */
    if (trace_begin(&output, program.directory, KRM_LOG_VARIABLE) &&
        child_preload("trace", TRACE_RECORDER, recorder) &&
        child_set(KRM_TRACE_VARIABLE, recorder)) {
        status = child_run(&program, argv + optind);
        if (!trace_end(&output) && !status)
            status = failed;
    }
    return child_finish(&program, status);
}
