/* Products of up to a few dozen rows, on the matrix unit. Each weight is used once, so fragments
 * come straight from memory and skip LDS. The build sets FORM and LARGE. */
#include "kernels/skinny/groups.h"

constexpr uint32_t ROWS = SKINNY_MATRIX_ROWS(LARGE), DOWN = ROWS / 16;
constexpr uint32_t ACROSS = SKINNY_MATRIX_COLUMNS(FORM, LARGE) / 16;
constexpr uint32_t STEP = SKINNY_MATRIX_DEPTH;
/* Steps that a wave loads before it multiplies. Two take a whole cache line of each row. */
constexpr uint32_t AT_ONCE = KRM_LANE_DEPTH == 16 && FORM == SKINNY_COLUMNS ? 1 : 2;
/* Of a step's activations, the chunks in a row, and those that a lane copies to LDS. */
constexpr uint32_t ROW_CHUNKS = STEP / 8, STAGED = ROWS * ROW_CHUNKS / KRM_WAVE;

static_assert(STEP == QUANTISED_GROUP);
static_assert(FORM != SKINNY_COLUMNS || ACROSS == 2, "a lane loads two columns in one dword");

typedef struct wave {
    address x[DOWN], w[ACROSS];
    address staged_x[STAGED];
    KRM_LDS krm_chunk *stage; /* where its sums will go */
    uint32_t slice, slices;   /* its turn among the waves that divide K */
    uint32_t stagger;
    krm_product sums[DOWN][ACROSS];
} wave;

typedef struct step {
    krm_fragment x[2][DOWN], w[2][ACROSS];
} step;

KRM_DEVICE uint32_t column_of(uint32_t fragment)
{
    return FORM == SKINNY_COLUMNS ? ACROSS * krm_own_row() + fragment
                                  : 16 * fragment + krm_own_row();
}

/* Where a lane's part of each half of a step starts. Any order will do if both operands agree, so
 * the two lie together unless quantised blocks say otherwise. */
KRM_DEVICE uint32_t start_of(uint32_t half)
{
    return FORM == SKINNY_QUANTISED ? krm_fragment_start() + 16 * half
                                    : 2 * krm_fragment_start() + KRM_LANE_DEPTH * half;
}

/* On RDNA3 both half-waves hold the same fragment. Each loads half of it, which halves the cache's
 * work. whole() then completes it. */
KRM_DEVICE krm_fragment load_fragment(address row, uint32_t k, uint32_t half)
{
    address from = row + 2ull * k + 2 * start_of(half);
#ifdef __GFX11__
    return krm_join(load_bytes(from + 2 * krm_product_start(), 16), (krm_chunk){});
#else
    typedef krm_fragment unaligned __attribute__((aligned(2)));
    return *(const KRM_GLOBAL unaligned *)from;
#endif
}

KRM_DEVICE krm_fragment whole(krm_fragment loaded)
{
#ifdef __GFX11__
    return krm_product_as_fragment(loaded.lo);
#else
    return loaded;
#endif
}

KRM_DEVICE void load_activations(const wave *t, uint32_t k, step *out)
{
    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * DOWN; i++)
        out->x[i % 2][i / 2] = load_fragment(t->x[i / 2], k, i % 2);
}

KRM_DEVICE step load_step(const wave *t, int64_t depth_stride, uint32_t k)
{
    step out;
    if (FORM == SKINNY_DEPTH) {
        KRM_UNROLL
        for (uint32_t i = 0; i < 2 * ACROSS; i++)
            out.w[i % 2][i / 2] = load_fragment(t->w[i / 2], k, i % 2);
    } else {
        /* Even depths go to one fragment and odd ones to the other, for transpose() to sort out. */
        address from = t->w[0] + (k + start_of(0)) * depth_stride;
        KRM_UNROLL
        for (uint32_t d = 0; d < 2 * KRM_LANE_DEPTH; d++, from += depth_stride)
            out.w[d / KRM_LANE_DEPTH][d % ACROSS][d % KRM_LANE_DEPTH / 2] = load_bytes(from, 4).x;
    }
    load_activations(t, k, &out);
    return out;
}

KRM_DEVICE void transpose(krm_fragment w[ACROSS])
{
    KRM_UNROLL
    for (uint32_t i = 0; i < KRM_LANE_DEPTH / 2; i++) {
        uint32_t even = w[0][i], odd = w[ACROSS - 1][i];
        w[0][i] = __builtin_amdgcn_perm(odd, even, 0x05040100);
        w[ACROSS - 1][i] = __builtin_amdgcn_perm(odd, even, 0x07060302);
    }
}

