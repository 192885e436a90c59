/* The same module with and without a list of what the linker must retain. */
#include <kermes/device.h>

#ifdef KEPT
[[gnu::used, gnu::retain]]
#endif
int counter = 1;

KRM_KERNEL(64) count(void)
{
    counter++;
}
