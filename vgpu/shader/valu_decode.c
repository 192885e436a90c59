/* Binds a vector instruction's operands and modifiers to its meaning. Source: RDNA3 ISA 7. */
#include <stdio.h>

#include "vgpu/shader/bits.h"
#include "vgpu/shader/valu.h"
#include "vgpu/shader/wave.h"

/* What the name says, beyond the meaning. */
typedef struct form {
    const valu_meaning *meaning;
    char name[64];
    bool packed, mixed, uniform, compares, sets_exec;
    int predicate;
} form;

static value_type type_in_name(const char *name)
{
    static const struct {
        const char *names;
        value_type type;
    } types[] = {{"f32", TYPE_F32},
                 {"f16", TYPE_F16},
                 {"bf16", TYPE_BF16},
                 {"i16", TYPE_I16},
                 {"u16 b16", TYPE_U16}};
    const char *last = strrchr(name, '_') ? strrchr(name, '_') + 1 : name;
    for (size_t i = 0; i < KRM_COUNT(types); i++)
        if (is_one_of(last, types[i].names))
            return types[i].type;
    return TYPE_U32;
}

static bool read_form(const char *name, form *out)
{
    *out = (form){.uniform = *name == 's'};
    name += 2;
    out->uniform |= skip_prefix(&name, "s_");
    skip_prefix(&name, "dual_");
    out->packed = skip_prefix(&name, "pk_");
    out->sets_exec = skip_prefix(&name, "cmpx_");
    out->compares = out->sets_exec || skip_prefix(&name, "cmp_");
    if (out->compares)
        out->predicate = parse_predicate(&name);
    snprintf(out->name, sizeof out->name, "%s", skip_prefix(&name, "movrel") ? "mov_b32" : name);
    cut_out(out->name, "_nc");
    cut_out(out->name, "_num");
    out->mixed = strstr(out->name, "_mix") != NULL;
    out->meaning = out->compares ? find_comparison(out->name) : find_float_meaning(out->name);
    if (!out->meaning && !out->compares && !out->uniform)
        out->meaning = find_integer_meaning(out->name);
    return out->meaning != NULL;
}

static value_type type_at(const form *f, const char *letter)
{
    return *letter == '%' ? type_in_name(f->name) : *letter == '0' ? TYPE_U32 : (value_type)*letter;
}

/* An SDWA selector, such as WORD_1. */
static void read_field(const char *text, uint8_t *shift, uint8_t *bits)
{
    if (!text || !strcmp(text, "DWORD"))
        return;
    *bits = *text == 'B' ? 8 : 16;
    *shift = (uint8_t)(*bits * (text[strlen(text) - 1] - '0'));
}

static void bind_target(decoder *d, const form *f, const operand *to, value_type type,
                        valu_target *target)
{
    statement *line = d->line;
    bool narrow = type_bits(type) == 16;
    *target = (valu_target){.reg = bind_vector(d, to),
                            .type = (uint8_t)type,
                            .rows = type_bits(type) == 64 ? 2 : 1,
                            .bits = narrow ? 16 : 32};
    if (f->packed)
        return;
    if (narrow &&
        (f->mixed ? strstr(f->name, "mixhi") != NULL : to->high || selects_high_result(line)))
        target->shift = 16;
    /* LLVM's zeroesHigh16BitsOfDest. */
    bool legacy =
        strstr(f->name, "legacy") || (line->has_suffix && !(f->meaning->flags & ACCUMULATES));
    if (d->isa->cdna && legacy)
        target->unused = UNUSED_ZERO;

    read_field(take_text(line, "dst_sel"), &target->shift, &target->bits);
    const char *unused = take_text(line, "dst_unused");
    if (unused)
        target->unused = strstr(unused, "PAD")    ? UNUSED_ZERO
                         : strstr(unused, "SEXT") ? UNUSED_SIGN
                                                  : UNUSED_KEPT;
    target->scale = (float)take_number(line, "mul", 0) + (take_flag(line, "div") ? 0.5f : 0);
}

