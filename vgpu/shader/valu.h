/* The vector unit. An instruction's meaning is a lane kernel and a signature; fetching, modifiers,
 * 16-bit widening, packing, dual issue and DPP are done around it, the same way for all. */
#pragma once

#include "vgpu/shader/decode.h"

enum meaning_flags {
    ACCUMULATES = 1 << 0, /* the destination is also the last source */
    REVERSED = 1 << 1,    /* the kernel takes the first two sources the other way round */
    FLUSHES = 1 << 2,     /* fp32 denormals are flushed whatever the mode */
    READS_VCC = 1 << 3,
    READS_LANE = 1 << 4,        /* `extra` is the number of the half's first lane */
    READS_SIGNS = 1 << 5,       /* `extra` is neg_lo, which says which sources are signed */
    READS_TABLE = 1 << 6,       /* `extra` is the bitop3 field */
    REPEATS_CONSTANTS = 1 << 7, /* an inline constant fills both halves of a pair */
    FLUSHES_ON_CDNA = 1 << 8,   /* pairs too: CDNA2 to CDNA4 ISA, the note on V_DOT2 */
};

/* A signature lists the results' types, a colon, then the sources'; '%' is the type that ends
 * the name, and '0' a source of zero. Names lack "v_", "_nc" and "_num". */
typedef struct valu_meaning {
    const char *names, *signature;
    lane_kernel *const *kernel;
    unsigned flags;
    lane_kernel *const *saturating; /* replaces an integer kernel under clamp */
} valu_meaning;

const valu_meaning *find_integer_meaning(const char *name);
const valu_meaning *find_float_meaning(const char *name);
/* By the end of a comparison's name, such as "f32" or "class_f32". `extra` is the predicate. */
const valu_meaning *find_comparison(const char *name);

/* Chooses the cheapest handler for an instruction whose parts are bound. */
handler *valu_handler(const decoder *d, bool uniform);

/* Leaves a source's value in `buffer`, widened, or finds it in a register. */
const uint32_t *valu_fetch(const wave *w, const valu_source *source, unsigned half, row buffer[2]);

/* For writing kernels: lane i of the sources. */
#define A pa[i]
#define B pb[i]
#define C pc[i]
#define SIGNED(x) ((int32_t)(x))
#define WIDE(x) join((&(x))[0], (&(x))[LANES])
#define FLOAT(x) as_float(x)
#define DOUBLE(x) as_double(WIDE(x))
#define MASK_BIT (extra >> i & 1)

#define KERNEL_PARAMETERS \
    (uint32_t *d, const uint32_t *pa, const uint32_t *pb, const uint32_t *pc, uint32_t extra)

/* Results go to a local first, which tells the compiler that no source changes under it. `flag`
 * may refer to `result`. */
#define KERNEL(name, rows, value, flag)                    \
    INLINE uint32_t name##_lanes KERNEL_PARAMETERS         \
    {                                                      \
        (void)pa, (void)pb, (void)pc, (void)extra;         \
        uint32_t results[2 * LANES], mask = 0;             \
        KEEP_LOOP                                          \
        EACH_LANE (i) {                                    \
            uint64_t result = (value);                     \
            results[i] = (uint32_t)result;                 \
            results[i + LANES] = (uint32_t)(result >> 32); \
            mask |= (uint32_t)(flag) << i;                 \
        }                                                  \
        memcpy(d, results, (rows) * sizeof(row));          \
        return mask;                                       \
    }                                                      \
    VERSIONED(name, uint32_t, KERNEL_PARAMETERS, return name##_lanes(d, pa, pb, pc, extra))

#define INTEGER_KERNEL(name, value) KERNEL(name, 1, (uint32_t)(value), 0)
#define WIDE_KERNEL(name, value) KERNEL(name, 2, (uint64_t)(value), 0)
#define FLOAT_KERNEL(name, value) KERNEL(name, 1, float_bits(value), 0)
#define DOUBLE_KERNEL(name, value) KERNEL(name, 2, double_bits(value), 0)
#define MASK_KERNEL(name, flag) KERNEL(name, 0, 0, flag)

/* For a helper that will not vectorise: one copy serves every version. */
#define PER_LANE static __attribute__((noinline))
