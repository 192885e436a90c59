#include "vgpu/timing/trace.h"

#include <stdlib.h>

#include "vgpu/shader/observer.h"

enum { MOST_LINES = UINT8_MAX, HALF_LINE = LINE_BYTES / 2 };

static uint32_t *extend(run *r, wave_trace *trace, size_t words)
{
    while (trace->count + words > trace->capacity)
        trace->words = run_grow(r, trace->words, &trace->capacity, sizeof *trace->words);
    trace->count += words;
    return trace->words + trace->count - words;
}

void record_block(recorder *rec, wave *w, block *b)
{
    run *r = w->run;
    if (!b->timing)
        b->timing = routine_create(r, rec->k, b);
    routine *entered = b->timing;
    if (entered->serial != b->serial) {
        if (rec->routine_count == rec->routine_capacity)
            rec->routines = run_grow(r, rec->routines, &rec->routine_capacity, sizeof(routine *));
        entered->serial = b->serial;
        entered->use = (struct routine_use){0};
        entered->number = (uint32_t)rec->routine_count;
        rec->routines[rec->routine_count++] = entered;
        for (step *s = entered->steps; s < entered->steps + entered->count; s++) {
            memset(s->stalls, 0, sizeof s->stalls);
            s->shared = s->shared_lines = 0;
        }
    }
    entered->use.probed += rec->is_probing;
    rec->block = b;
    *extend(r, rec->trace, 1) = entered->number;
}

/* The lines that one instruction's lanes fall in. */
typedef struct coalescer {
    uint64_t lines[MOST_LINES];
    uint8_t halves[MOST_LINES];
    unsigned count;
    uint64_t filter; /* a bit for each line, by a hash */
} coalescer;

static void add_byte(coalescer *c, uint64_t va)
{
    uint64_t line = va / LINE_BYTES, bit = UINT64_C(1) << (line * 0x9E3779B97F4A7C15u >> 58);
    unsigned at = c->filter & bit ? c->count : 0;
    while (at && c->lines[at - 1] != line)
        at--;
    if (!at) {
        at = ++c->count;
        c->lines[at - 1] = line;
        c->halves[at - 1] = 0;
        c->filter |= bit;
    }
    c->halves[at - 1] |= va & HALF_LINE ? LINE_HIGH_HALF : LINE_LOW_HALF;
}

static unsigned most_repeats(const uint64_t *addresses, uint32_t lanes)
{
    enum { SLOTS = 4 * LANES };
    uint8_t owners[SLOTS], counts[SLOTS] = {0};
    unsigned most = 0;
    EACH_BIT(lane, lanes)
    {
        uint64_t at = addresses[lane] * 0x9E3779B97F4A7C15u >> 32 & (SLOTS - 1);
        while (counts[at] && addresses[owners[at]] != addresses[lane])
            at = (at + 1) % SLOTS;
        owners[at] = (uint8_t)lane;
        counts[at]++;
        most = KRM_MAX(most, counts[at]);
    }
    return most;
}

static void record_vector(recorder *rec, wave *w, const instruction *in)
{
    const memory_op *op = &in->memory;
    /* Scratch interleaves the lanes' dwords, so each further one lies a whole row on. */
    unsigned rows = op->space == SPACE_SCRATCH ? (op->bytes + 3u) / 4 : 1;
    unsigned bytes = rows > 1 ? 4 : op->bytes;
    access_head head = {0};
    coalescer c;
    c.count = 0;
    c.filter = 0;
    for (unsigned half = 0; half < w->halves; half++) {
        uint64_t addresses[LANES], previous = UINT64_MAX;
        uint32_t lanes = w->s[EXEC + half] ? vector_memory_addresses(w, in, half, addresses) : 0;
        for (unsigned i = 0; i < rows; i++) {
            EACH_BIT(lane, lanes)
            {
                uint64_t first = addresses[lane] + 4 * i * w->run->lanes, last = first + bytes - 1;
                if (first / HALF_LINE != previous && c.count < MOST_LINES)
                    add_byte(&c, first);
                previous = last / HALF_LINE;
                if (first / HALF_LINE != previous && c.count < MOST_LINES)
                    add_byte(&c, last);
            }
        }
        head.bytes =
            (uint16_t)(head.bytes + (w->s[EXEC + half] ? LANES * KRM_MAX(op->bytes, 4) : 0));
        if (op->action == ACTION_ATOMIC)
            head.repeats = (uint8_t)(head.repeats + most_repeats(addresses, lanes));
    }
    head.lines = (uint8_t)c.count;
    uint32_t *words = extend(w->run, rec->trace, 1 + c.count);
    memcpy(words++, &head, sizeof head);
    for (unsigned i = 0; i < c.count; i++)
        words[i] = memory_name_line(rec->memory, w->run, c.lines[i] * LINE_BYTES) | c.halves[i];
}

