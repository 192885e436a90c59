/* Where the address in a value came from. */
#include "compiler/effects/proof.h"

/* The most that integer arithmetic may add to an address, or round it by, and leave it one. */
#define LARGEST_ADJUSTMENT 4096

origin *origin_of(proof *p, origin_kind kind, LLVMValueRef value)
{
    origin *o = table_record(&p->table, OF_ORIGIN, value, kind, sizeof *o, NULL);
    o->kind = kind;
    o->value = value;
    return o;
}

/* The others are too short for an address, or start with an offset. */
static bool starts_with_address(unsigned space)
{
    return space == SPACE_FLAT || space == SPACE_GLOBAL || space == SPACE_CONSTANT ||
           space == SPACE_RESOURCE;
}

static bool is_nothing(LLVMValueRef value)
{
    return LLVMIsAConstant(value) && (LLVMIsNull(value) || LLVMIsUndef(value));
}

void take_bytes(proof *p, node *to, LLVMValueRef value, int64_t size, span positions)
{
    bool is_data = !starts_with_address(space_of(value)) || LLVMIsAConstantDataSequential(value);
    for (int64_t at = span_next(positions, 1 - POINTER_BYTES); at < size && step(p);
         at = span_next(positions, at + 1)) {
        if (is_data || at < 0 || at + POINTER_BYTES > size) {
            add_single(p, to, FROM_INTEGER);
            return;
        }
        flow(p, ask_value(p, value, at), to);
    }
}

static void take_part(proof *p, node *to, LLVMValueRef value, span positions)
{
    take_bytes(p, to, value, size_of(p, LLVMTypeOf(value)), positions);
}

static void see_moved(proof *p, watcher *self, const fact *seen)
{
    if (seen->origin->kind == FROM_FUNCTION)
        add_single(p, self->to, FROM_INTEGER);
    else
        add_fact(p, self->to, seen->origin, span_add(seen->offset, self->shift));
}

void take_moved(proof *p, node *to, LLVMValueRef pointer, int64_t at, span shift)
{
    watch(p, ask_value(p, pointer, at), (watcher){.see = see_moved, .to = to, .shift = shift});
}

static void see_index(proof *p, watcher *self, const fact *seen)
{
    if (seen->origin->kind == FROM_DIFFERENCE)
        add_single(p, self->to, FROM_DIFFERENCE);
}

void take_index(proof *p, node *to, LLVMValueRef index)
{
    if (!LLVMIsAConstantInt(index))
        watch(p, ask_value(p, index, AS_NUMBER), (watcher){.see = see_index, .to = to});
}

static span element_offset(const proof *p, LLVMValueRef gep)
{
    if (has_kind(gep, LLVMVectorTypeKind))
        return ANYWHERE;
    span offset = span_at(0);
    LLVMTypeRef type = LLVMGetGEPSourceElementType(gep);
    for (int i = 1; i < LLVMGetNumOperands(gep); i++) {
        span index = span_of_integer(LLVMGetOperand(gep, i));
        if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
            unsigned field = (unsigned)index.phase;
            index = span_at((int64_t)LLVMOffsetOfElement(p->unit->layout, type, field));
            type = LLVMStructGetTypeAtIndex(type, field);
        } else {
            type = i > 1 ? LLVMGetElementType(type) : type;
            index = span_scale(index, stride_of(p, type));
        }
        offset = span_add(offset, index);
    }
    /* A short pointer wraps round. */
    if (offset.high == UNBOUNDED && !starts_with_address(space_of(gep)))
        offset.low = -UNBOUNDED;
    return offset;
}

static void expand_element_address(proof *p, node *self)
{
    LLVMValueRef gep = self->value, base = LLVMGetOperand(gep, 0);
    /* An offset from null is how LLVM writes some casts from integers. */
    if (is_nothing(base))
        add_single(p, self, FROM_INTEGER);
    take_moved(p, self, base, has_kind(base, LLVMVectorTypeKind) ? self->at : 0,
               element_offset(p, gep));
    for (int i = 1; i < LLVMGetNumOperands(gep); i++)
        take_index(p, self, LLVMGetOperand(gep, i));
}

