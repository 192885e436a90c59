/* The chips that the virtual GPU can be. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum vgpu_family {
    VGPU_CDNA2,
    VGPU_CDNA3,
    VGPU_CDNA4,
    VGPU_RDNA2,
    VGPU_RDNA3,
    VGPU_RDNA35,
    VGPU_RDNA4,
} vgpu_family;

/* A hardware block's version, packed as IP discovery reports it to user space. */
#define VGPU_IP(major, minor, revision) ((major) << 16 | (minor) << 8 | (revision))
/* A Linux release, in a form that compares. */
#define VGPU_LINUX(major, minor) ((major) * 100 + (minor))

typedef struct vgpu_chip {
    const char *name; /* as LLVM spells it */
    vgpu_family family;
    bool integrated;
    uint32_t dies;
    uint32_t shader_engines;       /* per die */
    uint32_t compute_units;        /* per die */
    uint32_t scratch_slots_per_cu; /* waves that may hold scratch at once */
    uint32_t lds_bytes;            /* the most for one workgroup */

    /* The card that stands for the chip, as the kernel driver describes it. */
    const char *product;
    uint16_t device_id;
    uint8_t pci_revision, chip_revision, external_revision;
    uint32_t drm_family; /* AMDGPU_FAMILY_* */
    uint32_t gfx_target_version;
    uint32_t gc_version, sdma_version, nbio_version;
    uint32_t mec_firmware, sdma_firmware;
    uint32_t oldest_linux; /* of the releases that the driver model knows */
    bool user_queues;      /* DRM's, given a kernel that has them */
    uint32_t arrays_per_engine;
    uint32_t cus_per_array; /* disabled ones included */
    uint32_t simds_per_cu, waves_per_simd, wave_size;
    uint32_t vgpr_bytes_per_cu;
    uint32_t sdma_engines, sdma_xgmi_engines;
    uint32_t engine_mhz, memory_mhz;
    uint32_t l1_kib, l2_kib, mall_mib; /* per CU, per die, and in all */
    uint32_t vram_type, vram_bits;     /* AMDGPU_VRAM_TYPE_*, and the bus width */
    uint32_t address_config;           /* GB_ADDR_CONFIG */
    uint64_t vram_bytes;               /* an APU's carve-out */
} vgpu_chip;

enum { VGPU_CHIP_COUNT = 8 };
extern const vgpu_chip vgpu_chips[VGPU_CHIP_COUNT];

/* NULL for a name that is not in the table. */
const vgpu_chip *vgpu_chip_find(const char *name);
