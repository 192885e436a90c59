/* One thread of the soak. Each launch folds one buffer into another, in a way that neither commutes
 * nor forgets, so one that is lost, repeated or out of order shows at the next check. */
#include <libdrm/amdgpu_drm.h>
#include <linux/kfd_ioctl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"
#include "tests/runtime/ordering.h"
#include "tests/runtime/system_calls.h"
#include "tests/soak/soak.h"

enum { BUFFERS = 4, MOST_NODES = 64 };
enum { MIX, MIX_UNKNOWN, MIX_FIRST, KERNELS };

typedef struct worker {
    scene *shared;
    unsigned short random[3];
    krm_stream *stream;
    krm_event *event;
    krm_module *module;
    krm_kernel *kernels[KERNELS];
    buffer buffers[BUFFERS];
    uint64_t unchecked; /* launches */
} worker;

typedef struct fold {
    buffer *to;
    const buffer *from;
    uint32_t kernel, salt;
} fold;

static uint32_t below(worker *w, uint32_t limit)
{
    return (uint32_t)((uint64_t)nrand48(w->random) * limit >> 31);
}

/* Injected faults */

static _Thread_local uint32_t countdown;

/* Of the ioctls, those that make something. Failing the others loses the device, or leaks. */
bool should_fail(const char *call, unsigned long request)
{
    (void)call;
    bool makes = !request || request == DRM_IOCTL_AMDGPU_GEM_CREATE ||
                 request == DRM_IOCTL_SYNCOBJ_CREATE || request == AMDKFD_IOC_CREATE_QUEUE ||
                 request == AMDKFD_IOC_CREATE_EVENT || request == AMDKFD_IOC_ALLOC_MEMORY_OF_GPU ||
                 request == AMDKFD_IOC_MAP_MEMORY_TO_GPU;
    if (!makes || !countdown)
        return false;
    return !--countdown;
}

static bool was_refused(krm_status status, bool injected)
{
    bool refused =
        injected && !countdown && status && status != KRM_ERR_FAULT && status != KRM_ERR_LOST;
    countdown = 0;
    tallies->refusals += refused;
    return refused;
}

/* Now and then fails one of its calls to the system. That must change nothing, so it is repeated.
 */
#define DESPITE_FAULTS(w, call)                                                          \
    do {                                                                                 \
        bool injected = (countdown = below(w, 4) ? 0 : 1 + below(w, 1u << below(w, 6))); \
        krm_status first = (call);                                                       \
        KRM_TRY(was_refused(first, injected) ? (call) : first);                          \
    } while (0)

/* Launches */

static fold random_fold(worker *w, uint32_t kernel)
{
    uint32_t bits = below(w, INT32_MAX);
    return (fold){&w->buffers[bits % BUFFERS], &w->buffers[bits / BUFFERS % BUFFERS], kernel, bits};
}

static uint32_t words_of(const fold *f)
{
    return f->kernel == MIX_FIRST ? 1 : 1 + f->salt % WORDS;
}

static void expect(worker *w, const fold *f)
{
    for (uint32_t i = 0; i < words_of(f); i++)
        f->to->expected[i] = mixed(f->to->expected[i], f->from->expected[i], f->salt);
    w->unchecked++;
}

/* With a graph, it replaces that node. */
static krm_status submit(worker *w, krm_stream *stream, const fold *f, krm_graph *graph,
                         krm_node *node)
{
    mix_operands all = {f->to->memory, f->to->memory, f->from->memory, words_of(f), f->salt};
    const krm_span spans[] = {{all.out, sizeof f->to->expected, KRM_READ | KRM_WRITE},
                              {all.b, sizeof f->to->expected, KRM_READ}};
    krm_launch_desc launch = {sizeof launch,
                              w->kernels[f->kernel],
                              {1, 1, 1},
                              {WORDS, 1, 1},
                              .args = (void *[]){&all.out, &all.a, &all.b, &all.count, &all.salt}};
    if (f->kernel == MIX && !node)
        return krm_launch(stream, launch.kernel, launch.grid, launch.block, 0, launch.args);
    if (f->kernel == MIX_UNKNOWN && f->salt & 1 << 20) {
        launch.spans = spans;
        launch.span_count = KRM_COUNT(spans);
    }
    return graph ? krm_graph_set_launch(graph, *node, &launch)
                 : krm_launch_ex(stream, &launch, node);
}

static krm_status run_fold(worker *w, krm_stream *stream, fold f)
{
    expect(w, &f);
    return submit(w, stream, &f, NULL, NULL);
}

static krm_status launch_burst(worker *w)
{
    bool varied = !below(w, 4);
    uint32_t count = 1 + below(w, 1u << below(w, 13));
    for (uint32_t i = 0; i < count; i++)
        KRM_TRY(run_fold(w, w->stream, random_fold(w, varied ? below(w, KERNELS) : MIX)));
    return KRM_OK;
}

