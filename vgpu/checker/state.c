/* The checker's state, and how queues join and leave it. */
#include "vgpu/checker/state.h"

#include <stdlib.h>
#include <unistd.h>

#include "vgpu/report.h"

#define MAX_SLOTS (0x10000 / VGPU_LANE_COUNT) /* a stamp has 16 bits for its lane */

check_state check = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A child has none of its parent's queues. What it inherited stays reachable, for leak checkers. */
static void forget_parent(void)
{
    static volatile check_state inherited __attribute__((used, unused));
    inherited = check;
    check = (check_state){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

/* A program may exit on a signal before the queue that sent it has gone idle. */
__attribute__((destructor)) static void check_at_exit(void)
{
    pthread_mutex_lock(&check.lock);
    for (uint32_t i = 0; i < check.slot_count; i++)
        if (check.slots[i].checker)
            check_host_reads(check.slots[i].checker);
    check_leave();
}

void *check_allocated(void *pointer)
{
    if (!pointer && !check.exhausted) {
        check.exhausted = true;
        vgpu_report(&(vgpu_violation){
            .kind = "out-of-memory",
            .message = "The checker ran out of host memory and has stopped; run a smaller problem, "
                       "or pass --no-check.",
        });
    }
    return pointer;
}

void *check_new(size_t size)
{
    return check_allocated(calloc(1, size));
}

static check_domain *find_domain(const vgpu_check_config *config)
{
    check_domain *unused = NULL;
    for (uint32_t i = 0; i < check.domain_count; i++) {
        check_domain *domain = check.domains[i];
        if (domain->gpu != config->gpu || domain->dies != config->dies ||
            domain->chip != config->chip)
            continue;
        if (domain->memory == config->memory)
            return domain;
        if (!domain->open_queues)
            unused = domain;
    }
    if (unused) {
        for (vgpu_cache cache = 0; cache < VGPU_CACHE_COUNT; cache++)
            pages_clear(&unused->lines[cache]);
        pages_clear(&unused->mappings);
        unused->memory = config->memory;
        return unused;
    }
    check_domain **domains =
        reallocarray(check.domains, check.domain_count + 1, sizeof(check_domain *));
    if (!domains)
        return NULL;
    check.domains = domains;
    check_domain *domain = malloc(sizeof *domain);
    if (!domain)
        return NULL;
    *domain = (check_domain){
        .chip = config->chip,
        .memory = config->memory,
        .gpu = config->gpu,
        .dies = config->dies,
        .index = check.domain_count,
    };
    return domains[check.domain_count++] = domain;
}

static check_slot *find_slot(check_domain *domain, const char *engine)
{
    for (uint32_t i = 0; i < check.slot_count; i++) {
        check_slot *slot = &check.slots[i];
        if (!slot->checker && slot->domain == domain && slot->engine == engine)
            return slot;
    }
    check_slot *slots = check.slot_count < MAX_SLOTS
                            ? reallocarray(check.slots, check.slot_count + 1, sizeof *slots)
                            : NULL;
    if (!slots)
        return NULL;
    check.slots = slots;
    slots[check.slot_count] = (check_slot){.domain = domain, .engine = engine};
    return &slots[check.slot_count++];
}

vgpu_checker *vgpu_check_open(const vgpu_check_config *config)
{
    vgpu_checker *checker = calloc(1, sizeof *checker);
    if (!checker)
        return NULL;
    checker->config = *config;
    STAILQ_INIT(&checker->batches);
    pthread_mutex_lock(&check.lock);
    checker->domain = find_domain(config);
    check_slot *slot = checker->domain ? find_slot(checker->domain, config->engine) : NULL;
    if (slot) {
        slot->checker = checker;
        checker->first_lane = (uint32_t)(slot - check.slots) * VGPU_LANE_COUNT;
        /* These lines outlive their mappings, so they may be those of an address space long gone.
         */
        if (!checker->domain->open_queues++)
            pages_clear(&checker->domain->lines[VGPU_CACHE_INSTRUCTION]);
    }
    check_leave();
    if (slot)
        return checker;
    free(checker);
    return NULL;
}

void vgpu_check_adopt_thread(vgpu_checker *checker)
{
    pthread_mutex_lock(&check.lock);
    checker->thread = gettid();
    check_leave();
}

/* The kernel takes a queue off the hardware before it lets the program go on. */
void vgpu_check_close(vgpu_checker *checker)
{
    pthread_mutex_lock(&check.lock);
    check_host_reads(checker);
    check_slot *slot = check_slot_of(checker->first_lane);
    slot->checker = NULL;
    checker->domain->open_queues--;
    view_join(&checker->front, &checker->pipe);
    view_join(&checker->front, &checker->alone);
    for (vgpu_lane lane = 0; lane < VGPU_LANE_COUNT; lane++)
        view_raise(&checker->front, ROW_FINISHED, checker->first_lane + lane, slot->last[lane]);
    check_publish(&checker->front);
    check_leave();

    for (check_batch *batch = STAILQ_FIRST(&checker->batches), *next; batch; batch = next) {
        next = STAILQ_NEXT(batch, link);
        view_free(&batch->host);
        free(batch);
    }
    view_free(&checker->front);
    view_free(&checker->pipe);
    view_free(&checker->alone);
    view_free(&checker->barriers.implied);
    view_free(&checker->host);
    free(checker);
}
