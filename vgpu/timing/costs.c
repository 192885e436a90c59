/* Sources: Mesa's aco_statistics.cpp, LLVM's SISchedule.td, and AMD's matrix calculator. */
#include "vgpu/timing/costs.h"

#include "vgpu/shader/disassembler.h"

enum { REGISTER_BANKS = 4, MOST_SOURCES = 3, READ_AHEAD = 2 };

/* What the register file's operand caches hold from the last vector instruction. */
typedef struct operand_cache {
    uint16_t held[REGISTER_BANKS][MOST_SOURCES];
    unsigned backlog[REGISTER_BANKS]; /* reads that each bank still owes */
} operand_cache;

typedef struct pricing {
    const timing_constants *k;
    const instruction *in;
    bool cdna;
    unsigned passes; /* two for a wave64 on RDNA */
    statement lines[2];
    unsigned line_count;
    operand_cache operands;
    step *out;
} pricing;

static bool starts_with_any(const char *name, const char *prefixes)
{
    for (size_t length; (length = strcspn(prefixes, " ")); prefixes += length + !!prefixes[length])
        if (!strncmp(name, prefixes, length))
            return true;
    return false;
}

static void use_port(step *s, port which, double cycles)
{
    unsigned i = 0;
    while (s->ports[i] != PORT_NONE)
        i++;
    s->ports[i] = (uint8_t)which;
    s->holds[i] = (float)cycles;
}

static void add_read(step *s, unsigned slot)
{
    if (s->read_count < MOST_READS)
        s->reads[s->read_count++] = (uint16_t)slot;
}

static bool is_register(const operand *o)
{
    return o->kind == OPERAND_VECTOR || o->kind == OPERAND_SCALAR;
}

static unsigned first_slot(const operand *o)
{
    return o->reg + (o->kind == OPERAND_SCALAR ? VECTOR_SLOTS : 0);
}

/* A run of registers is nearly always written in order or at once, so its ends stand for it. */
static void read_operand(step *s, const operand *o)
{
    if (is_register(o))
        add_read(s, first_slot(o));
    if (is_register(o) && o->count > 1)
        add_read(s, first_slot(o) + o->count - 1);
}

static void add_write(step *s, unsigned first, unsigned count)
{
    unsigned i = s->writes[0].count != 0;
    s->writes[i].first = (uint16_t)first;
    s->writes[i].count = (uint16_t)count;
}

static bool accumulates(const char *name)
{
    return strstr(name, "mac_") || strstr(name, "acc_") || strstr(name, "2c_") ||
           strstr(name, "4c_") || strstr(name, "8c_");
}

/* The first `results` operands are written, and the rest read. */
static void bind_operands(step *s, const statement *line, unsigned results)
{
    for (unsigned i = 0; i < line->operand_count; i++) {
        const operand *o = &line->operands[i];
        if (i < results && is_register(o))
            add_write(s, first_slot(o), o->count);
        if (i >= results || accumulates(line->mnemonic))
            read_operand(s, o);
    }
}

static double matrix_cycles(const pricing *p, const matrix_op *op)
{
    const timing_constants *k = p->k;
    unsigned bits = KRM_MAX(op->a.bits, op->b.bits);
    double rate = op->a.element == ELEMENT_XF32 ? k->matrix_rate_16 / 2
                  : bits == 64                  ? k->matrix_rate_64
                  : bits == 32                  ? k->matrix_rate_32
                  : bits == 16                  ? k->matrix_rate_16
                  : bits == 8                   ? k->matrix_rate_8
                                                : k->matrix_rate_4;
    double products = op->size * op->size * op->k * op->blocks / (op->sparse ? 2.0 : 1.0);
    /* Older shapes do not gain from a wider pipe: writing the result sets their time. */
    double least =
        !p->cdna ? 8 : KRM_MAX(KRM_MAX(op->size, 8), bits < 64 ? 2 * op->result_regs : 0);
    return KRM_MAX(products / rate, least);
}

static void price_matrix(pricing *p)
{
    const matrix_op *op = p->in->matrix;
    step *s = p->out;
    double cycles = matrix_cycles(p, op);
    bool alone = !p->k->matrix_issue_cycles || (op->a.bits > 16 && op->a.element != ELEMENT_XF32);
    use_port(s, PORT_MATRIX, cycles);
    use_port(s, PORT_VECTOR, alone ? cycles : KRM_MIN(p->k->matrix_issue_cycles, cycles));
    if (!p->cdna)
        use_port(s, PORT_TRANSCENDENTAL, 0);
    s->latency = (float)(cycles + p->k->matrix_latency);
    bind_operands(s, p->lines, 1);
}

/* Each bank gives one register in a cycle. An operand that was read lately comes from the bank's
 * cache instead (RDNA3 ISA 7.6). Returns the cycles by which the banks fall too far behind. */
