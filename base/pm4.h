/* PM4 packet definitions for compute queues. Source: Linux amdgpu/nvd.h and soc15d.h. */
#pragma once

#define PM4_HEADER(opcode, payload_dwords) \
    (3u << 30 | ((payload_dwords) - 1u) << 16 | (unsigned)(opcode) << 8)
#define PM4_HEADER_COMPUTE (1u << 1)
#define PM4_NOP_DWORD 0xFFFF1000u /* a NOP with no payload */

enum pm4_opcode {
    PM4_NOP = 0x10,
    PM4_DISPATCH_DIRECT = 0x15,
    PM4_DISPATCH_INDIRECT = 0x16,
    PM4_ATOMIC_MEM = 0x1E,
    PM4_COND_EXEC = 0x22,
    PM4_PRED_EXEC = 0x23,
    PM4_WRITE_DATA = 0x37,
    PM4_WAIT_REG_MEM = 0x3C,
    PM4_INDIRECT_BUFFER = 0x3F,
    PM4_COPY_DATA = 0x40,
    PM4_EVENT_WRITE = 0x46,
    PM4_RELEASE_MEM = 0x49,
    PM4_DMA_DATA = 0x50,
    PM4_ACQUIRE_MEM = 0x58,
    PM4_SET_SH_REG = 0x76,
    PM4_WAIT_REG_MEM64 = 0x93,
    /* Mesa pm4_it_opcodes_gfx11.h */
    PM4_HDP_FLUSH = 0x95,
    PM4_SET_SH_REG_INDEX = 0x9B,
    PM4_PROTECTED_FENCE_SIGNAL = 0xD0,
    PM4_FENCE_WAIT_MULTI = 0xD1,
};

/* The event dword of EVENT_WRITE and RELEASE_MEM. */
#define PM4_EVENT(type, index) ((type) | (index) << 8)
#define PM4_EVENT_CACHE_FLUSH_TS 0x04u
#define PM4_EVENT_CS_PARTIAL_FLUSH 0x07u
#define PM4_EVENT_CACHE_FLUSH_AND_INV_TS 0x14u
#define PM4_EVENT_BOTTOM_OF_PIPE_TS 0x28u
#define PM4_EVENT_CS_DONE 0x2Fu
#define PM4_EVENT_INDEX_PARTIAL_FLUSH 4u
#define PM4_EVENT_INDEX_END_OF_PIPE 5u
#define PM4_EVENT_INDEX_SHADER_DONE 6u

/* RELEASE_MEM's cache actions from gfx10 on, in its event dword. */
#define PM4_RELEASE_GLM_WB (1u << 12)
#define PM4_RELEASE_GLM_INV (1u << 13)
#define PM4_RELEASE_GLV_INV (1u << 14)
#define PM4_RELEASE_GL1_INV (1u << 15)
#define PM4_RELEASE_GL2_INV (1u << 20)
#define PM4_RELEASE_GL2_WB (1u << 21)
#define PM4_RELEASE_SEQ_FORWARD (1u << 22)
#define PM4_RELEASE_GLK_WB (1u << 24) /* gfx11 on */
#define PM4_RELEASE_POLICY_BYPASS (3u << 25)
#define PM4_RELEASE_GLK_INV (1u << 30) /* gfx11 on */

/* RELEASE_MEM's select dword. */
#define PM4_RELEASE_DATA_64 (2u << 29)
#define PM4_RELEASE_DATA_CLOCK (3u << 29)
#define PM4_RELEASE_INTERRUPT_AFTER_WRITE (2u << 24)
#define PM4_RELEASE_CONFIRM_WRITE (3u << 24)

/* ACQUIRE_MEM's GCR_CNTL dword from gfx10 on. */
#define PM4_GCR_GLI_INV (1u << 0) /* instruction cache */
#define PM4_GCR_GLM_WB (1u << 4)  /* metadata cache */
#define PM4_GCR_GLM_INV (1u << 5)
#define PM4_GCR_GLK_WB (1u << 6) /* scalar cache */
#define PM4_GCR_GLK_INV (1u << 7)
#define PM4_GCR_GLV_INV (1u << 8) /* vector cache */
#define PM4_GCR_GL1_INV (1u << 9)
#define PM4_GCR_GL2_INV (1u << 14)
#define PM4_GCR_GL2_WB (1u << 15)

/* WAIT_REG_MEM's first dword. */
#define PM4_WAIT_EQUAL 3u
#define PM4_WAIT_NOT_EQUAL 4u
#define PM4_WAIT_AT_LEAST 5u
#define PM4_WAIT_ON_MEMORY (1u << 4)

/* INDIRECT_BUFFER's control dword, above the size in dwords. */
#define PM4_IB_MAX_DWORDS 0xFFFFFu
#define PM4_IB_CHAIN (1u << 20)
#define PM4_IB_VALID (1u << 23)
#define PM4_IB_INHERIT_VMID (1u << 30)

/* DMA_DATA's control dword, and its command dword above the byte count. */
#define PM4_DMA_TO_NOWHERE (2u << 20)
#define PM4_DMA_TO_L2 (3u << 20)
#define PM4_DMA_FROM_DATA (2u << 29)
#define PM4_DMA_FROM_L2 (3u << 29)
#define PM4_DMA_SYNC (1u << 31) /* implied on compute queues */
#define PM4_DMA_BYTES_MASK 0x3FFFFFFu
#define PM4_DMA_RAW_WAIT (1u << 30)
#define PM4_DMA_NO_CONFIRM (1u << 31)

/* The control dword of WRITE_DATA and COPY_DATA. */
#define PM4_DATA_FROM_MEMORY 1u
#define PM4_DATA_FROM_CLOCK 9u
#define PM4_DATA_WIDE (1u << 16)
#define PM4_DATA_TO_L2 (2u << 8)
#define PM4_DATA_TO_MEMORY (5u << 8)
#define PM4_DATA_CONFIRM (1u << 20)

/* Cache actions on gfx9: ACQUIRE_MEM's CP_COHER_CNTL, then RELEASE_MEM's event dword. */
#define PM4_COHER_TC_NC (1u << 3)
#define PM4_COHER_TC_WB (1u << 18)
#define PM4_COHER_TCL1 (1u << 22)
#define PM4_COHER_TC (1u << 23)
#define PM4_COHER_KCACHE (1u << 27)
#define PM4_COHER_ICACHE (1u << 29)
#define PM4_COHER_KCACHE_WB (1u << 30)
#define PM4_EOP_TC_WB (1u << 15)
#define PM4_EOP_TCL1 (1u << 16)
#define PM4_EOP_TC (1u << 17)
#define PM4_EOP_TC_NC (1u << 19)
#define PM4_EOP_TC_MD (1u << 21)
