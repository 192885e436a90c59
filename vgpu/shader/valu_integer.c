/* The meanings of the vector integer instructions. Source: RDNA3 ISA 16.7 to 16.12. */
#include "base/util.h"
#include "vgpu/shader/bits.h"
#include "vgpu/shader/valu.h"

INLINE uint32_t clamp_to(int64_t value, int64_t low, int64_t high)
{
    return (uint32_t)(value < low ? low : value > high ? high : value);
}

INLINE uint32_t clamp_signed(int64_t value)
{
    return clamp_to(value, INT32_MIN, INT32_MAX);
}

INLINE uint32_t clamp_unsigned(int64_t value)
{
    return clamp_to(value, 0, UINT32_MAX);
}

INLINE int64_t signed_product(uint32_t a, uint32_t b)
{
    return (int64_t)SIGNED(a) * SIGNED(b);
}

INLINE int64_t product24(uint32_t a, uint32_t b)
{
    return (int64_t)(a & 0xFFFFFF) * (b & 0xFFFFFF);
}

INLINE int64_t signed_product24(uint32_t a, uint32_t b)
{
    return (int64_t)sign_extend(a, 24) * sign_extend(b, 24);
}

INLINE uint32_t min_u(uint32_t a, uint32_t b)
{
    return KRM_MIN(a, b);
}

INLINE uint32_t max_u(uint32_t a, uint32_t b)
{
    return KRM_MAX(a, b);
}

INLINE uint32_t min_i(uint32_t a, uint32_t b)
{
    return SIGNED(a) < SIGNED(b) ? a : b;
}

INLINE uint32_t max_i(uint32_t a, uint32_t b)
{
    return SIGNED(a) > SIGNED(b) ? a : b;
}

INLINE uint32_t ones(uint32_t count)
{
    return (1u << (count & 31)) - 1;
}

INLINE uint32_t lanes_below(uint32_t lane, uint32_t first)
{
    return lane < first ? 0 : lane - first >= LANES ? ALL_LANES : ones(lane - first);
}

INLINE uint32_t pick_byte(uint32_t high, uint32_t low, uint32_t selector)
{
    selector &= 0xFF;
    uint32_t byte = (selector & 4 ? high : low) >> (selector & 3) * 8 & 0xFF;
    uint32_t sign = ((selector & 2 ? high : low) >> (selector & 1 ? 31 : 15) & 1) * 0xFF;
    return selector < 8 ? byte : selector < 12 ? sign : selector == 12 ? 0 : 0xFF;
}

INLINE uint32_t pack_fields(uint32_t low, uint32_t high, unsigned bits)
{
    return (low & ones(bits)) | (high & ones(bits)) << bits;
}

INLINE int64_t element(uint32_t word, unsigned shift, unsigned bits, bool is_signed)
{
    return is_signed ? (int64_t)sign_extend(word >> shift, bits) : word >> shift & ones(bits);
}

/* Bit 0 of `signs` says that a is signed, and bit 1 that b is. */
PER_LANE int64_t dot(uint32_t a, uint32_t b, unsigned bits, unsigned signs)
{
    int64_t sum = 0;
    for (unsigned shift = 0; shift < 32; shift += bits)
        sum += element(a, shift, bits, signs & 1) * element(b, shift, bits, signs & 2);
    return sum;
}

PER_LANE int64_t differences(uint32_t a, uint32_t b, unsigned bits, bool skip_zeros)
{
    int64_t sum = 0;
    for (unsigned shift = 0; shift < 32; shift += bits) {
        uint32_t x = (uint32_t)(a >> shift & low_bits(bits)),
                 y = (uint32_t)(b >> shift & low_bits(bits));
        sum += skip_zeros && !y ? 0 : max_u(x, y) - min_u(x, y);
    }
    return sum;
}

PER_LANE uint64_t quad_differences(uint64_t a, uint32_t b, uint64_t c, bool skip_zeros)
{
    uint64_t result = 0;
    for (unsigned i = 0; i < 4; i++)
        result |=
            ((uint64_t)differences((uint32_t)(a >> 8 * i), b, 8, skip_zeros) + (c >> 16 * i)) %
                0x10000
            << 16 * i;
    return result;
}

