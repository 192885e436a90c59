/* Every cache is 16-way with true LRU. A request joins the queue of each level
 * that it reaches as it is issued, and returns after the slowest of them and the last one's
 * latency. */
#include "vgpu/timing/caches.h"

#include <stdlib.h>

enum { PAGE_SHIFT = 12, PAGE_LINES = (1 << PAGE_SHIFT) / LINE_BYTES };
enum { BLOCK_BYTES = 256 }; /* what one channel takes in turn */
enum { DIRTY = LINE_LOW_HALF | LINE_HIGH_HALF };

struct page_name {
    uint64_t page; /* plus one; negated for the fragment that starts there */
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

/* Fragments are numbered as they are first touched, which is the same in every run. */
static uint32_t name_fragment(memory_state *state, uint64_t va)
{
    struct page_name *name = find_page(state, ~(va >> PAGE_SHIFT));
    if (!name->page) {
        state->page_count++;
        *name = (struct page_name){~(va >> PAGE_SHIFT), ++state->fragment_count << FRAGMENT_SHIFT};
    }
    return name->first_line;
}

static uint32_t name_page(memory_state *state, run *r, uint64_t va)
{
    const vgpu_dispatch *dispatch = r->dispatch;
    vgpu_window window;
    bool mapped = dispatch->memory->find(dispatch->memory, va, &window);
    uint64_t start = mapped ? window.va >> PAGE_SHIFT << PAGE_SHIFT : va;
    uint64_t offset = (va - start) % FRAGMENT_BYTES;
    uint32_t mapping = name_fragment(state, start), fragment = name_fragment(state, va - offset);
    state->mappings[fragment >> FRAGMENT_SHIFT] = (uint16_t)(mapping >> FRAGMENT_SHIFT);
    bool remote = !dispatch->chip->integrated && mapped && !window.local;
    return fragment + (uint32_t)(offset / LINE_BYTES << LINE_SHIFT) + (remote ? LINE_REMOTE : 0);
}

uint32_t memory_name_line(memory_state *state, run *r, uint64_t va)
{
    if (2 * state->page_count >= state->page_capacity)
        grow_pages(state, r);
    uint64_t page = (va >> PAGE_SHIFT) + 1;
    struct page_name *name = find_page(state, page);
    if (!name->page) {
        name->page = page;
        name->first_line = name_page(state, r, va >> PAGE_SHIFT << PAGE_SHIFT);
        state->page_count++;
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

void cache_displace(cache *c, double bytes)
{
    double ways = KRM_MIN(bytes / LINE_BYTES / KRM_MAX(c->set_count, 1), CACHE_WAYS), owed = 0;
    for (uint32_t i = 0; ways > 0 && i < c->set_count; i++) {
        unsigned count = (unsigned)(owed += ways);
        owed -= count;
        memmove(c->sets[i] + count, c->sets[i], (CACHE_WAYS - count) * sizeof(uint32_t));
        memset(c->sets[i], 0, count * sizeof(uint32_t));
    }
}

static uint32_t hash(uint32_t value)
{
    value *= 0x9E3779B1u;
    return value ^ value >> 15;
}

static uint32_t scatter(uint32_t line)
{
    uint32_t number = line >> LINE_SHIFT;
    return hash(number / PAGE_LINES) + number % PAGE_LINES;
}

/* Consecutive blocks go to the channels in turn (Mesa, ac_gpu_info.h). If every turn started at the
 * same channel, rows a power of two apart would be several times slower than is published. */
static unsigned channel_of(const chip_path *chip, uint32_t line)
{
    uint32_t unit = (line >> LINE_SHIFT) / (BLOCK_BYTES / LINE_BYTES);
    uint32_t count = chip->channels[PIPE_L2], turn = unit / count;
    uint32_t start = (turn * 0x9E3779B1u >> 16) * chip->channel_starts >> 16;
    uint32_t channel = unit - turn * count + start * chip->start_distance;
    return channel < count ? channel : channel - count;
}

/* Makes the line its set's newest, and adds the halves in `dirtied`. Returns what was there: zero
 * for a miss. */
static uint32_t touch_line(cache *c, unsigned channel, uint32_t line, uint32_t dirtied)
{
    uint32_t index = c->unhashed ? line >> LINE_SHIFT : scatter(line), count = c->set_count;
    if (c->channels > 1) {
        count /= c->channels;
        index = channel * count + index % count;
    } else {
        index %= count;
    }
    uint32_t *set = c->sets[index], tag = line & ~(uint32_t)DIRTY;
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

/* A request on its way out. */
typedef struct journey {
    double served;
    timing_pipe level;
    unsigned channel; /* known from L2 on */
} journey;

static bool read_hits(chip_path *chip, timing_pipe level, cache *c, unsigned channel, uint32_t line)
{
    bool hit = touch_line(c, channel, line, 0);
    chip->reads[level - PIPE_L0]++;
    chip->hits[level - PIPE_L0] += hit;
    return hit;
}

void path_start(chip_path *chip, const timing_constants *k, memory_state *memory, unsigned dies,
                double share)
{
    cache *mall = &memory->mall;
    /* With one die, each of L2's channels is a memory channel too. Several dies meet in a fabric
     * whose hash is not published, and which is taken to spread any pattern evenly. */
    unsigned channels = (unsigned)KRM_MIN(k->l2_channels, MOST_CHANNELS);
    unsigned starts = (unsigned)KRM_MIN(k->channel_starts, channels);
    unsigned further = mall->channels = dies == 1 ? channels : 1;
    *chip = (chip_path){.k = k,
                        .memory = memory,
                        .mall = mall->sets ? mall : NULL,
                        .channels = {[PIPE_L2] = channels,
                                     [PIPE_MALL] = further,
                                     [PIPE_DRAM] = further,
                                     [PIPE_LINK] = 1},
                        .channel_starts = starts,
                        .start_distance = channels / starts,
                        .share = share,
                        .line_cycles = {[PIPE_L0] = LINE_BYTES / k->l0_fill_bytes,
                                        [PIPE_L1] = LINE_BYTES / k->l1_bytes,
                                        [PIPE_L2] = LINE_BYTES / k->l2_bytes * channels},
                        .latency = {[PIPE_L0] = k->l0_latency,
                                    [PIPE_L1] = k->l1_latency,
                                    [PIPE_L2] = k->l2_latency}};
}

void path_set_clock(chip_path *chip, double mhz)
{
    const timing_constants *k = chip->k;
    const double gbps[] = {k->mall_gbps, k->dram_gbps, k->link_gbps},
                 ns[] = {k->mall_ns, k->dram_ns, k->link_ns}, per_ns = mhz / 1000;
    if (chip->mall && k->atomic_gbps)
        chip->atomic_line_cycles = LINE_BYTES * per_ns / chip->share / k->atomic_gbps;
    for (timing_pipe level = PIPE_MALL; level <= PIPE_LINK; level++) {
        chip->line_cycles[level] =
            LINE_BYTES * per_ns * chip->channels[level] / chip->share / gbps[level - PIPE_MALL];
        chip->latency[level] = k->l2_latency + ns[level - PIPE_MALL] * per_ns;
    }
}

static void pass(chip_path *chip, journey *j, timing_pipe level, server *through, double lines)
{
    double served = serve(through, chip->epoch, chip->line_cycles[level] * lines);
    j->served = KRM_MAX(j->served, served);
    j->level = level;
}

static void pass_beyond(chip_path *chip, journey *j, timing_pipe level, double lines)
{
    unsigned channel = chip->channels[level] > 1 ? j->channel : 0;
    pass(chip, j, level, &chip->beyond[level - PIPE_MALL][channel], lines);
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

/* Whether a workgroup that is not in the replay has brought the line to the Infinity Cache. */
static bool was_left_by_another(chip_path *chip, uint32_t line)
{
    bool hit = (chip->owed_hits += chip->shared) >= 1;
    chip->owed_hits -= hit;
    if (!hit && chip->unseen_lines >= 1 && *memory_written(chip->memory, line)) {
        chip->unseen_lines--;
        hit = true;
    }
    chip->hits[PIPE_MALL - PIPE_L0] += hit;
    return hit;
}

static double read_l2(chip_path *chip, die_path *die, journey *j, uint32_t line)
{
    arrival *expected = arrival_slot(die->arrivals, KRM_COUNT(die->arrivals), line);
    j->channel = channel_of(chip, line);
    pass(chip, j, PIPE_L2, &die->l2_ports[j->channel], 1);
    if (read_hits(chip, PIPE_L2, die->l2, j->channel, line))
        return no_earlier(expected, line, j->served + chip->latency[PIPE_L2]);
    if (line & LINE_REMOTE) {
        pass_beyond(chip, j, PIPE_LINK, 1);
    } else {
        if (chip->mall)
            pass_beyond(chip, j, PIPE_MALL, 1);
        if (!chip->mall || !(read_hits(chip, PIPE_MALL, chip->mall, j->channel, line) ||
                             was_left_by_another(chip, line)))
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
        if (!coherent && read_hits(chip, PIPE_L1, &cu->array->l1, 0, line))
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
    if (!bypasses_l0 && read_hits(chip, PIPE_L0, &cu->l0, 0, line))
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
    if (touch_line(&cu->scalar, 0, line, 0))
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
    journey j = {.served = now, .channel = channel_of(chip, line)};
    uint32_t halves = line & DIRTY;
    pass(chip, &j, PIPE_L0, &cu->fill, halves_in_lines(halves));
    pass(chip, &j, PIPE_L2, &cu->die->l2_ports[j.channel], 2 * halves_in_lines(halves));
    if (line & LINE_REMOTE) {
        pass_beyond(chip, &j, PIPE_LINK, halves_in_lines(halves));
    } else if ((halves &= ~touch_line(cu->die->l2, j.channel, line, halves))) {
        if (chip->mall) {
            pass_beyond(chip, &j, PIPE_MALL, halves_in_lines(halves));
            halves &= ~touch_line(chip->mall, j.channel, line, halves);
        }
        if (halves)
            pass_beyond(chip, &j, PIPE_DRAM, halves_in_lines(halves));
    }
    return take_miss_slot(chip, cu, chip->latency[PIPE_L2], j.served + chip->latency[PIPE_L2]);
}

static double atomic_in_l2(chip_path *chip, cu_path *cu, uint32_t line, double now)
{
    double read = read_l2(chip, cu->die, &(journey){.served = now}, line);
    double written = path_write(chip, cu, line, now);
    return KRM_MAX(read, written);
}

static double atomic_beyond_l2(chip_path *chip, cu_path *cu, uint32_t line, double now)
{
    double lines = halves_in_lines(line & DIRTY);
    journey j = {.served = serve(&chip->atomics, chip->epoch, chip->atomic_line_cycles * lines)};
    pass(chip, &j, PIPE_L0, &cu->fill, lines);
    uint32_t found = touch_line(chip->mall, 0, line, line & DIRTY);
    double moved =
        !(found || was_left_by_another(chip, line)) + halves_in_lines(line & DIRTY & ~found);
    chip->reads[PIPE_MALL - PIPE_L0]++;
    chip->hits[PIPE_MALL - PIPE_L0] += found != 0;
    if (moved)
        pass_beyond(chip, &j, PIPE_DRAM, moved);
    return take_miss_slot(chip, cu, chip->latency[PIPE_L2],
                          KRM_MAX(j.served, now) + chip->latency[PIPE_MALL]);
}

double path_atomic(chip_path *chip, cu_path *cu, uint32_t line, unsigned repeats, double now)
{
    bool goes_beyond = chip->atomic_line_cycles && !(line & LINE_REMOTE);
    double done = (goes_beyond ? atomic_beyond_l2 : atomic_in_l2)(chip, cu, line, now);
    double *hot = &chip->hot_until[scatter(line) % KRM_COUNT(chip->hot_until)];
    *hot = KRM_MAX(*hot, chip->epoch) + repeats * chip->k->atomic_cycles;
    return KRM_MAX(done, *hot + chip->latency[PIPE_L2]);
}
