/* Packet encoders for the tests. They spell out their own numbers, from Linux's nvd.h, soc15d.h
 * and SDMA headers and from ROCr's hsa.h, so that a mistake in base/ cannot cancel out. */
#pragma once

#include "tests/vgpu/engines/rig.h"

#define PM4(queue, opcode, ...)                                                                 \
    EMIT(queue,                                                                                 \
         0xC0000000u | (sizeof((const uint32_t[]){__VA_ARGS__}) / 4 - 1) << 16 | (opcode) << 8, \
         __VA_ARGS__)

#define DMA_SYNC (1u << 31)

enum cache_action {
    INV_I = 1,
    INV_K = 2,
    INV_V = 4,
    INV_GL1 = 8,
    INV_L2 = 16,
    WB_L2 = 32,
    INV_FIRST_LEVELS = INV_K | INV_V | INV_GL1,
};

/* The registers that every dispatch needs, for one group of 64. */
void pm4_program(rig_queue *queue);
void pm4_launch(rig_queue *queue, uint64_t arguments);
void pm4_wait_idle(rig_queue *queue);
void pm4_acquire(rig_queue *queue, unsigned actions);
void pm4_barrier(rig_queue *queue);
void pm4_release(rig_queue *queue, bool write_back, uint64_t va, uint32_t value);
void pm4_wait(rig_queue *queue, uint64_t va, uint32_t at_least);
void pm4_write(rig_queue *queue, uint64_t va, uint32_t value, bool confirm);
void pm4_call(rig_queue *queue, const rig_queue *buffer, uint32_t flags);
/* A PM4 queue with its registers set. */
rig_queue *pm4_queue(rig_options options);

void sdma_copy(rig_queue *queue, uint64_t to, uint64_t from, uint32_t size);
void sdma_fill(rig_queue *queue, uint64_t to, uint32_t pattern, uint32_t size);
void sdma_fence(rig_queue *queue, uint64_t va, uint32_t value);
void sdma_poll(rig_queue *queue, uint64_t va, uint32_t equal_to);
void sdma_caches(rig_queue *queue, unsigned actions);

enum aql_header {
    BARRIER = 1 << 8,
    ACQUIRE_AGENT = 1 << 9,
    ACQUIRE_SYSTEM = 2 << 9,
    RELEASE_AGENT = 1 << 11,
    RELEASE_SYSTEM = 2 << 11,
    IN_ORDER = BARRIER | ACQUIRE_AGENT | RELEASE_AGENT,
};

uint64_t aql_signal(int64_t value);
#define SIGNAL_VALUE(signal) ((signal) + 8)
void aql_launch(rig_queue *queue, unsigned header, uint64_t arguments, uint64_t completion);
void aql_barrier(rig_queue *queue, unsigned header, uint64_t dependency, uint64_t completion);
void aql_pm4(rig_queue *queue, unsigned header, const rig_queue *buffer, uint64_t completion);

/* Appends a full release that signals the host. */
void signal_host(rig_queue *queue);
void await_signal(rig_queue *queue);
/* Both, with the doorbell between. */
void finish(rig_queue *queue);
