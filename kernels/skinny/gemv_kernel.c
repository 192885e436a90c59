/* GEMV, and products of a few rows, on the vector unit. Weights of every type go from memory to
 * registers, and are widened to fp32, which is exact. The build sets FORM and LARGE. */
#include "kernels/skinny/nibbles.h"

constexpr uint32_t ROWS = GEMV_ROWS(LARGE), COLUMNS = GEMV_COLUMNS(FORM);

typedef KRM_VECTOR(float, COLUMNS) columns;
typedef KRM_VECTOR(int32_t, COLUMNS) integer_columns;

typedef struct thread {
    address x[ROWS], w[COLUMNS];
    uint32_t slice, slices; /* its turn among the threads that divide K */
    uint32_t stagger;
    columns sums[ROWS];
    float squares[ROWS]; /* of x, for a norm */
} thread;

KRM_DEVICE uint32_t bytes_of(krm_dtype type)
{
    return type == KRM_F32 ? 4 : type == KRM_F16 || type == KRM_BF16 ? 2 : 1;
}

/* An int8 becomes the bits of an int32. */
KRM_DEVICE float widen(krm_dtype type, krm_chunk chunk, uint32_t index)
{
    uint32_t word = chunk[index * bytes_of(type) / 4];
    switch (type) {
    case KRM_F32:
        return KRM_BITS_AS(float, word);
    case KRM_F16:
        return half_in(word, index % 2);
    case KRM_BF16:
        return KRM_BITS_AS(float, index % 2 ? word & 0xFFFF0000 : word << 16);
#ifdef KRM_NATIVE_E4M3
    case KRM_F8_E4M3:
        return (index & 2 ? __builtin_amdgcn_cvt_pk_f32_fp8((int)word, true)
                          : __builtin_amdgcn_cvt_pk_f32_fp8((int)word, false))[index % 2];
    case KRM_F8_E5M2:
        return (index & 2 ? __builtin_amdgcn_cvt_pk_f32_bf8((int)word, true)
                          : __builtin_amdgcn_cvt_pk_f32_bf8((int)word, false))[index % 2];
#endif
    default:
        return KRM_BITS_AS(float, signed_byte(chunk, index));
    }
}

KRM_DEVICE columns multiply_add(krm_dtype type, columns weights, float x, columns sums)
{
    if (type == KRM_I8)
        return (columns)((KRM_VECTOR(uint32_t, COLUMNS))sums +
                         (KRM_VECTOR(uint32_t, COLUMNS))((integer_columns)weights *
                                                         KRM_BITS_AS(int32_t, x)));
    return __builtin_elementwise_fma(weights, (columns)x, sums);
}

KRM_DEVICE float load_element(krm_dtype type, address from)
{
    return widen(type, load_bytes(from, bytes_of(type)), 0);
}

/* `count` activations of each row, which fill at most a chunk. */
KRM_DEVICE void load_activations(const thread *t, krm_dtype type, uint32_t k, int64_t stride,
                                 uint32_t count, krm_chunk out[ROWS])
{
    uint32_t bytes = bytes_of(type);
    if (stride == bytes) {
        KRM_UNROLL
        for (uint32_t row = 0; row < ROWS; row++)
            out[row] = load_bytes(t->x[row] + (uint64_t)k * bytes, count * bytes);
        return;
    }
    KRM_UNROLL
    for (uint32_t row = 0; row < ROWS; row++) {
        address from = t->x[row] + k * stride;
        out[row] = (krm_chunk){};
        KRM_UNROLL
        for (uint32_t i = 0; i < count; i++, from += stride)
            out[row][i * bytes / 4] |= load_bytes(from, bytes).x << i * bytes % 4 * 8;
    }
}

/* A norm scales the sums at the end, once it has all of the squares. */
KRM_DEVICE void add_depth(thread *t, krm_dtype type, bool normalises, uint32_t row, columns weights,
                          float x, float norm_weight)
{
    if (normalises) {
        t->squares[row] = __builtin_fmaf(x, x, t->squares[row]);
        x *= norm_weight;
    }
    t->sums[row] = multiply_add(type, weights, x, t->sums[row]);
}