static void see_widened(proof *p, watcher *self, const fact *seen)
{
    bool is_lds = space_of(self->value) == SPACE_LDS;
    if (seen->origin->kind == (is_lds ? FROM_LDS : FROM_PRIVATE) ||
        (!is_lds && seen->origin->kind == FROM_VARIADIC))
        add_fact(p, self->to, seen->origin, seen->offset);
    else
        add_single(p, self->to, is_lds ? FROM_ANY_LDS : FROM_ANY_PRIVATE);
}

void take_cast(proof *p, node *to, LLVMValueRef pointer)
{
    unsigned from = space_of(pointer), into = space_of(to->value);
    bool to_local = into == SPACE_LDS || into == SPACE_PRIVATE;
    bool to_buffer = into >= SPACE_FAT_BUFFER && into <= SPACE_STRIDED_BUFFER;
    bool keeps_address = from == SPACE_RESOURCE ? to_buffer
                                                : starts_with_address(from) && !to_buffer &&
                                                      (to_local || starts_with_address(into));
    if ((from == SPACE_LDS || from == SPACE_PRIVATE) && into == SPACE_FLAT &&
        !has_kind(pointer, LLVMVectorTypeKind))
        watch(p, ask_value(p, pointer, 0),
              (watcher){.see = see_widened, .to = to, .value = pointer});
    else if (keeps_address)
        flow(p, ask_value(p, pointer, to->at), to);
    else
        add_single(p, to, FROM_INTEGER);
}

static void see_as_pointer(proof *p, watcher *self, const fact *seen)
{
    if (seen->origin->kind == FROM_ARGUMENT && !seen->origin->is_pointer && !seen->origin->picked)
        add_single(p, self->to, FROM_INTEGER);
    else
        add_fact(p, self->to, seen->origin, seen->offset);
}

static void expand_conversion(proof *p, node *self)
{
    LLVMValueRef from = LLVMGetOperand(self->value, 0);
    if (size_of(p, scalar_type(from)) != size_of(p, scalar_type(self->value)) ||
        !starts_with_address(space_of(from)))
        add_single(p, self, FROM_INTEGER);
    else
        watch(p, ask_value(p, from, self->at), (watcher){.see = see_as_pointer, .to = self});
}

/* Rounding an address to an alignment leaves it in its allocation. */
static void expand_adjustment(proof *p, node *self)
{
    int64_t constant;
    bool adds = opcode_of(self->value) == LLVMAdd;
    if (constant_integer(LLVMGetOperand(self->value, 1), &constant) &&
        constant >= -LARGEST_ADJUSTMENT && constant < (adds ? LARGEST_ADJUSTMENT : 0))
        take_moved(p, self, LLVMGetOperand(self->value, 0), 0, adds ? span_at(constant) : ANYWHERE);
    else
        take_halves(p, self);
}

static int64_t member_offset(const proof *p, LLVMValueRef instruction)
{
    LLVMTypeRef type = LLVMTypeOf(LLVMGetOperand(instruction, 0));
    const unsigned *indices = LLVMGetIndices(instruction);
    int64_t offset = 0;
    for (unsigned i = 0; i < LLVMGetNumIndices(instruction); i++) {
        if (LLVMGetTypeKind(type) == LLVMStructTypeKind) {
            offset += (int64_t)LLVMOffsetOfElement(p->unit->layout, type, indices[i]);
            type = LLVMStructGetTypeAtIndex(type, indices[i]);
        } else {
            type = LLVMGetElementType(type);
            offset += indices[i] * stride_of(p, type);
        }
    }
    return offset;
}

