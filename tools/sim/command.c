/* krm sim: runs a program with the virtual GPU preloaded. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/trace_log.h"
#include "tools/child.h"
#include "tools/commands.h"
#include "tools/output.h"
#include "tools/sim/sim.h"
#include "tools/trace/output.h"

enum { EXIT_VIOLATION = 70 };

bool sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("krm sim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return false;
}

/* The run as every process will see it, or NULL. */
static vgpu_run *share_run(const char *directory, const vgpu_run *described)
{
    char path[PATH_MAX + sizeof VGPU_RUN_FILE];
    snprintf(path, sizeof path, "%s/" VGPU_RUN_FILE, directory);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    size_t filled = offsetof(vgpu_run, violations);
    vgpu_run *shared = MAP_FAILED;
    if (fd >= 0 && write(fd, described, filled) == (ssize_t)filled &&
        !ftruncate(fd, sizeof *shared))
        shared = mmap(NULL, sizeof *shared, PROT_READ, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        sim_fail("cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return shared == MAP_FAILED ? NULL : shared;
}

static int conclude(const vgpu_run *run, const char *report, int status)
{
    if (run->timing_mode)
        sim_print_timing(run);
    bool reported = !report || sim_write_report(report, run);
    uint64_t violations = run->violation_count;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS && !machine_large_bar(&run->machine, 0))
        sim_fail("the program died of SIGBUS, as it does when the CPU touches VRAM that lies "
                 "beyond a small BAR");
    if (violations > VGPU_MAX_VIOLATIONS)
        sim_fail("%" PRIu64 " violations, of which the first %d are shown", violations,
                 VGPU_MAX_VIOLATIONS);
    else if (violations)
        sim_fail("%" PRIu64 " violation%s", violations, violations == 1 ? "" : "s");
    if (violations)
        return W_EXITCODE(EXIT_VIOLATION, 0);
    return reported || status ? status : W_EXITCODE(EXIT_TOOL_FAILED, 0);
}

int command_sim(int argc, char **argv)
{
    static vgpu_run described;
    sim_options options;
    int status = sim_parse_options(argc, argv, &described, &options);
    if (status >= 0)
        return status;
    described.size = sizeof described;
    child program;
    if (!output_is_writable("report", options.report) ||
        !output_is_writable("trace", options.trace) || !child_prepare(&program))
        return EXIT_TOOL_FAILED;

    const char *directory = program.directory;
    char library[PATH_MAX];
    trace_output timeline = {.timeline = options.trace};
    const vgpu_run *run = NULL;
    status = W_EXITCODE(EXIT_TOOL_FAILED, 0);
    unsetenv(KRM_LOG_SIM_VARIABLE); /* an outer run's */
    if (sim_write_sysfs(directory, &described.machine) &&
        (run = share_run(directory, &described)) && child_preload("vgpu", VGPU_LIBRARY, library) &&
        child_set(VGPU_RUN_VARIABLE, directory) &&
        (!options.trace || trace_begin(&timeline, directory, KRM_LOG_SIM_VARIABLE))) {
        status = child_run(&program, options.program);
        bool traced = !options.trace || trace_end(&timeline);
        status = conclude(run, options.report,
                          traced || status ? status : W_EXITCODE(EXIT_TOOL_FAILED, 0));
    }
    return child_finish(&program, status);
}
