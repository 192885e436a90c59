/* printf and assert in kernels. */
#pragma once

#include "runtime/runtime.h"

/* If the placed image prints, points it at the device's buffer, which is made on first need. */
krm_status krm_print_connect(krm_device *device, krm_code *code);

/* krm_queue_wait for a device that has a printer. It writes out what kernels have printed, and
 * fails the device if an assertion has failed. */
krm_status krm_print_while_waiting(krm_device *device, krm_queue *queue, uint64_t value,
                                   uint64_t deadline_ns);

void krm_print_close(krm_device *device);
