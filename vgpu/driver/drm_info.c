/* amdgpu_info_ioctl */
#include "base/util.h"
#include "vgpu/driver/drm.h"
#include "vgpu/driver/files.h"

enum { RESERVED_VRAM = 8 << 20 /* AMDGPU_VM_RESERVED_VRAM */, HW_IP_TYPES = 10 };

static int reply(const struct drm_amdgpu_info *args, const void *answer, size_t size)
{
    return copy_to_user(args->return_pointer, answer, KRM_MIN(size, args->return_size));
}

static int reply32(const struct drm_amdgpu_info *args, uint32_t answer)
{
    return reply(args, &answer, sizeof answer);
}

static int reply64(const struct drm_amdgpu_info *args, uint64_t answer)
{
    return reply(args, &answer, sizeof answer);
}

static bool is_graphics_core(uint32_t ip_type)
{
    return ip_type == AMDGPU_HW_IP_GFX || ip_type == AMDGPU_HW_IP_COMPUTE;
}

/* That of the kernel's code for a block, which several chips share: amdgpu_ip_block_version. */
static uint32_t code_minor_version(uint32_t version)
{
    switch (version) {
    case VGPU_IP(5, 2, 0):
        return 2;
    case VGPU_IP(4, 4, 2):
    case VGPU_IP(4, 4, 4):
    case VGPU_IP(9, 4, 3):
    case VGPU_IP(9, 5, 0):
        return 4;
    default:
        return 0;
    }
}

static int hardware_ip(uint32_t gpu, const struct drm_amdgpu_info *args)
{
    uint32_t type = args->query_hw_ip.type;
    if (args->query_hw_ip.ip_instance ||
        type >= (linux_at_least(LINUX_6_12) ? HW_IP_TYPES : HW_IP_TYPES - 1u))
        return -EINVAL;
    struct uapi_hw_ip_info ip = {0};
    bool sdma = type == AMDGPU_HW_IP_DMA;
    if (sdma || is_graphics_core(type)) {
        uint32_t version = sdma ? gpu_chip(gpu)->sdma_version : gpu_chip(gpu)->gc_version;
        ip = (struct uapi_hw_ip_info){
            .hw_ip_version_major = version >> 16,
            .hw_ip_version_minor = code_minor_version(version),
            .ib_start_alignment = sdma ? 256 : 32,
            .ib_size_alignment = sdma ? 4 : 32,
            .available_rings = (1u << drm_ring_count(gpu, type)) - 1,
            .ip_discovery_version = version,
        };
    }
    return reply(args, &ip, sizeof ip);
}

/* The kernel folds engines 4 to 7 into the right half of a 4 by 4 table. Disabled CUs are spread
 * as evenly as they can be. */
static void fill_cu_bitmap(const vgpu_chip *chip, __u32 bitmap[4][4])
{
    uint32_t arrays = chip->shader_engines * chip->arrays_per_engine;
    for (uint32_t i = 0; i < arrays; i++) {
        uint32_t engine = i / chip->arrays_per_engine, array = i % chip->arrays_per_engine;
        uint32_t cus = chip->compute_units / arrays + (i < chip->compute_units % arrays);
        bitmap[engine % 4][array + engine / 4 * chip->arrays_per_engine] = (1u << cus) - 1;
    }
}

