/* Tells a read that waits for a flag from a read of data. An atomic load of LDS is an ordinary
 * instruction, so only the loop around it shows which it is. */
#pragma once

#include "vgpu/shader/instruction.h"

typedef struct run run;

typedef struct spin_memo {
    const instruction *asked[64];
    uint64_t spins; /* a bit for each */
} spin_memo;

/* Whether `in` can repeat with the same operands and no other access or barrier between, or leads
 * straight to such a repetition of itself, as a loop's peeled first turn does. */
bool is_in_spin_loop(run *r, const instruction *in);
