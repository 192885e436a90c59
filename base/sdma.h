/* SDMA packet definitions. Source: Linux amdgpu/sdma_v6_0_0_pkt_open.h. */
#pragma once

#define SDMA_HEADER(opcode, sub_opcode) ((unsigned)(opcode) | (unsigned)(sub_opcode) << 8)

enum sdma_opcode {
    SDMA_NOP = 0, /* also waits for earlier copies */
    SDMA_COPY = 1,
    SDMA_WRITE = 2,
    SDMA_INDIRECT = 4,
    SDMA_FENCE = 5,
    SDMA_TRAP = 6,
    SDMA_POLL = 8,
    SDMA_ATOMIC = 10,
    SDMA_FILL = 11,
    SDMA_TIMESTAMP = 13,
    SDMA_GCR = 17,
};

#define SDMA_COPY_LINEAR 0u
#define SDMA_COPY_SUB_WINDOW 4u
#define SDMA_FENCE_PROTECTED 3u /* IGT amd_sdma.h */
#define SDMA_TIMESTAMP_LOCAL 1u
#define SDMA_TIMESTAMP_GLOBAL 2u
#define SDMA_GCR_USER 1u /* ROCr sdma_registers.h */

/* Header fields. */
#define SDMA_COPY_BROADCAST (1u << 27) /* a second destination follows the first */
#define SDMA_FENCE_UNCACHED (3u << 16) /* gfx10 on */
#define SDMA_POLL_FUNCTION(function) ((unsigned)(function) << 28) /* as PM4_WAIT_* */
#define SDMA_POLL_MEMORY (1u << 31)
#define SDMA_FILL_DWORDS (2u << 30)

#define SDMA_POLL_FOREVER (0xFFFu << 16) /* the retry count, in the last dword */
