/* Moves a thread's tile between memory and fp32 registers. Types and strides are chosen at run
 * time, once for each tile. A kernel may first define TILE_RUNS, and EVERY_TYPE if it needs more
 * than the three floats. Otherwise an int32 travels as the bits of a float. */
#pragma once

#include <kermes/tile.h>

#include "kernels/arguments.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/layers/arguments.h"

#ifndef TILE_RUNS
#define TILE_RUNS LAYER_RUNS
#endif
#ifndef EVERY_TYPE
#define EVERY_TYPE false
#endif

static_assert(LAYER_RUN == EPILOGUE_RUN);

#define EACH_RUN(r) EPILOGUE_EACH(r, TILE_RUNS)
#define EACH_ELEMENT(r, i) EACH_RUN(r) EPILOGUE_EACH(i, LAYER_RUN)

typedef struct tile {
    epilogue_run runs[TILE_RUNS];
} tile;

typedef struct place {
    uint32_t row, piece;
    uint32_t column, step; /* of its first run, and to the next */
    uint32_t end;          /* of the piece; 0 if there is none */
} place;

KRM_DEVICE place place_in(const layer_cut *cut, uint32_t row, uint32_t piece, uint32_t thread,
                          uint32_t group)
{
    uint32_t start = piece * cut->piece_columns;
    bool exists = row < cut->rows && piece < cut->pieces;
    return (place){row, piece, start + thread * LAYER_RUN, group * LAYER_RUN,
                   exists ? krm_min(start + cut->piece_columns, cut->columns) : 0};
}

/* In the first pass. */
KRM_DEVICE place own_place(const layer_cut *cut)
{
    uint32_t row = krm_block_index(0) * cut->groups + krm_thread_index(1), piece = 0;
    if (cut->pieces > 1) {
        uint32_t divisor = cut->rows_first ? cut->rows : cut->pieces;
        uint32_t outer = row / divisor, inner = row % divisor;
        row = cut->rows_first ? inner : outer;
        piece = cut->rows_first ? outer : inner;
    }
    return place_in(cut, row, piece, krm_thread_index(0), cut->group);
}

KRM_DEVICE place in_pass(place at, uint32_t pass)
{
    at.column += pass * TILE_RUNS * at.step;
    at.row = krm_opaque(at.row);
    at.end = krm_opaque(at.end);
    return at;
}

/* To read a piece and then write it takes 2 passes - 1 steps. The last tile stays in registers, and
 * the others are read again backwards, while the cache has most of them. */
KRM_DEVICE place in_step(place at, uint32_t step, uint32_t passes)
{
    return in_pass(at, step < passes ? step : 2 * passes - 2 - step);
}

/* How many of a run's elements exist. */
KRM_DEVICE uint32_t count_in(place at, uint32_t run)
{
    return krm_min(__builtin_elementwise_sub_sat(at.end, at.column + run * at.step), LAYER_RUN);
}

KRM_DEVICE bool has_run(place at, uint32_t run)
{
    return at.column + run * at.step < at.end;
}

KRM_DEVICE epilogue_extent extent_of(place at, uint32_t run)
{
    return (epilogue_extent){LAYER_RUN, count_in(at, run)};
}

