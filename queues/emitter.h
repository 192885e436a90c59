/* A launch's arguments and packets, for a ring or a recording. Under AQL the firmware turns a
 * kernel descriptor into registers, and under PM4 this file does (LLVM AMDGPUUsage.rst, "Initial
 * Kernel Execution State"). */
#pragma once

#include <string.h>

#include "base/registers.h"
#include "queues/hazards.h"
#include "queues/pm4_builder.h"
#include "queues/queue.h"

#define KRM_ARGUMENT_ALIGNMENT 64 /* a scalar cache line */
#define KRM_CACHE_LINE_BYTES 128  /* the longest */

typedef struct krm_emitter {
    const krm_gpu *gpu;
    const krm_chip *chip;
    uint32_t invalidate[8], invalidate_dwords; /* the packet */

    /* What packets take from their queue. */
    krm_scratch scratch;
    uint64_t queue_descriptor;
    uint32_t rsrc1_bits, rsrc2_bits, enabled_engines;

    /* What the registers hold. They persist between dispatches (Mesa radv_emit_compute_pipeline),
     * and over preemption, which saves them in the queue's descriptor (Linux v11_compute_mqd). */
    const krm_program *program;
    krm_dim3 block;
    uint32_t shared_bytes;
    uint32_t resources[2];
    /* Needs nothing more to be launched with that block and those bytes, under AQL too. */
    const krm_program *selected;

    uint64_t dispatch_count;
} krm_emitter;

void krm_emitter_init(krm_emitter *emitter, const krm_gpu *gpu);

static inline void krm_forget_registers(krm_emitter *emitter)
{
    emitter->program = emitter->selected = NULL;
    emitter->block.x = 0;
}

static inline bool krm_same_block(krm_dim3 a, krm_dim3 b)
{
    return (a.x | (uint64_t)a.y << 32) == (b.x | (uint64_t)b.y << 32) && a.z == b.z;
}

/* Where a launch's arguments lie, for the host and for the GPU. */
typedef struct krm_slot {
    char *bytes;
    uint64_t address;
} krm_slot;

/* Under PM4 too a kernel may read the AQL packet that it believes launched it. That follows its
 * arguments. */
static inline uint32_t krm_packet_offset(const krm_program *program)
{
    return (uint32_t)krm_align_up(program->argument_bytes, KRM_ARGUMENT_ALIGNMENT);
}

/* The GPU fills in an indirect one, which may have three dimensions. */
static inline krm_dim3 krm_grid_of(const krm_launch_desc *launch)
{
    return launch->indirect_grid ? (krm_dim3){2, 2, 2} : launch->grid;
}

static inline uint16_t krm_dimensions(krm_dim3 grid, krm_dim3 block)
{
    return (grid.z | block.z) > 1 ? 3 : (grid.y | block.y) > 1 ? 2 : 1;
}

/* Returns the dimensions, which share a dword with the header. */
KRM_INLINE uint16_t krm_set_grid(amdhsa_dispatch_packet *packet, const krm_launch_desc *launch,
                                 uint64_t arguments)
{
    const krm_dim3 grid = krm_grid_of(launch), block = launch->block;
    packet->grid[0] = grid.x * block.x;
    packet->grid[1] = grid.y * block.y;
    packet->grid[2] = grid.z * block.z;
    packet->kernarg = arguments;
    return krm_dimensions(grid, block);
}

/* Its header holds only its type. */
amdhsa_dispatch_packet krm_dispatch_packet(const krm_program *program,
                                           const krm_launch_desc *launch, uint64_t arguments);

/* The hidden arguments that LLVM gives any kernel that asks for the size of its block or grid. */
typedef struct krm_usual_hidden {
    krm_dim3 block_count;
    uint16_t group_size[3], remainder[3];
    uint64_t reserved[2], global_offset[3];
    uint16_t grid_dims;
} __attribute__((packed)) krm_usual_hidden;

/* It takes the launch in pieces, so that its caller's can stay in registers. */
void krm_write_other_arguments(const krm_emitter *emitter, krm_slot slot,
                               const krm_program *program, krm_dim3 grid, krm_dim3 block,
                               uint32_t shared_bytes);

/* The hidden arguments, and the packet. */
KRM_INLINE void krm_write_implied_arguments(const krm_emitter *emitter, krm_slot slot,
                                            const krm_program *program,
                                            const krm_launch_desc *launch)
{
    const krm_dim3 grid = krm_grid_of(launch), block = launch->block;
    if (program->layout.implied == KRM_USUAL_IMPLIED) {
        krm_usual_hidden *hidden = (void *)(slot.bytes + program->layout.usual_hidden);
        memset(hidden, 0, offsetof(krm_usual_hidden, grid_dims));
        hidden->block_count = grid;
        hidden->group_size[0] = (uint16_t)block.x;
        hidden->group_size[1] = (uint16_t)block.y;
        hidden->group_size[2] = (uint16_t)block.z;
        hidden->grid_dims = krm_dimensions(grid, block);
    } else if (program->layout.implied) {
        krm_write_other_arguments(emitter, slot, program, grid, block, launch->shared_bytes);
    }
}

