/* Runs vector instructions: fetches and modifies sources, calls the kernel, and writes back. */
#include <fenv.h>

#include "vgpu/shader/valu.h"
#include "vgpu/shader/wave.h"

INLINE void flush_rows(uint32_t *value, value_type type)
{
    if (type == TYPE_F64) {
        EACH_LANE (i) {
            uint32_t keep = value[i + LANES] & 0x7FF00000 ? UINT32_MAX : 0;
            value[i] &= keep;
            value[i + LANES] &= keep | SIGN_BIT;
        }
        return;
    }
    if (is_pair(type)) {
        uint32_t exponent = type == TYPE_F16_PAIR ? 0x7C00 : 0x7F80;
        EACH_LANE (i)
            value[i] &= (value[i] & exponent ? 0xFFFF : 0x8000) |
                        (value[i] & exponent << 16 ? 0xFFFF0000 : SIGN_BIT);
        return;
    }
    uint32_t exponent = type == TYPE_F16 ? 0x7C00 : FLOAT_INFINITY,
             sign = type == TYPE_F16 ? 0x8000 : SIGN_BIT;
    KEEP_LOOP
    EACH_LANE (i)
        value[i] &= value[i] & exponent ? UINT32_MAX : sign;
}

INLINE bool must_flush(const wave *w, value_type type, unsigned keep, bool always)
{
    if (always && (type == TYPE_F32 || is_pair(type)))
        return true;
    return !w->plain_mode && is_float(type) && type != TYPE_BF16 &&
           !(wave_mode_field(w, MODE_DENORMAL_SHIFT, type) & keep);
}

INLINE const uint32_t *raw_value(const wave *w, const valu_source *source, unsigned half,
                                 uint32_t *buffer)
{
    if (source->vector || source->type == TYPE_NONE)
        return w->v[half][source->reg];
    row_fill(buffer, scalar_word(w, &source->scalar, 0));
    if (source->wide)
        row_fill(buffer + LANES, scalar_word(w, &source->scalar, 1));
    return buffer;
}

/* `raw` may be `buffer`. */
INLINE const uint32_t *modified_value(const valu_source *source, const uint32_t *raw, bool flush,
                                      uint32_t *buffer)
{
    if (source->plain && !flush)
        return raw;
    const uint32_t keep = ~source->clear, flip = source->flip;
    const unsigned shift = source->shift, spare = 32u - source->bits;
    if (raw != buffer)
        memcpy(buffer, raw, sizeof(row));
    if (source->wide) {
        if (raw != buffer)
            memcpy(buffer + LANES, raw + LANES, sizeof(row));
        EACH_LANE (i)
            buffer[i + LANES] = (buffer[i + LANES] & keep) ^ flip;
    } else if (is_pair(source->type)) {
        const unsigned pair_shift = source->pair_shift;
        EACH_LANE (i)
            buffer[i] =
                (((buffer[i] >> shift & 0xFFFF) | buffer[i] >> pair_shift << 16) & keep) ^ flip;
    } else {
        const uint32_t field =
            (source->sign_extend ? (source->type == TYPE_U16 ? 0xFFFF : UINT32_MAX)
                                 : UINT32_MAX >> spare) &
            keep;
        KEEP_LOOP
        EACH_LANE (i)
            buffer[i] =
                ((uint32_t)((int32_t)(buffer[i] >> shift << spare) >> spare) & field) ^ flip;
    }
    if (flush)
        flush_rows(buffer, source->type);
    if (source->type == TYPE_F16) {
        KEEP_LOOP
        EACH_LANE (i)
            buffer[i] = float_bits(from_half(buffer[i]));
    } else if (source->type == TYPE_BF16) {
        EACH_LANE (i)
            buffer[i] <<= 16;
    }
    return buffer;
}

const uint32_t *valu_fetch(const wave *w, const valu_source *source, unsigned half, row buffer[2])
{
    uint32_t *words = (uint32_t *)buffer;
    return modified_value(source, raw_value(w, source, half, words), false, words);
}

