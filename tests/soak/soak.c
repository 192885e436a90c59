/* Under `krm sim`: soak lives|pointers LAUNCHES LIVES SEED
 *
 * It opens the device again and again. In each life, rounds of eight threads work while this one
 * forks, and what the process holds is compared between rounds and between lives. */
#include "tests/soak/soak.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/host.h"
#include "base/process.h"
#include "tests/kernel_memory.h"
#include "tests/runtime/system_calls.h"
#include "tests/sim_counts.h"

enum { ROUNDS = 3, PATIENCE_SECONDS = 60 };
/* The virtual GPU shares the process, and its checker keeps some history. */
#define RESIDENT_SLACK KRM_MIB(32)

typedef enum ending { CLOSE, RESET, FAULT } ending;

struct tallies *tallies;
static uint64_t seed;

void give_up(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fprintf(stderr, "soak: after %" PRIu64 " launches, ", tallies->launches);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    abort();
}

/* Growth */

typedef struct holdings {
    long allocations, mapped_bytes, descriptors, threads;
    uint64_t gpu_bytes, resident_bytes;
} holdings;

/* `kept` is from `settle`. */
static holdings measure(long kept)
{
    holdings now = {live_allocations - kept, mapped_bytes, count_entries("/proc/self/fd"),
                    .gpu_bytes = kernel_memory_in_use()};
    malloc_trim(0);
    char text[100] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    if (read(fd, text, sizeof text - 1) <= 0)
        give_up("/proc cannot be read");
    close(fd);
    now.resident_bytes = strtoull(text + strcspn(text, " "), NULL, 10) * (uint64_t)getpagesize();
    now.threads = count_entries("/proc/self/task");
    return now;
}

#define HOLDINGS_FORMAT                                                                          \
    "%ld allocations, %ld bytes mapped, %ld descriptors, %ld threads, %" PRIu64 " bytes of the " \
    "GPU's and %" PRIu64 " resident"
#define HOLDINGS(h)                                                                 \
    (h).allocations, (h).mapped_bytes, (h).descriptors, (h).threads, (h).gpu_bytes, \
        (h).resident_bytes

/* The watcher's thread lingers for a moment, and the kernel takes its time over the others. */
static void expect_no_growth(const holdings *first, long kept)
{
    for (uint64_t end_ns = krm_deadline(KRM_MILLISECONDS(10000));;
         krm_sleep_ns(KRM_MILLISECONDS(20))) {
        holdings now = measure(kept);
        if (now.allocations <= first->allocations && now.mapped_bytes <= first->mapped_bytes &&
            now.descriptors <= first->descriptors && now.threads <= first->threads &&
            now.gpu_bytes <= first->gpu_bytes &&
            now.resident_bytes <= first->resident_bytes + RESIDENT_SLACK)
            return;
        if (krm_now_ns() > end_ns)
            give_up("the process has grown from " HOLDINGS_FORMAT ", to " HOLDINGS_FORMAT,
                    HOLDINGS(*first), HOLDINGS(now));
    }
}

/* A round */

typedef struct thread {
    pthread_t id;
    scene *shared;
    uint64_t seed;
} thread;

static void *run_thread(void *argument)
{
    const thread *self = argument;
    krm_status status = work(self->shared, self->seed);
    bool failed = status == KRM_ERR_FAULT || status == KRM_ERR_LOST;
    if (self->shared->troubled ? !failed : status != KRM_OK)
        give_up("a thread ended with status %d: %s", status, krm_last_error());
    return NULL;
}

static void bring_trouble(scene *shared, ending how)
{
    krm_module *module;
    krm_kernel *put;
    MUST(open_kernels(shared->device, &module) || krm_module_kernel(module, "put", &put));
    shared->troubled = true;
    if (how == RESET) {
        close(open("/sys/kernel/debug/dri/0/amdgpu_gpu_recover", O_RDONLY));
        tallies->resets++;
        return;
    }
    /* Linux tells only of a fault that differs from the last. */
    uint64_t wild = 0x12345000 + tallies->faults++ * 4096;
    const krm_dim3 one = {1, 1, 1};
    MUST(krm_launch(shared->common, put, one, one, 0, (void *[]){&wild, &wild}));
}

static void live(uint64_t launches, ending how, bool forks);

/* The parent's threads are at work meanwhile. KFD serves a process no more after trouble, so only
 * a child can meet that often. */
static pid_t start_child(const scene *parent)
{
    uint64_t number = tallies->forks++;
    pid_t child = fork();
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    seed += 1 << 20;
    if (krm_stream_sync(parent->common) != KRM_ERR_LOST ||
        krm_free(parent->device, parent->baton.memory) != KRM_ERR_LOST)
        give_up("a child could use its parent's device");
    krm_device_close(parent->device);
    live(0, number % 2 ? FAULT : RESET, false);
    unsetenv("KRM_PATH");
    live(1, CLOSE, false);
    _exit(0);
}

