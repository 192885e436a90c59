/* Everything that differs between the chips that the runtime drives. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KRM_GC_VERSION(major, minor, revision) ((major) << 16 | (minor) << 8 | (revision))

typedef struct krm_chip {
    const char *name;
    uint32_t gc_version;                  /* of the graphics core, as the kernel reports it */
    uint8_t elf_machine, generic_machine; /* the low byte of a code object's e_flags; 0 for none */
    bool sramecc;                         /* always on, so code must not be built without it */

    uint32_t simds_per_cu, waves_per_simd, vgpr_bytes_per_cu;
    uint32_t sgprs_per_simd; /* 0 where each wave has its own */
    bool has_wave32;
    uint32_t lds_bytes;                              /* of a CU, and the most for one block */
    uint32_t lds_granule;                            /* of RSRC2's field */
    uint32_t rsrc3_register, high_cu_masks_register; /* the second for shader engines from 4 up */
    bool preloads_arguments;
    bool short_block_ids; /* Y and Z have 16 bits each: the RDNA4 ISA manual, on TTMP7 */

    uint32_t scratch_granule, max_scratch_granules; /* of one wave's scratch */
    bool scratch_waves_per_engine;                  /* TMPRING_SIZE counts them so, or by die */
    bool architected_scratch;                       /* its base is a register, not user SGPRs */
    uint32_t scratch_word1, scratch_word3;          /* constant bits of its buffer descriptor */

    bool has_gcr;            /* ACQUIRE_MEM takes cache actions in the gfx10 form */
    uint32_t acquire_data;   /* those between kernels */
    uint32_t acquire_system; /* the same, with L2 written back and invalidated */
    uint32_t acquire_code;   /* what new code adds */
    uint32_t release_host;   /* RELEASE_MEM's event and cache actions before anyone else reads */
    bool processor_bypasses_l2;
    bool avoids_processor_dma; /* SDMA takes every transfer */
    bool overrides_mtype;      /* the kernel picks a GEM mapping's memory type itself */
    uint32_t max_dma_bytes, max_sdma_bytes; /* in one packet */
    uint32_t sdma_fence_bits;

    bool kfd_needs_priv; /* KFD runs this chip with traps off, and waves must be privileged */
    uint32_t saved_waves_per_cu, saved_stack_per_wave, max_saved_stack;
    bool wide_waits; /* WAIT_REG_MEM64 even where 32 bits would do */

    /* No chip is known to need these. They are for base/workarounds.def, until one is. */
    bool kfd_needs_trap_bit, stale_l2, needs_system_scope, loses_registers, flushes_early;
    bool avoids_batches, avoids_sdma, sdma_needs_flush, avoids_interrupts;
} krm_chip;

/* NULL for a chip that Kermes does not drive. */
const krm_chip *krm_chip_find(uint32_t gc_version);

/* The LLVM name of such a chip, where it is known; otherwise NULL. */
const char *krm_other_chip_name(uint32_t gc_version);

/* Applies the names in a list that commas or spaces separate. Returns the first that it does not
 * know, or NULL. */
const char *krm_chip_work_around(krm_chip *chip, const char *list);

/* For messages. */
#define KRM_CHIP_NAMES "gfx103x, gfx110x, gfx115x, gfx120x, gfx90a, gfx942 and gfx950"
