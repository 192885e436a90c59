/* The two questions that depend on control flow: whether a loop waits on an atomic, and whether a
 * print happens only on the way to a trap. */
#include <string.h>

#include "base/util.h"
#include "compiler/effects/proof.h"

/* A failed assertion reports through the print buffer and then ends its wave, and counts as a trap.
 * Any other end of the wave is an exit. */
typedef enum ending { RETURN, TRAP, EXIT, ENDINGS } ending;

typedef struct block_facts {
    LLVMBasicBlockRef block;
    list *predecessors;
    int64_t number, loop_end; /* the last block that branches back to this one */
    ending end;
    bool reaches[ENDINGS]; /* on some path from here */
    bool prints;           /* itself, rather than through a call */
} block_facts;

static block_facts *facts_of(proof *p, LLVMBasicBlockRef block)
{
    return table_record(&p->table, OF_BLOCK, block, 0, sizeof(block_facts), NULL);
}

static void spread_back(proof *p, block_facts *from, ending end)
{
    list *pending = NULL;
    for (push(p, &pending, from); pending;) {
        block_facts *block = pending->item;
        pending = pending->next;
        if (block->reaches[end] || (end == EXIT && block->prints))
            continue;
        block->reaches[end] = true;
        for (const list *l = block->predecessors; l; l = l->next)
            push(p, &pending, l->item);
    }
}

static void map_blocks(proof *p, LLVMValueRef function);

/* A function that does not return may instead run for ever. */
static bool follows_endless_call(proof *p, LLVMValueRef unreachable)
{
    LLVMValueRef call = LLVMGetPreviousInstruction(unreachable);
    LLVMValueRef callee = LLVMIsACallInst(call) ? LLVMIsAFunction(LLVMGetCalledValue(call)) : NULL;
    if (!callee || LLVMIsDeclaration(callee))
        return false;
    map_blocks(p, callee);
    return !facts_of(p, LLVMGetEntryBasicBlock(callee))->reaches[TRAP];
}

/* Unoptimised code carries on after a call that does not return. ENDINGS if the block has none. */
static ending ending_of(proof *p, LLVMBasicBlockRef block)
{
    FOR_EACH_INSTRUCTION (instruction, block) {
        if (calls(instruction, "llvm.amdgcn.endpgm"))
            return EXIT;
        if (calls(instruction, "llvm.trap") ||
            (LLVMIsAUnreachableInst(instruction) && !follows_endless_call(p, instruction)))
            return TRAP;
    }
    return LLVMIsAReturnInst(LLVMGetBasicBlockTerminator(block)) ? RETURN : ENDINGS;
}

static void map_blocks(proof *p, LLVMValueRef function)
{
    if (facts_of(p, LLVMGetEntryBasicBlock(function))->number)
        return;
    int64_t count = 0;
    FOR_EACH_BLOCK (block, function) {
        block_facts *from = facts_of(p, block);
        LLVMValueRef end = LLVMGetBasicBlockTerminator(block);
        from->block = block;
        from->number = ++count;
        from->end = ending_of(p, block);
        for (unsigned i = 0; from->end == ENDINGS && i < LLVMGetNumSuccessors(end); i++) {
            block_facts *to = facts_of(p, LLVMGetSuccessor(end, i));
            push(p, &to->predecessors, from);
            to->loop_end = to->number ? count : 0;
        }
    }
    FOR_EACH_BLOCK (block, function) {
        block_facts *last = facts_of(p, block);
        if (last->end != ENDINGS)
            spread_back(p, last, last->end);
        if (last->end == EXIT)
            spread_back(p, last, TRAP);
    }
}

/* A loop that can go round after a success, as for a semaphore that is not yet free, does wait. */
static bool retries_only_failures(proof *p, LLVMValueRef exchange)
{
    LLVMBasicBlockRef to = first_retried_block(exchange);
    const block_facts *from = facts_of(p, retrying_block(exchange));
    while (!follows_failure(from->block, to, exchange)) {
        if (from->block == LLVMGetInstructionParent(exchange) || !from->predecessors ||
            from->predecessors->next || !step(p))
            return false;
        to = from->block;
        from = from->predecessors->item;
    }
    return true;
}

