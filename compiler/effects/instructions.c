/* Finds a function's accesses, and what another agent could watch. */
#include <string.h>

#include "base/util.h"
#include "compiler/effects/proof.h"

#define READS_AND_WRITES (KRM_EFFECT_READS | KRM_EFFECT_WRITES)

/* Source: LLVM AMDGPUUsage.rst, "Memory Scopes". */
bool leaves_workgroup(const proof *p, LLVMValueRef atomic)
{
    static const char *const within[] = {
        "workgroup",        "wavefront",        "singlethread",
        "workgroup-one-as", "wavefront-one-as", "singlethread-one-as",
    };
    LLVMContextRef context = LLVMGetModuleContext(p->unit->module);
    for (size_t i = 0; i < KRM_COUNT(within); i++)
        if (LLVMGetAtomicSyncScopeID(atomic) ==
            LLVMGetSyncScopeID(context, within[i], strlen(within[i])))
            return false;
    return true;
}

static const char *why_observable(proof *p, LLVMValueRef instruction)
{
    if (LLVMGetVolatile(instruction))
        return "volatile";
    LLVMOpcode opcode = opcode_of(instruction);
    LLVMAtomicOrdering ordering = opcode == LLVMAtomicCmpXchg
                                      ? KRM_MAX(LLVMGetCmpXchgSuccessOrdering(instruction),
                                                LLVMGetCmpXchgFailureOrdering(instruction))
                                      : LLVMGetOrdering(instruction);
    if (ordering == LLVMAtomicOrderingNotAtomic || !leaves_workgroup(p, instruction))
        return NULL;
    if (ordering > LLVMAtomicOrderingMonotonic)
        return "ordered-atomic";
    bool only_moves =
        opcode == LLVMLoad || opcode == LLVMStore ||
        (opcode == LLVMAtomicRMW && LLVMGetAtomicRMWBinOp(instruction) == LLVMAtomicRMWBinOpXchg);
    return only_moves ? "flag" : NULL;
}

static void visit_access(proof *p, LLVMValueRef instruction, unsigned pointer, uint32_t effect)
{
    access how = {instruction, effect, .observable = why_observable(p, instruction)};
    if (effect & KRM_EFFECT_WRITES) {
        LLVMValueRef value = LLVMGetOperand(instruction, !pointer);
        how.bytes = size_of(p, LLVMTypeOf(value));
        how.stored = effect == KRM_EFFECT_WRITES ? value : NULL;
    }
    add_access(p, LLVMGetOperand(instruction, pointer), 0, how);
}

static void visit(proof *p, LLVMValueRef instruction)
{
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMLoad:
        visit_access(p, instruction, 0, KRM_EFFECT_READS);
        break;
    case LLVMStore:
        visit_access(p, instruction, 1, KRM_EFFECT_WRITES);
        break;
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg:
        visit_access(p, instruction, 0, READS_AND_WRITES);
        p->reads_atomics |= LLVMGetFirstUse(instruction) != NULL;
        break;
    case LLVMFence:
        if (leaves_workgroup(p, instruction))
            mark_unless_trapping(p, "fence", instruction);
        break;
    case LLVMCall:
        visit_call(p, instruction);
        break;
    case LLVMVAArg:
    case LLVMInvoke:
    case LLVMCallBr:
    case LLVMIndirectBr:
        mark_unknown(p, "instruction", NULL, instruction);
        break;
    default:
        break;
    }
}

void visit_function(proof *p, routine *r)
{
    /* Prologue data is machine code. */
    if (LLVMHasPrologueData(r->function))
        mark_unknown(p, "assembly", NULL, NULL);
    FOR_EACH_BLOCK (block, r->function) {
        FOR_EACH_INSTRUCTION (instruction, block) {
            if (!step(p))
                return;
            visit(p, instruction);
        }
    }
}