static int device_info(uint32_t gpu, const struct drm_amdgpu_info *args)
{
    const vgpu_chip *chip = gpu_chip(gpu);
    uint32_t major = chip_gc_major(chip);
    uint32_t backends = major == 9 ? 0 : chip->shader_engines * 4;
    union uapi_device_info info = {.base_bytes = {0}};
    info.base = (struct drm_amdgpu_info_device){
        .device_id = chip->device_id,
        .chip_rev = chip->chip_revision,
        .external_rev = chip->external_revision,
        .pci_rev = chip->pci_revision,
        .family = chip->drm_family,
        .num_shader_engines = chip->shader_engines,
        .num_shader_arrays_per_engine = chip->arrays_per_engine,
        .gpu_counter_freq = 100000,
        .max_engine_clock = chip->engine_mhz * 1000ull,
        .max_memory_clock = chip->memory_mhz * 1000ull,
        .cu_active_number = chip->compute_units * chip->dies,
        .enabled_rb_pipes_mask = (1u << backends) - 1,
        .num_rb_pipes = backends,
        .num_hw_gfx_contexts = 8,
        .ids_flags = chip->integrated ? AMDGPU_IDS_FLAGS_FUSION : 0,
        .virtual_address_offset = vm_lowest_address(),
        .virtual_address_max = VM_HOLE_START,
        .virtual_address_alignment = GPU_PAGE,
        .pte_fragment_size = KRM_MIB(2),
        .gart_page_size = GPU_PAGE,
        .vram_type = chip->vram_type,
        .vram_bit_width = chip->vram_bits,
        .wave_front_size = chip->wave_size,
        .num_shader_visible_vgprs =
            chip->vgpr_bytes_per_cu / chip->simds_per_cu / chip->wave_size / 4,
        .num_cu_per_sh = chip->cus_per_array,
        .num_tcc_blocks = chip->l2_kib / 256,
        .gs_vgt_table_depth = 32,
        .gs_prim_buffer_depth = 1792,
        .max_gs_waves_per_vgt = 32,
        .high_va_offset = VM_HOLE_END,
        .high_va_max = VM_HOLE_END | vm_address_limit(),
    };
    fill_cu_bitmap(chip, info.base.cu_bitmap);
    if (!linux_at_least(LINUX_6_12))
        return reply(args, &info, UAPI_DEVICE_INFO_BASE_BYTES);

    info.min_engine_clock = 500000;
    info.min_memory_clock = 96000;
    info.mall_size = KRM_MIB(chip->mall_mib);
    if (major >= 11) {
        info.tcp_cache_size = chip->l1_kib;
        info.num_sqc_per_wgp = 1;
        info.sqc_data_cache_size = 16;
        info.sqc_inst_cache_size = 32;
        info.gl1c_cache_size = 256;
        info.gl2c_cache_size = chip->l2_kib;
    }
    if (machine_user_queues(driver_machine(), gpu))
        info.userq_ip_mask = 1u << AMDGPU_HW_IP_COMPUTE | 1u << AMDGPU_HW_IP_DMA;
    return reply(args, &info, sizeof info);
}

static struct drm_amdgpu_heap_info heap_info(uint32_t gpu, vgpu_heap heap)
{
    const uint64_t *total = driver_machine()->cards[gpu].heap_bytes;
    uint64_t vram = total[VGPU_VRAM] - KRM_MIN(total[VGPU_VRAM], (uint64_t)RESERVED_VRAM);
    uint64_t usable = heap == VGPU_GTT ? total[heap] : KRM_MIN(total[heap], vram);
    files_collect();
    return (struct drm_amdgpu_heap_info){total[heap], usable, driver.gpus[gpu].heap_used[heap],
                                         usable * 3 / 4};
}

static int firmware(uint32_t gpu, const struct drm_amdgpu_info *args)
{
    struct drm_amdgpu_info_firmware answer = {0};
    if (args->query_fw.ip_instance)
        return -EINVAL;
    if (args->query_fw.fw_type == AMDGPU_INFO_FW_GFX_MEC)
        answer.ver = machine_mec_firmware(driver_machine(), gpu);
    if (args->query_fw.fw_type == AMDGPU_INFO_FW_SDMA)
        answer.ver = gpu_chip(gpu)->sdma_firmware;
    return reply(args, &answer, sizeof answer);
}

static int read_registers(uint32_t gpu, const struct drm_amdgpu_info *args)
{
    enum { GB_ADDR_CONFIG = 0x263e };
    if (args->read_mmr_reg.count > 128)
        return -EINVAL;
    if (args->read_mmr_reg.count != 1 || args->read_mmr_reg.dword_offset != GB_ADDR_CONFIG)
        return -EFAULT; /* as for any register off the kernel's allowed list */
    return reply32(args, gpu_chip(gpu)->address_config);
}

/* The size and alignment of the buffer that a user queue's firmware needs. */
static int firmware_areas(uint32_t gpu, const struct drm_amdgpu_info *args)
{
    uint32_t type = args->query_hw_ip.type;
    if (!linux_at_least(LINUX_7_0) || !drm_ring_count(gpu, type))
        return -EINVAL;
    if (chip_gc_major(gpu_chip(gpu)) < 11)
        return -EOPNOTSUPP;
    uint32_t area[4] = {2048, 256};
    if (type == AMDGPU_HW_IP_DMA) {
        area[0] = 32;
        area[1] = 4;
    }
    return reply(args, area, sizeof area);
}

