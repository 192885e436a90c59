/* A decoded instruction: the function that runs it, and its operands in that function's terms. */
#pragma once

#include "vgpu/shader/floats.h"
#include "vgpu/shader/shader.h"
#include "vgpu/shader/syntax.h"

typedef struct wave wave;
typedef struct instruction instruction;
typedef void handler(wave *w, const instruction *in);

/* Each word is its slot ORed with its constant, so that reading needs no branch. */
typedef struct scalar_source {
    uint32_t constant[2];
    uint8_t slot[2];
} scalar_source;

typedef struct scalar_target {
    uint8_t slot[2];
} scalar_target;

/* The letters of a signature, which gives the types of an instruction's results and sources. */
typedef enum value_type {
    TYPE_NONE = 0,
    TYPE_U16 = 'w',
    TYPE_I16 = 's',
    TYPE_F16 = 'h',
    TYPE_BF16 = 'b',
    TYPE_F16_BITS = 'r', /* takes fp16 constants, but is not widened */
    TYPE_U32 = 'u',
    TYPE_F32 = 'f',
    TYPE_U16_PAIR = 'W',
    TYPE_F16_PAIR = 'H',
    TYPE_BF16_PAIR = 'B',
    TYPE_U64 = 'q',
    TYPE_I64 = 'l',
    TYPE_F64 = 'd',
    TYPE_MASK = 'm', /* a bit for each lane */
} value_type;

INLINE unsigned type_bits(value_type type)
{
    if (type == TYPE_U64 || type == TYPE_I64 || type == TYPE_F64)
        return 64;
    return type == TYPE_U16 || type == TYPE_I16 || type == TYPE_F16 || type == TYPE_BF16 ||
                   type == TYPE_F16_BITS
               ? 16
               : 32;
}

INLINE bool is_float(value_type type)
{
    return type == TYPE_F16 || type == TYPE_BF16 || type == TYPE_F32 || type == TYPE_F64;
}

INLINE bool is_pair(value_type type)
{
    return type == TYPE_U16_PAIR || type == TYPE_F16_PAIR || type == TYPE_BF16_PAIR;
}

/* The queues in which memory operations complete. All but the scalar one keep their order. */
typedef enum wait_queue {
    QUEUE_LOAD,
    QUEUE_STORE,
    QUEUE_LDS,
    QUEUE_SCALAR,
    QUEUE_COUNT
} wait_queue;
#define NO_WAIT UINT8_MAX

typedef struct scalar_op {
    scalar_source a, b;
    scalar_target target;
    uint8_t bits;
    uint8_t wait[QUEUE_COUNT]; /* how many may stay outstanding */
    uint32_t immediate;
    uint64_t destination;
} scalar_op;

/* The meaning of a vector instruction, for 32 lanes. 16-bit values come and go widened to 32 bits,
 * and 64-bit ones take two rows. `extra` is the lane mask that the instruction reads, a constant,
 * or else MODE. Returns the lane mask that it writes. `d` may be a source. */
typedef uint32_t lane_kernel(uint32_t *d, const uint32_t *a, const uint32_t *b, const uint32_t *c,
                             uint32_t extra);

typedef struct valu_source {
    bool vector, wide, plain; /* plain: all of the bits, unchanged */
    uint16_t reg;
    uint8_t type;
    uint8_t shift, bits, pair_shift; /* the field to read; for a pair, where its upper half is */
    bool sign_extend;
    uint32_t clear, flip; /* abs and neg */
    scalar_source scalar;
} valu_source;

typedef enum unused_bits { UNUSED_KEPT, UNUSED_ZERO, UNUSED_SIGN } unused_bits;

typedef struct valu_target {
    uint16_t reg;
    uint8_t type, rows, shift, bits, unused;
    bool clamp;
    float scale; /* omod, or zero */
} valu_target;

/* A packed or dual instruction has two of these. */
typedef struct valu_part {
    lane_kernel *kernel;
    valu_target target;
    bool flushes; /* ignores fp32 denormals, whatever the mode */
    scalar_source extra;
    valu_source sources[3];
} valu_part;

#define NO_LANE UINT8_MAX

typedef struct dpp_control {
    bool enabled, zero_if_missing, fetch_inactive;
    uint8_t source; /* which of the kernel's sources crosses lanes */
    uint64_t writable;
    uint8_t from[2 * LANES];
} dpp_control;