KRM_DEVICE void sum_vectors(thread *t, const skinny_arguments *arguments, krm_dtype type,
                            bool normalises)
{
    const uint32_t bytes = bytes_of(type), depth = GEMV_DEPTH(FORM, bytes);
    /* Along the columns, a step of fp32 takes two chunks. */
    const uint32_t across = krm_min(COLUMNS, 16 / bytes), pieces = COLUMNS / across;
#pragma clang loop unroll(disable)
    for (uint32_t at = t->slice * depth; at < arguments->vector_k; at += t->slices * depth) {
        uint32_t k = staggered(at, t->stagger / bytes, arguments->vector_k);
        krm_chunk w[COLUMNS], x[ROWS], norm = {};
        address step = t->w[0] + k * arguments->w.depth_stride;
        KRM_UNROLL
        for (uint32_t i = 0; i < COLUMNS; i++) {
            w[i] = FORM == SKINNY_DEPTH ? load_bytes(t->w[i] + (uint64_t)k * bytes, 16)
                                        : load_bytes(step + i % pieces * 16, across * bytes);
            step += (i + 1) % pieces ? 0 : arguments->w.depth_stride;
        }
        load_activations(t, type, k, arguments->x.depth_stride, depth, x);
        if (normalises)
            norm = load_bytes((address)arguments->norm_weight + (uint64_t)k * bytes, depth * bytes);
        krm_schedule_fence();
        KRM_UNROLL
        for (uint32_t d = 0; d < depth; d++) {
            columns weights;
            KRM_UNROLL
            for (uint32_t i = 0; i < COLUMNS; i++)
                weights[i] = FORM == SKINNY_DEPTH
                                 ? widen(type, w[i], d)
                                 : widen(type, w[d * pieces + i / across], i % across);
            KRM_UNROLL
            for (uint32_t row = 0; row < ROWS; row++)
                add_depth(t, type, normalises, row, weights, widen(type, x[row], d),
                          widen(type, norm, d));
        }
    }
}

/* The last few steps of K, or all of it for strides that are not a matrix's. */
KRM_DEVICE void sum_elements(thread *t, const skinny_arguments *arguments, krm_dtype type,
                             bool normalises)
{
#pragma clang loop unroll(disable)
    for (uint32_t k = arguments->vector_k + t->slice; k < arguments->k; k += t->slices) {
        columns weights;
        KRM_UNROLL
        for (uint32_t i = 0; i < COLUMNS; i++)
            weights[i] = load_element(type, t->w[i] + k * arguments->w.depth_stride);
        float norm = 0;
        if (normalises)
            norm =
                load_element(type, (address)arguments->norm_weight + (uint64_t)k * bytes_of(type));
        KRM_UNROLL
        for (uint32_t row = 0; row < ROWS; row++) {
            float x = load_element(type, t->x[row] + k * arguments->x.depth_stride);
            add_depth(t, type, normalises, row, weights, x, norm);
        }
    }
}

KRM_DEVICE void sum_dense(thread *t, const skinny_arguments *arguments, krm_dtype type)
{
    bool normalises = type <= KRM_F32 && arguments->norm_weight;
    if (normalises)
        sum_vectors(t, arguments, type, true);
    else
        sum_vectors(t, arguments, type, false);
    sum_elements(t, arguments, type, normalises);
}

/* Two lanes share a quantised group, and each takes this many from either half. */
constexpr uint32_t RUN = 8;
typedef KRM_VECTOR(float, RUN) run;

/* A type of 0 stands for the arguments' type, with any stride. */
KRM_DEVICE void load_runs(const thread *t, const skinny_arguments *arguments, krm_dtype type,
                          uint32_t k, run out[ROWS][2])
{
    const uint32_t bytes = bytes_of(type), in_chunk = 16 / bytes;
    KRM_UNROLL
    for (uint32_t i = 0; i < 2 * ROWS; i++) {
        run values = {};
        if (type) {
            address from = t->x[i / 2] + (uint64_t)k * bytes + i % 2 * 16 * bytes;
            KRM_UNROLL
            for (uint32_t j = 0; j < RUN; j++)
                values[j] = widen(type, load_bytes(from + j / in_chunk * 16, 16), j % in_chunk);
        }
#pragma clang loop unroll(disable)
        for (uint32_t j = 0; j < RUN && !type; j++) {
            address from = t->x[i / 2] + (k + i % 2 * 16 + j) * arguments->x.depth_stride;
            values = __builtin_shufflevector(values, values, 1, 2, 3, 4, 5, 6, 7, 0);
            values[RUN - 1] = arguments->x_type == KRM_F16    ? load_element(KRM_F16, from)
                              : arguments->x_type == KRM_BF16 ? load_element(KRM_BF16, from)
                                                              : load_element(KRM_F32, from);
        }
        out[i / 2][i % 2] = values;
    }
}

