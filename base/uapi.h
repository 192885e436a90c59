/* The system's amdgpu and KFD headers, and what is newer than Debian 12's copies of them.
 * The additions have names of their own, so that they never clash with a newer system's.
 * Source: Linux 7.0 amdgpu_drm.h and kfd_ioctl.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include <amdgpu_drm.h>
#include <linux/kfd_ioctl.h>

/* KFD 1.13 */
struct uapi_kfd_runtime_enable {
    uint64_t r_debug;
    uint32_t mode_mask;
    uint32_t capabilities_mask;
};
#define UAPI_KFD_RUNTIME_ENABLE AMDKFD_IOWR(0x25, struct uapi_kfd_runtime_enable)
#define UAPI_KFD_RUNTIME_MODE_ENABLE 1u

/* drm_amdgpu_info_device as of DRM 3.64. */
#define UAPI_DEVICE_INFO_BASE_BYTES \
    (offsetof(struct drm_amdgpu_info_device, tcc_disabled_mask) + sizeof(uint64_t))
union uapi_device_info {
    struct drm_amdgpu_info_device base;
    struct {
        uint8_t base_bytes[UAPI_DEVICE_INFO_BASE_BYTES];
        uint64_t min_engine_clock, min_memory_clock;
        uint32_t tcp_cache_size, num_sqc_per_wgp, sqc_data_cache_size, sqc_inst_cache_size;
        uint32_t gl1c_cache_size, gl2c_cache_size;
        uint64_t mall_size;
        uint32_t enabled_rb_pipes_mask_hi;
        uint32_t shadow_size, shadow_alignment, csa_size, csa_alignment;
        uint32_t userq_ip_mask;
    };
};

#define UAPI_GEM_DOMAIN_DOORBELL 0x40u

/* DRM user queues, Linux 6.16. */
union uapi_userq {
    struct {
        uint32_t op, queue_id, ip_type, doorbell_handle, doorbell_offset, flags;
        uint64_t queue_va, queue_size, rptr_va, wptr_va, mqd, mqd_size;
    } in;
    struct {
        uint32_t queue_id;
    } out;
};
#define UAPI_USERQ DRM_IOWR(DRM_COMMAND_BASE + 0x16, union uapi_userq)
#define UAPI_USERQ_CREATE 1u
#define UAPI_USERQ_FREE 2u
#define UAPI_USERQ_PRIORITY_NORMAL_LOW 0u
#define UAPI_USERQ_PRIORITY_LOW 1u
#define UAPI_USERQ_PRIORITY_NORMAL_HIGH 2u

struct uapi_userq_compute_mqd {
    uint64_t eop_va;
};

struct uapi_userq_signal {
    uint32_t queue_id, pad;
    uint64_t syncobj_handles, num_syncobj_handles, bo_read_handles, bo_write_handles;
    uint32_t num_bo_read_handles, num_bo_write_handles;
};
#define UAPI_USERQ_SIGNAL DRM_IOWR(DRM_COMMAND_BASE + 0x17, struct uapi_userq_signal)
