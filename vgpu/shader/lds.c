/* Accesses to a workgroup's shared memory. Source: RDNA3 ISA 3.3.4 and 12.5. */
#include "vgpu/shader/bits.h"
#include "vgpu/shader/transfer.h"

/* Reports lanes that leave the allocation, and drops them, as the hardware does. */
static void drop_stray_lanes(wave *w, const instruction *in, lds_access *access)
{
    EACH_BIT (lane, access->lanes) {
        uint32_t address = access->address[lane];
        if ((uint64_t)address + access->bytes <= w->run->lds_bytes)
            continue;
        run_report(w->run, &(finding){"lds-out-of-range", in->pc, address, 0},
                   "The access at LDS byte %u lies beyond the %u bytes that the dispatch "
                   "allocates. Check the index, and the launch's shared memory size.",
                   address, w->run->lds_bytes);
        access->lanes &= ~(1u << lane);
    }
}

INLINE void find_bounds(lds_access *access)
{
    uint32_t low = UINT32_MAX, high = 0, lanes = access->lanes;
    KEEP_LOOP
    EACH_LANE (i) {
        uint32_t active = 0u - (lanes >> i & 1), address = access->address[i] & active;
        low = KRM_MIN(low, address | ~active);
        high = KRM_MAX(high, address);
        access->address[i] = address;
    }
    access->low = low;
    access->high = (uint32_t)KRM_MIN((uint64_t)high + access->bytes, UINT32_MAX);
}

static void run_atomics(wave *w, const instruction *in, const memory_op *op, unsigned half,
                        const lds_access *access)
{
    EACH_BIT (lane, access->lanes)
        if (check_atomic_alignment(w, in, access->address[lane]))
            atomic_run(w, op, half * LANES + lane, w->group->lds + access->address[lane]);
    if (op->returns && access->lanes)
        wave_note_poll(w, access->low);
}

/* Checks an access, and leaves only its legal lanes. Returns whether any were dropped. */
INLINE bool admit(wave *w, const instruction *in, lds_access *access, const staging *stored)
{
    find_bounds(access);
    bool strays = access->high > w->run->lds_bytes;
    if (strays) {
        drop_stray_lanes(w, in, access);
        find_bounds(access);
    }
    if (w->checked && access->lanes) {
        access->pc = in->pc;
        access->wave = (uint8_t)w->index;
        access->ticket = w->waits.issued[access->queue] + 1;
        access->carried = false;
        access->locks = w->lds_locks;
        races_access(w, in, access, stored ? (const uint8_t *)stored->words : NULL,
                     staging_stride(access->bytes));
    }
    return strays;
}

static void move_lanes(wave *w, const lds_access *access, staging *data)
{
    EACH_BIT (lane, access->lanes) {
        uint8_t *staged = staged_lane(data, access->bytes, lane),
                *shared = w->group->lds + access->address[lane];
        memcpy(access->action == ACTION_LOAD ? staged : shared,
               access->action == ACTION_LOAD ? shared : staged, access->bytes);
    }
}

void lds_transfer(wave *w, const instruction *in, unsigned half, lds_access *access, staging *data)
{
    admit(w, in, access, access->action == ACTION_STORE ? data : NULL);
    if (access->action == ACTION_ATOMIC)
        run_atomics(w, in, &in->memory, half, access);
    else
        move_lanes(w, access, data);
}

INLINE void describe(const wave *w, const memory_op *op, unsigned half, unsigned which,
                     lds_access *access)
{
    uint32_t offset = (uint32_t)op->offset[which];
    if (op->adds_lane) {
        EACH_LANE (i)
            access->address[i] = (w->s[M0] & 0xFFFF) + offset + 4 * (half * LANES + i);
    } else {
        row_add(access->address, w->v[half][op->address], offset);
    }
    access->lanes = w->s[EXEC + half];
    access->bytes = op->bytes;
    access->action = op->action;
    access->queue = QUEUE_LDS;
}

INLINE void count_access(wave *w, const instruction *in)
{
    if (w->checked)
        waits_issue(w, in, 1u << QUEUE_LDS, 1u << QUEUE_LDS);
}

INLINE void read_half(wave *w, const instruction *in, unsigned half, unsigned which, staging *data,
                      unsigned bytes)
{
    lds_access access;
    describe(w, &in->memory, half, which, &access);
    if (admit(w, in, &access, NULL)) {
        memset(data, 0, sizeof *data);
        move_lanes(w, &access, data);
    } else {
        gather_lanes(data, w->group->lds, access.address, bytes);
    }
}

INLINE void load(wave *w, const instruction *in, unsigned bytes)
{
    const memory_op *op = &in->memory;
    for (unsigned half = 0; half < w->halves; half++) {
        uint32_t lanes = w->s[EXEC + half];
        staging data[2];
        /* The result may overwrite the address. */
        for (unsigned which = 0; lanes && which < op->accesses; which++)
            read_half(w, in, half, which, &data[which], bytes);
        for (unsigned which = 0; lanes && which < op->accesses; which++)
            unstage_registers(w->v[half][op->result + which * bytes / 4], &data[which], op, bytes,
                              lanes);
    }
    count_access(w, in);
}

VERSIONED(run_load, void, (wave * w, const instruction *in),
          WITH_SIZE(in->memory.bytes, load(w, in, size)));

INLINE void store(wave *w, const instruction *in)
{
    const memory_op *op = &in->memory;
    for (unsigned half = 0; half < w->halves; half++) {
        for (unsigned which = 0; w->s[EXEC + half] && which < op->accesses; which++) {
            lds_access access;
            staging data;
            describe(w, op, half, which, &access);
            stage_registers(&data, w->v[half][op->data[which]], op);
            admit(w, in, &access, &data);
            WITH_SIZE(op->bytes,
                      scatter_lanes(w->group->lds, access.address, access.lanes, &data, size));
        }
    }
    count_access(w, in);
}