/* The first `skipped` of its depth counts as zero. */
KRM_DEVICE void multiply_step(wave *t, krm_element type, step s, uint32_t skipped)
{
    KRM_UNROLL
    for (uint32_t half = 0; half < 2; half++) {
        if (FORM == SKINNY_COLUMNS)
            transpose(s.w[half]);
        KRM_UNROLL
        for (uint32_t i = 0; i < ACROSS && FORM == SKINNY_DEPTH; i++)
            s.w[half][i] = whole(s.w[half][i]);
        KRM_UNROLL
        for (uint32_t i = 0; i < DOWN; i++)
            s.x[half][i] = whole(s.x[half][i]);
        krm_fragment kept;
        KRM_UNROLL
        for (uint32_t i = 0; i < KRM_LANE_DEPTH / 2; i++) {
            uint32_t d = start_of(half) + 2 * i;
            kept[i] = d >= skipped ? UINT32_MAX : d + 1 == skipped ? 0xFFFF0000 : 0;
        }
        KRM_UNROLL
        for (uint32_t i = 0; i < DOWN * ACROSS; i++) {
            krm_product *sum = &t->sums[i / ACROSS][i % ACROSS];
            *sum = krm_multiply(type, s.w[half][i % ACROSS] & kept, s.x[half][i / ACROSS] & kept,
                                *sum);
        }
    }
}

KRM_DEVICE void sum_dense(wave *t, const skinny_arguments *arguments, krm_element type)
{
    const uint32_t depth = AT_ONCE * STEP;
    uint32_t k = t->slice * depth;
#pragma clang loop unroll(disable)
    for (; k + depth <= arguments->k; k += t->slices * depth) {
        uint32_t from = staggered(k, t->stagger / 2, arguments->k & -depth);
        step steps[AT_ONCE];
        KRM_UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++)
            steps[i] = load_step(t, arguments->w.depth_stride, from + i * STEP);
        krm_schedule_fence();
        KRM_UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++)
            multiply_step(t, type, steps[i], 0);
    }
    /* A short last step starts early, so that it reads nothing past the end. */
#pragma clang loop unroll(disable)
    for (; k < arguments->k; k += STEP) {
        uint32_t start = krm_min(k, arguments->k - STEP);
        multiply_step(t, type, load_step(t, arguments->w.depth_stride, start), k - start);
    }
}

/* Both types hold every signed byte exactly. */
KRM_DEVICE krm_fragment fragment_of_bytes(krm_element type, krm_chunk bytes)
{
    krm_fragment out;
    KRM_UNROLL
    for (uint32_t i = 0; i < KRM_LANE_DEPTH / 2; i++) {
        if (type == KRM_ELEMENT_BF16) {
            float low = (float)signed_byte(bytes, 2 * i),
                  high = (float)signed_byte(bytes, 2 * i + 1);
            out[i] = __builtin_amdgcn_perm(KRM_BITS_AS(uint32_t, high), KRM_BITS_AS(uint32_t, low),
                                           0x07060302);
        } else {
            /* From 1,024, whose top byte is 0x64, an fp16's low byte counts in ones. */
            uint32_t biased = __builtin_amdgcn_perm(0x64646464, bytes[i / 2] ^ 0x80808080,
                                                    i % 2 ? 0x04030402 : 0x04010400);
            out[i] = KRM_BITS_AS(uint32_t, KRM_BITS_AS(krm_f16x2, biased) - (krm_f16)(1024 + 128));
        }
    }
    return out;
}

KRM_DEVICE void add_scaled(krm_product *sum, float scale, krm_product values)
{
    *sum = __builtin_elementwise_fma((krm_product)scale, values, *sum);
}

/* A lane's results are all for its own row of weights, so one scale serves them. */
KRM_DEVICE void add_group(wave *t, krm_element type, krm_dtype format, const step *s,
                          const packed_group packed[ACROSS], uint32_t group)
{
    const krm_fragment ones = type == KRM_ELEMENT_BF16 ? 0x3F803F80u : 0x3C003C00u;
    krm_product totals[DOWN] = {};
    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * DOWN && has_minimum(format); i++)
        totals[i / 2] = krm_multiply(type, ones, s->x[i % 2][i / 2], totals[i / 2]);
    KRM_UNROLL
    for (uint32_t j = 0; j < ACROSS; j++) {
        decoded_group w = decode_group(format, packed[j], group);
        krm_fragment halves[2] = {fragment_of_bytes(type, w.bytes[0]),
                                  fragment_of_bytes(type, w.bytes[1])};
        KRM_UNROLL
        for (uint32_t i = 0; i < DOWN; i++) {
            krm_product unscaled = krm_multiply(type, halves[0], s->x[0][i], (krm_product){});
            if (!halves_share_scale(format)) {
                add_scaled(&t->sums[i][j], w.scale[0], unscaled);
                unscaled = (krm_product){};
            }
            add_scaled(&t->sums[i][j], w.scale[1],
                       krm_multiply(type, halves[1], s->x[1][i], unscaled));
            if (has_minimum(format))
                add_scaled(&t->sums[i][j], -w.minimum, totals[i]);
        }
    }
}

