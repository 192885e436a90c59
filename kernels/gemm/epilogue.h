/* The device side of a GEMM's epilogue: finish_run() takes sums to C. Every choice in it is made at
 * run time and is the same for all lanes. It is long, so call it from a loop that is not unrolled.
 */
#pragma once

#include <kermes/device.h>

#include "kernels/gemm/operands.h"

#ifndef EPILOGUE_RUN
#define EPILOGUE_RUN 8
#endif
#define EPILOGUE_VECTOR(type) type __attribute__((ext_vector_type(EPILOGUE_RUN)))
// NOLINTBEGIN(bugprone-macro-parentheses)
#define EPILOGUE_EACH(i, count) \
    _Pragma("clang loop unroll(full)") for (uint32_t i = 0; i < (count); i++)
// NOLINTEND(bugprone-macro-parentheses)

/* Consecutive elements of a row. */
typedef EPILOGUE_VECTOR(float) epilogue_run;
typedef EPILOGUE_VECTOR(uint32_t) epilogue_words;
typedef EPILOGUE_VECTOR(uint16_t) epilogue_halves;

typedef struct epilogue_place {
    uint32_t batch[2], m, n;
} epilogue_place;

/* Which elements of a row a lane has. */
typedef struct epilogue_extent {
    uint32_t width; /* a constant */
    uint32_t count; /* those that exist: from 1 to `width` */
} epilogue_extent;

/* Left alone, the compiler tests each choice before the caller's loop, and runs out of scalar
 * registers for the outcomes. */
KRM_DEVICE uint32_t choice(uint32_t value)
{
    __asm__ volatile("" : "+s"(value));
    return value;
}

KRM_DEVICE int64_t offset_in(gemm_matrix matrix, epilogue_place at)
{
    return at.batch[0] * matrix.batch_stride[0] + at.batch[1] * matrix.batch_stride[1] +
           at.m * matrix.row_stride + at.n * matrix.inner_stride;
}

/* Elements that do not exist repeat the last, which needs no branch, so the loads overlap. */
#define EPILOGUE_LOAD(type, run, matrix, offset, extent)                           \
    do {                                                                           \
        const KRM_GLOBAL type *from = (KRM_GLOBAL type *)(matrix).data + (offset); \
        if ((matrix).inner_stride == 1 && (extent).count == (extent).width) {      \
            EPILOGUE_EACH(i, (extent).width)(run)[i] = from[i];                    \
        } else {                                                                   \
            EPILOGUE_EACH(i, (extent).width)                                       \
            {                                                                      \
                (run)[i] = *from;                                                  \
                from += i + 1 < (extent).count ? (matrix).inner_stride : 0;        \
            }                                                                      \
        }                                                                          \
    } while (0)

KRM_DEVICE epilogue_run widen_run(krm_dtype type, epilogue_halves halves)
{
    if (type == KRM_BF16)
        return (epilogue_run)(__builtin_convertvector(halves, epilogue_words) << 16);
    return __builtin_convertvector((EPILOGUE_VECTOR(_Float16))halves, epilogue_run);
}

KRM_DEVICE epilogue_run load_run(gemm_matrix matrix, krm_dtype type, epilogue_place at,
                                 epilogue_extent extent)
{
    int64_t offset = offset_in(matrix, at);
    epilogue_run run = {};
    epilogue_halves halves = {};
    if (type == KRM_F32) {
        EPILOGUE_LOAD(float, run, matrix, offset, extent);
        return run;
    }
    EPILOGUE_LOAD(uint16_t, halves, matrix, offset, extent);
    return widen_run(type, halves);
}

#define EPILOGUE_STORE(type, run, matrix, offset, extent)                                      \
    do {                                                                                       \
        KRM_GLOBAL type *to = (KRM_GLOBAL type *)(matrix).data + (offset);                     \
        bool packed = (matrix).inner_stride == 1;                                              \
        if (packed && (extent).count == (extent).width) {                                      \
            EPILOGUE_EACH(i, (extent).width) to[i] = (run)[i];                                 \
        } else if (packed && (extent).count == (extent).width / 2) {                           \
            EPILOGUE_EACH(i, (extent).width / 2) to[i] = (run)[i];                             \
        } else {                                                                               \
            _Pragma("clang loop unroll(disable)") for (uint32_t i = 0; i < (extent).count;     \
                                                       i++, to += (matrix).inner_stride) *to = \
                (run)[i];                                                                      \
        }                                                                                      \
    } while (0)

/* Rounds to nearest even. */
KRM_DEVICE epilogue_halves narrow_run(krm_dtype type, epilogue_run run)
{
    if (type == KRM_BF16)
        return (epilogue_halves) __builtin_convertvector(run, EPILOGUE_VECTOR(__bf16));
    return (epilogue_halves) __builtin_convertvector(run, EPILOGUE_VECTOR(_Float16));
}