/* Source `index` of part `part`, under op_sel and the other per-source modifiers. */
static valu_source bind_selected(decoder *d, const form *f, operand from, value_type type,
                                 unsigned index, unsigned part)
{
    statement *line = d->line;
    bool low = take_list(line, "op_sel", 1, 0) >> index & 1;
    bool high = take_list(line, "op_sel_hi", 1, f->mixed ? 0 : 7) >> index & 1;
    bool signs = f->meaning->flags & READS_SIGNS;
    bool negate_low = !signs && take_list(line, "neg_lo", 1, 0) >> index & 1;
    bool negate_high = take_list(line, "neg_hi", 1, 0) >> index & 1;
    /* LLVM prints only as much of a literal as the operand's nominal type has. */
    if (from.kind == OPERAND_LITERAL && (f->mixed || f->packed))
        from.integer = d->last_word;

    if (is_pair(type)) {
        valu_source source = bind_source(d, &from, type);
        if (f->meaning->flags & REPEATS_CONSTANTS &&
            (from.kind == OPERAND_REAL || from.kind == OPERAND_INTEGER))
            low = high = false;
        source.shift = low ? 16 : 0;
        source.pair_shift = high ? 16 : 0;
        source.clear |= source.clear >> 16;
        source.flip |= source.flip >> 16 | (negate_low ? 0x8000 : 0) | (negate_high ? SIGN_BIT : 0);
        return source;
    }
    bool upper = part ? high : low;
    from.negate |= part ? negate_high : negate_low;
    if (f->mixed) {
        type = high ? TYPE_F16 : TYPE_F32;
        upper &= high;
    }
    if (f->packed && type_bits(type) == 32) {
        /* The halves of a 64-bit pair are registers; a constant has its extension for the upper. */
        bool constant = from.kind != OPERAND_VECTOR && from.kind != OPERAND_SCALAR;
        if (upper && constant)
            from = (operand){.kind = OPERAND_INTEGER,
                             .integer = from.kind == OPERAND_INTEGER && from.integer < 0 ? -1 : 0,
                             .negate = from.negate};
        from.reg += upper && !constant;
        from.count = 1;
    } else {
        from.high |= upper;
    }
    valu_source source = bind_source(d, &from, type);
    const char *field = index < 2 ? take_text(line, index ? "src1_sel" : "src0_sel") : NULL;
    read_field(field, &source.shift, &source.bits);
    if (field && (source.bits == 8 || type != TYPE_I16))
        source.sign_extend = from.sign_extend;
    return source;
}

static scalar_source both_halves(uint32_t value)
{
    return scalar_constant(join(value, value));
}

static scalar_source bind_extra(decoder *d, const form *f)
{
    unsigned flags = f->meaning->flags;
    operand vcc = mask_operand(d, VCC);
    if (f->compares)
        return both_halves((uint32_t)f->predicate);
    if (flags & READS_VCC)
        return bind_scalar(d, &vcc, TYPE_MASK);
    if (flags & READS_LANE)
        return scalar_constant(join(0, LANES));
    if (flags & READS_SIGNS)
        return both_halves(take_list(d->line, "neg_lo", 1, 0));
    if (flags & READS_TABLE)
        return both_halves((uint32_t)take_number(d->line, "bitop3", 0));
    if (strchr(f->meaning->signature, 'm'))
        return both_halves(0);
    return (scalar_source){.slot = {MODE, MODE}};
}

/* Returns the first operand after the results. */
static const operand *bind_results(decoder *d, const form *f, valu_part *part)
{
    valu_op *op = &d->out->valu;
    const operand *next = d->line->operands;
    part->target.bits = 32;
    op->scalar = bind_scalar_target(d, &(operand){0});
    for (const char *letter = f->meaning->signature; *letter != ':'; letter++) {
        if (*letter != TYPE_MASK) {
            if (f->uniform)
                op->scalar = bind_scalar_target(d, next);
            bind_target(d, f, next++, type_at(f, letter), &part->target);
            continue;
        }
        op->writes_mask = true;
        op->writes_exec = f->sets_exec;
        if (f->uniform)
            op->scalar.slot[0] = SCC;
        else if (!f->sets_exec || d->isa->cdna)
            op->scalar = bind_scalar_target(d, next++);
    }
    return next;
}