KRM_DEVICE void add_group(thread *t, krm_dtype type, const decoded_group w[COLUMNS], run x[ROWS][2])
{
    columns unscaled[ROWS] = {}, scale, minimum;
    KRM_UNROLL
    for (uint32_t half = 0; half < 2; half++) {
        KRM_UNROLL
        for (uint32_t d = 0; d < RUN; d++) {
            columns weights;
            KRM_UNROLL
            for (uint32_t i = 0; i < COLUMNS; i++) {
                weights[i] = (float)signed_byte(w[i].bytes[half], d);
                scale[i] = w[i].scale[half];
                minimum[i] = w[i].minimum;
            }
            KRM_UNROLL
            for (uint32_t row = 0; row < ROWS; row++)
                unscaled[row] = multiply_add(type, weights, x[row][half][d], unscaled[row]);
        }
        KRM_UNROLL
        for (uint32_t row = 0; row < ROWS && (half || !halves_share_scale(type)); row++) {
            t->sums[row] = __builtin_elementwise_fma(scale, unscaled[row], t->sums[row]);
            unscaled[row] = (columns){};
        }
    }
    KRM_UNROLL
    for (uint32_t row = 0; row < ROWS && has_minimum(type); row++) {
        run both = x[row][0] + x[row][1];
        KRM_VECTOR(float, 2) pair = (both.lo + both.hi).lo + (both.lo + both.hi).hi;
        t->sums[row] = multiply_add(type, minimum, -(pair.x + pair.y), t->sums[row]);
    }
}

KRM_DEVICE void sum_groups(thread *t, const skinny_arguments *arguments, krm_dtype type,
                           krm_dtype x_type)
{
    uint32_t first = t->slice % 2 * RUN;
#pragma clang loop unroll(disable)
    for (uint32_t group = t->slice / 2; group < arguments->k / QUANTISED_GROUP;
         group += t->slices / 2) {
        packed_group packed[COLUMNS];
        KRM_UNROLL
        for (uint32_t i = 0; i < COLUMNS; i++)
            packed[i] = load_group(type, t->w[i], group, first, RUN);
        run x[ROWS][2];
        load_runs(t, arguments, x_type, group * QUANTISED_GROUP + first, x);
        krm_schedule_fence();
        decoded_group decoded[COLUMNS];
        KRM_UNROLL
        for (uint32_t i = 0; i < COLUMNS; i++) {
            decoded[i] = decode_group(type, packed[i], group);
            seal(&decoded[i].bytes[0], RUN);
            seal(&decoded[i].bytes[1], RUN);
        }
        add_group(t, type, decoded, x);
    }
}

KRM_DEVICE void sum_halves(thread *t, const skinny_arguments *arguments, krm_dtype type,
                           krm_dtype x_type)
{
#ifdef __GFX9__
    if (ROWS == 1 && (type == KRM_Q4_0 || type == KRM_Q4_K)) {
        uint32_t first = t->slice % 2 * RUN;
        quad_sums sums[COLUMNS] = {};
#pragma clang loop unroll(disable)
        for (uint32_t group = t->slice / 2; group < arguments->k / QUANTISED_GROUP;
             group += t->slices / 2) {
            address from = t->x[0] + 2ull * (group * QUANTISED_GROUP + first);
            krm_chunk x[2] = {load_bytes(from, 16), load_bytes(from + QUANTISED_GROUP, 16)};
            packed_group packed[COLUMNS];
            KRM_UNROLL
            for (uint32_t i = 0; i < COLUMNS; i++)
                packed[i] = load_group(type, t->w[i], group, first, RUN);
            krm_schedule_fence();
            add_nibbles(type, x_type == KRM_BF16, group, x, packed, sums);
        }
        KRM_UNROLL
        for (uint32_t i = 0; i < COLUMNS; i++)
            t->sums[0][i] = sums[i][krm_thread_index(0) % 4];
        return;
    }
#endif
    sum_groups(t, arguments, type, x_type);
}

