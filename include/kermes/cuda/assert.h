#ifdef KRM_HAS_KERNELS
#include <kermes/device/libc/assert.h>
#else
#include_next <assert.h>
#endif