static bool bind_part(decoder *d, const form *f, unsigned which, valu_part *part)
{
    const valu_meaning *meaning = f->meaning;
    statement *line = d->line;
    const operand *next = bind_results(d, f, part), *end = line->operands + line->operand_count;
    const operand zero = {0}, vcc = mask_operand(d, VCC);
    part->extra = bind_extra(d, f);
    part->flushes = meaning->flags & FLUSHES || (meaning->flags & FLUSHES_ON_CDNA && d->isa->cdna);
    if (f->packed && part->target.bits == 16)
        part->target.shift = (uint8_t)(16 * which);
    else
        part->target.reg = (uint16_t)(part->target.reg + which);

    unsigned index = 0;
    for (const char *letter = strchr(meaning->signature, ':') + 1; *letter; letter++, index++) {
        value_type type = type_at(f, letter);
        if (type == TYPE_MASK) {
            part->extra = bind_scalar(d, next < end ? next++ : &vcc, type);
        } else if (*letter == '0') {
            part->sources[index] = bind_source(d, &zero, type);
        } else if (!letter[1] && meaning->flags & ACCUMULATES) {
            part->sources[index] = bind_source(d, line->operands, type);
            part->sources[index].shift = part->target.shift;
        } else if (next < end) {
            part->sources[index] = bind_selected(d, f, *next++, type, index, which);
        } else {
            return false;
        }
    }
    if (meaning->flags & REVERSED) {
        valu_source first = part->sources[0];
        part->sources[0] = part->sources[1];
        part->sources[1] = first;
    }

    bool clamp = (meaning->saturating || is_float(part->target.type)) && take_flag(line, "clamp");
    part->kernel = (clamp && meaning->saturating ? meaning->saturating : meaning->kernel)[d->level];
    part->target.clamp =
        clamp && (is_float(part->target.type) || type_bits(part->target.type) == 16);
    return next == end;
}

typedef enum dpp_pattern {
    DPP_QUAD,
    DPP_EIGHT,
    DPP_LEFT,
    DPP_RIGHT,
    DPP_ROTATE,
    DPP_MIRROR,
    DPP_HALF_MIRROR,
    DPP_SHARE,
    DPP_SHARE_AS_ON_CDNA,
    DPP_XOR,
    DPP_BROADCAST,
    DPP_WAVE_LEFT,
    DPP_WAVE_RIGHT,
    DPP_WAVE_ROTATE_LEFT,
    DPP_WAVE_ROTATE_RIGHT,
    DPP_PATTERNS,
} dpp_pattern;

/* Sources: RDNA3 ISA 7.7, and CDNA3 ISA 12.16 for those that cross rows. */
static unsigned dpp_source_lane(dpp_pattern pattern, unsigned n, unsigned lane)
{
    unsigned start = lane & ~15u, at = lane & 15;
    switch (pattern) {
    case DPP_QUAD:
        return (lane & ~3u) | (n >> 2 * (lane & 3) & 3);
    case DPP_EIGHT:
        return (lane & ~7u) | (n >> 3 * (lane & 7) & 7);
    case DPP_LEFT:
        return at + n < 16 ? lane + n : NO_LANE;
    case DPP_RIGHT:
        return at >= n ? lane - n : NO_LANE;
    case DPP_ROTATE:
        return start | ((at - n) & 15);
    case DPP_MIRROR:
        return lane ^ 15;
    case DPP_HALF_MIRROR:
        return lane ^ 7;
    case DPP_XOR:
        return lane ^ n;
    case DPP_BROADCAST:
        return lane <= n ? NO_LANE : n == 15 ? start - 1 : 31;
    case DPP_WAVE_LEFT:
        return lane < 63 ? lane + 1 : NO_LANE;
    case DPP_WAVE_RIGHT:
        return lane ? lane - 1 : NO_LANE;
    case DPP_WAVE_ROTATE_LEFT:
        return (lane + 1) & 63;
    case DPP_WAVE_ROTATE_RIGHT:
        return (lane - 1) & 63;
    default:
        return start | n;
    }
}

