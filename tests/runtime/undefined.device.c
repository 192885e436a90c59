#include <kermes/device.h>

extern uint32_t nowhere;

KRM_KERNEL(1) reader(uint32_t *out)
{
    *out = nowhere;
}
