/* The structures of the AMDHSA ABI that a dispatch reads. Source: LLVM AMDGPUUsage.rst. */
#pragma once

#include <stdint.h>

#define AMDHSA_NOTE_OWNER "AMDGPU"
#define AMDHSA_NOTE_METADATA 32

typedef struct amdhsa_descriptor {
    uint32_t lds_bytes;
    uint32_t private_bytes;
    uint32_t kernarg_bytes;
    uint32_t reserved0;
    int64_t entry_offset; /* from the descriptor */
    uint32_t reserved1[5];
    uint32_t rsrc3;
    uint32_t rsrc1;
    uint32_t rsrc2;
    uint16_t properties;
    uint16_t preload; /* length in bits 6:0 and offset in 15:7, in dwords */
    uint32_t reserved2;
} amdhsa_descriptor;
_Static_assert(sizeof(amdhsa_descriptor) == 64, "kernel descriptor");

/* The first seven each ask for user SGPRs, which are packed in this order. */
enum amdhsa_property {
    AMDHSA_SCRATCH_DESCRIPTOR = 1 << 0, /* four registers */
    AMDHSA_DISPATCH_POINTER = 1 << 1,
    AMDHSA_QUEUE_POINTER = 1 << 2,
    AMDHSA_KERNARG_POINTER = 1 << 3,
    AMDHSA_DISPATCH_ID = 1 << 4,
    AMDHSA_FLAT_SCRATCH_BASE = 1 << 5,
    AMDHSA_PRIVATE_SIZE = 1 << 6, /* one register */
    AMDHSA_WAVE32 = 1 << 10,
    AMDHSA_DYNAMIC_STACK = 1 << 11,
};

/* Source: ROCr hsa.h, hsa_kernel_dispatch_packet_t. */
typedef struct amdhsa_dispatch_packet {
    uint16_t header;
    uint16_t dimensions;
    uint16_t block[3];
    uint16_t reserved0;
    uint32_t grid[3]; /* in work-items */
    uint32_t private_bytes;
    uint32_t lds_bytes;
    uint64_t descriptor;
    uint64_t kernarg;
    uint64_t reserved1;
    uint64_t completion_signal;
} amdhsa_dispatch_packet;
_Static_assert(sizeof(amdhsa_dispatch_packet) == 64, "AQL packet");

/* A packet's header: its type in bits 7:0, then these. */
#define AMDHSA_PACKET_VENDOR 0u
#define AMDHSA_PACKET_INVALID 1u
#define AMDHSA_PACKET_DISPATCH 2u
#define AMDHSA_PACKET_BARRIER_AND 3u
#define AMDHSA_PACKET_BARRIER_OR 5u
#define AMDHSA_HEADER_BARRIER (1u << 8)
#define AMDHSA_HEADER_ACQUIRE_SHIFT 9
#define AMDHSA_HEADER_RELEASE_SHIFT 11
#define AMDHSA_HEADER_SYSTEM_FENCES                                           \
    (AMDHSA_SCOPE_SYSTEM << AMDHSA_HEADER_ACQUIRE_SHIFT | AMDHSA_SCOPE_SYSTEM \
                                                              << AMDHSA_HEADER_RELEASE_SHIFT)
enum amdhsa_scope { AMDHSA_SCOPE_NONE, AMDHSA_SCOPE_AGENT, AMDHSA_SCOPE_SYSTEM };

/* Source: ROCr hsa.h, hsa_barrier_and_packet_t. */
typedef struct amdhsa_barrier_packet {
    uint16_t header;
    uint16_t reserved0[3];
    uint64_t signals[5];
    uint64_t reserved1;
    uint64_t completion_signal;
} amdhsa_barrier_packet;

/* A vendor packet's format follows its header. */
#define AMDHSA_VENDOR_PM4 1u
#define AMDHSA_VENDOR_BARRIER_VALUE 2u

/* Source: ROCr amd_aql_queue.cpp, ExecutePM4. */
typedef struct amdhsa_pm4_packet {
    uint16_t header;
    uint16_t format;
    uint32_t jump[4];          /* an INDIRECT_BUFFER packet */
    uint32_t remaining_dwords; /* 10 */
    uint32_t reserved[8];
    uint64_t completion_signal;
} amdhsa_pm4_packet;

/* Source: ROCr hsa_ext_amd.h, hsa_amd_barrier_value_packet_t. */
typedef struct amdhsa_barrier_value_packet {
    uint16_t header;
    uint16_t format;
    uint32_t reserved0;
    uint64_t signal;
    uint64_t value, mask;
    uint32_t condition; /* equal, not equal, less, at least */
    uint32_t reserved1[5];
    uint64_t completion_signal;
} amdhsa_barrier_value_packet;

/* What a signal handle points at. Source: ROCr amd_hsa_signal.h, amd_signal_t. */
typedef struct amdhsa_signal {
    int64_t kind;
    int64_t value;
    uint64_t mailbox;
    uint32_t event_id;
    uint32_t reserved0;
    uint64_t start_time, end_time;
    uint64_t reserved1[2];
} amdhsa_signal;
_Static_assert(sizeof(amdhsa_signal) == 64, "amd_signal_t");

#define AMDHSA_QUEUE_64_BIT_POINTERS (1u << 1)
#define AMDHSA_QUEUE_PROFILING (1u << 3)
#define AMDHSA_QUEUE_USE_SCRATCH_ONCE (1u << 4)

/* Source: ROCr amd_hsa_queue.h, amd_queue_t. */
typedef struct amdhsa_queue {
    uint32_t type;
    uint32_t features;
    uint64_t ring;
    uint64_t doorbell_signal;
    uint32_t ring_packets;
    uint32_t reserved0;
    uint64_t id;
    uint32_t reserved1[4];
    uint64_t write_index;
    uint32_t lds_aperture_hi;
    uint32_t private_aperture_hi;
    uint32_t max_cu_id;
    uint32_t max_wave_id;
    uint64_t legacy_doorbell_index;
    uint32_t legacy_doorbell_lock;
    uint32_t reserved2[9];
    uint64_t read_index;
    uint32_t read_index_offset;
    uint32_t tmpring_size;
    uint32_t scratch_descriptor[4];
    uint64_t scratch_base;
    uint64_t scratch_bytes;
    uint32_t scratch_wave64_lane_bytes;
    uint32_t properties;
    uint64_t scratch_last_used_index;
    uint64_t inactive_signal;
    uint32_t reserved3[14];
} amdhsa_queue;
_Static_assert(sizeof(amdhsa_queue) == 256, "amd_queue_t");
