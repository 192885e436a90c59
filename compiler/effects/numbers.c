/* What a number depends on. An index made from addresses can carry a pointer into another
 * allocation, and a branch on an atomic's result can wait for another kernel. */
#include "compiler/effects/proof.h"

/* A remainder below this is an address's misalignment, and no way to another allocation. */
#define LARGEST_ALIGNMENT 4096
#define DEEPEST_SUM 6
#define MOST_TERMS (1 << DEEPEST_SUM)

static void see_atomics_alone(proof *p, watcher *self, const fact *seen)
{
    if (seen->origin->kind == FROM_ATOMIC)
        add_fact(p, self->to, seen->origin, seen->offset);
}

static void take_operands(proof *p, node *to, bool keeps_addresses)
{
    for (int i = 0; i < LLVMGetNumOperands(to->value); i++) {
        LLVMValueRef operand = LLVMGetOperand(to->value, i);
        if (LLVMIsAConstantInt(operand) || LLVMIsAGlobalValue(operand))
            continue;
        node *from = ask_value(p, operand, AS_NUMBER);
        if (keeps_addresses)
            flow(p, from, to);
        else
            watch(p, from, (watcher){.see = see_atomics_alone, .to = to});
    }
}

static void see_subtracted(proof *p, watcher *self, const fact *seen)
{
    if (!*self->first)
        *self->first = seen->origin;
    if (seen->origin != *self->first || seen->origin->kind < SINGLE_ORIGINS)
        add_single(p, self->to, FROM_DIFFERENCE);
}

static bool is_address(LLVMValueRef value)
{
    return opcode_of(value) == LLVMPtrToInt || opcode_of(value) == LLVMPtrToAddr;
}

typedef struct terms {
    LLVMValueRef values[MOST_TERMS];
    int count;
    bool has_address, is_irregular;
} terms;

static bool is_extreme(LLVMValueRef value)
{
    return calls(value, "llvm.umax.i64") || calls(value, "llvm.umin.i64");
}

/* Takes a sum apart, and returns how many more addresses it adds than it subtracts. */
static int weigh(LLVMValueRef value, terms *found, int depth)
{
    LLVMOpcode opcode = opcode_of(value);
    int64_t constant;
    if (depth && opcode == LLVMXor && constant_integer(LLVMGetOperand(value, 1), &constant) &&
        constant == -1)
        return -weigh(LLVMGetOperand(value, 0), found, depth - 1);
    if (depth && (opcode == LLVMAdd || opcode == LLVMSub || is_extreme(value))) {
        int left = weigh(LLVMGetOperand(value, 0), found, depth - 1);
        int right = weigh(LLVMGetOperand(value, 1), found, depth - 1);
        found->is_irregular |= opcode == LLVMCall && left != right;
        return opcode == LLVMCall ? left : opcode == LLVMAdd ? left + right : left - right;
    }
    found->values[found->count++] = value;
    found->has_address |= is_address(value);
    return is_address(value);
}

/* The distance between two places in one allocation is an ordinary number. The optimiser makes such
 * sums too, to count the passes of a loop over pointers. */
static bool take_distance(proof *p, node *to)
{
    terms found = {.count = 0};
    if (!has_kind(to->value, LLVMIntegerTypeKind) || weigh(to->value, &found, DEEPEST_SUM) ||
        !found.has_address || found.is_irregular)
        return false;
    watcher how = {.see = see_subtracted, .to = to, .first = allocate(p, sizeof(origin *))};
    for (int i = 0; i < found.count; i++) {
        if (is_address(found.values[i]))
            watch(p, ask_value(p, LLVMGetOperand(found.values[i], 0), 0), how);
        else
            flow(p, ask_value(p, found.values[i], AS_NUMBER), to);
    }
    return true;
}

static void see_read_as_integer(proof *p, watcher *self, const fact *seen)
{
    const origin *o = seen->origin;
    if (o->kind == FROM_ARGUMENT ? o->is_pointer : o->kind >= SINGLE_ORIGINS)
        add_single(p, self->to, FROM_DIFFERENCE);
}

static void see_atomic_target(proof *p, watcher *self, const fact *seen)
{
    LLVMValueRef atomic = self->to->value;
    if (is_local(seen->origin->kind) || seen->origin->kind == FROM_PRINT)
        return;
    if (retrying_block(atomic))
        add_fact(p, self->to, origin_of(p, FROM_ATOMIC, atomic), span_at(0));
    else
        add_single(p, self->to, FROM_ATOMIC);
}

/* The number stands both for what the atomic finds and for what it leaves. */
static void expand_atomic(proof *p, node *self)
{
    LLVMValueRef atomic = self->value, pointer = LLVMGetOperand(atomic, 0);
    take_loaded(p, self, pointer);
    flow(p, ask_value(p, LLVMGetOperand(atomic, LLVMGetNumOperands(atomic) - 1), AS_NUMBER), self);
    if (leaves_workgroup(p, atomic) && space_of(pointer) != SPACE_LDS)
        watch(p, ask_value(p, pointer, 0), (watcher){.see = see_atomic_target, .to = self});
}

/* A union, or a copy of bytes, turns pointers into integers with no cast. */
static void find_hidden_addresses(proof *p, node *self)
{
    if (LLVMGetTypeKind(scalar_type(self->value)) != LLVMIntegerTypeKind)
        return;
    int64_t size = size_of(p, LLVMTypeOf(self->value));
    for (int64_t at = 0; at + POINTER_BYTES <= size && step(p); at += POINTER_BYTES)
        watch(p, ask_value(p, self->value, at), (watcher){.see = see_read_as_integer, .to = self});
}

static bool is_small_remainder(LLVMValueRef value)
{
    int64_t constant = 0;
    return constant_integer(LLVMGetOperand(value, 1), &constant) && constant >= 0 &&
           constant <= LARGEST_ALIGNMENT;
}

void expand_number(proof *p, node *self)
{
    LLVMValueRef value = self->value;
    LLVMOpcode opcode = opcode_of(value);
    if (opcode == LLVMLoad || opcode == LLVMExtractValue)
        find_hidden_addresses(p, self);
    switch (opcode) {
    case LLVMPtrToInt:
    case LLVMPtrToAddr:
        if (size_of(p, scalar_type(LLVMGetOperand(value, 0))) >= POINTER_BYTES)
            add_single(p, self, FROM_DIFFERENCE);
        break;
    case LLVMAdd:
    case LLVMSub:
        if (!take_distance(p, self))
            take_operands(p, self, true);
        break;
    case LLVMAnd:
    case LLVMURem:
    case LLVMSRem:
        take_operands(p, self, !is_small_remainder(value));
        break;
    case LLVMICmp:
    case LLVMFCmp:
    case LLVMGetElementPtr:
        take_operands(p, self, false);
        break;
    case LLVMLoad:
        take_loaded(p, self, LLVMGetOperand(value, 0));
        break;
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg:
        expand_atomic(p, self);
        break;
    case LLVMCall:
        if (LLVMIsAInlineAsm(LLVMGetCalledValue(value)) || LLVMIsAIntrinsicInst(value))
            take_operands(p, self, true);
        expand_call(p, self);
        break;
    default:
        if (LLVMIsAArgument(value))
            expand_parameter(p, self);
        else if (opcode || LLVMIsAConstantStruct(value) || LLVMIsAConstantArray(value) ||
                 LLVMIsAConstantVector(value))
            take_operands(p, self, true);
    }
}
