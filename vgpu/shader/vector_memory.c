/* Global, flat, scratch and buffer accesses. Sources: RDNA3 ISA 9 and 11; CDNA3 ISA 9.1.5. */
#include <inttypes.h>
#include <stdatomic.h>

#include "vgpu/shader/observer.h"
#include "vgpu/shader/transfer.h"

/* Where one half's lanes go. A lane that is in none of the masks reads zero and writes nothing. */
typedef struct request {
    uint64_t address[LANES];
    uint32_t linear, swizzled, shared;
    uint32_t shortened; /* those that keep only `length` bytes */
    row offset;         /* a swizzled lane's, from its address */
    uint8_t length[LANES];
    uint32_t element,
        element_stride; /* swizzled data lies in pieces of this size, this far apart */
    bool is_scratch;
} request;

static bool check_scratch(wave *w, const instruction *in, uint64_t lane_bytes)
{
    uint32_t available = w->run->scratch_wave_bytes / w->run->lanes;
    if (lane_bytes > available)
        run_report(w->run, &(finding){"scratch-overflow", in->pc, lane_bytes - in->memory.bytes, 0},
                   "The access needs %" PRIu64
                   " bytes of scratch for each lane, and the dispatch gives %u. Raise the wave "
                   "size in COMPUTE_TMPRING_SIZE, or the private segment size.",
                   lane_bytes, available);
    return lane_bytes <= available;
}

static void add_scratch_lane(wave *w, const instruction *in, unsigned half, unsigned lane,
                             uint32_t offset, request *q)
{
    if (!check_scratch(w, in, (uint64_t)offset + in->memory.bytes))
        return;
    q->address[lane] = join(w->s[FLAT_SCRATCH], w->s[FLAT_SCRATCH + 1]) + 4 * (half * LANES + lane);
    q->offset[lane] = offset;
    q->swizzled |= 1u << lane;
    q->element = 4;
    q->element_stride = 4 * w->run->lanes;
    q->is_scratch = true;
}

static void address_scratch(wave *w, const instruction *in, unsigned half, uint32_t lanes,
                            request *q)
{
    const memory_op *op = &in->memory;
    uint32_t base = scalar_word(w, &op->base, 0) + (uint32_t)op->offset[0];
    EACH_BIT (lane, lanes)
        add_scratch_lane(w, in, half, (unsigned)lane,
                         base + (op->address_regs ? w->v[half][op->address][lane] : 0), q);
}

INLINE void address_global(const wave *w, const memory_op *op, unsigned half, uint32_t lanes,
                           request *q)
{
    const uint64_t base = scalar_read(w, &op->base) + (uint64_t)(int64_t)op->offset[0];
    const uint32_t *restrict low = w->v[half][op->address], *restrict high =
                                                                low +
                                                                (op->address_regs == 2 ? LANES : 0);
    const uint32_t keep_high = op->address_regs == 2 ? UINT32_MAX : 0;
    if (op->adds_lane) {
        EACH_LANE (i)
            q->address[i] = base + 4 * (half * LANES + i);
    } else {
        KEEP_LOOP
        EACH_LANE (i)
            q->address[i] = base + join(low[i], high[i] & keep_high);
    }
    q->linear = lanes;
}

static bool in_aperture(uint32_t high, uint64_t aperture)
{
    return aperture && high == aperture >> 32;
}

static void split_by_aperture(wave *w, const instruction *in, unsigned half, request *q)
{
    const vgpu_dispatch *dispatch = w->run->dispatch;
    EACH_BIT (lane, q->linear) {
        uint32_t high = w->v[half][in->memory.address + 1][lane];
        if (in_aperture(high, dispatch->lds_aperture))
            q->shared |= 1u << lane;
        else if (in_aperture(high, dispatch->private_aperture))
            add_scratch_lane(w, in, half, (unsigned)lane, (uint32_t)q->address[lane], q);
        else
            continue;
        q->linear &= ~(1u << lane);
    }
}

typedef struct buffer {
    uint64_t base;
    uint32_t stride, records, scalar_offset;
    uint32_t element, index_stride; /* `element` is 0 unless it is swizzled */
    bool adds_lane;
    /* Out of range: an index from `index_limit` on, or bytes from `byte_limit` on. */
    uint64_t index_limit, byte_limit;
} buffer;

