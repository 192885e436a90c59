/* The kernels of ordering.device.c, on the fixture's device, and the barriers that they get. */
#pragma once

#include <kermes/graph.h>
#include <kermes/launch.h>
#include <string.h>

#include "tests/fixture.h"
#include "tests/runtime/ordering.h"
#include "tests/sim_counts.h"

extern krm_module *module;

/* Opens the device and loads them. */
int open_with_kernels(void **state);
#define ordering_test(test) cmocka_unit_test_setup_teardown(test, open_with_kernels, close_device)

krm_kernel *kernel(const char *name);

/* Zeroed, with the stream finished. */
uint32_t *words(size_t count);
uint32_t word_at(const uint32_t *address);
krm_stream *new_stream(void);

/* One block that mixes `operands`, which must outlive it. */
krm_launch_desc mix_launch(const char *name, const mix_operands *operands);
void run_mix(krm_stream *on, const char *name, mix_operands operands);
void run_on_word(krm_stream *on, const char *name, uint32_t *word, uint32_t value);

/* Waits for the stream, and returns the barriers since the last call. */
int64_t new_barriers(void);

bool on_aql(void);
void skip_unless(bool condition, const char *reason);
