/* Loops that repeat a compare-and-swap until it succeeds, and so wait for nobody. */
#include "compiler/effects/proof.h"

#define DEEPEST 4

static LLVMValueRef without_casts(LLVMValueRef value)
{
    for (int i = 0; i < DEEPEST && opcode_of(value) == LLVMBitCast; i++)
        value = LLVMGetOperand(value, 0);
    return value;
}

enum { FOUND, SUCCEEDED };

static bool is_result(LLVMValueRef value, LLVMValueRef exchange, unsigned which)
{
    value = without_casts(value);
    return LLVMIsAExtractValueInst(value) && LLVMGetOperand(value, 0) == exchange &&
           *LLVMGetIndices(value) == which;
}

static LLVMValueRef expected_by(LLVMValueRef exchange)
{
    return without_casts(LLVMGetOperand(exchange, 1));
}

LLVMBasicBlockRef retrying_block(LLVMValueRef exchange)
{
    if (!LLVMIsAAtomicCmpXchgInst(exchange))
        return NULL;
    LLVMValueRef expected = expected_by(exchange);
    for (unsigned i = 0; LLVMIsAPHINode(expected) && LLVMCountIncoming(expected) == 2 && i < 2; i++)
        if (is_result(LLVMGetIncomingValue(expected, i), exchange, FOUND))
            return LLVMGetIncomingBlock(expected, i);
    return NULL;
}

LLVMBasicBlockRef first_retried_block(LLVMValueRef exchange)
{
    return LLVMGetInstructionParent(expected_by(exchange));
}

static bool compares_result(LLVMValueRef comparison, LLVMValueRef exchange)
{
    for (unsigned i = 0; i < 2; i++)
        if (is_result(LLVMGetOperand(comparison, i), exchange, FOUND) &&
            without_casts(LLVMGetOperand(comparison, !i)) == expected_by(exchange))
            return true;
    return false;
}

/* Whether the exchange failed, if `condition` is `truth`. */
static bool shows_failure(LLVMValueRef condition, bool truth, LLVMValueRef exchange, int depth)
{
    LLVMOpcode opcode = opcode_of(condition);
    int64_t constant;
    if (opcode == LLVMICmp || opcode == LLVMFCmp)
        return compares_result(condition, exchange) &&
               (opcode == LLVMICmp
                    ? LLVMGetICmpPredicate(condition) == (truth ? LLVMIntNE : LLVMIntEQ)
                    : LLVMGetFCmpPredicate(condition) == (truth ? LLVMRealUNE : LLVMRealOEQ));
    if (!depth--)
        return false;
    if (opcode == LLVMXor && constant_integer(LLVMGetOperand(condition, 1), &constant))
        return shows_failure(LLVMGetOperand(condition, 0), truth == !constant, exchange, depth);
    /* A select with a constant is how && and || are written. */
    bool selects = opcode == LLVMSelect &&
                   constant_integer(LLVMGetOperand(condition, 1 + truth), &constant) &&
                   !constant == truth;
    if (selects || opcode == (truth ? LLVMAnd : LLVMOr))
        return shows_failure(LLVMGetOperand(condition, 0), truth, exchange, depth) ||
               shows_failure(LLVMGetOperand(condition, selects ? 2 - truth : 1), truth, exchange,
                             depth);
    return !truth && is_result(condition, exchange, SUCCEEDED);
}

bool follows_failure(LLVMBasicBlockRef from, LLVMBasicBlockRef to, LLVMValueRef exchange)
{
    LLVMValueRef end = LLVMGetBasicBlockTerminator(from);
    return LLVMIsABranchInst(end) && LLVMIsConditional(end) &&
           LLVMGetSuccessor(end, 0) != LLVMGetSuccessor(end, 1) &&
           shows_failure(LLVMGetCondition(end), LLVMGetSuccessor(end, 0) == to, exchange, DEEPEST);
}
