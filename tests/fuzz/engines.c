/* Packets for two of the virtual GPU's queues, PM4, SDMA or AQL, under the checker. Each queue runs
 * on this thread until it can go no further, and the host acts whenever it waits. */
#include "base/amdhsa.h"
#include "tests/fuzz/fuzz.h"
#include "vgpu/checker/state.h"
#include "vgpu/engines/engine.h"
#include "vgpu/engines/poll.h"
#include "vgpu/report.h"

enum { QUEUES = 2, PAGE = 4096, PAGES = 8, MOST_STEPS = 2000 };
/* Addresses are low, so that mutations find them. The input is also at DATA, for indirect buffers,
 * descriptors and signals. */
enum { RINGS = PAGE, STATES = 3 * PAGE, DATA = 4 * PAGE, ALIAS = PAGES * PAGE };

typedef struct queue_plan {
    uint8_t engine, owner, chunk, options; /* the host submits `chunk` + 1 units at a time */
    uint16_t first, count;                 /* dwords of the input */
} queue_plan;
enum { NO_SHADERS = 1, UNCHECKED = 2, SMALL_RING = 4, NO_EOP = 8, FAULTS_PASS = 16, PEER = 32 };

typedef struct plan {
    uint32_t chip;
    queue_plan queues[QUEUES];
    uint32_t aql_state[15]; /* amdhsa_queue, from tmpring_size on */
} plan;

typedef struct host_side {
    vgpu_queue *queue;
    void *(*run)(void *queue);
    _Atomic uint64_t doorbell;
    queue_plan plan;
    uint32_t written;
    unsigned steps;
} host_side;

static uint8_t *pages[PAGES];
static uint32_t input[PAGE / 4];
static host_side *current;
static unsigned reports;

static void *host_of(uint64_t va)
{
    return pages[va / PAGE] + va % PAGE;
}

/* The last pages are VRAM, with and without a window for the host, and then read-only memory. */
static bool find(vgpu_memory *memory, uint64_t va, vgpu_window *out)
{
    (void)memory;
    uint64_t page = va / PAGE == ALIAS / PAGE ? 5 : va / PAGE;
    if (!page || page >= PAGES)
        return false;
    *out = (vgpu_window){
        .va = va / PAGE * PAGE,
        .size = PAGE,
        .host = pages[page],
        .rights = page == 7 ? VGPU_READ : VGPU_READ | VGPU_WRITE | VGPU_EXECUTE,
        .mtype = page < 5 ? VGPU_MTYPE_UC : VGPU_MTYPE_NC,
        .local = page == 5 || page == 6,
        .host_visible = page != 6,
    };
    return true;
}

static vgpu_memory memories[2] = {{.find = find}, {.find = find}};

static bool submit_more(host_side *host)
{
    const vgpu_queue_config *config = &host->queue->config;
    uint32_t left = host->plan.count - host->written;
    if (config->owner == VGPU_KERNEL_RING) {
        vgpu_ib all = {DATA + host->plan.first * 4ull, left, host->plan.chunk & 1};
        host->written += left;
        return left && vgpu_queue_submit(host->queue, &all, 1, 1);
    }
    bool aql = config->engine == VGPU_AQL;
    uint32_t unit = aql ? 16 : 1, size = (uint32_t)config->ring_bytes / 4;
    uint64_t used = host->written - (aql ? host->queue->retired : host->queue->position) * unit;
    uint32_t count = KRM_MIN(KRM_MIN(left, size - used) / unit, host->plan.chunk + 1u) * unit;
    uint32_t *ring = host_of(config->ring_va);
    for (uint32_t end = host->written + count; host->written < end; host->written++)
        ring[host->written % size] = input[(host->plan.first + host->written) % KRM_COUNT(input)];
    uint64_t pointer = host->written * (config->engine == VGPU_SDMA ? 4ull : 1) / unit;
    *(uint64_t *)host_of(config->wptr_va) = pointer;
    host->doorbell = pointer - aql;
    return count;
}

