/* The scalar integer unit. Source: RDNA3 ISA 16.1 to 16.4. */
#include "vgpu/shader/bits.h"
#include "vgpu/shader/decode.h"
#include "vgpu/shader/wave.h"

/* Sources come zero-extended, so that one function serves both widths. */
#define A scalar_read(w, &in->scalar.a)
#define B scalar_read(w, &in->scalar.b)
#define SIGNED_A ((int64_t)(int32_t)A)
#define SIGNED_B ((int64_t)(int32_t)B)
#define BITS in->scalar.bits
#define ONES (UINT64_MAX >> (64 - BITS))
#define SHIFT (B & (BITS - 1u))

#define SCALAR_OP(name, value, scc)                  \
    static void name(wave *w, const instruction *in) \
    {                                                \
        uint64_t result = (uint64_t)(value);         \
        w->s[SCC] = (scc);                           \
        scalar_write(w, in->scalar.target, result);  \
    }
#define KEEPS_SCC(name, value) SCALAR_OP(name, value, w->s[SCC])
#define SETS_NONZERO(name, value) SCALAR_OP(name, value, (result & ONES) != 0)
#define SETS_CARRY(name, value) SCALAR_OP(name, value, result >> 32 != 0)
#define SETS_OVERFLOW(name, value) SCALAR_OP(name, value, (int64_t)result != (int32_t)result)

