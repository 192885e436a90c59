/* Conversions to and from floats of 8 bits or fewer, with scaling and stochastic rounding. The
 * name gives the formats and the count. Sources: CDNA4 ISA 7.3 and 12.11; RDNA4 ISA 7.6. */
#include <stdio.h>

#include "vgpu/shader/bits.h"
#include "vgpu/shader/decode.h"
#include "vgpu/shader/wave.h"

enum { WIDEST_OPERAND = 32 }; /* registers */

static uint32_t source_word(const wave *w, const valu_source *source, unsigned word, uint64_t lane)
{
    return source->vector ? *wave_lane(w, source->reg + word, lane)
                          : scalar_word(w, &source->scalar, word > 0);
}

static float read_element(const wave *w, const convert_op *op, unsigned index, uint64_t lane)
{
    const valu_source *source = &op->values[index % op->value_count];
    unsigned first = op->source_shift + index / op->value_count * op->from->bits;
    uint32_t low = source_word(w, source, first / 32, lane),
             high = source_word(w, source, (first + op->from->bits - 1) / 32, lane);
    float value = format_decode(op->from, (uint32_t)(join(low, high) >> first % 32));
    value = source->clear ? fabsf(value) : value;
    return source->flip ? -value : value;
}

/* Adds random bits below the last that the format keeps, and cuts them off. */
static float round_at_random(float value, const float_format *to, uint32_t random)
{
    unsigned dropped = 23 - to->mantissa_bits;
    return isfinite(value)
               ? as_float((float_bits(value) + (random >> (32 - dropped))) >> dropped << dropped)
               : value;
}

static void convert_lane(wave *w, const convert_op *op, uint64_t lane)
{
    unsigned words = (op->count * op->to->bits + 31u) / 32;
    uint32_t result[WIDEST_OPERAND] = {*wave_lane(w, op->d, lane)};
    uint32_t random = op->stochastic ? source_word(w, &op->seed, 0, lane) : 0;
    double scale = op->scaled ? block_scale(source_word(w, &op->scale, 0, lane) >> 23) : 1;
    bool saturate = w->s[MODE] & MODE_FP16_SATURATE && op->to->bits < 32;
    for (unsigned i = 0; i < op->count; i++) {
        double value = read_element(w, op, i, lane);
        value = op->from->bits < op->to->bits ? value * scale : value / scale;
        if (op->stochastic) {
            value = round_at_random((float)value, op->to, random);
            random = next_random_bits(random);
        }
        packed_set((uint8_t *)result + op->target_shift / 8, i, op->to->bits,
                   format_encode(op->to, value, ROUND_EVEN, saturate));
    }
    for (unsigned word = 0; word < words; word++)
        *wave_lane(w, op->d + word, lane) = result[word];
}

static void run_convert(wave *w, const instruction *in)
{
    EACH_BIT (lane, wave_mask(w, EXEC))
        convert_lane(w, &in->convert, lane);
}

/* Which field of a register a narrow operand is in. Each generation spells that its own way. */
static void bind_fields(statement *line, convert_op *op)
{
    unsigned source_bits = op->count / op->value_count * op->from->bits,
             target_bits = op->count * op->to->bits;
    uint32_t selects = take_list(line, "op_sel", 1, 0);
    unsigned byte = (unsigned)take_number(line, "byte_sel", 0);
    const char *field = take_text(line, "src0_sel");
    if (field && *field != 'D')
        selects = (uint32_t)(field[strlen(field) - 1] - '0');
    if (source_bits == 8)
        op->source_shift = (uint8_t)(8 * (byte | (selects & 3)));
    else if (source_bits == 16)
        op->source_shift = line->operands[1].high || selects & 1 ? 16 : 0;
    if (target_bits == 8)
        op->target_shift = (uint8_t)(8 * (byte | (selects >> 2 & 3)));
    else if (target_bits == 16)
        op->target_shift = line->operands[0].high || selects_high_result(line) ? 16 : 0;
}

bool decode_convert(decoder *d)
{
    const char *rest = d->line->mnemonic;
    if (!skip_prefix(&rest, "v_cvt_"))
        return false;
    convert_op op = {.scaled = skip_prefix(&rest, "scalef32_")};
    op.stochastic = skip_prefix(&rest, "sr_");
    op.count = skip_prefix(&rest, "pk_")                                      ? 2
               : skip_prefix(&rest, "pk32_") || skip_prefix(&rest, "2xpk16_") ? 32
                                                                              : 1;
    char to[8], from[8];
    if (sscanf(rest, "%7[^_]_%7s", to, from) != 2)
        return false;
    op.to = format_named(to, d->isa->fp8_without_negative_zero);
    op.from = format_named(from, d->isa->fp8_without_negative_zero);
    if (!op.to || !op.from || (KRM_MIN(op.to->bits, op.from->bits) > 8 && !op.stochastic))
        return false;

    const operand *next = d->line->operands;
    op.value_count = (uint8_t)(d->line->operand_count - 1 - op.stochastic - op.scaled);
    if (op.value_count < 1 || op.value_count > 2)
        return false;
    op.d = bind_vector(d, next++);
    value_type type = op.from == &half_format ? TYPE_F16_PAIR
                      : op.from->bits == 16   ? TYPE_BF16_PAIR
                      : next->count == 2      ? TYPE_U64
                                              : TYPE_U32;
    for (unsigned i = 0; i < op.value_count; i++)
        op.values[i] = bind_source(d, next++, type);
    if (op.stochastic)
        op.seed = bind_source(d, next++, TYPE_U32);
    if (op.scaled)
        op.scale = bind_source(d, next, TYPE_F32);
    bind_fields(d->line, &op);
    d->out->convert = op;
    d->out->run = run_convert;
    return true;
}
