/* The code that a program carries. Clang registers it before main, and each file's is loaded on a
 * device when first used there. Source: clang's CGCUDANV.cpp. */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bindings/hip/internal.h"

#define WRAPPER_MAGIC 0x48495046 /* "HIPF" */
#define CACHE_SLOTS 4096

typedef struct wrapper {
    uint32_t magic, version;
    const void *image;
} wrapper;

typedef enum symbol_kind { KERNEL, VARIABLE, MANAGED } symbol_kind;

typedef struct symbol {
    _Atomic(const void *) host;             /* a kernel's stub, or a variable's shadow */
    _Atomic(krm_kernel *) first_kernel;     /* on device 0 */
    _Atomic(krm_kernel *) *_Atomic kernels; /* on the others */
    symbol_kind kind;
    const char *name;
    struct binary *binary;
    size_t size;                /* of a managed variable */
    struct symbol *next, *twin; /* in its binary, and in another that has the same `host` */
} symbol;

typedef struct binary {
    const void *image;
    symbol *symbols;
    krm_module *modules[HIP_MAX_DEVICES];
    hipError_t failures[HIP_MAX_DEVICES];
} binary;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *table;

/* Launches read this with no lock. So a symbol is never freed, only used again. */
static _Atomic(symbol *) cache[CACHE_SLOTS];
static symbol *spare;

static int by_host(const void *a, const void *b)
{
    uintptr_t first = (uintptr_t)((const symbol *)a)->host;
    uintptr_t second = (uintptr_t)((const symbol *)b)->host;
    return (first > second) - (first < second);
}

static symbol *find(const void *host)
{
    void *found = tfind(&(symbol){.host = host}, &table, by_host);
    return found ? *(symbol **)found : NULL;
}

bool hip_is_registered(const void *host)
{
    pthread_mutex_lock(&lock);
    bool found = find(host);
    pthread_mutex_unlock(&lock);
    return found;
}

HIP_EXPORT binary *__hipRegisterFatBinary(const wrapper *given)
{
    if (given->magic != WRAPPER_MAGIC || given->version != 1) {
        hip_say("the program's device code is wrapped in an unknown way; rebuild it with `krm cc`");
        return NULL;
    }
    binary *it = calloc(1, sizeof *it);
    if (it)
        it->image = given->image;
    return it;
}

/* Several files may have an instance of one template, and then share its stub. The first serves. */
static void add(binary *owner, symbol_kind kind, const void *host, const char *name, size_t size)
{
    pthread_mutex_lock(&lock);
    symbol *it = !owner ? NULL : spare ? spare : calloc(1, sizeof *it);
    if (it) {
        spare = it->next;
        it->kind = kind;
        it->name = name;
        it->binary = owner;
        it->size = size;
        it->host = host;
        it->next = owner->symbols;
        owner->symbols = it;
        symbol **first = tsearch(it, &table, by_host);
        it->twin = NULL;
        if (first && *first != it) {
            it->twin = (*first)->twin;
            (*first)->twin = it;
        }
    }
    pthread_mutex_unlock(&lock);
}

/* Clang passes more, which says nothing that the code object does not. */
HIP_EXPORT void __hipRegisterFunction(binary *owner, const void *stub, const char *name)
{
    add(owner, KERNEL, stub, name, 0);
}

HIP_EXPORT void __hipRegisterVar(binary *owner, const void *shadow, const char *name)
{
    add(owner, VARIABLE, shadow, name, 0);
}

/* Both sides reach a managed variable through a pointer, and the host may do so at any time. */
HIP_EXPORT void __hipRegisterManagedVar(binary *owner, void **pointer, void *initial,
                                        const char *name, size_t size, unsigned alignment)
{
    hip_allocation wanted = {
        .size = KRM_MAX(size, alignment), .kind = HIP_MANAGED, .survives_reset = true};
    if (*pointer || hip_current_device(&wanted.device) || hip_allocate(wanted, pointer, NULL))
        *pointer = *pointer ? *pointer : initial;
    else
        memcpy(*pointer, initial, size);
    add(owner, MANAGED, *pointer, name, size);
}

static hipError_t point_to_managed(hip_device *device, const binary *it, krm_module *module)
{
    krm_stream *stream = device->null_stream->krm;
    bool any = false;
    for (const symbol *variable = it->symbols; variable; variable = variable->next) {
        void *pointer;
        const void *address = variable->host;
        if (variable->kind != MANAGED || krm_module_global(module, variable->name, &pointer, NULL))
            continue;
        HIP_TRY(hip_from(krm_copy(stream, pointer, &address, sizeof address)));
        any = true;
    }
    return any ? hip_from(krm_stream_sync(stream)) : hipSuccess;
}

