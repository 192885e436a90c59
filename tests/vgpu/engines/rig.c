#include "tests/vgpu/engines/rig.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

#define FIRST_VA 0x7F1200000000ull
#define MAPPING_STRIDE KRM_GIB(1)
#define WINDOW_BYTES KRM_KIB(8) /* small, so that accesses cross windows */
#define MAX_MAPPINGS 128
#define GPUS 2

typedef struct mapping {
    uint8_t *host;
    uint64_t size;
    memory_kind kind;
    uint32_t rights;
    bool mapped, owns_host;
} mapping;

struct rig rig;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mapping mappings[MAX_MAPPINGS];
static size_t mapping_count, queue_count;
static rig_queue queues[32];
static uint64_t argument_slots, slots_used;

static bool find(vgpu_memory *memory, uint64_t va, vgpu_window *out);
static vgpu_memory memories[GPUS] = {{.find = find}, {.find = find}};

static mapping *mapping_of(uint64_t va)
{
    return &mappings[(va - FIRST_VA) / MAPPING_STRIDE];
}

/* VRAM belongs to GPU 0. */
static bool find(vgpu_memory *memory, uint64_t va, vgpu_window *out)
{
    if (va - FIRST_VA >= MAX_MAPPINGS * MAPPING_STRIDE)
        return false;
    pthread_mutex_lock(&lock);
    mapping found = *mapping_of(va);
    pthread_mutex_unlock(&lock);
    uint64_t offset = va % MAPPING_STRIDE, start = offset - offset % WINDOW_BYTES;
    if (!found.mapped || offset >= found.size)
        return false;
    *out = (vgpu_window){
        .va = va - offset + start,
        .size = KRM_MIN(WINDOW_BYTES, found.size - start),
        .host = found.host + start,
        .rights = found.rights,
        .mtype = found.kind == UNCACHED_SYSTEM ? VGPU_MTYPE_UC : VGPU_MTYPE_NC,
        .local = found.kind <= VISIBLE_VRAM && memory == memories,
        .host_visible = found.kind != VRAM,
    };
    return true;
}

static uint64_t add_mapping(mapping added)
{
    if (mapping_count >= MAX_MAPPINGS)
        abort();
    pthread_mutex_lock(&lock);
    mappings[mapping_count] = added;
    pthread_mutex_unlock(&lock);
    return FIRST_VA + mapping_count++ * MAPPING_STRIDE;
}

uint64_t rig_map_with(memory_kind kind, uint64_t size, uint32_t rights)
{
    size = krm_align_up(size, 4096);
    void *host = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(host != MAP_FAILED);
    return add_mapping((mapping){host, size, kind, rights, true, true});
}

uint64_t rig_map(memory_kind kind, uint64_t size)
{
    return rig_map_with(kind, size, ALL_RIGHTS);
}

uint64_t rig_alias(uint64_t va)
{
    mapping alias = *mapping_of(va);
    alias.owns_host = false;
    return add_mapping(alias);
}

void rig_unmap(uint64_t va)
{
    for (size_t gpu = 0; gpu < GPUS; gpu++)
        vgpu_engines_unmapping(&memories[gpu], va, mapping_of(va)->size);
    pthread_mutex_lock(&lock);
    mapping_of(va)->mapped = false;
    pthread_mutex_unlock(&lock);
    for (size_t gpu = 0; gpu < GPUS; gpu++)
        memories[gpu].generation++;
}

void rig_replace(uint64_t va)
{
    rig_unmap(va);
    mapping *old = mapping_of(va), *fresh = mapping_of(rig_map(old->kind, old->size)),
            swapped = *old;
    pthread_mutex_lock(&lock);
    *old = *fresh;
    *fresh = swapped;
    pthread_mutex_unlock(&lock);
}

void *rig_host(uint64_t va)
{
    return mapping_of(va)->host + va % MAPPING_STRIDE;
}

uint32_t rig_u32(uint64_t va)
{
    return __atomic_load_n((uint32_t *)rig_host(va), __ATOMIC_ACQUIRE);
}

uint64_t rig_u64(uint64_t va)
{
    return __atomic_load_n((uint64_t *)rig_host(va), __ATOMIC_ACQUIRE);
}

uint64_t rig_arguments(const kernel_arguments *arguments)
{
    uint64_t va = argument_slots + slots_used++ * sizeof *arguments;
    memcpy(rig_host(va), arguments, sizeof *arguments);
    return va;
}