static krm_status replay_graph(worker *w)
{
    fold folds[MOST_NODES];
    krm_node nodes[MOST_NODES];
    uint32_t count = 1 + below(w, MOST_NODES);
    krm_graph *graph;
    DESPITE_FAULTS(w, krm_graph_begin(w->stream));
    for (uint32_t i = 0; i < count; i++) {
        folds[i] = random_fold(w, below(w, KERNELS));
        DESPITE_FAULTS(w, submit(w, w->stream, &folds[i], NULL, &nodes[i]));
    }
    KRM_TRY(krm_graph_end(w->stream, &graph));
    for (uint32_t replays = 1 + below(w, 32); replays; replays--) {
        uint32_t changed = below(w, 4 * count);
        if (changed < count) {
            folds[changed] = random_fold(w, folds[changed].kernel);
            DESPITE_FAULTS(w, submit(w, NULL, &folds[changed], graph, &nodes[changed]));
        }
        KRM_TRY(krm_graph_launch(w->stream, graph));
        for (uint32_t i = 0; i < count; i++)
            expect(w, &folds[i]);
        tallies->replays++;
    }
    krm_graph_destroy(graph);
    return KRM_OK;
}

/* Memory */

static krm_status allocate(worker *w, size_t size, uint32_t **out)
{
    krm_device *device = w->shared->device;
    uint32_t kind = below(w, 16);
    DESPITE_FAULTS(w, !kind      ? krm_malloc_host(device, size, (void **)out)
                      : kind < 8 ? krm_malloc(device, size, (void **)out)
                                 : krm_malloc_async(w->stream, size, (void **)out));
    tallies->allocations++;
    return KRM_OK;
}

/* The work that uses it is still queued. */
static krm_status release(worker *w, uint32_t *memory)
{
    return below(w, 2) ? krm_free(w->shared->device, memory) : krm_free_async(w->stream, memory);
}

static krm_status move_buffer(worker *w)
{
    buffer *moved = &w->buffers[below(w, BUFFERS)];
    uint32_t *old = moved->memory;
    KRM_TRY(allocate(w, sizeof moved->expected + below(w, 1u << below(w, 22)), &moved->memory));
    KRM_TRY(krm_copy(w->stream, moved->memory, old, sizeof moved->expected));
    return release(w, old);
}

static krm_status fold_in(worker *w, size_t size)
{
    buffer fresh;
    uint32_t pattern = below(w, INT32_MAX);
    for (uint32_t i = 0; i < WORDS; i++)
        fresh.expected[i] = pattern;
    KRM_TRY(allocate(w, size, &fresh.memory));
    KRM_TRY(size < SDMA_BYTES && pattern % 2
                ? krm_copy(w->stream, fresh.memory, fresh.expected, size)
                : krm_fill(w->stream, fresh.memory, pattern, size));
    KRM_TRY(run_fold(w, w->stream, (fold){w->buffers, &fresh, MIX, pattern}));
    return release(w, fresh.memory);
}

static krm_status fold_in_new_words(worker *w)
{
    return fold_in(w, below(w, 32) ? sizeof w->buffers->expected : SDMA_BYTES);
}

static krm_status trim(worker *w)
{
    return krm_device_trim(w->shared->device);
}

/* Streams, events and modules */

static krm_status hand_over(worker *w, krm_stream *from, krm_stream *to)
{
    KRM_TRY(krm_event_record(w->event, from));
    tallies->events++;
    return krm_stream_wait_event(to, w->event);
}

static krm_status change_stream(worker *w)
{
    krm_device *device = w->shared->device;
    krm_stream *old = w->stream;
    const krm_stream_options stream = {sizeof stream, below(w, 4) ? 0 : (int)below(w, 3) - 1};
    const krm_event_options event = {sizeof event, .timed = (int)below(w, 2)};
    krm_event_destroy(w->event);
    DESPITE_FAULTS(w, krm_event_create(device, &event, &w->event));
    DESPITE_FAULTS(w, krm_stream_create(device, &stream, &w->stream));
    DESPITE_FAULTS(w, krm_event_record(w->event, w->stream));
    if (old)
        KRM_TRY(hand_over(w, old, w->stream));
    krm_stream_destroy(old);
    return KRM_OK;
}

static krm_status use_common_stream(worker *w)
{
    krm_stream *common = w->shared->common;
    KRM_TRY(hand_over(w, w->stream, common));
    for (uint32_t left = below(w, 500); left; left--)
        KRM_TRY(run_fold(w, common, random_fold(w, MIX)));
    return hand_over(w, common, w->stream);
}

static krm_status fold_baton(worker *w, scene *shared)
{
    KRM_TRY(krm_stream_wait_event(w->stream, shared->baton_passed));
    KRM_TRY(run_fold(w, w->stream, (fold){&shared->baton, w->buffers, MIX, WORDS - 1}));
    KRM_TRY(run_fold(w, w->stream, (fold){w->buffers, &shared->baton, MIX, WORDS - 1}));
    tallies->events++;
    return krm_event_record(shared->baton_passed, w->stream);
}

