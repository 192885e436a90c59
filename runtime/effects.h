/* From a command's operands to the memory that it may touch. */
#pragma once

#include "runtime/runtime.h"

/* The launch has been checked but for its spans and its indirect grid. */
krm_status krm_find_footprint(const krm_launch_desc *launch, krm_footprint *out);

/* The same under the lock of the lane's queue, for a direct launch with no spans, given its packed
 * arguments. It waits for no other lock and sets no error, and is false where that is not enough.
 */
bool krm_glance_at_footprint(krm_lane *lane, const krm_kernel *kernel, const char *arguments,
                             krm_footprint *out);

/* Adds bytes that lie in one allocation of the device; false if they do not. */
bool krm_add_range(krm_device *device, krm_footprint *footprint, uint64_t start, uint64_t size,
                   uint32_t use);

/* Adds a word or a grid that the command processor reads. */
krm_status krm_add_operand(krm_device *device, krm_footprint *footprint, const char *name,
                           uint64_t address, size_t size);

/* Adds one side of a transfer. */
void krm_add_side(krm_device *device, krm_footprint *footprint, const krm_transfer *transfer,
                  uint32_t use);
