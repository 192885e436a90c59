/* Puts what the checker found into words. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "vgpu/checker/state.h"
#include "vgpu/report.h"

typedef struct description {
    vgpu_code_location code;
    char who[384], in_full[1024];
} description;

static const char *const verbs[] = {
    [USE_READ] = "reads",
    [USE_WRITE] = "writes",
    [USE_ATOMIC] = "updates",
    [USE_SCRATCH] = "keeps scratch at",
};

static void describe(const check_party *party, description *out)
{
    *out = (description){.who = "the host", .in_full = "the host"};
    if (!party)
        return;
    const check_slot *slot = check_slot_of(party->stamp.lane);
    const check_domain *domain = slot->domain;
    vgpu_code_location *code = &out->code;
    if (!party->is_kernel)
        snprintf(code->instruction, sizeof code->instruction, "%s", party->packet);
    else if (domain->open_queues) /* or its address space may be gone */
        vgpu_shader_locate(domain->chip, domain->memory, party->entry,
                           party->use == USE_SCRATCH ? party->entry : party->pc, code);
    if (party->is_kernel && !*code->kernel)
        snprintf(code->kernel, sizeof code->kernel, "0x%" PRIx64, party->entry);
    snprintf(out->who, sizeof out->who, "%s%s on %s queue %u of GPU %u",
             party->is_kernel ? "kernel " : "", party->is_kernel ? code->kernel : code->instruction,
             slot->engine, (unsigned)party->stamp.lane / VGPU_LANE_COUNT, domain->gpu);
    bool has_instruction = party->is_kernel && *code->instruction;
    snprintf(out->in_full, sizeof out->in_full, "%s%s%s%s%s", out->who, has_instruction ? ": " : "",
             has_instruction ? code->instruction : "", *code->source ? " at " : "", code->source);
}

static uint64_t identity(const check_party *party)
{
    if (!party)
        return 0;
    return party->is_kernel ? party->entry : (uintptr_t)party->packet;
}

static bool is_new(vgpu_checker *checker, const char *kind, const check_party *party,
                   const check_party *other)
{
    const uint64_t key[3] = {(uintptr_t)kind, identity(party), identity(other)};
    for (size_t i = 0; i < KRM_COUNT(checker->reported); i++)
        if (memcmp(checker->reported[i], key, sizeof key) == 0)
            return false;
    memcpy(checker->reported[checker->report_count++ % KRM_COUNT(checker->reported)], key,
           sizeof key);
    return true;
}

/* The message reads "A reads 0x1000, which B writes, but `problem`." */
static void report(vgpu_checker *checker, const char *kind, const check_party *party,
                   const char *verb, const check_party *other, const char *other_verb, uint64_t va,
                   const char *problem)
{
    if (check.exhausted || (checker && !is_new(checker, kind, party, other)))
        return;
    description first, second;
    describe(party, &first);
    describe(other, &second);
    char message[1024];
    snprintf(message, sizeof message, "%s %s 0x%" PRIx64 ", which %s %s, but %s.", first.who, verb,
             va, second.who, other_verb, problem);
    if (*message >= 'a' && *message <= 'z')
        *message -= 'a' - 'A';
    const vgpu_code_location *code = party ? &first.code : &second.code;
    vgpu_report(&(vgpu_violation){
        .kind = kind,
        .message = message,
        .kernel = code->kernel,
        .instruction = code->instruction,
        .source = code->source,
        .other = party ? second.in_full : first.in_full,
        .address = va,
    });
}

void report_race(vgpu_checker *checker, const check_party *party, const check_party *other,
                 uint64_t va)
{
    const char *kind = "race",
               *problem = "nothing orders the two; make one queue wait for the other";
    bool same_queue = check_slot_of(party->stamp.lane) == check_slot_of(other->stamp.lane);
    if (same_queue && party->use == USE_SCRATCH && other->use == USE_SCRATCH) {
        kind = "scratch-resized";
        problem = "with another size for each wave; wait for it first, or grow into a new buffer";
    } else if (same_queue && other->stamp.lane % VGPU_LANE_COUNT == VGPU_LANE_POSTED) {
        problem = "that write may not have landed; ask for its confirmation";
    } else if (same_queue && other->stamp.lane % VGPU_LANE_COUNT == VGPU_LANE_TRANSFER) {
        problem = "that transfer may still be running; set the sync bit on it or a later DMA_DATA";
    } else if (same_queue) {
        problem = "nothing orders the two; put a barrier between them";
    }
    report(checker, kind, party, verbs[party->use], other,
           other->use == USE_SCRATCH ? "still uses" : verbs[other->use], va, problem);
}

void report_stale(vgpu_checker *checker, vgpu_cache cache, const check_party *reader,
                  const check_party *writer, uint64_t va)
{
#define STALE(kind, name) \
    {kind, name " may hold older bytes; invalidate it after the write has finished"}
    static const struct {
        const char *kind, *problem;
    } caches[] = {
        [VGPU_CACHE_INSTRUCTION] = STALE("stale-instruction", "the instruction cache"),
        [VGPU_CACHE_SCALAR] = STALE("stale-scalar", "the scalar cache"),
        [VGPU_CACHE_VECTOR] = STALE("stale-vector", "the vector cache"),
        [VGPU_CACHE_GL1] = STALE("stale-gl1", "GL1"),
        [VGPU_CACHE_L2] = STALE("stale-l2", "L2"),
    };
    report(checker, caches[cache].kind, reader, verbs[reader->use], writer, "wrote", va,
           caches[cache].problem);
}

void report_dirty(vgpu_checker *checker, const check_party *party, const check_party *writer,
                  uint64_t va)
{
    report(checker, party ? "missing-write-back" : "stale-host", party,
           party ? verbs[party->use] : "is told that it may read", writer, "wrote", va,
           "that write may still be in the writer's L2; write L2 back after it has finished");
}

void report_unmapped(const check_party *user, uint64_t va)
{
    report(NULL, "unmapped-in-use", NULL, "unmaps", user, "uses", va,
           "no signal has told it that the work is over; wait for one first");
}
