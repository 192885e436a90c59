/* Facts about a machine's GPUs that its sysfs files and its ioctls must agree on. */
#pragma once

#include "vgpu/chip.h"
#include "vgpu/run.h"

enum {
    LINUX_6_1 = VGPU_LINUX(6, 1),
    LINUX_6_12 = VGPU_LINUX(6, 12),
    LINUX_7_0 = VGPU_LINUX(7, 0),
};

enum { DRM_CHAR_MAJOR = 226, KFD_CHAR_MAJOR = 511, FIRST_RENDER_MINOR = 128 };
enum { GPU_PAGE = 4096, SDMA_QUEUES_PER_ENGINE = 8 };

/* The GPUs sit in a PCI domain of their own, GPU n on bus n + 1, clear of any real device. */
#define MACHINE_PCI_DOMAIN 0xfe
#define MACHINE_PCI_ROOT "/sys/devices/pci00fe:00"
#define MACHINE_DEBUGFS "/sys/kernel/debug/dri"

#define LDS_APERTURE (1ull << 48)
#define PRIVATE_APERTURE (2ull << 48)

/* The sizes that a KFD compute queue's wave save area must have, for each die. */
typedef struct wave_save_sizes {
    uint32_t control_stack, total, debugger;
} wave_save_sizes;

static inline const vgpu_chip *machine_chip(const vgpu_machine *machine, uint32_t gpu)
{
    return &vgpu_chips[machine->cards[gpu].chip];
}

static inline uint32_t machine_kfd_id(uint32_t gpu)
{
    return 40000 + 1111 * gpu;
}

static inline uint32_t chip_gc_major(const vgpu_chip *chip)
{
    return chip->gc_version >> 16;
}

/* The host's own, since user pages are real. */
uint64_t machine_system_bytes(void);
bool machine_large_bar(const vgpu_machine *machine, uint32_t gpu);
/* The heap from which KFD serves requests for VRAM. */
vgpu_heap machine_kfd_heap(const vgpu_machine *machine, uint32_t gpu);
bool machine_same_hive(const vgpu_machine *machine, uint32_t a, uint32_t b);
bool machine_reaches_vram(const vgpu_machine *machine, uint32_t gpu, uint32_t owner);
uint32_t machine_mec_firmware(const vgpu_machine *machine, uint32_t gpu);
/* Whether amdgpu has taken the GPUs, and whether KFD then has too. */
bool machine_has_driver(const vgpu_machine *machine);
bool machine_kfd_lists(const vgpu_machine *machine, uint32_t gpu);
bool machine_user_queues(const vgpu_machine *machine, uint32_t gpu);
/* Those that KFD may hand out on one engine. */
uint32_t chip_kfd_sdma_queues(const vgpu_chip *chip);
wave_save_sizes machine_wave_save_sizes(const vgpu_machine *machine, uint32_t gpu);
