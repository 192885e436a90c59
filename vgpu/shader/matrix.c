/* Sources: RDNA3 ISA 7.9, RDNA4 ISA 7.12, CDNA4 ISA 7. Products are summed in order of K, rounding
 * each sum to fp32; the manuals leave the hardware's order open. */
#include "vgpu/shader/matrix.h"

#include "vgpu/shader/bits.h"
#include "vgpu/shader/valu.h"
#include "vgpu/shader/wave.h"

typedef struct items {
    _Alignas(64) float at[MOST_ITEMS * ITEM_LANES];
} items;

static void unpack_small(const wave *w, const matrix_input *input, unsigned count, items *out)
{
    float values[256];
    for (uint32_t bits = 0; bits < 1u << input->bits; bits++)
        values[bits] = input->format ? format_decode(input->format, bits)
                                     : (float)(input->is_signed ? sign_extend(bits, input->bits)
                                                                : (int32_t)bits);
    for (unsigned item = 0; item < count; item++) {
        unsigned first = item * input->bits, low = input->reg + first / 32,
                 high = input->reg + (first + input->bits - 1) / 32;
        for (unsigned lane = 0; lane < w->halves * LANES; lane++)
            out->at[item * ITEM_LANES + lane] =
                values[join(*wave_lane(w, low, lane), *wave_lane(w, high, lane)) >> first % 32 &
                       low_bits(input->bits)];
    }
}

INLINE void unpack(const wave *w, const matrix_input *input, unsigned count, items *out)
{
    if (input->bits <= 8) {
        unpack_small(w, input, count, out);
        return;
    }
    const uint32_t flip = input->flip;
    for (unsigned half = 0; half < w->halves; half++) {
        for (unsigned item = 0; item < count; item++) {
            const uint32_t *restrict from = w->v[half][input->reg + item * input->bits / 32];
            float *restrict to = &out->at[item * ITEM_LANES + half * LANES];
            const unsigned shift = item % 2 * 16;
            if (input->element == ELEMENT_F16) {
                KEEP_LOOP
                EACH_LANE (i)
                    to[i] = from_half((from[i] ^ flip) >> shift);
            } else if (input->element == ELEMENT_BF16) {
                EACH_LANE (i)
                    to[i] = from_bfloat((from[i] ^ flip) >> shift);
            } else {
                const uint32_t kept = input->element == ELEMENT_XF32 ? ~0x1FFFu : UINT32_MAX;
                EACH_LANE (i)
                    to[i] = as_float(from[i] & kept);
            }
        }
    }
}

/* Two of each four values are stored, and two bits of the index say where each belongs. */
static void expand_sparse(const wave *w, const matrix_op *op, unsigned count, items *a)
{
    for (unsigned lane = 0; lane < w->halves * LANES; lane++) {
        uint32_t index = *wave_lane(w, op->index, lane) >> op->index_shift;
        float dense[MOST_ITEMS] = {0};
        for (unsigned item = 0; item < count / 2; item++)
            // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): unpack filled these
            dense[item / 2 * 4 + (index >> 2 * item & 3)] += a->at[item * ITEM_LANES + lane];
        for (unsigned item = 0; item < count; item++)
            a->at[item * ITEM_LANES + lane] = dense[item];
    }
}

static void permute_items(items *values, unsigned count, const uint8_t from[ITEM_LANES])
{
    for (float *item = values->at; item < values->at + count * ITEM_LANES; item += ITEM_LANES) {
        float before[ITEM_LANES];
        memcpy(before, item, sizeof before);
        for (unsigned lane = 0; lane < ITEM_LANES; lane++)
            item[lane] = before[from[lane] % ITEM_LANES];
    }
}

/* CBSZ and ABID give one block of A to its neighbours, as AMD's calculator has it; the formula in
 * CDNA4 ISA 7.1.6.1 agrees only when the group is all of the blocks. BLGP moves B's lanes. */
static void apply_patterns(const matrix_op *op, items *a, items *b)
{
    static const uint8_t sixteens[8][4] = {{0, 1, 2, 3}, {0, 1, 0, 1}, {2, 3, 2, 3}, {1, 2, 3, 0},
                                           {0, 0, 0, 0}, {1, 1, 1, 1}, {2, 2, 2, 2}, {3, 3, 3, 3}};
    unsigned span = (unsigned)op->size << op->broadcast_size;
    uint8_t from_a[ITEM_LANES], from_b[ITEM_LANES];
    for (unsigned lane = 0; lane < ITEM_LANES; lane++) {
        from_a[lane] =
            (uint8_t)(lane - lane % span + op->broadcast_block * op->size + lane % op->size);
        from_b[lane] = (uint8_t)(sixteens[op->b_pattern][lane / 16] * 16 + lane % 16);
    }
    permute_items(a, op->a.items, from_a);
    permute_items(b, op->b.items, from_b);
}

