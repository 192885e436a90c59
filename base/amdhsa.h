/* The structures of the AMDHSA ABI that a dispatch reads. Source: LLVM AMDGPUUsage.rst. */
#pragma once

#include <stdint.h>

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

#define AMDHSA_PACKET_DISPATCH 2u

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
