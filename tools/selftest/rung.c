#include "tools/selftest/rung.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host.h"

#define TRIAL_NS KRM_MILLISECONDS(100)

extern const krm_kernel_source selftest_code;

krm_device *device;
krm_stream *stream;

static int device_index;
static krm_device_options options = {.size = sizeof options};
static krm_module *module;
static json_t *outcome;

static void print_outcome(const char *result, json_t *detail)
{
    json_object_update_new(outcome, json_pack("{ss so*}", "result", result, "detail", detail));
    json_dumpf(outcome, stdout, JSON_REAL_PRECISION(4));
    putchar('\n');
    fflush(stdout);
}

void rung_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_outcome("failed", json_vsprintf(format, arguments));
    va_end(arguments);
    _exit(1);
}

void rung_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_outcome("skipped", json_vsprintf(format, arguments));
    va_end(arguments);
    _exit(0);
}

static void note(const char *group, const char *name, double value)
{
    if (!json_object_get(outcome, group))
        json_object_set_new(outcome, group, json_object());
    json_object_set_new(json_object_get(outcome, group), name, json_real(value));
}

void rung_figure(const char *name, double value)
{
    note("figures", name, value);
}

void rung_constant(const char *name, double value)
{
    /* Noise can make a difference negative, and the model would then refuse the whole report. */
    note(value >= 0 && value <= 1e6 ? "constants" : "figures", name, value);
}

void must(krm_status status)
{
    if (status)
        rung_fail("%s", krm_last_error());
}

void reopen_device(void)
{
    krm_device_close(device);
    module = NULL;
    must(krm_device_open(device_index, &options, &device));
    stream = new_stream(0);
}

krm_stream *new_stream(int priority)
{
    krm_stream *made;
    must(krm_stream_create(device, &(krm_stream_options){sizeof(krm_stream_options), priority},
                           &made));
    return made;
}

const krm_kernel *kernel_named(const char *name)
{
    krm_kernel *kernel;
    if (!module)
        must(krm_module_load(device, selftest_code.image, selftest_code.size, &module));
    must(krm_module_kernel(module, name, &kernel));
    return kernel;
}

void *on_device(size_t bytes)
{
    void *memory;
    must(krm_malloc(device, bytes, &memory));
    return memory;
}

void *pinned(size_t bytes)
{
    void *memory;
    must(krm_malloc_host(device, bytes, &memory));
    return memset(memory, 0, bytes);
}

void *ordinary(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        rung_fail("the host is out of memory");
    return memory;
}

uint32_t random_word(void)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint32_t)jrand48(state);
}

uint32_t *random_words(size_t count)
{
    uint32_t *words = ordinary(count * sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = random_word();
    return words;
}

void expect_words(const char *what, const void *gpu, const uint32_t *wanted, size_t count)
{
    uint32_t *got = ordinary(count * sizeof *got);
    must(krm_copy(stream, got, gpu, count * sizeof *got));
    size_t wrong = 0, first = 0;
    for (size_t i = count; i--;)
        if (got[i] != wanted[i])
            wrong++, first = i;
    if (wrong)
        rung_fail("%s: %zu of %zu words are wrong; word %zu is 0x%08x, not 0x%08x", what, wrong,
                  count, first, got[first], wanted[first]);
    free(got);
}

bool another_round(void)
{
    static uint64_t rounds, deadline_ns;
    if (!rounds)
        deadline_ns = krm_deadline(TRIAL_NS);
    if (rounds >= 2 && krm_now_ns() >= deadline_ns)
        return false;
    rung_figure("rounds", (double)++rounds);
    return true;
}

int climb_here(const rung *which, int index)
{
    outcome = json_object();
    device_index = index;
    options.wait = which->flags & SLEEPS ? KRM_WAIT_SLEEP : KRM_WAIT_SPIN;
    options.workarounds = which->forces;
    reopen_device();
    which->climb();
    krm_device_close(device);
    print_outcome("passed", NULL);
    return 0;
}