KRM_DEVICE void store_run(gemm_matrix matrix, krm_dtype type, epilogue_place at,
                          epilogue_extent extent, epilogue_run run)
{
    int64_t offset = offset_in(matrix, at);
    if (type == KRM_F32 || type == KRM_I32) {
        EPILOGUE_STORE(float, run, matrix, offset, extent);
        return;
    }
    epilogue_halves halves = narrow_run(type, run);
    EPILOGUE_STORE(uint16_t, halves, matrix, offset, extent);
}

/* x P(X < x) for a normal X, within 2e-7 |x|. Source: Abramowitz and Stegun, 7.1.26. */
KRM_DEVICE float gelu(float x)
{
    float t = __builtin_amdgcn_rcpf(1 + 0.3275911f * 0.70710678f * __builtin_fabsf(x));
    float series = 0.254829592f + t * (-0.284496736f +
                                       t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
    float tail = 0.5f * t * series * __builtin_amdgcn_exp2f(-0.72134752f * x * x);
    return x * (x < 0 ? tail : 1 - tail);
}

KRM_DEVICE epilogue_run activate(krm_activation activation, epilogue_run run, uint32_t width)
{
    if (activation == KRM_RELU) {
        EPILOGUE_EACH(i, width) run[i] = run[i] < 0 ? 0 : run[i]; /* NaN stays */
    } else if (activation == KRM_GELU) {
        EPILOGUE_EACH(i, width) run[i] = gelu(run[i]);
    } else if (activation) {
        /* Both are x / (1 + 2^(x (a + b x^2))). A `b` of zero would make NaN of infinity. */
        float a = activation == KRM_SILU ? -1.44269504f : -2.30220819f;
        float b = activation == KRM_SILU ? -0x1p-100f : -0.10294324f;
        EPILOGUE_EACH(i, width)
        {
            float x = run[i];
            run[i] = x * __builtin_amdgcn_rcpf(1 + __builtin_amdgcn_exp2f(x * (a + b * x * x)));
        }
    }
    return run;
}

/* Removes the first term from `types`, which are bits of `term_types`. */
KRM_DEVICE gemm_term take_term(uint32_t *types, krm_dtype *out_type)
{
    uint32_t which = (uint32_t)__builtin_ctz(*types) / GEMM_TERM_BITS % GEMM_TERMS;
    *out_type = *types >> GEMM_TERM_BITS * which & 3;
    *types ^= *out_type << GEMM_TERM_BITS * which;
    return which;
}

KRM_DEVICE bool term_multiplies(gemm_term which)
{
    return which < GEMM_BIAS || which == GEMM_MULTIPLIER;
}

/* Of a term that is added. */
KRM_DEVICE float term_factor(const gemm_epilogue *e, gemm_term which)
{
    return which == GEMM_OLD_C ? e->beta : 1;
}

/* The terms are read from the kernel's arguments as they are needed, so `e` must point there. */
KRM_DEVICE epilogue_run apply_terms(const gemm_epilogue *e, uint32_t types, epilogue_place at,
                                    epilogue_extent extent, epilogue_run run)
{
    while (types) {
        krm_dtype type;
        gemm_term which = take_term(&types, &type);
        epilogue_run term = load_run(e->terms[which], type, at, extent);
        if (term_multiplies(which))
            run *= term;
        else
            run += term_factor(e, which) * term;
    }
    return run;
}

/* Takes sums that start at `at` in the product. Those outside it are dropped. For a gate, `at.n`
 * must be even. If C is int32, `run` holds the bits of integers. */
KRM_DEVICE void finish_run(const gemm_epilogue *e, epilogue_place at, epilogue_run run)
{
    const uint32_t width = EPILOGUE_RUN;
    if (at.m >= e->m || at.n >= e->n)
        return;
    epilogue_extent extent = {width, e->n - at.n < width ? e->n - at.n : width};
    if (e->c_type != KRM_I32)
        run *= e->alpha;
    const uint32_t before = GEMM_TERM_MASK(GEMM_MULTIPLIER) / 3 - 1;
    run = apply_terms(e, choice(e->term_types) & before, at, extent, run);
    epilogue_run activated = activate(choice(e->activation), run, width);
    if (choice(e->gated)) {
        activated.lo = activated.even * run.odd;
        at.n /= 2;
        extent.count /= 2;
    }
    run = apply_terms(e, choice(e->term_types) & ~before, at, extent, activated);
    store_run(e->c, choice(e->c_type), at, extent, run);
}

/* The run for sums of int8, which are `bits`. */
KRM_DEVICE epilogue_run run_of_integers(const gemm_epilogue *e, epilogue_run bits)
{
    return e->c_type == KRM_I32
               ? bits
               : __builtin_convertvector((EPILOGUE_VECTOR(int32_t))bits, epilogue_run);
}