void poll_until(bool (*ready)(void *context), void *context)
{
    while (!ready(context))
        current->queue->stop |= !submit_more(current);
}

void poll_nudge(void)
{
}

/* A buffer may chain to itself, as on a real chip, and a copy may have a hundred million rows. */
static bool has_steps_left(void)
{
    return !(current->queue->stop |= ++current->steps > MOST_STEPS);
}

__typeof__(engine_command) __real_engine_command;
void __wrap_engine_command(vgpu_queue *queue, vgpu_lane lane)
{
    has_steps_left();
    __real_engine_command(queue, lane);
}

__typeof__(engine_fetch) __real_engine_fetch;
uint32_t *__wrap_engine_fetch(vgpu_queue *queue, uint64_t va, uint32_t dwords)
{
    return has_steps_left() ? __real_engine_fetch(queue, va, dwords) : NULL;
}

__typeof__(engine_copy) __real_engine_copy;
bool __wrap_engine_copy(vgpu_queue *queue, uint64_t to, vgpu_route to_route, uint64_t from,
                        vgpu_route from_route, uint64_t size)
{
    return has_steps_left() && __real_engine_copy(queue, to, to_route, from, from_route, size);
}

/* libFuzzer has a thread of its own, which it starts through libstdc++. */
int __wrap_pthread_create(pthread_t *thread, const void *attributes, void *(*run)(void *),
                          void *queue)
{
    (void)attributes, (void)queue;
    *thread = pthread_self(); /* joining it fails at once */
    current->run = run;
    return 0;
}

int __wrap_pthread_join(void)
{
    return 0;
}

/* The checker finds no other thread to wait for. */
ssize_t __wrap_getdents64(void)
{
    return 0;
}

void vgpu_count(vgpu_counter counter, int64_t amount)
{
    (void)counter, (void)amount;
}

void vgpu_report(const vgpu_violation *violation)
{
    require(strlen(violation->kind) && strlen(violation->message));
    reports++;
}

void vgpu_shader_name(vgpu_memory *memory, uint64_t entry, vgpu_code_location *out)
{
    (void)memory, (void)entry;
    *out = (vgpu_code_location){.kernel = "listed"};
}

void vgpu_shader_locate(const vgpu_chip *chip, vgpu_memory *memory, uint64_t entry, uint64_t pc,
                        vgpu_code_location *out)
{
    (void)chip, (void)pc;
    vgpu_shader_name(memory, entry, out);
}

/* Each of a kernel's first user SGPRs lists an access: address, size, kind and scope. */
void vgpu_shader_run(const vgpu_dispatch *dispatch, vgpu_dispatch_result *out)
{
    enum { ACCESSES = 4 };
    *out = (vgpu_dispatch_result){.accesses = calloc(ACCESSES, sizeof *out->accesses)};
    for (size_t i = 0; out->accesses && i < ACCESSES && dispatch->user_data[i]; i++) {
        uint32_t word = dispatch->user_data[i], va = word & 0xFFFF;
        vgpu_window window;
        if (!find(dispatch->memory, va, &window)) {
            out->outcome = VGPU_PAGE_FAULT;
            reports++;
            return;
        }
        out->accesses[out->access_count++] = (vgpu_access){
            .va = va,
            .size = KRM_MIN((word >> 16 & 0xFF) + 1, PAGE - va % PAGE),
            .host = window.host + va % PAGE,
            .kind = (word >> 24 & 15) % VGPU_ACCESS_KIND_COUNT,
            .scope = (word >> 28) % (VGPU_SCOPE_SYSTEM + 1),
        };
    }
}

static void on_interrupt(void *context, uint32_t id)
{
    (void)context, (void)id;
}

static void on_fence(void *context, uint64_t value)
{
    (void)context, (void)value;
}

static void on_hang(void *context)
{
    (void)context;
    require(reports);
}

static void on_fault(void *context, uint64_t va, uint32_t rights)
{
    (void)va, (void)rights;
    on_hang(context);
}

