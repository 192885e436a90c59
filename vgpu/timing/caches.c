/* Every cache is 16-way with true LRU. A request joins the queue of each level
 * that it reaches as it is issued, and returns after the slowest of them and the last one's
 * latency. */
#include "vgpu/timing/caches.h"

#include <stdlib.h>

enum { PAGE_SHIFT = 12, PAGE_LINES = (1 << PAGE_SHIFT) / LINE_BYTES };
enum { DIRTY = LINE_LOW_HALF | LINE_HIGH_HALF };

struct page_name {
    uint64_t page; /* plus one */
    uint32_t first_line;
};

static struct page_name *find_page(const memory_state *state, uint64_t page)
{
    size_t mask = state->page_capacity - 1, at = page * 0x9E3779B97F4A7C15u >> 32 & mask;
    while (state->pages[at].page && state->pages[at].page != page)
        at = (at + 1) & mask;
    return &state->pages[at];
}

static void grow_pages(memory_state *state, run *r)
{
    memory_state old = *state;
    size_t capacity = KRM_MAX(2 * old.page_capacity, 1024);
    struct page_name *pages = calloc(capacity, sizeof *pages);
    if (!pages)
        run_out_of_memory(r);
    state->pages = pages;
    state->page_capacity = capacity;
    for (size_t i = 0; i < old.page_capacity; i++)
        if (old.pages[i].page)
            *find_page(state, old.pages[i].page) = old.pages[i];
    free(old.pages);
}

/* Pages are numbered as they are first touched, which is the same in every run. */
uint32_t memory_name_line(memory_state *state, run *r, uint64_t va)
{
    if (2 * state->page_count >= state->page_capacity)
        grow_pages(state, r);
    uint64_t page = (va >> PAGE_SHIFT) + 1;
    struct page_name *name = find_page(state, page);
    if (!name->page) {
        const vgpu_dispatch *dispatch = r->dispatch;
        vgpu_window window;
        bool remote = !dispatch->chip->integrated &&
                      dispatch->memory->find(dispatch->memory, va, &window) && !window.local;
        uint32_t first = (uint32_t)(++state->page_count * PAGE_LINES << LINE_SHIFT);
        *name = (struct page_name){page, first | (remote ? LINE_REMOTE : 0)};
    }
    return name->first_line + (uint32_t)(va / LINE_BYTES % PAGE_LINES << LINE_SHIFT);
}

void memory_destroy(memory_state *state)
{
    free(state->pages);
    free(state->mall.sets);
    for (size_t i = 0; i < KRM_COUNT(state->l2); i++)
        free(state->l2[i].sets);
}

void cache_create(run *r, cache *c, uint64_t bytes)
{
    uint32_t count = (uint32_t)(bytes / LINE_BYTES / CACHE_WAYS);
    if (c->sets || !count)
        return;
    c->sets = calloc(count, sizeof *c->sets);
    if (!c->sets)
        run_out_of_memory(r);
    c->set_count = count;
}

void cache_clear(cache *c)
{
    if (c->sets)
        memset(c->sets, 0, c->set_count * sizeof *c->sets);
}

static uint32_t scatter(uint32_t line)
{
    uint32_t number = line >> LINE_SHIFT, page = number / PAGE_LINES * 0x9E3779B1u;
    return (page ^ page >> 15) + number % PAGE_LINES;
}

/* Makes the line its set's newest, and adds the halves in `dirtied`. Returns what was there: zero
 * for a miss. */
static uint32_t touch_line(cache *c, uint32_t line, uint32_t dirtied)
{
    uint32_t index = c->unhashed ? line >> LINE_SHIFT : scatter(line);
    uint32_t *set = c->sets[index % c->set_count], tag = line & ~(uint32_t)DIRTY;
    uint32_t carried = set[0];
    for (unsigned way = 1; way < CACHE_WAYS && (carried & ~(uint32_t)DIRTY) != tag; way++) {
        uint32_t next = set[way];
        set[way] = carried;
        carried = next;
    }
    uint32_t found = (carried & ~(uint32_t)DIRTY) == tag ? carried : 0;
    set[0] = tag | found | dirtied;
    return found;
}

