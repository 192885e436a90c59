/* Runs each test in a process of its own, under a `krm sim` with the options that it names.
 * The tests use libc, stock libdrm and raw ioctls, and nothing of the driver model's. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/uapi.h"
#include "base/util.h"
#include "tests/test.h"

typedef struct scenario {
    const char *name;
    void (*run)(void **state);
    const char *options;
    const char *violation; /* the one kind that must be reported, or NULL for none */
} scenario;

#define SCENARIO(run, options) {#run " " options, run, options, NULL}
#define VIOLATION(run, options, kind) {#run " " options, run, options, kind}

int run_scenarios(int argc, char **argv, const scenario *scenarios, size_t count);

/* Runs a shell command, in which $KRM is the command under test and $SELF this program. Returns
 * the exit status, or 128 plus a signal. `shell_output` then holds both of its streams. */
__attribute__((format(printf, 1, 2))) int shell(const char *format, ...);
extern char shell_output[1 << 16];

/* Ends the test unless it opens. */
int open_or_fail(const char *path, int flags);
/* 0 or the errno. */
int call(int fd, unsigned long request, void *args);
#define assert_call(error, fd, request, ...) assert_int_equal(call(fd, request, __VA_ARGS__), error)

/* The signal that ends a child which runs this, or 0 if it returns true. */
int signal_in_child(bool (*body)(void *), void *argument);
bool read_a_byte(void *address);
size_t count_entries(const char *directory);
uint64_t now_ns(void);
#define SECONDS_FROM_NOW(n) (now_ns() + (n) * 1000000000ull)
void await_word(const volatile uint32_t *word, uint32_t value);
/* Long enough for a queue that could run to have run, nearly always. */
void linger(void);

/* PM4, from the kernel's nvd.h. Each returns the end of its packet. */
uint32_t *pm4_write(uint32_t *at, uint64_t va, uint32_t value);
uint32_t *pm4_copy_word(uint32_t *at, uint64_t to, uint64_t from);
uint32_t *pm4_wait_equal(uint32_t *at, uint64_t va, uint32_t value);
/* Writes 64 bits after earlier work, then raises an interrupt. */
uint32_t *pm4_release(uint32_t *at, uint64_t va, uint32_t value, uint32_t interrupt_id);

enum { PAGE = 4096 };
#define FRESH_VRAM 0x7fde7fadu
#define RECOVER_PATH "/sys/kernel/debug/dri/0/amdgpu_gpu_recover"
