/* What each path implements, and what the paths share. */
#pragma once

#include <errno.h>

#include "base/uapi.h"
#include "kmd-iface/kmd.h"

#define KRM_MAX_GPUS 64

/* Each destructor accepts what its constructor left half built. */
typedef struct krm_path_ops {
    const char *name;
    /* Sets the transport, what goes with it, and the timelines' address. */
    krm_status (*open)(krm_gpu *gpu);
    void (*close)(krm_gpu *gpu);
    krm_status (*check)(krm_gpu *gpu);
    /* Puts memory behind an address, and sets the handle. */
    krm_status (*map)(krm_gpu *gpu, krm_buffer *buffer);
    void (*unmap)(krm_gpu *gpu, krm_buffer *buffer);
    /* For a timeline of another GPU on the same path. */
    krm_status (*condition)(krm_gpu *gpu, const krm_timeline *timeline, krm_condition *out);
    krm_status (*sleep)(const krm_timeline *timeline, const krm_hardware_queue *queue,
                        uint64_t value, uint64_t timeout_ns);

    /* Each of these is optional. */
    krm_status (*check_finished)(krm_gpu *gpu);
    krm_status (*timeline_create)(krm_timeline *timeline);
    void (*timeline_destroy)(krm_timeline *timeline);
    /* The ring, control page and firmware page already exist. */
    krm_status (*queue_create)(krm_gpu *gpu, int priority, krm_hardware_queue *queue);
    void (*queue_destroy)(krm_gpu *gpu, krm_hardware_queue *queue);
    krm_status (*arm)(krm_gpu *gpu, krm_hardware_queue *queue);
} krm_path_ops;

extern const krm_path_ops krm_userq_path, krm_kfd_path, krm_cs_path;

/* Opens the render node and fills in the chip and its sizes. */
krm_status krm_gpu_discover(int index, krm_gpu *gpu);

/* DRM_AMDGPU_INFO for a query with no parameter. Returns 0 or an errno. */
int krm_query_info(int fd, uint32_t kind, void *out, uint32_t size);

/* The same for AMDGPU_INFO_HW_IP_INFO. */
int krm_query_engine(int fd, uint32_t ip_type, struct uapi_hw_ip_info *out);

/* Retries when a signal interrupts it. Returns 0 or an errno. */
int krm_ioctl(int fd, unsigned long request, void *arguments);

/* Explains an errno from the kernel driver. `action` completes "could not ...". */
void krm_explain_refusal(const krm_gpu *gpu, int error, const char *action);

static inline krm_status krm_kernel_status(const krm_gpu *gpu, int error, const char *action)
{
    if (!error)
        return KRM_OK;
    krm_explain_refusal(gpu, error, action);
    return error == ENOMEM ? KRM_ERR_NO_MEMORY : KRM_ERR_SYSTEM;
}

static inline bool krm_memory_is_executable(krm_memory_kind kind)
{
    return kind == KRM_MEMORY_CODE || kind == KRM_MEMORY_RING;
}

/* Whether the CPU's view of this kind is a mapping that we make. */
static inline bool krm_memory_is_pinned(krm_memory_kind kind)
{
    return kind == KRM_MEMORY_HOST || kind == KRM_MEMORY_RING;
}

/* Maps `buffer` for the CPU from an offset that the kernel gave out. An address of zero lets the
 * kernel choose, and is filled in. */
krm_status krm_map_for_cpu(const krm_gpu *gpu, int fd, uint64_t offset, krm_buffer *buffer);

/* Each makes the failure persist, and returns it. */
krm_status krm_gpu_faulted(krm_gpu *gpu, uint64_t address);
krm_status krm_gpu_lost(krm_gpu *gpu);
