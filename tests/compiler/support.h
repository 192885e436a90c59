/* Each test of the compiler runs in an empty directory, with a cache of its own in it. */
#pragma once

#include <kermes/compiler.h>

#include "tests/fixture.h"

int enter_scratch(void **state);
int leave_scratch(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define OPTIONS(...) (&(krm_compile_options){.size = sizeof(krm_compile_options), __VA_ARGS__})

/* A kernel named k that stores `expression`, in C with no headers. */
#define STORING(expression) "[[clang::amdgpu_kernel]] void k(int *out) { *out = " expression "; }\n"

/* Makes the file's directory too. */
void write_file(const char *path, const char *text);

/* The result lasts until the thread's next call. */
extern _Thread_local krm_compilation *result;
krm_status compile(const char *source, const krm_compile_options *options);

/* A source whose code holds `number` in a form that carries_number finds. */
const char *numbered_source(char text[256], uint32_t number);
bool carries_number(const krm_compilation *compiled, uint32_t number);

/* Whether that source compiles to that code. Any thread or child may call it. */
bool compiles_number(uint32_t number, const krm_compile_options *options);
