/* The table of allocations: what HIP tells of a pointer and Kermes does not keep. */
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "bindings/hip/internal.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *table;

/* Ranges that overlap are equal. */
static int by_address(const void *first, const void *second)
{
    const hip_allocation *a = first, *b = second;
    return (uintptr_t)a->base + a->size <= (uintptr_t)b->base   ? -1
           : (uintptr_t)b->base + b->size <= (uintptr_t)a->base ? 1
                                                                : 0;
}

static hip_allocation *find(const void *ptr, size_t size)
{
    void *found = tfind(&(hip_allocation){.base = (char *)ptr, .size = size}, &table, by_address);
    return found ? *(hip_allocation **)found : NULL;
}

/* Host memory is every device's. Kermes's own is one device's, so for several we register ours. */
static bool is_registered(const hip_allocation *it)
{
    return it->kind == HIP_REGISTERED || (it->kind != HIP_DEVICE && hip_device_count > 1);
}

static void give_back(const hip_allocation *it)
{
    if (!is_registered(it)) {
        krm_free(it->device->krm, it->base);
        atomic_store_explicit(&it->device->has_freed, true, memory_order_relaxed);
        return;
    }
    for (int i = 0; i < hip_device_count; i++)
        krm_host_unregister(hip_devices[i].krm, it->base);
    if (it->kind != HIP_REGISTERED)
        munmap(it->base, it->size);
}

static hipError_t obtain(hip_allocation *it)
{
    if (!is_registered(it))
        return hip_from((it->kind == HIP_DEVICE ? krm_malloc : krm_malloc_host)(
            it->device->krm, it->size, (void **)&it->base));
    if (it->kind != HIP_REGISTERED) {
        it->base = mmap(NULL, it->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (it->base == MAP_FAILED)
            return hipErrorOutOfMemory;
        /* Copying on write after a fork would move the pages under the GPU. */
        madvise(it->base, it->size, MADV_DONTFORK);
    }
    hipError_t error = hipSuccess;
    for (int i = 0; !error && i < hip_device_count; i++)
        error = hip_from(krm_host_register(hip_devices[i].krm, it->base, it->size));
    if (error)
        give_back(it);
    return error;
}

hipError_t hip_allocate(hip_allocation wanted, void **out, hip_allocation **out_record)
{
    *out = NULL;
    if (!wanted.size)
        return hipSuccess;
    pthread_mutex_lock(&lock);
    bool taken = wanted.base && find(wanted.base, wanted.size);
    pthread_mutex_unlock(&lock);
    HIP_TRY(taken ? hipErrorHostMemoryAlreadyRegistered : obtain(&wanted));
    wanted.holders = 1;
    hip_allocation *it = malloc(sizeof *it);
    pthread_mutex_lock(&lock);
    bool listed = it && (*it = wanted, tsearch(it, &table, by_address));
    pthread_mutex_unlock(&lock);
    if (!listed) {
        give_back(&wanted);
        free(it);
        return hipErrorOutOfMemory;
    }
    *out = wanted.base;
    if (out_record)
        *out_record = it;
    return hipSuccess;
}

void hip_hold(hip_allocation *it)
{
    pthread_mutex_lock(&lock);
    it->holders++;
    pthread_mutex_unlock(&lock);
}

void hip_release(hip_allocation *it)
{
    pthread_mutex_lock(&lock);
    bool last = !--it->holders;
    if (last)
        tdelete(it, &table, by_address);
    pthread_mutex_unlock(&lock);
    if (last) {
        give_back(it);
        free(it);
    }
}

hip_allocation *hip_disown(const void *ptr)
{
    pthread_mutex_lock(&lock);
    hip_allocation *it = find(ptr, 1);
    if (it && (it->base != ptr || (it->freed && !it->in_graph)))
        it = NULL;
    /* Each replay of a graph allocates again, so each may be followed by a free. */
    if (it) {
        it->holders += it->freed;
        it->freed = true;
    }
    pthread_mutex_unlock(&lock);
    return it;
}

void hip_own_again(hip_allocation *it)
{
    pthread_mutex_lock(&lock);
    it->holders += it->freed;
    it->freed = false;
    pthread_mutex_unlock(&lock);
}

typedef struct sweep {
    const hip_device *device;
    hip_allocation *found;
} sweep;

static void collect(const void *entry, VISIT visit, void *context)
{
    sweep *search = context;
    hip_allocation *it = *(hip_allocation *const *)entry;
    if ((visit == leaf || visit == postorder) && it->device == search->device && !it->freed &&
        !it->survives_reset) {
        it->freed = true;
        it->next = search->found;
        search->found = it;
    }
}

void hip_free_all(const hip_device *device)
{
    sweep search = {device, NULL};
    pthread_mutex_lock(&lock);
    twalk_r(table, collect, &search);
    pthread_mutex_unlock(&lock);
    for (hip_allocation *it = search.found, *next; it; it = next) {
        next = it->next;
        hip_release(it);
    }
}

bool hip_find_allocation(const void *ptr, hip_allocation *out)
{
    pthread_mutex_lock(&lock);
    const hip_allocation *it = find(ptr, 1);
    if (it)
        *out = *it;
    pthread_mutex_unlock(&lock);
    return it;
}

/* Variables, mapped ranges and what streams allocate are known to Kermes alone. */
bool hip_locate(const void *ptr, hip_allocation *out)
{
    if (hip_find_allocation(ptr, out))
        return true;
    for (int i = 0; i < hip_device_count; i++) {
        krm_pointer_info info;
        if (!krm_pointer_query(hip_devices[i].krm, ptr, &info)) {
            *out = (hip_allocation){info.base, info.size, &hip_devices[i], .kind = HIP_DEVICE};
            return true;
        }
    }
    return false;
}
