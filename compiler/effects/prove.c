/* Proves each kernel of a module, in time that is bounded by the module's size. */
#include "base/util.h"
#include "compiler/effects/effects.h"
#include "compiler/effects/note.h"

/* Each kernel has steps for itself, and for each of its instructions and operands. The module has
 * as many again, and SPARE_STEPS, for the functions that kernels call; a kernel may take half of
 * what is left of those. */
#define STEPS_PER_KERNEL 20000
#define STEPS_PER_ITEM 32
#define SPARE_STEPS 8000000

void mark_unknown(proof *p, const char *reason, const char *subject, LLVMValueRef instruction)
{
    if (!p->unknown.reason)
        p->unknown = (finding){reason, subject, instruction};
}

void mark_observable(proof *p, const char *reason, LLVMValueRef instruction)
{
    if (!p->observable.reason)
        p->observable = (finding){reason, NULL, instruction};
}

void mark_unless_trapping(proof *p, const char *reason, LLVMValueRef instruction)
{
    finding *f = allocate(p, sizeof *f);
    *f = (finding){reason, NULL, instruction};
    push(p, &p->unless_trapping, f);
}

/* Returns the function's allowance of steps. */
static int64_t survey(unit *u, LLVMValueRef function)
{
    int64_t items = 1 + LLVMCountParams(function);
    FOR_EACH_BLOCK (block, function) {
        FOR_EACH_INSTRUCTION (instruction, block) {
            items += 1 + LLVMGetNumOperands(instruction);
            u->has_macros |= defines_macros(instruction);
        }
    }
    return items * STEPS_PER_ITEM;
}

static void prove_kernel(proof *p)
{
    for (origin_kind kind = 0; kind < SINGLE_ORIGINS; kind++)
        p->single[kind].kind = kind;
    lay_out_arguments(p);
    reach(p, p->kernel);
    solve(p);
    if (p->steps_left > 0)
        find_baseless_accesses(p);
    if (p->steps_left > 0 && p->unless_trapping)
        find_surviving_prints(p);
    if (p->steps_left > 0 && p->reads_atomics && !p->observable.reason) {
        watch_loops(p);
        solve(p);
    }
    if (p->steps_left <= 0) {
        mark_unknown(p, "too-complex", NULL, NULL);
        mark_observable(p, "too-complex", NULL);
    }
}

static bool has_entry(LLVMValueRef function)
{
    return is_kernel(function) && !LLVMIsDeclaration(function);
}

void krm_prove_effects(LLVMModuleRef module)
{
    unit u = {
        .module = module,
        .scratch = LLVMModuleCreateWithNameInContext("", LLVMGetModuleContext(module)),
        .layout = LLVMGetModuleDataLayout(module),
    };
    table_start(&u.table);
    size_t kernel_count = 0, assembly_bytes;
    LLVMGetModuleInlineAsm(module, &assembly_bytes);
    u.has_macros = assembly_bytes > 0;
    int64_t spare = SPARE_STEPS;
    for (LLVMValueRef f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f)) {
        spare += survey(&u, f);
        kernel_count += has_entry(f);
    }

    msgpack_sbuffer body;
    msgpack_packer packer;
    msgpack_sbuffer_init(&body);
    msgpack_packer_init(&packer, &body, msgpack_sbuffer_write);
    note_start(&packer, kernel_count);
    for (LLVMValueRef f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f)) {
        if (!has_entry(f))
            continue;
        int64_t share = spare / 2;
        proof p = {.unit = &u, .kernel = f, .steps_left = share + STEPS_PER_KERNEL + survey(&u, f)};
        table_start(&p.table);
        prove_kernel(&p);
        note_add_kernel(&packer, &p);
        spare -= share - KRM_MAX(KRM_MIN(share, p.steps_left), 0);
        table_finish(&p.table);
    }
    note_attach(module, body.data, body.size);
    msgpack_sbuffer_destroy(&body);
    table_finish(&u.table);
    LLVMDisposeModule(u.scratch);
}
