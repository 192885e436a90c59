#include "tests/vgpu/driver/rig.h"

#include <dirent.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_SCENARIOS = 64, EXIT_VIOLATION = 70 };

char shell_output[1 << 16];

int shell(const char *format, ...)
{
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    int output = memfd_create("output", MFD_CLOEXEC), status;
    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    char *words[] = {"sh", "-c", command, NULL};
    assert_int_equal(posix_spawnp(&child, "sh", &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);
    ssize_t length = pread(output, shell_output, sizeof shell_output - 1, 0);
    shell_output[length < 0 ? 0 : length] = '\0';
    close(output);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static const scenario *all_scenarios;

static bool reports_only(const char *path, const char *kind)
{
    json_t *report = json_load_file(path, 0, NULL),
           *violations = json_object_get(report, "violations");
    bool right = json_array_size(violations) > 0;
    for (size_t i = 0; i < json_array_size(violations); i++)
        right &= !strcmp(json_string_value(json_object_get(json_array_get(violations, i), "kind")),
                         kind);
    json_decref(report);
    return right;
}

static void run_under_sim(void **state)
{
    const scenario *chosen = *state;
    char report[] = "report-XXXXXX";
    close(mkstemp(report));
    int status = shell("\"$KRM\" sim %s --report %s -- \"$SELF\" %td", chosen->options, report,
                       chosen - all_scenarios);
    bool right = strstr(shell_output, "scenario passed") &&
                 status == (chosen->violation ? EXIT_VIOLATION : 0) &&
                 (!chosen->violation || reports_only(report, chosen->violation));
    unlink(report);
    if (!right)
        fail_msg("exit status %d:\n%s", status, shell_output);
}

int run_scenarios(int argc, char **argv, const scenario *scenarios, size_t count)
{
    static struct CMUnitTest tests[MAX_SCENARIOS];
    char self[PATH_MAX];
    if (argc > 1) {
        const scenario *chosen = &scenarios[strtoul(argv[1], NULL, 10)];
        tests[0] = (struct CMUnitTest){.name = chosen->name, .test_func = chosen->run};
        alarm(120);
        if (_cmocka_run_group_tests("scenario", tests, 1, NULL, NULL))
            return 1;
        puts("scenario passed");
        return 0;
    }
    if (count > MAX_SCENARIOS || !realpath(argv[0], self) || setenv("SELF", self, 1))
        return 1;
    all_scenarios = scenarios;
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){.name = scenarios[i].name,
                                       .test_func = run_under_sim,
                                       .initial_state = (void *)&scenarios[i]};
    return _cmocka_run_group_tests(basename(self), tests, count, NULL, NULL) != 0;
}

int open_or_fail(const char *path, int flags)
{
    int fd = open(path, flags);
    if (fd < 0)
        fail_msg("cannot open %s: %s", path, strerror(errno));
    return fd;
}

int call(int fd, unsigned long request, void *args)
{
    return ioctl(fd, request, args) ? errno : 0;
}

int signal_in_child(bool (*body)(void *), void *argument)
{
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        setenv("CMOCKA_TEST_ABORT", "1",
               1); /* a failed assertion must not run the parent's tests */
        if (!body(argument))
            abort();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
}

bool read_a_byte(void *address)
{
    (void)*(volatile char *)address;
    return true;
}

size_t count_entries(const char *path)
{
    DIR *directory = opendir(path);
    size_t count = 0;
    for (struct dirent *entry; directory && (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    if (directory)
        closedir(directory);
    return count;
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void await_word(const volatile uint32_t *word, uint32_t value)
{
    for (uint64_t deadline = SECONDS_FROM_NOW(60); *word != value && now_ns() < deadline;)
        usleep(100);
    assert_int_equal(*word, value);
}

void linger(void)
{
    usleep(30000);
}

static uint32_t *packet(uint32_t *at, uint32_t opcode, const uint32_t *payload, uint32_t count)
{
    *at++ = 3u << 30 | (count - 1) << 16 | opcode << 8;
    return mempcpy(at, payload, count * sizeof *payload);
}

#define PACKET(at, opcode, ...) \
    packet(at, opcode, (uint32_t[]){__VA_ARGS__}, KRM_COUNT(((uint32_t[]){__VA_ARGS__})))
#define ADDRESS(va) (uint32_t)(va), (uint32_t)((va) >> 32)

enum { TO_MEMORY = 5 << 8, CONFIRM = 1 << 20 };

uint32_t *pm4_write(uint32_t *at, uint64_t va, uint32_t value)
{
    return PACKET(at, 0x37, TO_MEMORY | CONFIRM, ADDRESS(va), value);
}

uint32_t *pm4_copy_word(uint32_t *at, uint64_t to, uint64_t from)
{
    enum { FROM_MEMORY = 1 };
    return PACKET(at, 0x40, FROM_MEMORY | TO_MEMORY | CONFIRM, ADDRESS(from), ADDRESS(to));
}

uint32_t *pm4_wait_equal(uint32_t *at, uint64_t va, uint32_t value)
{
    enum { EQUAL_IN_MEMORY = 0x13 };
    return PACKET(at, 0x3c, EQUAL_IN_MEMORY, ADDRESS(va), value, UINT32_MAX, 4);
}

uint32_t *pm4_release(uint32_t *at, uint64_t va, uint32_t value, uint32_t interrupt_id)
{
    enum { END_OF_PIPE = 0x514, DATA_64_THEN_INTERRUPT = 2 << 29 | 2 << 24 };
    return PACKET(at, 0x49, END_OF_PIPE, DATA_64_THEN_INTERRUPT, ADDRESS(va), value, 0,
                  interrupt_id);
}
