/* One runtime under test. A call that fails ends the worker, with its reason. */
#pragma once

#include <kermes/kermes.h>
#include <stdbool.h>

/* What a worker is told about its side. */
typedef struct bench_setting {
    const char *chip;
    int device;              /* as Kermes counts them */
    const char *pci_address; /* the same one, for HIP; empty for its first */
    const char *library;     /* HIP's; empty to look for the system's */
} bench_setting;

typedef struct bench_kernel {
    void *handle;
    uint32_t blocks, threads;
} bench_kernel;

typedef void bench_launcher(void *stream, const bench_kernel *kernel, void **args);

typedef struct bench_runtime {
    void (*load_library)(const bench_setting *setting);      /* optional, and never timed */
    void (*open)(const bench_setting *setting, bool frugal); /* which waits at the least cost */
    void (*describe)(void);                                  /* with bench_tell */
    size_t (*memory_bytes)(void);

    void *(*load)(const void *image, size_t size);
    void *(*kernel)(void *module, const char *name);
    void (*unload)(void *module);

    void *(*allocate)(size_t size);
    void *(*allocate_host)(size_t size);
    void (*release)(void *memory);
    void (*cycle_async)(void *stream, size_t size); /* allocate and free in stream order */
    void (*declare_part)(void *start, size_t size); /* optional */

    void *(*stream)(void);
    void (*prepare)(void *stream); /* optional */
    void (*sync)(void *stream);
    void (*upload)(void *stream, void *to, const void *from, size_t size);
    void (*download)(void *stream, void *to, const void *from, size_t size);
    void (*copy)(void *stream, void *to, const void *from, size_t size); /* within the device */
    void (*fill)(void *stream, void *to, size_t size);
    void (*pass_event)(void *from, void *to); /* record it on one stream, and make another wait */
    int (*descriptor)(void *stream);          /* optional: readable once the stream is done */

    bench_launcher *launch;
    bench_launcher *launch_independent; /* the runtime's way to let it overlap earlier ones */
    /* The same for a kernel that writes `size` bytes at its first pointer and reads two more. */
    void (*launch_spans)(void *stream, const bench_kernel *kernel, void **args, size_t size);
    void (*gemm)(void *stream, void *a, void *b, void *c); /* optional; 64 cubed */

    void (*begin_graph)(void *stream);
    void (*mark_node)(void *stream); /* the last launch, for `update_node` */
    void *(*end_graph)(void *stream);
    void (*update_node)(void *graph, const bench_kernel *kernel, void **args);
    void (*replay)(void *stream, void *graph);
    void (*destroy_graph)(void *graph);
} bench_runtime;

extern const bench_runtime kermes_runtime, hip_runtime;
