/* Finds the calls that made the host wait or left the GPU idle, and adds them up by call site. */
#include <string.h>

#include "base/host.h"
#include "trace/writer/model.h"

#define CLOCK_ERROR_NS KRM_MICROSECONDS(10) /* between the GPU's clock and the host's */
#define LONG_PAUSE_NS KRM_MICROSECONDS(200) /* worth a name of its own within a gap */
#define LEAST_SHARE 50                      /* a listed stall costs a fiftieth of the run */

typedef enum stall_kind {
    NO_STALL,
    WAIT,
    BLOCKING_COPY,
    PAGEABLE_COPY,
    FREE,
    HIDDEN_WAIT,
    HOST_WORK,
    SLOW_CALL,
    SLOW_SUBMISSION,
} stall_kind;

static const struct {
    const char *slug, *text, *remedy;
} kinds[] = {
    [WAIT] = {"wait", "%s let the GPU run dry",
              "Queue the next work before waiting, or wait for an earlier event."},
    [BLOCKING_COPY] = {"blocking-copy", "%s blocked until the GPU had caught up",
                       "Copy with hipMemcpyAsync and pinned memory, and read the result later."},
    [PAGEABLE_COPY] = {"pageable-copy", "%s blocked, because its host memory is pageable",
                       "Use memory from krm_malloc_host, and read results later."},
    [FREE] = {"free", "%s waited for all work on the device",
              "Keep the buffer, or use hipMallocAsync and hipFreeAsync."},
    [HIDDEN_WAIT] = {"hidden-wait", "%s waited for the GPU", "Move it out of the busy part."},
    [HOST_WORK] = {"host-work", "the GPU was idle while the program ran its own code before %s",
                   "Queue more work first, or move that code to another thread."},
    [SLOW_CALL] = {"slow-call", "the GPU was idle during %s",
                   "Do it once before the busy part, or queue more work first."},
    [SLOW_SUBMISSION] = {"slow-submission", "the GPU finished each command before %s gave it more",
                         "Replay a graph, or make the kernels larger."},
};

typedef struct search {
    recording *trace;
    GPtrArray *work, *found;
    /* Setting up and fetching the results are not judged: only what lies between kernels. */
    const command *first_kernel, *last_kernel;
} search;

static bool is_hip(const call *item)
{
    return g_str_has_prefix(item->name, "hip");
}

static stall_kind kermes_wait_kind(const call *item)
{
    if (!item->record->blocked_ns)
        return NO_STALL;
    if (g_str_has_prefix(item->name, "krm_copy"))
        return PAGEABLE_COPY;
    if (strstr(item->name, "_sync") || strstr(item->name, "_wait"))
        return WAIT;
    return item->last_work ? NO_STALL : HIDDEN_WAIT; /* a full ring keeps the GPU busy */
}

/* Source: ROCm clr, the callers of SyncAllStreams, and hipStreamDestroy. */
static stall_kind hip_wait_kind(const call *item)
{
    static const char *const frees[] = {"hipFree",
                                        "hipHostFree",
                                        "hipFreeHost",
                                        "hipFreeArray",
                                        "hipArrayDestroy",
                                        "hipFreeMipmappedArray",
                                        "hipMipmappedArrayDestroy",
                                        NULL};
    static const char *const others[] = {"hipHostUnregister", "hipIpcCloseMemHandle",
                                         "hipStreamDestroy", NULL};
    if (g_str_has_prefix(item->name, "hipMemcpy")) {
        bool pageable = item->record->flags & KRM_LOG_PAGEABLE;
        if (strstr(item->name, "Async"))
            return pageable ? PAGEABLE_COPY : NO_STALL;
        bool finished = item->last_work && item->last_work->end <= item->end + CLOCK_ERROR_NS;
        return pageable || finished ? BLOCKING_COPY : NO_STALL;
    }
    if (g_str_has_suffix(item->name, "Synchronize"))
        return WAIT;
    if (g_strv_contains(frees, item->name))
        return FREE;
    return g_strv_contains(others, item->name) ? HIDDEN_WAIT : NO_STALL;
}

static stall_kind wait_kind(const call *item)
{
    return is_hip(item) ? hip_wait_kind(item) : kermes_wait_kind(item);
}

static finding *accuse(search *job, stall_kind kind, call *item, uint64_t idle_ns)
{
    const char *remedy = kind == PAGEABLE_COPY && is_hip(item)
                             ? "Use memory from hipHostMalloc, or hipHostRegister it."
                             : kinds[kind].remedy;
    finding *stall =
        finding_get(job->trace, kinds[kind].slug,
                    text_format(job->trace, kinds[kind].text, item->name), item->site, remedy);
    stall->idle_ns += idle_ns;
    if (kind >= HOST_WORK) {
        stall->count++;
    } else if (item->stall != stall) {
        item->stall = stall;
        stall->count++;
        stall->waited_ns += is_hip(item) ? item->end - item->begin : item->record->blocked_ns;
    }
    g_ptr_array_add(job->found, stall);
    return stall;
}

static int by_begin(gconstpointer a, gconstpointer b)
{
    return compare_u64((*(command *const *)a)->begin, (*(command *const *)b)->begin);
}

static int by_end(gconstpointer a, gconstpointer b)
{
    return compare_u64((*(command *const *)a)->end, (*(command *const *)b)->end);
}

/* The last of the earlier work to end during a call. `work` is in order of ending. */
static const command *ended_during(const GPtrArray *work, const call *item)
{
    const command *const *all = (const command *const *)work->pdata;
    uint64_t limit = item->end + KRM_MIN(CLOCK_ERROR_NS, (item->end - item->begin) / 4);
    guint low = 0;
    for (guint high = work->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (all[middle]->end <= limit)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low && all[low - 1]->end > item->begin; low--)
        if (all[low - 1]->submitted < item->begin)
            return all[low - 1];
    return NULL;
}

