/* Branches, waits, barriers and the hardware registers. Source: RDNA3 ISA 5 and 16.5. */
#include <time.h>

#include "vgpu/shader/decode.h"
#include "vgpu/shader/wave.h"

#define BRANCH(name, condition)                      \
    static void name(wave *w, const instruction *in) \
    {                                                \
        if (condition)                               \
            w->pc = in->scalar.destination;          \
    }

// clang-format off
BRANCH(branch, true)
BRANCH(branch_scc0, !w->s[SCC])
BRANCH(branch_scc1, w->s[SCC])
BRANCH(branch_vccz, !wave_mask(w, VCC))
BRANCH(branch_vccnz, wave_mask(w, VCC))
BRANCH(branch_execz, !wave_mask(w, EXEC))
BRANCH(branch_execnz, wave_mask(w, EXEC))
// clang-format on

size_t control_successors(const instruction *in, uint64_t out[2])
{
    static handler *const conditional[] = {branch_scc0,  branch_scc1,  branch_vccz,
                                           branch_vccnz, branch_execz, branch_execnz};
    bool either = false;
    for (size_t i = 0; i < KRM_COUNT(conditional); i++)
        either |= in->run == conditional[i];
    size_t count = 0;
    if (either || in->run == branch)
        out[count++] = in->scalar.destination;
    if (either || !in->ends_block)
        out[count++] = in->pc + in->size;
    return count;
}

static void get_pc(wave *w, const instruction *in)
{
    scalar_write(w, in->scalar.target, in->pc + in->size);
}

static void jump(wave *w, const instruction *in)
{
    w->pc = scalar_read(w, &in->scalar.a) & low_bits(48) & ~UINT64_C(3);
    get_pc(w, in);
}

static void call(wave *w, const instruction *in)
{
    branch(w, in);
    get_pc(w, in);
}

static void end_program(wave *w, const instruction *in)
{
    (void)in;
    w->state = WAVE_ENDED;
}

static void trap(wave *w, const instruction *in)
{
    enum { DEBUG_TRAP = 3 }; /* which the handler ignores without a debugger (AMDGPUUsage) */
    if ((in->scalar.immediate & 0xFF) == DEBUG_TRAP)
        return;
    run_report(w->run, &(finding){"trap", in->pc, in->pc, 0},
               "The kernel trapped, as a failed assertion or __builtin_trap does.");
    run_abandon(w->run, VGPU_HALTED);
}

static void overrun(wave *w, const instruction *in)
{
    run_report(w->run, &(finding){"unknown-instruction", in->pc, in->pc, 0},
               "The wave ran into padding or an illegal instruction. Check the entry address, and "
               "that the code was uploaded.");
    run_abandon(w->run, VGPU_HALTED);
}

static void sleep_briefly(wave *w, const instruction *in)
{
    wave_note_poll(w, in->pc);
}

static void wait_counters(wave *w, const instruction *in)
{
    for (unsigned queue = 0; w->checked && queue < QUEUE_COUNT; queue++)
        if (in->scalar.wait[queue] != NO_WAIT)
            waits_drain(&w->waits, (wait_queue)queue, in->scalar.wait[queue]);
    w->releasing |= !in->scalar.wait[QUEUE_STORE];
}

static void signal_barrier(wave *w, const instruction *in)
{
    (void)in;
    w->barriers_signalled = w->group->barriers_passed + 1;
    memcpy(w->waits.done_at_barrier, w->waits.done, sizeof w->waits.done);
    w->signal_open = true;
    w->releasing = false;
}

static void signal_barrier_first(wave *w, const instruction *in)
{
    const group *g = w->group;
    w->s[SCC] = 1;
    for (const wave *other = g->waves; other < g->waves + g->wave_count; other++)
        if (other->state != WAVE_ENDED && other->barriers_signalled != g->barriers_passed)
            w->s[SCC] = 0;
    signal_barrier(w, in);
}

static void wait_barrier(wave *w, const instruction *in)
{
    if (!w->signal_open && w->group->wave_count > 1) {
        run_report(w->run, &(finding){"barrier-deadlock", in->pc, in->pc, 0},
                   "The wave waits for a barrier that it has not signalled, and so would wait for "
                   "ever. Put s_barrier_signal first.");
        run_abandon(w->run, VGPU_HALTED);
    }
    if (w->signal_open && w->barriers_signalled != w->group->barriers_passed)
        w->state = WAVE_AT_BARRIER;
    w->signal_open = false;
}

