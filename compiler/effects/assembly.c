/* Inline assembly is known only if its text plainly touches nothing but its own registers and LDS.
 * What it says about memory, in its constraints or its attributes, is not taken on trust. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compiler/effects/proof.h"

#define BLANKS " \t"
#define LINE_ENDS "\r\n"
#define MNEMONIC "abcdefghijklmnopqrstuvwxyz0123456789_"
#define WORD MNEMONIC "ABCDEFGHIJKLMNOPQRSTUVWXYZ."
#define MOST_REGISTERS 32 /* in one operand */

typedef enum verdict { REFUSED, NO_RESULT, HAS_RESULT } verdict;

/* By how a mnemonic starts. The first match counts. */
static const struct family {
    const char *prefix;
    verdict verdict;
} families[] = {
    {"v_movrel", REFUSED},      {"v_swap", REFUSED},        {"v_cmpx", REFUSED},
    {"v_", HAS_RESULT},         {"ds_read", HAS_RESULT},    {"ds_load", HAS_RESULT},
    {"ds_swizzle", HAS_RESULT}, {"ds_permute", HAS_RESULT}, {"ds_bpermute", HAS_RESULT},
    {"ds_write", NO_RESULT},    {"ds_store", NO_RESULT},    {"ds_add", NO_RESULT},
    {"ds_min", NO_RESULT},      {"ds_max", NO_RESULT},      {"s_nop", NO_RESULT},
    {"s_wait", NO_RESULT},      {"s_barrier", NO_RESULT},   {"s_sleep", NO_RESULT},
    {"s_setprio", NO_RESULT},   {"s_delay_alu", NO_RESULT}, {"s_cmp", NO_RESULT},
    {"s_mov_", HAS_RESULT},     {"s_movk_", HAS_RESULT},    {"s_add_pc", REFUSED},
    {"s_add", HAS_RESULT},      {"s_sub_", HAS_RESULT},     {"s_subb_", HAS_RESULT},
    {"s_mul", HAS_RESULT},      {"s_and", HAS_RESULT},      {"s_or", HAS_RESULT},
    {"s_xor", HAS_RESULT},      {"s_not", HAS_RESULT},      {"s_lsh", HAS_RESULT},
    {"s_ashr", HAS_RESULT},     {"s_bf", HAS_RESULT},       {"s_bcnt", HAS_RESULT},
    {"s_brev", HAS_RESULT},     {"s_min", HAS_RESULT},      {"s_max", HAS_RESULT},
    {"s_cselect", HAS_RESULT},  {"s_pack", HAS_RESULT},
};

typedef struct block {
    const char *text, *constraints;
    long outputs;
} block;

static block block_of(LLVMValueRef call)
{
    size_t length;
    LLVMValueRef assembly = LLVMGetCalledValue(call);
    block b = {LLVMGetInlineAsmAsmString(assembly, &length),
               LLVMGetInlineAsmConstraintString(assembly, &length), 0};
    for (const char *c = b.constraints; *c; c++)
        b.outputs += *c == '=';
    return b;
}

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static bool is_declared(const block *b, const char *name, size_t length)
{
    char clobber[32];
    snprintf(clobber, sizeof clobber, "~{%.*s}", (int)KRM_MIN(length, 16), name);
    return strstr(b->constraints, clobber);
}

/* Whether `word` names a register that the compiler may be keeping an address in. */
static bool is_foreign_register(const block *b, const char *word, size_t length)
{
    if (starts_with(word, "vcc"))
        return !is_declared(b, word, 3) && !is_declared(b, word, length);
    if (starts_with(word, "exec") || starts_with(word, "flat_scratch") ||
        starts_with(word, "ttmp") || starts_with(word, "m0") || starts_with(word, "acc") ||
        starts_with(word, "gds"))
        return true;
    if (!strchr("vsa", *word) || (length > 1 && !isdigit((unsigned char)word[1])))
        return false;
    char *end;
    long first = strtol(word + 1 + (word[1] == '['), &end, 10);
    long last = word[1] == '[' && *end == ':' ? strtol(end + 1, &end, 10) : first;
    if ((length == 1 && *end != ']') || first < 0 || last < first || last - first >= MOST_REGISTERS)
        return true;
    for (long i = 0; i <= last - first; i++) {
        char name[32];
        if (!is_declared(b, name, (size_t)snprintf(name, sizeof name, "%c%ld", *word, first + i)))
            return true;
    }
    return false;
}

