/* The atomic operations of LDS and of memory. Source: RDNA3 ISA 12.5.1, 13 and 16.15. */
#include <stdatomic.h>

#include "vgpu/shader/transfer.h"

enum operation {
    ADD,
    SUBTRACT,
    SUBTRACT_FROM,
    INCREMENT,
    DECREMENT,
    MINIMUM,
    MAXIMUM,
    AND,
    OR,
    XOR,
    SWAP,
    SUBTRACT_CLAMPED,
    SUBTRACT_IF_POSSIBLE,
    /* These take a second value. */
    COMPARE_SWAP,
    MASK_OR,
    WRAP,
};

bool atomic_takes_two(const atomic_op *op)
{
    return op->operation >= COMPARE_SWAP;
}

bool atomic_swaps(const atomic_op *op)
{
    return op->operation == SWAP || op->operation == COMPARE_SWAP;
}

unsigned parse_atomic(char *name, atomic_op *out, bool *compare_first)
{
    static const char *const names[] = {
        [ADD] = "add pk_add",
        [SUBTRACT] = "sub",
        [SUBTRACT_FROM] = "rsub",
        [INCREMENT] = "inc",
        [DECREMENT] = "dec",
        [MINIMUM] = "min umin smin fmin",
        [MAXIMUM] = "max umax smax fmax",
        [AND] = "and",
        [OR] = "or",
        [XOR] = "xor",
        [SWAP] = "swap storexchg wrxchg",
        [SUBTRACT_CLAMPED] = "csub sub_clamp",
        [SUBTRACT_IF_POSSIBLE] = "cond_sub",
        [COMPARE_SWAP] = "cmpswap fcmpswap cmpstore cmpst",
        [MASK_OR] = "mskor",
        [WRAP] = "wrap",
    };
    cut_out(name, "_num");
    char *suffix = strrchr(name, '_');
    const char *type = "";
    if (suffix && strpbrk(suffix, "246")) {
        *suffix = 0;
        type = suffix + 1;
    }
    bool wide = strstr(type, "64") || !strcmp(type, "x2"), real = *type == 'f' || *name == 'f';
    out->is_signed = *type == 'i' || is_one_of(name, "smin smax");
    out->type = real ? (wide ? TYPE_F64 : TYPE_F32) : wide ? TYPE_U64 : TYPE_U32;
    if (strstr(type, "16"))
        out->type = *type == 'b' ? TYPE_BF16_PAIR : TYPE_F16_PAIR;
    *compare_first = !strcmp(name, "cmpst");
    for (size_t i = 0; i < KRM_COUNT(names); i++) {
        if (is_one_of(name, names[i])) {
            out->operation = (uint8_t)i;
            return wide ? 8 : 4;
        }
    }
    return 0;
}

static uint64_t apply_integer(const atomic_op *op, uint64_t old, uint64_t value, uint64_t second)
{
    uint64_t bias = op->is_signed ? UINT64_C(1) << (type_bits(op->type) - 1) : 0;
    switch ((enum operation)op->operation) {
    case ADD:
        return old + value;
    case SUBTRACT:
        return old - value;
    case SUBTRACT_FROM:
        return value - old;
    case INCREMENT:
        return old >= value ? 0 : old + 1;
    case DECREMENT:
        return !old || old > value ? value : old - 1;
    case MINIMUM:
        return (value ^ bias) < (old ^ bias) ? value : old;
    case MAXIMUM:
        return (value ^ bias) > (old ^ bias) ? value : old;
    case AND:
        return old & value;
    case OR:
        return old | value;
    case XOR:
        return old ^ value;
    case SUBTRACT_CLAMPED:
        return old >= value ? old - value : 0;
    case SUBTRACT_IF_POSSIBLE:
        return old >= value ? old - value : old;
    case COMPARE_SWAP:
        return old == second ? value : old;
    case MASK_OR:
        return (old & ~value) | second;
    case WRAP:
        return old >= value ? old - value : old + second;
    case SWAP:
        break;
    }
    return value;
}

