/* A queue of the engines', whose events become interrupts. */
#pragma once

#include "vgpu/driver/vm.h"
#include "vgpu/engines/queue.h"

/* The first two handlers may be NULL. Before `source` is freed, its owner calls interrupts_forget.
 */
typedef struct hardware_queue {
    vgpu_queue *engine; /* NULL unless it runs */
    vm *vm;
    void *source;
    interrupt_handler *on_interrupt, *on_fence;
    /* With a page fault's address and the rights that it needed, or with no rights for a hang. */
    interrupt_handler *on_stop;
    _Atomic uint64_t *fence_value; /* if not NULL, each fence's value is stored here at once */
} hardware_queue;

/* Fills in the parts of `config` that follow from the machine and the address space. */
int hardware_queue_start(hardware_queue *queue, vm *space, vgpu_queue_config config);
void hardware_queue_stop(hardware_queue *queue);