void record_access(recorder *rec, wave *w, const instruction *in)
{
    const step *s = &rec->block->timing->steps[in - rec->block->code];
    const memory_op *op = &in->memory;
    if (s->kind == STEP_LDS) {
        lds_cost cost = banks_cost(&rec->banks, rec->k, w, in, s);
        memcpy(extend(w->run, rec->trace, 1), &cost, sizeof cost);
    } else if (s->kind == STEP_MEMORY) {
        record_vector(rec, w, in);
    } else if (s->kind == STEP_SCALAR_LOAD) {
        uint64_t base = scalar_read(w, &op->base) & low_bits(op->space == SPACE_BUFFER ? 48 : 64);
        uint64_t va = base + scalar_word(w, &op->scalar_offset, 0) + (uint64_t)op->offset[0];
        uint32_t line = memory_name_line(rec->memory, w->run, va);
        *extend(w->run, rec->trace, 1) = line;
    }
}

typedef void line_visitor(void *context, step *s, uint32_t line);

/* Visits each line of each vector access. */
static void visit_lines(const recorder *rec, const group_trace *trace, line_visitor *visit,
                        void *context)
{
    for (const wave_trace *w = trace->waves; w < trace->waves + trace->wave_count; w++) {
        for (const uint32_t *word = w->words; w->count && word < w->words + w->count;) {
            routine *entered = rec->routines[*word++];
            for (step *s = entered->steps; s < entered->steps + entered->count; s++) {
                access_head head = {0};
                if (s->kind == STEP_MEMORY)
                    memcpy(&head, word, sizeof head);
                word +=
                    s->kind == STEP_MEMORY || s->kind == STEP_LDS || s->kind == STEP_SCALAR_LOAD;
                for (unsigned i = 0; i < head.lines; i++)
                    visit(context, s, *word++);
            }
        }
    }
}

enum { SKETCH_SLOTS = 1 << 24 };

typedef struct sketch {
    uint8_t *readers; /* of each line, a bit for each die */
    unsigned die;
} sketch;

static void mark_reader(void *context, step *s, uint32_t line)
{
    const sketch *in = context;
    if (s->action != ACTION_STORE)
        in->readers[(line >> LINE_SHIFT) % SKETCH_SLOTS] |= (uint8_t)(1 << in->die);
}

static void count_readers(void *context, step *s, uint32_t line)
{
    const sketch *in = context;
    if (s->action == ACTION_STORE)
        return;
    int readers = __builtin_popcount(in->readers[(line >> LINE_SHIFT) % SKETCH_SLOTS]);
    s->shared += (1 - 1.0 / readers - s->shared) / ++s->shared_lines;
}

void traces_find_sharing(run *r, const recorder *rec, const group_trace *const *traces,
                         unsigned count)
{
    sketch made = {.readers = calloc(SKETCH_SLOTS, 1)};
    if (!made.readers)
        run_out_of_memory(r);
    for (; made.die < count; made.die++)
        visit_lines(rec, traces[made.die], mark_reader, &made);
    for (unsigned i = 0; i < count; i++)
        visit_lines(rec, traces[i], count_readers, &made);
    free(made.readers);
}

typedef struct writes {
    memory_state *memory;
    double bytes;
} writes;

static void note_write(void *context, step *s, uint32_t line)
{
    writes *so_far = context;
    if (s->action != ACTION_STORE)
        return;
    *memory_written(so_far->memory, line) = true;
    so_far->bytes += HALF_LINE * (!!(line & LINE_LOW_HALF) + !!(line & LINE_HIGH_HALF));
}

double trace_note_writes(const recorder *rec, const group_trace *trace)
{
    writes all = {.memory = rec->memory};
    visit_lines(rec, trace, note_write, &all);
    return all.bytes;
}

uint64_t trace_instructions(const group_trace *trace)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < trace->wave_count; i++)
        sum += trace->waves[i].instructions;
    return sum;
}

uint64_t trace_work(const group_trace *trace)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < trace->wave_count; i++)
        sum += trace->waves[i].work;
    return sum;
}

void trace_destroy(group_trace *trace)
{
    for (unsigned i = 0; trace && i < trace->wave_count; i++)
        free(trace->waves[i].words);
    free(trace);
}