static double real_value(value_type type, uint64_t bits, bool flush)
{
    if (type == TYPE_F64)
        return as_double(bits);
    return as_float(flush && !(bits & FLOAT_INFINITY) ? bits & SIGN_BIT : (uint32_t)bits);
}

static uint64_t apply_real(const atomic_op *op, uint64_t old, uint64_t value, uint64_t second,
                           bool flush)
{
    double a = real_value(op->type, old, flush), b = real_value(op->type, value, flush);
    if (op->operation == ADD)
        return op->type == TYPE_F64
                   ? double_bits(a + b)
                   : float_bits((float)real_value(TYPE_F32, float_bits((float)(a + b)), flush));
    if (op->operation == COMPARE_SWAP)
        return a == real_value(op->type, second, flush) ? value : old;
    if (isnan(a) || isnan(b))
        return isnan(b) ? old : value;
    bool less = b < a || (b == a && signbit(b));
    return less == (op->operation == MINIMUM) ? value : old;
}

static uint64_t apply(const atomic_op *op, uint64_t old, uint64_t value, uint64_t second,
                      bool flush)
{
    uint32_t a = (uint32_t)old, b = (uint32_t)value;
    if (op->type == TYPE_F16_PAIR)
        return to_half(from_half(a) + from_half(b)) |
               to_half(from_half(a >> 16) + from_half(b >> 16)) << 16;
    if (op->type == TYPE_BF16_PAIR)
        return to_bfloat(from_bfloat(a) + from_bfloat(b)) |
               to_bfloat(from_bfloat(a >> 16) + from_bfloat(b >> 16)) << 16;
    return is_float(op->type) ? apply_real(op, old, value, second, flush)
                              : apply_integer(op, old, value, second);
}

static uint64_t lane_value(const wave *w, const memory_op *op, unsigned reg, uint64_t lane)
{
    return join(*wave_lane(w, reg, lane), op->bytes == 8 ? *wave_lane(w, reg + 1, lane) : 0);
}

uint64_t atomic_update(wave *w, const memory_op *op, uint64_t value, uint64_t second, void *target)
{
    uint64_t old, fresh;
    bool flush = op->atomic.flushes ||
                 !(wave_mode_field(w, MODE_DENORMAL_SHIFT, TYPE_F32) & KEEP_INPUT_DENORMALS);
    /* The host and other queues use the same memory at the same time. */
    if (op->bytes == 8) {
        _Atomic uint64_t *cell = target;
        old = *cell;
        do
            fresh = apply(&op->atomic, old, value, second, flush);
        while (!atomic_compare_exchange_weak(cell, &old, fresh));
    } else {
        _Atomic uint32_t *cell = target;
        uint32_t seen = *cell;
        do
            fresh = (uint32_t)apply(&op->atomic, seen, value, second, flush);
        while (!atomic_compare_exchange_weak(cell, &seen, (uint32_t)fresh));
        old = seen;
    }
    /* A wave that changes memory is working, not spinning. */
    if (fresh != old)
        w->repeated_polls = 0;
    return old;
}

void atomic_run(wave *w, const memory_op *op, uint64_t lane, void *target)
{
    uint64_t second = atomic_takes_two(&op->atomic) ? lane_value(w, op, op->data[1], lane) : 0;
    uint64_t old = atomic_update(w, op, lane_value(w, op, op->data[0], lane), second, target);
    for (unsigned word = 0; op->returns && word < op->bytes / 4u; word++)
        *wave_lane(w, op->result + word, lane) = (uint32_t)(old >> 32 * word);
}

bool check_atomic_alignment(wave *w, const instruction *in, uint64_t address)
{
    if (address % in->memory.bytes == 0)
        return true;
    run_report(w->run, &(finding){"misaligned-access", in->pc, address, 0},
               "An atomic of %u bytes needs an address that is a multiple of its size.",
               in->memory.bytes);
    return false;
}