static void barrier(wave *w, const instruction *in)
{
    signal_barrier(w, in);
    wait_barrier(w, in);
}

/* Writes a field of a slot. `immediate` is laid out as s_setreg's, with the slot for the id. */
static void set_field(wave *w, const instruction *in)
{
    unsigned slot = in->scalar.immediate >> 16, offset = in->scalar.immediate >> 6 & 31;
    uint32_t field = (uint32_t)(low_bits((in->scalar.immediate >> 11 & 31) + 1) << offset);
    w->s[slot] = (w->s[slot] & ~field) | (scalar_word(w, &in->scalar.a, 0) << offset & field);
    wave_set_mode(w, w->s[MODE]);
}

static void get_field(wave *w, const instruction *in)
{
    uint32_t value = scalar_word(w, &in->scalar.a, 0) >> (in->scalar.immediate >> 6 & 31);
    scalar_write(w, in->scalar.target, value & low_bits((in->scalar.immediate >> 11 & 31) + 1));
}

/* The 100 MHz counter, which stands in for the shader clock too. */
static uint64_t clock_ticks(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 100000000 + (uint64_t)now.tv_nsec / 10;
}

static void get_cycles(wave *w, const instruction *in)
{
    scalar_write(w, in->scalar.target,
                 clock_ticks() >> in->scalar.destination & low_bits(in->scalar.bits));
}

static void get_time(wave *w, const instruction *in)
{
    scalar_write(w, in->scalar.target, clock_ticks());
    wave_note_poll(w, in->pc);
    if (w->checked)
        waits_issue(w, in, 1u << QUEUE_SCALAR, 1u << QUEUE_SCALAR);
}

static void interrupt(wave *w, const instruction *in)
{
    (void)in;
    const vgpu_dispatch *dispatch = w->run->dispatch;
    if (dispatch->interrupt)
        dispatch->interrupt(dispatch->interrupt_context, w->s[M0]);
}

static void set_indexing(wave *w, const instruction *in)
{
    w->indexed_operands = (uint8_t)in->scalar.immediate;
    if (w->indexed_operands)
        w->s[M0] = (w->s[M0] & ~0xF0FFu) | (scalar_word(w, &in->scalar.a, 0) & 0xFF) |
                   in->scalar.immediate << 12;
    wave_set_mode(w, w->s[MODE]);
}

static void move_relative(wave *w, const instruction *in)
{
    const scalar_op *op = &in->scalar;
    uint64_t from = op->a.slot[0], to = op->target.slot[0], words = op->bits / 32u;
    uint64_t moved = (op->immediate == RELATIVE_SOURCE ? (from += w->s[M0]) : (to += w->s[M0]));
    if (moved + words > w->run->sgprs) {
        run_report(w->run, &(finding){"register-out-of-range", in->pc, in->pc, 0},
                   "Indexing by M0 goes beyond the SGPRs. Check the array index.");
        return;
    }
    for (unsigned i = 0; i < words; i++) {
        if (w->checked)
            waits_check_register(w, in, VECTOR_SLOTS + (unsigned)moved + i);
        w->s[to + i] = w->s[from + i] | op->a.constant[i];
    }
}

/* In `operands`: 'd' is a destination, 'u' and 'q' are sources, and '.' ends the block. */
typedef struct control_meaning {
    const char *names, *operands;
    handler *run;
} control_meaning;

static const control_meaning meanings[] = {
    {"s_nop s_delay_alu s_clause s_wait_alu s_waitcnt_depctr s_setprio s_version s_wakeup "
     "s_inst_prefetch s_set_inst_prefetch_distance s_prefetch_inst s_prefetch_inst_pc_rel "
     "s_prefetch_data s_prefetch_data_pc_rel s_buffer_prefetch_data s_incperflevel s_decperflevel "
     "s_ttracedata s_ttracedata_imm s_icache_inv s_waitcnt_expcnt s_wait_expcnt s_wait_samplecnt "
     "s_wait_bvhcnt s_wait_event s_cbranch_cdbgsys s_cbranch_cdbguser s_cbranch_cdbgsys_or_user "
     "s_cbranch_cdbgsys_and_user s_atc_probe s_atc_probe_buffer",
     "", run_nothing},
    {"s_branch", ".", branch},
    {"s_cbranch_scc0", ".", branch_scc0},
    {"s_cbranch_scc1", ".", branch_scc1},
    {"s_cbranch_vccz", ".", branch_vccz},
    {"s_cbranch_vccnz", ".", branch_vccnz},
    {"s_cbranch_execz", ".", branch_execz},
    {"s_cbranch_execnz", ".", branch_execnz},
    {"s_getpc_b64", "d", get_pc},
    {"s_setpc_b64", "q.", jump},
    {"s_swappc_b64", "dq.", jump},
    {"s_call_b64", "d.", call},
    {"s_endpgm", ".", end_program},
    {"s_trap", ".", trap},
    {"s_code_end", ".", overrun},
    {"s_sleep s_sleep_var", "", sleep_briefly},
    {"s_barrier", ".", barrier},
};

