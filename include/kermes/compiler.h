/* Kermes's compiler: source or LLVM IR to code objects for krm_module_load. It needs no GPU.
 *
 * Every call may be made from any thread, and in a child of fork. LLVM runs in worker processes,
 * which are not the caller's children, so no source can end or disturb the caller. */
#ifndef KERMES_COMPILER_H
#define KERMES_COMPILER_H

#include <kermes/kermes.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum krm_language {
    KRM_LANGUAGE_AUTO = 0, /* by how the name ends; C for a string that has no name */
    KRM_LANGUAGE_C,        /* .c: C23, with <kermes/device.h> */
    KRM_LANGUAGE_CUDA,     /* .cu, .hip: the device code of CUDA or HIP source */
    KRM_LANGUAGE_IR,       /* .ll, .bc: LLVM IR, as text or bitcode */
    KRM_LANGUAGE_ASSEMBLY, /* .s */
} krm_language;

typedef enum krm_output {
    KRM_OUTPUT_LINKED = 0, /* a code object, which HIP loads too; for several chips, a bundle */
    KRM_OUTPUT_UNLINKED,   /* the same before linking, for ld.lld or krm_module_load */
    KRM_OUTPUT_ASSEMBLY,   /* text, for one chip */
    KRM_OUTPUT_IR,         /* optimised LLVM IR as text, for one chip */
} krm_output;

/* Each list ends with NULL, and may be NULL. */
typedef struct krm_compile_options {
    size_t size;
    const char *chips; /* required: "gfx1100", or "gfx11-generic,gfx942:xnack-" */
    const char *name;  /* of a string, as if it were that file; for messages and #include "..." */
    const char *const *defines; /* "NAME" or "NAME=VALUE" */
    const char *const *include_paths;
    const char *const *flags; /* clang's own, such as "-O1", "-Wall" or "-ffast-math" */
    krm_language language;
    krm_output output;
    int debug;                   /* adds DWARF, and changes no optimisation */
    int no_cache;                /* neither reads the cache nor writes it */
    const char *cache_directory; /* else $KRM_CACHE_DIR, else kermes in the user's cache */
    uint64_t cache_bytes;        /* its bound; else $KRM_CACHE_MIB, else 1 GiB */
    uint64_t memory_limit;       /* bytes for each worker; 4 GiB by default */
    uint32_t timeout_ms;         /* for each chip; ten minutes by default */
    uint32_t jobs;               /* chips to compile at once; by default one for each CPU */
} krm_compile_options;

typedef struct krm_compilation {
    const void *code; /* NULL after a failure. A zero byte follows it, which ends text. */
    size_t size;
    const char *diagnostics;         /* errors and warnings, as clang prints them, or "" */
    const char *const *dependencies; /* each file that was read, then NULL */
    int cached;                      /* nonzero if the cache had the code for every chip */
} krm_compilation;

#define KRM_MAX_SOURCE_BYTES ((size_t)256 << 20)

/* Source that does not compile gives KRM_ERR_BAD_CODE, with its first error in krm_last_error and
 * all of them in `*out`. Free `*out` whatever the status; it is NULL if nothing was tried. */
KRM_API krm_status krm_compile(const void *source, size_t size, const krm_compile_options *options,
                               krm_compilation **out);
KRM_API krm_status krm_compile_file(const char *path, const krm_compile_options *options,
                                    krm_compilation **out);
KRM_API void krm_compilation_free(krm_compilation *compilation);

/* Ends the workers that are idle, as a minute without work does. They return when needed. */
KRM_API void krm_compiler_trim(void);

#ifdef __cplusplus
}
#endif

#endif