static buffer read_buffer(const wave *w, const memory_op *op)
{
    const isa_traits *isa = w->run->isa;
    const uint32_t *word = &w->s[op->resource];
    unsigned swizzle = isa->true16 ? word[1] >> 30 : word[1] >> 31;
    buffer b = {.base = join(word[0], word[1] & 0xFFFF),
                .stride = word[1] >> 16 & 0x3FFF,
                .records = word[2],
                .scalar_offset = scalar_word(w, &op->scalar_offset, 0),
                .element = swizzle == 3 ? 16
                           : swizzle    ? 4
                                        : 0,
                .index_stride = 8u << (word[3] >> 21 & 3),
                .adds_lane = word[3] >> 23 & 1,
                .index_limit = UINT64_MAX,
                .byte_limit = UINT64_MAX};
    enum { BY_RECORD_AND_STRIDE, BY_RECORD, UNLESS_EMPTY, BY_BYTE } check = word[3] >> 28 & 3;
    if (!b.adds_lane && !(word[3] & isa->buffer_format_mask)) {
        b.byte_limit = 0;
    } else if (isa->cdna) {
        /* CDNA checks where each dword starts, and leaves the scalar offset out. */
        if (!b.adds_lane && op->indexed && b.stride)
            b.index_limit = b.records;
        else if (!b.adds_lane)
            b.byte_limit = (uint64_t)b.records + KRM_MIN(op->bytes, 4) - 1;
    } else if (check == UNLESS_EMPTY) {
        b.byte_limit = b.records ? UINT64_MAX : 0;
    } else if (check == BY_BYTE && !(b.element && b.stride)) {
        b.byte_limit = b.records - KRM_MIN(b.scalar_offset, b.records);
    } else {
        b.index_limit = b.records;
        b.byte_limit = check == BY_RECORD ? UINT64_MAX : b.stride;
    }
    return b;
}

static void address_buffer_lanes(wave *w, const instruction *in, const buffer *b, unsigned half,
                                 uint32_t lanes, request *q)
{
    const memory_op *op = &in->memory;
    q->element = b->element;
    q->element_stride = b->element * b->index_stride;
    q->is_scratch = b->adds_lane && b->element;
    EACH_BIT (lane, lanes) {
        uint64_t index = (op->indexed ? w->v[half][op->address][lane] : 0) +
                         (b->adds_lane ? half * LANES + lane : 0);
        uint64_t offset =
            (uint64_t)(op->offset_in_vgpr ? w->v[half][op->address + op->indexed][lane] : 0) +
            (uint32_t)op->offset[0];
        if (b->element)
            offset = (uint32_t)offset;
        if (q->is_scratch &&
            !check_scratch(w, in, b->scalar_offset / w->run->lanes + offset + op->bytes))
            continue;
        /* Each dword is checked alone, but an atomic as a whole. */
        uint64_t room =
            index < b->index_limit && offset < b->byte_limit ? b->byte_limit - offset : 0;
        if (room < op->bytes) {
            if (room < 4 || op->action == ACTION_ATOMIC)
                continue;
            q->shortened |= 1u << lane;
            q->length[lane] = (uint8_t)(room & ~3u);
        }
        q->address[lane] = b->base + b->scalar_offset;
        if (b->element) {
            q->address[lane] += index / b->index_stride * b->stride * b->index_stride +
                                index % b->index_stride * b->element;
            q->offset[lane] = (uint32_t)offset;
            q->swizzled |= 1u << lane;
        } else {
            q->address[lane] += index * b->stride + offset;
            q->linear |= 1u << lane;
        }
    }
}

static uint64_t byte_address(const request *q, uint64_t lane, unsigned byte)
{
    if (!(q->swizzled >> lane & 1))
        return q->address[lane] + byte;
    uint32_t offset = q->offset[lane] + byte;
    return q->address[lane] + (uint64_t)(offset >> __builtin_ctz(q->element)) * q->element_stride +
           (offset & (q->element - 1));
}

static uint32_t rights_for(const memory_op *op)
{
    return op->action == ACTION_LOAD    ? VGPU_READ
           : op->action == ACTION_STORE ? VGPU_WRITE
                                        : VGPU_READ | VGPU_WRITE;
}

static void record(wave *w, const instruction *in, const vgpu_window *window, uint64_t va,
                   uint64_t size)
{

    const memory_op *op = &in->memory;
    vgpu_access_kind kind = op->action == ACTION_LOAD    ? VGPU_ACCESS_VECTOR_READ
                            : op->action == ACTION_STORE ? VGPU_ACCESS_WRITE
                                                         : VGPU_ACCESS_ATOMIC;
    vgpu_scope scope = op->action == ACTION_LOAD ? KRM_MAX(op->scope, w->vector_scope) : op->scope;
    /* Chips with no write-back instruction release by waiting for their earlier stores. */
    if (op->action != ACTION_LOAD && w->releasing && !w->run->isa->explicit_write_back)
        scope = VGPU_SCOPE_SYSTEM;
    touch what = {{va, size, window->host + (va - window->va), in->pc, kind, scope}, window->va};
    if (op->action == ACTION_LOAD && !op->polls && w->group->late_stores.late)
        late_stores_check_read(w, in->pc, va, size);
    if (op->action == ACTION_STORE && w->run->spans_two_caches && w->group->wave_count > 1)
        late_stores_add(w, in->pc, va, size);
    if (op->action != ACTION_LOAD && w->run->isa->explicit_write_back)
        write_log_add(w->run, &w->group->writes, &what);
    else
        footprint_add(w->run, &what);
}

