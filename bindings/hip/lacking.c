/* A weak stand-in for every name in exports.map, so that any program loads. The linker keeps those
 * that no other file defines, and their section tells them from real calls. */
#include "bindings/hip/lacking.h"

#define STAND_IN(name)                                                                    \
    __attribute__((weak, visibility("default"), section("hip_stand_ins"))) int name(void) \
    {                                                                                     \
        static atomic_flag said = ATOMIC_FLAG_INIT;                                       \
        return hip_refuse(&said, #name);                                                  \
    }
#include "exports.h"

bool hip_is_stand_in(const void *function)
{
    extern __attribute__((visibility("hidden"))) const char __start_hip_stand_ins[],
        __stop_hip_stand_ins[];
    return (const char *)function >= __start_hip_stand_ins &&
           (const char *)function < __stop_hip_stand_ins;
}
