/* Starts a worker that the caller never notices: no SIGCHLD, nothing for wait() to find, and none
 * of its descriptors, signal settings or environment. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compiler/pool.h"
#include "compiler/protocol.h"

#define STACK_BYTES KRM_KIB(256)

/* glibc's other name for clone. The sanitizers take over the usual one, and treat it as fork. */
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);

static char worker_path[PATH_MAX];

/* At once, since the library's own path may be relative to a directory that the caller leaves. */
__attribute__((constructor)) static void find_worker(void)
{
    /* From the installed library, the built one, and krm-cc. */
    static const char *const places[] = {"kermes", "worker", "."};
    Dl_info symbol;
    struct link_map *object;
    char self[PATH_MAX];
    if (!dladdr1(worker_path, &symbol, (void **)&object, RTLD_DL_LINKMAP) ||
        !realpath(*object->l_name ? object->l_name : "/proc/self/exe", self))
        return;
    bool linked_statically = !strstr(self, "/libkermes-compiler.so");
    const char *directory = dirname(self);
    for (size_t i = 0; i < KRM_COUNT(places); i++)
        if (snprintf(worker_path, PATH_MAX, "%s/%s/" KRM_WORKER_NAME, directory, places[i]) <
                PATH_MAX &&
            !access(worker_path, F_OK))
            return;
    /* Such a program may be anywhere. */
    const char *installed = KRM_WORKER_HOME "/" KRM_WORKER_NAME;
    snprintf(worker_path, PATH_MAX, "%s",
             linked_statically && !access(installed, F_OK) ? installed : "");
}

const char *krm_worker_path(void)
{
    return worker_path;
}

typedef struct launch {
    posix_spawn_file_actions_t files;
    char *environment[2];
    pid_t pid;
    int error;
} launch;

/* Runs in a process of its own, which shares the caller's memory while the caller's thread waits.
 * Its exit makes the worker an orphan. It cannot become the worker itself, since exec would make it
 * an ordinary child. */
static int go_between(void *argument)
{
    launch *plan = argument;
    setsid(); /* the terminal's signals are for the caller */
    plan->error = posix_spawn(&plan->pid, worker_path, &plan->files, NULL,
                              (char *[]){worker_path, NULL}, plan->environment);
    return 0;
}

/* Returns an errno value. The worker starts with every signal blocked, and unblocks its own. */
static int run_go_between(launch *plan)
{
    char *stack = malloc(STACK_BYTES);
    if (!stack)
        return ENOMEM;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* With no exit signal, only a wait for clones can see it. */
    pid_t between = __clone(go_between, stack + STACK_BYTES, CLONE_VM | CLONE_VFORK, plan);
    int error = between < 0 ? errno : plan->error;
    if (between > 0)
        waitpid(between, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(stack);
    return error;
}

static int start(int socket, int log, pid_t *out)
{
    launch plan = {0};
    /* Nothing else may change what the compiler does, as $CPATH or $LD_PRELOAD would. */
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")))
            plan.environment[0] = *entry;
    posix_spawn_file_actions_t *files = &plan.files;
    bool planned = !posix_spawn_file_actions_init(files) &&
                   !posix_spawn_file_actions_adddup2(files, log, STDOUT_FILENO) &&
                   !posix_spawn_file_actions_adddup2(files, log, STDERR_FILENO) &&
                   !posix_spawn_file_actions_adddup2(files, socket, KRM_WORKER_SOCKET) &&
                   !posix_spawn_file_actions_addclosefrom_np(files, KRM_WORKER_SOCKET + 1) &&
                   !posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    int error = planned ? run_go_between(&plan) : ENOMEM;
    posix_spawn_file_actions_destroy(files);
    *out = plan.pid;
    return error;
}

/* Clear of the standard descriptors, which the caller may have closed, and of the worker's. */
static krm_held hold(int fd)
{
    krm_held held = {fd, 0};
    if (fd >= 0 && fd <= KRM_WORKER_SOCKET) {
        held.fd = fcntl(fd, F_DUPFD_CLOEXEC, KRM_WORKER_SOCKET + 1);
        close(fd);
    }
    struct stat file;
    if (held.fd >= 0 && !fstat(held.fd, &file))
        held.inode = file.st_ino;
    return held;
}

krm_status krm_worker_spawn(krm_worker *worker)
{
    if (!*worker_path)
        return krm_fail(KRM_ERR_NOT_FOUND,
                        "the compiler's worker is missing; install the whole of Kermes, which puts "
                        "kermes/" KRM_WORKER_NAME " beside libkermes-compiler");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return krm_out_of_descriptors();
    worker->socket = hold(ends[0]);
    int theirs = hold(ends[1]).fd;
    worker->log = hold(memfd_create("kermes-diagnostics", MFD_CLOEXEC));
    bool ready = worker->socket.fd >= 0 && theirs >= 0 && worker->log.fd >= 0 &&
                 !fcntl(worker->log.fd, F_SETFL, O_APPEND);
    pid_t pid;
    int error = ready ? start(theirs, worker->log.fd, &pid) : EMFILE;
    if (theirs >= 0)
        close(theirs);
    if (!error)
        worker->process = hold(pidfd_open(pid, 0));
    if (error == EMFILE)
        return krm_out_of_descriptors();
    if (error)
        return krm_fail(KRM_ERR_SYSTEM,
                        "could not start %.800s: %s; check its permissions, free memory and "
                        "`ulimit -u`",
                        worker_path, strerror(error));
    return KRM_OK;
}