static void expand_insertion(proof *p, node *self, span offset)
{
    LLVMValueRef part = LLVMGetOperand(self->value, 1);
    span within = span_add(span_at(self->at), span_scale(offset, -1));
    take_part(p, self, part, within);
    if (within.step || within.phase < 0 || within.phase >= size_of(p, LLVMTypeOf(part)))
        flow(p, ask_value(p, LLVMGetOperand(self->value, 0), self->at), self);
}

static void expand_vector(proof *p, node *self)
{
    LLVMValueRef value = self->value, first = LLVMGetOperand(value, 0);
    LLVMOpcode opcode = opcode_of(value);
    if (LLVMSizeOfTypeInBits(p->unit->layout, scalar_type(first)) != 8 * POINTER_BYTES ||
        self->at % POINTER_BYTES || !LLVMIsAInstruction(value)) {
        take_halves(p, self);
    } else if (opcode == LLVMShuffleVector) {
        int64_t lane = LLVMGetMaskValue(value, (unsigned)(self->at / POINTER_BYTES));
        int64_t lanes = LLVMGetVectorSize(LLVMTypeOf(first));
        if (lane >= 0)
            take_part(p, self, LLVMGetOperand(value, lane >= lanes),
                      span_at(lane % lanes * POINTER_BYTES));
    } else {
        span lane = span_of_integer(LLVMGetOperand(value, opcode == LLVMInsertElement ? 2 : 1));
        /* These indices are unsigned. */
        span offset = span_scale(lane.low < 0 ? ANYWHERE : lane, POINTER_BYTES);
        if (opcode == LLVMInsertElement)
            expand_insertion(p, self, offset);
        else
            take_part(p, self, first, offset);
    }
}

static void expand_aggregate(proof *p, node *self)
{
    LLVMTypeRef type = LLVMTypeOf(self->value);
    int64_t member, offset;
    if (LLVMGetTypeKind(type) == LLVMStructTypeKind) {
        member = LLVMElementAtOffset(p->unit->layout, type, (uint64_t)self->at);
        offset = (int64_t)LLVMOffsetOfElement(p->unit->layout, type, (unsigned)member);
    } else {
        int64_t stride = stride_of(p, LLVMGetElementType(type));
        member = self->at / stride;
        offset = member * stride;
    }
    LLVMValueRef part = LLVMGetOperand(self->value, (unsigned)member);
    int64_t size = size_of(p, LLVMTypeOf(part));
    if (self->at - offset + POINTER_BYTES <= size)
        take_part(p, self, part, span_at(self->at - offset));
    else
        add_single(p, self, FROM_INTEGER);
}

static origin *origin_of_variable(proof *p, LLVMValueRef variable)
{
    /* Every declaration of dynamic LDS names the same memory. */
    if (space_of(variable) == SPACE_LDS)
        return origin_of(p, FROM_LDS,
                         LLVMIsDeclaration(variable) ||
                                 !size_of(p, LLVMGlobalGetValueType(variable))
                             ? NULL
                             : variable);
    bool is_fixed = LLVMIsGlobalConstant(variable) && is_final(variable) &&
                    !LLVMIsExternallyInitialized(variable);
    return origin_of(p, is_fixed ? FROM_CONSTANT : FROM_GLOBAL, variable);
}

static void expand_constant(proof *p, node *self)
{
    LLVMValueRef value = self->value;
    /* Null is an ordinary address in LDS and in private memory. */
    if (is_nothing(value) && starts_with_address(space_of(value)))
        return;
    if (LLVMIsAGlobalVariable(value))
        add_fact(p, self, origin_of_variable(p, value), span_at(0));
    else if (LLVMIsAFunction(value))
        add_fact(p, self, origin_of(p, FROM_FUNCTION, value), span_at(0));
    else if (LLVMIsAGlobalAlias(value) && is_final(value))
        flow(p, ask_value(p, LLVMAliasGetAliasee(value), 0), self);
    else if (LLVMIsAConstantStruct(value) || LLVMIsAConstantArray(value) ||
             (LLVMIsAConstantVector(value) && size_of(p, scalar_type(value)) == POINTER_BYTES))
        expand_aggregate(p, self);
    else
        add_single(p, self, FROM_INTEGER);
}