static bool read_hits(chip_path *chip, timing_pipe level, cache *c, uint32_t line)
{
    bool hit = touch_line(c, line, 0);
    chip->reads[level - PIPE_L0]++;
    chip->hits[level - PIPE_L0] += hit;
    return hit;
}

void path_start(chip_path *chip, const timing_constants *k, cache *mall, double share)
{
    double per_ns = k->clock_mhz / 1000, line = LINE_BYTES * per_ns / share;
    *chip = (chip_path){.k = k,
                        .mall = mall->sets ? mall : NULL,
                        .line_cycles = {[PIPE_L0] = LINE_BYTES / k->l0_fill_bytes,
                                        [PIPE_L1] = LINE_BYTES / k->l1_bytes,
                                        [PIPE_L2] = LINE_BYTES / k->l2_bytes,
                                        [PIPE_MALL] = line / k->mall_gbps,
                                        [PIPE_DRAM] = line / k->dram_gbps,
                                        [PIPE_LINK] = line / k->link_gbps},
                        .latency = {[PIPE_L0] = k->l0_latency,
                                    [PIPE_L1] = k->l1_latency,
                                    [PIPE_L2] = k->l2_latency,
                                    [PIPE_MALL] = k->l2_latency + k->mall_ns * per_ns,
                                    [PIPE_DRAM] = k->l2_latency + k->dram_ns * per_ns,
                                    [PIPE_LINK] = k->l2_latency + k->link_ns * per_ns}};
}

/* A request on its way out. */
typedef struct journey {
    double served;
    timing_pipe level;
} journey;

static void pass(chip_path *chip, journey *j, timing_pipe level, server *through, double lines)
{
    double served = serve(through, chip->epoch, chip->line_cycles[level] * lines);
    j->served = KRM_MAX(j->served, served);
    j->level = level;
}

static void pass_beyond(chip_path *chip, journey *j, timing_pipe level, double lines)
{
    pass(chip, j, level, &chip->beyond[level - PIPE_MALL], lines);
    chip->dram_bytes += level == PIPE_DRAM ? lines * LINE_BYTES : 0;
}

static arrival *arrival_slot(arrival *table, size_t count, uint32_t line)
{
    return &table[scatter(line) % count];
}

static double no_earlier(const arrival *expected, uint32_t line, double time)
{
    return expected->line == line >> LINE_SHIFT ? KRM_MAX(time, expected->time) : time;
}

static bool another_die_has_read(chip_path *chip)
{
    bool own = (chip->owed_misses += chip->own_misses) >= 1;
    chip->owed_misses -= own;
    chip->hits[PIPE_MALL - PIPE_L0] += !own;
    return !own;
}

static double read_l2(chip_path *chip, die_path *die, journey *j, uint32_t line)
{
    arrival *expected = arrival_slot(die->arrivals, KRM_COUNT(die->arrivals), line);
    pass(chip, j, PIPE_L2, &die->l2_port, 1);
    if (read_hits(chip, PIPE_L2, die->l2, line))
        return no_earlier(expected, line, j->served + chip->latency[PIPE_L2]);
    if (line & LINE_REMOTE) {
        pass_beyond(chip, j, PIPE_LINK, 1);
    } else {
        if (chip->mall)
            pass_beyond(chip, j, PIPE_MALL, 1);
        if (!chip->mall ||
            !(read_hits(chip, PIPE_MALL, chip->mall, line) || another_die_has_read(chip)))
            pass_beyond(chip, j, PIPE_DRAM, 1);
    }
    double time = j->served + chip->latency[j->level];
    *expected = (arrival){line >> LINE_SHIFT, (float)time};
    return time;
}

static double read_beyond_l0(chip_path *chip, cu_path *cu, journey *j, uint32_t line, bool coherent)
{
    die_path *die = cu->die;
    if (cu->array->l1.sets) {
        pass(chip, j, PIPE_L1, &cu->array->port, 1);
        if (!coherent && read_hits(chip, PIPE_L1, &cu->array->l1, line))
            return no_earlier(arrival_slot(die->arrivals, KRM_COUNT(die->arrivals), line), line,
                              j->served + chip->latency[PIPE_L1]);
    }
    return read_l2(chip, die, j, line);
}

