/* Decodes the vector memory and LDS instructions, whose names say what they move. */
#include <stdio.h>

#include "vgpu/shader/transfer.h"

vgpu_scope take_cache_bits(decoder *d, bool *returns)
{
    statement *line = d->line;
    bool glc = take_flag(line, "glc"), dlc = take_flag(line, "dlc"), sc0 = take_flag(line, "sc0"),
         sc1 = take_flag(line, "sc1");
    const char *hint = take_text(line, "th"), *scope = take_text(line, "scope");
    take_flag(line, "slc");
    take_flag(line, "scc");
    take_flag(line, "nt");
    take_flag(line, "nv");
    *returns = glc || sc0 || (hint && strstr(hint, "RETURN"));
    if (scope)
        return strstr(scope, "SYS")   ? VGPU_SCOPE_SYSTEM
               : strstr(scope, "DEV") ? VGPU_SCOPE_DEVICE
                                      : VGPU_SCOPE_CU;
    if (sc1)
        return sc0 || strstr(line->mnemonic, "atomic") ? VGPU_SCOPE_SYSTEM : VGPU_SCOPE_DEVICE;
    return glc && (dlc || d->isa->cache != CACHE_GLC_DLC) ? VGPU_SCOPE_DEVICE : VGPU_SCOPE_CU;
}

/* Reads what is left of a load's or store's name, such as "_d16_hi_u8" or "_sbyte_d16". */
static bool parse_data(decoder *d, char *name, memory_op *op)
{
    static const struct {
        const char *names;
        uint8_t bytes;
    } sizes[] = {
        {"_u8 _i8 _b8 _ubyte _sbyte _byte", 1},
        {"_u16 _i16 _b16 _ushort _sshort _short", 2},
        {"_b32 _dword", 4},
        {"_b64 _dwordx2", 8},
        {"_b96 _dwordx3", 12},
        {"_b128 _dwordx4", 16},
    };
    op->part = cut_out(name, "_d16_hi") ? PART_HIGH : cut_out(name, "_d16") ? PART_LOW : PART_WHOLE;
    /* With ECC on the registers, a load cannot write half of one (LLVM's d16PreservesUnusedBits).
     */
    op->clears_other_half = d->isa->cdna;
    op->adds_lane = cut_out(name, "_addtid");
    op->sign_extend = is_one_of(name, "_i8 _i16 _sbyte _sshort");
    for (size_t i = 0; i < KRM_COUNT(sizes); i++)
        if (is_one_of(name, sizes[i].names))
            op->bytes = sizes[i].bytes;
    return op->bytes;
}

static void bind_data(decoder *d, const operand *data, memory_op *op)
{
    op->data[0] = bind_vector(d, data);
    op->data[1] = (uint16_t)(op->data[0] + op->bytes / 4);
}

static void bind_address(decoder *d, const operand *address, memory_op *op)
{
    op->address = bind_vector(d, address);
    op->address_regs = (uint8_t)(address->kind == OPERAND_VECTOR ? address->count : 0);
}

static bool bind_buffer(decoder *d, memory_op *op)
{
    const operand *next = d->line->operands;
    if (op->action != ACTION_LOAD)
        bind_data(d, next, op);
    if (op->returns || (op->action == ACTION_LOAD && !op->to_lds)) {
        operand result = *next;
        result.count = (op->bytes + 3u) / 4;
        op->result = bind_late_result(d, &result);
    }
    next += !op->to_lds;
    bind_address(d, next++, op);
    if (next->kind != OPERAND_SCALAR)
        return false;
    op->resource = bind_scalar(d, next++, TYPE_U32).slot[0];
    op->scalar_offset = bind_scalar(d, next, TYPE_U32);
    op->indexed = take_flag(d->line, "idxen");
    op->offset_in_vgpr = take_flag(d->line, "offen");
    return true;
}

static bool bind_flat(decoder *d, memory_op *op)
{
    const operand *next = d->line->operands;
    if (op->returns || (op->action == ACTION_LOAD && !op->to_lds))
        op->result = bind_late_result(d, next++);
    if (!op->adds_lane)
        bind_address(d, next++, op);
    if (op->action != ACTION_LOAD)
        bind_data(d, next++, op);
    op->base = bind_scalar(d, next, op->space == SPACE_SCRATCH ? TYPE_U32 : TYPE_U64);
    return true;
}