static void create_queue(const plan *whole, size_t index)
{
    static const vgpu_queue_events events[] = {
        {on_interrupt, on_fence, on_fault, on_hang, NULL},
        {on_interrupt, on_fence, on_fault, on_hang, on_fault},
    };
    queue_plan wanted = current->plan = whole->queues[index];
    uint64_t state = STATES + index * sizeof(amdhsa_queue);
    vgpu_engine engine = wanted.engine % (VGPU_AQL + 1);
    vgpu_queue_config config = {
        .chip = &vgpu_chips[whole->chip % VGPU_CHIP_COUNT],
        .gpu = !!(wanted.options & PEER),
        .engine = engine,
        .owner = engine == VGPU_AQL ? VGPU_KFD_QUEUE : wanted.owner % (VGPU_KERNEL_RING + 1),
        .memory = &memories[!!(wanted.options & PEER)],
        .null = wanted.options & NO_SHADERS,
        .check = !(wanted.options & UNCHECKED),
        .events = &events[!!(wanted.options & FAULTS_PASS)],
        .ring_va = RINGS + index * PAGE,
        .ring_bytes = wanted.options & SMALL_RING ? 256 : PAGE,
        .rptr_va = state + offsetof(amdhsa_queue, read_index),
        .wptr_va = state + offsetof(amdhsa_queue, write_index),
        .eop_va = wanted.options & NO_EOP ? 0 : STATES + PAGE / 2,
        .doorbell = &current->doorbell,
    };
    amdhsa_queue *shared = host_of(state);
    shared->read_index_offset = offsetof(amdhsa_queue, read_index);
    memcpy((char *)shared + offsetof(amdhsa_queue, tmpring_size), whole->aql_state,
           sizeof whole->aql_state);
    for (uint64_t at = 0; engine == VGPU_AQL && at < PAGE; at += sizeof(amdhsa_dispatch_packet))
        *(uint16_t *)host_of(config.ring_va + at) = AMDHSA_PACKET_INVALID;
    current->queue = vgpu_queue_create(&config);
    require(current->queue);
}

/* The checker keeps a slot for each kind of queue that it has seen, which would tie each input to
 * those before it. */
static void restart_checker(void)
{
    for (size_t i = 0; i < KRM_COUNT(memories); i++)
        vgpu_engines_unmapping(&memories[i], 0, ALIAS + PAGE);
    for (uint32_t i = 0; i < check.domain_count; i++) {
        for (vgpu_cache cache = 0; cache < VGPU_CACHE_COUNT; cache++)
            pages_clear(&check.domains[i]->lines[cache]);
        free(check.domains[i]);
    }
    require(!check.accesses.blocks && !check.signals.blocks);
    pages_clear(&check.contents);
    view_free(&check.host);
    free(check.domains);
    free(check.slots);
    check = (check_state){.lock = PTHREAD_MUTEX_INITIALIZER};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    plan whole;
    if (size < sizeof whole || size > sizeof whole + sizeof input)
        return -1;
    memcpy(&whole, data, sizeof whole);
    memcpy(memset(input, 0, sizeof input), data + sizeof whole, size - sizeof whole);
    for (size_t i = 0; i < PAGES; i++) {
        pages[i] = pages[i] ? pages[i] : aligned_alloc(PAGE, PAGE);
        require(pages[i]);
        memset(pages[i], 0, PAGE);
    }
    memcpy(host_of(DATA), input, sizeof input);

    host_side hosts[QUEUES] = {0};
    for (current = hosts; current < hosts + QUEUES; current++) {
        create_queue(&whole, (size_t)(current - hosts));
        current->plan.count %= KRM_COUNT(input);
    }
    for (current = hosts; current < hosts + QUEUES; current++) {
        reports = 0;
        current->run(current->queue);
        require(current->queue->stop || reports); /* it never gives up in silence */
    }
    for (size_t i = 0; i < QUEUES; i++)
        vgpu_queue_destroy(hosts[i].queue);
    restart_checker();
    return 0;
}
