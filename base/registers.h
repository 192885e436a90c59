/* Compute registers, as SET_SH_REG offsets. Source: Linux gc_11_0_0_offset.h and _sh_mask.h. */
#pragma once

enum compute_register {
    COMPUTE_START_X = 0x204,      /* then Y and Z */
    COMPUTE_NUM_THREAD_X = 0x207, /* then Y and Z */
    COMPUTE_PIPELINESTAT_ENABLE = 0x20A,
    COMPUTE_PERFCOUNT_ENABLE = 0x20B,
    COMPUTE_PGM_LO = 0x20C,
    COMPUTE_PGM_HI = 0x20D,
    COMPUTE_DISPATCH_PKT_ADDR_LO = 0x20E, /* then HI */
    COMPUTE_DISPATCH_SCRATCH_BASE_LO = 0x210,
    COMPUTE_DISPATCH_SCRATCH_BASE_HI = 0x211,
    COMPUTE_PGM_RSRC1 = 0x212,
    COMPUTE_PGM_RSRC2 = 0x213,
    COMPUTE_RESOURCE_LIMITS = 0x215,
    COMPUTE_STATIC_THREAD_MGMT_SE0 = 0x216, /* then SE1 */
    COMPUTE_TMPRING_SIZE = 0x218,
    COMPUTE_STATIC_THREAD_MGMT_SE2 = 0x219, /* then SE3 */
    COMPUTE_RESTART_X = 0x21B,              /* then Y and Z */
    COMPUTE_THREAD_TRACE_ENABLE = 0x21E,
    COMPUTE_USER_ACCUM_0 = 0x224,                /* gfx10 on; then 1 to 3 */
    COMPUTE_STATIC_THREAD_MGMT_SE4_GFX9 = 0x225, /* gfx90a; then SE5 to SE7 */
    COMPUTE_PGM_RSRC3 = 0x228,
    COMPUTE_STATIC_THREAD_MGMT_SE4 = 0x22B, /* gfx11 on; then SE5 to SE7 */
    COMPUTE_PGM_RSRC3_GFX9 = 0x22D,
    COMPUTE_DISPATCH_INTERLEAVE = 0x22F, /* gfx11 on */
    COMPUTE_USER_DATA_0 = 0x240,
    COMPUTE_DISPATCH_TUNNEL = 0x27D, /* gfx10 on */
};
#define COMPUTE_USER_DATA_COUNT 16

#define INITIATOR_ENABLE (1u << 0)
#define INITIATOR_PARTIAL_GROUPS (1u << 1)
#define INITIATOR_START_AT_ZERO (1u << 2)
#define INITIATOR_THREAD_DIMENSIONS (1u << 5)
#define INITIATOR_ORDER_MODE (1u << 6)
#define INITIATOR_TUNNEL (1u << 13)
#define INITIATOR_WAVE32 (1u << 15)

#define RSRC1_VGPR_BLOCKS(rsrc1) ((rsrc1) & 0x3Fu)
#define RSRC1_SGPR_BLOCKS(rsrc1) ((rsrc1) >> 6 & 0xFu)
#define RSRC1_PRIV (1u << 20)
#define RSRC1_WGP_MODE (1u << 29)

#define RSRC2_SCRATCH_ENABLE (1u << 0)
#define RSRC2_USER_SGPRS(rsrc2) ((rsrc2) >> 1 & 0x1Fu)
#define RSRC2_TRAP_PRESENT (1u << 6)
#define RSRC2_LDS_SHIFT 15
#define RSRC2_LDS_MASK (0x1FFu << RSRC2_LDS_SHIFT)

#define TMPRING_WAVES_MASK 0xFFFu
#define TMPRING_WAVE_SIZE_SHIFT 12