INLINE void check_repeated(wave *w, const instruction *in, const matrix_input *input, char name)
{
    uint32_t differences = 0;
    for (unsigned reg = input->reg; reg < input->reg + input->bits / 2u; reg++)
        for (unsigned half = 0; half < w->halves; half++)
            for (unsigned i = 0; i < 16; i++)
                differences |= (w->v[half][reg][i] ^ w->v[0][reg][i]) |
                               (w->v[half][reg][16 + i] ^ w->v[0][reg][i]);
    if (differences)
        run_report(w->run, &(finding){"illegal-operands", in->pc, in->pc, 0},
                   "Matrix %c differs between groups of 16 lanes. This chip's WMMA needs the data "
                   "of lanes 0 to 15 repeated in each of the others.",
                   name);
}

/* Exact products, so that multiplying and then adding equals a fused multiply-add. */
INLINE void multiply_tiles(const matrix_op *op, const items *a, const items *b, items *sums)
{
    enum { COLUMNS = 16, ROWS = 8 };
    typedef float strip __attribute__((vector_size(COLUMNS * sizeof(float)), may_alias));
    for (unsigned first = 0; first < op->blocks * op->size; first += ROWS) {
        unsigned start = first / op->size * op->size;
        for (unsigned column = 0; column < op->size; column += COLUMNS) {
            strip sum[ROWS];
#pragma GCC unroll 8
            for (unsigned i = 0; i < ROWS; i++)
                sum[i] = *(strip *)&sums->at[op->row_at[first + i] + column];
            for (unsigned k = 0; k < op->k; k++) {
                const strip right = *(const strip *)&b->at[op->b_at[k] + start + column];
                const float *left = &a->at[op->a_at[k] + first];
#pragma GCC unroll 8
                for (unsigned i = 0; i < ROWS; i++)
                    sum[i] += left[i] * right;
            }
#pragma GCC unroll 8
            for (unsigned i = 0; i < ROWS; i++)
                *(strip *)&sums->at[op->row_at[first + i] + column] = sum[i];
        }
    }
}

static double scale_of(const wave *w, const valu_source *scale, unsigned lane)
{
    if (scale->vector)
        return block_scale(*wave_lane(w, scale->reg, lane) >> scale->shift);
    uint32_t bits = scalar_word(w, &scale->scalar, 0);
    return block_scale(bits >> (scale->type == TYPE_F32 ? 23 : scale->shift));
}

/* For fp32 inputs, 4 by 4 blocks, and scales, each of which covers 32 values of K. */
static void multiply_elements(const wave *w, const matrix_op *op, const items *a, const items *b,
                              items *sums)
{
    for (unsigned i = 0; i < op->blocks * op->size; i++) {
        for (unsigned j = 0; j < op->size; j++) {
            float *sum = &sums->at[op->row_at[i] + j];
            unsigned column = i / op->size * op->size + j;
            double scale = 1;
            for (unsigned k = 0; k < op->k; k++) {
                if (op->scaled && k % 32 == 0)
                    scale = scale_of(w, &op->a.scale, k / 32 * op->size + i) *
                            scale_of(w, &op->b.scale, k / 32 * op->size + j);
                *sum =
                    (float)((double)a->at[op->a_at[k] + i] * b->at[op->b_at[k] + column] * scale +
                            *sum);
            }
        }
    }
}

/* The register and field of one item of C or of the result. */
static valu_source item_source(const matrix_op *op, unsigned item)
{
    valu_source source = op->c;
    source.reg = (uint16_t)(source.reg + (source.vector ? item >> op->result_packed : 0));
    source.shift = source.vector && (op->result_packed ? item % 2 : op->result_high) ? 16 : 0;
    return source;
}

INLINE void load_sums(const wave *w, const matrix_op *op, items *sums)
{
    for (unsigned half = 0; half < w->halves; half++) {
        for (unsigned item = 0; item < (unsigned)op->result_regs << op->result_packed; item++) {
            float *to = &sums->at[item * ITEM_LANES + half * LANES];
            if (op->result == TYPE_U32) {
                memset(to, 0, sizeof(row));
            } else if (op->c.plain && op->c.vector) {
                memcpy(to, w->v[half][op->c.reg + item], sizeof(row));
            } else {
                row buffer[2];
                valu_source source = item_source(op, item);
                memcpy(to, valu_fetch(w, &source, half, buffer), sizeof(row));
            }
        }
    }
}

