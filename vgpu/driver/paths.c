#include "vgpu/driver/paths.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/util.h"
#include "vgpu/driver/machine.h"

/* A real GPU's files under these are hidden, whether or not the virtual machine has them. */
static const char *const virtual_paths[] = {
    "/dev/kfd",
    "/dev/dri",
    "/proc/sys/kernel/osrelease",
    "/sys/bus/pci/devices",
    "/sys/bus/pci/drivers/amdgpu",
    "/sys/class/drm",
    "/sys/class/kfd",
    "/sys/dev/char/226:",
    "/sys/dev/char/511:0",
    "/sys/devices/virtual/kfd",
    "/sys/module/amdgpu",
    MACHINE_PCI_ROOT,
    MACHINE_DEBUGFS,
};
_Static_assert(DRM_CHAR_MAJOR == 226 && KFD_CHAR_MAJOR == 511, "the paths above name them");

/* Compares as the kernel reads a path: "//" and "/./" are "/". */
static bool lies_under(const char *path, const char *prefix)
{
    for (; *prefix; prefix++, path++) {
        if (*path != *prefix)
            return false;
        while (*path == '/' && (path[1] == '/' || (path[1] == '.' && path[2] == '/')))
            path += path[1] == '/' ? 1 : 2;
    }
    return !*path || *path == '/' || prefix[-1] == ':';
}

const char *path_redirect(const char *path, char buffer[PATH_MAX])
{
    for (size_t i = 0; path && i < KRM_COUNT(virtual_paths); i++) {
        if (!lies_under(path, virtual_paths[i]) || !vgpu_run_directory())
            continue;
        /* Too long a path must not reach the real file. */
        return snprintf(buffer, PATH_MAX, "%s%s", vgpu_run_directory(), path) < PATH_MAX ? buffer
                                                                                         : "";
    }
    return path;
}

void path_conceal(char *path)
{
    const char *directory = vgpu_run_directory();
    size_t length = directory ? strlen(directory) : 0;
    if (length && !strncmp(path, directory, length) && path[length] == '/')
        memmove(path, path + length, strlen(path + length) + 1);
}

bool path_may_be_special(const char *path)
{
    const char *name = path ? basename(path) : "";
    return !strcmp(name, "kfd") || !strncmp(name, "renderD", 7) || !strncmp(name, "card", 4) ||
           !strcmp(name, "amdgpu_gpu_recover");
}

dev_t path_device(const struct stat *status)
{
    const vgpu_machine *machine = &vgpu_run_get()->machine;
    if (!machine->gpu_count || status->st_dev != machine->filesystem)
        return 0;
    for (uint32_t gpu = 0; gpu < machine->gpu_count; gpu++) {
        if (status->st_ino == machine->cards[gpu].primary_inode)
            return makedev(DRM_CHAR_MAJOR, gpu);
        if (status->st_ino == machine->cards[gpu].render_inode)
            return makedev(DRM_CHAR_MAJOR, FIRST_RENDER_MINOR + gpu);
    }
    return machine->kfd && status->st_ino == machine->kfd_inode ? makedev(KFD_CHAR_MAJOR, 0) : 0;
}

int path_recovered_gpu(const struct stat *status)
{
    const vgpu_machine *machine = &vgpu_run_get()->machine;
    for (uint32_t gpu = 0; gpu < machine->gpu_count; gpu++)
        if (status->st_dev == machine->filesystem &&
            status->st_ino == machine->cards[gpu].recover_inode)
            return (int)gpu;
    return -1;
}
