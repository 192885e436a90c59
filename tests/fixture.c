#include "tests/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

krm_device *device;
krm_stream *stream;

void check_status(krm_status got, krm_status wanted, const char *words, const char *file, int line)
{
    if (got == wanted && (got == KRM_OK || strstr(krm_last_error(), words)))
        return;
    print_error("wanted status %d \"%s\", got %d \"%s\"\n", wanted, words, got,
                got ? krm_last_error() : "");
    _fail(file, line);
}

int open_device(void **state)
{
    (void)state;
    assert_ok(krm_device_open(0, NULL, &device));
    assert_ok(krm_stream_create(device, NULL, &stream));
    return 0;
}

int close_device(void **state)
{
    (void)state;
    krm_device_close(device);
    device = NULL;
    return 0;
}

void *device_memory(size_t size)
{
    void *memory;
    assert_ok(krm_malloc(device, size, &memory));
    return memory;
}

void *host_memory(size_t size)
{
    void *memory;
    assert_ok(krm_malloc_host(device, size, &memory));
    return memset(memory, 0, size);
}

void *upload(const void *data, size_t size)
{
    void *memory = device_memory(size);
    assert_ok(krm_copy(stream, memory, data, size));
    return memory;
}

const char *code_path(const char *variant)
{
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s.%s.co", TEST_CODE_DIRECTORY, variant,
             krm_device_get_info(device)->chip);
    return path;
}

krm_kernel *kernel_from(const char *variant, const char *name)
{
    krm_module *module;
    krm_kernel *kernel;
    assert_ok(krm_module_open(device, code_path(variant), &module));
    assert_ok(krm_module_kernel(module, name, &kernel));
    return kernel;
}

_Atomic uint32_t *close_gate(krm_stream *on)
{
    _Atomic uint32_t *open = host_memory(sizeof *open);
    assert_ok(krm_launch(on, kernel_from("v6", "gate"), dim(1), dim(1), 0, (void *[]){&open}));
    return open;
}

static void *open_after_a_pause(void *gate)
{
    usleep(30000);
    *(_Atomic uint32_t *)gate = 1;
    return NULL;
}

pthread_t open_gate_soon(_Atomic uint32_t *gate)
{
    pthread_t opener;
    assert_int_equal(pthread_create(&opener, NULL, open_after_a_pause, gate), 0);
    return opener;
}

void assert_device_works(void)
{
    uint32_t value = 41, *counter = upload(&value, sizeof value);
    assert_ok(krm_launch(stream, kernel_from("v6", "increment"), dim(1), dim(1), 0,
                         (void *[]){&counter}));
    assert_ok(krm_copy(stream, &value, counter, sizeof value));
    assert_int_equal(value, 42);
    assert_ok(krm_free(device, counter));
}

const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

bool on_chip(const char *name)
{
    return !strcmp(krm_device_get_info(device)->chip, name);
}

bool on_path(const char *name)
{
    return !strcmp(krm_device_get_info(device)->path, name);
}