static void bind_dpp(statement *line, const form *f, dpp_control *dpp)
{
    static const char *const names[DPP_PATTERNS] = {
        "quad_perm",       "dpp8",      "row_shl",      "row_shr",   "row_ror",   "row_mirror",
        "row_half_mirror", "row_share", "row_newbcast", "row_xmask", "row_bcast", "wave_shl",
        "wave_shr",        "wave_rol",  "wave_ror"};
    dpp_pattern pattern = DPP_QUAD;
    while (pattern < DPP_PATTERNS && !take_flag(line, names[pattern]))
        pattern++;
    if (pattern == DPP_PATTERNS)
        return;
    unsigned n = pattern <= DPP_EIGHT
                     ? take_list(line, names[pattern], pattern == DPP_QUAD ? 2 : 3, 0)
                     : (unsigned)take_number(line, names[pattern], 0);
    int64_t rows = take_number(line, "row_mask", 0xF), banks = take_number(line, "bank_mask", 0xF);
    dpp->enabled = true;
    dpp->source = f->meaning->flags & REVERSED ? 1 : 0;
    dpp->zero_if_missing = take_flag(line, "bound_ctrl") || pattern == DPP_EIGHT;
    dpp->fetch_inactive = take_flag(line, "fi");
    for (unsigned lane = 0; lane < 2 * LANES; lane++) {
        dpp->from[lane] = (uint8_t)dpp_source_lane(pattern, n, lane);
        dpp->writable |= (uint64_t)(rows >> lane / 16 & banks >> lane % 16 / 4 & 1) << lane;
    }
}

/* Its two parts each have one source: the first's low selection, and the second's. */
static bool bind_packed_move(decoder *d, const form *f)
{
    valu_op *op = &d->out->valu;
    for (unsigned which = 0; which < 2; which++) {
        valu_part *part = &op->parts[which];
        bind_target(d, f, &d->line->operands[0], TYPE_U32, &part->target);
        part->target.reg = (uint16_t)(part->target.reg + which);
        part->sources[0] = bind_selected(d, f, d->line->operands[1 + which], TYPE_U32, which, 0);
        part->extra = bind_extra(d, f);
        part->kernel = f->meaning->kernel[d->level];
    }
    return true;
}

static bool bind_second_issue(decoder *d)
{
    form f;
    decoder second = *d;
    second.line = d->second_line;
    return read_form(second.line->mnemonic, &f) &&
           bind_part(&second, &f, 0, &d->out->valu.parts[1]) && !first_untaken(second.line);
}

bool decode_valu(decoder *d)
{
    const char *name = d->line->mnemonic;
    valu_op *op = &d->out->valu;
    if (is_one_of(name, "v_nop v_pipeflush v_clrexcp")) {
        d->out->run = run_nothing;
        return true;
    }
    form f;
    if (name[1] != '_' || strstr(name, "_2_") || !read_form(name, &f))
        return false;
    if (skip_prefix(&name, "v_movrel"))
        op->relative =
            (*name == 's' ? RELATIVE_SOURCE : 0) | (strstr(name, "d_") ? RELATIVE_TARGET : 0);
    op->part_count = f.packed || d->second_line ? 2 : 1;
    bool bound = f.packed && !strcmp(f.name, "mov_b32")
                     ? bind_packed_move(d, &f)
                     : bind_part(d, &f, 0, &op->parts[0]) &&
                           (!f.packed || bind_part(d, &f, 1, &op->parts[1]));
    if (!bound || (d->second_line && !bind_second_issue(d)))
        return false;
    bind_dpp(d->line, &f, &op->dpp);
    d->out->run = valu_handler(d, f.uniform);
    return true;
}