/* One buffer goes from thread to thread, ordered on the GPU by an event alone. */
static krm_status take_baton(worker *w)
{
    pthread_mutex_lock(&w->shared->baton_lock);
    krm_status status = fold_baton(w, w->shared);
    pthread_mutex_unlock(&w->shared->baton_lock);
    return status;
}

krm_status open_kernels(krm_device *device, krm_module **out)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/ordering.%s.co", TEST_CODE_DIRECTORY,
             krm_device_get_info(device)->chip);
    return krm_module_open(device, path, out);
}

static krm_status reload_module(worker *w)
{
    static const char *const names[KERNELS] = {"mix", "mix_unknown", "mix_first"};
    krm_module_close(w->module);
    DESPITE_FAULTS(w, open_kernels(w->shared->device, &w->module));
    for (size_t i = 0; i < KERNELS; i++)
        KRM_TRY(krm_module_kernel(w->module, names[i], &w->kernels[i]));
    return KRM_OK;
}

/* Checks */

static krm_status wait_somehow(worker *w)
{
    uint32_t how = below(w, 4);
    if (how < 2)
        return krm_stream_sync(w->stream);
    KRM_TRY(krm_event_record(w->event, w->stream));
    if (how == 2) {
        struct pollfd ready = {.events = POLLIN};
        DESPITE_FAULTS(w, krm_event_fd(w->event, &ready.fd));
        poll(&ready, 1, -1);
        close(ready.fd);
    }
    return krm_event_wait(w->event, how == 2 ? 0 : KRM_FOREVER);
}

static krm_status check(worker *w)
{
    uint32_t (*found)[WORDS];
    KRM_TRY(krm_malloc_host(w->shared->device, BUFFERS * sizeof *found, (void **)&found));
    for (size_t i = 0; i < BUFFERS; i++)
        KRM_TRY(krm_copy(w->stream, found[i], w->buffers[i].memory, sizeof *found));
    KRM_TRY(wait_somehow(w));
    for (size_t i = 0; i < BUFFERS; i++)
        if (memcmp(found[i], w->buffers[i].expected, sizeof *found) != 0)
            give_up("a buffer starts with %08x, and should with %08x", *found[i],
                    *w->buffers[i].expected);
    tallies->checks++;
    tallies->launches += w->unchecked;
    w->shared->launches += w->unchecked;
    w->unchecked = 0;
    return krm_free(w->shared->device, found);
}

static krm_status act(worker *w)
{
    static const struct {
        uint32_t weight;
        krm_status (*run)(worker *w);
    } actions[] = {
        {100, launch_burst},     {40, move_buffer}, {40, fold_in_new_words}, {20, replay_graph},
        {10, use_common_stream}, {20, take_baton},  {10, change_stream},     {12, check},
        {3, reload_module},      {1, trim},
    };
    uint32_t choice = below(w, 256);
    size_t i = 0;
    for (; choice >= actions[i].weight; i++)
        choice -= actions[i].weight;
    return actions[i].run(w);
}

static krm_status start(worker *w)
{
    KRM_TRY(reload_module(w));
    for (buffer *each = w->buffers; each < w->buffers + BUFFERS; each++) {
        for (size_t i = 0; i < WORDS; i++)
            each->expected[i] = below(w, INT32_MAX);
        KRM_TRY(allocate(w, sizeof each->expected, &each->memory));
        KRM_TRY(krm_copy(w->stream, each->memory, each->expected, sizeof each->expected));
    }
    return KRM_OK;
}

static krm_status finish(worker *w)
{
    KRM_TRY(check(w));
    for (size_t i = 0; i < BUFFERS; i++)
        KRM_TRY(release(w, w->buffers[i].memory));
    krm_module_close(w->module);
    krm_event_destroy(w->event);
    return KRM_OK;
}

krm_status work(scene *shared, uint64_t seed)
{
    worker w = {.shared = shared};
    memcpy(w.random, &(uint64_t){seed * 0x9E3779B97F4A7C15u >> 16}, sizeof w.random);
    KRM_TRY(change_stream(&w));
    KRM_TRY(start(&w));
    for (; !shared->stopping; tallies->steps++)
        KRM_TRY(act(&w));
    KRM_TRY(finish(&w));
    krm_stream_destroy(w.stream);
    return KRM_OK;
}

krm_status work_past_pointer_wraps(scene *shared)
{
    worker w = {.shared = shared, .stream = shared->common};
    KRM_TRY(krm_event_create(shared->device, NULL, &w.event));
    KRM_TRY(start(&w));
    for (; !rings_have_wrapped(w.stream); tallies->steps++)
        KRM_TRY(fold_in(&w, SDMA_BYTES));
    tallies->pointer_wraps += 2;
    return finish(&w);
}
