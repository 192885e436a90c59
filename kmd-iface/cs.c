/* The cs path: classic submission, which needs only the render node. */
#include <unistd.h>
#include <xf86drm.h>

#include "base/host.h"
#include "kmd-iface/gem.h"

static krm_status cs_open(krm_gpu *gpu)
{
    struct uapi_hw_ip_info compute, sdma;
    int error = krm_query_engine(gpu->render_fd, AMDGPU_HW_IP_COMPUTE, &compute);
    if (!error)
        error = krm_query_engine(gpu->render_fd, AMDGPU_HW_IP_DMA, &sdma);
    KRM_TRY(krm_kernel_status(gpu, error, "describe its rings"));
    if (!compute.available_rings)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "the kernel has no compute ring on GPU %s; boot without "
                        "amdgpu.user_queue=2 or num_kcq=0, or use another path",
                        gpu->pci_address);
    gpu->transport = KRM_TRANSPORT_JOBS;
    gpu->has_sdma = sdma.available_rings;
    /* All host memory may then be in L2. */
    gpu->foreign_buffers = krm_gem_ignores_mtype(gpu);
    /* A job runs on one die. */
    gpu->info.compute_units /= (uint32_t)krm_div_up(gpu->info.compute_units, gpu->max_cus_per_die);
    return krm_gem_open(gpu);
}

static krm_status cs_check(krm_gpu *gpu)
{
    KRM_TRY(krm_gem_check(gpu));
    return krm_cs_jobs_were_lost(gpu->path_state) ? krm_gpu_lost(gpu) : KRM_OK;
}

static krm_status cs_timeline_create(krm_timeline *timeline)
{
    return krm_gem_sync_object(timeline->gpu, &timeline->sync_object);
}

static void cs_timeline_destroy(krm_timeline *timeline)
{
    const gem_state *state = timeline->gpu->path_state;
    /* Another GPU may be waiting for a point that was never submitted. */
    uint64_t point = *timeline->value;
    if (point)
        drmSyncobjTimelineSignal(state->fd, &timeline->sync_object, &point, 1);
    drmSyncobjDestroy(state->fd, timeline->sync_object);
}

/* An import keeps the sync object alive, should its device close first. */
static krm_status cs_condition(krm_gpu *gpu, const krm_timeline *timeline, krm_condition *out)
{
    if (timeline->gpu == gpu) {
        out->sync_object = timeline->sync_object;
        return KRM_OK;
    }
    const gem_state *source = timeline->gpu->path_state, *state = gpu->path_state;
    int fd;
    if (drmSyncobjHandleToFD(source->fd, timeline->sync_object, &fd))
        return krm_kernel_status(timeline->gpu, errno, "export a sync object");
    int error = drmSyncobjFDToHandle(state->fd, fd, &out->sync_object) ? errno : 0;
    close(fd);
    out->imported = !error;
    return krm_kernel_status(gpu, error, "import a sync object");
}

static krm_status cs_sleep(const krm_timeline *timeline, const krm_hardware_queue *queue,
                           uint64_t value, uint64_t timeout_ns)
{
    (void)queue;
    const gem_state *state = timeline->gpu->path_state;
    uint32_t handle = timeline->sync_object;
    return krm_gem_woken(timeline, value,
                         -drmSyncobjTimelineWait(state->fd, &handle, &value, 1,
                                                 (int64_t)krm_deadline(timeout_ns),
                                                 DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT, NULL));
}

const krm_path_ops krm_cs_path = {
    .name = "cs",
    .open = cs_open,
    .close = krm_gem_close,
    .check = cs_check,
    .map = krm_gem_map,
    .unmap = krm_gem_unmap,
    .condition = cs_condition,
    .sleep = cs_sleep,
    .check_finished = cs_check, /* the kernel may kill a job's waves and let it end */
    .timeline_create = cs_timeline_create,
    .timeline_destroy = cs_timeline_destroy,
};

void krm_condition_release(krm_gpu *gpu, const krm_condition *condition)
{
    if (condition->imported)
        drmSyncobjDestroy(((const gem_state *)gpu->path_state)->fd, condition->sync_object);
}
