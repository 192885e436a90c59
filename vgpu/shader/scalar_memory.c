/* Scalar loads and stores, and the instructions that act on caches. Sources: RDNA3 ISA 8; LLVM
 * AMDGPUUsage, "Memory Model", for what each invalidate and write-back achieves. */
#include <stdio.h>
#include <stdlib.h>

#include "vgpu/shader/transfer.h"

static void move_bytes(wave *w, const instruction *in, uint64_t va, uint8_t *data, uint64_t size)
{
    const memory_op *op = &in->memory;
    bool stores = op->action == ACTION_STORE;
    while (size) {
        const vgpu_window *window = run_window(w->run, in->pc, va, stores ? VGPU_WRITE : VGPU_READ);
        uint8_t *host = window->host + (va - window->va);
        uint64_t part = KRM_MIN(size, window->va + window->size - va);
        memcpy(stores ? host : data, stores ? data : host, part);
        touch what = {{va, part, host, in->pc, VGPU_ACCESS_WRITE, op->scope}, window->va};
        if (w->checked && stores) {
            write_log_add(w->run, &w->group->writes, &what);
        } else if (w->checked) {
            what.access.kind = VGPU_ACCESS_SCALAR_READ;
            what.access.scope = KRM_MAX(op->scope, w->scalar_scope);
            footprint_add(w->run, &what);
        }
        va += part;
        data += part;
        size -= part;
    }
}

static void run_access(wave *w, const instruction *in)
{
    const memory_op *op = &in->memory;
    uint64_t base = scalar_read(w, &op->base), size = op->bytes,
             ignored = KRM_MIN(op->bytes, 4) - 1u;
    uint64_t offset = scalar_word(w, &op->scalar_offset, 0) + (uint64_t)(int64_t)op->offset[0];
    if (op->space == SPACE_BUFFER) {
        uint64_t limit = (uint64_t)KRM_MAX(base >> 48 & 0x3FFF, 1) * w->s[op->resource + 2];
        offset &= ~ignored;
        size = offset < limit ? KRM_MIN(size, krm_align_up(limit - offset, ignored + 1)) : 0;
        base &= low_bits(48) & ~ignored;
    }
    uint32_t words[16] = {0};
    if (op->action == ACTION_STORE)
        memcpy(words, &w->s[op->data[0]], op->bytes);
    move_bytes(w, in, (base + offset) & ~ignored, (uint8_t *)words, size);
    if (op->sign_extend)
        words[0] = (uint32_t)sign_extend(words[0], 8u * op->bytes);
    memcpy(&w->s[op->result], words, in->late_count * sizeof *words);
    if (op->action == ACTION_LOAD && op->scope != VGPU_SCOPE_CU)
        wave_note_poll(w, base + offset);
    if (w->checked)
        waits_issue(w, in, 1u << QUEUE_SCALAR, 1u << QUEUE_SCALAR);
}

/* CDNA4 ISA 8.2.2. Like a vector atomic, it is done in the device's cache. */
static void run_atomic(wave *w, const instruction *in)
{
    const memory_op *op = &in->memory;
    uint64_t offset = scalar_word(w, &op->scalar_offset, 0) + (uint64_t)(int64_t)op->offset[0];
    uint64_t va = (scalar_read(w, &op->base) + offset) & ~UINT64_C(3), values[2] = {0};
    if (!check_atomic_alignment(w, in, va))
        run_abandon(w->run, VGPU_HALTED);
    for (unsigned i = 0; i <= atomic_takes_two(&op->atomic); i++)
        memcpy(&values[i], &w->s[op->data[0] + i * op->bytes / 4], op->bytes);
    const vgpu_window *window = run_window(w->run, in->pc, va, VGPU_READ | VGPU_WRITE);
    uint8_t *host = window->host + (va - window->va);
    uint64_t old = atomic_update(w, op, values[0], values[1], host);
    if (op->returns) {
        memcpy(&w->s[op->result], &old, op->bytes);
        wave_note_poll(w, va);
    }
    if (!w->checked)
        return;
    write_log_add(
        w->run, &w->group->writes,
        &(touch){{va, op->bytes, host, in->pc, VGPU_ACCESS_ATOMIC, VGPU_SCOPE_DEVICE}, window->va});
    waits_issue(w, in, 1u << QUEUE_SCALAR, 1u << QUEUE_SCALAR);
}

static bool bind_atomic(decoder *d, const char *name, memory_op *op)
{
    operand result = d->line->operands[0];
    char operation[32];
    bool compare_first;
    snprintf(operation, sizeof operation, "%s", name);
    op->action = ACTION_ATOMIC;
    op->bytes = (uint8_t)parse_atomic(operation, &op->atomic, &compare_first);
    result.count = op->bytes / 4u;
    if (op->returns)
        op->result = bind_late_result(d, &result);
    d->out->run = run_atomic;
    return op->bytes;
}

