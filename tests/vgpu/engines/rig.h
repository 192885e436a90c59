/* A bench for the engines and the checker: page tables, queues, and stand-ins for the report and
 * the shader cores. The stand-in kernel makes whatever accesses its arguments list. */
#pragma once

#include "tests/test.h"
#include "vgpu/engines/queue.h"
#include "vgpu/report.h"
#include "vgpu/shader/shader.h"

#define ALL_RIGHTS (VGPU_READ | VGPU_WRITE | VGPU_EXECUTE)
#define FOR_EACH_CHIP(chip) \
    for (const vgpu_chip *(chip) = vgpu_chips; (chip) < vgpu_chips + VGPU_CHIP_COUNT; (chip)++)

typedef enum memory_kind { VRAM, VISIBLE_VRAM, CACHED_SYSTEM, UNCACHED_SYSTEM } memory_kind;

typedef struct rig_queue {
    vgpu_queue *queue;
    vgpu_queue_config config;
    uint64_t state;   /* the page that holds its pointers, laid out as amd_queue_t */
    uint64_t written; /* in dwords */
    uint64_t fence, fence_value;
    _Atomic uint32_t read_pointer_at_interrupt;
    _Atomic uint64_t doorbell, interrupts, interrupt_id, kernel_fence, fault_va, hangs;
} rig_queue;

typedef struct rig_options {
    vgpu_queue_owner owner;
    uint32_t gpu, die;
    uint64_t ring_bytes;
    bool null, unchecked;
} rig_options;

typedef struct kernel_access {
    uint64_t va;
    uint32_t size;
    uint16_t kind, scope;
} kernel_access;

typedef struct kernel_arguments {
    kernel_access accesses[8]; /* up to the first of size 0 */
} kernel_arguments;

#define READS(va, size) {va, size, VGPU_ACCESS_VECTOR_READ, VGPU_SCOPE_CU}
#define READS_SCALAR(va, size) {va, size, VGPU_ACCESS_SCALAR_READ, VGPU_SCOPE_CU}
#define WRITES(va, size) {va, size, VGPU_ACCESS_WRITE, VGPU_SCOPE_CU}
#define UPDATES(va, size) {va, size, VGPU_ACCESS_ATOMIC, VGPU_SCOPE_DEVICE}
/* The address of a fresh argument slot that lists these accesses. */
#define KERNEL(...) rig_arguments(&(kernel_arguments){{__VA_ARGS__}})
#define KERNEL_FILL 0x5A /* what a kernel's writes store in each byte */

typedef struct rig_finding {
    char kind[64], message[1024], kernel[256], instruction[160], other[1024];
    uint64_t address;
} rig_finding;

extern struct rig {
    const vgpu_chip *chip;
    unsigned gfx;
    uint64_t code; /* a descriptor, and 256 bytes on, the kernel's entry */
    _Atomic int64_t counters[VGPU_COUNTER_COUNT];
    _Atomic unsigned finding_count, shader_runs;
    rig_finding findings[64];
    vgpu_dispatch last_dispatch;
} rig;

void rig_open(const vgpu_chip *chip);
/* Destroys the queues and unmaps everything. The findings and counters stay. */
void rig_close(void);
int rig_teardown(void **state);

uint64_t rig_map(memory_kind kind, uint64_t size);
uint64_t rig_map_with(memory_kind kind, uint64_t size, uint32_t rights);
uint64_t rig_alias(uint64_t va);
void rig_unmap(uint64_t va);
/* Unmaps, and maps new memory at the same address. */
void rig_replace(uint64_t va);
void *rig_host(uint64_t va);
uint32_t rig_u32(uint64_t va);
uint64_t rig_u64(uint64_t va);
uint64_t rig_arguments(const kernel_arguments *arguments);

rig_queue *rig_queue_with(vgpu_engine engine, rig_options options);
rig_queue *rig_queue_of(vgpu_engine engine);
/* A queue that is only memory to write packets in, for an indirect buffer. */
rig_queue *rig_buffer(void);
void rig_emit(rig_queue *queue, const uint32_t *dwords, size_t count);
#define EMIT(queue, ...) \
    rig_emit(queue, (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / 4)
#define HALVES(value) (uint32_t)(value), (uint32_t)((uint64_t)(value) >> 32)
void rig_ring(rig_queue *queue);

/* Sleeps until the condition holds, and fails the test if it never does. */
#define AWAIT(condition)                            \
    for (unsigned tries = 0; !(condition); tries++) \
    rig_pause(tries, #condition)
void rig_pause(unsigned tries, const char *condition);

bool rig_found(const char *kind);
void assert_no_findings(void);
/* Fails unless `kind` was found, and returns the first such finding. */
const rig_finding *assert_found(const char *kind);
/* Rings, and expects the queue to stop with a message that holds `text`. */
void assert_stops(rig_queue *queue, const char *kind, const char *text);