VERSIONED(run_store, void, (wave * w, const instruction *in), store(w, in));

static void run_atomic(wave *w, const instruction *in)
{
    for (unsigned half = 0; half < w->halves; half++) {
        lds_access access;
        describe(w, &in->memory, half, 0, &access);
        if (!access.lanes)
            continue;
        admit(w, in, &access, NULL);
        run_atomics(w, in, &in->memory, half, &access);
    }
    count_access(w, in);
}

/* An exchange at two addresses: every operand is read before any result is written. */
static void run_double_exchange(wave *w, const instruction *in)
{
    const memory_op *op = &in->memory;
    for (unsigned half = 0; half < w->halves; half++) {
        lds_access access[2];
        staging fresh[2], old[2] = {0};
        for (unsigned which = 0; which < 2; which++) {
            describe(w, op, half, which, &access[which]);
            stage_registers(&fresh[which], w->v[half][op->data[which]], op);
        }
        for (unsigned which = 0; w->s[EXEC + half] && which < 2; which++) {
            admit(w, in, &access[which], NULL);
            EACH_BIT (lane, access[which].lanes) {
                uint8_t *shared = w->group->lds + access[which].address[lane];
                memcpy(staged_lane(&old[which], op->bytes, lane), shared, op->bytes);
                memcpy(shared, staged_lane(&fresh[which], op->bytes, lane), op->bytes);
            }
            unstage_registers(w->v[half][op->result + which * op->bytes / 4], &old[which], op,
                              op->bytes, w->s[EXEC + half]);
        }
    }
    count_access(w, in);
}

/* ds_append and ds_consume move one counter by the number of active lanes. */
void run_lds_counter(wave *w, const instruction *in)
{
    const memory_op *op = &in->memory;
    uint64_t exec = wave_mask(w, EXEC);
    lds_access access = {.address = {(w->s[M0] & 0xFFFF) + (uint32_t)op->offset[0]},
                         .lanes = exec != 0,
                         .bytes = 4,
                         .action = ACTION_ATOMIC,
                         .queue = QUEUE_LDS};
    uint32_t old = 0;
    if (exec && !admit(w, in, &access, NULL)) {
        memcpy(&old, w->group->lds + access.low, sizeof old);
        uint32_t moved = old + (uint32_t)(op->offset[1] * __builtin_popcountll(exec));
        memcpy(w->group->lds + access.low, &moved, sizeof moved);
    }
    EACH_BIT (lane, exec)
        *wave_lane(w, op->result, lane) = old;
    count_access(w, in);
}

/* Within each group of lanes, what they read is a matrix in row-major order with a column for each
 * lane (CDNA4 ISA 11.4, RDNA4 ISA 11.6.2). */
void unstage_transposed(wave *w, const instruction *in, staging data[2])
{
    const memory_op *op = &in->memory;
    uint64_t exec = wave_mask(w, EXEC);
    if (exec && exec != low_bits(w->run->lanes))
        run_report(w->run, &(finding){"illegal-operands", in->pc, in->pc, 0},
                   "A transposing load needs every lane active. Move it out of divergent code.");
    unsigned bits = op->transposed_bits, read = op->bytes * 8u / bits,
             kept = in->late_count * 32u / bits;
    unsigned columns = op->space == SPACE_LDS ? 16 : 8;
    /* The usual case, in which each group of lanes has a 4 by 16 matrix, as one shuffle. */
    if (op->space == SPACE_LDS && bits == 16 && exec == UINT64_MAX) {
        for (unsigned half = 0; half < 2; half++) {
            uint16_t items[2][4][16];
            memcpy(items, data[half].words, sizeof items);
            for (unsigned word = 0; word < 2; word++)
                EACH_LANE (i)
                    w->v[half][op->result + word][i] = items[i / 16][2 * word][i % 16] |
                                                       (uint32_t)items[i / 16][2 * word + 1][i % 16]
                                                           << 16;
        }
        return;
    }
    EACH_BIT (lane, exec) {
        /* A wave64 on RDNA shares the first half's results between both. */
        unsigned half = kept < read ? 0 : (unsigned)lane / LANES,
                 skipped = kept < read ? (unsigned)lane / LANES * kept : 0;
        uint32_t words[4] = {0};
        for (unsigned i = 0; i < kept; i++) {
            unsigned at = (skipped + i) * columns + (unsigned)lane % columns;
            const uint8_t *from =
                staged_lane(&data[half], op->bytes, lane % LANES / columns * columns + at / read);
            packed_set((uint8_t *)words, i, bits, packed_get(from, at % read, bits));
        }
        for (unsigned word = 0; word < in->late_count; word++)
            *wave_lane(w, op->result + word, lane) = words[word];
    }
}

static void run_transposing_load(wave *w, const instruction *in)
{
    staging data[2] = {0};
    for (unsigned half = 0; half < w->halves; half++) {
        lds_access access;
        describe(w, &in->memory, half, 0, &access);
        if (access.lanes == ALL_LANES && access.bytes == 8)
            read_half(w, in, half, 0, &data[half], 8);
        else if (access.lanes)
            lds_transfer(w, in, half, &access, &data[half]);
    }
    unstage_transposed(w, in, data);
    count_access(w, in);
}

handler *lds_handler(const decoder *d)
{
    const memory_op *op = &d->out->memory;
    if (op->action == ACTION_ATOMIC)
        return op->accesses == 2 ? run_double_exchange : run_atomic;
    if (op->action == ACTION_STORE)
        return run_store[d->level];
    return op->transposed_bits ? run_transposing_load : run_load[d->level];
}