bool decode_scalar_memory(decoder *d)
{
    const char *name = d->line->mnemonic;
    const operand *operands = d->line->operands;
    bool from_buffer = skip_prefix(&name, "s_") && skip_prefix(&name, "buffer_");
    bool atomic = !from_buffer && skip_prefix(&name, "atomic_");
    bool stores = atomic || skip_prefix(&name, "store_");
    if ((!stores && !skip_prefix(&name, "load_")) || operands[1].kind != OPERAND_SCALAR ||
        operands[0].reg >= TRACKED_SCALARS)
        return false;
    memory_op *op = &d->out->memory;
    *op = (memory_op){.space = from_buffer ? SPACE_BUFFER : SPACE_GLOBAL,
                      .sign_extend = *name == 'i'};
    op->bytes = (uint8_t)(*name == 'i' || *name == 'u' ? strtoul(name + 1, NULL, 10) / 8
                                                       : 4 * operands[0].count);
    op->action = stores ? ACTION_STORE : ACTION_LOAD;
    if (stores)
        op->data[0] = bind_scalar(d, &operands[0], TYPE_U32).slot[0];
    else
        op->result = bind_late_result(d, &operands[0]);
    op->base = bind_scalar(d, &operands[1], TYPE_U64);
    op->resource = op->base.slot[0];
    bool in_register = operands[2].kind == OPERAND_SCALAR;
    op->scalar_offset = in_register ? bind_scalar(d, &operands[2], TYPE_U32) : scalar_constant(0);
    op->offset[0] = (int32_t)take_number(d->line, "offset", in_register ? 0 : operands[2].integer);
    op->scope = (uint8_t)take_cache_bits(d, &op->returns);
    d->out->accesses_memory = true;
    d->out->run = run_access;
    return !atomic || bind_atomic(d, name, op);
}

enum cache_action {
    INVALIDATE_VECTOR = 1,
    INVALIDATE_SCALAR = 2,
    WRITE_BACK = 4,
    /* RDNA2 and RDNA3 have two levels below the device's, with an instruction for each. */
    INVALIDATE_GL0 = 8,
    INVALIDATE_GL1 = 16,
    COUNTED = 32,
};

static void run_cache_control(wave *w, const instruction *in)
{
    unsigned action = in->scalar.immediate;
    uint8_t scope = (uint8_t)in->scalar.destination;
    w->invalidated_levels |= (uint8_t)(action & (INVALIDATE_GL0 | INVALIDATE_GL1));
    if (action & INVALIDATE_VECTOR || w->invalidated_levels == (INVALIDATE_GL0 | INVALIDATE_GL1))
        w->vector_scope = KRM_MAX(w->vector_scope, scope);
    if (action & INVALIDATE_SCALAR)
        w->scalar_scope = KRM_MAX(w->scalar_scope, scope);
    if (action & WRITE_BACK)
        write_log_flush(w->run, &w->group->writes, (vgpu_scope)scope);
    if (action & COUNTED && w->checked)
        waits_issue(w, in, 1u << (action & WRITE_BACK ? QUEUE_STORE : QUEUE_LOAD), 0);
}

bool decode_cache_control(decoder *d)
{
    static const struct {
        const char *names;
        unsigned action;
        vgpu_scope scope; /* on chips where the instruction has no cache bits */
    } controls[] = {
        {"buffer_gl0_inv", INVALIDATE_GL0, VGPU_SCOPE_DEVICE},
        {"buffer_gl1_inv s_gl1_inv", INVALIDATE_GL1, VGPU_SCOPE_DEVICE},
        {"buffer_wbinvl1 buffer_wbinvl1_vol buffer_inv", INVALIDATE_VECTOR, VGPU_SCOPE_DEVICE},
        {"buffer_invl2", INVALIDATE_VECTOR, VGPU_SCOPE_SYSTEM},
        {"buffer_wbl2", WRITE_BACK, VGPU_SCOPE_SYSTEM},
        {"global_inv", INVALIDATE_VECTOR | COUNTED, VGPU_SCOPE_CU},
        {"global_wb", WRITE_BACK | COUNTED, VGPU_SCOPE_CU},
        {"global_wbinv", INVALIDATE_VECTOR | WRITE_BACK | COUNTED, VGPU_SCOPE_CU},
        {"s_dcache_inv s_dcache_inv_vol", INVALIDATE_SCALAR, VGPU_SCOPE_DEVICE},
        {"s_dcache_wb s_dcache_wb_vol", 0, VGPU_SCOPE_CU},
    };
    for (size_t i = 0; i < KRM_COUNT(controls); i++) {
        if (!is_one_of(d->line->mnemonic, controls[i].names))
            continue;
        bool unused, by_bits = d->isa->cache > CACHE_GLC_DLC && *d->line->mnemonic != 's';
        vgpu_scope scope = take_cache_bits(d, &unused);
        d->out->scalar.immediate = controls[i].action;
        d->out->scalar.destination = by_bits ? scope : controls[i].scope;
        d->out->run = run_cache_control;
        return true;
    }
    return false;
}
