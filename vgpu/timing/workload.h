/* How work is spread over a grid, judged from a few of its workgroups. */
#pragma once

#include "vgpu/timing/occupancy.h"
#include "vgpu/timing/trace.h"

enum { LEAST_PROBES = 5 }; /* to tell a slope from chance */

/* A workgroup's work is level, or rises or falls along one axis, as under a causal mask. Kernels
 * make their own axes out of a workgroup's number, so the axis is `number / step % length`. */
typedef struct workload {
    uint64_t step, length;
    double first, slope;
} workload;

workload workload_fit(group_trace *const *probes, unsigned count, uint64_t total);
double workload_of(const workload *w, uint64_t number);
double workload_mean(const workload *w);

/* Workgroups that each take the slot which is free first. Times are in work, done in one slot. */
typedef struct schedule {
    const occupancy *occupancy;
    double *ends; /* one for each slot of a die; all zero at first */
} schedule;

void schedule_add(schedule *s, double work);
/* Returns when the last ends, and empties the schedule. */
double schedule_finish(schedule *s);
