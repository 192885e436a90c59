#include "compiler/effects/span.h"

#include <llvm-c/Core.h>
#include <stdlib.h>

#include "base/util.h"

#define DEEPEST 5

static int64_t gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return llabs(a);
}

static int64_t modulo(int64_t value, int64_t step)
{
    return (value % step + step) % step;
}

/* Keeps every field small enough that products cannot overflow. */
static span normal(span a)
{
    if (a.step >= UNBOUNDED || a.low >= UNBOUNDED || a.high <= -UNBOUNDED)
        return ANYWHERE;
    return (span){KRM_MAX(a.low, -UNBOUNDED), KRM_MIN(a.high, UNBOUNDED), a.step,
                  a.step ? modulo(a.phase, a.step) : a.phase};
}

span span_at(int64_t offset)
{
    return normal((span){offset, offset, 0, offset});
}

span span_add(span a, span b)
{
    return normal((span){KRM_MIN(a.low, b.low) == -UNBOUNDED ? -UNBOUNDED : a.low + b.low,
                         KRM_MAX(a.high, b.high) == UNBOUNDED ? UNBOUNDED : a.high + b.high,
                         gcd(a.step, b.step), a.phase + b.phase});
}

span span_scale(span a, int64_t factor)
{
    if (factor <= -UNBOUNDED || factor >= UNBOUNDED)
        return ANYWHERE;
    int64_t first = a.low * factor, last = a.high * factor;
    return normal((span){KRM_MIN(first, last), KRM_MAX(first, last), a.step * llabs(factor),
                         a.phase * factor});
}

span span_join(span a, span b)
{
    return normal((span){KRM_MIN(a.low, b.low), KRM_MAX(a.high, b.high),
                         gcd(gcd(a.step, b.step), a.phase - b.phase), a.phase});
}

int64_t span_next(span a, int64_t from)
{
    if (!a.step)
        return a.phase >= from ? a.phase : INT64_MAX;
    from = KRM_MAX(from, a.low);
    int64_t next = from + modulo(a.phase - from, a.step);
    return next <= a.high ? next : INT64_MAX;
}

/* What is left of `a` in a signed integer of that width, where arithmetic wraps. */
static span wrapped(span a, unsigned bits)
{
    int64_t limit = bits < 32 ? (int64_t)1 << (bits - 1) : UNBOUNDED;
    if (a.low > -limit && a.high < limit)
        return a;
    return normal((span){-UNBOUNDED, UNBOUNDED, gcd(a.step, limit), a.phase});
}

static unsigned bits_of(LLVMValueRef value)
{
    return LLVMGetIntTypeWidth(LLVMTypeOf(value));
}

static span evaluate(LLVMValueRef value, int depth);

static span with_constant(LLVMValueRef value, int64_t constant, int depth)
{
    switch (LLVMGetInstructionOpcode(value)) {
    case LLVMAnd:
        return constant ? (span){constant > 0 ? 0 : -UNBOUNDED, constant > 0 ? constant : UNBOUNDED,
                                 constant & -constant, 0}
                        : span_at(0);
    case LLVMURem:
        return constant > 0 ? (span){0, constant - 1, 1, 0} : ANYWHERE;
    case LLVMShl:
        return constant >= 0 && constant < 31
                   ? span_scale(evaluate(LLVMGetOperand(value, 0), depth), (int64_t)1 << constant)
                   : ANYWHERE;
    case LLVMMul:
        return span_scale(evaluate(LLVMGetOperand(value, 0), depth), constant);
    default:
        return ANYWHERE;
    }
}

static span evaluate(LLVMValueRef value, int depth)
{
    if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMIntegerTypeKind || bits_of(value) > 64)
        return ANYWHERE;
    if (LLVMIsAConstantInt(value))
        return span_at(LLVMConstIntGetSExtValue(value));
    if (!depth-- || !LLVMIsAInstruction(value))
        return ANYWHERE;
    span a;
    switch (LLVMGetInstructionOpcode(value)) {
    case LLVMSExt:
        return evaluate(LLVMGetOperand(value, 0), depth);
    case LLVMZExt: {
        unsigned bits = bits_of(LLVMGetOperand(value, 0));
        int64_t limit = bits < 31 ? (int64_t)1 << bits : UNBOUNDED;
        a = evaluate(LLVMGetOperand(value, 0), depth);
        return a.low >= 0 ? a : normal((span){0, limit - (bits < 31), gcd(a.step, limit), a.phase});
    }
    case LLVMSelect:
        return span_join(evaluate(LLVMGetOperand(value, 1), depth),
                         evaluate(LLVMGetOperand(value, 2), depth));
    case LLVMAdd:
        return wrapped(span_add(evaluate(LLVMGetOperand(value, 0), depth),
                                evaluate(LLVMGetOperand(value, 1), depth)),
                       bits_of(value));
    default:
        if (!LLVMIsABinaryOperator(value) || !LLVMIsAConstantInt(LLVMGetOperand(value, 1)))
            return ANYWHERE;
        a = evaluate(LLVMGetOperand(value, 1), 0);
        if (a.step)
            return ANYWHERE;
        a = with_constant(value, a.phase, depth);
        return wrapped(a, bits_of(value));
    }
}

span span_of_integer(LLVMValueRef value)
{
    return evaluate(value, DEEPEST);
}
