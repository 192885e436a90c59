/* What the timing model found, as text and for the report. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tools/sim/sim.h"

enum { KERNELS_SHOWN = 12, SITES_SHOWN = 6 };
#define LEAST_SHOWN 0.005
#define SATURATED 0.7

static const char *const pipe_names[PIPE_COUNT] = {
    "matrix", "vector", "transcendental", "scalar", "lds",  "l0",
    "l1",     "l2",     "infinity_cache", "dram",   "link", "dispatcher"};
static const char *const stall_names[STALL_COUNT] = {
    "memory_wait",  "lds_wait",  "scalar_wait", "barrier",    "dependency",   "branch",
    "memory_queue", "lds_queue", "issue",       "wave_start", "lds_conflict", "register_conflict"};
static const char *const limit_names[] = {"wave slots", "registers", "lds", "scratch"};

static size_t largest(const double *values, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

/* A pipe that is nearly always busy; or else whatever takes most of the SIMDs' time. */
static const char *bound_of(const timing_estimate *e)
{
    size_t pipe = largest(e->busy, PIPE_COUNT), stall = largest(e->stalls, STALL_IDLE_COUNT);
    /* Where matrix instructions hold the vector pipe too, they count as the matrix pipe's. */
    if (pipe == PIPE_VECTOR && e->busy[PIPE_MATRIX] > e->busy[PIPE_VECTOR] / 2)
        pipe = PIPE_MATRIX;
    double stalled = 0;
    for (size_t i = 0; i < STALL_IDLE_COUNT; i++)
        stalled += e->stalls[i] * e->used;
    double empty = 1 - stalled - KRM_MAX(e->busy[PIPE_MATRIX], e->busy[PIPE_VECTOR]);
    if (e->busy[pipe] >= KRM_MIN(SATURATED, KRM_MAX(stalled, empty)))
        return pipe_names[pipe];
    return empty > stalled ? "too_few_workgroups" : stall_names[stall];
}

static uint64_t modelled_ns(const vgpu_run *run)
{
    uint64_t longest = 0;
    for (uint32_t gpu = 0; gpu < run->machine.gpu_count; gpu++)
        longest = KRM_MAX(longest, run->modelled_ps[gpu]);
    return (longest + 500) / 1000;
}

static size_t kernel_count(const vgpu_run *run)
{
    return KRM_MIN(run->timing.kernel_count, (uint64_t)TIMING_MAX_KERNELS);
}

static json_t *rounded(double value)
{
    return json_real((double)(uint64_t)(value * 1e4 + 0.5) / 1e4);
}

static json_t *describe_shares(const char *const *names, const double *shares, size_t count)
{
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(object, names[i], shares[i] < 0 ? json_null() : rounded(shares[i]));
    return object;
}

static json_t *describe_sites(const timing_kernel *kernel)
{
    json_t *sites = json_array();
    for (size_t i = 0; i < TIMING_SITES && kernel->last.sites[i].share; i++) {
        const timing_site *site = &kernel->last.sites[i];
        json_t *object =
            json_pack("{ss so}", "stall", stall_names[site->stall], "share", rounded(site->share));
        SIM_SET_TEXT(object, &kernel->places[i], instruction);
        SIM_SET_TEXT(object, &kernel->places[i], source);
        json_array_append_new(sites, object);
    }
    return sites;
}

static json_t *describe_kernel(const timing_kernel *kernel)
{
    const timing_estimate *e = &kernel->last;
    const uint32_t *grid = kernel->grid, *size = kernel->block;
    json_t *object = json_object();
    SIM_SET_TEXT(object, kernel, name);
    json_object_update_new(
        object,
        json_pack(
            "{si s[III] s[iii] sI so so so so ss so so so so so so ss si si sI sI sI sb so}", //
            "gpu", kernel->gpu,                                                               //
            "grid", (json_int_t)grid[0], (json_int_t)grid[1], (json_int_t)grid[2],            //
            "block", size[0], size[1], size[2],                                               //
            "launches", (json_int_t)kernel->launches,                                         //
            "total_ns", rounded(kernel->total_ns),                                            //
            "ns", rounded(e->ns),                                                             //
            "cycles", rounded(e->cycles),                                                     //
            "clock_mhz", rounded(e->clock_mhz),                                               //
            "bound", bound_of(e),                                                             //
            "busy", describe_shares(pipe_names, e->busy, PIPE_COUNT),                         //
            "stalls", describe_shares(stall_names, e->stalls, STALL_COUNT),                   //
            "hit_rates", describe_shares(pipe_names + PIPE_L0, e->hit_rate, CACHE_LEVELS),
            "dram_bytes", json_integer((json_int_t)e->dram_bytes), //
            "rounds", rounded(e->rounds),                          //
            "waves_per_simd", rounded(e->waves_per_simd),          //
            "occupancy_limit", limit_names[e->limit],              //
            "vgprs", e->vgprs,                                     //
            "lds_bytes", e->lds_bytes,                             //
            "wave_instructions", (json_int_t)e->instructions,      //
            "workgroups", (json_int_t)e->groups,                   //
            "workgroups_timed", (json_int_t)e->groups_timed,       //
            "skipped_work", e->skipped_work,                       //
            "sites", describe_sites(kernel)));
    return object;
}

