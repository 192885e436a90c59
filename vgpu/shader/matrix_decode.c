/* Reads a matrix instruction's shape and types from its name, and works out its lane layout.
 * Sources: RDNA3 ISA 7.9, RDNA4 ISA 7.12.2, CDNA4 ISA 7.1.4 to 7.5. */
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "vgpu/shader/matrix.h"

static bool read_element(const decoder *d, const char *name, matrix_input *input)
{
    static const struct {
        const char *names;
        matrix_element element;
        uint8_t bits;
    } elements[] = {
        {"f16", ELEMENT_F16, 16},    {"bf16", ELEMENT_BF16, 16}, {"f32", ELEMENT_F32, 32},
        {"xf32", ELEMENT_XF32, 32},  {"f64", ELEMENT_F64, 64},   {"i8 iu8", ELEMENT_INTEGER, 8},
        {"iu4", ELEMENT_INTEGER, 4},
    };
    for (size_t i = 0; i < KRM_COUNT(elements); i++) {
        if (is_one_of(name, elements[i].names)) {
            *input = (matrix_input){.element = (uint8_t)elements[i].element,
                                    .bits = elements[i].bits,
                                    .is_signed = true};
            return true;
        }
    }
    const float_format *format = format_named(name, d->isa->fp8_without_negative_zero);
    if (format)
        *input = (matrix_input){
            .element = ELEMENT_SMALL, .format = format, .bits = (uint8_t)format->bits};
    return format != NULL;
}

/* Reads a name's end, such as "f32_16x16x4_4b_f16" or "f32_16x16x4f16". */
static bool read_name(decoder *d, const char *name, matrix_op *op)
{
    static const char *const selectable[8] = {"fp8", "bf8", "fp6", "bf6", "fp4", "", "", ""};
    op->result = *name == 'i'     ? TYPE_U32
                 : *name == 'b'   ? TYPE_BF16
                 : name[1] == '1' ? TYPE_F16
                 : name[1] == '6' ? TYPE_F64
                                  : TYPE_F32;
    char *rest = strchr(name, '_'), types[32];
    op->size = (uint8_t)strtoul(rest + 1, &rest, 10);
    op->k = (uint8_t)strtoul(strchr(rest + 1, 'x') + 1, &rest, 10);
    char *blocks = strstr(rest, "b_");
    snprintf(types, sizeof types, "%s", blocks ? blocks + 2 : rest + (*rest == '_'));
    cut_out(types, "_1k");
    if (!strcmp(types, "f8f6f4"))
        return read_element(d, selectable[take_number(d->line, "cbsz", 0) & 7], &op->a) &&
               read_element(d, selectable[take_number(d->line, "blgp", 0) & 7], &op->b);
    char *second = types;
    strsep(&second, "_");
    return read_element(d, types, &op->a) && read_element(d, second ? second : types, &op->b);
}

static void lay_out_input(const decoder *d, const matrix_op *op, matrix_input *input, uint16_t *at)
{
    unsigned groups = (d->wave32 ? 32u : 64u) / (op->size * op->blocks);
    unsigned stored_bits = op->k * input->bits >> (op->sparse && input == &op->a);
    if (op->repeated_inputs)
        groups = 1;
    else if (!d->isa->cdna)
        groups = KRM_MIN(groups, stored_bits / 32); /* no lane holds less than a register */
    unsigned run = op->k / groups;
    if (!d->isa->cdna && !op->repeated_inputs && input->bits == 16)
        run = op->sparse ? 8 : 4;
    else if (d->isa->cdna && stored_bits / groups == 256)
        run /= 2; /* eight registers are two operands of four, side by side */

    input->items = (uint8_t)(op->k / groups);
    for (unsigned k = 0; k < op->k; k++) {
        unsigned group = k / run % groups, item = k / run / groups * run + k % run;
        if (!d->isa->cdna && groups == 4 && input->bits < 16)
            group = group / 2 + group % 2 * 2;
        at[k] = (uint16_t)(item * ITEM_LANES + group * op->size * op->blocks);
    }
}

static unsigned result_row(const decoder *d, const matrix_op *op, unsigned block, unsigned i)
{
    unsigned size = op->size, lanes = d->wave32 ? 32 : 64;
    if (op->repeated_inputs)
        return i / (lanes / size) * ITEM_LANES + i % (lanes / size) * size;
    if (!d->isa->cdna)
        return d->wave32 ? i % 8 * ITEM_LANES + i / 8 * 16
                         : i % 4 * ITEM_LANES + i / 8 * 16 + i / 4 % 2 * 32;
    if (op->result == TYPE_F64)
        return i / 4 * ITEM_LANES + i % 4 * 16 + block * size;
    /* Strips of four rows take the groups of lanes in turn. */
    unsigned strip = (block * size + i) / 4, groups = lanes / size;
    return (strip / groups * 4 + i % 4) * ITEM_LANES + strip % groups * size;
}