/* Those, and the explicit ones. */
void krm_write_arguments(const krm_emitter *emitter, krm_slot slot, const krm_program *program,
                         const krm_launch_desc *launch);

static inline bool krm_l2_may_be_stale(const krm_gpu *gpu)
{
    return atomic_load_explicit(&gpu->foreign_buffers, memory_order_relaxed);
}

static inline bool krm_flushes_l2(const krm_gpu *gpu, uint32_t barrier)
{
    return barrier & KRM_FLUSH_L2 || (barrier & KRM_SHARED && krm_l2_may_be_stale(gpu));
}

/* The barrier that the command processor needs around its own reads and writes of memory. */
static inline uint32_t krm_processor_barrier(const krm_chip *chip)
{
    return chip->processor_bypasses_l2 ? KRM_FLUSH_L2 : 0;
}

uint32_t *krm_emit_barrier(const krm_emitter *emitter, uint32_t *p, uint32_t barrier);

/* The same, and quicker for those between two kernels. */
KRM_INLINE uint32_t *krm_emit_usual_barrier(const krm_emitter *emitter, uint32_t *p,
                                            uint32_t barrier)
{
    if (KRM_RARELY(barrier > (KRM_WAIT | KRM_INVALIDATE)))
        return krm_emit_barrier(emitter, p, barrier);
    if (barrier & KRM_WAIT)
        p = krm_pm4_wait_for_dispatches(p);
    if (!(barrier & KRM_INVALIDATE))
        return p;
    memcpy(p, emitter->invalidate, sizeof emitter->invalidate);
    return p + emitter->invalidate_dwords;
}

/* Each die has an L2 of its own, which agent scope writes back and invalidates. No scope covers the
 * instruction cache (ROCr GpuAgent::InvalidateCodeCaches). */
static inline uint16_t krm_usual_aql_barrier(const krm_gpu *gpu, uint32_t barrier)
{
    _Static_assert(KRM_WAIT << 8 == AMDHSA_HEADER_BARRIER &&
                       KRM_INVALIDATE << 8 == AMDHSA_SCOPE_AGENT << AMDHSA_HEADER_ACQUIRE_SHIFT,
                   "the usual bits");
    uint32_t bits = barrier;
    if (KRM_RARELY(barrier > (KRM_WAIT | KRM_INVALIDATE)))
        bits = (barrier & KRM_WAIT) |
               (krm_flushes_l2(gpu, barrier) ? AMDHSA_SCOPE_SYSTEM << 1 : barrier & KRM_INVALIDATE);
    return (uint16_t)(bits << 8 | AMDHSA_SCOPE_AGENT << AMDHSA_HEADER_RELEASE_SHIFT);
}

/* The same for any chip. */
uint16_t krm_aql_barrier(const krm_gpu *gpu, uint32_t barrier);

/* The registers that no launch changes. It forgets the others. */
uint32_t *krm_emit_preamble(krm_emitter *emitter, uint32_t *p);

/* Those of the registers for a kernel and its block that change. */
uint32_t *krm_emit_registers(krm_emitter *emitter, uint32_t *p, const krm_program *program,
                             krm_dim3 block, uint32_t shared_bytes);

uint32_t *krm_emit_user_sgprs(krm_emitter *emitter, uint32_t *p, const krm_program *program,
                              krm_slot slot);

/* The packets that depend on a launch's arguments and grid. Their length does not. */
KRM_INLINE uint32_t *krm_emit_dispatch(krm_emitter *emitter, uint32_t *p,
                                       const krm_program *program, const krm_launch_desc *launch,
                                       krm_slot slot)
{
    if (program->layout.takes_only_arguments)
        p = krm_pm4_u64(krm_pm4_set_registers(p, COMPUTE_USER_DATA_0, 2), slot.address);
    else
        p = krm_emit_user_sgprs(emitter, p, program, slot);
    uint32_t initiator = program->layout.initiator;
    if (KRM_RARELY(launch->indirect_grid))
        return krm_pm4_dispatch_indirect(p, (uintptr_t)launch->indirect_grid, initiator);
    return krm_pm4_dispatch(p, launch->grid.x, launch->grid.y, launch->grid.z, initiator);
}

/* Copies an indirect grid into the hidden arguments that hold it, if there are any. */
uint32_t *krm_emit_block_counts(uint32_t *p, const krm_program *program,
                                const krm_launch_desc *launch, krm_slot slot);

/* Whether the kernel has a hidden argument that holds the value at this offset. */
bool krm_takes_hidden(const krm_program *program, size_t source);

/* All of a launch that comes before krm_emit_dispatch, whether or not it is indirect. */
uint32_t *krm_emit_setup(krm_emitter *emitter, uint32_t *p, const krm_program *program,
                         const krm_launch_desc *launch, krm_slot slot, uint32_t barrier);

/* The buffer descriptor that kernels without architected scratch take in four SGPRs. */
void krm_scratch_descriptor(const krm_emitter *emitter, uint32_t out[4]);
