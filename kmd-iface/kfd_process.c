/* What KFD keeps until the process ends, and so outlives every device: each GPU's address space,
 * which it ties to one open render node (Linux kfd_ioctl_acquire_vm), and the one event page
 * (kfd_kmap_event_page). Timelines live as long, so that any GPU can wait on any other's. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "kmd-iface/kfd.h"

#define MAX_OPEN_DEVICES 64
#define DEVICE_TIMELINE_BYTES (KRM_MAX_TIMELINES * KRM_TIMELINE_BYTES)

typedef struct attached_gpu {
    uint32_t gpu_id;
    int render_fd;
    bool failed;
} attached_gpu;

/* Under the process's lock. */
static struct {
    unsigned generation;
    int fd;
    bool runtime_enabled;
    krm_buffer event_page, timelines;
    uint64_t timelines_in_use; /* a bit for each open device */
    attached_gpu gpus[KRM_MAX_GPUS];
    _Atomic uint32_t gpu_count;
} process;

/* Entries are only ever added, so this needs no lock. */
static attached_gpu *find_gpu(uint32_t gpu_id)
{
    for (uint32_t i = 0; i < process.gpu_count; i++)
        if (process.gpus[i].gpu_id == gpu_id)
            return &process.gpus[i];
    return NULL;
}

bool krm_kfd_is_attached(uint32_t gpu_id)
{
    return find_gpu(gpu_id);
}

static krm_status open_kfd(void)
{
    if (process.generation == krm_generation)
        return KRM_OK;
    int fd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return krm_fail(KRM_ERR_NO_DEVICE, "/dev/kfd does not open: %s; %s", strerror(errno),
                        errno == EACCES
                            ? "join the group that owns it (usually `render`)"
                            : "give it to the container, or use a kernel with CONFIG_HSA_AMD");
    memset(&process, 0, sizeof process);
    process.generation = krm_generation;
    process.fd = fd;
    return KRM_OK;
}

/* Leaves gpu->render_fd naming the file that KFD holds. */
static krm_status acquire_address_space(krm_gpu *gpu, uint32_t gpu_id)
{
    const attached_gpu *known = find_gpu(gpu_id);
    /* It stops the process's queues for good (Linux kfd_evict_process_device, kfd_dqm_evict_pasid).
     */
    if (known && known->failed)
        return krm_fail(KRM_ERR_NO_DEVICE,
                        "KFD runs nothing more for this process on GPU %s after its fault or "
                        "reset; use another path, or a new process",
                        gpu->pci_address);
    if (known) {
        close(gpu->render_fd);
        gpu->render_fd = fcntl(known->render_fd, F_DUPFD_CLOEXEC, 0);
        return krm_kernel_status(gpu, gpu->render_fd < 0 ? errno : 0, "be reopened");
    }
    int kept = fcntl(gpu->render_fd, F_DUPFD_CLOEXEC, 0);
    struct kfd_ioctl_acquire_vm_args request = {.drm_fd = (uint32_t)kept, .gpu_id = gpu_id};
    int error = kept < 0 ? errno : krm_ioctl(process.fd, AMDKFD_IOC_ACQUIRE_VM, &request);
    if (!error) {
        process.gpus[process.gpu_count] = (attached_gpu){gpu_id, kept, false};
        process.gpu_count++;
    } else if (kept >= 0) {
        close(kept);
    }
    if (error == EBUSY)
        return krm_fail(KRM_ERR_NO_DEVICE,
                        "another runtime in this process, such as ROCm, has GPU %s through KFD; "
                        "use another path, or a process of its own",
                        gpu->pci_address);
    return krm_kernel_status(gpu, error, "give KFD its address space");
}

/* On chips without MES, recent kernels set the LDS and scratch apertures and allow unaligned access
 * only here (Linux set_cache_memory_policy_v9 and _v10). The policies are ROCr's. */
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
    KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_HOST, KFD_SIGNAL_EVENT_LIMIT * sizeof(uint64_t),
                                &page));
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

static krm_status claim_timelines(krm_gpu *gpu)
{
    krm_buffer *all = &process.timelines;
    if (all->handle) {
        KRM_TRY(krm_kfd_map_to_gpu(gpu, all->handle));
    } else {
        KRM_TRY(krm_buffer_allocate(gpu, KRM_MEMORY_HOST, MAX_OPEN_DEVICES * DEVICE_TIMELINE_BYTES,
                                    all));
        memset((void *)all->address, 0, all->size);
    }
    if (process.timelines_in_use == UINT64_MAX)
        return krm_fail(KRM_ERR_UNSUPPORTED, "%d devices are open through KFD; close one",
                        MAX_OPEN_DEVICES);
    uint64_t index = (uint64_t)__builtin_ctzll(~process.timelines_in_use);
    process.timelines_in_use |= (uint64_t)1 << index;
    gpu->timelines = all->address + index * DEVICE_TIMELINE_BYTES;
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
    return claim_timelines(gpu);
}

krm_status krm_kfd_attach(krm_gpu *gpu)
{
    pthread_mutex_lock(&krm_process_lock);
    krm_status status = attach(gpu);
    pthread_mutex_unlock(&krm_process_lock);
    return status;
}

void krm_kfd_detach(krm_gpu *gpu)
{
    const kfd_state *state = gpu->path_state;
    if (!gpu->timelines)
        return;
    pthread_mutex_lock(&krm_process_lock);
    uint64_t index = (gpu->timelines - process.timelines.address) / DEVICE_TIMELINE_BYTES;
    process.timelines_in_use &= ~((uint64_t)1 << index);
    attached_gpu *known = find_gpu(state->node.gpu_id);
    if (known && state->stopped)
        known->failed = true;
    pthread_mutex_unlock(&krm_process_lock);
}
