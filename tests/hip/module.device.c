/* A module for programs that load one themselves. */
#include <kermes/device.h>

__attribute__((visibility("default"))) int bias = 100;

KRM_KERNEL(64) add(char amount, int *values)
{
    values[krm_global_index(0)] += amount + bias;
}
