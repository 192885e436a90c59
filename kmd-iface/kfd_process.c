/* What KFD keeps until the process ends, and so outlives every device: each GPU's address space,
 * which it ties to one open render node (Linux kfd_ioctl_acquire_vm), and the one event page
 * (kfd_kmap_event_page). */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "kmd-iface/kfd.h"

typedef struct attached_gpu {
    uint32_t gpu_id;
    int render_fd;
} attached_gpu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    pid_t pid; /* a child of fork starts afresh */
    int fd;
    bool runtime_enabled;
    krm_buffer event_page;
    attached_gpu gpus[KRM_MAX_GPUS];
    uint32_t gpu_count;
} process;

static krm_status open_kfd(void)
{
    if (process.pid == getpid())
        return KRM_OK;
    int fd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return krm_fail(KRM_ERR_NO_DEVICE,
                        "could not open /dev/kfd: %s; join the group that owns it (usually "
                        "`render`), or give it to the container",
                        strerror(errno));
    memset(&process, 0, sizeof process);
    process.pid = getpid();
    process.fd = fd;
    return KRM_OK;
}

/* Leaves gpu->render_fd naming the file that KFD holds. */
static krm_status acquire_address_space(krm_gpu *gpu, uint32_t gpu_id)
{
    for (uint32_t i = 0; i < process.gpu_count; i++) {
        if (process.gpus[i].gpu_id != gpu_id)
            continue;
        close(gpu->render_fd);
        gpu->render_fd = fcntl(process.gpus[i].render_fd, F_DUPFD_CLOEXEC, 0);
        return krm_kernel_status(gpu, gpu->render_fd < 0 ? errno : 0, "be reopened");
    }
    int kept = fcntl(gpu->render_fd, F_DUPFD_CLOEXEC, 0);
    struct kfd_ioctl_acquire_vm_args request = {.drm_fd = (uint32_t)kept, .gpu_id = gpu_id};
    int error = kept < 0 ? errno : krm_ioctl(process.fd, AMDKFD_IOC_ACQUIRE_VM, &request);
    if (!error)
        process.gpus[process.gpu_count++] = (attached_gpu){gpu_id, kept};
    else if (kept >= 0)
        close(kept);
    if (error == EBUSY)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "another runtime in this process, such as ROCm, has GPU %s through KFD; "
                        "use KRM_PATH=userq, or a process of its own",
                        gpu->pci_address);
    return krm_kernel_status(gpu, error, "give KFD its address space");
}

/* In recent kernels nothing else sets the LDS and scratch apertures or allows unaligned access
 * (Linux set_cache_memory_policy_v11). The policies are ROCr's. */
static krm_status set_memory_policy(krm_gpu *gpu, uint32_t gpu_id)
{
    struct kfd_ioctl_set_memory_policy_args request = {
        .gpu_id = gpu_id,
        .default_policy = KFD_IOC_CACHE_POLICY_NONCOHERENT,
        .alternate_policy = KFD_IOC_CACHE_POLICY_COHERENT,
    };
    return krm_kernel_status(gpu, krm_ioctl(process.fd, AMDKFD_IOC_SET_MEMORY_POLICY, &request),
                             "set its memory policy");
}

/* Clears what an earlier process left in the firmware scheduler, and must precede the first queue
 * (Linux runtime_enable). KFD has had it since 1.13. */
static krm_status enable_runtime(krm_gpu *gpu)
{
    if (process.runtime_enabled)
        return KRM_OK;
    struct kfd_ioctl_get_version_args version = {0};
    struct uapi_kfd_runtime_enable request = {.mode_mask = UAPI_KFD_RUNTIME_MODE_ENABLE};
    int error = krm_ioctl(process.fd, AMDKFD_IOC_GET_VERSION, &version);
    if (!error && version.minor_version >= 13)
        error = krm_ioctl(process.fd, UAPI_KFD_RUNTIME_ENABLE, &request);
    process.runtime_enabled = !error;
    return krm_kernel_status(gpu, error, "enable the KFD runtime");
}

static krm_status share_event_page(krm_gpu *gpu)
{
    if (process.event_page.handle)
        return krm_kfd_map_to_gpu(gpu, process.event_page.handle);
    krm_buffer page;
    KRM_TRY(
        krm_buffer_create(gpu, KRM_MEMORY_HOST, KFD_SIGNAL_EVENT_LIMIT * sizeof(uint64_t), &page));
    struct kfd_ioctl_create_event_args event;
    krm_status status = krm_kfd_create_event(gpu, KFD_IOC_EVENT_SIGNAL, page.handle, &event);
    if (status) {
        krm_buffer_destroy(gpu, &page);
        return status;
    }
    krm_kfd_destroy_event(gpu, event.event_id);
    process.event_page = page;
    return KRM_OK;
}

static krm_status attach(krm_gpu *gpu)
{
    kfd_state *state = gpu->path_state;
    KRM_TRY(open_kfd());
    state->fd = process.fd;
    KRM_TRY(krm_kfd_find_node(gpu, &state->node));
    KRM_TRY(acquire_address_space(gpu, state->node.gpu_id));
    KRM_TRY(set_memory_policy(gpu, state->node.gpu_id));
    KRM_TRY(enable_runtime(gpu));
    KRM_TRY(share_event_page(gpu));
    state->event_page = process.event_page.address;
    return KRM_OK;
}

krm_status krm_kfd_attach(krm_gpu *gpu)
{
    pthread_mutex_lock(&lock);
    krm_status status = attach(gpu);
    pthread_mutex_unlock(&lock);
    return status;
}
