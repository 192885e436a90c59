/* krm sim: runs a program with the virtual GPU preloaded. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/commands.h"
#include "tools/sim.h"
#include "vgpu/library_paths.h"

/* As env and timeout do, but for the first. */
enum { EXIT_VIOLATION = 70, EXIT_SIM_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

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

static bool find_library(char path[PATH_MAX])
{
    static const char *const places[] = {VGPU_BUILT_LIBRARY, VGPU_INSTALLED_LIBRARY};
    char self[PATH_MAX], candidate[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return sim_fail("cannot read /proc/self/exe: %s; mount /proc", strerror(errno));
    const char *directory = dirname(self);
    for (size_t i = 0; i < KRM_COUNT(places); i++) {
        snprintf(candidate, sizeof candidate, "%s/%s", *places[i] == '/' ? "" : directory,
                 places[i]);
        if (realpath(candidate, path))
            return true;
    }
    return sim_fail("cannot find %s; build or install the whole of Kermes", candidate);
}

static bool prepend(const char *variable, const char *value)
{
    const char *old = getenv(variable);
    char *joined;
    if (asprintf(&joined, "%s%s%s", value, old && *old ? ":" : "", old ? old : "") < 0)
        return false;
    bool done = setenv(variable, joined, 1) == 0;
    free(joined);
    return done;
}

static bool set_environment(const char *directory)
{
    char library[PATH_MAX];
    if (!find_library(library))
        return false;
    /* LD_PRELOAD has no quoting, so such a path goes by way of a descriptor that we hold. */
    if (strpbrk(library, " :$"))
        snprintf(library, sizeof library, "/proc/%d/fd/%d", getpid(),
                 open(library, O_RDONLY | O_CLOEXEC));
    /* The address sanitizer objects to any library that is loaded before it. */
    return (prepend("LD_PRELOAD", library) && prepend("ASAN_OPTIONS", "verify_asan_link_order=0") &&
            setenv(VGPU_RUN_VARIABLE, directory, 1) == 0) ||
           sim_fail("out of memory");
}

static bool make_directory(char directory[PATH_MAX])
{
    const char *parent = getenv("TMPDIR");
    char pattern[PATH_MAX / 2];
    parent = parent && *parent ? parent : "/tmp";
    snprintf(pattern, sizeof pattern, "%s/krm-sim-XXXXXX", parent);
    return (mkdtemp(pattern) && realpath(pattern, directory)) ||
           sim_fail("cannot make a directory in %s: %s; set TMPDIR to one that is writable", parent,
                    strerror(errno));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)status, (void)type, (void)where;
    remove(path);
    return 0;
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

static _Noreturn void become_program(char **program, const sigset_t *mask)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(program[0], program);
    int error = errno;
    sim_fail("cannot run %s: %s", program[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Returns the wait status. The terminal's signals reach the program by themselves. */
static int run_program(char **program, const sigset_t *handled, const sigset_t *original)
{
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0)
        become_program(program, original);
    if (child < 0) {
        sim_fail("cannot start a process: %s", strerror(errno));
        return W_EXITCODE(EXIT_SIM_FAILED, 0);
    }
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int received = sigwaitinfo(handled, &info);
        if (received > 0 && received != SIGCHLD &&
            (info.si_code != SI_KERNEL || received == SIGHUP || received == SIGALRM))
            kill(child, received);
    }
    return status;
}

static int conclude(const vgpu_run *run, const char *report, int status)
{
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
    return reported || status ? status : W_EXITCODE(EXIT_SIM_FAILED, 0);
}

/* Ends as the program did, so that a shell's loop stops at an interrupt. */
static int exit_like(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    return 128 + WTERMSIG(status);
}

int command_sim(int argc, char **argv)
{
    static const int passed_on[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                    SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE};
    static vgpu_run described;
    sim_options options;
    int status = sim_parse_options(argc, argv, &described, &options);
    if (status >= 0)
        return status;
    described.size = sizeof described;
    if (options.report && !sim_report_is_writable(options.report))
        return EXIT_SIM_FAILED;

    /* Held from here on, so that the directory is always removed. */
    sigset_t handled, original;
    sigemptyset(&handled);
    for (size_t i = 0; i < KRM_COUNT(passed_on); i++)
        sigaddset(&handled, passed_on[i]);
    sigprocmask(SIG_BLOCK, &handled, &original);
    char directory[PATH_MAX];
    if (!make_directory(directory))
        return EXIT_SIM_FAILED;
    const vgpu_run *run = NULL;
    status = W_EXITCODE(EXIT_SIM_FAILED, 0);
    if (sim_write_sysfs(directory, &described.machine) &&
        (run = share_run(directory, &described)) && set_environment(directory))
        status = conclude(run, options.report, run_program(options.program, &handled, &original));
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return exit_like(status);
}
