#include "tools/selftest/attempt.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/host.h"
#include "base/trace_log.h"
#include "tools/child.h"
#include "tools/trace/output.h"

enum { MOST_ARGUMENTS = 8, MOST_LINES = 1000 };
/* A process whose GPU hangs may stay in the driver after it is killed. */
#define DYING_SECONDS 30

static bool ends_within(pid_t pid, double seconds, int *out_status)
{
    uint64_t start_ns = krm_now_ns();
    while (waitpid(pid, out_status, WNOHANG) == 0) {
        if ((double)(krm_now_ns() - start_ns) > 1e9 * seconds)
            return false;
        krm_sleep_ns(krm_poll_interval_ns(start_ns));
    }
    return true;
}

static _Noreturn void become_krm(const char *const *arguments, int output)
{
    const char *argv[MOST_ARGUMENTS + 2] = {"krm"};
    for (int i = 0; i < MOST_ARGUMENTS && arguments[i]; i++)
        argv[i + 1] = arguments[i];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    dup2(output, STDOUT_FILENO);
    execv("/proc/self/exe", (char **)argv);
    _exit(EXIT_CANNOT_RUN);
}

static json_t *failure(json_t *detail)
{
    return json_pack("{ss so}", "result", "failed", "detail", detail);
}

static json_t *await_answer(pid_t pid, int output, double timeout_seconds)
{
    int status = 0;
    if (!ends_within(pid, timeout_seconds, &status)) {
        kill(pid, SIGKILL);
        bool died = ends_within(pid, DYING_SECONDS, &status);
        return failure(json_sprintf("it did not end within %g s%s", timeout_seconds,
                                    died ? "" : ", and is stuck in the driver"));
    }
    if (WIFSIGNALED(status))
        return failure(json_sprintf("it crashed: %s", strsignal(WTERMSIG(status))));
    lseek(output, 0, SEEK_SET);
    json_t *answer = json_loadfd(output, 0, NULL);
    return answer ? answer
                  : failure(json_sprintf("it gave only the status %d", WEXITSTATUS(status)));
}

json_t *attempt(const char *const *arguments, double timeout_seconds)
{
    signal(SIGCHLD, SIG_DFL);
    int output = memfd_create("outcome", MFD_CLOEXEC);
    pid_t pid = output < 0 ? -1 : fork();
    if (pid == 0)
        become_krm(arguments, output);
    json_t *answer = pid < 0
                         ? failure(json_sprintf("no process can be started: %s", strerror(errno)))
                         : await_answer(pid, output, timeout_seconds);
    if (output >= 0)
        close(output);
    return answer;
}

static json_t *last_lines(char *text)
{
    json_t *lines = json_array();
    for (const char *line; (line = strsep(&text, "\n"));) {
        if (json_array_size(lines) == MOST_LINES)
            json_array_remove(lines, 0);
        if (*line)
            json_array_append_new(lines, json_string(line));
    }
    return lines;
}

json_t *attempt_for_packets(const char *const *arguments, double timeout_seconds)
{
    trace_output output = {.packets = ""};
    char recorder[PATH_MAX], *text = NULL;
    int log = trace_begin_in_memory(&output, KRM_LOG_VARIABLE);
    if (log >= 0 && find_library("trace", TRACE_RECORDER, recorder) &&
        child_set(KRM_TRACE_VARIABLE, recorder)) {
        json_decref(attempt(arguments, timeout_seconds));
        text = trace_packets(&output);
    }
    unsetenv(KRM_TRACE_VARIABLE);
    if (log >= 0)
        close(log);
    json_t *lines = text ? last_lines(text) : NULL;
    free(text);
    return lines;
}
