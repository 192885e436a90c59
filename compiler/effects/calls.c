/* Calls. All those of one function share its parameters and its result. */
#include <string.h>

#include "compiler/effects/proof.h"

static void expand_routine(proof *p, node *self)
{
    visit_function(p, reach(p, self->value));
}

routine *reach(proof *p, LLVMValueRef function)
{
    bool is_new;
    routine *r = table_record(&p->table, OF_ROUTINE, function, 0, sizeof *r, &is_new);
    if (is_new) {
        *r = (routine){function, .next = p->routines};
        p->routines = r;
        ask(p, OF_ROUTINE, function, 1, expand_routine);
    }
    return r;
}

/* Why the call cannot be followed, or NULL. */
static const char *obstacle(LLVMValueRef call, const origin *callee)
{
    if (callee->kind != FROM_FUNCTION)
        return "indirect-call";
    if (!is_final(callee->value))
        return "external-call";
    bool matches = LLVMGetCalledFunctionType(call) == LLVMGlobalGetValueType(callee->value) &&
                   LLVMGetInstructionCallConv(call) == LLVMGetFunctionCallConv(callee->value);
    return matches && !is_kernel(callee->value) ? NULL : "mismatched-call";
}

typedef struct parameter_node {
    node *node;
    unsigned index;
    bool is_variadic; /* it takes every argument from `index` on */
    bool is_printf;   /* which follows only what it was given as a pointer */
} parameter_node;

static void pass(proof *p, LLVMValueRef call, const parameter_node *to)
{
    unsigned end = to->is_variadic ? LLVMGetNumArgOperands(call) : to->index + 1;
    for (unsigned i = to->index; i < end; i++) {
        LLVMValueRef argument = LLVMGetOperand(call, i);
        bool is_address = has_kind(argument, LLVMPointerTypeKind) &&
                          size_of(p, LLVMTypeOf(argument)) == POINTER_BYTES;
        if (!to->is_variadic || is_address || to->node->at == AS_NUMBER)
            flow(p, ask_value(p, argument, to->node->at), to->node);
        else if (!to->is_printf)
            add_single(p, to->node, FROM_INTEGER);
    }
}

static void add_parameter(proof *p, LLVMValueRef function, parameter_node wanted)
{
    parameter_node *to = memcpy(allocate(p, sizeof *to), &wanted, sizeof wanted);
    routine *r = reach(p, function);
    push(p, &r->parameter_nodes, to);
    for (const list *l = r->calls; l && step(p); l = l->next)
        pass(p, l->item, to);
}

static void expand_variadic(proof *p, node *self)
{
    add_parameter(p, self->value,
                  (parameter_node){self, LLVMCountParams(self->value), true,
                                   !strcmp(name_of(self->value), "krm_printf")});
}

void take_variadic(proof *p, node *to, LLVMValueRef function)
{
    flow(p, ask(p, OF_VARIADIC, function, to->at == AS_NUMBER ? AS_NUMBER : 0, expand_variadic),
         to);
}

static void see_called(proof *p, watcher *self, const fact *seen)
{
    LLVMValueRef call = self->value, function = seen->origin->value;
    const char *reason = obstacle(call, seen->origin);
    if (reason) {
        mark_unknown(p, reason, seen->origin->kind == FROM_FUNCTION ? name_of(function) : NULL,
                     call);
        return;
    }
    routine *callee = reach(p, function);
    push(p, &callee->calls, call);
    push(p, table_record(&p->table, OF_CALL, call, 0, sizeof(list *), NULL), callee);
    for (const list *l = callee->parameter_nodes; l && step(p); l = l->next)
        pass(p, call, l->item);
}

void visit_call(proof *p, LLVMValueRef call)
{
    LLVMValueRef callee = LLVMGetCalledValue(call);
    if (LLVMIsAInlineAsm(callee)) {
        visit_assembly(p, call);
    } else if (LLVMIsAIntrinsicInst(call)) {
        visit_intrinsic(p, call);
    } else {
        watch(p, ask_value(p, callee, 0), (watcher){.see = see_called, .value = call});
        /* The callee's copy of such an argument is treated as the original. */
        for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
            if (LLVMGetCallSiteEnumAttribute(call, i + 1, ATTRIBUTE("byval")))
                add_access(p, LLVMGetOperand(call, i), 0,
                           (access){call, .effect = KRM_EFFECT_READS});
    }
}

void expand_parameter(proof *p, node *self)
{
    LLVMValueRef function = LLVMGetParamParent(self->value);
    if (function == p->kernel) {
        if (self->at != AS_NUMBER)
            expand_kernel_parameter(p, self);
        return;
    }
    parameter_node wanted = {.node = self};
    while (LLVMGetParam(function, wanted.index) != self->value && step(p))
        wanted.index++;
    add_parameter(p, function, wanted);
}

static void expand_result(proof *p, node *self)
{
    FOR_EACH_BLOCK (block, self->value) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(block);
        if (step(p) && LLVMIsAReturnInst(end) && LLVMGetNumOperands(end))
            flow(p, ask_value(p, LLVMGetOperand(end, 0), self->at), self);
    }
}

static void see_returning(proof *p, watcher *self, const fact *seen)
{
    node *to = self->to;
    if (!obstacle(to->value, seen->origin))
        flow(p, ask(p, OF_RESULT, seen->origin->value, to->at, expand_result), to);
    else if (to->at != AS_NUMBER)
        add_single(p, to, FROM_MEMORY);
}

void expand_call(proof *p, node *self)
{
    LLVMValueRef callee = LLVMGetCalledValue(self->value);
    if (LLVMIsAInlineAsm(callee))
        expand_assembly(p, self);
    else if (LLVMIsAIntrinsicInst(self->value))
        expand_intrinsic(p, self);
    else
        watch(p, ask_value(p, callee, 0), (watcher){.see = see_returning, .to = self});
}