PER_LANE uint32_t average_bytes(uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8)
        result |= ((a >> shift & 0xFF) + (b >> shift & 0xFF) + (c >> shift & 1)) >> 1 << shift;
    return result;
}

INTEGER_KERNEL(move, A);
WIDE_KERNEL(move64, WIDE(A));
INTEGER_KERNEL(choose, (B & (0u - MASK_BIT)) | (A & (MASK_BIT - 1)));

INTEGER_KERNEL(add, A + B);
INTEGER_KERNEL(add_clamped, A + B < A ? UINT32_MAX : A + B);
INTEGER_KERNEL(add_clamped_signed, clamp_signed((int64_t)SIGNED(A) + SIGNED(B)));
INTEGER_KERNEL(subtract, A - B);
INTEGER_KERNEL(subtract_clamped, max_u(A, B) - B);
INTEGER_KERNEL(subtract_clamped_signed, clamp_signed((int64_t)SIGNED(A) - SIGNED(B)));
INTEGER_KERNEL(add3, A + B + C);
/* An instruction with no carry in gets a mask of zero. */
#define CARRIES ((A + B < A) | (A + B + MASK_BIT < MASK_BIT))
#define BORROWS ((A < B) | (A - B < MASK_BIT))
KERNEL(add_carry, 1, A + B + MASK_BIT, CARRIES);
KERNEL(add_carry_clamped, 1, CARRIES ? UINT32_MAX : A + B + MASK_BIT, CARRIES);
KERNEL(subtract_borrow, 1, A - B - MASK_BIT, BORROWS);
KERNEL(subtract_borrow_clamped, 1, BORROWS ? 0 : A - B - MASK_BIT, BORROWS);

INTEGER_KERNEL(multiply, (A * B));
INTEGER_KERNEL(multiply_high, (uint64_t)A *B >> 32);
INTEGER_KERNEL(multiply_high_signed, signed_product(A, B) >> 32);
INTEGER_KERNEL(mad, (A * B) + C);
INTEGER_KERNEL(mad_clamped, clamp_unsigned((int64_t)A *B + C));
INTEGER_KERNEL(mad_clamped_signed, clamp_signed(signed_product(A, B) + SIGNED(C)));
INTEGER_KERNEL(mad24, product24(A, B) + C);
INTEGER_KERNEL(mad24_clamped, clamp_unsigned(product24(A, B) + C));
INTEGER_KERNEL(mad24_signed, signed_product24(A, B) + C);
INTEGER_KERNEL(mad24_clamped_signed, clamp_signed(signed_product24(A, B) + SIGNED(C)));
INTEGER_KERNEL(multiply24_high, product24(A, B) >> 32);
INTEGER_KERNEL(multiply24_high_signed, signed_product24(A, B) >> 32);
KERNEL(mad64, 2, (uint64_t)A *B + WIDE(C), result < WIDE(C));
/* The flag is bit 64 of the exact sum. */
KERNEL(mad64_signed, 2, (uint64_t)signed_product(A, B) + WIDE(C),
       (result < WIDE(C)) ^ (signed_product(A, B) < 0) ^ (WIDE(C) >> 63));

INTEGER_KERNEL(minimum, min_u(A, B));
INTEGER_KERNEL(maximum, max_u(A, B));
INTEGER_KERNEL(minimum_signed, min_i(A, B));
INTEGER_KERNEL(maximum_signed, max_i(A, B));
INTEGER_KERNEL(min3, min_u(min_u(A, B), C));
INTEGER_KERNEL(max3, max_u(max_u(A, B), C));
INTEGER_KERNEL(med3, max_u(min_u(A, B), min_u(max_u(A, B), C)));
INTEGER_KERNEL(min_max, max_u(min_u(A, B), C));
INTEGER_KERNEL(max_min, min_u(max_u(A, B), C));
INTEGER_KERNEL(min3_signed, min_i(min_i(A, B), C));
INTEGER_KERNEL(max3_signed, max_i(max_i(A, B), C));
INTEGER_KERNEL(med3_signed, max_i(min_i(A, B), min_i(max_i(A, B), C)));
INTEGER_KERNEL(min_max_signed, max_i(min_i(A, B), C));
INTEGER_KERNEL(max_min_signed, min_i(max_i(A, B), C));

