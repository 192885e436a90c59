/* The workers, as the process that uses them sees them. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/compiler/support.h"
#include "tests/seeded.h"

#define UNCACHED .chips = "gfx1100", .no_cache = 1
#define PATIENCE_MS 20000

/* Starts one if need be. The library's is the only pidfd that is open. */
static pid_t worker_pid(void)
{
    assert_ok(compile("", OPTIONS(UNCACHED)));
    pid_t pid = 0;
    for (int fd = 0; fd < 64 && !pid; fd++) {
        char text[512];
        snprintf(text, sizeof text, "/proc/self/fdinfo/%d", fd);
        FILE *facts = fopen(text, "r");
        while (facts && fgets(text, sizeof text, facts))
            pid = strncmp(text, "Pid:", 4) ? pid : (pid_t)strtol(text + 4, NULL, 10);
        if (facts)
            fclose(facts);
    }
    assert_true(pid > 0);
    return pid;
}

static bool ends(int pidfd)
{
    bool ended = poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, PATIENCE_MS) == 1;
    close(pidfd);
    return ended;
}

static int descriptor_count(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void assert_in_child(bool (*check)(void))
{
    int status;
    pid_t child = fork();
    if (!child)
        _exit(!check());
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void one_worker_serves_until_it_is_trimmed(void **state)
{
    (void)state;
    krm_compiler_trim();
    int before = descriptor_count();
    pid_t pid = worker_pid();
    assert_true(compiles_number(1, OPTIONS(UNCACHED)));
    assert_int_equal(worker_pid(), pid);
    int pidfd = pidfd_open(pid, 0);
    krm_compiler_trim();
    assert_true(ends(pidfd));
    assert_int_equal(descriptor_count(), before);
}

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static void the_caller_gets_no_signal_and_no_child(void **state)
{
    (void)state;
    signal(SIGCHLD, count_signal);
    signal(SIGPIPE, count_signal);
    krm_compiler_trim();
    pid_t pid = worker_pid();
    assert_true(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    assert_int_not_equal(getsid(pid), getsid(0));
    int pidfd = pidfd_open(pid, 0);
    kill(pid, SIGKILL);
    assert_true(ends(pidfd));
    assert_true(compiles_number(2, OPTIONS(UNCACHED)));
    assert_int_equal(signals, 0);

    signal(SIGCHLD, SIG_IGN);
    krm_compiler_trim();
    assert_true(compiles_number(3, OPTIONS(UNCACHED)));
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
}

static void the_worker_takes_no_descriptor_or_variable(void **state)
{
    (void)state;
    int pipe_ends[2];
    assert_false(pipe2(pipe_ends, O_NONBLOCK));
    write_file("elsewhere/a.h", "");
    setenv("CPATH", "elsewhere", 1);
    krm_compiler_trim();
    assert_refused(compile("#include <a.h>", OPTIONS(UNCACHED)), KRM_ERR_BAD_CODE, "not found");
    unsetenv("CPATH");
    close(pipe_ends[1]);
    assert_int_equal(read(pipe_ends[0], &(char){0}, 1), 0);
    close(pipe_ends[0]);
}

static void a_stopped_worker_is_ended(void **state)
{
    (void)state;
    pid_t pid = worker_pid();
    int pidfd = pidfd_open(pid, 0);
    kill(pid, SIGSTOP);
    assert_refused(compile("", OPTIONS(UNCACHED, .timeout_ms = 100)), KRM_ERR_TIMEOUT, "100 ms");
    assert_true(ends(pidfd));
}

static void a_busy_worker_ends_with_its_caller(void **state)
{
    (void)state;
    assert_false(mkfifo("never.h", 0600));
    pid_t child = fork();
    if (!child)
        _exit(compile("#include \"never.h\"", OPTIONS(UNCACHED)));
    int writer = open("never.h", O_WRONLY); /* returns once the worker is reading */
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_int_equal(poll(&(struct pollfd){writer, 0, 0}, 1, PATIENCE_MS), 1);
    close(writer);
}

/* As a daemon does, and then opens files of its own under the same numbers. */
static bool compile_after_closing_everything(void)
{
    bool right = compiles_number(4, OPTIONS(UNCACHED));
    closefrom(STDIN_FILENO);
    int fds[20];
    for (size_t i = 0; i < KRM_COUNT(fds); i++)
        fds[i] = open("mine", O_RDWR | O_CREAT, 0600);
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    right &= compiles_number(5, OPTIONS(UNCACHED)) && fcntl(0, F_GETFD) < 0;
    krm_compiler_trim();
    for (size_t i = 3; i < KRM_COUNT(fds); i++)
        right &= lseek(fds[i], 0, SEEK_END) == 0;
    return right;
}

static void the_callers_descriptors_stay_its_own(void **state)
{
    (void)state;
    assert_in_child(compile_after_closing_everything);
}

static bool compile_with_each_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    closefrom(3);
    for (limit.rlim_cur = 3; limit.rlim_cur < 20; limit.rlim_cur++) {
        setrlimit(RLIMIT_NOFILE, &limit);
        krm_status status = compile(STORING("1"), OPTIONS(UNCACHED));
        krm_compiler_trim();
        if (descriptor_count() != 3 || !status)
            return !status && limit.rlim_cur > 3 && descriptor_count() == 3;
    }
    return false;
}

static void too_few_descriptors_leak_none(void **state)
{
    (void)state;
    assert_in_child(compile_with_each_descriptor_limit);
}

static bool reap_as_a_containers_first_process(void)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return compile("#pragma clang __debug crash", OPTIONS(UNCACHED)) == KRM_ERR_BAD_CODE &&
           waitpid(-1, NULL, WNOHANG | __WALL) < 0;
}

static void a_caller_that_inherits_workers_keeps_no_zombie(void **state)
{
    (void)state;
    assert_in_child(reap_as_a_containers_first_process);
}

static void *compile_several(void *first)
{
    bool right = true;
    for (uint32_t i = 0; i < 8; i++)
        right &= compiles_number((uint32_t)(uintptr_t)first + i,
                                 OPTIONS(.chips = i % 4 ? "gfx1100" : "gfx1100,gfx942"));
    return right ? first : NULL;
}

static bool compile_one(void)
{
    return compiles_number(7, OPTIONS(UNCACHED));
}

static void threads_and_forks_get_their_own_results(void **state)
{
    (void)state;
    pthread_t threads[6];
    for (uintptr_t i = 0; i < KRM_COUNT(threads); i++)
        assert_false(pthread_create(&threads[i], NULL, compile_several, (void *)(4 * i + 1)));
    for (int i = 0; i < 4; i++)
        assert_in_child(compile_one);
    for (size_t i = 0; i < KRM_COUNT(threads); i++) {
        void *right;
        pthread_join(threads[i], &right);
        assert_non_null(right);
    }
}

/* The worker keeps LLVM's code generator between jobs, and no job may leave a trace in it. */
static void code_does_not_depend_on_earlier_jobs(void **state)
{
    (void)state;
    static const struct {
        const char *name, *flags[3];
    } jobs[] = {
        {"examples/saxpy_kernel.c", {0}},
        {"examples/saxpy_kernel.c", {"-g"}},
        {"examples/saxpy_kernel.c", {"-mcode-object-version=5"}},
        {"examples/saxpy_kernel.c", {"-funwind-tables"}},
        {"examples/saxpy_kernel.c", {"-mllvm", "-amdgpu-kernarg-preload-count=16"}},
        {"tests/compiler/kept.device.c", {0}},
        {"tests/compiler/kept.device.c", {"-DKEPT"}},
        {"tests/compiler/features.ll", {0}},
        {"tests/conformance/hip_kernels.device.c", {0}},
        {"tests/loader/named.device.c", {"-DTARGET=\"any\""}},
        {"tests/runtime/kernels.device.c", {0}},
        {"tests/runtime/undefined.device.c", {0}},
        {"tests/compiler/device/language.hip", {0}},
        {"tests/compiler/device/language.hip", {"-DUNUSED"}},
        {"tests/compiler/device/language.hip", {"-g"}},
    };
    assert_false(chdir(SOURCE_DIRECTORY));
    krm_compilation *alone[KRM_COUNT(jobs)], *after;
    srand48(3);
    for (size_t round = 0; round < 5 * KRM_COUNT(jobs); round++) {
        bool first = round < KRM_COUNT(jobs);
        size_t i = first ? round : random_below(KRM_COUNT(jobs));
        if (first)
            krm_compiler_trim();
        assert_ok(
            krm_compile_file(jobs[i].name,
                             OPTIONS(.chips = "gfx942", .no_cache = 1, .flags = jobs[i].flags,
                                     .include_paths = LIST("."), .output = KRM_OUTPUT_UNLINKED),
                             first ? &alone[i] : &after));
        if (first)
            continue;
        if (after->size != alone[i]->size || memcmp(after->code, alone[i]->code, after->size) != 0)
            fail_msg("job %zu differs in round %zu", i, round);
        krm_compilation_free(after);
    }
    for (size_t i = 0; i < KRM_COUNT(jobs); i++)
        krm_compilation_free(alone[i]);
}

/* From the second job on, the worker has the prelude precompiled. */
static void a_kept_prelude_follows_its_defines_and_files(void **state)
{
    (void)state;
    static const char source[] = "static_assert(width == WANTED);"
                                 "__global__ void k(int *p) { assert(*p); *p = __shfl(*p, 1); }";
    const krm_compile_options *options =
        OPTIONS(.chips = "gfx1100", .name = "k.hip", .defines = LIST("width=1", "WANTED=1"),
                .include_paths = LIST("mine"));
    write_file("mine/other.h", "");
    krm_compiler_trim();
    for (int i = 2; i < 5; i++) {
        char width[16], wanted[16];
        snprintf(width, sizeof width, "width=%d", i);
        snprintf(wanted, sizeof wanted, "WANTED=%d", i);
        krm_compile_options varied = *options;
        varied.defines = LIST(width, wanted);
        assert_ok(compile(source, &varied));
    }
    assert_ok(compile(source, options));
    size_t with_assertion = result->size;
    krm_compile_options quiet = *options;
    quiet.flags = LIST("-DNDEBUG");
    assert_ok(compile(source, &quiet));
    assert_true(result->size < with_assertion);

    /* Neither the worker nor the cache may go on as before. */
    write_file("mine/stdint.h", "#error hidden");
    assert_refused(compile(source, options), KRM_ERR_BAD_CODE, "hidden");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(one_worker_serves_until_it_is_trimmed),
        scratch_test(the_caller_gets_no_signal_and_no_child),
        scratch_test(the_worker_takes_no_descriptor_or_variable),
        scratch_test(a_stopped_worker_is_ended),
        scratch_test(a_busy_worker_ends_with_its_caller),
        scratch_test(the_callers_descriptors_stay_its_own),
        scratch_test(too_few_descriptors_leak_none),
        scratch_test(a_caller_that_inherits_workers_keeps_no_zombie),
        scratch_test(threads_and_forks_get_their_own_results),
        scratch_test(code_does_not_depend_on_earlier_jobs),
        scratch_test(a_kept_prelude_follows_its_defines_and_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
