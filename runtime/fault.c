/* Says what lay near a faulting address, and what was running. */
#include <inttypes.h>
#include <stdio.h>

#include "runtime/runtime.h"

#define NAMED_KERNELS 4

typedef struct suspects {
    const krm_program *programs[NAMED_KERNELS];
    uint32_t count;
    bool more;
} suspects;

static void add_suspect(const krm_program *program, void *context)
{
    suspects *found = context;
    for (uint32_t i = 0; i < found->count; i++)
        if (found->programs[i] == program)
            return;
    if (found->count < NAMED_KERNELS)
        found->programs[found->count++] = program;
    else
        found->more = true;
}

/* The program's module may have closed, so its address is trusted only if a live one has it. */
static const char *name_of(const krm_device *device, const krm_program *program)
{
    const krm_module *module;
    LIST_FOREACH (module, &device->modules, link) {
        uintptr_t offset = (uintptr_t)program - (uintptr_t)module->code.programs;
        if (offset < module->code.program_count * sizeof *program && offset % sizeof *program == 0)
            return program->name;
    }
    return NULL;
}

static void describe_nearest(FILE *out, const krm_allocation *nearest, uint64_t address)
{
    static const char *const kinds[] = {
        [KRM_MEMORY_DEVICE] = "allocation",    [KRM_MEMORY_CODE] = "module",
        [KRM_MEMORY_HOST] = "host allocation", [KRM_MEMORY_REGISTERED] = "registered range",
        [KRM_MEMORY_SHAREABLE] = "allocation", [KRM_MEMORY_IMPORTED] = "import",
        [KRM_MEMORY_RESERVED] = "reservation",
    };
    uint64_t start = nearest->address, end = start + nearest->size;
    uint64_t distance = address < start ? start - address : address - (address < end ? start : end);
    /* Further than a 32-bit index reaches, the pointer is wild and its neighbour is no clue. */
    if (address - start >= nearest->size && distance > UINT32_MAX * 16ull) {
        fputs(", far from any allocation", out);
        return;
    }
    fprintf(out, ", %" PRIu64 " bytes %s the %s of %" PRIu64 " bytes at 0x%" PRIx64, distance,
            address < start ? "before"
            : address < end ? "into"
                            : "after",
            kinds[nearest->block->buffer.kind], nearest->size, start);
}

static void describe_kernels(FILE *out, krm_device *device)
{
    suspects found = {0};
    for (uint32_t i = 0; i < device->lane_count; i++)
        krm_queue_visit_launches(device->lanes[i].queue, add_suspect, &found);
    fputs(found.count ? ", with these kernels in flight:" : ", with no kernel in flight", out);
    for (uint32_t i = 0; i < found.count; i++) {
        const char *name = name_of(device, found.programs[i]);
        fputs(i ? ", " : " ", out);
        if (name)
            fprintf(out, "\"%.120s\"", name);
        else
            fputs("one of a closed module", out);
    }
    if (found.more)
        fputs(" and later ones", out);
}

void krm_describe_fault(krm_gpu *gpu, uint64_t address, char *text, size_t size)
{
    krm_device *device = (krm_device *)((char *)gpu - offsetof(krm_device, gpu));
    FILE *out = fmemopen(text, size, "w");
    if (!out)
        return;
    pthread_mutex_lock(&device->lock);
    const krm_allocation *nearest = krm_heap_nearest(&device->heap, address);
    if (nearest)
        describe_nearest(out, nearest, address);
    describe_kernels(out, device);
    pthread_mutex_unlock(&device->lock);
    fclose(out);
}