INTEGER_KERNEL(bit_and, (A & B));
INTEGER_KERNEL(bit_or, A | B);
INTEGER_KERNEL(bit_xor, A ^ B);
INTEGER_KERNEL(bit_not, ~A);
INTEGER_KERNEL(not_xor, ~(A ^ B));
INTEGER_KERNEL(or3, A | B | C);
INTEGER_KERNEL(xor3, A ^ B ^ C);
INTEGER_KERNEL(and_or, (A & B) | C);
INTEGER_KERNEL(xor_add, (A ^ B) + C);
INTEGER_KERNEL(any_function, by_truth_table(extra, A, B, C));

INTEGER_KERNEL(shift_left, B << (A & 31));
INTEGER_KERNEL(shift_right, B >> (A & 31));
INTEGER_KERNEL(shift_signed, SIGNED(B) >> (A & 31));
INTEGER_KERNEL(shift_left16, B << (A & 15));
INTEGER_KERNEL(shift_right16, SIGNED(B) >> (A & 15));
WIDE_KERNEL(shift_left64, WIDE(B) << (A & 63));
WIDE_KERNEL(shift_right64, WIDE(B) >> (A & 63));
WIDE_KERNEL(shift_signed64, (int64_t)WIDE(B) >> (A & 63));
INTEGER_KERNEL(shift_add, (A << (B & 31)) + C);
INTEGER_KERNEL(shift_or, A << (B & 31) | C);
INTEGER_KERNEL(add_shift, (A + B) << (C & 31));
WIDE_KERNEL(shift_add64, (WIDE(A) << ((B & 7) > 4 ? 0 : B & 7)) + WIDE(C));
INTEGER_KERNEL(align_bits, join(B, A) >> (C & 31));
INTEGER_KERNEL(align_bytes, join(B, A) >> (C & 3) * 8);
INTEGER_KERNEL(field, A >> (B & 31) & ones(C));
INTEGER_KERNEL(field_signed, C & 31 ? sign_extend((uint32_t)(SIGNED(A) >> (B & 31)), C & 31) : 0);
INTEGER_KERNEL(field_insert, (A & B) | (~A & C));
INTEGER_KERNEL(field_mask, ones(A) << (B & 31));
INTEGER_KERNEL(permute, pick_byte(A, B, C) | pick_byte(A, B, C >> 8) << 8 |
                            pick_byte(A, B, C >> 16) << 16 | pick_byte(A, B, C >> 24) << 24);
INTEGER_KERNEL(reverse, reverse_bits(A));
INTEGER_KERNEL(count_ones, (uint32_t)__builtin_popcount(A) + B);
INTEGER_KERNEL(count_leading, leading_zeros(A, 32));
INTEGER_KERNEL(count_signs, leading_signs(A, 32));
INTEGER_KERNEL(first_one, trailing_zeros(A));
INTEGER_KERNEL(count_below_low, (uint32_t)__builtin_popcount(A &lanes_below(extra + i, 0)) + B);
INTEGER_KERNEL(count_below_high,
               (uint32_t)__builtin_popcount(A &lanes_below(extra + i, LANES)) + B);
INTEGER_KERNEL(next_random, next_random_bits(A));

INTEGER_KERNEL(pack_clamped, pack_fields(min_u(A, 0xFFFF), min_u(B, 0xFFFF), 16));
INTEGER_KERNEL(pack_clamped_signed, pack_fields(clamp_to(SIGNED(A), INT16_MIN, INT16_MAX),
                                                clamp_to(SIGNED(B), INT16_MIN, INT16_MAX), 16));
INTEGER_KERNEL(narrow_pair, pack_fields(clamp_to(sign_extend(A, 16), 0, 255),
                                        clamp_to(SIGNED(A) >> 16, 0, 255), 8));
INTEGER_KERNEL(shift_pack, pack_fields(clamp_to(SIGNED(A) >> (C & 31), 0, 255),
                                       clamp_to(SIGNED(B) >> (C & 31), 0, 255), 8));
