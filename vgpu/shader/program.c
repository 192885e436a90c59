#include "vgpu/shader/program.h"

#include <stdlib.h>

#include "vgpu/shader/decode.h"

enum {
    LONGEST_BLOCK = 256,
    LONGEST_BLOCK_BYTES = LONGEST_BLOCK * LONGEST_INSTRUCTION,
    MOST_CACHED_INSTRUCTIONS = 1 << 17,
};

size_t memory_peek(vgpu_memory *memory, uint64_t va, uint32_t rights, void *to, size_t size)
{
    size_t done = 0;
    vgpu_window window;
    while (done < size && memory->find(memory, va + done, &window) &&
           (window.rights & rights) == rights) {
        uint64_t offset = va + done - window.va;
        size_t part = KRM_MIN(size - done, window.size - offset);
        memcpy((uint8_t *)to + done, window.host + offset, part);
        done += part;
    }
    return done;
}

static void block_destroy(program_cache *cache, block *b)
{
    for (uint32_t i = 0; i < b->count; i++)
        instruction_release(&b->code[i]);
    cache->instructions -= b->count;
    free(b->timing);
    free(b->code);
    free(b);
}

void programs_clear(program_cache *cache)
{
    for (size_t i = 0; i < BLOCK_BUCKETS; i++) {
        for (block *b; (b = cache->buckets[i]);) {
            cache->buckets[i] = b->next_in_bucket;
            block_destroy(cache, b);
        }
    }
}

void programs_begin_dispatch(program_cache *cache)
{
    cache->serial++;
    if (cache->instructions > MOST_CACHED_INSTRUCTIONS)
        programs_clear(cache);
}

/* NULL if the host has no memory. */
static block *block_decode(run *r, uint64_t pc)
{
    const vgpu_dispatch *dispatch = r->dispatch;
    const decode_target target = {dispatch->chip, dispatch->wave32, r->level};
    uint8_t bytes[LONGEST_BLOCK_BYTES];
    size_t available = memory_peek(dispatch->memory, pc, VGPU_EXECUTE, bytes, sizeof bytes),
           size = 0;
    instruction *draft = aligned_alloc(_Alignof(instruction), LONGEST_BLOCK * sizeof *draft);
    if (!draft)
        return NULL;
    uint32_t count = 0, matrix_count = 0;
    do {
        decode_instruction(&target, pc + size, bytes + size, available - size, &draft[count]);
        size += draft[count].size;
        matrix_count += draft[count++].is_matrix;
    } while (!draft[count - 1].ends_block && count < LONGEST_BLOCK && size < available);

    block *b = malloc(sizeof *b + size);
    instruction *code = aligned_alloc(_Alignof(instruction), count * sizeof *code);
    if (b && code) {
        *b = (block){.pc = pc,
                     .end = pc + size,
                     .count = count,
                     .matrix_count = matrix_count,
                     .code = memcpy(code, draft, count * sizeof *code),
                     .bytes = memcpy(b + 1, bytes, size),
                     .chip = dispatch->chip,
                     .wave32 = dispatch->wave32};
        r->programs->instructions += count;
    } else {
        while (count)
            instruction_release(&draft[--count]);
        free(code);
        free(b);
        b = NULL;
    }
    free(draft);
    return b;
}

static bool is_current(run *r, const block *b)
{
    uint8_t bytes[LONGEST_BLOCK_BYTES];
    size_t size = b->end - b->pc;
    return b->chip == r->dispatch->chip && b->wave32 == r->dispatch->wave32 &&
           memory_peek(r->dispatch->memory, b->pc, VGPU_EXECUTE, bytes, size) == size &&
           !memcmp(bytes, b->bytes, size);
}

static void check_allocation(run *r, const instruction *in, char file, unsigned named,
                             unsigned allocated)
{
    if (named <= allocated)
        return;
    run_report(r, &(finding){"register-out-of-range", in->pc, in->pc, 0},
               "%c%u lies beyond the %u registers of its kind that the dispatch allocates. Take "
               "COMPUTE_PGM_RSRC1 and RSRC3 and the wave size from the kernel's descriptor.",
               file, named - 1, allocated);
    run_abandon(r, VGPU_HALTED);
}

/* AGPRs are the part of one allocation that lies past ACCUM_OFFSET, and only the whole has a limit
 * (CDNA3 ISA 3.6.1). So code that names no AGPR may use that part as VGPRs, as AITER's attention
 * kernels do. */
static void lend_agprs(run *r, const instruction *in)
{
    r->names_agprs |= in->agprs != 0;
    if (in->vgprs > r->vgprs && !r->names_agprs && r->vgprs + r->agprs <= FIRST_AGPR) {
        r->vgprs += r->agprs;
        r->agprs = 0;
    }
}

/* The work that a block needs once in each dispatch. */
static void admit(run *r, block *b)
{
    for (const instruction *in = b->code; in < b->code + b->count; in++) {
        lend_agprs(r, in);
        check_allocation(r, in, 'v', in->vgprs, r->vgprs);
        check_allocation(r, in, 'a', in->agprs, r->agprs);
        check_allocation(r, in, 's', in->sgprs, r->sgprs);
    }
    for (uint64_t va = b->pc; r->dispatch->check && va < b->end;) {
        const vgpu_window *window = run_window(r, b->pc, va, VGPU_EXECUTE);
        uint64_t size = KRM_MIN(b->end, window->va + window->size) - va;
        footprint_add(r, &(touch){{va, size, window->host + (va - window->va), b->pc,
                                   VGPU_ACCESS_FETCH, VGPU_SCOPE_CU},
                                  window->va});
        va += size;
    }
    b->serial = r->programs->serial;
    b->successors[0] = b->successors[1] = NULL;
}

block *programs_find(run *r, uint64_t pc)
{
    program_cache *cache = r->programs;
    block **link = &cache->buckets[(pc >> 2 ^ pc >> 14 ^ pc >> 26) % BLOCK_BUCKETS];
    while (*link && (*link)->pc != pc)
        link = &(*link)->next_in_bucket;
    block *b = *link;
    if (b && b->serial == cache->serial)
        return b;

    run_window(r, pc, pc, VGPU_EXECUTE);
    if (!b || !is_current(r, b)) {
        block *fresh = block_decode(r, pc);
        if (!fresh)
            run_out_of_memory(r);
        if (b) {
            fresh->next_in_bucket = b->next_in_bucket;
            block_destroy(cache, b);
        }
        b = *link = fresh;
    }
    admit(r, b);
    return b;
}