/* A CU has room for only so many requests in flight. */
static double take_miss_slot(const chip_path *chip, cu_path *cu, double latency, double time)
{
    float *oldest = &cu->misses[cu->next_miss];
    time = KRM_MAX(time, *oldest ? *oldest + latency : 0);
    *oldest = (float)time;
    if (++cu->next_miss >= KRM_MIN(chip->k->l0_misses, MOST_MISSES))
        cu->next_miss = 0;
    return time;
}

double path_read(chip_path *chip, cu_path *cu, uint32_t line, bool bypasses_l0, double now)
{
    arrival *expected = arrival_slot(cu->arrivals, KRM_COUNT(cu->arrivals), line);
    if (!bypasses_l0 && read_hits(chip, PIPE_L0, &cu->l0, line))
        return no_earlier(expected, line, now + chip->latency[PIPE_L0]);
    journey j = {.served = now};
    pass(chip, &j, PIPE_L0, &cu->fill, 1);
    double time = read_beyond_l0(chip, cu, &j, line, bypasses_l0);
    time = take_miss_slot(chip, cu, chip->latency[j.level], time);
    *expected = (arrival){line >> LINE_SHIFT, (float)time};
    return time;
}

double path_read_scalar(chip_path *chip, cu_path *cu, uint32_t line, double now)
{
    arrival *expected = arrival_slot(cu->arrivals, KRM_COUNT(cu->arrivals), line);
    if (touch_line(&cu->scalar, line, 0))
        return no_earlier(expected, line, now + chip->k->scalar_cache_latency);
    double time = read_beyond_l0(chip, cu, &(journey){.served = now}, line, false);
    /* The first waves all wait for the arguments to reach L2. That happens once however long the
     * dispatch is, so it must not be scaled with the sample. */
    double from_l2 = now + chip->latency[PIPE_L2];
    if (now < chip->k->wave_start_cycles + chip->latency[PIPE_L2] && time > from_l2) {
        chip->first_fetch = KRM_MAX(chip->first_fetch, time - from_l2);
        arrival_slot(cu->die->arrivals, KRM_COUNT(cu->die->arrivals), line)->time = (float)from_l2;
        time = from_l2;
    }
    *expected = (arrival){line >> LINE_SHIFT, (float)time};
    return time;
}

static double halves_in_lines(uint32_t halves)
{
    return halves == DIRTY ? 1 : halves ? 0.5 : 0;
}

/* A write-back is paid for as the bytes become dirty, since they will need one sooner or later. */
double path_write(chip_path *chip, cu_path *cu, uint32_t line, double now)
{
    journey j = {.served = now};
    uint32_t halves = line & DIRTY;
    pass(chip, &j, PIPE_L0, &cu->fill, halves_in_lines(halves));
    pass(chip, &j, PIPE_L2, &cu->die->l2_port, 2 * halves_in_lines(halves));
    if (line & LINE_REMOTE) {
        pass_beyond(chip, &j, PIPE_LINK, halves_in_lines(halves));
    } else if ((halves &= ~touch_line(cu->die->l2, line, halves))) {
        if (chip->mall) {
            pass_beyond(chip, &j, PIPE_MALL, halves_in_lines(halves));
            halves &= ~touch_line(chip->mall, line, halves);
        }
        if (halves)
            pass_beyond(chip, &j, PIPE_DRAM, halves_in_lines(halves));
    }
    return take_miss_slot(chip, cu, chip->latency[PIPE_L2], j.served + chip->latency[PIPE_L2]);
}

double path_atomic(chip_path *chip, cu_path *cu, uint32_t line, unsigned repeats, double now)
{
    double read = read_l2(chip, cu->die, &(journey){.served = now}, line);
    double written = path_write(chip, cu, line, now);
    double *hot = &chip->hot_until[scatter(line) % KRM_COUNT(chip->hot_until)];
    *hot = KRM_MAX(*hot, chip->epoch) + repeats * chip->k->atomic_cycles;
    return KRM_MAX(KRM_MAX(read, written), *hot + chip->latency[PIPE_L2]);
}
