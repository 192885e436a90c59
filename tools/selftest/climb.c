/* Takes one GPU up the ladder on each path, and finds the workaround for a rung that fails. */
#include <stdlib.h>
#include <string.h>

#include "tools/json_members.h"
#include "tools/selftest/attempt.h"
#include "tools/selftest/selftest.h"
#include "vgpu/run.h"

/* Those that cost only speed, on any chip. */
#define CONSERVATIVE \
    "flush-l2,system-scope,flush-for-cp,no-batches,restate-registers,end-of-pipe,spin"
/* These go against what Mesa or Linux does on some chip. */
#define RISKY_WORKAROUNDS "no-sdma no-priv"

enum {
    CONFIRMATIONS = 3,  /* a race can pass once by luck */
    RISKY_PATIENCE = 5, /* the driver may wait out its job timeout, and then reset the GPU */
};

static const struct route {
    const char *name, *path, *packets;
} routes[] = {{"userq", "userq", ""}, {"kfd", "kfd", ""}, {"aql", "kfd", "aql"}, {"cs", "cs", ""}};

typedef struct ascent {
    selftest *test;
    const json_t *gpu;
    json_t *record, *rungs;
    char index[16], workarounds[1024];
    const char *fell_at; /* the foundation that failed */
    bool has_packets, *measured;
} ascent;

bool is_known_path(const char *name)
{
    for (size_t i = 0; i < KRM_COUNT(routes); i++)
        if (!strcmp(routes[i].name, name))
            return true;
    return false;
}

static bool has_failed(const json_t *outcome)
{
    return !strcmp(text_at(outcome, "result"), "failed");
}

typedef json_t *attempter(const char *const *arguments, double timeout_seconds);

static json_t *try_with(const ascent *up, const rung *which, const char *more, attempter *how)
{
    char workarounds[2 * sizeof up->workarounds];
    snprintf(workarounds, sizeof workarounds, "%s,%s", up->workarounds, more);
    setenv("KRM_WORKAROUNDS", workarounds, 1);
    double patience = which->flags & (RISKY | ONCE) ? RISKY_PATIENCE : 1;
    return how((const char *[]){"selftest", "--here", which->name, "--device", up->index, NULL},
               patience * up->test->timeout_seconds);
}

static void save_progress(selftest *test)
{
    if (test->keeps_file_fresh)
        test->keeps_file_fresh = save_report(test);
}

static bool passes_with(const ascent *up, const rung *which, const char *more, json_t *outcome)
{
    json_t *retries = json_object_get(outcome, "retries");
    const char *key = *more ? more : "unchanged";
    set_text(retries, key, "running");
    save_progress(up->test);
    bool failed = false;
    for (int i = 0; i < CONFIRMATIONS && !failed; i++) {
        json_t *retry = try_with(up, which, more, attempt);
        failed = has_failed(retry);
        set_text(retries, key, failed ? text_at(retry, "detail") : "passed");
        json_decref(retry);
    }
    return !failed;
}

/* A retry that changes nothing could pass by luck, or hang the GPU again for nothing. */
static bool is_worth_trying(const ascent *up, const char *suspect, json_t *outcome)
{
    bool aql = !strcmp(text_at(up->record, "packets"), "aql");
    bool kfd = !strcmp(text_at(up->record, "path"), "kfd");
    if (!*suspect || list_has(up->workarounds, suspect) ||
        list_has(aql ? "flush-l2 restate-registers" : "system-scope", suspect) ||
        ((aql || !kfd) && list_has("priv no-priv trap-present", suspect)))
        return false;
    if (up->test->risky || !list_has(RISKY_WORKAROUNDS, suspect))
        return true;
    set_text(json_object_get(outcome, "retries"), suspect, "it takes --risky");
    return false;
}

static void adopt(ascent *up, json_t *outcome, const char *workaround)
{
    size_t length = strlen(up->workarounds);
    snprintf(up->workarounds + length, sizeof up->workarounds - length, "%s%s", length ? "," : "",
             workaround);
    set_text(outcome, "workaround", workaround);
    set_text(up->record, "workarounds", up->workarounds);
}