bool decode_vector_memory(decoder *d)
{
    static const char *const spaces[] = {[SPACE_GLOBAL] = "global_",
                                         [SPACE_FLAT] = "flat_",
                                         [SPACE_SCRATCH] = "scratch_",
                                         [SPACE_BUFFER] = "buffer_"};
    static const char *const actions[] = {
        [ACTION_LOAD] = "load", [ACTION_STORE] = "store", [ACTION_ATOMIC] = "atomic_"};
    const char *rest = d->line->mnemonic;
    memory_op op = {0};
    while (op.space < KRM_COUNT(spaces) && !skip_prefix(&rest, spaces[op.space]))
        op.space++;
    while (op.action < KRM_COUNT(actions) && !skip_prefix(&rest, actions[op.action]))
        op.action++;
    if (op.space == KRM_COUNT(spaces) || op.action == KRM_COUNT(actions))
        return false;

    char name[64];
    snprintf(name, sizeof name, "%s", rest);
    bool compare_first, returns;
    op.scope = (uint8_t)take_cache_bits(d, &returns);
    if (op.action == ACTION_ATOMIC) {
        op.bytes = (uint8_t)parse_atomic(name, &op.atomic, &compare_first);
        op.returns = returns;
        op.atomic.flushes = d->isa->atomic_add_flushes && !strcmp(name, "add");
    } else {
        op.to_lds =
            op.action == ACTION_LOAD && (cut_out(name, "_lds") || take_flag(d->line, "lds"));
        if (cut_out(name, "_tr"))
            op.transposed_bits = strstr(name, "128") ? 16 : 8;
        parse_data(d, name, &op);
    }
    if (!op.bytes)
        return false;
    op.polls = op.returns || (op.action == ACTION_LOAD && op.scope != VGPU_SCOPE_CU);
    /* Atomics are done in the device's cache, and older chips write through to it. */
    if (op.action == ACTION_ATOMIC || (op.action == ACTION_STORE && d->isa->cache <= CACHE_GLC_DLC))
        op.scope = KRM_MAX(op.scope, VGPU_SCOPE_DEVICE);
    op.offset[0] = (int32_t)take_number(d->line, "offset", 0);
    if (!(op.space == SPACE_BUFFER ? bind_buffer(d, &op) : bind_flat(d, &op)))
        return false;
    d->out->memory = op;
    d->out->accesses_memory = true;
    d->out->run = vector_memory_handler(d);
    return true;
}

static bool parse_lds_name(decoder *d, char *name, memory_op *op, bool *compare_first)
{
    bool far = cut_out(name, "_stride64") || cut_out(name, "st64");
    bool two = cut_out(name, "_2addr");
    char *digit = name + strcspn(name, "_") - 1;
    if (digit >= name && *digit == '2')
        two = cut_out(digit, "2");
    op->accesses = two ? 2 : 1;
    op->returns = cut_out(name, "_rtn");

    char *transposed = strstr(name, "_tr_b");
    if (transposed) {
        op->transposed_bits = (uint8_t)(transposed[5] == '1' ? 16 : transposed[5] - '0');
        *transposed = 0;
    }
    char *tail = name + strcspn(name, "_");
    if (!strncmp(name, "load_", 5) || !strncmp(name, "read_", 5)) {
        parse_data(d, tail, op);
    } else if (!strncmp(name, "store_", 6) || !strncmp(name, "write_", 6)) {
        op->action = ACTION_STORE;
        parse_data(d, tail, op);
    } else {
        op->action = ACTION_ATOMIC;
        op->bytes = (uint8_t)parse_atomic(name, &op->atomic, compare_first);
    }
    int32_t unit = op->bytes * (far ? 64 : 1);
    op->offset[0] = two ? unit * (int32_t)take_number(d->line, "offset0", 0)
                        : (int32_t)take_number(d->line, "offset", 0);
    op->offset[1] = two ? unit * (int32_t)take_number(d->line, "offset1", 0) : 0;
    return op->bytes;
}

bool decode_lds(decoder *d)
{
    const char *rest = d->line->mnemonic;
    const operand *next = d->line->operands;
    memory_op *op = &d->out->memory;
    if (!skip_prefix(&rest, "ds_"))
        return false;
    op->space = SPACE_LDS;
    if (!strcmp(rest, "nop")) {
        d->out->run = run_nothing;
        return true;
    }
    if (is_one_of(rest, "append consume")) {
        op->result = bind_late_result(d, next);
        op->offset[0] = (int32_t)take_number(d->line, "offset", 0);
        op->offset[1] = *rest == 'a' ? 1 : -1;
        d->out->run = run_lds_counter;
        return true;
    }
    char name[64];
    bool compare_first = false;
    snprintf(name, sizeof name, "%s", rest);
    if (!parse_lds_name(d, name, op, &compare_first))
        return false;
    if (op->action == ACTION_LOAD || op->returns)
        op->result = bind_late_result(d, next++);
    if (!op->adds_lane)
        bind_address(d, next++, op);
    op->data[compare_first] = bind_vector(d, next++);
    op->data[!compare_first] = bind_vector(d, next);
    /* Two loads side by side are one of twice the size, which is quicker. */
    if (op->action == ACTION_LOAD && op->accesses == 2 &&
        op->offset[1] == op->offset[0] + op->bytes) {
        op->accesses = 1;
        op->bytes *= 2;
    }
    d->out->accesses_lds = true;
    d->out->run = lds_handler(d);
    return true;
}
