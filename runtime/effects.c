#include "runtime/effects.h"

#include <stdlib.h>

_Static_assert((int)KRM_READ == KRM_EFFECT_READS && (int)KRM_WRITE == KRM_EFFECT_WRITES, "uses");

static bool holds(const krm_allocation *allocation, uint64_t start, uint64_t size)
{
    return allocation && size <= allocation->address + allocation->size - start;
}

bool krm_add_range(krm_device *device, krm_footprint *footprint, uint64_t start, uint64_t size,
                   uint32_t use)
{
    uint32_t traits;
    krm_allocation *allocation = krm_heap_glance(&device->heap, start, &traits);
    if (!allocation) {
        pthread_mutex_lock(&device->lock);
        allocation = krm_heap_find(&device->heap, start);
        pthread_mutex_unlock(&device->lock);
    }
    if (!holds(allocation, start, size))
        return false;
    krm_footprint_add(footprint, allocation, start, start + size, use | KRM_ACCESS_EXACT);
    return true;
}

krm_status krm_add_operand(krm_device *device, krm_footprint *footprint, const char *name,
                           uint64_t address, size_t size)
{
    if (address % sizeof(uint32_t) == 0 &&
        krm_add_range(device, footprint, address, size, KRM_READ | KRM_ACCESS_BY_PROCESSOR))
        return KRM_OK;
    return krm_fail(KRM_ERR_INVALID,
                    "the %s at %p is not aligned to 4 bytes, or not within an allocation of this "
                    "device; keep it in memory from krm_malloc or krm_malloc_host",
                    name, (void *)address);
}

void krm_add_side(krm_device *device, krm_footprint *footprint, const krm_transfer *transfer,
                  uint32_t use)
{
    uint64_t start = use == KRM_WRITE ? transfer->to : transfer->from;
    uint64_t pitch = use == KRM_WRITE ? transfer->to_pitch : transfer->from_pitch;
    uint32_t count = footprint->count;
    if (!krm_add_range(device, footprint, start, (transfer->rows - 1) * pitch + transfer->width,
                       use)) {
        footprint->traits |= KRM_UNKNOWN;
        return;
    }
    /* Effects leave out a module's constants, which only a copy can change. */
    const krm_block *block = footprint->accesses[count].allocation->block;
    if (use == KRM_WRITE && block->buffer.kind == KRM_MEMORY_CODE)
        footprint->traits |= KRM_UNKNOWN;
    if (use == KRM_WRITE && footprint->traits & KRM_SHARED_MEMORY)
        footprint->traits |= KRM_WRITES_SHARED;
}

static krm_status add_spans(const krm_launch_desc *launch, krm_footprint *footprint)
{
    const krm_kernel *kernel = launch->kernel;
    for (size_t i = 0; i < launch->span_count; i++) {
        const krm_span *span = &launch->spans[i];
        if (!krm_is_use(span->access))
            return krm_refuse_kernel(kernel->program,
                                     "was given %u as the access of span %zu; use KRM_READ, "
                                     "KRM_WRITE or both",
                                     span->access, i);
        if (span->size && !krm_add_range(kernel->device, footprint, (uintptr_t)span->start,
                                         span->size, span->access))
            return krm_refuse_kernel(kernel->program,
                                     "was given span %zu, of %zu bytes at %p, which is not within "
                                     "one allocation of its device; check its start and size",
                                     i, span->size, span->start);
    }
    return KRM_OK;
}

static void add_pointers(const krm_launch_desc *launch, krm_footprint *footprint)
{
    const krm_kernel *kernel = launch->kernel;
    krm_device *device = kernel->device;
    pthread_mutex_lock(&device->lock);
    for (uint32_t i = 0; i < kernel->pointers.count; i++) {
        const krm_argument_use *site = &kernel->sites[i];
        uint64_t pointer;
        memcpy(&pointer,
               launch->args ? (const char *)launch->args[site->index] + site->offset
                            : (const char *)launch->packed_args + kernel->pointers.offsets[i],
               sizeof pointer);
        if (pointer)
            krm_footprint_add_pointer(&device->heap, footprint, pointer, site->access);
    }
    pthread_mutex_unlock(&device->lock);
}