static void diagnose(ascent *up, const rung *which, json_t *outcome)
{
    set_text(outcome, "assumption", which->assumption);
    save_progress(up->test);
    /* One listing is enough to see how this path's packets look, and tracing may hang again. */
    if (!up->has_packets)
        json_object_set_new(outcome, "packets", try_with(up, which, "", attempt_for_packets));
    up->has_packets = true;
    if (which->flags & (RISKY | ONCE))
        return;
    json_object_set_new(outcome, "retries", json_object());
    if (passes_with(up, which, "", outcome)) {
        json_object_set_new(outcome, "intermittent", json_true());
        return;
    }
    char suspects[256], *rest = suspects;
    snprintf(suspects, sizeof suspects, "%s", which->suspects);
    for (const char *suspect; (suspect = strsep(&rest, " "));) {
        if (is_worth_trying(up, suspect, outcome) && passes_with(up, which, suspect, outcome)) {
            set_text(outcome, "assumption", assumption_behind(suspect));
            adopt(up, outcome, suspect);
            return;
        }
    }
    if (!strstr(up->workarounds, CONSERVATIVE) && passes_with(up, which, CONSERVATIVE, outcome))
        adopt(up, outcome, CONSERVATIVE);
    else if (which->flags & FOUNDATION)
        up->fell_at = which->name;
}

static json_t *why_not(const ascent *up, const rung *which)
{
    const selftest *test = up->test;
    if (up->fell_at)
        return json_sprintf("%s failed", up->fell_at);
    if (which->flags & RISKY && !test->risky)
        return json_string("it takes --risky");
    if (which->flags & ONCE && *up->measured)
        return json_string("another path has measured them");
    if (which->flags & ONCE && !test->only && getenv(VGPU_RUN_VARIABLE))
        return json_string("the virtual GPU's times are the host's");
    return NULL;
}

static void keep_constants(ascent *up, json_t *outcome)
{
    json_t *constants = json_object_get(outcome, "constants");
    if (!constants || has_failed(outcome))
        return;
    json_object_set(json_object_get(up->test->report, "chips"), text_at(up->gpu, "chip"),
                    constants);
    *up->measured = true;
}

static void climb_rung(ascent *up, const rung *which)
{
    selftest *test = up->test;
    json_t *outcome = json_pack("{ss ss}", "name", which->name, "result", "running");
    json_t *reason = why_not(up, which);
    json_array_append_new(up->rungs, outcome);
    printf("  %-14s", which->name);
    fflush(stdout);
    if (!reason)
        save_progress(test);
    json_object_update_new(outcome,
                           reason ? json_pack("{ss so}", "result", "skipped", "detail", reason)
                                  : try_with(up, which, "", attempt));
    keep_constants(up, outcome);
    if (has_failed(outcome))
        diagnose(up, which, outcome);
    ++*(has_failed(outcome)                             ? &test->failed
        : !strcmp(text_at(outcome, "result"), "passed") ? &test->passed
                                                        : &test->skipped);
    print_result(outcome);
}

void climb_every_path(selftest *test, const json_t *gpu)
{
    bool measured = false;
    int index = (int)number_at(gpu, "index");
    for (const struct route *route = routes; route < routes + KRM_COUNT(routes); route++) {
        const json_t *path = json_object_get(json_object_get(gpu, "paths"), route->path);
        const char *packets = *route->packets ? route->packets : text_at(path, "packets");
        bool repeats = *route->packets && !strcmp(text_at(path, "packets"), packets);
        if (test->path ? strcmp(test->path, route->name) != 0 : repeats)
            continue;
        if (!json_is_true(json_object_get(path, "usable"))) {
            printf("\nGPU %d has no %s: %s\n", index, route->name, text_at(path, "reason"));
            continue;
        }
        printf("\nGPU %d, %s, through %s with %s packets\n", index, text_at(gpu, "chip"),
               route->path, packets);
        ascent up = {test, gpu, .rungs = json_array(), .measured = &measured};
        up.record = json_pack("{si ss ss so}", "gpu", index, "path", route->path, "packets",
                              packets, "rungs", up.rungs);
        json_array_append_new(json_object_get(test->report, "runs"), up.record);
        snprintf(up.index, sizeof up.index, "%d", index);
        snprintf(up.workarounds, sizeof up.workarounds / 2, "%s", test->given_workarounds);
        setenv("KRM_PATH", route->path, 1);
        setenv("KRM_PACKETS", route->packets, 1);
        for (const rung *which = ladder; which < ladder + ladder_height; which++)
            if (!test->only || list_has(test->only, which->name))
                climb_rung(&up, which);
    }
}
