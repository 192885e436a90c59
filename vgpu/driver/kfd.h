/* /dev/kfd: one state for each process, which lasts until it exits. */
#pragma once

#include "vgpu/driver/drm.h"

enum { KFD_DOORBELL_BYTES = 8192, KFD_SIGNAL_EVENTS = 4096 };

/* A process's use of one GPU. */
typedef struct kfd_device {
    uint32_t gpu;
    drm_file *client; /* from ACQUIRE_VM */
    table allocations, doorbell_slots;
    buffer *doorbells, *hdp_page;
    bool evicted; /* after a fault or a reset, its queues never run again */
} kfd_device;

typedef struct kfd_allocation {
    buffer *buffer;
    kfd_device *owner;
    uint64_t va;
    uint32_t flags;     /* KFD_IOC_ALLOC_MEM_FLAGS_* */
    uint32_t mapped_on; /* a bit for each GPU */
} kfd_allocation;

typedef struct kfd_process {
    kfd_device devices[VGPU_MAX_GPUS];
    table queues, signal_events, other_events;
    buffer *event_page;
    uint64_t event_page_handle; /* 0 unless the program gave the page */
    uint32_t event_slots;
    uint64_t user_bytes; /* of registered pages */
    bool runtime_enabled;
} kfd_process;

int kfd_open(dev_t device, int flags);
int kfd_check_mmap(kfd_process *process, const buffer *mapped, uint64_t size);
/* NULL for an id that is no GPU's. */
kfd_device *kfd_find_device(kfd_process *process, uint32_t gpu_id);
/* kfd_bind_process_to_device: also -ENODEV before ACQUIRE_VM. */
int kfd_bind_device(kfd_process *process, uint32_t gpu_id, kfd_device **out);
/* Creates the page of registers at `*slot` on first use; NULL without memory. */
buffer *kfd_register_page(const kfd_device *device, uint64_t size, buffer **slot);
kfd_allocation *kfd_find_allocation(kfd_process *process, uint64_t handle);
void kfd_evict(kfd_device *device);
void kfd_gpu_was_reset(uint32_t gpu);

void kfd_event_interrupt(kfd_process *process, uint32_t id);
void kfd_signal_memory_fault(kfd_process *process,
                             const struct kfd_hsa_memory_exception_data *data);
void kfd_signal_reset(kfd_process *process, uint32_t gpu);

int kfd_get_version(kfd_process *process, struct kfd_ioctl_get_version_args *args);
int kfd_get_apertures(kfd_process *process, struct kfd_ioctl_get_process_apertures_new_args *args);
int kfd_get_apertures_old(kfd_process *process, struct kfd_ioctl_get_process_apertures_args *args);
int kfd_acquire_vm(kfd_process *process, struct kfd_ioctl_acquire_vm_args *args);
int kfd_runtime_enable(kfd_process *process, struct uapi_kfd_runtime_enable *args);
int kfd_set_memory_policy(kfd_process *process, struct kfd_ioctl_set_memory_policy_args *args);
int kfd_get_clock_counters(kfd_process *process, struct kfd_ioctl_get_clock_counters_args *args);
int kfd_set_scratch_va(kfd_process *process, struct kfd_ioctl_set_scratch_backing_va_args *args);
int kfd_get_tile_config(kfd_process *process, struct kfd_ioctl_get_tile_config_args *args);
int kfd_set_trap_handler(kfd_process *process, struct kfd_ioctl_set_trap_handler_args *args);
int kfd_without_svm(kfd_process *process, void *args);

int kfd_alloc_memory(kfd_process *process, struct kfd_ioctl_alloc_memory_of_gpu_args *args);
int kfd_free_memory(kfd_process *process, struct kfd_ioctl_free_memory_of_gpu_args *args);
int kfd_map_memory(kfd_process *process, struct kfd_ioctl_map_memory_to_gpu_args *args);
int kfd_unmap_memory(kfd_process *process, struct kfd_ioctl_map_memory_to_gpu_args *args);
int kfd_available_memory(kfd_process *process, struct kfd_ioctl_get_available_memory_args *args);
int kfd_get_dmabuf_info(kfd_process *process, struct kfd_ioctl_get_dmabuf_info_args *args);
int kfd_import_dmabuf(kfd_process *process, struct kfd_ioctl_import_dmabuf_args *args);
int kfd_export_dmabuf(kfd_process *process, struct uapi_kfd_export_dmabuf *args);

int kfd_create_queue(kfd_process *process, union uapi_kfd_create_queue *args);
int kfd_destroy_queue(kfd_process *process, struct kfd_ioctl_destroy_queue_args *args);
int kfd_update_queue(kfd_process *process, struct kfd_ioctl_update_queue_args *args);
int kfd_set_cu_mask(kfd_process *process, struct kfd_ioctl_set_cu_mask_args *args);
int kfd_alloc_queue_gws(kfd_process *process, struct kfd_ioctl_alloc_queue_gws_args *args);

int kfd_create_event(kfd_process *process, struct kfd_ioctl_create_event_args *args);
int kfd_destroy_event(kfd_process *process, struct kfd_ioctl_destroy_event_args *args);
int kfd_set_event(kfd_process *process, struct kfd_ioctl_set_event_args *args);
int kfd_reset_event(kfd_process *process, struct kfd_ioctl_reset_event_args *args);
int kfd_wait_events(kfd_process *process, struct kfd_ioctl_wait_events_args *args);