static unsigned bank_conflicts(pricing *p)
{
    unsigned *reads = p->operands.backlog, most = 1 + READ_AHEAD;
    for (const statement *line = p->lines; line < p->lines + p->line_count; line++) {
        for (unsigned source = 0; source < MOST_SOURCES; source++) {
            bool result = source == 2 && accumulates(line->mnemonic);
            const operand *o = &line->operands[result ? 0 : source + 1];
            if ((!result && source + 1 >= line->operand_count) || o->kind != OPERAND_VECTOR)
                continue;
            unsigned bank = o->reg % REGISTER_BANKS;
            uint16_t *held = p->operands.held[bank];
            bool cached = held[0] == o->reg || held[1] == o->reg || held[2] == o->reg;
            reads[bank] += !cached;
            most = KRM_MAX(most, reads[bank]);
            held[source] = (uint16_t)o->reg;
        }
    }
    /* What the cache holds of a register that is now written is out of date. */
    for (const statement *line = p->lines; line < p->lines + p->line_count; line++) {
        const operand *result = line->operands;
        for (unsigned i = 0;
             line->operand_count && result->kind == OPERAND_VECTOR && i < result->count; i++) {
            uint16_t *held = p->operands.held[(result->reg + i) % REGISTER_BANKS];
            for (unsigned source = 0; source < MOST_SOURCES; source++)
                held[source] = held[source] == result->reg + i ? UINT16_MAX : held[source];
        }
    }
    unsigned cycles = most - READ_AHEAD;
    for (unsigned bank = 0; bank < REGISTER_BANKS; bank++)
        reads[bank] -= KRM_MIN(reads[bank], cycles);
    return cycles - 1;
}

static bool takes_one_pass(const pricing *p, const char *name)
{
    return p->k->wave64_dual_issue && !p->in->valu.dpp.enabled &&
           starts_with_any(name, "v_fma_f32 v_fmac_f v_fmaak_f v_fmamk_f v_fma_f16 v_mul_f32 "
                                 "v_add_f32 v_sub_f32 v_subrev_f32 v_mul_f16 v_add_f16 v_sub_f16 "
                                 "v_mov_b v_cndmask_b v_max_f32 v_min_f32 v_max_num_f32 "
                                 "v_min_num_f32 v_dot2");
}

static void price_vector(pricing *p)
{
    const timing_constants *k = p->k;
    const char *name = p->lines->mnemonic;
    step *s = p->out;
    double cycles = k->issue_cycles, latency = k->vector_latency;
    unsigned passes = takes_one_pass(p, name) || !strncmp(name, "v_s_", 4) ? 1 : p->passes;
    bool transcendental =
        starts_with_any(name, "v_exp_ v_log_ v_rcp_ v_rsq_ v_sqrt_ v_sin_ v_cos_ v_s_");
    if (strstr(name, "f64"))
        cycles = KRM_MAX(k->fp64_cycles, transcendental ? k->transcendental_cycles : 0);
    else if (transcendental && p->cdna)
        cycles = k->transcendental_cycles;
    else if (starts_with_any(name, "v_mul_lo_u32 v_mul_hi_u32 v_mul_hi_i32 v_mad_u64 v_mad_i64 "
                                   "v_mad_co_") &&
             !strstr(name, "24"))
        cycles = k->multiply_cycles;
    else if (strstr(name, "_b64") || strstr(name, "_u64") || strstr(name, "_i64"))
        cycles = k->wide_cycles;

    cycles *= passes;
    s->conflict = (float)(k->register_bank_cycles * bank_conflicts(p) * passes);
    use_port(s, PORT_VECTOR, cycles + s->conflict);
    latency += cycles + s->conflict - k->issue_cycles;
    if (transcendental) {
        use_port(s, PORT_TRANSCENDENTAL, k->transcendental_cycles * passes);
        latency = KRM_MAX(latency, k->transcendental_latency * passes);
    }
    /* These borrow the matrix pipe's multipliers (LLVM's isNeverCoissue). */
    if (p->cdna && starts_with_any(name, "v_pk_add_f v_pk_mul_f v_pk_fma_f v_dot"))
        use_port(s, PORT_MATRIX, 0);
    s->latency = (float)latency;

    bool carries = strstr(name, "_co_") || starts_with_any(name, "v_div_scale v_mad_u64 v_mad_i64");
    bool sets_exec = strstr(name, "cmpx") != NULL;
    for (unsigned i = 0; i < p->line_count; i++)
        bind_operands(s, &p->lines[i], sets_exec && !p->cdna ? 0 : 1u + carries);
    if (sets_exec)
        add_write(s, VECTOR_SLOTS + EXEC, 2);
}

