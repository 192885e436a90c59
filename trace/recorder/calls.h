/* Records API calls, Kermes's and HIP's alike. Only a thread's outermost call is recorded. */
#pragma once

#include "base/trace_log.h"

typedef struct thread_state {
    unsigned depth;
    krm_log_ref thread, call_ref, last_command;
    krm_log_call *call; /* NULL outside a call, or if there was no room */
    uintptr_t return_address;
} thread_state;

/* A library that a static program opens can use no other model. */
extern _Thread_local thread_state self __attribute__((tls_model("initial-exec")));

/* False for a call within another. */
bool call_enter(const char *name);

/* Returns the record that this has ended, or NULL. */
krm_log_call *call_leave(void);

/* The place that one return address names. */
krm_log_ref site_at(uintptr_t return_address);

/* The callers on the stack, from the first return address that `is_first` accepts. */
krm_log_ref site_from_stack(bool (*is_first)(uintptr_t return_address));

typedef struct loaded_module {
    const char *path; /* NULL if no module holds the address, and empty for the program */
    uintptr_t bias, start, end;
} loaded_module;

loaded_module module_at(uintptr_t address);
