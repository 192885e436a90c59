/* Shared by the files of the kfd path. */
#pragma once

#include "kmd-iface/path.h"

typedef struct kfd_node {
    uint32_t gpu_id, dies, compute_units;
    uint32_t control_stack_bytes, wave_save_bytes; /* what CREATE_QUEUE must be told */
    uint64_t wave_save_buffer_bytes;               /* and what it must be given */
} kfd_node;

typedef struct kfd_state {
    int fd; /* the process's */
    kfd_node node;
    uint64_t event_page;
    uint32_t fault_event, reset_event;
    bool has_fault_event, has_reset_event;
    _Atomic bool stopped; /* KFD has reported a fault or a reset */
} kfd_state;

/* Finds the GPU's node in KFD's topology. */
krm_status krm_kfd_find_node(const krm_gpu *gpu, kfd_node *out);

/* Joins the GPU to what KFD keeps for the whole process, and fills in the rest of its state.
 * Gives KRM_ERR_NO_DEVICE where another path might work. */
krm_status krm_kfd_attach(krm_gpu *gpu);
void krm_kfd_detach(krm_gpu *gpu);

/* Whether KFD can be asked to work on that GPU's behalf in this process. */
bool krm_kfd_is_attached(uint32_t gpu_id);

krm_status krm_kfd_map(krm_gpu *gpu, krm_buffer *buffer);
void krm_kfd_unmap(krm_gpu *gpu, krm_buffer *buffer);
krm_status krm_kfd_map_to_gpu(krm_gpu *gpu, uint64_t handle);

/* `page` is the handle of the event page on the process's first call, and zero afterwards. */
krm_status krm_kfd_create_event(krm_gpu *gpu, uint32_t type, uint64_t page,
                                struct kfd_ioctl_create_event_args *out);
void krm_kfd_destroy_event(krm_gpu *gpu, uint32_t id);

krm_status krm_kfd_check(krm_gpu *gpu);
krm_status krm_kfd_sleep(const krm_timeline *timeline, const krm_hardware_queue *queue,
                         uint64_t value, uint64_t timeout_ns);
