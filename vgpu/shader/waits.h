/* Finds registers used before the wait that their load needs. Memory operations take effect at
 * once, and are then held to be outstanding for as long as the counters allow. */
#pragma once

#include "vgpu/shader/instruction.h"

enum { QUEUE_DEPTH = 64 }; /* no counter goes higher: the hardware stalls */

typedef struct wait_state {
    uint64_t watched[REGISTER_WORDS]; /* awaiting a load, or never set */
    uint32_t issued[QUEUE_COUNT], done[QUEUE_COUNT];
    uint32_t done_at_barrier[QUEUE_COUNT];
    uint32_t last_lds_fill; /* the ticket of the latest load straight into LDS */
    uint32_t unset_sgprs;
    bool may_be_padding; /* of those; the compiler reads padding as a value that does not matter */
    uint8_t loads_into[REGISTER_WORDS * 64];
    const instruction *outstanding[QUEUE_COUNT][QUEUE_DEPTH]; /* NULL: writes no register */
} wait_state;

void waits_start(wait_state *waits, uint32_t unset_sgprs, bool may_be_padding);
/* Call when `in->uses` meets `watched`. */
void waits_check_use(wave *w, const instruction *in);
/* For a register that the instruction does not name itself. */
void waits_check_register(wave *w, const instruction *in, unsigned reg);
/* `counted` and `writing` have a bit for each queue: those that count the operation, and those
 * through which its result arrives. */
void waits_issue(wave *w, const instruction *in, unsigned counted, unsigned writing);
void waits_drain(wait_state *waits, wait_queue queue, unsigned may_remain);

/* An operation's ticket is the value of `issued` after it. */
INLINE bool ticket_is_after(uint32_t ticket, uint32_t done)
{
    return (int32_t)(ticket - done) > 0;
}
