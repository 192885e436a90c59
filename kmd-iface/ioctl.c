/* Calls into the kernel, and the words for its refusals. */
#include <string.h>
#include <xf86drm.h>

#include "kmd-iface/path.h"

int krm_ioctl(int fd, unsigned long request, void *arguments)
{
    return drmIoctl(fd, request, arguments) ? errno : 0;
}

static int query(int fd, struct drm_amdgpu_info request, void *out, uint32_t size)
{
    /* An older kernel fills only the fields that it knows. */
    request.return_pointer = (uintptr_t)memset(out, 0, size);
    request.return_size = size;
    return krm_ioctl(fd, DRM_IOCTL_AMDGPU_INFO, &request);
}

int krm_query_info(int fd, uint32_t kind, void *out, uint32_t size)
{
    return query(fd, (struct drm_amdgpu_info){.query = kind}, out, size);
}

int krm_query_engine(int fd, uint32_t ip_type, struct uapi_hw_ip_info *out)
{
    struct drm_amdgpu_info request = {.query = AMDGPU_INFO_HW_IP_INFO, .query_hw_ip.type = ip_type};
    return query(fd, request, out, sizeof *out);
}

void krm_explain_refusal(const krm_gpu *gpu, int error, const char *action)
{
    krm_set_error("GPU %s could not %s: %s; %s", gpu->pci_address, action, strerror(error),
                  error == ENOMEM ? "free some memory, or ask for less"
                                  : "see dmesg for the kernel's reason");
}