/* Clamp and omod. Source: RDNA3 ISA 7.2.3.1. */
static void apply_output_modifiers(const wave *w, const valu_target *target, uint32_t *value)
{
    value_type type = target->type;
    if (!is_float(type)) {
        EACH_LANE (i) {
            if (type == TYPE_U16)
                value[i] = KRM_MIN(value[i], UINT16_MAX);
            else if (type == TYPE_I16)
                value[i] = (uint32_t)KRM_MIN(KRM_MAX((int32_t)value[i], INT16_MIN), INT16_MAX);
        }
        return;
    }
    bool ignores_scale = w->run->isa->has_ieee_mode &&
                         (w->s[MODE] & MODE_IEEE ||
                          wave_mode_field(w, MODE_DENORMAL_SHIFT, type) & KEEP_OUTPUT_DENORMALS);
    EACH_LANE (i) {
        double x =
            type == TYPE_F64 ? as_double(join(value[i], value[i + LANES])) : as_float(value[i]);
        if (target->scale != 0 && !ignores_scale)
            x = x * target->scale + 0;
        if (target->clamp && (!isnan(x) || w->s[MODE] & MODE_DX10_CLAMP))
            x = x > 1 ? 1 : x > 0 ? x : 0;
        value[i] = type == TYPE_F64 ? (uint32_t)double_bits(x) : float_bits((float)x);
        value[i + LANES] = (uint32_t)(double_bits(x) >> 32);
    }
}

INLINE void narrow_result(const wave *w, const valu_part *part, uint32_t *value)
{
    const valu_target *target = &part->target;
    if (target->clamp || target->scale != 0)
        apply_output_modifiers(w, target, value);
    if (target->type == TYPE_F16) {
        rounding mode = (rounding)wave_mode_field(w, MODE_ROUND_SHIFT, TYPE_F16);
        bool saturate = w->s[MODE] & MODE_FP16_SATURATE;
        if (mode != ROUND_EVEN || saturate) {
            KEEP_LOOP
            EACH_LANE (i)
                value[i] = format_encode(&half_format, as_float(value[i]), mode, saturate);
        } else {
            KEEP_LOOP
            EACH_LANE (i)
                value[i] = to_half(as_float(value[i]));
        }
    } else if (target->type == TYPE_BF16) {
        KEEP_LOOP
        EACH_LANE (i)
            value[i] = to_bfloat(as_float(value[i]));
    }
    if (must_flush(w, target->type, KEEP_OUTPUT_DENORMALS, part->flushes))
        flush_rows(value, target->type);
}

/* Puts a narrow result in its field of the register's old value. */
INLINE void place_field(const valu_target *target, const uint32_t *restrict old,
                        uint32_t *restrict value)
{
    const unsigned shift = target->shift, spare = 32u - target->bits;
    const uint32_t field = UINT32_MAX >> spare << shift;
    const uint32_t fresh = target->unused == UNUSED_SIGN ? UINT32_MAX : field,
                   kept = target->unused == UNUSED_KEPT ? ~field : 0;
    KEEP_LOOP
    EACH_LANE (i)
        value[i] =
            ((uint32_t)((int32_t)(value[i] << spare) >> spare) << shift & fresh) | (old[i] & kept);
}

INLINE void write_back(const valu_target *target, uint32_t *to, uint32_t *value, uint32_t lanes)
{
    if (target->bits < 32)
        place_field(target, to, value);
    for (unsigned word = 0; word < target->rows; word++)
        row_merge(to + word * LANES, value + word * LANES, lanes);
}

INLINE void write_mask(wave *w, const valu_op *op, uint64_t mask)
{
    scalar_write(w, op->scalar, mask);
    for (unsigned half = 0; op->writes_exec && half < w->halves; half++)
        w->s[EXEC + half] = (uint32_t)(mask >> LANES * half);
}

