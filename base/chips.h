/* Everything that differs between the chips that the runtime drives. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KRM_GC_VERSION(major, minor, revision) ((major) << 16 | (minor) << 8 | (revision))

typedef struct krm_chip {
    const char *name;
    uint32_t gc_version;                  /* of the graphics core, as the kernel reports it */
    uint8_t elf_machine, generic_machine; /* the low byte of a code object's e_flags */

    uint32_t lds_bytes, lds_granule;
    uint32_t rsrc3_register;
    uint32_t scratch_granule, max_scratch_granules; /* of one wave's scratch */
    uint32_t scratch_waves_per_cu;
    uint32_t max_dma_bytes; /* in one DMA_DATA packet */

    uint32_t acquire_data; /* ACQUIRE_MEM's cache actions between kernels */
    uint32_t acquire_code; /* and what new code adds */
    uint32_t release_host; /* RELEASE_MEM's event and cache actions before the host reads */

    bool kfd_needs_priv; /* KFD runs this chip with traps off, and waves must be privileged */
    uint32_t wave_save_bytes_per_cu;
} krm_chip;

/* NULL for a chip that Kermes does not drive. */
const krm_chip *krm_chip_find(uint32_t gc_version);

/* Their names, for messages. */
#define KRM_CHIP_NAMES "gfx1100"