static void start_footprint(const krm_kernel *kernel, uint32_t kept_traits, krm_footprint *out)
{
    out->count = 0;
    out->traits = kernel->traits & kept_traits;
    for (uint32_t i = 0; i < kernel->global_count; i++) {
        const krm_global_effect *global = &kernel->program->effects.globals[i];
        if (global->size)
            krm_footprint_add(out, kernel->module->memory, global->address,
                              global->address + global->size, global->access);
    }
}

krm_status krm_find_footprint(const krm_launch_desc *launch, krm_footprint *out)
{
    const krm_kernel *kernel = launch->kernel;
    /* With spans, the caller answers for all but what the compiler did prove. */
    start_footprint(kernel,
                    !launch->spans      ? KRM_ORDERED
                    : launch->unwatched ? 0
                                        : KRM_OBSERVABLE,
                    out);
    if (launch->spans)
        KRM_TRY(add_spans(launch, out));
    else
        add_pointers(launch, out);
    return launch->indirect_grid
               ? krm_add_operand(kernel->device, out, "indirect grid",
                                 (uintptr_t)launch->indirect_grid, sizeof(krm_dim3))
               : KRM_OK;
}

/* A slot of code may be reused with another length, so that it comes to touch the next. */
static bool get_to_know(krm_device *device, uint64_t pointer, krm_known_pointer *out)
{
    if (pthread_mutex_trylock(&device->lock))
        return false;
    KRM_FOOTPRINT(found);
    krm_footprint_add_pointer(&device->heap, &found, pointer, 0);
    bool lasts =
        found.count == 1 && found.accesses->allocation->block->buffer.kind != KRM_MEMORY_CODE;
    if (lasts)
        *out = (krm_known_pointer){pointer, device->heap.layout, *found.accesses, found.traits};
    pthread_mutex_unlock(&device->lock);
    return lasts;
}

bool krm_glance_at_footprint(krm_lane *lane, const krm_kernel *kernel, const char *arguments,
                             krm_footprint *out)
{
    const krm_heap *heap = &kernel->device->heap;
    start_footprint(kernel, KRM_ORDERED, out);
    for (uint32_t i = 0; i < kernel->pointers.count; i++) {
        uint64_t pointer;
        memcpy(&pointer, arguments + kernel->pointers.offsets[i], sizeof pointer);
        if (!pointer)
            continue;
        uint32_t traits, use = kernel->sites[i].access;
        krm_access *access = &out->accesses[out->count++];
        if ((access->allocation = krm_heap_glance(heap, pointer, &traits))) {
            access->use = use;
        } else {
            krm_known_pointer *known = &lane->known_pointers[krm_recent_index(pointer)];
            if ((known->pointer != pointer || known->layout != heap->layout) &&
                !get_to_know(kernel->device, pointer, known))
                return false;
            *access = known->access;
            access->use |= use;
            traits = known->traits;
        }
        out->traits |= krm_traits_of_pointer(traits, use);
    }
    return true;
}

static bool is_site(const krm_program *program, krm_argument_use use)
{
    return use.index < program->explicit_count && krm_is_use(use.access) &&
           (uint64_t)use.offset + sizeof(uint64_t) <= program->explicit_arguments[use.index].size;
}

