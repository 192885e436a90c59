#include "base/trace.h"

#include <dlfcn.h>
#include <stdlib.h>

const krm_trace_hooks *krm_tracer;

/* Before the constructors of a program that links this statically. A recorder that does not load
 * records nothing, which `krm trace` then reports. */
__attribute__((constructor(101))) static void find_recorder(void)
{
    const char *path = secure_getenv(KRM_TRACE_VARIABLE);
    void *library = path && *path ? dlopen(path, RTLD_NOW | RTLD_NODELETE) : NULL;
    if (library)
        krm_tracer = dlsym(library, KRM_TRACE_SYMBOL);
}

void krm_trace_enter(const char *name, const void *return_address)
{
    krm_tracer->enter(name, return_address);
}

krm_status krm_trace_leave(krm_status status)
{
    krm_tracer->leave();
    return status;
}
