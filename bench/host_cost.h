/* One runtime under test. Each call exits with a message if it fails. */
#pragma once

#include <stddef.h>

typedef struct runtime {
    void (*open)(const char *library); /* the device and a stream */
    void *(*load)(const void *image, size_t size);
    void *(*kernel)(void *module, const char *name);
    void (*unload)(void *module);
    void *(*allocate)(size_t size);
    void *(*allocate_host)(size_t size);
    void (*release)(void *memory);
    void (*launch)(void *kernel, void **args);
    void (*copy)(void *to, const void *from, size_t size);
    void (*sync)(void);
    void (*pass_event)(void);         /* record it on the stream, and make a second one wait */
    void (*cycle_async)(size_t size); /* allocate and free in stream order */
    void (*gemm)(void *a, void *b, void *c); /* 64 cubed; optional */
} runtime;

extern const runtime kermes_runtime, hip_runtime;
