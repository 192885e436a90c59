/* The engines' own reads and writes, through the page tables and past the checker. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vgpu/engines/engine.h"
#include "vgpu/report.h"
#include "vgpu/timeline.h"

static bool page_fault(vgpu_queue *queue, uint64_t va, uint32_t rights, const vgpu_window *window)
{
    uint32_t lacking = window ? rights & ~window->rights : rights;
    const char *verb = "reads", *right = "readable";
    if (lacking & VGPU_WRITE)
        verb = "writes", right = "writable";
    else if (lacking & VGPU_EXECUTE)
        verb = "fetches packets from", right = "executable";
    char message[256];
    snprintf(message, sizeof message,
             "A queue on GPU %u %s 0x%" PRIx64 " for %s, but that address is not %s; keep it "
             "mapped and %s until the work has finished.",
             queue->config.gpu, verb, va, queue->packet, window ? right : "mapped", right);
    vgpu_report(&(vgpu_violation){
        .kind = "page-fault",
        .message = message,
        .instruction = queue->packet,
        .address = va,
    });
    engine_flush_counters(queue);
    queue->config.events->page_fault(queue->config.context, va, rights);
    return false;
}

static const vgpu_window *find_window(vgpu_queue *queue, uint64_t va)
{
    vgpu_memory *memory = queue->config.memory;
    uint64_t generation = memory->generation;
    if (generation != queue->window_generation) {
        memset(queue->windows, 0, sizeof queue->windows);
        queue->window_generation = generation;
    }
    for (size_t i = 0; i < KRM_COUNT(queue->windows); i++)
        if (va - queue->windows[i].va < queue->windows[i].size)
            return &queue->windows[i];
    vgpu_window found;
    if (!memory->find(memory, va, &found))
        return NULL;
    vgpu_window *slot = &queue->windows[queue->next_window++ % KRM_COUNT(queue->windows)];
    *slot = found;
    return slot;
}

bool engine_translate(vgpu_queue *queue, uint64_t va, uint64_t size, uint32_t rights,
                      vgpu_window *out)
{
    const vgpu_window *window = find_window(queue, va);
    if (!window || rights & ~window->rights)
        return page_fault(queue, va, rights, window);
    uint64_t offset = va - window->va;
    *out = *window;
    out->va = va;
    out->host += offset;
    out->size = KRM_MIN(size, window->size - offset);
    return true;
}

bool engine_translate_value(vgpu_queue *queue, uint64_t va, uint32_t size, uint32_t rights,
                            vgpu_window *out)
{
    if (va & (size - 1)) {
        engine_reject(queue, "address 0x%" PRIx64 " must be a multiple of %u", va, size);
        return false;
    }
    return engine_translate(queue, va, size, rights, out);
}

void engine_command(vgpu_queue *queue, vgpu_lane lane)
{
    if (queue->checker)
        vgpu_check_command(queue->checker, queue->packet, lane);
}

static void record(vgpu_queue *queue, const vgpu_window *part, bool write, vgpu_route route)
{
    if (queue->checker)
        vgpu_check_access(queue->checker, part, write, route);
}

bool engine_peek(vgpu_queue *queue, uint64_t va, void *out, uint64_t size)
{
    vgpu_window part;
    if (!engine_translate_value(queue, va, 8, VGPU_READ, &part))
        return false;
    for (uint64_t done = 0; done < size; done += part.size) {
        if (!engine_translate(queue, va + done, size - done, VGPU_READ, &part))
            return false;
        for (uint64_t i = 0; i < part.size; i += 8) {
            uint64_t qword = __atomic_load_n((uint64_t *)(part.host + i), __ATOMIC_RELAXED);
            memcpy((uint8_t *)out + done + i, &qword, 8);
        }
    }
    return true;
}

bool engine_read(vgpu_queue *queue, uint64_t va, void *out, uint64_t size, uint32_t rights,
                 vgpu_route route)
{
    vgpu_window part;
    for (uint64_t done = 0; done < size; done += part.size) {
        if (!engine_translate(queue, va + done, size - done, rights, &part))
            return false;
        memcpy((uint8_t *)out + done, part.host, part.size);
        record(queue, &part, false, route);
    }
    return true;
}

bool engine_write(vgpu_queue *queue, uint64_t va, const void *data, uint64_t size, vgpu_route route)
{
    vgpu_window part;
    for (uint64_t done = 0; done < size; done += part.size) {
        if (!engine_translate(queue, va + done, size - done, VGPU_WRITE, &part))
            return false;
        memcpy(part.host, (const uint8_t *)data + done, part.size);
        record(queue, &part, true, route);
    }
    return true;
}

bool engine_fill(vgpu_queue *queue, uint64_t va, uint32_t pattern, uint64_t size, vgpu_route route)
{
    uint32_t block[1024];
    for (size_t i = 0; i < KRM_MIN(KRM_COUNT(block), krm_div_up(size, 4)); i++)
        block[i] = pattern;
    vgpu_timeline_transfer(queue->packet_va, queue->position, true, size);
    for (uint64_t done = 0; done < size; done += sizeof block)
        if (!engine_write(queue, va + done, block, KRM_MIN(sizeof block, size - done), route))
            return false;
    vgpu_timeline_finish();
    return true;
}

bool engine_copy(vgpu_queue *queue, uint64_t to, vgpu_route to_route, uint64_t from,
                 vgpu_route from_route, uint64_t size)
{
    if (to != from && to < from + size && from < to + size)
        return engine_reject(queue,
                             "its source and destination overlap; copy through a third buffer");
    vgpu_window source, target;
    vgpu_timeline_transfer(queue->packet_va, queue->position, false, size);
    for (uint64_t done = 0; done < size; done += target.size) {
        if (!engine_translate(queue, from + done, size - done, VGPU_READ, &source) ||
            !engine_translate(queue, to + done, source.size, VGPU_WRITE, &target))
            return false;
        source.size = target.size;
        record(queue, &source, false, from_route);
        memmove(target.host, source.host, target.size);
        record(queue, &target, true, to_route);
    }
    vgpu_timeline_finish();
    return true;
}

vgpu_route engine_route(const vgpu_queue *queue)
{
    bool bypasses = queue->config.engine == VGPU_SDMA || queue->family->processor_bypasses_l2;
    return bypasses ? VGPU_ROUTE_MEMORY : VGPU_ROUTE_THROUGH_L2;
}

/* The whole buffer is read before any of it runs, which is the furthest that prefetch can go. */
uint32_t *engine_fetch(vgpu_queue *queue, uint64_t va, uint32_t dwords)
{
    uint32_t *copy = malloc(KRM_MAX(dwords, 1) * sizeof *copy);
    if (!copy) {
        engine_fail(queue, "out-of-memory", "the host has no memory for %u dwords", dwords);
        return NULL;
    }
    uint32_t rights = VGPU_READ | (queue->config.engine == VGPU_SDMA ? 0 : VGPU_EXECUTE);
    vgpu_route route =
        engine_route(queue) == VGPU_ROUTE_MEMORY ? VGPU_ROUTE_MEMORY : VGPU_ROUTE_FETCH;
    engine_command(queue, VGPU_LANE_FRONT);
    if (engine_read(queue, va, copy, dwords * sizeof *copy, rights, route))
        return copy;
    free(copy);
    return NULL;
}
