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
    const char *directory = dirname(self);
    for (size_t i = 0; i < KRM_COUNT(places); i++)
        if (snprintf(worker_path, PATH_MAX, "%s/%s/" KRM_WORKER_NAME, directory, places[i]) <
                PATH_MAX &&
            !access(worker_path, F_OK))
            return;
    *worker_path = '\0';
}

const char *krm_worker_path(void)
{
    return worker_path;
}

typedef struct launch {
    int socket, log, error;
    pid_t pid;
    char *environment[2];
} launch;

/* Runs in a process of its own, which shares the caller's memory while the caller's thread waits.
 * Its exit makes the worker an orphan. It could not become the worker itself, since exec would make
 * it an ordinary child. So it makes plain system calls alone. */
static int go_between(void *argument)
{
    launch *plan = argument;
    char *arguments[] = {worker_path, NULL};
    setsid(); /* the terminal's signals are for the caller */
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(plan->log, STDOUT_FILENO) < 0 ||
        dup2(plan->log, STDERR_FILENO) < 0 || dup2(plan->socket, KRM_WORKER_SOCKET) < 0) {
        plan->error = errno;
        return 1;
    }
    closefrom(KRM_WORKER_SOCKET + 1);
    plan->error = posix_spawn(&plan->pid, worker_path, NULL, NULL, arguments, plan->environment);
    return 0;
}

/* Returns an errno value. The worker starts with every signal blocked, and unblocks its own. */
static int start(launch *plan)
{
    /* Nothing else may change what the compiler does, as $CPATH or $LD_PRELOAD would. */
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")))
            plan->environment[0] = *entry;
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

/* Clear of the standard descriptors, which the caller may have closed, and of the worker's. */
static int move_up(int fd)
{
    if (fd < 0 || fd > KRM_WORKER_SOCKET)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, KRM_WORKER_SOCKET + 1);
    close(fd);
    return moved;
}

static ino_t inode_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) ? 0 : file.st_ino;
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
    worker->socket = move_up(ends[0]);
    launch plan = {.socket = move_up(ends[1])};
    worker->log = plan.log = move_up(memfd_create("kermes-diagnostics", MFD_CLOEXEC));
    worker->socket_inode = inode_of(worker->socket);
    worker->log_inode = inode_of(worker->log);
    bool ready = worker->socket >= 0 && plan.socket >= 0 && plan.log >= 0 &&
                 !fcntl(plan.log, F_SETFL, O_APPEND);
    int error = ready ? start(&plan) : EMFILE;
    if (plan.socket >= 0)
        close(plan.socket);
    worker->pid = plan.pid;
    if (error == EMFILE)
        return krm_out_of_descriptors();
    if (error)
        return krm_fail(KRM_ERR_SYSTEM,
                        "could not start %.800s: %s; check its permissions, free memory and "
                        "`ulimit -u`",
                        worker_path, strerror(error));
    return KRM_OK;
}
