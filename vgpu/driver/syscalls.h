/* The system calls that reach the driver model. Each takes the lock, and returns -errno. */
#pragma once

#include <stddef.h>

#include "vgpu/driver/files.h"

int driver_open(dev_t device, int flags);
int driver_ioctl(const open_file *file, unsigned request, uint64_t argument);
int driver_mmap(void **address, size_t size, int protection, int flags, int fd, uint64_t offset);
/* After one of its descriptors has been closed. */
void driver_closed(void);
/* What reading debugfs's amdgpu_gpu_recover does. */
void driver_recover(uint32_t gpu);