static krm_status set_sites(krm_kernel *kernel, const krm_argument_use *uses, uint32_t count)
{
    krm_argument_use *sites = calloc(count + 1, sizeof *sites + sizeof(uint32_t));
    if (!sites)
        return krm_out_of_host_memory();
    krm_pointer_offsets pointers = {.count = count, .offsets = (uint32_t *)(sites + count)};
    for (uint32_t i = 0, last = count; i < count; i++) {
        uint32_t at = uses[i].access & KRM_WRITE ? (uint32_t)pointers.written++ : --last;
        sites[at] = uses[i];
        pointers.offsets[at] =
            kernel->program->explicit_arguments[uses[i].index].offset + uses[i].offset;
    }
    free(kernel->sites);
    kernel->sites = sites;
    kernel->pointers = pointers;
    kernel->traits &= ~KRM_UNKNOWN;
    kernel->touches_only_pointers = !kernel->traits && !kernel->global_count;
    return KRM_OK;
}

static krm_argument_use use_of(const krm_program *program, krm_pointer_effect effect)
{
    const krm_argument *arguments = program->explicit_arguments;
    uint32_t i = 0;
    while (i < program->explicit_count && effect.offset - arguments[i].offset >= arguments[i].size)
        i++;
    uint32_t within = i < program->explicit_count ? effect.offset - arguments[i].offset : 0;
    return (krm_argument_use){i, within, effect.access};
}

krm_status krm_kernel_take_effects(krm_kernel *kernel)
{
    const krm_effects *effects = &kernel->program->effects;
    kernel->traits = KRM_UNKNOWN | (effects->observable ? KRM_OBSERVABLE : 0);
    if (!effects->known || effects->pointer_count + effects->global_count > KRM_MAX_ACCESSES)
        return KRM_OK;
    krm_argument_use uses[KRM_MAX_ACCESSES];
    for (uint32_t i = 0; i < effects->pointer_count; i++)
        if (!is_site(kernel->program, uses[i] = use_of(kernel->program, effects->pointers[i])))
            return KRM_OK;
    kernel->global_count = effects->global_count;
    return set_sites(kernel, uses, effects->pointer_count);
}

krm_status krm_kernel_declare(krm_kernel *kernel, const krm_argument_use *uses, size_t count)
{
    if (!kernel || (count && !uses))
        return krm_null_argument(__func__);
    if (count > KRM_MAX_ACCESSES - kernel->global_count)
        return krm_refuse_kernel(kernel->program,
                                 "was declared %zu pointers; declare at most %u, or give spans",
                                 count, KRM_MAX_ACCESSES - kernel->global_count);
    for (size_t i = 0; i < count; i++)
        if (!is_site(kernel->program, uses[i]))
            return krm_refuse_kernel(
                kernel->program,
                "cannot have access %u through a pointer at byte %u of argument "
                "%u; count its %u arguments from 0, and use KRM_READ, KRM_WRITE "
                "or both",
                uses[i].access, uses[i].offset, uses[i].index, kernel->program->explicit_count);
    kernel->device->heap.layout++;
    return set_sites(kernel, uses, (uint32_t)count);
}

krm_status krm_declare_part(krm_device *device, const void *ptr, size_t size)
{
    KRM_TRY(krm_check_call(__func__, device, true));
    uint64_t start = (uintptr_t)ptr;
    krm_status status = KRM_OK;
    pthread_mutex_lock(&device->lock);
    krm_allocation *allocation = krm_heap_find(&device->heap, start);
    if (size && holds(allocation, start, size))
        status = krm_heap_declare(&device->heap, allocation, start, start + size);
    else if (size)
        status = krm_fail(KRM_ERR_INVALID,
                          "the %zu bytes at %p are not within one allocation of this device; check "
                          "the part's start and size",
                          size, ptr);
    pthread_mutex_unlock(&device->lock);
    return status;
}

krm_status krm_forget_parts(krm_device *device, const void *ptr, size_t size)
{
    KRM_TRY(krm_check_call(__func__, device, true));
    uint64_t start = (uintptr_t)ptr;
    pthread_mutex_lock(&device->lock);
    if (size)
        krm_heap_undeclare(&device->heap, start, start + KRM_MIN(size, UINT64_MAX - start));
    pthread_mutex_unlock(&device->lock);
    return KRM_OK;
}
