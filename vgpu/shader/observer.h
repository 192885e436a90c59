/* How the timing model follows a dispatch, and chooses how much of it runs. */
#pragma once

#include "vgpu/shader/program.h"

struct vgpu_observer {
    /* The number of the workgroup that is to start in `g`. May change `r->groups_to_run`. */
    uint64_t (*choose_group)(vgpu_observer *o, run *r, const group *g);
    /* Around a wave's turn. The first may end the wave, or shorten its budget. */
    void (*begin_turn)(vgpu_observer *o, wave *w);
    void (*end_turn)(vgpu_observer *o, wave *w);
    /* Before a block runs, and before each of its memory and LDS instructions. */
    void (*enter_block)(vgpu_observer *o, wave *w, block *b);
    void (*access)(vgpu_observer *o, wave *w, const instruction *in);
    /* Once the last wave has ended, while the blocks are still there. */
    void (*finish)(vgpu_observer *o, run *r);
    bool skips_matrix;
};

/* Where one half of a wave is about to touch memory. Returns the lanes that do. */
uint32_t vector_memory_addresses(wave *w, const instruction *in, unsigned half,
                                 uint64_t out[LANES]);
