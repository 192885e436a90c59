/* What a rung of `krm selftest` is written with. Each has a process to itself, so it ends at its
 * first failure and frees nothing. */
#pragma once

#include <kermes/launch.h>
#include <stdbool.h>

#include "base/util.h"

enum rung_flags {
    FOUNDATION = 1, /* if it fails, so would all above it */
    RISKY = 2,      /* it may fault or hang a GPU that works as assumed */
    SLEEPS = 4,     /* the others spin, so that they need no interrupt */
    ONCE = 8,       /* for each GPU, not each path */
};

typedef struct rung {
    const char *name;
    void (*climb)(void);
    unsigned flags;
    const char *assumption; /* what a failure refutes, unless a workaround says more */
    const char *suspects;   /* the workarounds to try, in order */
    const char *forces;     /* one that it always has */
} rung;

extern const rung ladder[];
extern const size_t ladder_height;

/* rung.c. Prints the outcome as JSON, and returns the exit status. */
int climb_here(const rung *which, int index);

extern krm_device *device;
extern krm_stream *stream;

__attribute__((format(printf, 1, 2))) _Noreturn void rung_fail(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void rung_skip(const char *format, ...);
void rung_figure(const char *name, double value);
void rung_constant(const char *name, double value); /* a figure that the timing model takes */
void must(krm_status status);

void reopen_device(void);
krm_stream *new_stream(int priority);
const krm_kernel *kernel_named(const char *name);
void *on_device(size_t bytes);
void *pinned(size_t bytes);
void *ordinary(size_t bytes);

uint32_t random_word(void);
uint32_t *random_words(size_t count);
/* Fetches the words, and fails on the first that differs. */
void expect_words(const char *what, const void *gpu, const uint32_t *wanted, size_t count);

/* For a loop that repeats a trial: true at least twice, and then until its time is up. */
bool another_round(void);

#define LAUNCH(on, name, grid, block, ...) \
    must(KRM_LAUNCH(on, kernel_named(name), grid, block, __VA_ARGS__))

/* basics.c */
void climb_open(void), climb_map(void), climb_fence(void), climb_copy(void);
void climb_large_copy(void), climb_empty(void), climb_arguments(void), climb_lds(void);
void climb_scratch(void), climb_interrupt(void);

/* ordering.c. KFD unmaps all of its queues to add one, and MES may. */
void preempt_queues(void);
void climb_chain(void), climb_host_memory(void), climb_copy_chain(void);
void climb_engine_chain(void), climb_two_streams(void), climb_many_waits(void);
void climb_preemption(void), climb_queue_churn(void), climb_graph(void), climb_sections(void);

/* risks.c */
void climb_control_stack(void), climb_fault(void), climb_hang(void);

/* ops.c and attention.c */
void climb_convert(void), climb_elementwise(void), climb_norm(void), climb_softmax(void);
void climb_tokens(void), climb_gemm(void), climb_gemm_configs(void), climb_quantised(void);
void climb_attention(void), climb_backward(void), climb_decode(void);

/* constants.c */
void climb_constants(void);
