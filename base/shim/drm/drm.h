/* <linux/kfd_ioctl.h> includes this path, which Debian 12 ships only as libdrm's <drm.h>. */
#include <drm.h>