int drm_info(drm_file *client, struct drm_amdgpu_info *args)
{
    uint32_t gpu = client->vm->gpu;
    if (!args->return_size || !args->return_pointer)
        return -EINVAL;
    switch (args->query) {
    case AMDGPU_INFO_ACCEL_WORKING:
        return reply32(args, 1);
    case AMDGPU_INFO_HW_IP_INFO:
        return hardware_ip(gpu, args);
    case AMDGPU_INFO_HW_IP_COUNT:
        if (args->query_hw_ip.type == AMDGPU_HW_IP_DMA)
            return reply32(args, gpu_chip(gpu)->sdma_engines + gpu_chip(gpu)->sdma_xgmi_engines);
        return is_graphics_core(args->query_hw_ip.type) ? reply32(args, gpu_chip(gpu)->dies)
                                                        : -EINVAL;
    case AMDGPU_INFO_TIMESTAMP:
        return reply64(args, driver_gpu_clock());
    case AMDGPU_INFO_FW_VERSION:
        return firmware(gpu, args);
    case AMDGPU_INFO_NUM_BYTES_MOVED:
    case AMDGPU_INFO_NUM_EVICTIONS:
    case AMDGPU_INFO_NUM_VRAM_CPU_PAGE_FAULTS:
        return reply64(args, 0);
    case AMDGPU_INFO_VRAM_USAGE:
        return reply64(args, heap_info(gpu, VGPU_VRAM).heap_usage);
    case AMDGPU_INFO_VIS_VRAM_USAGE:
        return reply64(args, heap_info(gpu, VGPU_VISIBLE_VRAM).heap_usage);
    case AMDGPU_INFO_GTT_USAGE:
        return reply64(args, heap_info(gpu, VGPU_GTT).heap_usage);
    case AMDGPU_INFO_GDS_CONFIG:
        return reply(args, &(struct drm_amdgpu_info_gds){0}, sizeof(struct drm_amdgpu_info_gds));
    case AMDGPU_INFO_VRAM_GTT: {
        struct drm_amdgpu_info_vram_gtt sizes = {heap_info(gpu, VGPU_VRAM).usable_heap_size,
                                                 heap_info(gpu, VGPU_VISIBLE_VRAM).usable_heap_size,
                                                 heap_info(gpu, VGPU_GTT).usable_heap_size};
        return reply(args, &sizes, sizeof sizes);
    }
    case AMDGPU_INFO_MEMORY: {
        struct drm_amdgpu_memory_info heaps = {
            heap_info(gpu, VGPU_VRAM), heap_info(gpu, VGPU_VISIBLE_VRAM), heap_info(gpu, VGPU_GTT)};
        return reply(args, &heaps, sizeof heaps);
    }
    case AMDGPU_INFO_READ_MMR_REG:
        return read_registers(gpu, args);
    case AMDGPU_INFO_DEV_INFO:
        return device_info(gpu, args);
    case AMDGPU_INFO_SENSOR:
        return -ENOENT; /* as without power management */
    case AMDGPU_INFO_VRAM_LOST_COUNTER:
        return reply32(args, driver.gpus[gpu].vram_losses);
    case UAPI_INFO_MAX_IBS: {
        uint32_t limits[HW_IP_TYPES];
        for (uint32_t type = 0; type < HW_IP_TYPES; type++)
            limits[type] = drm_max_ibs(type);
        return linux_at_least(LINUX_6_12) ? reply(args, limits, sizeof limits) : -EINVAL;
    }
    case UAPI_INFO_GPUVM_FAULT: {
        struct uapi_gpuvm_fault fault = vm_last_fault(client->vm);
        return linux_at_least(LINUX_6_12) ? reply(args, &fault, sizeof fault) : -EINVAL;
    }
    case UAPI_INFO_UQ_FW_AREAS:
        return firmware_areas(gpu, args);
    default:
        return -EINVAL;
    }
}
