/* Reports violations as the virtual GPU does: offender COUNT KERNEL_NAME. With no arguments it
 * opens the GPU instead, and succeeds if that works. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/uapi.h"
#include "vgpu/report.h"

int main(int argc, char **argv)
{
    struct kfd_ioctl_get_version_args version;
    if (argc < 3)
        return ioctl(open("/dev/kfd", O_RDWR), AMDKFD_IOC_GET_VERSION, &version) != 0;
    vgpu_count(VGPU_DISPATCHES, 5);
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--)
        vgpu_report(&(vgpu_violation){.kind = "made-up",
                                      .message = "It happened.",
                                      .kernel = argv[2],
                                      .address = 0xffff800000001000});
    return 0;
}