static void set_host_rounding(unsigned mode)
{
    fesetround((int[]){FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[mode]);
}

/* `gathered` stands in for the register of source `replaced`, if it is not NULL. */
INLINE uint32_t compute(const wave *w, const valu_part *part, unsigned half,
                        const uint32_t *gathered, unsigned replaced, uint32_t *result)
{
    _Alignas(64) uint32_t buffers[3][2 * LANES];
    const uint32_t *values[3];
#pragma GCC unroll 1
    for (unsigned i = 0; i < 3; i++) {
        const valu_source *source = &part->sources[i];
        const uint32_t *raw =
            gathered && i == replaced ? gathered : raw_value(w, source, half, buffers[i]);
        values[i] = modified_value(source, raw,
                                   must_flush(w, source->type, KEEP_INPUT_DENORMALS, part->flushes),
                                   buffers[i]);
    }
    unsigned mode = w->plain_mode || !is_float(part->target.type)
                        ? ROUND_EVEN
                        : wave_mode_field(w, MODE_ROUND_SHIFT, part->target.type);
    if (mode != ROUND_EVEN)
        set_host_rounding(mode);
    uint32_t mask =
        part->kernel(result, values[0], values[1], values[2], scalar_word(w, &part->extra, half));
    if (mode != ROUND_EVEN)
        set_host_rounding(ROUND_EVEN);
    narrow_result(w, part, result);
    return mask;
}

/* Gathers the first source across lanes, and returns the lanes that may be written. */
static uint64_t gather_dpp(const wave *w, const valu_op *op, uint64_t exec,
                           uint32_t gathered[2][2 * LANES])
{
    const dpp_control *dpp = &op->dpp;
    const valu_source *source = &op->parts[0].sources[dpp->source];
    uint64_t lanes = exec & dpp->writable, readable = dpp->fetch_inactive ? UINT64_MAX : exec;
    for (unsigned lane = 0; lane < w->halves * LANES; lane++) {
        unsigned from = dpp->from[lane];
        bool found = from != NO_LANE && readable >> from & 1;
        for (unsigned word = 0; word <= source->wide; word++)
            gathered[lane / LANES][word * LANES + lane % LANES] =
                found ? *wave_lane(w, source->reg + word, from) : 0;
        if (!found && !dpp->zero_if_missing)
            lanes &= ~(UINT64_C(1) << lane);
    }
    return lanes;
}

/* Adds M0 to the registers that `operands` marks. False if that leaves the allocation. */
static bool displace(wave *w, const instruction *in, valu_part *part)
{
    unsigned operands = in->valu.relative | w->indexed_operands;
    uint64_t distance = in->valu.relative ? w->s[M0] : w->s[M0] & 0xFF;
    EACH_BIT (i, operands) {
        bool is_target = 1u << i == RELATIVE_TARGET;
        if (is_target ? !part->target.rows : !part->sources[i].vector)
            continue;
        uint16_t *reg = is_target ? &part->target.reg : &part->sources[i].reg;
        bool wide = is_target ? part->target.rows > 1 : part->sources[i].wide;
        if (!wave_check_relative(w, in, *reg, *reg + distance + wide))
            return false;
        *reg = (uint16_t)(*reg + distance);
    }
    return true;
}

INLINE void run_any(wave *w, const instruction *in)
{
    const valu_op *op = &in->valu;
    const valu_part *parts = op->parts;
    valu_part displaced[2];
    if (op->relative | w->indexed_operands) {
        parts = memcpy(displaced, parts, sizeof displaced);
        for (unsigned p = 0; p < op->part_count; p++)
            if (!displace(w, in, &displaced[p]))
                return;
    }
    _Alignas(64) uint32_t gathered[2][2 * LANES], results[2][2 * LANES];
    uint64_t exec = wave_mask(w, EXEC), mask = 0;
    if (op->dpp.enabled)
        exec = gather_dpp(w, op, exec, gathered);
    for (unsigned half = 0; half < w->halves; half++) {
        uint32_t lanes = (uint32_t)(half ? exec >> LANES : exec);
        if (!lanes)
            continue;
#pragma GCC unroll 1
        for (unsigned p = 0; p < op->part_count; p++)
            mask |= (uint64_t)compute(w, &parts[p], half, op->dpp.enabled ? gathered[half] : NULL,
                                      op->dpp.source, results[p])
                    << LANES * half;
#pragma GCC unroll 1
        for (unsigned p = 0; p < op->part_count; p++)
            write_back(&parts[p].target, w->v[half][parts[p].target.reg], results[p], lanes);
    }
    if (op->writes_mask)
        write_mask(w, op, mask & exec);
}

VERSIONED(run_general, void, (wave * w, const instruction *in), run_any(w, in));

/* No modifiers, and no part that reads what an earlier one writes. */
INLINE void run_unmodified(wave *w, const instruction *in)
{
    const valu_op *op = &in->valu;
    if (!w->plain_mode) {
        run_general[w->run->level](w, in);
        return;
    }
    _Alignas(64) uint32_t buffers[4][2 * LANES];
    uint64_t mask = 0;
    for (unsigned half = 0; half < w->halves; half++) {
        uint32_t lanes = w->s[EXEC + half];
        for (const valu_part *part = op->parts; lanes && part < op->parts + op->part_count;
             part++) {
            uint32_t *to = w->v[half][part->target.reg];
            uint32_t flags = part->kernel(lanes == ALL_LANES ? to : buffers[3],
                                          raw_value(w, &part->sources[0], half, buffers[0]),
                                          raw_value(w, &part->sources[1], half, buffers[1]),
                                          raw_value(w, &part->sources[2], half, buffers[2]),
                                          scalar_word(w, &part->extra, half));
            mask |= (uint64_t)(flags & lanes) << LANES * half;
            if (lanes != ALL_LANES)
                write_back(&part->target, to, buffers[3], lanes);
        }
    }
    if (op->writes_mask)
        write_mask(w, op, mask);
}

VERSIONED(run_plain, void, (wave * w, const instruction *in), run_unmodified(w, in));

/* As run_unmodified, with only VGPRs as operands: most of any inner loop. */
INLINE void run_on_registers(wave *w, const instruction *in, unsigned halves, unsigned parts)
{
    if (!w->plain_mode || (w->s[EXEC] & w->s[EXEC + halves - 1]) != ALL_LANES) {
        run_plain[w->run->level](w, in);
        return;
    }
    for (unsigned half = 0; half < halves; half++) {
        row *v = w->v[half];
        for (const quick_part *part = in->valu.quick; part < in->valu.quick + parts; part++)
            part->kernel(v[part->d], v[part->sources[0]], v[part->sources[1]], v[part->sources[2]],
                         w->s[MODE]);
    }
}

#define QUICK_HANDLER(name, halves, parts)           \
    static void name(wave *w, const instruction *in) \
    {                                                \
        run_on_registers(w, in, halves, parts);      \
    }
// clang-format off
QUICK_HANDLER(run_quick32, 1, 1)
QUICK_HANDLER(run_quick32_two, 1, 2)
QUICK_HANDLER(run_quick64, 2, 1)
QUICK_HANDLER(run_quick64_two, 2, 2)
// clang-format on

/* A scalar instruction that has a vector instruction's meaning. It ignores EXEC. */
static void run_uniform(wave *w, const instruction *in)
{
    const valu_op *op = &in->valu;
    _Alignas(64) uint32_t result[2 * LANES];
    uint32_t mask = compute(w, &op->parts[0], 0, NULL, 0, result);
    scalar_write(w, op->scalar, op->writes_mask ? mask & 1 : result[0]);
}

static bool reads_register(const valu_part *part, unsigned reg)
{
    for (unsigned i = 0; i < 3; i++)
        if (part->sources[i].vector && part->sources[i].reg == reg)
            return true;
    return false;
}

handler *valu_handler(const decoder *d, bool uniform)
{
    valu_op *op = &d->out->valu;
    bool plain = !op->dpp.enabled && !op->relative &&
                 !(op->part_count > 1 && reads_register(&op->parts[1], op->parts[0].target.reg));
    bool quick = !op->writes_mask;
    for (unsigned p = 0; p < op->part_count; p++) {
        valu_part *part = &op->parts[p];
        plain &= part->target.bits == 32 && type_bits(part->target.type) >= 32 &&
                 !part->target.clamp && part->target.scale == 0 && !part->flushes;
        quick &= part->extra.slot[0] == MODE;
        op->quick[p] = (quick_part){.kernel = part->kernel, .d = part->target.reg};
        for (unsigned i = 0; i < 3; i++) {
            valu_source *source = &part->sources[i];
            source->plain = source->type == TYPE_NONE ||
                            (source->bits == 32 && !source->shift && source->pair_shift == 16 &&
                             !source->clear && !source->flip);
            plain &= source->plain;
            quick &= source->vector || source->type == TYPE_NONE;
            op->quick[p].sources[i] = source->reg;
        }
    }
    if (uniform)
        return run_uniform;
    if (!plain || !quick)
        return plain ? run_plain[d->level] : run_general[d->level];
    handler *const by_size[2][2] = {{run_quick64, run_quick64_two}, {run_quick32, run_quick32_two}};
    return by_size[d->wave32][op->part_count - 1];
}