KRM_DEVICE void sum_quantised(thread *t, const skinny_arguments *arguments, krm_dtype type)
{
    if (!arguments->vector_k)
        sum_groups(t, arguments, type, 0);
    else if (arguments->x_type == KRM_F16)
        sum_halves(t, arguments, type, KRM_F16);
    else if (arguments->x_type == KRM_BF16)
        sum_halves(t, arguments, type, KRM_BF16);
    else
        sum_groups(t, arguments, type, KRM_F32);
}

KRM_DEVICE void sum(thread *t, const skinny_arguments *arguments)
{
    if (FORM == SKINNY_QUANTISED)
        sum_quantised(t, arguments, FORMAT);
    else if (arguments->w_type == KRM_F16)
        sum_dense(t, arguments, KRM_F16);
    else if (arguments->w_type == KRM_BF16)
        sum_dense(t, arguments, KRM_BF16);
#ifdef KRM_NATIVE_E4M3 /* these two names stand for the chip's own formats */
    else if (arguments->w_type == KRM_F8_E4M3)
        sum_dense(t, arguments, KRM_F8_E4M3);
    else if (arguments->w_type == KRM_F8_E5M2)
        sum_dense(t, arguments, KRM_F8_E5M2);
#endif
    else if (arguments->w_type == KRM_I8)
        sum_dense(t, arguments, KRM_I8);
    else
        sum_dense(t, arguments, KRM_F32);
}

/* Adds up the lanes whose numbers differ only in the bits of `lanes`. */
KRM_DEVICE void sum_lanes(bool integers, float *sums, uint32_t count, uint32_t lanes)
{
    KRM_UNROLL
    for (uint32_t bit = 1; bit < KRM_WAVE; bit *= 2) {
        if (!(lanes & bit))
            continue;
        KRM_UNROLL
        for (uint32_t i = 0; i < count; i++)
            sums[i] = add_sums(integers, sums[i], krm_shuffle_xor(sums[i], bit));
    }
}

KRM_KERNEL(SKINNY_MAX_THREADS) gemv(skinny_arguments arguments)
{
    skinny_block block = place_block(&arguments, ROWS);
    if (!block.rows)
        return;
    /* Neighbouring threads take neighbouring weights. */
    uint32_t groups_log2 = arguments.columns_log2 - __builtin_ctz(COLUMNS);
    uint32_t slices_log2 = arguments.threads_log2 - groups_log2, index = krm_thread_index(0);
    uint32_t slice_shift = FORM == SKINNY_COLUMNS ? groups_log2 : 0;
    uint32_t slice_bits = ((1u << slices_log2) - 1) << slice_shift;
    uint32_t column =
        ((index & ~slice_bits) >> (FORM == SKINNY_COLUMNS ? 0 : slices_log2)) * COLUMNS;

    thread t = {.slice = (index & slice_bits) >> slice_shift,
                .slices = 1u << slices_log2,
                .stagger = block.stagger};
    KRM_UNROLL
    for (uint32_t row = 0; row < ROWS; row++)
        t.x[row] = activations_of(&arguments, block, row);
    KRM_UNROLL
    for (uint32_t i = 0; i < COLUMNS; i++)
        t.w[i] = weights_of(&arguments, block, column + i);
    sum(&t, &arguments);

    bool integers = FORM != SKINNY_QUANTISED && arguments.w_type == KRM_I8;
    bool normalises = FORM != SKINNY_QUANTISED && arguments.norm_weight;
    uint32_t lanes = slice_bits % KRM_WAVE, merged_log2 = __builtin_popcount(lanes);
    uint32_t slice = t.slice >> merged_log2, slices = t.slices >> merged_log2;
    KRM_UNROLL
    for (uint32_t row = 0; row < ROWS; row++) {
        if (row >= block.rows)
            continue;
        union {
            columns sums;
            float all[COLUMNS + 1];
        } own = {t.sums[row]};
        own.all[COLUMNS] = t.squares[row];
        if (integers)
            sum_lanes(true, own.all, COLUMNS, lanes);
        else
            sum_lanes(false, own.all, COLUMNS + (FORM != SKINNY_QUANTISED), lanes);
        if (index & lanes)
            continue;
        *(KRM_LDS columns *)partial_sum(&arguments, block, slice, row, column) = own.sums;
        if (normalises && !column)
            *partial_squares(&arguments, block, slices, slice, row) = own.all[COLUMNS];
    }
    finish_block(&arguments, block, integers, normalises, slices);
}
