/* An open device and stream for cmocka tests, on whichever path $KRM_PATH names. */
#pragma once

#include <kermes/kermes.h>
#include <pthread.h>
#include <stdbool.h>

#include "tests/test.h"

extern krm_device *device;
extern krm_stream *stream;

/* As cmocka's setup and teardown. */
int open_device(void **state);
int close_device(void **state);
#define device_test(test) cmocka_unit_test_setup_teardown(test, open_device, close_device)

#define assert_ok(call) check_status(call, KRM_OK, "", __FILE__, __LINE__)
/* The call gives `status`, and an explanation that contains `words`. */
#define assert_refused(call, status, words) check_status(call, status, words, __FILE__, __LINE__)
void check_status(krm_status got, krm_status wanted, const char *words, const char *file, int line);

static inline krm_dim3 dim(uint32_t x)
{
    return (krm_dim3){x, 1, 1};
}

void *device_memory(size_t size);
void *host_memory(size_t size);
void *upload(const void *data, size_t size);

/* `variant` names one of the builds of tests/runtime/kernels.device.c. */
const char *code_path(const char *variant);
krm_kernel *kernel_from(const char *variant, const char *name);

/* Holds `on` behind a kernel that runs until the host stores 1 through the result. */
_Atomic uint32_t *close_gate(krm_stream *on);

/* The caller joins the thread that does it. */
pthread_t open_gate_soon(_Atomic uint32_t *gate);

/* Checks that a launch and a copy still give the right result. */
void assert_device_works(void);

/* An environment variable; "" if it is unset. */
const char *setting(const char *name);
bool on_chip(const char *name);
bool on_path(const char *name);