static void judge_waits(search *job, const process *owner)
{
    g_ptr_array_sort(job->work, by_end);
    FOR_EACH (call, item, owner->calls) {
        stall_kind kind = wait_kind(item);
        if (kind)
            item->waited_for = ended_during(job->work, item);
        /* A wait that was asked for is a stall only if it leaves a gap. */
        if (kind > WAIT && (item->waited_for || kind == PAGEABLE_COPY) &&
            item->begin > job->first_kernel->submitted && item->begin < job->last_kernel->submitted)
            accuse(job, kind, item, 0);
    }
}

/* What the thread that ended a gap did during it. */
typedef struct gap_story {
    call *drained_by, *longest;
    stall_kind longest_kind;
    uint64_t longest_ns;
} gap_story;

static void note_piece(gap_story *story, const idle_gap *gap, stall_kind kind, call *item,
                       uint64_t begin, uint64_t end)
{
    begin = KRM_MAX(begin, gap->begin);
    end = KRM_MIN(end, gap->end);
    if (end > begin + KRM_MAX(story->longest_ns, LONG_PAUSE_NS)) {
        story->longest = item;
        story->longest_kind = kind;
        story->longest_ns = end - begin;
    }
}

static void judge_gap(search *job, idle_gap *gap, call *submitter)
{
    gap_story story = {0};
    for (call *item = submitter; item && item->end + CLOCK_ERROR_NS > gap->begin;
         item = item->previous) {
        stall_kind kind = wait_kind(item);
        if (kind && (item->waited_for || kind == BLOCKING_COPY || kind == PAGEABLE_COPY))
            story.drained_by = item;
        else
            note_piece(&story, gap, SLOW_CALL, item, item->begin, item->end);
        note_piece(&story, gap, HOST_WORK, item, item->previous ? item->previous->end : 0,
                   item->begin);
    }
    uint64_t rest = gap->end - gap->begin - story.longest_ns;
    if (story.drained_by)
        gap->cause = accuse(job, wait_kind(story.drained_by), story.drained_by, rest);
    else if (!story.longest)
        gap->cause = accuse(job, SLOW_SUBMISSION, submitter, rest);
    if (!story.longest)
        return;
    finding *pause = accuse(job, story.longest_kind, story.longest, story.longest_ns);
    if (!gap->cause || story.longest_ns > rest)
        gap->cause = pause;
}

static void judge_gaps(search *job, process *owner)
{
    g_ptr_array_sort(job->work, by_begin);
    const command *const *work = (const command *const *)job->work->pdata;
    /* For each command, the first to be submitted of those that had yet to start. */
    const command **oldest = g_new(const command *, job->work->len);
    for (guint i = job->work->len, last = i - 1; i-- > 0;)
        oldest[i] =
            i < last && oldest[i + 1]->submitted < work[i]->submitted ? oldest[i + 1] : work[i];
    uint64_t busy_until = work[0]->begin;
    for (guint i = 0; i < job->work->len; i++) {
        idle_gap gap = {.begin = busy_until, .end = work[i]->begin};
        call *submitter = oldest[i]->call;
        bool is_gap = gap.end > gap.begin && submitter;
        /* If work was queued already, the delay is the GPU's own and not the program's. */
        if (is_gap && submitter->end <= gap.begin) {
            job->trace->queued_idle_ns += gap.end - gap.begin;
        } else if (is_gap && gap.begin >= job->first_kernel->begin &&
                   oldest[i]->submitted <= job->last_kernel->submitted) {
            judge_gap(job, &gap, submitter);
            g_array_append_val(owner->gaps, gap);
        }
        if (work[i]->end > busy_until)
            owner->busy_ns += work[i]->end - KRM_MAX(work[i]->begin, busy_until);
        busy_until = KRM_MAX(busy_until, work[i]->end);
    }
    owner->span_ns = busy_until - work[0]->begin;
    g_free(oldest);
}

static void collect_work(search *job, const process *owner)
{
    FOR_EACH (command, item, owner->commands) {
        if (!item->timed || !is_work(item))
            continue;
        g_ptr_array_add(job->work, item);
        if (item->record->what.kind != KRM_TRACE_LAUNCH &&
            item->record->what.kind != KRM_TRACE_REPLAY)
            continue;
        if (!job->first_kernel || item->submitted < job->first_kernel->submitted)
            job->first_kernel = item;
        if (!job->last_kernel || item->submitted > job->last_kernel->submitted)
            job->last_kernel = item;
    }
    if (job->work->len && !job->first_kernel) {
        job->first_kernel = job->work->pdata[0];
        job->last_kernel = job->work->pdata[job->work->len - 1];
    }
}

void find_stalls(recording *trace, process *owner)
{
    g_autoptr(GPtrArray) work = g_ptr_array_new(), found = g_ptr_array_new();
    search job = {.trace = trace, .work = work, .found = found};
    collect_work(&job, owner);
    if (!job.first_kernel)
        return;
    judge_waits(&job, owner);
    judge_gaps(&job, owner);
    find_null_stream_stalls(trace, owner, found);
    uint64_t least = KRM_MAX(owner->span_ns / LEAST_SHARE, LONG_PAUSE_NS);
    FOR_EACH (finding, stall, found)
        if (stall->waited_ns + stall->idle_ns >= least)
            finding_list(trace->stalls, stall);
    FOR_EACH (call, item, owner->calls)
        if (item->waited_for && !item->stall)
            trace->harmless_wait_ns += item->end - item->begin;
}
