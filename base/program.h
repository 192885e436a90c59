/* One kernel as the loader describes it and the queues launch it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/amdhsa.h"
#include "base/effects.h"

#define KRM_MAX_BLOCK_THREADS 1024
#define KRM_MAX_ARGUMENT_BYTES 65536

/* The values that hidden arguments take. Neighbours in the ABI are neighbours here, so that a
 * launch copies them in a few runs. */
typedef struct krm_hidden_values {
    uint32_t block_count[3];
    uint16_t group_size[3];
    uint16_t remainder[3];
    uint64_t global_offset[3];
    uint16_t grid_dims;
    uint32_t dynamic_lds_bytes;
    uint64_t queue;
    uint64_t null;
} krm_hidden_values;

typedef struct krm_argument {
    uint32_t offset, size;
    uint32_t source; /* of a hidden one: its offset in krm_hidden_values */
} krm_argument;

/* What the queues work out once, so that a launch need not. */
typedef struct krm_launch_layout {
    uint32_t slot_bytes;
    /* The arguments start with this many of eight bytes, and then of four up to the second. */
    uint32_t wide_end, narrow_end;
    uint32_t initiator;
    uint32_t usual_hidden; /* where the hidden arguments start, if they are the usual ones alone */
    enum { KRM_NONE_IMPLIED, KRM_USUAL_IMPLIED, KRM_OTHERS_IMPLIED } implied;
    bool takes_only_arguments; /* in its user SGPRs: their address */
} krm_launch_layout;

typedef struct krm_program {
    char *name, *symbol; /* the kernel's, and its descriptor's */
    amdhsa_descriptor descriptor;
    uint64_t descriptor_address;
    bool has_metadata; /* without it, the whole segment is one explicit argument */
    uint32_t max_threads;
    uint32_t required_block[3]; /* zeros unless the source fixed it */
    uint32_t argument_bytes;    /* the whole segment */
    uint32_t explicit_bytes;    /* up to the end of the caller's last argument */
    uint32_t explicit_count, hidden_count;
    krm_argument *explicit_arguments, *hidden_arguments;
    krm_effects effects;
    krm_launch_layout layout;
    uint64_t code_epoch; /* rises with each upload of code to the device */
} krm_program;

static inline uint32_t krm_wave_size(const krm_program *program)
{
    return program->descriptor.properties & AMDHSA_WAVE32 ? 32 : 64;
}

/* The arguments that arrive in user SGPRs, in dwords. */
static inline uint32_t krm_preload_count(const amdhsa_descriptor *descriptor)
{
    return descriptor->preload & 0x7F;
}

static inline uint32_t krm_preload_start(const amdhsa_descriptor *descriptor)
{
    return descriptor->preload >> 7;
}