static bool bind_meaning(decoder *d, const control_meaning *meaning)
{
    instruction *in = d->out;
    const operand *next = d->line->operands;
    in->run = meaning->run;
    in->scalar.immediate = d->first_word & 0xFFFF;
    in->scalar.destination = in->pc + 4 + (uint64_t)(4 * (int64_t)sign_extend(d->first_word, 16));
    in->scalar.target = bind_scalar_target(d, &(operand){0});
    for (const char *role = meaning->operands; *role; role++) {
        if (*role == '.')
            in->ends_block = true;
        else if (*role == 'd')
            in->scalar.target = bind_scalar_target(d, next++);
        else
            in->scalar.a = bind_scalar(d, next++, (value_type)*role);
    }
    take_all(d->line);
    return true;
}

static bool bind_as(decoder *d, const char *operands, handler *function)
{
    return bind_meaning(d, &(control_meaning){.operands = operands, .run = function});
}

static uint8_t wait_count(int64_t count)
{
    return (uint8_t)KRM_MIN(count, NO_WAIT);
}

static bool decode_wait(decoder *d, const char *name)
{
    statement *line = d->line;
    uint8_t wait[QUEUE_COUNT] = {NO_WAIT, NO_WAIT, NO_WAIT, NO_WAIT};
    uint32_t count = d->first_word & 0x3F, upper = d->first_word >> 8 & 0x3F;
    /* A count that comes from a register is left to be reported as unknown. */
    if (line->operands[0].kind == OPERAND_SCALAR)
        return false;
    if (!strcmp(name, "s_waitcnt")) {
        wait[QUEUE_LOAD] = wait_count(take_number(line, "vmcnt", NO_WAIT));
        wait[QUEUE_LDS] = wait[QUEUE_SCALAR] = wait_count(take_number(line, "lgkmcnt", NO_WAIT));
    } else if (!strcmp(name, "s_waitcnt_lgkmcnt")) {
        wait[QUEUE_LDS] = wait[QUEUE_SCALAR] = wait_count(count);
    } else if (is_one_of(name, "s_waitcnt_vmcnt s_wait_loadcnt")) {
        wait[QUEUE_LOAD] = wait_count(count);
    } else if (is_one_of(name, "s_waitcnt_vscnt s_wait_storecnt")) {
        wait[QUEUE_STORE] = wait_count(count);
    } else if (is_one_of(name, "s_wait_dscnt s_wait_kmcnt")) {
        wait[strstr(name, "dscnt") ? QUEUE_LDS : QUEUE_SCALAR] = wait_count(count);
    } else if (is_one_of(name, "s_wait_loadcnt_dscnt s_wait_storecnt_dscnt")) {
        wait[strstr(name, "load") ? QUEUE_LOAD : QUEUE_STORE] = wait_count(upper);
        wait[QUEUE_LDS] = wait_count(count);
    } else if (!strcmp(name, "s_wait_idle")) {
        memset(wait, 0, sizeof wait);
    } else {
        return false;
    }
    /* Scalar loads return in any order, so only a count of zero proves anything of them. */
    if (wait[QUEUE_SCALAR])
        wait[QUEUE_SCALAR] = NO_WAIT;
    memcpy(d->out->scalar.wait, wait, sizeof wait);
    return bind_as(d, "", wait_counters);
}