void rig_open(const vgpu_chip *chip)
{
    rig_close(); /* after a test that failed */
    memset(&rig, 0, sizeof rig);
    rig.chip = chip;
    rig.gfx = chip->gfx_target_version / 10000;
    argument_slots = rig_map(UNCACHED_SYSTEM, KRM_MIB(1));
    slots_used = 0;
    rig.code = rig_map(UNCACHED_SYSTEM, 4096);
    uint32_t *descriptor = rig_host(rig.code);
    descriptor[4] = 256;     /* the entry's offset */
    descriptor[13] = 2 << 1; /* two user SGPRs */
    descriptor[14] = 1 << 3; /* which point at the arguments */
}

void rig_close(void)
{
    for (size_t i = 0; i < queue_count; i++)
        vgpu_queue_destroy(queues[i].queue);
    for (size_t i = 0; i < mapping_count; i++)
        if (mappings[i].mapped)
            rig_unmap(FIRST_VA + i * MAPPING_STRIDE);
    for (size_t i = 0; i < mapping_count; i++)
        if (mappings[i].owns_host)
            munmap(mappings[i].host, mappings[i].size);
    mapping_count = queue_count = 0;
}

int rig_teardown(void **state)
{
    (void)state;
    rig_close();
    return 0;
}

static void on_interrupt(void *context, uint32_t id)
{
    rig_queue *queue = context;
    queue->read_pointer_at_interrupt = rig_u32(queue->config.rptr_va);
    queue->interrupt_id = id;
    queue->interrupts++;
}

static void on_fence(void *context, uint64_t value)
{
    ((rig_queue *)context)->kernel_fence = value;
}

static void on_page_fault(void *context, uint64_t va, uint32_t rights)
{
    (void)rights;
    ((rig_queue *)context)->fault_va = va;
}

static void on_hang(void *context)
{
    ((rig_queue *)context)->hangs++;
}

static rig_queue *new_queue(uint64_t ring_bytes)
{
    if (queue_count >= KRM_COUNT(queues))
        abort();
    rig_queue *queue = memset(&queues[queue_count++], 0, sizeof *queue);
    queue->config.ring_bytes = ring_bytes;
    queue->config.ring_va = rig_map(UNCACHED_SYSTEM, ring_bytes);
    return queue;
}

rig_queue *rig_buffer(void)
{
    return new_queue(KRM_KIB(16));
}

rig_queue *rig_queue_with(vgpu_engine engine, rig_options options)
{
    static const vgpu_queue_events events = {on_interrupt, on_fence, on_page_fault, on_hang, NULL};
    rig_queue *queue = new_queue(options.ring_bytes ? options.ring_bytes : KRM_KIB(128));
    queue->state = rig_map(UNCACHED_SYSTEM, 4096);
    queue->fence = queue->state + 1024;
    *(uint32_t *)rig_host(queue->state + 136) = 128;
    vgpu_queue_config *config = &queue->config;
    for (uint64_t at = 0; engine == VGPU_AQL && at < config->ring_bytes; at += 64)
        *(uint16_t *)rig_host(config->ring_va + at) = 1;
    config->chip = rig.chip;
    config->gpu = options.gpu;
    config->die = options.die;
    config->engine = engine;
    config->owner = options.owner;
    config->memory = &memories[options.gpu];
    config->null = options.null;
    config->check = !options.unchecked;
    config->events = &events;
    config->context = queue;
    config->wptr_va = queue->state + 56;
    config->rptr_va = queue->state + 128;
    config->eop_va = queue->state + 2048;
    config->doorbell = &queue->doorbell;
    assert_non_null(queue->queue = vgpu_queue_create(config));
    return queue;
}

rig_queue *rig_queue_of(vgpu_engine engine)
{
    return rig_queue_with(engine, (rig_options){0});
}

/* The first dword goes last, as AQL demands. */
void rig_emit(rig_queue *queue, const uint32_t *dwords, size_t count)
{
    uint32_t *ring = rig_host(queue->config.ring_va);
    for (size_t i = count; i-- > 0;)
        __atomic_store_n(&ring[(queue->written + i) % (queue->config.ring_bytes / 4)], dwords[i],
                         __ATOMIC_RELEASE);
    queue->written += count;
}

void rig_ring(rig_queue *queue)
{
    vgpu_engine engine = queue->config.engine;
    uint64_t pointer =
        engine == VGPU_AQL ? queue->written / 16 : queue->written * (engine == VGPU_SDMA ? 4 : 1);
    __atomic_store_n((uint64_t *)rig_host(queue->config.wptr_va), pointer, __ATOMIC_RELEASE);
    queue->doorbell = pointer - (engine == VGPU_AQL);
}