INTEGER_KERNEL(shift_pack_signed, pack_fields(clamp_to(SIGNED(A) >> (C & 31), -128, 127),
                                              clamp_to(SIGNED(B) >> (C & 31), -128, 127), 8));

/* Defines name and name_clamped, which add `value` to the third source. */
#define SUM_KERNELS(name, value)       \
    INTEGER_KERNEL(name, (value) + C); \
    INTEGER_KERNEL(name##_clamped, clamp_unsigned((value) + C))
#define SIGNED_SUM_KERNELS(name, value) \
    INTEGER_KERNEL(name, (value) + C);  \
    INTEGER_KERNEL(name##_clamped, clamp_signed((value) + SIGNED(C)))
SUM_KERNELS(dot2, dot(A, B, 16, 0));
SUM_KERNELS(dot4, dot(A, B, 8, 0));
SUM_KERNELS(dot8, dot(A, B, 4, 0));
SIGNED_SUM_KERNELS(dot2_signed, dot(A, B, 16, 3));
SIGNED_SUM_KERNELS(dot4_signed, dot(A, B, 8, 3));
SIGNED_SUM_KERNELS(dot8_signed, dot(A, B, 4, 3));
SIGNED_SUM_KERNELS(dot4_mixed, dot(A, B, 8, extra));
SIGNED_SUM_KERNELS(dot8_mixed, dot(A, B, 4, extra));
SUM_KERNELS(sad8, differences(A, B, 8, false));
SUM_KERNELS(sad8_high, differences(A, B, 8, false) << 16);
SUM_KERNELS(sad8_masked, differences(A, B, 8, true));
SUM_KERNELS(sad16, differences(A, B, 16, false));
SUM_KERNELS(sad32, differences(A, B, 32, false));
WIDE_KERNEL(quad_sad, quad_differences(WIDE(A), B, WIDE(C), false));
WIDE_KERNEL(quad_sad_masked, quad_differences(WIDE(A), B, WIDE(C), true));
INTEGER_KERNEL(average, average_bytes(A, B, C));

static const valu_meaning meanings[] = {
    {"mov_b32 accvgpr_read_b32 accvgpr_write_b32 accvgpr_mov_b32", "u:u", move, 0, NULL},
    {"mov_b16", "w:w", move, 0, NULL},
    {"mov_b64", "q:q", move64, 0, NULL},
    {"cvt_u32_u16", "u:w", move, 0, NULL},
    {"cvt_i32_i16", "u:s", move, 0, NULL},
    {"cndmask_b32", "u:uum", choose, 0, NULL},
    {"cndmask_b16", "w:wwm", choose, 0, NULL},

    {"add_u32", "u:uu", add, 0, add_clamped},
    {"add_u16", "w:ww", add, 0, add},
    {"add_i32", "u:uu", add, 0, add_clamped_signed},
    {"add_i16", "s:ss", add, 0, add},
    {"sub_u32", "u:uu", subtract, 0, subtract_clamped},
    {"sub_u16", "w:ww", subtract, 0, subtract_clamped},
    {"sub_i32", "u:uu", subtract, 0, subtract_clamped_signed},
    {"sub_i16", "s:ss", subtract, 0, subtract},
    {"subrev_u32", "u:uu", subtract, REVERSED, subtract_clamped},
    {"subrev_u16", "w:ww", subtract, REVERSED, subtract_clamped},
    {"add3_u32", "u:uuu", add3, 0, NULL},
    {"add_co_u32", "um:uu", add_carry, 0, add_carry_clamped},
    {"add_co_ci_u32 addc_co_u32", "um:uum", add_carry, 0, add_carry_clamped},
    {"sub_co_u32", "um:uu", subtract_borrow, 0, subtract_borrow_clamped},
    {"sub_co_ci_u32 subb_co_u32", "um:uum", subtract_borrow, 0, subtract_borrow_clamped},
    {"subrev_co_u32", "um:uu", subtract_borrow, REVERSED, subtract_borrow_clamped},
    {"subrev_co_ci_u32 subbrev_co_u32", "um:uum", subtract_borrow, REVERSED,
     subtract_borrow_clamped},

    {"mul_lo_u32", "u:uu", multiply, 0, NULL},
    {"mul_lo_u16", "w:ww", multiply, 0, multiply},
    {"mul_hi_u32", "u:uu", multiply_high, 0, NULL},
    {"mul_hi_i32", "u:uu", multiply_high_signed, 0, NULL},
    {"mad_u16 mad_legacy_u16", "w:www", mad, 0, mad},
    {"mad_i16 mad_legacy_i16", "s:sss", mad, 0, mad},
    {"mad_u32_u16", "u:wwu", mad, 0, mad_clamped},
    {"mad_i32_i16", "u:ssu", mad, 0, mad_clamped_signed},
    {"mul_u32_u24", "u:uu0", mad24, 0, mad24_clamped},
    {"mad_u32_u24", "u:uuu", mad24, 0, mad24_clamped},
    {"mul_i32_i24", "u:uu0", mad24_signed, 0, mad24_clamped_signed},
    {"mad_i32_i24", "u:uuu", mad24_signed, 0, mad24_clamped_signed},
    {"mul_hi_u32_u24", "u:uu", multiply24_high, 0, NULL},
    {"mul_hi_i32_i24", "u:uu", multiply24_high_signed, 0, NULL},
    {"mad_u64_u32 mad_co_u64_u32", "qm:uuq", mad64, 0, NULL},
    {"mad_i64_i32 mad_co_i64_i32", "qm:uul", mad64_signed, 0, NULL},

    {"min_u32 min_u16", "%:%%", minimum, 0, NULL},
    {"max_u32 max_u16", "%:%%", maximum, 0, NULL},
    {"min_i32 min_i16", "%:%%", minimum_signed, 0, NULL},
    {"max_i32 max_i16", "%:%%", maximum_signed, 0, NULL},
    {"min3_u32 min3_u16", "%:%%%", min3, 0, NULL},
    {"max3_u32 max3_u16", "%:%%%", max3, 0, NULL},
    {"med3_u32 med3_u16", "%:%%%", med3, 0, NULL},
    {"min3_i32 min3_i16", "%:%%%", min3_signed, 0, NULL},
    {"max3_i32 max3_i16", "%:%%%", max3_signed, 0, NULL},
    {"med3_i32 med3_i16", "%:%%%", med3_signed, 0, NULL},
    {"minmax_u32", "u:uuu", min_max, 0, NULL},
    {"maxmin_u32", "u:uuu", max_min, 0, NULL},
    {"minmax_i32", "u:uuu", min_max_signed, 0, NULL},
    {"maxmin_i32", "u:uuu", max_min_signed, 0, NULL},

    {"and_b32 and_b16", "%:%%", bit_and, 0, NULL},
    {"or_b32 or_b16", "%:%%", bit_or, 0, NULL},
    {"xor_b32 xor_b16", "%:%%", bit_xor, 0, NULL},
    {"not_b32 not_b16", "%:%", bit_not, 0, NULL},
    {"xnor_b32", "u:uu", not_xor, 0, NULL},
    {"or3_b32", "u:uuu", or3, 0, NULL},
    {"xor3_b32", "u:uuu", xor3, 0, NULL},
    {"and_or_b32", "u:uuu", and_or, 0, NULL},
    {"xad_u32", "u:uuu", xor_add, 0, NULL},
    {"bitop3_b32 bitop3_b16", "%:%%%", any_function, READS_TABLE, NULL},

    {"lshlrev_b32", "u:uu", shift_left, 0, NULL},
    {"lshrrev_b32", "u:uu", shift_right, 0, NULL},
    {"ashrrev_i32", "u:uu", shift_signed, 0, NULL},
    {"lshlrev_b16", "w:ww", shift_left16, 0, NULL},
    {"lshrrev_b16 ashrrev_i16", "%:w%", shift_right16, 0, NULL},
    {"lshlrev_b64", "q:uq", shift_left64, 0, NULL},
    {"lshrrev_b64", "q:uq", shift_right64, 0, NULL},
    {"ashrrev_i64", "q:ul", shift_signed64, 0, NULL},
    {"lshl_add_u32", "u:uuu", shift_add, 0, NULL},
    {"lshl_or_b32", "u:uuu", shift_or, 0, NULL},
    {"add_lshl_u32", "u:uuu", add_shift, 0, NULL},
    {"lshl_add_u64", "q:quq", shift_add64, 0, NULL},
    {"alignbit_b32", "u:uuu", align_bits, 0, NULL},
    {"alignbyte_b32", "u:uuu", align_bytes, 0, NULL},
    {"bfe_u32", "u:uuu", field, 0, NULL},
    {"bfe_i32", "u:uuu", field_signed, 0, NULL},
    {"bfi_b32", "u:uuu", field_insert, 0, NULL},
    {"bfm_b32", "u:uu", field_mask, 0, NULL},
    {"perm_b32", "u:uuu", permute, 0, NULL},
    {"bfrev_b32", "u:u", reverse, 0, NULL},
    {"bcnt_u32_b32", "u:uu", count_ones, 0, NULL},
    {"clz_i32_u32 ffbh_u32", "u:u", count_leading, 0, NULL},
    {"cls_i32 ffbh_i32", "u:u", count_signs, 0, NULL},
    {"ctz_i32_b32 ffbl_b32", "u:u", first_one, 0, NULL},
    {"mbcnt_lo_u32_b32", "u:uu", count_below_low, READS_LANE, NULL},
    {"mbcnt_hi_u32_b32", "u:uu", count_below_high, READS_LANE, NULL},
    {"prng_b32", "u:u", next_random, 0, NULL},

    {"cvt_pk_u16_u32", "u:uu", pack_clamped, 0, NULL},
    {"cvt_pk_i16_i32", "u:uu", pack_clamped_signed, 0, NULL},
    {"sat_pk_u8_i16", "w:u", narrow_pair, 0, NULL},
    {"ashr_pk_u8_i32", "w:uuu", shift_pack, 0, NULL},
    {"ashr_pk_i8_i32", "w:uuu", shift_pack_signed, 0, NULL},

    {"dot2_u32_u16", "u:WWu", dot2, 0, dot2_clamped},
    {"dot4_u32_u8", "u:uuu", dot4, 0, dot4_clamped},
    {"dot8_u32_u4", "u:uuu", dot8, 0, dot8_clamped},
    {"dot2_i32_i16", "u:WWu", dot2_signed, 0, dot2_signed_clamped},
    {"dot4_i32_i8", "u:uuu", dot4_signed, 0, dot4_signed_clamped},
    {"dot8_i32_i4", "u:uuu", dot8_signed, 0, dot8_signed_clamped},
    {"dot2c_i32_i16", "u:uuu", dot2_signed, ACCUMULATES, dot2_signed_clamped},
    {"dot4c_i32_i8", "u:uuu", dot4_signed, ACCUMULATES, dot4_signed_clamped},
    {"dot8c_i32_i4", "u:uuu", dot8_signed, ACCUMULATES, dot8_signed_clamped},
    {"dot4_i32_iu8", "u:uuu", dot4_mixed, READS_SIGNS, dot4_mixed_clamped},
    {"dot8_i32_iu4", "u:uuu", dot8_mixed, READS_SIGNS, dot8_mixed_clamped},
    {"sad_u8", "u:uuu", sad8, 0, sad8_clamped},
    {"sad_hi_u8", "u:uuu", sad8_high, 0, sad8_high_clamped},
    {"msad_u8", "u:uuu", sad8_masked, 0, sad8_masked_clamped},
    {"sad_u16", "u:uuu", sad16, 0, sad16_clamped},
    {"sad_u32", "u:uuu", sad32, 0, sad32_clamped},
    {"qsad_pk_u16_u8", "q:quq", quad_sad, 0, NULL},
    {"mqsad_pk_u16_u8", "q:quq", quad_sad_masked, 0, NULL},
    {"lerp_u8", "u:uuu", average, 0, NULL},
};

const valu_meaning *find_integer_meaning(const char *name)
{
    static name_table table = NAME_TABLE(meanings);
    return table_find(&table, name);
}
