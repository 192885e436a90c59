/* Chooses a path to a GPU, and keeps its failures. */
#include <dlfcn.h>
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
    [KRM_PATH_CS] = &krm_cs_path,
};

static krm_status take_path(int index, krm_path path, const char *reason, krm_gpu *gpu)
{
    if (gpu->render_fd < 0)
        KRM_TRY(krm_gpu_discover(index, gpu));
    gpu->path = paths[path];
    snprintf(gpu->path_reason, sizeof gpu->path_reason, "%s", reason);
    KRM_TRY(gpu->path->open(gpu));
    gpu->info.path = gpu->path->name;
    gpu->info.path_reason = gpu->path_reason;
    gpu->info.packets = gpu->transport == KRM_TRANSPORT_AQL ? "aql" : "pm4";
    return KRM_OK;
}

static bool rocm_is_loaded(void)
{
    void *library = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        dlclose(library);
    return library;
}

static krm_status take_best_path(int index, krm_gpu *gpu)
{
    KRM_TRY(krm_gpu_discover(index, gpu));
    if (gpu->user_queue_engines & 1u << AMDGPU_HW_IP_COMPUTE)
        return take_path(index, KRM_PATH_USERQ, "the kernel offers DRM user queues for compute",
                         gpu);
    if (rocm_is_loaded())
        return take_path(index, KRM_PATH_CS,
                         "this process has loaded ROCm, which needs KFD to itself", gpu);
    krm_status status =
        take_path(index, KRM_PATH_KFD, "the kernel offers no DRM user queues for compute", gpu);
    if (status != KRM_ERR_NO_DEVICE)
        return status;
    /* KFD may have taken the render node's address space, so start again with a fresh one. */
    char reason[sizeof gpu->path_reason];
    snprintf(reason, sizeof reason, "there are no DRM user queues, and %.280s", krm_last_error());
    krm_gpu_close(gpu);
    return take_path(index, KRM_PATH_CS, reason, gpu);
}

static krm_status choose_path(int index, krm_path path, krm_gpu *gpu)
{
    if ((size_t)path >= KRM_COUNT(paths))
        return krm_fail(KRM_ERR_INVALID, "%d is not a path; use a krm_path value", (int)path);
    if (path != KRM_PATH_AUTO)
        return take_path(index, path, "the program asked for it", gpu);
    const char *variable = getenv("KRM_PATH");
    if (!variable || !*variable)
        return take_best_path(index, gpu);
    for (size_t i = 1; i < KRM_COUNT(paths); i++)
        if (!strcmp(variable, paths[i]->name))
            return take_path(index, (krm_path)i, "KRM_PATH asked for it", gpu);
    return krm_fail(KRM_ERR_INVALID, "KRM_PATH is \"%.40s\"; use userq, kfd or cs, or unset it",
                    variable);
}

static void reset(krm_gpu *gpu)
{
    *gpu = (krm_gpu){.render_fd = -1, .dies = 1, .generation = krm_generation};
}

static krm_status work_around(krm_gpu *gpu, const char *asked)
{
    krm_chip *chip = &gpu->own_chip;
    *chip = *gpu->chip;
    gpu->chip = chip;
    const char *unknown = krm_chip_work_around(chip, getenv("KRM_WORKAROUNDS"));
    if (unknown || (unknown = krm_chip_work_around(chip, asked)))
        return krm_fail(KRM_ERR_INVALID,
                        "there is no workaround at \"%.40s\"; `krm selftest --list` has the names "
                        "that KRM_WORKAROUNDS and the device's option take",
                        unknown);
    chip->loses_registers |= gpu->full_sync;
    chip->flushes_early |= gpu->full_sync;
    chip->avoids_batches |= chip->loses_registers || chip->flushes_early;
    gpu->has_sdma &= !chip->avoids_sdma;
    return KRM_OK;
}

krm_status krm_gpu_open(int index, const krm_device_options *options, krm_gpu *gpu)
{
    krm_watch_for_fork();
    reset(gpu);
    if (KRM_HOST_PAGE_BYTES != KRM_PAGE_BYTES)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "this kernel has pages of %ld KiB, and Kermes needs 4 KiB; boot one built "
                        "with CONFIG_ARM64_4K_PAGES",
                        KRM_HOST_PAGE_BYTES >> 10);
    const char *sync = getenv("KRM_SYNC");
    if (sync && *sync && strcmp(sync, "full") != 0)
        return krm_fail(KRM_ERR_INVALID, "KRM_SYNC is \"%.40s\"; set it to full, or unset it",
                        sync);
    krm_status status = choose_path(index, options->path, gpu);
    gpu->full_sync = sync && *sync;
    gpu->number = (unsigned)index;
    if (!status)
        status = work_around(gpu, options->workarounds);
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
    reset(gpu);
}

krm_status krm_gpu_check(krm_gpu *gpu)
{
    KRM_TRY(krm_gpu_status(gpu));
    return gpu->path->check(gpu);
}

krm_status krm_gpu_check_finished(krm_gpu *gpu)
{
    return gpu->path->check_finished ? gpu->path->check_finished(gpu) : KRM_OK;
}

uint64_t krm_gpu_clock(const krm_gpu *gpu)
{
    uint64_t ticks;
    return krm_query_info(gpu->render_fd, AMDGPU_INFO_TIMESTAMP, &ticks, sizeof ticks) ? 0 : ticks;
}

/* The first thread to notice a failure publishes it. */
krm_status krm_gpu_failed(krm_gpu *gpu, krm_status failure)
{
    if (!atomic_exchange(&gpu->failing, true)) {
        snprintf(gpu->failure_text, sizeof gpu->failure_text, "%s", krm_last_error());
        atomic_store_explicit(&gpu->failure, failure, memory_order_release);
    }
    return failure;
}

krm_status krm_gpu_faulted(krm_gpu *gpu, uint64_t address)
{
    char context[KRM_ERROR_BYTES - 192] = "";
    if (gpu->describe_fault)
        gpu->describe_fault(gpu, address, context, sizeof context);
    return krm_gpu_failed(gpu, krm_fail(KRM_ERR_FAULT,
                                        "GPU %s faulted in the page at 0x%" PRIx64 "%s; check the "
                                        "kernels' pointers and bounds, and close the device",
                                        gpu->pci_address, address, context));
}

krm_status krm_gpu_lost(krm_gpu *gpu)
{
    const char *hint = gpu->transport == KRM_TRANSPORT_JOBS
                           ? "keep each kernel shorter than amdgpu.lockup_timeout"
                           : "see dmesg for the cause";
    return krm_gpu_failed(gpu, krm_fail(KRM_ERR_LOST,
                                        "the kernel reset GPU %s or its queue, and queued work is "
                                        "lost; %s, and close the device",
                                        gpu->pci_address, hint));
}