KRM_DEVICE uint32_t end_of_whole_runs(gemm_matrix matrix, place at)
{
    return matrix.inner_stride == 1 ? at.end - at.end % LAYER_RUN : 0;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define EACH_OTHER_RUN(r, start, at, whole_end)                                     \
    _Pragma("clang loop unroll(disable)")                                           \
    for (uint32_t r = 0, start = (at).column; r < TILE_RUNS; r++, start += (at).step) \
        if (start >= (whole_end) && start < (at).end)
// clang-format on

KRM_DEVICE epilogue_place element_at(uint32_t row, uint32_t column)
{
    return (epilogue_place){{krm_block_index(2), krm_block_index(1)}, row, column};
}

/* Read where it is used, since the scalar registers cannot hold them all. */
KRM_DEVICE layer_tensor tensor_of(const layer_arguments *arguments, layer_role role)
{
    return arguments->tensors[choice(role)];
}

KRM_DEVICE KRM_GLOBAL uint32_t *word_of_row(const layer_arguments *arguments, layer_role role,
                                            uint32_t row)
{
    gemm_matrix matrix = tensor_of(arguments, role).matrix;
    return (KRM_GLOBAL uint32_t *)matrix.data + offset_in(matrix, element_at(row, 0));
}

/* Defines load_NAME() and store_NAME(), which move packed runs. Whole, contiguous runs are all in
 * flight together. Any others follow one at a time, and are picked by comparisons, since an index
 * would need scratch. No step is the `else` of another, which would take registers for both. */
#define DEFINE_ACCESS(name, element)                                                             \
    typedef KRM_VECTOR(uint32_t, 2 * sizeof(element)) packed_##name;                             \
    typedef packed_##name unaligned_##name __attribute__((aligned(sizeof(element))));            \
                                                                                                 \
    KRM_DEVICE void load_##name(gemm_matrix matrix, place at, packed_##name out[TILE_RUNS])      \
    {                                                                                            \
        KRM_GLOBAL element *row =                                                                \
            (KRM_GLOBAL element *)matrix.data + offset_in(matrix, element_at(at.row, 0));        \
        EACH_RUN(r) __asm__ volatile("" : "=v"(out[r]));                                         \
        if (matrix.inner_stride == 0 && has_run(at, 0))                                          \
            EACH_RUN(r) out[r] = *row * (UINT32_MAX / (element)UINT32_MAX);                      \
        uint32_t end = end_of_whole_runs(matrix, at);                                            \
        EACH_RUN(r)                                                                              \
        if (at.column + r * at.step < end)                                                       \
            out[r] = *(KRM_GLOBAL unaligned_##name *)(row + (at.column + r * at.step));          \
        if (matrix.inner_stride == 0 || krm_wave_all(end == at.end))                             \
            return;                                                                              \
        matrix.data = (void *)row;                                                               \
        EACH_OTHER_RUN(r, column, at, end)                                                       \
        {                                                                                        \
            EPILOGUE_VECTOR(element) run;                                                        \
            EPILOGUE_LOAD(element, run, matrix, column * matrix.inner_stride, extent_of(at, r)); \
            EACH_RUN(k) out[k] = k == r ? (packed_##name)run : out[k];                           \
        }                                                                                        \
    }                                                                                            \
                                                                                                 \
    KRM_DEVICE void store_##name(gemm_matrix matrix, place at,                                   \
                                 const packed_##name runs[TILE_RUNS])                            \
    {                                                                                            \
        KRM_GLOBAL element *row =                                                                \
            (KRM_GLOBAL element *)matrix.data + offset_in(matrix, element_at(at.row, 0));        \
        uint32_t end = end_of_whole_runs(matrix, at);                                            \
        EACH_RUN(r)                                                                              \
        if (at.column + r * at.step < end)                                                       \
            *(KRM_GLOBAL unaligned_##name *)(row + (at.column + r * at.step)) = runs[r];         \
        if (krm_wave_all(end == at.end))                                                         \
            return;                                                                              \
        matrix.data = (void *)row;                                                               \
        EACH_OTHER_RUN(r, column, at, end)                                                       \
        {                                                                                        \
            packed_##name run = runs[0];                                                         \
            EACH_RUN(k) run = k == r ? runs[k] : run;                                            \
            EPILOGUE_STORE(element, (EPILOGUE_VECTOR(element))run, matrix,                       \
                           column * matrix.inner_stride, extent_of(at, r));                      \
        }                                                                                        \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_ACCESS(octets, uint8_t)
DEFINE_ACCESS(halves, uint16_t)
DEFINE_ACCESS(words, uint32_t)

/* Runs `statement` with `format`, which is a constant where the chip has instructions for it. */
#define WITH_FORMAT(value, statement)  \
    do {                               \
        krm_fp8_format format = value; \
        statement;                     \
    } while (0)
#ifdef KRM_NATIVE_E4M3
#define WITH_FORMAT_OF(type, statement)                                  \
    do {                                                                 \
        krm_fp8_format which = (type) - KRM_F8_E4M3;                     \
        if (which == KRM_NATIVE_E4M3)                                    \
            WITH_FORMAT(KRM_NATIVE_E4M3, statement);                     \
        else if (which == KRM_NATIVE_E5M2)                               \
            WITH_FORMAT(KRM_NATIVE_E5M2, statement);                     \
        else                                                             \
            WITH_FORMAT((KRM_NATIVE_E4M3 ^ 2) | (which & 1), statement); \
    } while (0)
#else
#define WITH_FORMAT_OF(type, statement) WITH_FORMAT((type) - KRM_F8_E4M3, statement)
#endif

KRM_DEVICE tile load_byte_tile(layer_tensor tensor, place at)
{
    packed_octets bits[TILE_RUNS];
    load_octets(tensor.matrix, at, bits);
    tile out = {};
    if (!tensor.type)
        EACH_RUN(r) out.runs[r].lo.lo = (KRM_VECTOR(float, 2))bits[r];
    else if (tensor.type == KRM_I8)
        EACH_ELEMENT(r, i) out.runs[r][i] = (int8_t)(bits[r][i / 4] >> i % 4 * 8);
    else
        WITH_FORMAT_OF(tensor.type, EACH_ELEMENT(r, i) out.runs[r][i] = krm_fp8_to_float(
                                        (uint8_t)(bits[r][i / 4] >> i % 4 * 8), format));
    return out;
}

/* Elements that do not exist are undefined. */
KRM_DEVICE tile load_tile(const layer_arguments *arguments, layer_role role, place at)
{
    layer_tensor tensor = tensor_of(arguments, role);
    bool every_type = EVERY_TYPE && role == LAYER_X;
    tile out;
    EACH_RUN(r) __asm__ volatile("" : "=v"(out.runs[r]));
    if (choice(tensor.bytes) == 2) {
        packed_halves bits[TILE_RUNS];
        load_halves(tensor.matrix, at, bits);
        if (every_type && !choice(tensor.type))
            EACH_RUN(r) out.runs[r].lo = (KRM_VECTOR(float, 4))bits[r];
        if (choice(tensor.type) == KRM_BF16)
            EACH_ELEMENT(r, i)
        out.runs[r][i] =
            KRM_BITS_AS(float, i % 2 ? bits[r][i / 2] & 0xFFFF0000 : bits[r][i / 2] << 16);
        if (choice(tensor.type) == KRM_F16)
            EACH_RUN(r)
        out.runs[r] = __builtin_convertvector((EPILOGUE_VECTOR(_Float16))bits[r], epilogue_run);
    }
    if (choice(tensor.bytes) == 4) {
        packed_words bits[TILE_RUNS];
        load_words(tensor.matrix, at, bits);
        EACH_RUN(r) out.runs[r] = (epilogue_run)bits[r];
    }
    if (every_type && choice(tensor.type) == KRM_I32)
        EACH_RUN(r)
    out.runs[r] = __builtin_convertvector((EPILOGUE_VECTOR(int32_t))out.runs[r], epilogue_run);
    if (every_type && choice(tensor.bytes) == 1)
        out = load_byte_tile(tensor, at);
    return out;
}

/* The instruction rounds towards zero, saturates, and gives 0 for NaN, none of which C promises. */
KRM_DEVICE int32_t to_integer(float value)
{
    int32_t integer;
    __asm__("v_cvt_i32_f32 %0, %1" : "=v"(integer) : "v"(value));
    return integer;
}

KRM_DEVICE uint32_t to_byte(float value)
{
    return __builtin_elementwise_min(__builtin_elementwise_max(to_integer(value), -128), 127) &
           0xFF;
}

KRM_DEVICE void store_byte_tile(layer_tensor tensor, place at, tile values)
{
    packed_octets bits[TILE_RUNS] = {};
    if (!tensor.type)
        EACH_RUN(r) bits[r] = (packed_octets)values.runs[r].lo.lo;
    else if (tensor.type == KRM_I8)
        EACH_ELEMENT(r, i) bits[r][i / 4] |= to_byte(values.runs[r][i]) << i % 4 * 8;
    else
        WITH_FORMAT_OF(tensor.type, EACH_ELEMENT(r, i) bits[r][i / 4] |=
                                    (uint32_t)krm_float_to_fp8(values.runs[r][i], format)
                                    << i % 4 * 8);
    store_octets(tensor.matrix, at, bits);
}

KRM_DEVICE void store_tile(const layer_arguments *arguments, layer_role role, place at, tile values)
{
    layer_tensor tensor = tensor_of(arguments, role);
    if (EVERY_TYPE && tensor.bytes == 1) {
        store_byte_tile(tensor, at, values);
    } else if (tensor.bytes == 4) {
        packed_words bits[TILE_RUNS];
        EACH_RUN(r) bits[r] = (packed_words)values.runs[r];
        if (EVERY_TYPE && tensor.type == KRM_I32)
            EACH_ELEMENT(r, i) bits[r][i] = to_integer(values.runs[r][i]);
        store_words(tensor.matrix, at, bits);
    } else {
        packed_halves bits[TILE_RUNS];
        if (EVERY_TYPE && !tensor.type)
            EACH_RUN(r) bits[r] = (packed_halves)values.runs[r].lo;
        else if (tensor.type == KRM_BF16)
            EACH_RUN(r) bits[r] = (packed_halves)narrow_run(KRM_BF16, values.runs[r]);
        else
            EACH_RUN(r) bits[r] = (packed_halves)narrow_run(KRM_F16, values.runs[r]);
        store_halves(tensor.matrix, at, bits);
    }
}

KRM_DEVICE tile fill_absent(tile values, place at, float filler)
{
    EACH_RUN(r)
    {
        uint32_t count = count_in(at, r);
        if (krm_wave_any(count < LAYER_RUN)) {
            count = krm_opaque(count); /* keeps the branch */
            EPILOGUE_EACH(i, LAYER_RUN) values.runs[r][i] = i < count ? values.runs[r][i] : filler;
        }
    }
    return values;
}

KRM_DEVICE float sum_of_run(epilogue_run run)
{
    KRM_VECTOR(float, 2) pair = (run.lo + run.hi).lo + (run.lo + run.hi).hi;
    return pair.x + pair.y;
}

KRM_DEVICE float sum_of(tile values)
{
    EPILOGUE_EACH(r, TILE_RUNS - 1) values.runs[0] += values.runs[r + 1];
    return sum_of_run(values.runs[0]);
}

/* `combine` over a group, in a fixed order, for all of its threads. Every thread of the block must
 * come here, and must pass a barrier before it comes again. */
#define group_reduce(value, combine, identity, group)                              \
    ({                                                                             \
        KRM_SHARED typeof_unqual(value) of_waves[LAYER_MAX_THREADS / KRM_WAVE];    \
        typeof_unqual(value) total = (value);                                      \
        KRM_UNROLL                                                                 \
        for (uint32_t bit = 1; bit < KRM_WAVE; bit *= 2)                           \
            if (bit < (group))                                                     \
                total = combine(total, krm_shuffle_xor(total, bit));               \
        if ((group) > KRM_WAVE) {                                                  \
            uint32_t thread = krm_opaque(krm_thread_index(0)),                     \
                     wave = thread % (LAYER_MAX_THREADS / KRM_WAVE);               \
            if (thread % KRM_WAVE == 0)                                            \
                of_waves[thread / KRM_WAVE] = total;                               \
            krm_barrier_shared();                                                  \
            total = wave < (group) / KRM_WAVE ? of_waves[wave] : (identity);       \
            total = krm_wave_reduce(total, combine, LAYER_MAX_THREADS / KRM_WAVE); \
        }                                                                          \
        total;                                                                     \
    })

#define group_sum(value, group) group_reduce(value, KRM_PLUS, 0, group)
#define group_max(value, least, group) group_reduce(value, __builtin_elementwise_max, least, group)
