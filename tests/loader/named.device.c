/* Tells which entry of a bundle was loaded. */
#include <kermes/device.h>

#ifndef TARGET
#define TARGET ""
#endif

KRM_KERNEL(1) name_target(char *out)
{
    __builtin_memcpy(out, TARGET, sizeof TARGET);
}
