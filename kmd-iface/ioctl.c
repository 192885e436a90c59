/* Calls into the kernel, and the words for its refusals. */
#include <string.h>
#include <xf86drm.h>

#include "kmd-iface/path.h"

int krm_ioctl(int fd, unsigned long request, void *arguments)
{
    return drmIoctl(fd, request, arguments) ? errno : 0;
}

int krm_query_info(int fd, uint32_t query, void *out, uint32_t size)
{
    /* An older kernel fills only the fields that it knows. */
    memset(out, 0, size);
    struct drm_amdgpu_info request = {
        .return_pointer = (uintptr_t)out,
        .return_size = size,
        .query = query,
    };
    return krm_ioctl(fd, DRM_IOCTL_AMDGPU_INFO, &request);
}

void krm_explain_refusal(const krm_gpu *gpu, int error, const char *action)
{
    krm_set_error("GPU %s could not %s: %s; %s", gpu->pci_address, action, strerror(error),
                  error == ENOMEM ? "free some memory, or ask for less"
                                  : "see dmesg for the kernel's reason");
}