static void price_access(pricing *p)
{
    const memory_op *op = &p->in->memory;
    const char *name = p->lines->mnemonic;
    step *s = p->out;
    bind_operands(s, p->lines, 0);
    if (*name == 's' && name[1] == '_') {
        s->kind = STEP_SCALAR_LOAD;
        use_port(s, PORT_SCALAR, p->k->issue_cycles);
        return;
    }
    bool lds = *name == 'd';
    use_port(s, lds ? PORT_LDS : PORT_MEMORY, p->k->issue_cycles);
    if (!p->in->accesses_memory && !p->in->accesses_lds) {
        s->kind = STEP_CROSS_LANE;
        return;
    }
    s->kind = lds ? STEP_LDS : STEP_MEMORY;
    s->action = op->action;
    s->queue = op->action == ACTION_LOAD || op->returns || p->cdna ? QUEUE_LOAD : QUEUE_STORE;
    s->two_addresses = lds && (strstr(name, "2addr") || strstr(name, "2_b") || strstr(name, "2st"));
    s->bypasses_l0 = op->scope != VGPU_SCOPE_CU;
    s->to_lds = op->to_lds;
    unsigned registers = op->to_lds ? 0 : (op->bytes + 3u) / 4 * KRM_MAX(op->accesses, 1u);
    s->port_cycles =
        (float)(p->k->register_port_cycles * (registers + op->address_regs) * p->passes);
}

/* False for an instruction that needs the scalar ALU. */
static bool price_control(pricing *p)
{
    const char *name = p->lines->mnemonic;
    step *s = p->out;
    uint32_t immediate = p->in->scalar.immediate;
    if (is_one_of(name, "s_delay_alu s_clause s_wait_alu s_waitcnt_depctr")) {
        s->issue = 0; /* dependencies are followed through the registers instead */
    } else if (starts_with_any(name, "s_wait")) {
        bool counts = !starts_with_any(name, "s_waitcnt_expcnt s_wait_exp s_wait_s s_wait_bvh "
                                             "s_wait_event") ||
                      starts_with_any(name, "s_wait_store");
        s->kind = counts ? STEP_WAIT : STEP_PLAIN;
        memcpy(s->wait, p->in->scalar.wait, sizeof s->wait);
    } else if (!strcmp(name, "s_nop")) {
        s->issue *= (float)((immediate & 15) + 1);
    } else if (!strcmp(name, "s_sleep")) {
        s->issue += (float)(64 * (immediate & 127));
    } else if (!strcmp(name, "s_setprio")) {
        s->kind = STEP_PRIORITY;
        s->priority = immediate & 3;
    } else if (starts_with_any(name, "s_barrier")) {
        s->kind = !name[9] ? STEP_BARRIER : name[10] == 'w' ? STEP_AWAIT : STEP_SIGNAL;
    } else if (starts_with_any(name, "s_cbranch s_branch s_endpgm")) {
        if (starts_with_any(name, "s_cbranch"))
            add_read(s, VECTOR_SLOTS + (name[10] == 'v' ? VCC : name[10] == 'e' ? EXEC : SCC));
    } else {
        return false;
    }
    return true;
}

static void price_scalar(pricing *p)
{
    const char *name = p->lines->mnemonic;
    step *s = p->out;
    bool compares = starts_with_any(name, "s_cmp s_bitcmp");
    use_port(s, PORT_SCALAR, p->k->issue_cycles);
    s->latency = (float)p->k->scalar_latency;
    bind_operands(s, p->lines, !compares);
    if (starts_with_any(name, "s_cselect s_addc s_subb s_add_co_ci s_sub_co_ci s_cmov"))
        add_read(s, VECTOR_SLOTS + SCC);
    if (!starts_with_any(name, "s_mov s_mul s_cselect s_cmov"))
        add_write(s, VECTOR_SLOTS + SCC, 1);
}

static void price(pricing *p, char *text)
{
    step *s = p->out;
    char *second = strstr(text, " :: ");
    if (second)
        *second = 0;
    p->line_count = second ? 2 : 1;
    if (!syntax_parse(text, p->lines) || (second && !syntax_parse(second + 4, p->lines + 1)))
        return;
    const char *name = p->lines->mnemonic;
    if (*name == 'v') {
        s->kind = STEP_ARITHMETIC;
        (p->in->is_matrix ? price_matrix : price_vector)(p);
    } else if (*name == 'd' || p->in->accesses_memory) {
        price_access(p);
    } else if (*name == 's' && !price_control(p)) {
        price_scalar(p);
    }
}

routine *routine_create(run *r, const timing_constants *k, const block *b)
{
    routine *made = run_resize(r, NULL, sizeof *made + b->count * sizeof(step));
    *made = (routine){.pc = b->pc,
                      .end = b->end,
                      .count = b->count,
                      .work = b->count + MATRIX_WORK * b->matrix_count};
    pricing p = {.k = k, .cdna = r->isa->cdna, .passes = r->isa->cdna ? 1 : r->lanes / LANES};
    memset(p.operands.held, 0xFF, sizeof p.operands.held);
    for (uint32_t i = 0; i < b->count; i++) {
        char text[LONGEST_TEXT];
        p.in = &b->code[i];
        p.out = &made->steps[i];
        *p.out = (step){.kind = STEP_PLAIN,
                        .ports = {PORT_NONE, PORT_NONE, PORT_NONE},
                        .issue = (float)k->issue_cycles,
                        .pc = p.in->pc};
        if (disassemble(b->chip, b->wave32, b->bytes + (p.in->pc - b->pc), p.in->size, text))
            price(&p, text);
    }
    return made;
}