static void bind_wmma_modifiers(decoder *d, matrix_op *op, operand *c)
{
    statement *line = d->line;
    uint32_t low = take_list(line, "neg_lo", 1, 0), high = take_list(line, "neg_hi", 1, 0);
    op->a.is_signed = low & 1;
    op->b.is_signed = low & 2;
    op->a.flip = (low & 1 ? 0x8000 : 0) | (high & 1 ? SIGN_BIT : 0);
    op->b.flip = (low & 2 ? 0x8000 : 0) | (high & 2 ? SIGN_BIT : 0);
    c->negate = low & 4;
    c->absolute = high & 4;
    op->clamp = op->result == TYPE_U32 && take_flag(line, "clamp");
    op->result_high = take_list(line, "op_sel", 1, 0) & 4;
    take_flag(line, "op_sel_hi");
    op->result_packed = !op->repeated_inputs && type_bits(op->result) == 16;
    op->index_shift = (uint8_t)(take_number(line, "index_key", 0) * op->a.items % 32);
}

static void bind_mfma_modifiers(decoder *d, matrix_op *op, operand *c)
{
    statement *line = d->line;
    unsigned size = (unsigned)take_number(line, "cbsz", 0),
             block = (unsigned)take_number(line, "abid", 0);
    unsigned pattern = (unsigned)take_number(line, "blgp", 0);
    if (op->result == TYPE_F64) {
        uint32_t negate = take_list(line, "neg", 1, 0);
        op->a.flip = negate & 1 ? SIGN_BIT : 0;
        op->b.flip = negate & 2 ? SIGN_BIT : 0;
        c->negate = negate & 4;
    } else if (op->sparse) {
        op->index_shift = (uint8_t)(size & 3 ? 0 : block * op->a.items % 32);
    } else if (!strstr(line->mnemonic, "f8f6f4")) {
        op->broadcast_size = (uint8_t)KRM_MIN(size, 4);
        op->broadcast_block = (uint8_t)block;
        op->b_pattern = (uint8_t)pattern;
    }
    for (unsigned i = 0; op->scaled && i < 2; i++) {
        const operand *from = &line->operands[4 + i];
        valu_source *scale = i ? &op->b.scale : &op->a.scale;
        *scale = bind_source(d, from, from->kind == OPERAND_REAL ? TYPE_F32 : TYPE_U32);
        scale->shift = (uint8_t)(8 * (take_list(line, "op_sel", 1, 0) >> i & 1) +
                                 16 * (take_list(line, "op_sel_hi", 1, 3) >> i & 1));
    }
}

bool decode_matrix(decoder *d)
{
    const char *name = d->line->mnemonic;
    const operand *operands = d->line->operands;
    matrix_op op = {.repeated_inputs = d->isa->repeated_wmma_inputs};
    op.sparse = skip_prefix(&name, "v_swmmac_") || skip_prefix(&name, "v_smfmac_");
    if (!op.sparse && !skip_prefix(&name, "v_wmma_") && !skip_prefix(&name, "v_mfma_"))
        return false;
    op.scaled = skip_prefix(&name, "scale_");
    if (!strchr(name, 'x') || !read_name(d, name, &op))
        return false;

    op.flushes = d->isa->matrix_flushes && op.a.bits == 16;
    op.d = bind_vector(d, &operands[0]);
    op.result_regs = (uint8_t)operands[0].count;
    op.blocks = (uint8_t)(d->isa->cdna ? op.result_regs * ITEM_LANES * 32 / type_bits(op.result) /
                                             (op.size * op.size)
                                       : 1);
    op.a.reg = bind_vector(d, &operands[1]);
    op.b.reg = bind_vector(d, &operands[2]);
    lay_out_input(d, &op, &op.a, op.a_at);
    lay_out_input(d, &op, &op.b, op.b_at);
    for (unsigned i = 0; i < op.blocks * op.size; i++)
        op.row_at[i] = (uint16_t)result_row(d, &op, i / op.size, i % op.size);

    operand c = operands[op.sparse ? 0 : 3];
    if (op.sparse)
        op.index = bind_vector(d, &operands[3]);
    if (d->isa->cdna)
        bind_mfma_modifiers(d, &op, &c);
    else
        bind_wmma_modifiers(d, &op, &c);
    op.c = bind_source(d, &c, op.result);
    op.c.plain = op.c.bits == 32 && !c.negate && !c.absolute;

    d->out->matrix = malloc(sizeof op);
    if (!d->out->matrix)
        return false;
    *d->out->matrix = op;
    d->out->is_matrix = true;
    d->out->run = matrix_handler(d);
    return true;
}