/* Records lanes that lie in one window, joining those that follow one another. */
static void record_lanes(wave *w, const instruction *in, const vgpu_window *window,
                         const request *q)
{
    uint64_t start = 0, end = 0;
    EACH_BIT (lane, q->linear) {
        uint64_t va = q->address[lane];
        if (va < start || va > end || start == end) {
            if (start != end)
                record(w, in, window, start, end - start);
            start = end = va;
        }
        end = KRM_MAX(end, va + in->memory.bytes);
    }
    record(w, in, window, start, end - start);
}

/* The general case: a lane at a time, in pieces that end where a window or swizzle element does. */
static void transfer_by_lane(wave *w, const instruction *in, unsigned half, const request *q,
                             staging *data)
{
    const memory_op *op = &in->memory;
    EACH_BIT (lane, q->linear | q->swizzled) {
        bool swizzled = q->swizzled >> lane & 1;
        unsigned length = q->shortened >> lane & 1 ? q->length[lane] : op->bytes;
        for (unsigned done = 0, size; done < length; done += size) {
            uint64_t va = byte_address(q, lane, done);
            if (op->action == ACTION_ATOMIC && !check_atomic_alignment(w, in, va))
                run_abandon(w->run, VGPU_HALTED);
            const vgpu_window *window = run_window(w->run, in->pc, va, rights_for(op));
            uint8_t *host = window->host + (va - window->va),
                    *staged = staged_lane(data, op->bytes, lane) + done;
            size = (unsigned)KRM_MIN(length - done, window->va + window->size - va);
            if (op->action == ACTION_ATOMIC) {
                atomic_run(w, op, half * LANES + lane, host);
            } else {
                if (swizzled)
                    size =
                        KRM_MIN(size, q->element - ((q->offset[lane] + done) & (q->element - 1)));
                memcpy(op->action == ACTION_LOAD ? staged : host,
                       op->action == ACTION_LOAD ? host : staged, size);
            }
            if (w->checked && !(swizzled && q->is_scratch))
                record(w, in, window, va, size);
        }
    }
}

/* The usual case: whole lanes, all in one mapping. False if this is not one. */
INLINE bool transfer_at_once(wave *w, const instruction *in, uint32_t lanes, const request *q,
                             staging *data)
{
    const memory_op *op = &in->memory;
    if (!q->linear || q->swizzled || q->shortened || op->action == ACTION_ATOMIC)
        return false;
    const vgpu_window *window =
        run_window(w->run, in->pc, q->address[__builtin_ctz(q->linear)], rights_for(op));
    const uint64_t first = q->address[__builtin_ctz(q->linear)] - window->va;
    const uint64_t skipped = first > INT32_MAX ? first - INT32_MAX : 0,
                   start = window->va + skipped;
    const uint32_t linear = q->linear;
    _Alignas(64) row offset;
    uint64_t furthest = 0;
    KEEP_LOOP
    EACH_LANE (i) {
        uint64_t distance = (q->address[i] - start) & (0 - (uint64_t)(linear >> i & 1));
        furthest = KRM_MAX(furthest, distance);
        offset[i] = (uint32_t)distance;
    }
    if (furthest > KRM_MIN(window->size - skipped - op->bytes, UINT32_MAX))
        return false;
    uint8_t *base = window->host + skipped;
    if (op->action == ACTION_STORE) {
        WITH_SIZE(op->bytes, scatter_lanes(base, offset, linear, data, size));
    } else {
        WITH_SIZE(op->bytes, gather_lanes(data, base, offset, size));
        EACH_BIT (lane, lanes & ~linear)
            memset(staged_lane(data, op->bytes, lane), 0, staging_stride(op->bytes));
    }
    if (w->checked)
        record_lanes(w, in, window, q);
    return true;
}

static void transfer_shared(wave *w, const instruction *in, unsigned half, const request *q,
                            staging *data)
{
    lds_access access = {.lanes = q->shared,
                         .bytes = in->memory.bytes,
                         .action = in->memory.action,
                         .queue = QUEUE_LDS};
    EACH_BIT (lane, q->shared)
        access.address[lane] = (uint32_t)q->address[lane];
    lds_transfer(w, in, half, &access, data);
}

