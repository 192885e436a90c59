/* Error codes, their names, and each thread's last one. */
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bindings/hip/internal.h"

_Thread_local hip_thread hip_this_thread;

/* A fault or a reset, which no call clears. */
static _Atomic hipError_t lasting_failure;

void hip_say(const char *format, ...)
{
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "kermes hip: %s\n", text);
}

hipError_t hip_lacks(atomic_flag *said, const char *what)
{
    if (!atomic_flag_test_and_set(said))
        hip_say("%s is not supported; `krm hip --check PROGRAM` lists the calls that are missing",
                what);
    return hipErrorNotSupported;
}

static hipError_t code_for(krm_status status)
{
    switch (status) {
    case KRM_ERR_NO_DEVICE:
        return hipErrorNoDevice;
    case KRM_ERR_NO_MEMORY:
        return hipErrorOutOfMemory;
    case KRM_ERR_BAD_CODE:
        return hipErrorInvalidImage;
    case KRM_ERR_UNSUPPORTED:
        return hipErrorNotSupported;
    case KRM_ERR_TIMEOUT:
        return hipErrorNotReady;
    case KRM_ERR_FAULT:
        return strstr(krm_last_error(), "assertion `") ? hipErrorAssert : hipErrorIllegalAddress;
    case KRM_ERR_LOST:
        return hipErrorLaunchFailure;
    case KRM_ERR_NOT_FOUND:
        return hipErrorNotFound;
    case KRM_ERR_SYSTEM:
        return hipErrorOperatingSystem;
    default:
        return hipErrorInvalidValue;
    }
}

hipError_t hip_translate(krm_status status)
{
    hipError_t error = code_for(status);
    if (status == KRM_ERR_TIMEOUT)
        return error;
    const char *level = getenv("AMD_LOG_LEVEL");
    bool explain = level && strtol(level, NULL, 10) > 0;
    if (status == KRM_ERR_FAULT || status == KRM_ERR_LOST)
        explain |= !atomic_exchange(&lasting_failure, error);
    if (explain || status == KRM_ERR_BAD_CODE || status == KRM_ERR_UNSUPPORTED)
        hip_say("%s", krm_last_error());
    return error;
}

static int needs_rocm_6(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const Elf64_Dyn *entries = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        uintptr_t names = 0;
        for (const Elf64_Dyn *entry = entries; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_STRTAB)
                names = entry->d_un.d_ptr;
        /* The loader relocates the entry unless it is read-only. */
        names += names < object->dlpi_addr ? object->dlpi_addr : 0;
        for (const Elf64_Dyn *entry = entries; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_NEEDED &&
                !strcmp((const char *)(names + entry->d_un.d_val), "libamdhip64.so.6"))
                return true;
    }
    return false;
}

bool hip_serves_rocm_6(void)
{
    static _Atomic int answer = -1;
    if (answer < 0)
        answer = dl_iterate_phdr(needs_rocm_6, NULL);
    return answer;
}

/* ROCm 6 gives the last call's result. ROCm 7, like CUDA, gives the last failure. */
hipError_t hipPeekAtLastError(void)
{
    if (lasting_failure)
        return lasting_failure;
    return hip_serves_rocm_6() ? hip_this_thread.last_result : hip_this_thread.last_failure;
}

hipError_t hipGetLastError(void)
{
    hipError_t error = hipPeekAtLastError();
    hip_this_thread.last_result = hip_this_thread.last_failure = hipSuccess;
    return error;
}

hipError_t hipExtGetLastError(void)
{
    hipError_t error = hip_this_thread.last_result;
    hip_this_thread.last_result = hipSuccess;
    return error;
}

static const struct description {
    hipError_t error;
    const char *name, *text;
} descriptions[] = {
#define DESCRIBE(name, number, text) {number, "hip" #name, text},
    KRM_RUNTIME_ERRORS(DESCRIBE)};

/* The last is hipErrorUnknown's. */
static const struct description *describe(hipError_t error)
{
    size_t i = 0;
    while (i + 1 < KRM_COUNT(descriptions) && descriptions[i].error != error)
        i++;
    return &descriptions[i];
}

const char *hipGetErrorName(hipError_t error)
{
    return describe(error)->name;
}

const char *hipGetErrorString(hipError_t error)
{
    return describe(error)->text;
}

hipError_t hipDrvGetErrorName(hipError_t error, const char **out)
{
    if (out)
        *out = hipGetErrorName(error);
    return out && describe(error)->error == error ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipDrvGetErrorString(hipError_t error, const char **out)
{
    if (out)
        *out = hipGetErrorString(error);
    return out && describe(error)->error == error ? hipSuccess : hipErrorInvalidValue;
}
