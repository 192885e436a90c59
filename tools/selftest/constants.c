/* Measures the timing model's constants, in the terms of vgpu/timing/constants.def. Most are the
 * difference between a kernel and the same with twice the work, which leaves out the launch. */
#include <math.h>

#include "base/host.h"
#include "tools/selftest/kernels.h"
#include "tools/selftest/rung.h"
#include "vgpu/timing/constants.h"

#define LONG_LAUNCH_NS KRM_MILLISECONDS(1)
#define BRIEFLY_NS KRM_MILLISECONDS(20)
#define TO_WARM_UP_NS KRM_MILLISECONDS(500) /* for power management to settle on a clock */
#define COLD_BYTES KRM_GIB(1)               /* four times the largest cache */

enum { LAUNCHES = 200, FULL_BLOCKS = 4 };

typedef struct trial {
    const char *kernel;
    uint32_t blocks, threads, passes;
    const void *data;
    walk walk;
    uint32_t advance; /* of the walk's start, for each pass of a launch */
    uint64_t least_ns;
} trial;

static uint32_t *out;
static krm_event *marks[2];

static double marked_ns(void)
{
    int64_t ns;
    must(krm_event_record(marks[1], stream));
    must(krm_event_wait(marks[1], KRM_FOREVER));
    must(krm_event_elapsed(marks[0], marks[1], &ns));
    return (double)ns;
}

static void launch(trial *it)
{
    LAUNCH(stream, it->kernel, it->blocks, it->threads, 0, it->data, out, it->passes, it->walk);
    it->walk.start = (it->walk.start + it->passes * it->advance) & it->walk.mask;
}

static double launch_ns(trial *it)
{
    for (uint64_t count = 1;; count *= 2) {
        uint64_t deadline_ns = krm_deadline(KRM_MAX(it->least_ns, BRIEFLY_NS));
        must(krm_event_record(marks[0], stream));
        for (uint64_t i = 0; i < count; i++)
            launch(it);
        double ns = marked_ns();
        if (krm_now_ns() >= deadline_ns)
            return ns / (double)count;
    }
}

/* A launch grows until it far outlasts its submission. A cold walk cannot, or it would come round.
 */
static double pass_ns(trial it)
{
    launch(&it); /* the first also loads the code */
    must(krm_stream_sync(stream));
    for (;; it.passes *= 2) {
        uint64_t start_ns = krm_now_ns();
        launch(&it);
        must(krm_stream_sync(stream));
        if (it.advance || krm_now_ns() - start_ns >= LONG_LAUNCH_NS)
            break;
    }
    uint32_t passes = it.passes;
    double once = launch_ns(&it);
    it.passes *= 2;
    return (launch_ns(&it) - once) / passes;
}

/* One load, on a walk that comes round again after `bytes`. */
static double link_ns(const char *kernel, const void *data, uint64_t bytes)
{
    uint32_t lap = (uint32_t)KRM_MAX(bytes / LINE_BYTES / CHAIN_LINKS, 64);
    walk lines = {0, LINE_BYTES, (uint32_t)bytes - 1, 0};
    return pass_ns((trial){kernel, 1, 1, lap, data, lines, 0, 0}) / CHAIN_LINKS;
}

/* The same, on lines that no cache has had for a long time. */
static double cold_link_ns(const void *data, uint64_t bytes)
{
    walk lines = {0, 33 * LINE_BYTES, (uint32_t)bytes - 1, 0};
    return pass_ns((trial){"walk_vector", 1, 1, 16, data, lines, CHAIN_LINKS * lines.stride, 0}) /
           CHAIN_LINKS;
}

static double read_gbps(const void *data, uint64_t bytes, uint32_t blocks)
{
    uint32_t each_pass = blocks * CHAIN_LINKS * STIR_THREADS * 16;
    walk all = {0, 0, (uint32_t)bytes - 1, 0};
    return each_pass /
           pass_ns((trial){"read_stream", blocks, STIR_THREADS, 1, data, all, each_pass, 0});
}

