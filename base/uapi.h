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

struct uapi_userq_sdma_mqd {
    uint64_t csa_va;
};

/* With num_fences zero, the kernel only counts them. */
struct uapi_userq_wait {
    uint32_t waitq_id, pad;
    uint64_t syncobj_handles, syncobj_timeline_handles, syncobj_timeline_points;
    uint64_t bo_read_handles, bo_write_handles;
    uint16_t num_syncobj_timeline_handles, num_fences;
    uint32_t num_syncobj_handles, num_bo_read_handles, num_bo_write_handles;
    uint64_t out_fences;
};
struct uapi_userq_fence_info {
    uint64_t va, value;
};
#define UAPI_USERQ_WAIT DRM_IOWR(DRM_COMMAND_BASE + 0x18, struct uapi_userq_wait)

/* drm_amdgpu_gem_va as of Linux 6.16. */
struct uapi_gem_va {
    uint32_t handle, pad, operation, flags;
    uint64_t va_address, offset_in_bo, map_size;
    uint64_t vm_timeline_point;
    uint32_t vm_timeline_syncobj_out, num_syncobj_handles;
    uint64_t input_fence_syncobj_handles;
};
#define UAPI_GEM_VA DRM_IOWR(DRM_COMMAND_BASE + DRM_AMDGPU_GEM_VA, struct uapi_gem_va)

#define UAPI_VM_PAGE_NOALLOC (1u << 9)
#define UAPI_GEM_CREATE_DISCARDABLE (1u << 12)
#define UAPI_GEM_CREATE_COHERENT (1u << 13)
#define UAPI_GEM_CREATE_UNCACHED (1u << 14)
#define UAPI_GEM_CREATE_EXT_COHERENT (1u << 15)
#define UAPI_GEM_CREATE_GFX12_DCC (1u << 16)

/* drm_amdgpu_info_hw_ip, with the field that older headers call padding. */
struct uapi_hw_ip_info {
    uint32_t hw_ip_version_major, hw_ip_version_minor;
    uint64_t capabilities_flags;
    uint32_t ib_start_alignment, ib_size_alignment, available_rings, ip_discovery_version;
};

#define UAPI_INFO_MAX_IBS 0x22u
#define UAPI_INFO_GPUVM_FAULT 0x23u
#define UAPI_INFO_UQ_FW_AREAS 0x24u
struct uapi_gpuvm_fault {
    uint64_t addr;
    uint32_t status, vmhub;
};

/* Sync objects, Linux 6.6 and later. */
struct uapi_syncobj_eventfd {
    uint32_t handle, flags;
    uint64_t point;
    int32_t fd;
    uint32_t pad;
};
#define UAPI_SYNCOBJ_EVENTFD DRM_IOWR(0xcf, struct uapi_syncobj_eventfd)
#define UAPI_SYNCOBJ_WAIT_DEADLINE (1u << 3)
struct uapi_syncobj_handle {
    uint32_t handle, flags;
    int32_t fd;
    uint32_t pad;
    uint64_t point;
};
#define UAPI_SYNCOBJ_HANDLE_TO_FD DRM_IOWR(0xc1, struct uapi_syncobj_handle)
#define UAPI_SYNCOBJ_FD_TO_HANDLE DRM_IOWR(0xc2, struct uapi_syncobj_handle)
#define UAPI_SYNCOBJ_HANDLE_TIMELINE (1u << 1)

/* KFD 1.12 */
struct uapi_kfd_export_dmabuf {
    uint64_t handle;
    uint32_t flags, dmabuf_fd;
};
#define UAPI_KFD_EXPORT_DMABUF AMDKFD_IOWR(0x24, struct uapi_kfd_export_dmabuf)
#define UAPI_KFD_ALLOC_EXT_COHERENT (1u << 24)

/* KFD 1.14: kfd_event_data with the age of a signal event. */
struct uapi_kfd_event_data {
    union {
        struct kfd_hsa_memory_exception_data memory_exception_data;
        struct kfd_hsa_hw_exception_data hw_exception_data;
        uint64_t last_event_age;
    };
    uint64_t extension;
    uint32_t event_id, pad;
};

/* kfd_ioctl_create_queue_args as of KFD 1.22. */
union uapi_kfd_create_queue {
    struct kfd_ioctl_create_queue_args base;
    struct {
        uint8_t base_bytes[offsetof(struct kfd_ioctl_create_queue_args, ctl_stack_size) + 4];
        uint32_t sdma_engine_id, metadata_ring_size;
    };
};
#define UAPI_KFD_CREATE_QUEUE AMDKFD_IOWR(0x02, union uapi_kfd_create_queue)
#define UAPI_KFD_QUEUE_TYPE_SDMA_BY_ENGINE 4u
