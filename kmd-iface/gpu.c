/* Chooses a path to a GPU, and keeps its failures. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "kmd-iface/path.h"

static const krm_path_ops *const paths[] = {
    [KRM_PATH_USERQ] = &krm_userq_path,
    [KRM_PATH_KFD] = &krm_kfd_path,
};

static krm_status choose_path(krm_gpu *gpu, krm_path path)
{
    const char *variable = getenv("KRM_PATH");
    if (path != KRM_PATH_AUTO) {
        gpu->info.path_reason = "the program asked for it";
    } else if (variable && *variable) {
        gpu->info.path_reason = "KRM_PATH asked for it";
        for (size_t i = 1; i < KRM_COUNT(paths); i++)
            if (!strcmp(variable, paths[i]->name))
                path = (krm_path)i;
        if (path == KRM_PATH_AUTO)
            return krm_fail(KRM_ERR_INVALID, "KRM_PATH is \"%.40s\"; use userq or kfd, or unset it",
                            variable);
    } else if (gpu->offers_user_queues) {
        gpu->info.path_reason = "the kernel offers DRM user queues for compute";
        path = KRM_PATH_USERQ;
    } else {
        gpu->info.path_reason = "the kernel offers no DRM user queues for compute";
        path = KRM_PATH_KFD;
    }
    if ((size_t)path >= KRM_COUNT(paths))
        return krm_fail(KRM_ERR_INVALID, "%d is not a path; use a krm_path value", (int)path);
    gpu->path = paths[path];
    gpu->info.path = gpu->path->name;
    return gpu->path->open(gpu);
}

krm_status krm_gpu_open(int index, krm_path path, krm_gpu *gpu)
{
    *gpu = (krm_gpu){.render_fd = -1};
    krm_status status = krm_gpu_discover(index, gpu);
    if (!status)
        status = choose_path(gpu, path);
    if (status)
        krm_gpu_close(gpu);
    return status;
}

void krm_gpu_close(krm_gpu *gpu)
{
    if (gpu->path_state)
        gpu->path->close(gpu);
    free(gpu->path_state);
    if (gpu->render_fd >= 0)
        close(gpu->render_fd);
    *gpu = (krm_gpu){.render_fd = -1};
}

krm_status krm_gpu_check(krm_gpu *gpu)
{
    KRM_TRY(krm_gpu_status(gpu));
    return gpu->path->check(gpu);
}

/* The first thread to notice a failure publishes the error that it has just set. */
static krm_status persist(krm_gpu *gpu, krm_status failure)
{
    if (!atomic_exchange(&gpu->failing, true)) {
        snprintf(gpu->failure_text, sizeof gpu->failure_text, "%s", krm_last_error());
        atomic_store_explicit(&gpu->failure, failure, memory_order_release);
    }
    return failure;
}

krm_status krm_gpu_faulted(krm_gpu *gpu, uint64_t address)
{
    return persist(gpu, krm_fail(KRM_ERR_FAULT,
                                 "GPU %s faulted in the page at 0x%" PRIx64 "; check the pointers "
                                 "and bounds of the kernels in flight, and close the device",
                                 gpu->pci_address, address));
}

krm_status krm_gpu_lost(krm_gpu *gpu)
{
    return persist(gpu, krm_fail(KRM_ERR_LOST,
                                 "the kernel reset GPU %s or its queue, and queued work is lost; "
                                 "see dmesg for the cause, and close the device",
                                 gpu->pci_address));
}
