/* Kernels that libraries embed, loaded on first use. Entries are only ever added, so a lookup
 * takes no lock. */
#include <stdlib.h>

#include "runtime/runtime.h"

static krm_kernel *find(const krm_cached_kernel *entry, const krm_kernel_source *source)
{
    while (entry && entry->source != source)
        entry = entry->next;
    return entry ? entry->kernel : NULL;
}

static krm_status add(krm_device *device, krm_cached_kernel *_Atomic *bucket,
                      const krm_kernel_source *source, krm_kernel **out)
{
    krm_cached_kernel *entry = malloc(sizeof *entry);
    if (!entry)
        return krm_out_of_host_memory();
    krm_module *module;
    krm_status status = krm_module_load(device, source->image, source->size, &module);
    if (!status)
        status = krm_module_kernel(module, source->name, out);
    if (status) {
        krm_module_close(module);
        free(entry);
        return status;
    }
    *entry = (krm_cached_kernel){source, *out, *bucket};
    *bucket = entry;
    return KRM_OK;
}

krm_status krm_kernel_get(krm_device *device, const krm_kernel_source *source, krm_kernel **out)
{
    if (out)
        *out = NULL;
    KRM_TRY(krm_check_call(__func__, device, source && out));
    krm_cached_kernel *_Atomic *bucket =
        &device->cached_kernels[(uintptr_t)source / sizeof *source % KRM_KERNEL_BUCKETS];
    if ((*out = find(*bucket, source)))
        return KRM_OK;
    pthread_mutex_lock(&device->cache_lock);
    krm_status status = (*out = find(*bucket, source)) ? KRM_OK : add(device, bucket, source, out);
    pthread_mutex_unlock(&device->cache_lock);
    return status;
}

void krm_forget_cached_kernels(krm_device *device)
{
    for (size_t i = 0; i < KRM_KERNEL_BUCKETS; i++)
        for (krm_cached_kernel *entry = device->cached_kernels[i], *next; entry; entry = next) {
            next = entry->next;
            free(entry);
        }
}
