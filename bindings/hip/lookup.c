/* Finds calls by name, and has the few that belong nowhere else. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "bindings/hip/internal.h"
#include "bindings/hip/lacking.h"

enum { PER_THREAD_DEFAULT_STREAM = 2 };

int hip_refuse(atomic_flag *said, const char *name)
{
    return hip_done(hip_lacks(said, name));
}

/* By its soname, which also works where the program opened it with RTLD_LOCAL. */
static void *find(const char *name, const char *suffix)
{
    char whole[256];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    void *self = dlopen(HIP_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    void *found = self && strstr(name, "hip") ? dlsym(self, whole) : NULL;
    if (self)
        dlclose(self);
    return found;
}

HIP_EXPORT bool krm_hip_has(const char *name)
{
    void *found = find(name, "");
    return found && !hip_is_stand_in(found);
}

hipError_t hipGetProcAddress(const char *name, void **out, int version, uint64_t flags,
                             hipDriverProcAddressQueryResult *out_status)
{
    HIP_NEED(name && *name && out, hipErrorInvalidValue);
    *out = version >= 600 ? find(name, "R0600") : NULL;
    if (!*out && flags == PER_THREAD_DEFAULT_STREAM)
        *out = find(name, "_spt");
    if (!*out)
        *out = find(name, "");
    if (out_status)
        *out_status = *out ? HIP_GET_PROC_ADDRESS_SUCCESS : HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return hip_done(*out ? hipSuccess : hipErrorInvalidValue);
}

/* They mark a range for a profiler, and there is none. ROCm refuses them, and CUDA does not. */
hipError_t hipProfilerStart(void)
{
    return hip_done(hipSuccess);
}

hipError_t hipProfilerStop(void)
{
    return hip_done(hipSuccess);
}

/* These return no code, so a stand-in's would be taken for a pointer or a structure. */
HIP_EXPORT const char *hiprtcGetErrorString(int error)
{
    return error ? "Kermes has no hiprtc" : "HIPRTC_SUCCESS";
}

typedef struct channel_format {
    int x, y, z, w, kind;
} channel_format;

HIP_EXPORT channel_format hipCreateChannelDesc(int x, int y, int z, int w, int kind)
{
    return (channel_format){x, y, z, w, kind};
}

/* Older compilers call these for half precision on the host. */
__extension__ typedef union half {
    _Float16 value;
    uint16_t bits;
} half;

HIP_EXPORT float __gnu_h2f_ieee(uint16_t bits)
{
    return (half){.bits = bits}.value;
}

HIP_EXPORT uint16_t __gnu_f2h_ieee(float value)
{
    return (half){__extension__(_Float16) value}.bits;
}