static bool *retry_mark(proof *p, LLVMValueRef exchange, LLVMBasicBlockRef block, bool *is_new)
{
    return table_record(&p->table, OF_RETRY, exchange, (intptr_t)block, sizeof(bool), is_new);
}

static bool is_in_retry_loop(proof *p, LLVMValueRef exchange, LLVMBasicBlockRef block)
{
    bool is_new;
    list *pending = NULL;
    retry_mark(p, exchange, NULL, &is_new);
    map_blocks(p, function_of(exchange));
    if (is_new && retries_only_failures(p, exchange)) {
        *retry_mark(p, exchange, first_retried_block(exchange), NULL) = true;
        push(p, &pending, facts_of(p, retrying_block(exchange)));
    }
    while (pending && step(p)) {
        const block_facts *member = pending->item;
        bool *mark = retry_mark(p, exchange, member->block, NULL);
        pending = pending->next;
        for (const list *l = member->predecessors; l && !*mark; l = l->next)
            push(p, &pending, l->item);
        *mark = true;
    }
    return *retry_mark(p, exchange, block, NULL);
}

static void see_condition(proof *p, watcher *self, const fact *seen)
{
    LLVMValueRef exchange = seen->origin->value;
    if (seen->origin->kind == FROM_ATOMIC &&
        !(exchange && is_in_retry_loop(p, exchange, LLVMGetInstructionParent(self->value))))
        mark_observable(p, "polling", self->value);
}

/* However blocks are ordered, each one of a cycle lies between the ends of some backward branch.
 * Any branch of a called function may decide a loop in its caller. */
void watch_loops(proof *p)
{
    for (const routine *r = p->routines; r; r = r->next) {
        int64_t loop_end = r->function == p->kernel ? 0 : INT64_MAX;
        map_blocks(p, r->function);
        FOR_EACH_BLOCK (block, r->function) {
            const block_facts *facts = facts_of(p, block);
            LLVMValueRef end = LLVMGetBasicBlockTerminator(block);
            loop_end = KRM_MAX(loop_end, facts->loop_end);
            if (facts->number > loop_end || LLVMGetNumSuccessors(end) < 2)
                continue;
            watch(p, ask_value(p, LLVMGetOperand(end, 0), AS_NUMBER),
                  (watcher){.see = see_condition, .value = end});
        }
    }
}

static bool survives(proof *p, LLVMValueRef instruction)
{
    const block_facts *block = facts_of(p, LLVMGetInstructionParent(instruction));
    return block->reaches[RETURN] || block->reaches[EXIT] || !block->reaches[TRAP] || p->ends_early;
}

static void mark_surviving_routines(proof *p)
{
    list *pending = NULL;
    reach(p, p->kernel)->survives = true;
    for (push(p, &pending, p->kernel); pending;) {
        LLVMValueRef function = pending->item;
        pending = pending->next;
        FOR_EACH_BLOCK (block, function) {
            FOR_EACH_INSTRUCTION (call, block) {
                if (!LLVMIsACallInst(call) || !survives(p, call))
                    continue;
                list **callees = table_record(&p->table, OF_CALL, call, 0, sizeof(list *), NULL);
                for (const list *l = *callees; l; l = l->next) {
                    routine *callee = l->item;
                    if (!callee->survives)
                        push(p, &pending, callee->function);
                    callee->survives = true;
                }
            }
        }
    }
}

static bool is_print(const finding *f)
{
    return !strcmp(f->reason, "print");
}

void find_surviving_prints(proof *p)
{
    for (const list *l = p->unless_trapping; l; l = l->next)
        facts_of(p, LLVMGetInstructionParent(((finding *)l->item)->instruction))->prints |=
            is_print(l->item);
    for (const routine *r = p->routines; r; r = r->next) {
        map_blocks(p, r->function);
        p->ends_early |= r->function != p->kernel &&
                         facts_of(p, LLVMGetEntryBasicBlock(r->function))->reaches[EXIT];
    }
    mark_surviving_routines(p);
    const finding *best = NULL;
    for (const list *l = p->unless_trapping; l; l = l->next) {
        const finding *f = l->item;
        /* Printing has fences of its own, and is the better explanation. */
        if ((!best || is_print(f)) && reach(p, function_of(f->instruction))->survives &&
            survives(p, f->instruction))
            best = f;
    }
    if (best)
        mark_observable(p, best->reason, best->instruction);
}
