#include "vgpu/driver/machine.h"

#include <unistd.h>

#include "base/util.h"

uint64_t machine_system_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

bool machine_large_bar(const vgpu_machine *machine, uint32_t gpu)
{
    const uint64_t *bytes = machine->cards[gpu].heap_bytes;
    return bytes[VGPU_VISIBLE_VRAM] == bytes[VGPU_VRAM];
}

/* amdgpu_amdkfd_gpuvm_alloc_memory_of_gpu; apu_prefer_gtt is set in amdgpu_ttm_init. */
vgpu_heap machine_kfd_heap(const vgpu_machine *machine, uint32_t gpu)
{
    const uint64_t *bytes = machine->cards[gpu].heap_bytes;
    if (!machine_chip(machine, gpu)->integrated || machine->linux_release < LINUX_6_12)
        return VGPU_VRAM;
    if (machine->linux_release < LINUX_7_0 || bytes[VGPU_VRAM] < bytes[VGPU_GTT])
        return VGPU_GTT;
    return VGPU_VRAM;
}

bool machine_same_hive(const vgpu_machine *machine, uint32_t a, uint32_t b)
{
    return a != b && machine->cards[a].chip == machine->cards[b].chip &&
           machine_chip(machine, a)->sdma_xgmi_engines;
}

/* kfd_mem_attach, and amdgpu_device_is_peer_accessible with CONFIG_HSA_AMD_P2P. */
bool machine_reaches_vram(const vgpu_machine *machine, uint32_t gpu, uint32_t owner)
{
    return gpu == owner || machine_same_hive(machine, gpu, owner) ||
           machine_large_bar(machine, owner);
}

uint32_t machine_mec_firmware(const vgpu_machine *machine, uint32_t gpu)
{
    return is_planted(machine->plants, PLANT_OLD_FIRMWARE)
               ? 80
               : machine_chip(machine, gpu)->mec_firmware;
}

bool machine_has_driver(const vgpu_machine *machine)
{
    return !(machine->plants &
             (1u << PLANT_NO_DRIVER | 1u << PLANT_FAILED_PROBE | 1u << PLANT_VFIO));
}

/* kgd2kfd_device_init. An APU's atomics do not cross PCIe (amdgpu_device_init). */
bool machine_kfd_lists(const vgpu_machine *machine, uint32_t gpu)
{
    const vgpu_chip *chip = machine_chip(machine, gpu);
    return machine_has_driver(machine) && !(is_planted(machine->plants, PLANT_NO_ATOMICS) &&
                                            is_planted(machine->plants, PLANT_OLD_FIRMWARE) &&
                                            chip_gc_major(chip) >= 10 && !chip->integrated);
}

bool machine_user_queues(const vgpu_machine *machine, uint32_t gpu)
{
    return machine->user_queues && machine->linux_release >= LINUX_7_0 &&
           machine_chip(machine, gpu)->user_queues &&
           !is_planted(machine->plants, PLANT_OLD_FIRMWARE);
}

/* kfd_device_info_set_sdma_info */
uint32_t chip_kfd_sdma_queues(const vgpu_chip *chip)
{
    return SDMA_QUEUES_PER_ENGINE - (chip->sdma_version >= VGPU_IP(6, 0, 0) ? 2 : 0);
}

/* kfd_queue_ctx_save_restore_size */
wave_save_sizes machine_wave_save_sizes(const vgpu_machine *machine, uint32_t gpu)
{
    const vgpu_chip *chip = machine_chip(machine, gpu);
    enum { HEADER = 40, SGPRS_PER_CU = 0x4000, HARDWARE_REGISTERS_PER_CU = 0x1000 };
    bool gfx9 = chip_gc_major(chip) == 9;
    uint32_t cus = chip->compute_units;
    uint32_t waves = gfx9 ? KRM_MIN(40 * cus, 512 * chip->shader_engines * chip->dies) : 32 * cus;
    uint32_t stack = (uint32_t)krm_align_up(HEADER + waves * (gfx9 ? 8 : 12) + 8, GPU_PAGE);
    if (chip_gc_major(chip) == 10)
        stack = KRM_MIN(stack, 0x7000u);
    /* kfd_get_vgpr_size_per_cu at first overlooked gfx1151's larger register file. */
    uint32_t vgprs =
        machine->unpatched && chip->family == VGPU_RDNA35 ? 0x40000 : chip->vgpr_bytes_per_cu;
    uint32_t per_cu = vgprs + SGPRS_PER_CU + chip->lds_bytes + HARDWARE_REGISTERS_PER_CU;
    return (wave_save_sizes){
        .control_stack = stack,
        .total = stack + cus * per_cu,
        .debugger = (uint32_t)krm_align_up(32 * waves, 64),
    };
}
