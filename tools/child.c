#include "tools/child.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

#define fail(...) (warnx(__VA_ARGS__), false)

const char *how_to_get(const char *built_in)
{
    static const char *const parts[][2] = {
        {"vgpu", "the virtual GPU is not installed; install the package kermes-vgpu, or build "
                 "Kermes with -Dvgpu=enabled"},
        {"compiler", "the compiler is not installed; install the package kermes-compiler, or build "
                     "Kermes with -Dcompiler=enabled"},
        {"trace", "the tracer is not installed; build Kermes with -Dtrace=enabled"},
        {"hip", "the HIP library is not installed; build Kermes with -Dhip=enabled"},
    };
    for (size_t i = 0; i < KRM_COUNT(parts); i++)
        if (strstr(built_in, parts[i][0]))
            return parts[i][1];
    return "a part of Kermes is missing; install it again";
}

bool find_library(const char *built_in, const char *name, char path[PATH_MAX])
{
    char self[PATH_MAX], candidate[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return fail("cannot read /proc/self/exe: %s; mount /proc", strerror(errno));
    const char *directory = dirname(self), *slash = strrchr(name, '/');
    snprintf(candidate, sizeof candidate, "%s/../%s/%s", directory, built_in,
             slash ? slash + 1 : name);
    if (realpath(candidate, path))
        return true;
    snprintf(candidate, sizeof candidate, "%s/" KRM_INSTALLED_LIBRARIES "/%s",
             *KRM_INSTALLED_LIBRARIES == '/' ? "" : directory, name);
    return realpath(candidate, path) ||
           fail("%s (there is no %s)", how_to_get(built_in), candidate);
}

bool child_prepare(child *run)
{
    static const int passed_on[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                    SIGUSR1, SIGUSR2, SIGALRM, SIGPIPE};
    sigemptyset(&run->handled);
    for (size_t i = 0; i < KRM_COUNT(passed_on); i++)
        sigaddset(&run->handled, passed_on[i]);
    sigprocmask(SIG_BLOCK, &run->handled, &run->original);

    const char *parent = getenv("TMPDIR");
    char pattern[PATH_MAX / 2];
    /* A container with a read-only root still has the second. */
    if (!parent || !*parent)
        parent = access("/tmp", W_OK) && !access("/dev/shm", W_OK) ? "/dev/shm" : "/tmp";
    snprintf(pattern, sizeof pattern, "%s/krm-run-XXXXXX", parent);
    return (mkdtemp(pattern) && realpath(pattern, run->directory)) ||
           fail("cannot make a directory in %s: %s; set TMPDIR to one that is writable", parent,
                strerror(errno));
}

bool child_set(const char *variable, const char *value)
{
    return setenv(variable, value, 1) == 0 || fail("out of memory");
}

bool child_prepend(const char *variable, const char *value)
{
    const char *old = getenv(variable);
    char *joined;
    if (asprintf(&joined, "%s%s%s", value, old && *old ? ":" : "", old ? old : "") < 0)
        return fail("out of memory");
    bool done = child_set(variable, joined);
    free(joined);
    return done;
}

bool child_preload(const char *built_in, const char *name, char path[PATH_MAX])
{
    if (!find_library(built_in, name, path))
        return false;
    /* LD_PRELOAD has no quoting, so such a path goes by way of a descriptor that we hold. */
    if (strpbrk(path, " :$"))
        snprintf(path, PATH_MAX, "/proc/%d/fd/%d", getpid(), open(path, O_RDONLY | O_CLOEXEC));
    /* The address sanitizer objects to any library that is loaded before it. */
    return child_prepend("LD_PRELOAD", path) &&
           child_prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

static _Noreturn void become_program(char **program, const sigset_t *mask)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(program[0], program);
    int error = errno;
    warnx("cannot run %s: %s", program[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The terminal's signals reach the program by themselves. */
int child_run(const child *run, char **program)
{
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid == 0)
        become_program(program, &run->original);
    if (pid < 0) {
        warnx("cannot start a process: %s", strerror(errno));
        return W_EXITCODE(EXIT_TOOL_FAILED, 0);
    }
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        siginfo_t info;
        int received = sigwaitinfo(&run->handled, &info);
        if (received > 0 && received != SIGCHLD &&
            (info.si_code != SI_KERNEL || received == SIGHUP || received == SIGALRM))
            kill(pid, received);
    }
    return status;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)status, (void)type, (void)where;
    remove(path);
    return 0;
}

int child_finish(const child *run, int status)
{
    nftw(run->directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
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
