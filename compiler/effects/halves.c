/* Addresses that were split into two words and put together again, as code does to build a buffer
 * resource by hand or to make a pointer uniform. */
#include "compiler/effects/proof.h"

#define WORD_BYTES 4
#define LONGEST_TRAIL 32

typedef struct word {
    LLVMValueRef value;
    int64_t at;
} word;

static bool operand_is(LLVMValueRef value, unsigned operand, int64_t expected)
{
    int64_t constant;
    return constant_integer(LLVMGetOperand(value, operand), &constant) && constant == expected;
}

static bool has_words(const proof *p, LLVMValueRef value)
{
    return LLVMSizeOfTypeInBits(p->unit->layout, scalar_type(value)) == 8 * WORD_BYTES;
}

/* Whether that word of a 64-bit integer is plainly zero. */
static bool is_zero(const proof *p, LLVMValueRef value, int64_t at)
{
    if (opcode_of(value) == LLVMZExt)
        return at && has_words(p, LLVMGetOperand(value, 0));
    if (opcode_of(value) == LLVMAnd)
        return operand_is(value, 1, at ? UINT32_MAX : ~(int64_t)UINT32_MAX);
    return opcode_of(value) == LLVMShl && !at && operand_is(value, 1, 32);
}

/* The word that `w` is a copy of, or `w` itself. */
static word source_of(const proof *p, word w)
{
    LLVMValueRef value = w.value;
    if (!LLVMIsAInstruction(value) || !LLVMGetNumOperands(value) || w.at % WORD_BYTES)
        return w;
    LLVMValueRef first = LLVMGetOperand(value, 0);
    bool is_long =
        has_kind(value, LLVMIntegerTypeKind) && LLVMGetIntTypeWidth(LLVMTypeOf(value)) == 64;
    int64_t lane;
    switch (opcode_of(value)) {
    case LLVMBitCast:
        return (word){first, w.at};
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt:
        return has_kind(value, LLVMIntegerTypeKind) && !w.at &&
                       (has_words(p, value) || has_words(p, first)) &&
                       (is_long || size_of(p, LLVMTypeOf(first)) == 8)
                   ? (word){first, 0}
                   : w;
    case LLVMLShr:
        return is_long && !w.at && operand_is(value, 1, 32) ? (word){first, WORD_BYTES} : w;
    case LLVMShl:
        return is_long && w.at && operand_is(value, 1, 32) ? (word){first, 0} : w;
    case LLVMAnd:
        return is_long && is_zero(p, value, WORD_BYTES - w.at) ? (word){first, w.at} : w;
    case LLVMOr:
        for (unsigned i = 0; is_long && i < 2; i++)
            if (is_zero(p, LLVMGetOperand(value, i), w.at))
                return (word){LLVMGetOperand(value, !i), w.at};
        return w;
    case LLVMExtractElement:
        return (has_words(p, value) || is_long) &&
                       constant_integer(LLVMGetOperand(value, 1), &lane) && lane >= 0 &&
                       lane < LLVMGetVectorSize(LLVMTypeOf(first))
                   ? (word){first, lane * size_of(p, LLVMTypeOf(value)) + w.at}
                   : w;
    case LLVMInsertElement:
        if (!has_words(p, value) || !constant_integer(LLVMGetOperand(value, 2), &lane) || lane < 0)
            return w;
        return lane == w.at / WORD_BYTES ? (word){LLVMGetOperand(value, 1), 0}
                                         : (word){first, w.at};
    case LLVMShuffleVector: {
        int64_t lanes = LLVMGetVectorSize(LLVMTypeOf(first));
        lane = has_words(p, value) ? LLVMGetMaskValue(value, (unsigned)(w.at / WORD_BYTES)) : -1;
        return lane < 0 ? w
                        : (word){LLVMGetOperand(value, lane >= lanes), lane % lanes * WORD_BYTES};
    }
    case LLVMCall:
        return calls(value, "llvm.amdgcn.readfirstlane.i32") ||
                       calls(value, "llvm.amdgcn.readfirstlane.i64")
                   ? (word){first, w.at}
                   : w;
    default:
        return w;
    }
}

static word first_source(const proof *p, word w)
{
    for (int i = 0; i < LONGEST_TRAIL; i++) {
        word source = source_of(p, w);
        if (source.value == w.value)
            break;
        w = source;
    }
    return w;
}

void take_halves(proof *p, node *to)
{
    word low = first_source(p, (word){to->value, to->at});
    word high = first_source(p, (word){to->value, to->at + WORD_BYTES});
    if (low.value == high.value && low.value != to->value && high.at == low.at + WORD_BYTES)
        take_bytes(p, to, low.value, size_of(p, LLVMTypeOf(low.value)), span_at(low.at));
    else
        add_single(p, to, FROM_INTEGER);
}
