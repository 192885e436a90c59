/* What the memory instructions share: moving data between registers and memory, LDS, atomics. */
#pragma once

#include "vgpu/shader/decode.h"
#include "vgpu/shader/wave.h"

/* Data in memory's order, one lane after another. */
typedef struct staging {
    _Alignas(64) uint32_t words[4 * LANES];
} staging;

INLINE unsigned staging_stride(unsigned bytes)
{
    return bytes <= 4 ? 4 : bytes <= 8 ? 8 : 16;
}

INLINE uint8_t *staged_lane(staging *data, unsigned bytes, uint64_t lane)
{
    return (uint8_t *)data->words + lane * staging_stride(bytes);
}

/* Runs `statement` with `size` as a constant equal to `bytes`. */
#define WITH_SIZE_CASE(n, statement) \
    case n: {                        \
        enum { size = (n) };         \
        statement;                   \
        break;                       \
    }
#define WITH_SIZE(bytes, statement)   \
    switch (bytes) {                  \
        WITH_SIZE_CASE(1, statement)  \
        WITH_SIZE_CASE(2, statement)  \
        WITH_SIZE_CASE(4, statement)  \
        WITH_SIZE_CASE(8, statement)  \
        WITH_SIZE_CASE(12, statement) \
        WITH_SIZE_CASE(16, statement) \
    default:                          \
        break;                        \
    }

/* Reads for every lane, so those that are inactive need harmless offsets. */
INLINE void gather_lanes(staging *restrict to, const uint8_t *base, const uint32_t *offset,
                         unsigned bytes)
{
#pragma GCC unroll 8
    EACH_LANE (i) {
        if (bytes < 4)
            to->words[i] = 0;
        memcpy(staged_lane(to, bytes, i), base + offset[i], bytes);
        /* Keeps the compiler from gather instructions, which are slower than plain loads. */
        __asm__("");
    }
}

INLINE void scatter_lanes(uint8_t *base, const uint32_t *offset, uint32_t lanes, staging *from,
                          unsigned bytes)
{
    EACH_BIT (i, lanes)
        memcpy(base + offset[i], staged_lane(from, bytes, i), bytes);
}

INLINE void stage_rows(staging *restrict to, const uint32_t *restrict rows, unsigned bytes,
                       unsigned shift)
{
    const unsigned stride = staging_stride(bytes) / 4;
    KEEP_LOOP
    EACH_LANE (i)
        for (unsigned word = 0; word < stride; word++)
            to->words[i * stride + word] =
                4 * word < bytes ? rows[word * LANES + i] >> (bytes < 4 ? shift : 0) : 0;
}

INLINE void stage_registers(staging *to, const uint32_t *rows, const memory_op *op)
{
    WITH_SIZE(op->bytes, stage_rows(to, rows, size, op->part == PART_HIGH ? 16 : 0));
}

INLINE void unstage_words(uint32_t *restrict rows, const staging *restrict from, unsigned bytes)
{
    KEEP_LOOP
    EACH_LANE (i)
        for (unsigned word = 0; word < bytes / 4; word++)
            rows[word * LANES + i] = from->words[i * (staging_stride(bytes) / 4) + word];
}

INLINE void unstage_narrow(uint32_t *restrict value, const uint32_t *restrict old,
                           const staging *from, const memory_op *op)
{
    const unsigned bits = op->sign_extend ? 8u * op->bytes : 32,
                   shift = op->part == PART_HIGH ? 16 : 0;
    const uint32_t field = op->part == PART_WHOLE ? UINT32_MAX : 0xFFFFu << shift,
                   kept = op->clears_other_half ? 0 : ~field;
    KEEP_LOOP
    EACH_LANE (i)
        value[i] = ((uint32_t)sign_extend(from->words[i], bits) << shift & field) | (old[i] & kept);
}

INLINE void unstage_registers(uint32_t *rows, const staging *from, const memory_op *op,
                              unsigned bytes, uint32_t lanes)
{
    if (bytes >= 4 && lanes == ALL_LANES) {
        unstage_words(rows, from, bytes);
        return;
    }
    _Alignas(64) uint32_t value[4 * LANES];
    if (bytes < 4)
        unstage_narrow(value, rows, from, op);
    else
        unstage_words(value, from, bytes);
    for (unsigned word = 0; word < (bytes + 3) / 4; word++)
        row_merge(rows + word * LANES, value + word * LANES, lanes);
}

/* Writes a transposing load's result, from what each half's lanes read. */
void unstage_transposed(wave *w, const instruction *in, staging data[2]);

/* Moves data between `data` and LDS, or does the atomic. The caller sets the access's addresses,
 * lanes, size, action and queue. */
void lds_transfer(wave *w, const instruction *in, unsigned half, lds_access *access, staging *data);
handler *lds_handler(const decoder *d);
void run_lds_counter(wave *w, const instruction *in);
handler *vector_memory_handler(const decoder *d);

/* Reads a name such as "max_rtn_i32" or "umax_x2". Returns the value's size, or 0 if it is none. */
unsigned parse_atomic(char *name, atomic_op *out, bool *compare_first);
bool atomic_takes_two(const atomic_op *op);
bool atomic_swaps(const atomic_op *op);
/* Returns what `target`, which is aligned, held before. */
uint64_t atomic_update(wave *w, const memory_op *op, uint64_t value, uint64_t second, void *target);
/* Does one lane's atomic on `target`, which is aligned. */
void atomic_run(wave *w, const memory_op *op, uint64_t lane, void *target);
bool check_atomic_alignment(wave *w, const instruction *in, uint64_t address);

/* The scope that an instruction's cache bits ask for. `*returns` is set if an atomic would return.
 */
vgpu_scope take_cache_bits(decoder *d, bool *returns);
