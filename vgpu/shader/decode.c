#include "vgpu/shader/decode.h"

#include <stdio.h>
#include <stdlib.h>

#include "vgpu/shader/code_lock.h"
#include "vgpu/shader/wave.h"

static bool build_index(name_table *table)
{
    size_t size = 1;
    const char *entries = table->entries;
    for (size_t i = 0; i < table->count; i++)
        size += strlen(*(const char *const *)(entries + i * table->entry_size)) + 1;
    char *names = malloc(size);
    if (!names || !hcreate_r(size / 2, &table->index)) {
        free(names);
        return false;
    }
    table->names = names;
    for (size_t i = 0; i < table->count; i++) {
        const char *entry = entries + i * table->entry_size;
        char *list = names;
        names = stpcpy(list, *(const char *const *)entry) + 1;
        ENTRY *added;
        for (char *name; (name = strsep(&list, " "));)
            hsearch_r((ENTRY){name, (void *)entry}, ENTER, &added, &table->index);
    }
    return true;
}

const void *table_find(name_table *table, const char *name)
{
    ENTRY *found = NULL;
    code_lock();
    if (table->names || build_index(table))
        hsearch_r((ENTRY){(char *)name, NULL}, FIND, &found, &table->index);
    code_unlock();
    return found ? found->data : NULL;
}

static void note_allocation(instruction *in, const operand *reg)
{
    unsigned end = reg->reg + reg->count;
    if (reg->kind == OPERAND_VECTOR && reg->reg >= FIRST_AGPR)
        in->agprs = (uint16_t)KRM_MAX(in->agprs, end - FIRST_AGPR);
    else if (reg->kind == OPERAND_VECTOR)
        in->vgprs = (uint16_t)KRM_MAX(in->vgprs, end);
    else if (reg->kind == OPERAND_SCALAR && reg->reg < SGPR_COUNT)
        in->sgprs = (uint16_t)KRM_MAX(in->sgprs, end);
}

static unsigned tracked_index(const operand *reg)
{
    return reg->reg + (reg->kind == OPERAND_SCALAR ? VECTOR_SLOTS : 0);
}

static void note_use(instruction *in, const operand *reg)
{
    note_allocation(in, reg);
    unsigned first = tracked_index(reg);
    for (unsigned i = first; i < first + reg->count && i < REGISTER_WORDS * 64; i++)
        in->uses[i / 64] |= UINT64_C(1) << i % 64;
}

static uint32_t low_sgprs(const operand *reg)
{
    return reg->reg < 32 ? (uint32_t)(low_bits(reg->count) << reg->reg) : 0;
}

/* RDNA3 ISA 7.2.2.2 and 7.5.1; LLVM's getInlineEncodingV216 for packed integers. */
static uint64_t constant_bits(const operand *from, value_type type)
{
    if (from->kind == OPERAND_LITERAL && type == TYPE_F64)
        return (uint64_t)from->integer << 32;
    if (from->kind == OPERAND_LITERAL && type == TYPE_I64)
        return (uint64_t)(int64_t)(int32_t)from->integer;
    if (from->kind != OPERAND_REAL)
        return type_bits(type) == 64 || type == TYPE_MASK ? (uint64_t)from->integer
                                                          : (uint32_t)from->integer;
    if (type == TYPE_F16 || type == TYPE_F16_PAIR || type == TYPE_F16_BITS)
        return to_half((float)from->real);
    if (type == TYPE_BF16 || type == TYPE_BF16_PAIR)
        return float_bits((float)from->real) >> 16;
    return type_bits(type) == 64 ? double_bits(from->real) : float_bits((float)from->real);
}

scalar_source bind_scalar(decoder *d, const operand *from, value_type type)
{
    if (from->kind != OPERAND_SCALAR)
        return scalar_constant(constant_bits(from, type));
    note_use(d->out, from);
    d->out->low_sgprs_read |= low_sgprs(from);
    bool wide = from->count > 1 && (type_bits(type) == 64 || type == TYPE_MASK);
    return (scalar_source){.slot = {(uint8_t)from->reg, (uint8_t)(wide ? from->reg + 1 : ZERO)}};
}

scalar_target bind_scalar_target(decoder *d, const operand *to)
{
    if (to->kind != OPERAND_SCALAR || (to->reg >= SHARED_BASE && to->reg != SCC))
        return (scalar_target){{SINK, SINK}};
    note_use(d->out, to);
    d->out->low_sgprs_written |= low_sgprs(to);
    return (scalar_target){{(uint8_t)to->reg, (uint8_t)(to->count > 1 ? to->reg + 1 : SINK)}};
}

uint16_t bind_vector(decoder *d, const operand *reg)
{
    if (reg->kind != OPERAND_VECTOR)
        return 0;
    note_use(d->out, reg);
    return (uint16_t)reg->reg;
}