/* Bits for the operands that M0 displaces, as s_set_gpr_idx_on numbers them. */
enum { RELATIVE_SOURCE = 1, RELATIVE_TARGET = 8 };

typedef struct quick_part {
    lane_kernel *kernel;
    uint16_t d, sources[3];
} quick_part;

typedef struct valu_op {
    /* Shares a cache line with the handler: all that plain operations on VGPRs need. */
    quick_part quick[2];
    uint8_t part_count, relative;
    bool writes_mask, writes_exec;
    scalar_target scalar; /* takes the mask, or a uniform result */
    valu_part parts[2];
    dpp_control dpp;
} valu_op;

typedef struct lane_op {
    uint16_t d, a, b;
    scalar_source x, y;
    scalar_target target;
    uint32_t control;
    bool fetch_inactive, zero_if_missing;
} lane_op;

/* A conversion to or from a float of 8 bits or fewer, or one with stochastic rounding. */
typedef struct convert_op {
    const float_format *from, *to;
    valu_source values[2], seed, scale;
    uint16_t d;
    uint8_t count, value_count, source_shift, target_shift;
    bool stochastic, scaled;
} convert_op;

typedef enum memory_space {
    SPACE_GLOBAL,
    SPACE_FLAT,
    SPACE_SCRATCH,
    SPACE_BUFFER,
    SPACE_LDS
} memory_space;
typedef enum memory_action { ACTION_LOAD, ACTION_STORE, ACTION_ATOMIC } memory_action;
typedef enum register_part { PART_WHOLE, PART_LOW, PART_HIGH } register_part;

typedef struct atomic_op {
    uint8_t operation, type;
    bool is_signed, flushes;
} atomic_op;

typedef struct memory_op {
    uint8_t space, action, scope, part;
    uint8_t bytes, address_regs;
    uint8_t accesses;        /* two for LDS instructions with two addresses */
    uint8_t transposed_bits; /* the element size of a transposing load */
    bool sign_extend, clears_other_half, returns, polls, to_lds, adds_lane, indexed, offset_in_vgpr;
    uint16_t address, result, data[2];
    uint8_t resource;
    atomic_op atomic;
    int32_t offset[2];
    scalar_source base, scalar_offset;
} memory_op;

typedef enum matrix_element {
    ELEMENT_F16,
    ELEMENT_BF16,
    ELEMENT_F32,
    ELEMENT_XF32,
    ELEMENT_F64,
    ELEMENT_INTEGER,
    ELEMENT_SMALL,
} matrix_element;

typedef struct matrix_input {
    const float_format *format;
    uint16_t reg;
    uint8_t element, bits, items; /* values of K in each lane, once a sparse matrix is expanded */
    bool is_signed;
    uint32_t flip;
    valu_source scale;
} matrix_input;

enum { LARGEST_K = 128, MOST_RESULT_ROWS = 64 };

typedef struct matrix_op {
    matrix_input a, b;
    valu_source c;
    uint16_t d, index;
    uint8_t size, k, blocks; /* each block's result is size by size */
    uint8_t result, result_regs, index_shift, broadcast_size, broadcast_block, b_pattern;
    bool sparse, scaled, clamp, flushes, repeated_inputs, result_packed, result_high;
    /* As item * 64 + lane: where each row of the result starts, and each K of block 0's inputs. */
    uint16_t row_at[MOST_RESULT_ROWS], a_at[LARGEST_K], b_at[LARGEST_K];
} matrix_op;

/* The wait checker numbers the vector slots first, then the scalar ones that loads can write. */
enum { TRACKED_SCALARS = 128, REGISTER_WORDS = (VECTOR_SLOTS + TRACKED_SCALARS) / 64 };

struct instruction {
    _Alignas(64) handler *run;
    union {
        scalar_op scalar;
        valu_op valu;
        lane_op lane;
        convert_op convert;
        memory_op memory;
        matrix_op *matrix; /* owned, where is_matrix */
        char problem[LONGEST_TEXT];
    };
    uint64_t pc;
    uint64_t uses[REGISTER_WORDS]; /* read or written at issue */
    uint32_t low_sgprs_read, low_sgprs_written;
    uint16_t late_first, late_count; /* written on completion */
    uint16_t vgprs, agprs, sgprs;    /* one more than the highest named */
    uint8_t size;
    bool ends_block, is_matrix, accesses_memory, accesses_lds;
};