/* The slot that holds a hardware register, or SINK if it is not modelled. */
static unsigned hardware_slot(decoder *d, bool writing)
{
    static const struct {
        const char *part;
        unsigned slot;
        bool writable;
    } registers[] = {
        {"_SCHED_MODE", ZERO, false},
        {"_MODE", MODE, true},
        {"SCR_LO", FLAT_SCRATCH, true},
        {"SCR_HI", FLAT_SCRATCH + 1, true},
        {"SCRATCH_BASE_LO", FLAT_SCRATCH, true},
        {"SCRATCH_BASE_HI", FLAT_SCRATCH + 1, true},
        {"_HW_ID", ZERO, false},
        {"_XCC_ID", ZERO, false},
        {"_TRAPSTS", ZERO, false},
        {"_EXCP_FLAG", ZERO, false},
    };
    const char *name = take_text(d->line, "hwreg");
    for (size_t i = 0; name && i < KRM_COUNT(registers); i++)
        if (strstr(name, registers[i].part))
            return !writing || registers[i].writable ? registers[i].slot : SINK;
    return SINK;
}

static bool decode_hardware_register(decoder *d, const char *name)
{
    scalar_op *op = &d->out->scalar;
    if (is_one_of(name, "s_round_mode s_denorm_mode")) {
        bind_as(d, "u", set_field);
        op->immediate =
            MODE << 16 | 3 << 11 | (name[2] == 'r' ? MODE_ROUND_SHIFT : MODE_DENORMAL_SHIFT) << 6;
        return true;
    }
    if (is_one_of(name, "s_setreg_b32 s_setreg_imm32_b32")) {
        unsigned slot = hardware_slot(d, true);
        bind_as(d, "u", set_field);
        op->immediate |= slot << 16;
        return slot != SINK;
    }
    if (strcmp(name, "s_getreg_b32") != 0)
        return false;
    const char *which = take_text(d->line, "hwreg");
    if (which && strstr(which, "SHADER_CYCLES")) {
        bind_as(d, "d", get_cycles);
        op->destination = strstr(which, "CYCLES_HI") ? 32 : 0;
        op->bits = (uint8_t)((op->immediate >> 11 & 31) + 1);
        return true;
    }
    unsigned slot = hardware_slot(d, false);
    op->a = (scalar_source){.slot = {(uint8_t)slot, ZERO}};
    return slot != SINK && bind_as(d, "d", get_field);
}

static bool decode_message(decoder *d, const char *name)
{
    const char *message = take_text(d->line, "sendmsg");
    if (message && !strcmp(name, "s_sendmsg") && strstr(message, "MSG_DEALLOC_VGPRS"))
        return bind_as(d, "", run_nothing);
    if (message && !strcmp(name, "s_sendmsg") && !strcmp(message, "MSG_INTERRUPT)"))
        return bind_as(d, "", interrupt);
    if (!is_one_of(name, "s_memtime s_memrealtime") &&
        !(message && strstr(message, "MSG_RTN_GET_REALTIME")))
        return false;
    bind_as(d, "d", get_time);
    bind_late_result(d, &d->line->operands[0]);
    return true;
}

static bool decode_split_barrier(decoder *d, const char *name)
{
    /* Only the workgroup's own barrier, number -1. */
    if ((d->line->operands[0].integer & 0xFFFF) != 0xFFFF)
        return false;
    if (!strcmp(name, "s_barrier_signal"))
        return bind_as(d, "", signal_barrier);
    if (!strcmp(name, "s_barrier_signal_isfirst"))
        return bind_as(d, "", signal_barrier_first);
    return !strcmp(name, "s_barrier_wait") && bind_as(d, ".", wait_barrier);
}

static bool decode_indexing(decoder *d, const char *name)
{
    scalar_op *op = &d->out->scalar;
    if (is_one_of(name, "s_set_gpr_idx_on s_set_gpr_idx_off")) {
        bool on = d->line->operand_count > 0;
        bind_as(d, on ? "u" : "", set_indexing);
        op->immediate = on ? d->first_word >> 8 & 0xF : 0;
        return true;
    }
    if (!is_one_of(name, "s_movrels_b32 s_movrels_b64 s_movreld_b32 s_movreld_b64"))
        return false;
    op->bits = strstr(name, "64") ? 64 : 32;
    bind_as(d, op->bits == 64 ? "dq" : "du", move_relative);
    op->immediate = strstr(name, "rels") ? RELATIVE_SOURCE : RELATIVE_TARGET;
    return true;
}

bool decode_control(decoder *d)
{
    static name_table table = NAME_TABLE(meanings);
    const char *name = d->line->mnemonic;
    const control_meaning *meaning = table_find(&table, name);
    if (meaning)
        return bind_meaning(d, meaning);
    return decode_wait(d, name) || decode_hardware_register(d, name) || decode_message(d, name) ||
           decode_split_barrier(d, name) || decode_indexing(d, name);
}
