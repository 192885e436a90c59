#include "vgpu/shader/spin_loops.h"

#include "vgpu/shader/decode.h"
#include "vgpu/shader/program.h"

enum { MOST_BLOCKS = 12 };

static bool is_access(const instruction *in)
{
    return in->accesses_memory || in->accesses_lds;
}

static bool may_write(const instruction *in, unsigned reg)
{
    return in->uses[reg / 64] >> reg % 64 & 1 || reg - in->late_first < in->late_count;
}

/* An atomic's value counts too: a loop that swaps in a new one each time is an update. */
static bool may_change_operands(const instruction *in, const memory_op *op)
{
    return may_write(in, op->address) ||
           (op->action == ACTION_ATOMIC && may_write(in, op->data[0]));
}

/* Lists the accesses that can come next after `from`. With `keep_operands`, a path ends where it
 * may change them. */
static size_t next_accesses(run *r, const instruction *from, bool keep_operands,
                            const instruction *out[MOST_BLOCKS])
{
    uint64_t starts[2 * MOST_BLOCKS + 1] = {from->pc + from->size};
    size_t start_count = 1, found = 0;
    for (size_t i = 0; i < start_count && i < MOST_BLOCKS; i++) {
        const block *b = programs_find(r, starts[i]);
        for (const instruction *in = b->code, *last = in + b->count - 1; in <= last; in++) {
            if (is_access(in))
                out[found++] = in;
            if (is_access(in) || (keep_operands && may_change_operands(in, &from->memory)))
                break;
            if (in == last)
                start_count += control_successors(in, starts + start_count);
        }
    }
    return found;
}

static bool repeats(run *r, const instruction *in)
{
    if ((unsigned)in->memory.address - in->late_first < in->late_count)
        return false;
    const instruction *next[MOST_BLOCKS];
    for (size_t i = next_accesses(r, in, true, next); i-- > 0;)
        if (next[i]->pc == in->pc)
            return true;
    return false;
}

static bool leads_to_repetition(run *r, const instruction *in)
{
    const instruction *next[MOST_BLOCKS];
    for (size_t i = next_accesses(r, in, false, next); i-- > 0;)
        if (next[i]->run == in->run && next[i]->memory.action == in->memory.action &&
            next[i]->memory.bytes == in->memory.bytes &&
            next[i]->memory.offset[0] == in->memory.offset[0] && repeats(r, next[i]))
            return true;
    return false;
}

bool is_in_spin_loop(run *r, const instruction *in)
{
    spin_memo *memo = &r->spin_memo;
    size_t slot = in->pc / 4 % KRM_COUNT(memo->asked);
    if (memo->asked[slot] != in) {
        memo->asked[slot] = in;
        memo->spins &= ~(UINT64_C(1) << slot);
        memo->spins |= (uint64_t)leads_to_repetition(r, in) << slot;
    }
    return memo->spins >> slot & 1;
}
