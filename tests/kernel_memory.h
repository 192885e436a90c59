/* What the kernel, and not the runtime, says is in use. */
#pragma once

#include <fcntl.h>
#include <libdrm/amdgpu_drm.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Bytes of the first GPU's VRAM and GTT; UINT64_MAX if it cannot be asked. */
static inline uint64_t kernel_memory_in_use(void)
{
    struct drm_amdgpu_memory_info memory = {0};
    struct drm_amdgpu_info request = {.return_pointer = (uintptr_t)&memory,
                                      .return_size = sizeof memory,
                                      .query = AMDGPU_INFO_MEMORY};
    int fd = open("/dev/dri/renderD128", O_RDWR);
    if (fd < 0)
        return UINT64_MAX;
    int failed = ioctl(fd, DRM_IOCTL_AMDGPU_INFO, &request);
    close(fd);
    return failed ? UINT64_MAX : memory.vram.heap_usage + memory.gtt.heap_usage;
}