/* Activations outweigh quantised weights, and a load costs as many cycles as it touches rows. So
 * neighbouring lanes load along a row, and LDS deals the fragments out. */
KRM_DEVICE void stage_activations(const wave *t, uint32_t k, step *out)
{
    const uint32_t pitch = ROWS + 2, lane = krm_thread_index(0) % KRM_WAVE;
    krm_chunk loaded[STAGED];
    KRM_UNROLL
    for (uint32_t i = 0; i < STAGED; i++)
        loaded[i] = load_bytes(t->staged_x[i] + 2ull * k, 16);
    krm_schedule_fence();
    KRM_UNROLL
    for (uint32_t i = 0; i < STAGED; i++)
        t->stage[lane % ROW_CHUNKS * pitch + (i * KRM_WAVE + lane) / ROW_CHUNKS] = loaded[i];
    krm_wave_barrier();
    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * DOWN; i++) {
        uint32_t start = start_of(i % 2);
        KRM_LDS krm_chunk *chunk = t->stage + start / 8 * pitch + i / 2 * 16 + krm_across_row();
#if KRM_LANE_DEPTH == 16
        out->x[i % 2][i / 2] = krm_join(chunk[0], chunk[pitch]);
#else
        out->x[i % 2][i / 2] = ((KRM_LDS krm_fragment *)chunk)[start % 8 / KRM_LANE_DEPTH];
#endif
    }
    krm_wave_barrier();
}

KRM_DEVICE void sum_groups(wave *t, uint32_t groups, krm_element type, krm_dtype format)
{
    /* Keeping the bytes for a second group would take too many registers there. */
    const bool crowded = LARGE && KRM_LANE_DEPTH == 16 && has_minimum(format);
    const uint32_t sharing = pairs_share_bytes(format) && !crowded ? 2 : 1;
#pragma clang loop unroll(disable)
    for (uint32_t turn = t->slice; turn < groups / sharing; turn += t->slices) {
        uint32_t first = sharing == 2 ? first_of_pair(format, turn) : turn;
        packed_group packed[ACROSS];
        KRM_UNROLL
        for (uint32_t j = 0; j < ACROSS; j++)
            packed[j] = load_group(format, t->w[j], first, krm_fragment_start(), KRM_LANE_DEPTH);
#pragma clang loop unroll_count(LARGE ? 1 : 2)
        for (uint32_t i = 0; i < sharing; i++) {
            uint32_t group = first + i * pair_distance(format);
            step s;
            stage_activations(t, group * STEP, &s);
            add_group(t, type, format, &s, packed, group);
        }
    }
}

KRM_DEVICE void sum(wave *t, const skinny_arguments *arguments, krm_element type)
{
    if (FORM == SKINNY_QUANTISED)
        sum_groups(t, arguments->k / STEP, type, FORMAT);
    else
        sum_dense(t, arguments, type);
}

KRM_KERNEL(SKINNY_MAX_THREADS) skinny(skinny_arguments arguments)
{
    skinny_block block = place_block(&arguments, ROWS);
    if (!block.rows)
        return;
    wave t = {.slice = krm_wave_index(),
              .slices = (1u << arguments.threads_log2) / KRM_WAVE,
              .stagger = block.stagger};
    KRM_UNROLL
    for (uint32_t i = 0; i < DOWN; i++)
        t.x[i] = activations_of(&arguments, block, 16 * i + krm_across_row());
    KRM_UNROLL
    for (uint32_t j = 0; j < ACROSS; j++)
        t.w[j] = weights_of(&arguments, block, column_of(j));
    KRM_UNROLL
    for (uint32_t i = 0; i < STAGED; i++) {
        uint32_t chunk = i * KRM_WAVE + krm_thread_index(0) % KRM_WAVE;
        t.staged_x[i] =
            activations_of(&arguments, block, chunk / ROW_CHUNKS) + chunk % ROW_CHUNKS * 16;
    }
    t.stage = (KRM_LDS krm_chunk *)partial_sum(&arguments, block, t.slice, 0, 0);
    if (arguments.x_type == KRM_BF16)
        sum(&t, &arguments, KRM_ELEMENT_BF16);
    else
        sum(&t, &arguments, KRM_ELEMENT_F16);

    KRM_UNROLL
    for (uint32_t i = 0; i < DOWN * KRM_SHARE; i++) {
        uint32_t row = i / KRM_SHARE * 16 + krm_product_start() + i % KRM_SHARE;
        KRM_UNROLL
        for (uint32_t j = 0; j < ACROSS && row < block.rows; j++)
            *partial_sum(&arguments, block, t.slice, row, column_of(j)) =
                t.sums[i / KRM_SHARE][j][i % KRM_SHARE];
    }
    finish_block(&arguments, block, false, false, t.slices);
}