/* The first operand must be an output, or a register named outright, which is checked apart. */
static bool writes_input(const block *b, const char *operands)
{
    return *operands == '$' && strtol(operands + 1 + (operands[1] == '{'), NULL, 10) >= b->outputs;
}

static verdict judge_mnemonic(const char *mnemonic, size_t length)
{
    for (size_t i = 0; i < KRM_COUNT(families) && !memmem(mnemonic, length, "exec", 4); i++)
        if (starts_with(mnemonic, families[i].prefix))
            return families[i].verdict == NO_RESULT && memmem(mnemonic, length, "_rtn", 4)
                       ? HAS_RESULT
                       : families[i].verdict;
    return REFUSED;
}

static bool is_harmless(const block *b, const char *line, const char *end)
{
    size_t length = strspn(line, MNEMONIC);
    verdict found = judge_mnemonic(line, length);
    const char *at = line + length + strspn(line + length, BLANKS);
    /* Without a blank after it, or with a colon, the word may be a label. */
    if (found == REFUSED || (at < end && (at == line + length || *at == ':')) ||
        (found == HAS_RESULT && writes_input(b, at)))
        return false;
    for (; at < end; at += KRM_MAX(length, 1)) {
        length = strspn(at, WORD);
        if (length ? is_foreign_register(b, at, length) : !strchr(BLANKS "${}[](),:-+|", *at))
            return false;
    }
    return true;
}

/* The next line that has more than a comment, and where its comment starts; or NULL. */
static const char *next_statement(const char **rest, const char **end)
{
    while (*(*rest += strspn(*rest, BLANKS LINE_ENDS))) {
        const char *line = *rest;
        *rest += strcspn(line, LINE_ENDS);
        for (*end = line; *end < *rest && **end != ';' && !starts_with(*end, "//");)
            ++*end;
        if (*end > line)
            return line;
    }
    return NULL;
}

void visit_assembly(proof *p, LLVMValueRef call)
{
    block b = block_of(call);
    /* The compiler itself loads and stores an indirect operand. */
    if (strchr(b.constraints, '*'))
        mark_unknown(p, "assembly", NULL, call);
    const char *rest = b.text, *end;
    for (const char *line; (line = next_statement(&rest, &end)) && step(p);) {
        if (p->unit->has_macros || !is_harmless(&b, line, end)) {
            size_t length = strcspn(line, BLANKS LINE_ENDS);
            mark_unknown(p, "assembly", memcpy(allocate(p, length + 1), line, length), call);
            return;
        }
        if (starts_with(line, "ds_") && !starts_with(line, "ds_read") &&
            !starts_with(line, "ds_load"))
            overwrite_lds(p);
    }
}

/* The input that is tied to that output, or NULL. Inputs follow the outputs' constraints. */
static LLVMValueRef tied_input(const block *b, LLVMValueRef call, long output)
{
    long input = -b->outputs;
    for (const char *c = b->constraints; c; c = strchr(c, ','), input++) {
        char *end;
        c += *c == ',';
        if (strtol(c, &end, 10) == output && end != c && (!*end || *end == ','))
            return input >= 0 && input < LLVMGetNumArgOperands(call)
                       ? LLVMGetOperand(call, (unsigned)input)
                       : NULL;
    }
    return NULL;
}

/* With no instructions, as in asm("" : "+v"(pointer)), an output is the input tied to it. */
void expand_assembly(proof *p, node *self)
{
    if (self->at == AS_NUMBER)
        return;
    block b = block_of(self->value);
    LLVMTypeRef type = LLVMTypeOf(self->value);
    unsigned output = 0;
    int64_t at = self->at;
    if (has_kind(self->value, LLVMStructTypeKind)) {
        output = LLVMElementAtOffset(p->unit->layout, type, (uint64_t)at);
        at -= (int64_t)LLVMOffsetOfElement(p->unit->layout, type, output);
        type = LLVMStructGetTypeAtIndex(type, output);
    }
    const char *rest = b.text, *end;
    LLVMValueRef input = next_statement(&rest, &end) ? NULL : tied_input(&b, self->value, output);
    if (input && LLVMTypeOf(input) == type && at + POINTER_BYTES <= size_of(p, type))
        flow(p, ask_value(p, input, at), self);
    else
        add_single(p, self, FROM_INTEGER);
}

bool defines_macros(LLVMValueRef instruction)
{
    if (!LLVMIsACallInst(instruction) || !LLVMIsAInlineAsm(LLVMGetCalledValue(instruction)))
        return false;
    const char *text = block_of(instruction).text;
    return strcasestr(text, ".macro") || strcasestr(text, ".include");
}
