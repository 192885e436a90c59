/* `krm cc` itself, apart from how it reaches the compiler. */
#pragma once

#include <kermes/compiler.h>

typedef struct compiler_calls {
    __typeof__(krm_compile) *compile;
    __typeof__(krm_compile_file) *compile_file;
    __typeof__(krm_compilation_free) *free;
} compiler_calls;

/* Returns the exit status. */
int run_cc(const compiler_calls *compiler, int argc, char **argv);
