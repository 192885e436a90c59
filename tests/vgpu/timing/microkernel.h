/* Assembles a few instructions, and runs them under the timing model. */
#pragma once

#include "tests/vgpu/shader/rig.h"
#include "vgpu/timing/model.h"

/* s[0:1] is `buffer`, s2 (on gfx1201, ttmp9) the workgroup, and v0 the thread. Zero is a default.
 */
typedef struct microkernel {
    const char *chip;
    const char *setup, *body, *finish;
    unsigned repeats;         /* of the body; 1 */
    unsigned groups, threads; /* 1, and one wave */
    unsigned vgprs;           /* 64 */
    unsigned accum_offset;    /* `vgprs` */
    unsigned lds_bytes;
    bool wave64, wgp_mode, checked;
    void *buffer;
    timing_mode mode;     /* TIMING_FULL */
    double sample;        /* sample_instructions */
    timing_model *model;  /* a fresh one */
    vgpu_outcome outcome; /* what is expected */
} microkernel;

/* The chip's constants, less register_port_cycles, which no manual gives. */
timing_constants *micro_constants(const char *chip);
/* The sites' addresses count from the first instruction. */
timing_estimate micro_run(microkernel m);
/* What one more copy of the body costs. */
double micro_cycles(microkernel m);

#define assert_within_share(got, wanted, share)                                    \
    do {                                                                           \
        double got_ = (got), wanted_ = (wanted);                                   \
        if (!(got_ >= wanted_ * (1 - (share)) && got_ <= wanted_ * (1 + (share)))) \
            fail_msg("%s is %g, not %g", #got, got_, wanted_);                     \
    } while (0)
#define assert_cycles(wanted, ...) \
    assert_within_share(micro_cycles((microkernel){__VA_ARGS__}), wanted, 0.02)