/* Returns the clock under a light load, in GHz. */
static double measure_clocks(const vgpu_chip *chip, const timing_constants *model)
{
    uint32_t blocks = FULL_BLOCKS * krm_device_get_info(device)->compute_units;
    trial load = {"vector_load", blocks, STIR_THREADS, 2, .least_ns = TO_WARM_UP_NS};
    double light = FULL_BLOCKS * STIR_THREADS / 64.0 * VECTOR_BURST / pass_ns(load), heavy = light;
    if (model->matrix_rate_16 > 1) {
        uint32_t depth;
        load.kernel = "matrix_load";
        load.passes = 8;
        double ns = pass_ns(load), waves = (double)FULL_BLOCKS * STIR_THREADS / chip->wave_size;
        must(krm_copy(stream, &depth, out, sizeof depth));
        heavy = waves / chip->simds_per_cu * MATRIX_BURST * 16 * 16 * depth /
                model->matrix_rate_16 / ns;
    }
    rung_constant("clock_mhz", 1000 * heavy);
    rung_constant("peak_mhz", light > 1.05 * heavy ? 1000 * light : 0);
    return light;
}

static void measure_memory(const vgpu_chip *chip, const timing_constants *model, double ghz)
{
    const void *data = on_device(COLD_BYTES), *host = pinned(KRM_MIB(64));
    double idle = link_ns("walk_vector_idle", data, KRM_KIB(4));
    double l2 = link_ns("walk_vector", data, KRM_MIB(1));
    rung_constant("lds_latency", (link_ns("walk_shared", data, KRM_KIB(4)) - idle) * ghz);
    rung_constant("scalar_cache_latency", (link_ns("walk_scalar", data, KRM_KIB(4)) -
                                           link_ns("walk_scalar_idle", data, KRM_KIB(4))) *
                                              ghz);
    rung_constant("l0_latency", (link_ns("walk_vector", data, KRM_KIB(4)) - idle) * ghz);
    if (model->l1_kib)
        rung_constant("l1_latency", (link_ns("walk_vector", data, KRM_KIB(64)) - idle) * ghz);
    rung_constant("l2_latency", (l2 - idle) * ghz);
    if (chip->mall_mib)
        rung_constant("mall_ns", link_ns("walk_vector", data, KRM_MIB(16)) - l2);
    rung_constant("dram_ns", cold_link_ns(data, COLD_BYTES) - l2);
    uint32_t blocks = 2 * FULL_BLOCKS * krm_device_get_info(device)->compute_units;
    rung_constant("dram_gbps", read_gbps(data, COLD_BYTES, blocks));
    if (!chip->integrated) {
        rung_constant("link_ns", cold_link_ns(host, KRM_MIB(64)) - l2);
        rung_constant("link_gbps", read_gbps(host, KRM_MIB(64), 128));
    }
}

/* Of an empty kernel, or of one that reads its arguments and a word. */
static double chain_ns(const char *kernel, uint32_t access, bool as_graph)
{
    krm_span span = {out, sizeof *out, access};
    krm_launch_desc desc = {sizeof desc,    kernel_named(kernel),     {1, 1, 1},
                            {1, 1, 1},      .args = (void *[]){&out}, .spans = &span,
                            .span_count = 1};
    double least = INFINITY;
    for (int round = 0; round < 5; round++) {
        krm_graph *graph = NULL;
        must(as_graph ? krm_graph_begin(stream) : krm_event_record(marks[0], stream));
        for (int i = 0; i < LAUNCHES; i++)
            must(krm_launch_ex(stream, &desc, NULL));
        if (as_graph) {
            must(krm_graph_end(stream, &graph));
            must(krm_graph_launch(stream, graph));
            must(krm_event_record(marks[0], stream));
            must(krm_graph_launch(stream, graph));
        }
        least = fmin(least, marked_ns() / LAUNCHES);
        krm_graph_destroy(graph);
    }
    return least;
}

void climb_constants(void)
{
    const krm_device_info *info = krm_device_get_info(device);
    const vgpu_chip *chip = vgpu_chip_find(info->chip);
    if (!chip)
        rung_skip("the timing model has no %s", info->chip);
    if (info->memory_bytes < 2 * COLD_BYTES)
        rung_skip("it takes 2 GiB of device memory");
    timing_constants model = timing_defaults(chip);
    out = on_device(sizeof *out);
    for (size_t i = 0; i < KRM_COUNT(marks); i++)
        must(krm_event_create(device, &(krm_event_options){sizeof(krm_event_options), 1},
                              &marks[i]));
    double ghz = measure_clocks(chip, &model);
    measure_memory(chip, &model, ghz);
    rung_constant("dispatch_ns", chain_ns("empty", KRM_READ, false));
    rung_constant("barrier_ns",
                  chain_ns("empty", KRM_WRITE, false) - model.wave_start_cycles / ghz);
    rung_figure("arguments_in_host_memory_ns", chain_ns("count_down", KRM_WRITE, false));
    rung_figure("arguments_in_vram_ns", chain_ns("count_down", KRM_WRITE, true));
}