/* Each lane's data goes to its own place after M0, as a dword or more (CDNA4 ISA 9.1.9). */
static void deposit_in_lds(wave *w, const instruction *in, unsigned half, uint32_t lanes,
                           staging *data)
{
    const memory_op *op = &in->memory;
    lds_access access = {.lanes = lanes,
                         .bytes = KRM_MAX(op->bytes, 4),
                         .action = ACTION_STORE,
                         .queue = QUEUE_LOAD};
    EACH_LANE (i) {
        access.address[i] = (w->s[M0] & 0x3FFFF) + (uint32_t)op->offset[0] +
                            (half * LANES + i) * staging_stride(op->bytes);
        if (op->sign_extend)
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): a load filled every lane
            data->words[i] = (uint32_t)sign_extend(data->words[i], 8u * op->bytes);
    }
    lds_transfer(w, in, half, &access, data);
}

INLINE void find_addresses(wave *w, const instruction *in, unsigned half, uint32_t lanes,
                           request *q)
{
    const memory_op *op = &in->memory;
    q->linear = q->swizzled = q->shared = q->shortened = 0;
    if (op->space == SPACE_GLOBAL || op->space == SPACE_FLAT) {
        address_global(w, op, half, lanes, q);
        if (op->space == SPACE_FLAT)
            split_by_aperture(w, in, half, q);
        return;
    }
    memset(q->address, 0, sizeof q->address);
    if (op->space == SPACE_SCRATCH) {
        address_scratch(w, in, half, lanes, q);
    } else {
        buffer b = read_buffer(w, op);
        address_buffer_lanes(w, in, &b, half, lanes, q);
    }
}

uint32_t vector_memory_addresses(wave *w, const instruction *in, unsigned half, uint64_t out[LANES])
{
    request q;
    find_addresses(w, in, half, w->s[EXEC + half], &q);
    memcpy(out, q.address, sizeof q.address);
    EACH_BIT (lane, q.swizzled)
        out[lane] = byte_address(&q, lane, 0);
    return q.linear | q.swizzled;
}

static void count_access(wave *w, const instruction *in, bool to_memory, bool to_lds)
{
    const memory_op *op = &in->memory;
    bool cdna = w->run->isa->cdna;
    w->releasing &= op->action == ACTION_LOAD;
    unsigned memory =
        1u << (op->action == ACTION_LOAD || op->returns || cdna ? QUEUE_LOAD : QUEUE_STORE);
    if (op->space != SPACE_FLAT) {
        waits_issue(w, in, memory, memory);
        return;
    }
    /* A flat access is on both counters. On CDNA the idle one may fall early, and so is left out.
     */
    unsigned used = (to_memory ? memory : 0) | (to_lds ? 1u << QUEUE_LDS : 0);
    waits_issue(w, in, cdna ? used : memory | 1u << QUEUE_LDS, used);
}

INLINE void access_memory(wave *w, const instruction *in)
{
    const memory_op *op = &in->memory;
    staging data[2];
    bool to_memory = false, to_lds = false;
    /* RDNA's transposing loads take their addresses from the first half alone. */
    for (unsigned half = 0; half < (op->transposed_bits ? 1 : w->halves); half++) {
        uint32_t lanes = w->s[EXEC + half];
        if (!lanes)
            continue;
        request q;
        find_addresses(w, in, half, lanes, &q);
        to_memory |= (q.linear | q.swizzled) != 0;
        to_lds |= q.shared != 0;
        if (op->polls && q.linear) {
            wave_note_poll(w, q.address[__builtin_ctz(q.linear)]);
            atomic_thread_fence(memory_order_acquire);
        }
        if (op->action == ACTION_STORE) {
            stage_registers(&data[half], w->v[half][op->data[0]], op);
            atomic_thread_fence(memory_order_release);
            w->repeated_polls = 0;
        }
        if (!transfer_at_once(w, in, lanes, &q, &data[half])) {
            if (op->action == ACTION_LOAD)
                memset(&data[half], 0, sizeof data[half]);
            transfer_by_lane(w, in, half, &q, &data[half]);
        }
        if (q.shared)
            transfer_shared(w, in, half, &q, &data[half]);

        if (op->to_lds) {
            deposit_in_lds(w, in, half, lanes, &data[half]);
        } else if (op->action == ACTION_LOAD && !op->transposed_bits) {
            WITH_SIZE(op->bytes,
                      unstage_registers(w->v[half][op->result], &data[half], op, size, lanes));
        } else if (op->returns) {
            EACH_BIT (lane, lanes & ~(q.linear | q.swizzled | q.shared))
                for (unsigned word = 0; word < op->bytes / 4u; word++)
                    w->v[half][op->result + word][lane] = 0;
        }
    }
    if (op->transposed_bits)
        unstage_transposed(w, in, data);
    if (w->checked)
        count_access(w, in, to_memory, to_lds);
}

VERSIONED(run_access, void, (wave * w, const instruction *in), access_memory(w, in));

handler *vector_memory_handler(const decoder *d)
{
    return run_access[d->level];
}