static void print_findings(void)
{
    for (unsigned i = 0; i < KRM_MIN(rig.finding_count, KRM_COUNT(rig.findings)); i++)
        print_error("%s: %s: %s\n", rig.chip->name, rig.findings[i].kind, rig.findings[i].message);
}

void rig_pause(unsigned tries, const char *condition)
{
    if (tries > 60000) {
        print_findings();
        fail_msg("%s: gave up waiting for %s", rig.chip->name, condition);
    }
    usleep(300);
}

static const rig_finding *first_of(const char *kind)
{
    for (unsigned i = 0; i < KRM_MIN(rig.finding_count, KRM_COUNT(rig.findings)); i++)
        if (strcmp(rig.findings[i].kind, kind) == 0)
            return &rig.findings[i];
    return NULL;
}

bool rig_found(const char *kind)
{
    return first_of(kind);
}

void assert_no_findings(void)
{
    print_findings();
    assert_int_equal(rig.finding_count, 0);
}

const rig_finding *assert_found(const char *kind)
{
    if (!first_of(kind)) {
        print_findings();
        fail_msg("%s: no %s was reported", rig.chip->name, kind);
    }
    return first_of(kind);
}

void assert_stops(rig_queue *queue, const char *kind, const char *text)
{
    if (queue->config.owner != VGPU_KERNEL_RING)
        rig_ring(queue);
    AWAIT(queue->hangs || queue->fault_va);
    const rig_finding *finding = assert_found(kind);
    if (finding && !strstr(finding->message, text))
        fail_msg("\"%s\" lacks \"%s\"", finding->message, text);
}

void vgpu_count(vgpu_counter counter, int64_t amount)
{
    rig.counters[counter] += amount;
}

#define KEEP(field) \
    snprintf(kept->field, sizeof kept->field, "%s", violation->field ? violation->field : "")

void vgpu_report(const vgpu_violation *violation)
{
    pthread_mutex_lock(&lock);
    if (rig.finding_count < KRM_COUNT(rig.findings)) {
        rig_finding *kept = &rig.findings[rig.finding_count];
        KEEP(kind), KEEP(message), KEEP(kernel), KEEP(instruction), KEEP(other);
        kept->address = violation->address;
    }
    rig.finding_count++;
    pthread_mutex_unlock(&lock);
}

void vgpu_shader_locate(const vgpu_chip *chip, vgpu_memory *memory, uint64_t entry, uint64_t pc,
                        vgpu_code_location *out)
{
    (void)chip, (void)memory;
    *out = (vgpu_code_location){.kernel = "listed"};
    snprintf(out->instruction, sizeof out->instruction, "access %" PRIu64, pc - entry);
}

void vgpu_shader_name(vgpu_memory *memory, uint64_t entry, vgpu_code_location *out)
{
    vgpu_shader_locate(NULL, memory, entry, entry, out);
}

void vgpu_shader_run(const vgpu_dispatch *dispatch, vgpu_dispatch_result *out)
{
    pthread_mutex_lock(&lock);
    rig.last_dispatch = *dispatch;
    pthread_mutex_unlock(&lock);
    rig.shader_runs++;
    uint64_t slot = dispatch->user_data[0] | (uint64_t)dispatch->user_data[1] << 32;
    *out = (vgpu_dispatch_result){.accesses = calloc(10, sizeof *out->accesses)};
    if (!out->accesses || slot - argument_slots >= MAPPING_STRIDE)
        return;
    const kernel_arguments *arguments = rig_host(slot);
    kernel_access all[10] = {{dispatch->entry, 64, VGPU_ACCESS_FETCH, VGPU_SCOPE_CU},
                             READS_SCALAR(slot, sizeof *arguments)};
    memcpy(all + 2, arguments, sizeof *arguments);
    for (size_t i = 0; i < KRM_COUNT(all) && all[i].size; i++) {
        vgpu_window window;
        if (!find(dispatch->memory, all[i].va, &window)) {
            out->outcome = VGPU_PAGE_FAULT;
            out->fault_va = all[i].va;
            return;
        }
        uint8_t *host = window.host + (all[i].va - window.va);
        for (size_t at = 0; all[i].kind >= VGPU_ACCESS_WRITE && at < all[i].size; at++)
            __atomic_store_n(host + at, KERNEL_FILL, __ATOMIC_RELAXED);
        out->accesses[out->access_count++] = (vgpu_access){
            all[i].va, all[i].size, host, dispatch->entry + i, all[i].kind, all[i].scope};
    }
}
