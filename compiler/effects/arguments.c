/* The kernel's argument segment. Source: LLVM AMDGPULowerKernelArguments.cpp. */
#include "base/util.h"
#include "compiler/effects/proof.h"

typedef struct parameter {
    origin segment;
    LLVMTypeRef type; /* of its bytes */
    bool by_reference;
} parameter;

static parameter *parameter_of(proof *p, LLVMValueRef argument)
{
    return table_record(&p->table, OF_PARAMETER, argument, 0, sizeof(parameter), NULL);
}

void lay_out_arguments(proof *p)
{
    uint64_t end = 0;
    for (unsigned i = 0; i < LLVMCountParams(p->kernel); i++) {
        LLVMValueRef argument = LLVMGetParam(p->kernel, i);
        LLVMAttributeRef byref = LLVMGetEnumAttributeAtIndex(p->kernel, i + 1, ATTRIBUTE("byref"));
        LLVMAttributeRef align = LLVMGetEnumAttributeAtIndex(p->kernel, i + 1, ATTRIBUTE("align"));
        LLVMTypeRef type = byref ? LLVMGetTypeAttributeValue(byref) : LLVMTypeOf(argument);
        uint64_t offset =
            krm_align_up(end, byref && align ? LLVMGetEnumAttributeValue(align)
                                             : LLVMABIAlignmentOfType(p->unit->layout, type));
        end = offset + (uint64_t)stride_of(p, type);
        parameter *laid = parameter_of(p, argument);
        *laid = (parameter){{FROM_SEGMENT, argument, .offset = (int64_t)offset}, type, byref};
        push(p, &p->parameters, laid);
    }
}

/* The type of the scalar that starts at `at`, or NULL. */
static LLVMTypeRef scalar_at(const proof *p, LLVMTypeRef type, int64_t at)
{
    while (at < size_of(p, type)) {
        LLVMTypeKind kind = LLVMGetTypeKind(type);
        if (kind == LLVMStructTypeKind) {
            unsigned field = LLVMElementAtOffset(p->unit->layout, type, (uint64_t)at);
            at -= (int64_t)LLVMOffsetOfElement(p->unit->layout, type, field);
            type = LLVMStructGetTypeAtIndex(type, field);
        } else if (kind == LLVMArrayTypeKind || kind == LLVMVectorTypeKind) {
            type = LLVMGetElementType(type);
            at %= stride_of(p, type);
        } else {
            return at ? NULL : type;
        }
    }
    return NULL;
}

static void take_slot(proof *p, node *to, const parameter *from, int64_t at)
{
    int64_t offset = from->segment.offset + at;
    origin *slot = table_record(&p->table, OF_PARAMETER, NULL, offset, sizeof *slot, NULL);
    LLVMTypeRef type = scalar_at(p, from->type, at);
    slot->kind = FROM_ARGUMENT;
    slot->offset = offset;
    slot->is_pointer = type && LLVMGetTypeKind(type) == LLVMPointerTypeKind;
    add_fact(p, to, slot, span_at(0));
}

void expand_kernel_parameter(proof *p, node *self)
{
    parameter *from = parameter_of(p, self->value);
    unsigned space = space_of(self->value);
    if (from->by_reference)
        add_fact(p, self, &from->segment, span_at(0));
    else if (space == SPACE_LDS)
        add_single(p, self, FROM_ANY_LDS);
    else if (space == SPACE_FLAT || space == SPACE_GLOBAL || space == SPACE_CONSTANT)
        take_slot(p, self, from, self->at);
    else
        add_single(p, self, FROM_INTEGER);
}

origin *whole_segment(proof *p)
{
    return origin_of(p, FROM_SEGMENT, NULL);
}

/* Returns whether any of `offset` lies wholly within the parameter. */
static bool take_slots(proof *p, node *to, const parameter *from, span offset)
{
    int64_t last = size_of(p, from->type) - POINTER_BYTES, first = span_next(offset, 0);
    for (int64_t at = first; at <= last && step(p); at = span_next(offset, at + 1))
        take_slot(p, to, from, at);
    return first <= last;
}

void load_arguments(proof *p, node *to, const origin *segment, span offset)
{
    bool found = false;
    if (segment->value) {
        found = take_slots(p, to, parameter_of(p, segment->value), offset);
    } else if (!offset.step) {
        for (const list *l = p->parameters; l && !found && step(p); l = l->next) {
            const parameter *from = l->item;
            found = take_slots(p, to, from, span_at(offset.phase - from->segment.offset));
        }
    }
    if (!found)
        add_single(p, to, FROM_MEMORY);
}