/* What works only on the bytes of whole addresses. */
static void expand_bytes(proof *p, node *self)
{
    LLVMValueRef value = self->value;
    switch (opcode_of(value)) {
    case LLVMLoad:
        take_loaded(p, self, LLVMGetOperand(value, 0));
        break;
    case LLVMBitCast:
        take_part(p, self, LLVMGetOperand(value, 0), span_at(self->at));
        break;
    case LLVMPtrToInt:
    case LLVMIntToPtr:
        expand_conversion(p, self);
        break;
    case LLVMAdd:
    case LLVMAnd:
        expand_adjustment(p, self);
        break;
    case LLVMExtractValue:
        take_part(p, self, LLVMGetOperand(value, 0), span_at(member_offset(p, value) + self->at));
        break;
    case LLVMInsertValue:
        expand_insertion(p, self, span_at(member_offset(p, value)));
        break;
    case LLVMExtractElement:
    case LLVMInsertElement:
    case LLVMShuffleVector:
        expand_vector(p, self);
        break;
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg:
    case LLVMVAArg:
        add_single(p, self, FROM_MEMORY);
        break;
    default:
        take_halves(p, self);
    }
}

/* Whether the node asks for something that cannot be an address. */
static bool is_misplaced(const proof *p, const node *n)
{
    LLVMTypeRef scalar = scalar_type(n->value);
    if (LLVMGetTypeKind(scalar) == LLVMIntegerTypeKind && scalar == LLVMTypeOf(n->value))
        return n->at && size_of(p, scalar) <= POINTER_BYTES;
    if (LLVMGetTypeKind(scalar) != LLVMPointerTypeKind)
        return false;
    if (scalar == LLVMTypeOf(n->value))
        return n->at != 0;
    return size_of(p, scalar) != POINTER_BYTES || n->at % POINTER_BYTES;
}

static void expand_address(proof *p, node *self)
{
    LLVMValueRef value = self->value;
    if (is_misplaced(p, self)) {
        add_single(p, self, FROM_INTEGER);
        return;
    }
    switch ((int)opcode_of(value)) {
    case 0:
        (LLVMIsAArgument(value) ? expand_parameter : expand_constant)(p, self);
        break;
    case LLVMAlloca:
        add_fact(p, self, origin_of(p, FROM_PRIVATE, value), span_at(0));
        break;
    case LLVMGetElementPtr:
        expand_element_address(p, self);
        break;
    case LLVMAddrSpaceCast:
        take_cast(p, self, LLVMGetOperand(value, 0));
        break;
    case LLVMSelect:
        /* It could mix the halves of two addresses. */
        if (has_kind(LLVMGetOperand(value, 0), LLVMVectorTypeKind) &&
            (size_of(p, scalar_type(value)) != POINTER_BYTES || self->at % POINTER_BYTES))
            add_single(p, self, FROM_INTEGER);
        flow(p, ask_value(p, LLVMGetOperand(value, 1), self->at), self);
        flow(p, ask_value(p, LLVMGetOperand(value, 2), self->at), self);
        break;
    case LLVMPHI:
    case LLVMFreeze:
        for (int i = 0; i < LLVMGetNumOperands(value); i++)
            flow(p, ask_value(p, LLVMGetOperand(value, i), self->at), self);
        break;
    case LLVMCall:
        expand_call(p, self);
        break;
    default:
        if (starts_with_address(space_of(value)))
            expand_bytes(p, self);
        else
            add_single(p, self, FROM_INTEGER);
    }
}

node *ask_value(proof *p, LLVMValueRef value, int64_t at)
{
    return ask(p, OF_VALUE, value, at, at == AS_NUMBER ? expand_number : expand_address);
}
