/* The worker's view of a request, and the steps of its pipeline. A step prints its diagnostics on
 * standard error. The worker does one job at a time, and may exit on any failure. */
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "compiler/bytes.h"
#include "compiler/protocol.h"

#define KRM_TRIPLE "amdgcn-amd-amdhsa"

#define FOR_EACH_FUNCTION(function, module)                              \
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; \
         (function) = LLVMGetNextFunction(function))

typedef struct krm_job {
    krm_language language;
    krm_output output;
    const char *name, *source; /* a zero byte follows the source */
    size_t source_bytes;
    const char *const *flags; /* the caller's, then NULL */
    const char *home;         /* the worker's directory, for what is installed with it */
    const char *headers;      /* the directory that holds kermes/device.h */

    const char *chip;   /* as given: "gfx90a:xnack-" */
    char processor[32]; /* "gfx90a" */
    char features[128]; /* "-xnack,+cumode" */
    char level;         /* of optimisation: '0' to '3', 's' or 'z' */
    bool unrolls, vectorises_loops, vectorises_blocks;
    bool debug, warnings_are_errors, no_warnings;

    LLVMContextRef context;
    krm_verdict verdict; /* KRM_COMPILED until something fails */
    bool unrepeatable;   /* the output depends on more than the request and the recorded inputs */
    bool spoils_worker;  /* it changed LLVM's global state */
} krm_job;

/* pipeline.c */
void krm_run_job(krm_job *job, krm_bytes *out);

/* options.c: reads the chip, and the flags that concern more than the front end. */
bool krm_read_job_options(krm_job *job);

/* ../frontend_flags.c: adds the strings that clang gets before the caller's flags. */
void krm_add_frontend_flags(const krm_job *job, krm_bytes *flags);

/* libraries.c: links in what the module uses of the device library, after optimisation. */
bool krm_link_device_library(krm_job *job, LLVMModuleRef module, LLVMTargetMachineRef machine);

/* Links in, as internal symbols, those of a bitcode file's definitions that the module needs. */
bool krm_link_bitcode(krm_job *job, LLVMModuleRef module, const char *path);

/* diagnostics.c: each fails the job and returns false. `at` is an instruction, function or variable
 * whose file and line lead the message, or NULL. */
bool krm_job_error(krm_job *job, LLVMValueRef at, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool krm_option_error(krm_job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* record.c: notes what the job saw of the file system, for the cache. */
void krm_record_lookup(const char *path);
void krm_record_contents(krm_job *job, const char *path, const void *data, size_t size);

/* Saves what has been noted so far. A later job that has noted nothing can start from that, unless
 * one of the files has been touched. */
void krm_record_copy(krm_bytes *saved);
bool krm_record_again(krm_bytes *saved);

/* The rest need LLVM's C++ interface. */

/* frontend.cpp: unoptimised IR, with a line for each instruction even without -g; or NULL. */
LLVMModuleRef krm_run_frontend(krm_job *job, const krm_bytes *flags);

/* Gives "file:line:column" for the cookie of an inline assembly statement in the job's source. */
bool krm_locate_cookie(uint64_t cookie, char *out, size_t size);

/* backend.cpp */
bool krm_check_chip(krm_job *job);
bool krm_set_llvm_option(krm_job *job, const char *option);
void krm_on_failed_allocation(void (*end)(void));
void krm_handle_diagnostics(krm_job *job);
LLVMModuleRef krm_parse_ir(krm_job *job, const char *data_layout);
bool krm_link_needed(LLVMModuleRef module, LLVMModuleRef library);

/* codegen.cpp: the machine stays its own. */
LLVMTargetMachineRef krm_target_machine(const krm_job *job);
bool krm_generate_code(krm_job *job, LLVMModuleRef module, krm_bytes *out);

/* assembler.cpp and linker.cpp */
bool krm_assemble(krm_job *job, krm_bytes *out);
bool krm_run_lld(krm_job *job, const char *input); /* to standard output */

/* link.c: names what the linker would miss, with its line. */
bool krm_check_definitions(krm_job *job, LLVMModuleRef module);

/* Turns an object into a code object, in place. */
bool krm_link_object(krm_job *job, krm_bytes *code);

/* quick_link.c: the same, or false, with nothing changed, for an object that needs lld. */
bool krm_link_quickly(krm_bytes *code);

#ifdef __cplusplus
}
#endif