void sim_describe_timing(const vgpu_run *run, json_t *report)
{
    const timing_results *results = &run->timing;
    json_t *clocks = json_array(), *kernels = json_array(), *launches = json_array();
    for (uint32_t gpu = 0; gpu < run->machine.gpu_count; gpu++)
        json_array_append_new(clocks, json_real(run->constants[gpu].clock_mhz));
    for (const timing_kernel *each = results->kernels; each < results->kernels + kernel_count(run);
         each++)
        json_array_append_new(kernels, each->complete ? describe_kernel(each) : json_null());
    for (uint64_t i = 0; i < KRM_MIN(results->launch_count, (uint64_t)TIMING_MAX_LAUNCHES); i++) {
        const timing_launch *each = &results->launches[i];
        if (each->kernel)
            json_array_append_new(launches,
                                  json_pack("{si so so}", "kernel", each->kernel - 1, "start_ns",
                                            rounded(each->start_ns), "ns", rounded(each->ns)));
    }
    json_object_update_new(report, json_pack("{sI so sb so so}",                          //
                                             "modelled_ns", (json_int_t)modelled_ns(run), //
                                             "clock_mhz", clocks,                         //
                                             "results_valid", !results->cut_short,        //
                                             "kernels", kernels, "launches", launches));
}

/* A name from a code object must not steer the terminal. */
static void print_text(const char *text, size_t capacity)
{
    for (size_t i = 0; i < capacity && text[i]; i++)
        fputc(iscntrl((unsigned char)text[i]) ? '?' : text[i], stderr);
}

static void print_shares(const char *label, const char *const *names, const double *shares,
                         size_t count, double least)
{
    const char *before = label;
    for (size_t i = 0; i < count; i++) {
        if (shares[i] >= least) {
            fprintf(stderr, "%s%s %.0f%%", before, names[i], 100 * shares[i]);
            before = ", ";
        }
    }
    if (before != label)
        fputc('\n', stderr);
}

static void print_kernel(const timing_kernel *kernel)
{
    const timing_estimate *e = &kernel->last;
    fputc('\n', stderr);
    print_text(*kernel->name ? kernel->name : "(unnamed)", sizeof kernel->name);
    fprintf(
        stderr,
        ": %.2f us, %.0f cycles at %.0f MHz, bound by %s\n"
        "  launches  %" PRIu64 " of %u x %u x %u workgroups, %.2f us in all\n"
        "  resident  %.3g waves a SIMD, limited by %s (%u VGPRs, %u bytes of LDS); %.2f rounds\n",
        e->ns / 1000, e->cycles, e->clock_mhz, bound_of(e), kernel->launches, kernel->grid[0],
        kernel->grid[1], kernel->grid[2], kernel->total_ns / 1000, e->waves_per_simd,
        limit_names[e->limit], e->vgprs, e->lds_bytes, e->rounds);
    print_shares("  busy      ", pipe_names, e->busy, PIPE_COUNT, LEAST_SHOWN);
    print_shares("  hits      ", pipe_names + PIPE_L0, e->hit_rate, CACHE_LEVELS, 0);
    print_shares("  stalls    ", stall_names, e->stalls, STALL_COUNT, LEAST_SHOWN);
    for (size_t i = 0; i < SITES_SHOWN && e->sites[i].share >= LEAST_SHOWN; i++) {
        fprintf(stderr, "  %7.1f%%  %-17s ", 100 * e->sites[i].share,
                stall_names[e->sites[i].stall]);
        print_text(kernel->places[i].instruction, sizeof kernel->places[i].instruction);
        fputs(*kernel->places[i].source ? " at " : "", stderr);
        print_text(kernel->places[i].source, sizeof kernel->places[i].source);
        fputc('\n', stderr);
    }
}

static int by_total_time(const void *a, const void *b)
{
    const timing_kernel *first = *(const timing_kernel *const *)a,
                        *second = *(const timing_kernel *const *)b;
    if (first->total_ns != second->total_ns)
        return first->total_ns < second->total_ns ? 1 : -1;
    return (first > second) - (first < second);
}

void sim_print_timing(const vgpu_run *run)
{
    const timing_kernel *order[TIMING_MAX_KERNELS];
    size_t count = 0;
    for (size_t i = 0; i < kernel_count(run); i++)
        if (run->timing.kernels[i].complete)
            order[count++] = &run->timing.kernels[i];
    qsort((void *)order, count, sizeof(const timing_kernel *), by_total_time);
    fprintf(stderr, "krm sim: modelled GPU time %.2f us, on", (double)modelled_ns(run) / 1000);
    for (uint32_t gpu = 0; gpu < run->machine.gpu_count; gpu++) {
        const timing_constants *k = &run->constants[gpu];
        fprintf(stderr, "%s %s at %g", gpu ? "," : "", machine_chip(&run->machine, gpu)->name,
                k->clock_mhz);
        if (k->peak_mhz > k->clock_mhz)
            fprintf(stderr, " to %g", k->peak_mhz);
        fputs(" MHz", stderr);
    }
    fputc('\n', stderr);
    for (size_t i = 0; i < KRM_MIN(count, KERNELS_SHOWN); i++)
        print_kernel(order[i]);
    if (count > KERNELS_SHOWN)
        fprintf(stderr, "\n%zu shorter kernels are left out; --report has them.\n",
                count - KERNELS_SHOWN);
    if (run->timing.cut_short)
        fprintf(stderr,
                "\nkrm sim: THE PROGRAM'S RESULTS ARE WRONG: only a sample of %" PRIu64
                " large dispatch%s ran. --time=exact runs everything.\n",
                (uint64_t)run->timing.cut_short, run->timing.cut_short == 1 ? "" : "es");
}
