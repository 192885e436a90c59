/* How long an LDS instruction holds the banks. */
#pragma once

#include "vgpu/timing/costs.h"

typedef struct lds_cost {
    uint16_t cycles, conflict; /* the second is part of the first */
} lds_cost;

/* Kernels repeat a few patterns of addresses, at different offsets. */
typedef struct bank_memo {
    struct {
        uint64_t key;
        lds_cost cost;
    } entries[1024];
} bank_memo;

lds_cost banks_cost(bank_memo *memo, const timing_constants *k, const wave *w,
                    const instruction *in, const step *s);