static void store_converted(wave *w, const matrix_op *op, unsigned half, const items *sums)
{
    /* C may overlap the result. */
    row results[MOST_ITEMS], buffer[2];
    memcpy(results, w->v[half][op->d], op->result_regs * sizeof(row));
    for (unsigned item = 0; item < (unsigned)op->result_regs << op->result_packed; item++) {
        const float *sum = &sums->at[item * ITEM_LANES + half * LANES];
        uint32_t *to = results[item >> op->result_packed];
        if (op->result == TYPE_U32) {
            valu_source source = item_source(op, item);
            const uint32_t *addend = valu_fetch(w, &source, half, buffer);
            EACH_LANE (i) {
                int64_t total = (int64_t)sum[i] + (int32_t)addend[i];
                to[i] =
                    (uint32_t)(op->clamp ? KRM_MIN(KRM_MAX(total, INT32_MIN), INT32_MAX) : total);
            }
        } else {
            unsigned shift = (op->result_packed ? item % 2 : op->result_high) ? 16 : 0;
            EACH_LANE (i)
                to[i] = (to[i] & ~(0xFFFFu << shift)) |
                        (op->result == TYPE_F16 ? to_half(sum[i]) : to_bfloat(sum[i])) << shift;
        }
    }
    memcpy(w->v[half][op->d], results, op->result_regs * sizeof(row));
}

/* Source: CDNA2 ISA, the table of MFMA opcodes. */
static void flush_denormals(items *values, unsigned count, matrix_element element)
{
    const float smallest_normal = element == ELEMENT_F16 ? 0x1p-14f : 0x1p-126f;
    for (float *value = values->at; value < values->at + count * ITEM_LANES; value++)
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): CDNA fills all 64 lanes
        *value = fabsf(*value) < smallest_normal ? copysignf(0, *value) : *value;
}

/* Integer products are summed as floats too: no sum of them reaches 2^24. EXEC has no effect. */
INLINE void multiply(wave *w, const instruction *in)
{
    const matrix_op *op = in->matrix;
    items a, b, sums;
    if (op->repeated_inputs) {
        check_repeated(w, in, &op->a, 'A');
        check_repeated(w, in, &op->b, 'B');
    }
    unpack(w, &op->a, op->a.items >> op->sparse, &a);
    unpack(w, &op->b, op->b.items, &b);
    if (op->sparse)
        expand_sparse(w, op, op->a.items, &a);
    if (op->broadcast_size || op->b_pattern)
        apply_patterns(op, &a, &b);
    if (op->flushes) {
        flush_denormals(&a, op->a.items, op->a.element);
        flush_denormals(&b, op->b.items, op->b.element);
    }
    load_sums(w, op, &sums);
    if (op->size < 16 || op->scaled || op->a.element == ELEMENT_F32)
        multiply_elements(w, op, &a, &b, &sums);
    else
        multiply_tiles(op, &a, &b, &sums);
    if (op->flushes)
        flush_denormals(&sums, op->result_regs, ELEMENT_F32);
    for (unsigned half = 0; half < w->halves; half++) {
        if (op->result != TYPE_F32)
            store_converted(w, op, half, &sums);
        for (unsigned item = 0; op->result == TYPE_F32 && item < op->result_regs; item++)
            memcpy(w->v[half][op->d + item], &sums.at[item * ITEM_LANES + half * LANES],
                   sizeof(row));
    }
}

VERSIONED(run_matrix, void, (wave * w, const instruction *in), multiply(w, in));

static double read_double(const wave *w, unsigned reg, unsigned at, uint32_t flip)
{
    reg += at / ITEM_LANES * 2;
    return as_double(
        join(*wave_lane(w, reg, at % ITEM_LANES), *wave_lane(w, reg + 1, at % ITEM_LANES) ^ flip));
}

static void run_double_matrix(wave *w, const instruction *in)
{
    const matrix_op *op = in->matrix;
    double sums[4 * ITEM_LANES] = {0};
    for (unsigned i = 0; i < op->blocks * op->size; i++) {
        for (unsigned j = 0; j < op->size; j++) {
            unsigned at = op->row_at[i] + j, column = i / op->size * op->size + j;
            sums[at] = op->c.vector
                           ? read_double(w, op->c.reg, at, op->c.flip)
                           : as_double(scalar_read(w, &op->c.scalar) ^ join(0, op->c.flip));
            for (unsigned k = 0; k < op->k; k++)
                sums[at] =
                    fma(read_double(w, op->a.reg, op->a_at[k] + i, op->a.flip),
                        read_double(w, op->b.reg, op->b_at[k] + column, op->b.flip), sums[at]);
        }
    }
    for (unsigned reg = 0; reg < op->result_regs; reg++)
        for (unsigned lane = 0; lane < ITEM_LANES; lane++)
            *wave_lane(w, op->d + reg, lane) =
                (uint32_t)(double_bits(sums[reg / 2 * ITEM_LANES + lane]) >> reg % 2 * 32);
}

void matrix_skip(wave *w, const matrix_op *op)
{
    size_t bytes = op->result_regs * sizeof(row);
    for (unsigned half = 0; half < w->halves; half++) {
        if (!op->c.vector)
            memset(w->v[half][op->d], 0, bytes);
        else if (op->c.reg != op->d)
            memmove(w->v[half][op->d], w->v[half][op->c.reg], bytes);
    }
}

handler *matrix_handler(const decoder *d)
{
    return d->out->matrix->result == TYPE_F64 ? run_double_matrix : run_matrix[d->level];
}