static hipError_t module_of(hip_device *device, binary *it, krm_module **out)
{
    krm_module **module = &it->modules[device->ordinal];
    hipError_t *failure = &it->failures[device->ordinal];
    /* Bad code stays bad, and is explained once. A lack of memory may pass. */
    if (!*module && (!*failure || *failure == hipErrorOutOfMemory) &&
        !(*failure = hip_load(device, it->image, module)))
        *failure = point_to_managed(device, it, *module);
    *out = *module;
    return *failure;
}

static _Atomic(krm_kernel *) *kernel_slot(symbol *it, int ordinal)
{
    return !ordinal ? &it->first_kernel : it->kernels ? &it->kernels[ordinal] : NULL;
}

static hipError_t load_kernel(hip_device *device, symbol *it, krm_kernel **out)
{
    krm_module *module;
    if (!it || it->kind != KERNEL)
        return hipErrorInvalidDeviceFunction;
    if (device->ordinal && !it->kernels &&
        !(it->kernels = calloc((size_t)hip_device_count, sizeof *it->kernels)))
        return hipErrorOutOfMemory;
    HIP_TRY(module_of(device, it->binary, &module));
    if (hip_from(krm_module_kernel(module, it->name, out)))
        return hipErrorInvalidDeviceFunction;
    *kernel_slot(it, device->ordinal) = *out;
    return hipSuccess;
}

static hipError_t look_up_kernel(hip_device *device, const void *stub, _Atomic(symbol *) *cached,
                                 krm_kernel **out)
{
    pthread_mutex_lock(&lock);
    symbol *it = find(stub);
    hipError_t error = load_kernel(device, it, out);
    if (!error)
        *cached = it;
    pthread_mutex_unlock(&lock);
    return error;
}

hipError_t hip_find_kernel(hip_device *device, const void *stub, krm_kernel **out)
{
    _Atomic(symbol *) *cached = &cache[(uintptr_t)stub / sizeof stub % CACHE_SLOTS];
    symbol *it = *cached;
    _Atomic(krm_kernel *) *slot = it && it->host == stub ? kernel_slot(it, device->ordinal) : NULL;
    return slot && (*out = *slot) ? hipSuccess : look_up_kernel(device, stub, cached, out);
}

static hipError_t load_variable(hip_device *device, const symbol *it, void **out, size_t *out_size)
{
    krm_module *module;
    if (!it || it->kind == KERNEL)
        return hipErrorInvalidSymbol;
    if (it->kind == MANAGED) {
        *out = (void *)it->host;
        *out_size = it->size;
        return hipSuccess;
    }
    HIP_TRY(module_of(device, it->binary, &module));
    return hip_from(krm_module_global(module, it->name, out, out_size)) ? hipErrorInvalidSymbol
                                                                        : hipSuccess;
}

hipError_t hip_find_variable(const void *shadow, void **out, size_t *out_size)
{
    hip_device *device;
    HIP_TRY(hip_current_device(&device));
    pthread_mutex_lock(&lock);
    hipError_t error = load_variable(device, find(shadow), out, out_size);
    pthread_mutex_unlock(&lock);
    return error;
}

hipError_t hipGetSymbolAddress(void **out, const void *shadow)
{
    HIP_NEED(out, hipErrorInvalidValue);
    return hip_done(hip_find_variable(shadow, out, &(size_t){0}));
}

hipError_t hipGetSymbolSize(size_t *out, const void *shadow)
{
    HIP_NEED(out, hipErrorInvalidValue);
    return hip_done(hip_find_variable(shadow, &(void *){NULL}, out));
}

/* Another file that shares its stub takes its place. */
static void forget(symbol *it)
{
    symbol *first = find(it->host);
    if (first == it) {
        tdelete(it, &table, by_host);
        if (it->twin)
            tsearch(it->twin, &table, by_host);
    }
    for (symbol *other = first; other; other = other->twin)
        if (other->twin == it)
            other->twin = it->twin;
    it->host = NULL;
    it->first_kernel = NULL;
    free(atomic_exchange(&it->kernels, NULL));
    it->next = spare;
    spare = it;
}

/* This runs as the program ends, so it is also what finishes its work and prints its output. */
HIP_EXPORT void __hipUnregisterFatBinary(binary *it)
{
    if (!it)
        return;
    for (int i = 0; i < hip_device_count; i++)
        if (it->modules[i] && hip_opener == getpid())
            hip_sync_device(&hip_devices[i]);
    pthread_mutex_lock(&lock);
    for (symbol *entry = it->symbols, *next; entry; entry = next) {
        next = entry->next;
        forget(entry);
    }
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < hip_device_count; i++)
        krm_module_close(it->modules[i]);
    free(it);
}