uint16_t bind_late_result(decoder *d, const operand *to)
{
    note_allocation(d->out, to);
    if (tracked_index(to) + to->count <= REGISTER_WORDS * 64) {
        d->out->late_first = (uint16_t)tracked_index(to);
        d->out->late_count = (uint16_t)to->count;
    }
    return (uint16_t)to->reg;
}

valu_source bind_source(decoder *d, const operand *from, value_type type)
{
    unsigned bits = KRM_MIN(type_bits(type), 32);
    uint32_t sign = bits == 16 ? 0x8000 : SIGN_BIT;
    valu_source source = {
        .vector = from->kind == OPERAND_VECTOR,
        .wide = type_bits(type) == 64,
        .reg = bind_vector(d, from),
        .type = (uint8_t)type,
        .shift = from->high ? 16 : 0,
        .bits = (uint8_t)(from->high ? 16 : bits),
        .pair_shift = 16,
        .sign_extend = type == TYPE_I16,
        .clear = from->absolute ? sign : 0,
        .flip = from->negate ? sign : 0,
    };
    source.scalar = source.vector ? scalar_constant(0) : bind_scalar(d, from, type);
    return source;
}

operand mask_operand(const decoder *d, unsigned slot)
{
    return (operand){.kind = OPERAND_SCALAR, .reg = slot, .count = d->wave32 ? 1 : 2};
}

void run_nothing(wave *w, const instruction *in)
{
    (void)w;
    (void)in;
}

static void run_unknown(wave *w, const instruction *in)
{
    run_report(w->run, &(finding){.kind = "unknown-instruction", .pc = in->pc, .address = in->pc},
               "The virtual GPU cannot run this code: %s.", in->problem);
    run_abandon(w->run, VGPU_HALTED);
}

void instruction_release(instruction *in)
{
    if (in->is_matrix)
        free(in->matrix);
    in->is_matrix = false;
}

static bool try_decoders(decoder *d)
{
    static const struct {
        const char *initials;
        bool (*decode)(decoder *d);
    } decoders[] = {
        {"s", decode_scalar},
        {"s", decode_control},
        {"s", decode_scalar_memory},
        {"sbg", decode_cache_control},
        {"sbgf", decode_vector_memory},
        {"vd", decode_lanes},
        {"d", decode_lds},
        {"v", decode_matrix},
        {"v", decode_convert},
        {"vs", decode_valu},
    };
    for (size_t i = 0; i < KRM_COUNT(decoders); i++)
        if (strchr(decoders[i].initials, d->line->mnemonic[0]) && decoders[i].decode(d))
            return true;
    return false;
}

/* On failure, says why in `problem`. */
static bool decode_text(decoder *d, char *text, char problem[LONGEST_TEXT])
{
    char *second = strstr(text, " :: ");
    if (second)
        *second = 0;
    else
        d->second_line = NULL;
    if (!syntax_parse(text, d->line) || (second && !syntax_parse(second + 4, d->second_line))) {
        snprintf(problem, LONGEST_TEXT, "the instruction has an illegal operand");
        return false;
    }
    if (!try_decoders(d)) {
        snprintf(problem, LONGEST_TEXT,
                 "%.100s is not implemented (docs/instruction-set.md lists what is missing)",
                 d->line->mnemonic);
        return false;
    }
    const char *left = first_untaken(d->line);
    if (left)
        snprintf(problem, LONGEST_TEXT, "\"%.100s\" is not implemented for %.100s", left,
                 d->line->mnemonic);
    return !left;
}

bool decode_instruction(const decode_target *target, uint64_t pc, const uint8_t *code,
                        size_t available, instruction *out)
{
    char text[LONGEST_TEXT], problem[LONGEST_TEXT];
    size_t size = disassemble(target->chip, target->wave32, code, available, text);
    memset(out, 0, sizeof *out);
    out->pc = pc;
    out->size = (uint8_t)(size ? size : KRM_MIN(available, LONGEST_INSTRUCTION));
    if (size) {
        statement lines[2];
        decoder d = {.isa = isa_of(target->chip),
                     .wave32 = target->wave32,
                     .level = target->level,
                     .line = &lines[0],
                     .second_line = &lines[1],
                     .out = out};
        memcpy(&d.first_word, code, 4);
        memcpy(&d.last_word, code + size - 4, 4);
        if (decode_text(&d, text, problem))
            return true;
    }
    instruction_release(out);
    snprintf(out->problem, sizeof out->problem, "%s", size ? problem : text);
    out->run = run_unknown;
    out->ends_block = true;
    out->vgprs = out->agprs = out->sgprs = 0;
    return false;
}