static int64_t as_signed(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

static uint64_t extract_field(uint64_t value, uint64_t control, unsigned bits, bool is_signed)
{
    unsigned offset = control & (bits - 1), width = KRM_MIN(control >> 16 & 0x7F, bits - offset);
    uint64_t field = value >> offset & low_bits(width);
    return is_signed && width ? (uint64_t)as_signed(field, width) : field;
}

/* Turns each group of `from` bits into `to` bits, all set if any was. */
static uint64_t regroup(uint64_t value, unsigned from, unsigned to)
{
    uint64_t result = 0;
    for (unsigned i = 0; i < 64 / KRM_MAX(from, to); i++)
        if (value >> i * from & low_bits(from))
            result |= low_bits(to) << i * to;
    return result;
}

static uint32_t magnitude(uint64_t value)
{
    return (int32_t)value < 0 ? 0u - (uint32_t)value : (uint32_t)value;
}

static unsigned relation_of(uint64_t a, uint64_t b)
{
    return a < b ? LESS : a == b ? EQUAL : GREATER;
}

// clang-format off
KEEPS_SCC(move, A)
KEEPS_SCC(choose, w->s[SCC] ? A : B)
KEEPS_SCC(multiply, A * B)
KEEPS_SCC(multiply_high, A * B >> 32)
KEEPS_SCC(multiply_high_signed, SIGNED_A * SIGNED_B >> 32)
KEEPS_SCC(add_quietly, A + B)
KEEPS_SCC(subtract_quietly, A - B)
KEEPS_SCC(field_mask, low_bits(A & (BITS - 1u)) << SHIFT)
KEEPS_SCC(reverse, join(reverse_bits(A >> 32), reverse_bits((uint32_t)A)) >> (64 - BITS))
KEEPS_SCC(count_leading, leading_zeros(A, BITS))
KEEPS_SCC(count_signs, leading_signs(A, BITS))
KEEPS_SCC(first_one, trailing_zeros(A))
KEEPS_SCC(first_zero, trailing_zeros(~A & ONES))
KEEPS_SCC(extend_byte, as_signed(A, 8))
KEEPS_SCC(extend_short, as_signed(A, 16))
KEEPS_SCC(clear_bit, A & ~(UINT64_C(1) << SHIFT))
KEEPS_SCC(set_bit, A | UINT64_C(1) << SHIFT)
KEEPS_SCC(replicate_bits, regroup(A, 1, 2))
KEEPS_SCC(pack_low_low, (A & 0xFFFF) | B << 16)
KEEPS_SCC(pack_low_high, (A & 0xFFFF) | (B & 0xFFFF0000))
KEEPS_SCC(pack_high_low, A >> 16 | B << 16)
KEEPS_SCC(pack_high_high, A >> 16 | (B & 0xFFFF0000))
SETS_CARRY(add, A + B)
SETS_CARRY(subtract, A - B)
SETS_CARRY(add_carry, A + B + w->s[SCC])
SETS_CARRY(subtract_borrow, A - B - w->s[SCC])
SETS_CARRY(shift_add, (A << in->scalar.immediate) + B)
SETS_OVERFLOW(add_signed, SIGNED_A + SIGNED_B)
SETS_OVERFLOW(subtract_signed, SIGNED_A - SIGNED_B)
SETS_NONZERO(bit_and, A & B)
SETS_NONZERO(bit_or, A | B)
SETS_NONZERO(bit_xor, A ^ B)
SETS_NONZERO(bit_not, ~A)
SETS_NONZERO(and_not, A & ~B)
SETS_NONZERO(or_not, A | ~B)
SETS_NONZERO(not_and, ~(A & B))
SETS_NONZERO(not_or, ~(A | B))
SETS_NONZERO(not_xor, ~(A ^ B))
SETS_NONZERO(shift_left, A << SHIFT)
SETS_NONZERO(shift_right, A >> SHIFT)
SETS_NONZERO(shift_signed, as_signed(A, BITS) >> SHIFT)
SETS_NONZERO(field, extract_field(A, B, BITS, false))
SETS_NONZERO(field_signed, extract_field(A, B, BITS, true))
SETS_NONZERO(absolute, magnitude(A))
SETS_NONZERO(difference, magnitude(A - B))
SETS_NONZERO(count_ones, __builtin_popcountll(A))
SETS_NONZERO(count_zeros, __builtin_popcountll(~A & ONES))
SETS_NONZERO(whole_quads, regroup(A, 4, 4))
SETS_NONZERO(quad_mask, regroup(A, 4, 1))
SCALAR_OP(minimum, KRM_MIN(A, B), A < B)
SCALAR_OP(maximum, KRM_MAX(A, B), A > B)
SCALAR_OP(minimum_signed, KRM_MIN(SIGNED_A, SIGNED_B), SIGNED_A < SIGNED_B)
SCALAR_OP(maximum_signed, KRM_MAX(SIGNED_A, SIGNED_B), SIGNED_A > SIGNED_B)
SCALAR_OP(test_bit, 0, (A >> SHIFT & 1) == in->scalar.immediate)
SCALAR_OP(compare, 0, (relation_of(A, B) & in->scalar.immediate) != 0)
SCALAR_OP(compare_signed, 0, (relation_of(A ^ SIGN_BIT, B ^ SIGN_BIT) & in->scalar.immediate) != 0)
// clang-format on

/* A signature is the result's type or '-', then the sources': '=' is the destination's old value,
 * 'k' a signed 16-bit immediate, and '%' is 32 or 64 bits as the name's last digits say. */
typedef struct scalar_meaning {
    const char *names, *signature;
    handler *run;
    uint32_t immediate;
} scalar_meaning;

static const scalar_meaning meanings[] = {
    {"mov_b32 mov_b64", "%%", move, 0},
    {"movk_i32", "uk", move, 0},
    {"cselect_b32 cselect_b64", "%%%", choose, 0},
    {"cmov_b32 cmov_b64", "%%=", choose, 0},
    {"cmovk_i32", "uk=", choose, 0},
    {"add_u32 add_co_u32", "uuu", add, 0},
    {"sub_u32 sub_co_u32", "uuu", subtract, 0},
    {"addc_u32 add_co_ci_u32", "uuu", add_carry, 0},
    {"subb_u32 sub_co_ci_u32", "uuu", subtract_borrow, 0},
    {"add_i32 add_co_i32", "uuu", add_signed, 0},
    {"addk_i32 addk_co_i32", "u=k", add_signed, 0},
    {"sub_i32 sub_co_i32", "uuu", subtract_signed, 0},
    {"add_nc_u64", "qqq", add_quietly, 0},
    {"sub_nc_u64", "qqq", subtract_quietly, 0},
    {"mul_i32 mul_u64", "%%%", multiply, 0},
    {"mulk_i32", "u=k", multiply, 0},
    {"mul_hi_u32", "uuu", multiply_high, 0},
    {"mul_hi_i32", "uuu", multiply_high_signed, 0},
    {"lshl1_add_u32", "uuu", shift_add, 1},
    {"lshl2_add_u32", "uuu", shift_add, 2},
    {"lshl3_add_u32", "uuu", shift_add, 3},
    {"lshl4_add_u32", "uuu", shift_add, 4},
    {"min_u32", "uuu", minimum, 0},
    {"max_u32", "uuu", maximum, 0},
    {"min_i32", "uuu", minimum_signed, 0},
    {"max_i32", "uuu", maximum_signed, 0},
    {"abs_i32", "uu", absolute, 0},
    {"absdiff_i32", "uuu", difference, 0},
    {"and_b32 and_b64", "%%%", bit_and, 0},
    {"or_b32 or_b64", "%%%", bit_or, 0},
    {"xor_b32 xor_b64", "%%%", bit_xor, 0},
    {"not_b32 not_b64", "%%", bit_not, 0},
    {"andn2_b32 andn2_b64 and_not1_b32 and_not1_b64", "%%%", and_not, 0},
    {"orn2_b32 orn2_b64 or_not1_b32 or_not1_b64", "%%%", or_not, 0},
    {"nand_b32 nand_b64", "%%%", not_and, 0},
    {"nor_b32 nor_b64", "%%%", not_or, 0},
    {"xnor_b32 xnor_b64", "%%%", not_xor, 0},
    {"lshl_b32 lshl_b64", "%%u", shift_left, 0},
    {"lshr_b32 lshr_b64", "%%u", shift_right, 0},
    {"ashr_i32", "uuu", shift_signed, 0},
    {"ashr_i64", "qlu", shift_signed, 0},
    {"bfe_u32 bfe_u64", "%%u", field, 0},
    {"bfe_i32", "uuu", field_signed, 0},
    {"bfe_i64", "qlu", field_signed, 0},
    {"bfm_b32 bfm_b64", "%uu", field_mask, 0},
    {"brev_b32 brev_b64", "%%", reverse, 0},
    {"flbit_i32_b32 flbit_i32_b64 clz_i32_u32 clz_i32_u64", "u%", count_leading, 0},
    {"flbit_i32 flbit_i32_i64 cls_i32 cls_i32_i64", "u%", count_signs, 0},
    {"ff1_i32_b32 ff1_i32_b64 ctz_i32_b32 ctz_i32_b64", "u%", first_one, 0},
    {"ff0_i32_b32 ff0_i32_b64", "u%", first_zero, 0},
    {"bcnt1_i32_b32 bcnt1_i32_b64", "u%", count_ones, 0},
    {"bcnt0_i32_b32 bcnt0_i32_b64", "u%", count_zeros, 0},
    {"sext_i32_i8", "uu", extend_byte, 0},
    {"sext_i32_i16", "uu", extend_short, 0},
    {"bitset0_b32 bitset0_b64", "%=u", clear_bit, 0},
    {"bitset1_b32 bitset1_b64", "%=u", set_bit, 0},
    {"bitcmp0_b32 bitcmp0_b64", "-%u", test_bit, 0},
    {"bitcmp1_b32 bitcmp1_b64", "-%u", test_bit, 1},
    {"bitreplicate_b64_b32", "qu", replicate_bits, 0},
    {"wqm_b32 wqm_b64", "%%", whole_quads, 0},
    {"quadmask_b32 quadmask_b64", "%%", quad_mask, 0},
    {"pack_ll_b32_b16", "uuu", pack_low_low, 0},
    {"pack_lh_b32_b16", "uuu", pack_low_high, 0},
    {"pack_hl_b32_b16", "uuu", pack_high_low, 0},
    {"pack_hh_b32_b16", "uuu", pack_high_high, 0},
};

static uint8_t width_in_name(const char *name)
{
    return strcmp(name + strlen(name) - 2, "64") ? 32 : 64;
}

static void bind_meaning(decoder *d, const scalar_meaning *meaning)
{
    scalar_op *op = &d->out->scalar;
    const operand *operands = d->line->operands, *next = operands;
    d->out->run = meaning->run;
    op->immediate = meaning->immediate;
    op->bits = width_in_name(d->line->mnemonic);
    op->target = bind_scalar_target(d, *meaning->signature == '-' ? &(operand){0} : next++);
    scalar_source *source = &op->a;
    for (const char *type = meaning->signature + 1; *type; type++, source = &op->b) {
        value_type natural = op->bits == 64 ? TYPE_U64 : TYPE_U32;
        if (*type == '=')
            *source = bind_scalar(d, operands, natural);
        else if (*type == 'k')
            *source = scalar_constant((uint32_t)sign_extend((uint32_t)next++->integer, 16));
        else
            *source = bind_scalar(d, next++, *type == '%' ? natural : (value_type)*type);
    }
}

int parse_predicate(const char **text)
{
    static const char *const names[] = {"f_", "lt_",  "eq_",  "le_",  "gt_",  "lg_",  "ge_",  "o_",
                                        "u_", "nge_", "nlg_", "ngt_", "nle_", "neq_", "nlt_", "t_"};
    for (int i = 0; i < (int)KRM_COUNT(names); i++)
        if (skip_prefix(text, names[i]))
            return i;
    if (skip_prefix(text, "ne_"))
        return LESS | GREATER;
    return skip_prefix(text, "tru_") ? LESS | EQUAL | GREATER | UNORDERED : -1;
}

static bool decode_comparison(decoder *d, const char *name)
{
    bool immediate = skip_prefix(&name, "cmpk_");
    int predicate = immediate || skip_prefix(&name, "cmp_") ? parse_predicate(&name) : -1;
    if (predicate < 0 || *name == 'f')
        return false;
    bool is_signed = *name == 'i';
    bind_meaning(d, &(scalar_meaning){.signature = immediate && is_signed ? "-uk" : "-%%",
                                      .run = is_signed ? compare_signed : compare,
                                      .immediate = (uint32_t)predicate});
    return true;
}

enum { SAVES_NEW_EXEC = 1 << 8 };

static void update_exec(wave *w, const instruction *in)
{
    uint64_t source = A, before = join(w->s[EXEC], w->s[EXEC + 1]);
    for (unsigned word = 0; word < BITS / 32u; word++)
        w->s[EXEC + word] = by_truth_table(in->scalar.immediate, 0, (uint32_t)(source >> 32 * word),
                                           w->s[EXEC + word]);
    uint64_t after = join(w->s[EXEC], w->s[EXEC + 1]) & ONES;
    w->s[SCC] = after != 0;
    scalar_write(w, in->scalar.target, in->scalar.immediate & SAVES_NEW_EXEC ? after : before);
}

static bool decode_exec_update(decoder *d, const char *name)
{
    /* Truth tables over the source and EXEC. */
    static const struct {
        const char *prefix;
        uint32_t table;
    } functions[] = {
        {"and_not0_", 0x2}, {"andn1_", 0x2}, {"and_not1_", 0x4}, {"andn2_", 0x4},
        {"or_not0_", 0xB},  {"orn1_", 0xB},  {"or_not1_", 0xD},  {"orn2_", 0xD},
        {"and_", 0x8},      {"or_", 0xE},    {"xor_", 0x6},      {"nand_", 0x7},
        {"nor_", 0x1},      {"xnor_", 0x9},
    };
    for (size_t i = 0; strstr(name, "exec_b") && i < KRM_COUNT(functions); i++) {
        if (skip_prefix(&name, functions[i].prefix)) {
            bind_meaning(d, &(scalar_meaning){.signature = "%%",
                                              .run = update_exec,
                                              .immediate = functions[i].table |
                                                           (*name == 'w' ? SAVES_NEW_EXEC : 0)});
            return true;
        }
    }
    return false;
}

bool decode_scalar(decoder *d)
{
    static name_table table = NAME_TABLE(meanings);
    const char *name = d->line->mnemonic;
    if (!skip_prefix(&name, "s_"))
        return false;
    const scalar_meaning *meaning = table_find(&table, name);
    if (meaning)
        bind_meaning(d, meaning);
    return meaning || decode_comparison(d, name) || decode_exec_update(d, name);
}
