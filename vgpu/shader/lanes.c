/* Instructions that move values between lanes. Sources: RDNA3 ISA 12.5.2, 16.8, 16.12 and 16.15;
 * CDNA4 ISA 12.8 for the swaps. */
#include "vgpu/shader/bits.h"
#include "vgpu/shader/decode.h"
#include "vgpu/shader/wave.h"

static unsigned lane_count(const wave *w)
{
    return w->halves * LANES;
}

static void read_first_lane(wave *w, const instruction *in)
{
    uint64_t exec = wave_mask(w, EXEC);
    scalar_write(w, in->lane.target, *wave_lane(w, in->lane.a, exec ? trailing_zeros(exec) : 0));
}

static void read_lane(wave *w, const instruction *in)
{
    scalar_write(w, in->lane.target,
                 *wave_lane(w, in->lane.a, scalar_word(w, &in->lane.x, 0) % lane_count(w)));
}

static void write_lane(wave *w, const instruction *in)
{
    *wave_lane(w, in->lane.d, scalar_word(w, &in->lane.y, 0) % lane_count(w)) =
        scalar_word(w, &in->lane.x, 0);
}

typedef unsigned lane_map(const wave *w, const lane_op *op, unsigned lane);

/* Each active lane reads source `a` in the lane that `map` names. */
INLINE void gather(wave *w, const instruction *in, lane_map *map)
{
    const lane_op *op = &in->lane;
    uint64_t exec = wave_mask(w, EXEC), written = exec;
    row values[2] = {0};
    EACH_BIT (lane, exec) {
        unsigned from = map(w, op, (unsigned)lane);
        if (op->fetch_inactive || exec >> from & 1)
            values[lane / LANES][lane % LANES] = *wave_lane(w, op->a, from);
        else if (!op->zero_if_missing)
            written &= ~(UINT64_C(1) << lane);
    }
    for (unsigned half = 0; half < w->halves; half++)
        row_merge(w->v[half][op->d], values[half], (uint32_t)(written >> LANES * half));
}

/* These go through the LDS hardware, and are counted with it. */
static void count_as_lds(wave *w, const instruction *in)
{
    if (w->checked && in->late_count)
        waits_issue(w, in, 1u << QUEUE_LDS, 1u << QUEUE_LDS);
}

static unsigned by_selectors(const wave *w, const lane_op *op, unsigned lane)
{
    uint64_t selectors = join(scalar_word(w, &op->x, 0), scalar_word(w, &op->y, 0));
    return ((lane & ~15u) ^ op->control) | (selectors >> 4 * (lane & 15) & 15);
}

static unsigned by_register(const wave *w, const lane_op *op, unsigned lane)
{
    return ((lane & ~15u) ^ op->control) | (*wave_lane(w, op->b, lane) & 15);
}

static unsigned other_half(const wave *w, const lane_op *op, unsigned lane)
{
    (void)w, (void)op;
    return lane ^ LANES;
}

static unsigned by_address(const wave *w, const lane_op *op, unsigned lane)
{
    unsigned span = w->run->isa->permutes_whole_wave ? lane_count(w) : LANES;
    return (lane & ~(span - 1)) | ((*wave_lane(w, op->b, lane) + op->control) / 4 & (span - 1));
}

static unsigned by_swizzle(const wave *w, const lane_op *op, unsigned lane)
{
    (void)w;
    unsigned pattern = op->control, mask = pattern & 31, start = lane & LANES;
    if (pattern >= 0xE000)
        return start | (reverse_bits(lane) >> 27 >> __builtin_popcount(mask)) | (lane & mask);
    if (pattern >= 0xC000) {
        unsigned turned = pattern & 0x400 ? lane - (pattern >> 5) : lane + (pattern >> 5);
        return start | (lane & mask) | (turned & ~mask & 31);
    }
    if (pattern >= 0x8000)
        return (lane & ~3u) | (pattern >> 2 * (lane & 3) & 3);
    return start | ((((lane & mask) | pattern >> 5) ^ pattern >> 10) & 31);
}

#define GATHER(name, map)                            \
    static void name(wave *w, const instruction *in) \
    {                                                \
        gather(w, in, map);                          \
        count_as_lds(w, in);                         \
    }
// clang-format off
GATHER(permute_rows, by_selectors)
GATHER(permute_rows_by_register, by_register)
GATHER(exchange_halves, other_half)
GATHER(permute_backward, by_address)
GATHER(swizzle, by_swizzle)
// clang-format on

static void permute_forward(wave *w, const instruction *in)
{
    uint32_t values[2 * LANES] = {0};
    EACH_BIT (lane, wave_mask(w, EXEC))
        values[by_address(w, &in->lane, (unsigned)lane)] = *wave_lane(w, in->lane.a, lane);
    for (unsigned half = 0; half < w->halves; half++)
        row_merge(w->v[half][in->lane.d], values + half * LANES, w->s[EXEC + half]);
    count_as_lds(w, in);
}