static void await_launches(const scene *shared, uint64_t count)
{
    while (shared->launches < count)
        krm_sleep_ns(KRM_MILLISECONDS(2));
}

static void run_round(scene *shared, uint64_t launches, bool forks, ending how)
{
    thread threads[THREADS];
    shared->launches = 0;
    shared->stopping = false;
    for (thread *each = threads; each < threads + THREADS; each++) {
        *each = (thread){.shared = shared, .seed = seed++};
        if (pthread_create(&each->id, NULL, run_thread, each))
            give_up("a thread cannot start");
    }
    await_launches(shared, launches / 2);
    pid_t child = forks ? start_child(shared) : 0;
    await_launches(shared, launches);
    if (how == CLOSE)
        shared->stopping = true;
    else
        bring_trouble(shared, how);
    for (thread *each = threads; each < threads + THREADS; each++)
        pthread_join(each->id, NULL);
    int status = 0;
    if (child && (waitpid(child, &status, 0) != child || status))
        give_up("a child ended with status 0x%x", status);
}

/* A life */

static void open_scene(scene *out)
{
    *out = (scene){.baton_lock = PTHREAD_MUTEX_INITIALIZER};
    const krm_device_options options = {sizeof options, .wait = seed++ % 2 ? KRM_WAIT_SLEEP : 0};
    MUST(krm_device_open(0, &options, &out->device));
    age_counters(out->device);
    MUST(krm_stream_create(out->device, NULL, &out->common));
    MUST(krm_event_create(out->device, NULL, &out->baton_passed));
    MUST(krm_malloc(out->device, sizeof out->baton.expected, (void **)&out->baton.memory));
    MUST(krm_fill(out->common, out->baton.memory, 0, sizeof out->baton.expected));
    MUST(krm_event_record(out->baton_passed, out->common));
}

static void live(uint64_t launches, ending how, bool forks)
{
    scene shared;
    holdings first;
    open_scene(&shared);
    for (int round = 0; launches && round < (forks ? ROUNDS : 1); round++) {
        run_round(&shared, krm_div_up(launches, ROUNDS), forks && round == 1, CLOSE);
        long kept = settle(shared.device);
        if (round)
            expect_no_growth(&first, kept);
        else
            first = measure(kept);
    }
    tally_wraps(shared.device);
    /* A fault is a violation. Closing a failed device also ends its queues' waits for each other,
     * which the checker may take for a race. */
    int64_t violations = sim_violations();
    if (how != CLOSE)
        run_round(&shared, 1, false, how);
    krm_device_close(shared.device);
    if (how != CLOSE)
        tallies->excused_violations += (uint64_t)(sim_violations() - violations);
}

static void wrap_pointers(void)
{
    scene shared;
    open_scene(&shared);
    age_rings(shared.common);
    MUST(work_past_pointer_wraps(&shared));
    krm_device_close(shared.device);
}

static void *watch_for_deadlock(void *unused)
{
    for (uint64_t steps = UINT64_MAX; steps != tallies->steps; sleep(PATIENCE_SECONDS))
        steps = tallies->steps;
    give_up("nothing has moved for %d seconds", PATIENCE_SECONDS);
    return unused;
}

static void live_many_lives(uint64_t launches, uint64_t lives)
{
    const char *path = getenv("KRM_PATH");
    bool survives = path && strcmp(path, "kfd") != 0;
    holdings first;
    for (uint64_t life = 0; life < lives; life++) {
        ending how = !survives ? CLOSE : life % 2 ? FAULT : RESET;
        live(krm_div_up(launches, lives), how, true);
        if (life)
            expect_no_growth(&first, 0);
        else
            first = measure(0);
    }
}

int main(int argc, char **argv)
{
    /* It resets the GPU, which must not be a real one. */
    if (argc != 5 || !getenv(VGPU_RUN_VARIABLE))
        return fputs("run this through soak.py\n", stderr), 2;
    tallies =
        mmap(NULL, sizeof *tallies, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    seed = strtoull(argv[4], NULL, 10) << 32;
    krm_generation = UINT_MAX; /* so that it wraps at the first fork */
    pthread_t watchdog;
    pthread_create(&watchdog, NULL, watch_for_deadlock, NULL);
    if (!strcmp(argv[1], "pointers"))
        wrap_pointers();
    else
        live_many_lives(strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10));
    if ((uint64_t)sim_violations() != tallies->excused_violations)
        give_up("the virtual GPU has found a violation");
#define PRINT(name) printf(#name " %" PRIu64 "\n", tallies->name);
    TALLIES(PRINT)
    return 0;
}