/* Exchanges the upper rows or half of `d` with the lower of `a`; `control` is their distance. */
static void swap_rows(wave *w, const instruction *in)
{
    const lane_op *op = &in->lane;
    uint64_t exec = wave_mask(w, EXEC);
    for (unsigned lane = 0; lane < lane_count(w); lane++) {
        if (lane & op->control)
            continue;
        uint32_t *lower = wave_lane(w, op->a, lane),
                 *upper = wave_lane(w, op->d, lane + op->control);
        uint32_t from_lower = *lower, from_upper = *upper;
        bool lower_active = exec >> lane & 1, upper_active = exec >> (lane + op->control) & 1;
        if (lower_active && (upper_active || op->fetch_inactive || op->zero_if_missing))
            *lower = upper_active || op->fetch_inactive ? from_upper : 0;
        if (upper_active && (lower_active || op->fetch_inactive || op->zero_if_missing))
            *upper = lower_active || op->fetch_inactive ? from_lower : 0;
    }
}

/* `control` is the bytes to exchange, and `x` and `y` the offsets of the halves. */
static void swap_registers(wave *w, const instruction *in)
{
    const lane_op *op = &in->lane;
    EACH_BIT (lane, wave_mask(w, EXEC)) {
        uint8_t *first = (uint8_t *)wave_lane(w, op->d, lane) + op->x.constant[0];
        uint8_t *second = (uint8_t *)wave_lane(w, op->a, lane) + op->y.constant[0], kept[4];
        memcpy(kept, first, op->control);
        memmove(first, second, op->control);
        memcpy(second, kept, op->control);
    }
}

/* `operands` names the field that each goes to: 's' is a scalar result, and 'D' a late one. */
typedef struct lane_meaning {
    const char *names, *operands;
    handler *run;
    uint32_t control;
} lane_meaning;

static const lane_meaning meanings[] = {
    {"v_readfirstlane_b32", "sa", read_first_lane, 0},
    {"v_readlane_b32", "sax", read_lane, 0},
    {"v_writelane_b32", "dxy", write_lane, 0},
    {"v_permlane16_b32", "daxy", permute_rows, 0},
    {"v_permlanex16_b32", "daxy", permute_rows, 16},
    {"v_permlane16_var_b32", "dab", permute_rows_by_register, 0},
    {"v_permlanex16_var_b32", "dab", permute_rows_by_register, 16},
    {"v_permlane64_b32", "da", exchange_halves, 0},
    {"v_permlane16_swap_b32", "da", swap_rows, 16},
    {"v_permlane32_swap_b32", "da", swap_rows, 32},
    {"v_swap_b32", "da", swap_registers, 4},
    {"v_swap_b16", "da", swap_registers, 2},
    {"ds_bpermute_b32 ds_bpermute_fi_b32", "Dba", permute_backward, 0},
    {"ds_permute_b32", "Dba", permute_forward, 0},
    {"ds_swizzle_b32", "Da", swizzle, 0},
};

bool decode_lanes(decoder *d)
{
    static name_table table = NAME_TABLE(meanings);
    statement *line = d->line;
    const lane_meaning *meaning = table_find(&table, line->mnemonic);
    if (!meaning)
        return false;
    lane_op *op = &d->out->lane;
    const operand *next = line->operands;
    for (const char *role = meaning->operands; *role; role++, next++) {
        if (*role == 's')
            op->target = bind_scalar_target(d, next);
        else if (*role == 'D')
            op->d = bind_late_result(d, next);
        else if (*role == 'x' || *role == 'y')
            *(*role == 'x' ? &op->x : &op->y) = bind_scalar(d, next, TYPE_U32);
        else
            *(*role == 'd' ? &op->d : *role == 'a' ? &op->a : &op->b) = bind_vector(d, next);
    }
    d->out->run = meaning->run == exchange_halves && d->wave32 ? run_nothing : meaning->run;
    op->control = meaning->control;
    if (*line->mnemonic == 'd') {
        take_flag(line, "offset");
        op->control = d->first_word & 0xFFFF;
        op->zero_if_missing = true;
        op->fetch_inactive = strstr(line->mnemonic, "_fi_") != NULL;
    } else if (meaning->run == swap_registers) {
        op->x.constant[0] = line->operands[0].high ? 2 : 0;
        op->y.constant[0] = line->operands[1].high ? 2 : 0;
    } else {
        uint32_t options = take_list(line, "op_sel", 1, 0);
        op->fetch_inactive =
            take_flag(line, "fi") || options & 1 || meaning->run == exchange_halves;
        op->zero_if_missing = take_flag(line, "bound_ctrl") || options & 2;
    }
    return true;
}
