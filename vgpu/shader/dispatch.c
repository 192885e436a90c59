/* Starts a dispatch's waves and takes turns among them. Workgroups run one at a time, for the
 * host's caches' sake; more become resident only while those that are seem to wait for them. */
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "vgpu/report.h"
#include "vgpu/shader/observer.h"

enum {
    WAVE_TURN = 1 << 16,  /* instructions */
    GROUP_TURN = 1 << 22, /* for spins that wave_note_poll does not see */
    WAVES_PER_CU = 32,
    LONGEST_NAP_NS = 2000000,
    SPARE_GROUPS = 4,
};

/* What a host thread keeps between dispatches. */
typedef struct core {
    host_level level;
    program_cache programs;
    footprint touched;
    group **groups; /* the resident ones first */
    unsigned group_count;
    run run;
} core;

static void trim_groups(core *c, unsigned count)
{
    while (c->group_count > count) {
        group *g = c->groups[--c->group_count];
        races_destroy(&g->races);
        free(g->writes.entries);
        free(g->late_stores.stores);
        free(g->storage);
        free(g->waves);
        free(g);
    }
}

static void core_destroy(void *pointer)
{
    core *c = pointer;
    trim_groups(c, 0);
    programs_clear(&c->programs);
    footprint_destroy(&c->touched);
    free(c->groups);
    free(c);
}

static pthread_key_t core_key;

static void create_core_key(void)
{
    pthread_key_create(&core_key, core_destroy);
}

static core *this_core(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_core_key);
    core *c = pthread_getspecific(core_key);
    if (!c && (c = calloc(1, sizeof *c))) {
        c->level = host_best_level();
        pthread_setspecific(core_key, c);
    }
    return c;
}

static unsigned waves_for(const run *r, const uint32_t size[3])
{
    return (unsigned)krm_div_up((uint64_t)size[0] * size[1] * size[2], r->lanes);
}

_Noreturn static void refuse(run *r, const char *kind, const char *message)
{
    run_report(r, &(finding){kind, r->dispatch->entry, r->dispatch->entry, 0}, "%s", message);
    run_abandon(r, VGPU_HALTED);
}

/* Source: LLVM AMDGPUUsage, the tables for compute_pgm_rsrc1, 2 and 3. */
static void read_resources(run *r)
{
    const vgpu_dispatch *dispatch = r->dispatch;
    const isa_traits *isa = r->isa;
    r->lanes = dispatch->wave32 ? 32 : 64;
    r->spans_two_caches = !isa->cdna && dispatch->rsrc1 & RSRC1_WGP_MODE;
    unsigned vectors =
        (RSRC1_VGPR_BLOCKS(dispatch->rsrc1) + 1) * (isa->cdna || dispatch->wave32 ? 8 : 4);
    r->vgprs = KRM_MIN(vectors, isa->cdna ? ((dispatch->rsrc3 & 0x3F) + 1) * 4 : FIRST_AGPR);
    r->agprs = isa->cdna ? KRM_MIN(vectors - r->vgprs, VECTOR_SLOTS - FIRST_AGPR) : 0;
    r->sgprs =
        isa->cdna ? KRM_MIN(((dispatch->rsrc1 >> 6 & 0xF) / 2 + 1) * 16, SGPR_COUNT) : SGPR_COUNT;
    r->lds_bytes = ((dispatch->rsrc2 & RSRC2_LDS_MASK) >> RSRC2_LDS_SHIFT) * isa->lds_granule;

    uint64_t threads = (uint64_t)dispatch->block[0] * dispatch->block[1] * dispatch->block[2];
    if (!threads || threads > 1024)
        refuse(r, "bad-dispatch", "A workgroup must have 1 to 1,024 threads.");
    if (dispatch->wave32 && isa->cdna)
        refuse(r, "bad-dispatch", "This chip has no wave32 mode.");
    if (r->lds_bytes > dispatch->chip->lds_bytes)
        refuse(r, "bad-dispatch",
               "COMPUTE_PGM_RSRC2 asks for more LDS than one workgroup can have.");

    if (!(dispatch->rsrc2 & RSRC2_SCRATCH_ENABLE))
        return;
    const vgpu_chip *chip = dispatch->chip;
    uint32_t slots = (dispatch->tmpring_size & TMPRING_WAVES_MASK) *
                     (isa->scratch_waves_per_engine ? chip->shader_engines : 1);
    r->scratch_slots = KRM_MIN(slots, chip->compute_units * chip->scratch_slots_per_cu);
    r->scratch_wave_bytes = (uint32_t)(dispatch->tmpring_size >> TMPRING_WAVE_SIZE_SHIFT &
                                       low_bits(isa->scratch_size_bits)) *
                            isa->scratch_granule;
    if (r->scratch_wave_bytes && r->scratch_slots < waves_for(r, dispatch->block))
        refuse(r, "scratch-overflow",
               "COMPUTE_TMPRING_SIZE gives scratch to fewer waves than one workgroup has. Raise "
               "its WAVES field.");
}

/* A bit for each axis whose workgroup id the waves are given. */
static unsigned group_id_axes(const vgpu_dispatch *dispatch)
{
    return dispatch->rsrc2 >> 7 & 7;
}

/* Source: RDNA4 ISA 3.5.3.4, where TTMP7 holds 16 bits of each. */
static void check_group_ids(run *r)
{
    const vgpu_dispatch *dispatch = r->dispatch;
    for (unsigned axis = 1; axis < 3 && r->isa->group_ids_in_ttmp; axis++)
        if (group_id_axes(dispatch) >> axis & 1 &&
            (uint64_t)dispatch->first_group[axis] + dispatch->groups[axis] > 1 << 16)
            refuse(r, "bad-dispatch",
                   "This chip has 16 bits for each of a workgroup's Y and Z ids, and these would "
                   "wrap. Put more of the grid along X.");
}

static unsigned most_resident(const run *r)
{
    const vgpu_chip *chip = r->dispatch->chip;
    unsigned waves = waves_for(r, r->dispatch->block), per_cu = WAVES_PER_CU / waves;
    if (r->lds_bytes)
        per_cu = KRM_MIN(per_cu, chip->lds_bytes / r->lds_bytes);
    unsigned groups = KRM_MAX(chip->dies * chip->compute_units * per_cu, 1);
    return r->scratch_wave_bytes ? KRM_MIN(groups, r->scratch_slots / waves) : groups;
}

static void set_pair(wave *w, unsigned slot, uint64_t value)
{
    scalar_write(w, (scalar_target){{(uint8_t)slot, (uint8_t)(slot + 1)}}, value);
}

/* Sources: LLVM AMDGPUUsage, "Initial Kernel Execution State"; RDNA3 and RDNA4 ISA 3.5.3.4. */
static void start_scalars(wave *w, const uint32_t id[3])
{
    const run *r = w->run;
    const vgpu_dispatch *dispatch = r->dispatch;
    for (unsigned i = 0; i < SCALAR_SLOTS; i++)
        w->s[i] = GARBAGE;
    w->s[ZERO] = 0;
    w->s[SCC] = 1;
    set_pair(w, SHARED_BASE, dispatch->lds_aperture);
    set_pair(w, SHARED_LIMIT, dispatch->lds_aperture | UINT32_MAX);
    set_pair(w, PRIVATE_BASE, dispatch->private_aperture);
    set_pair(w, PRIVATE_LIMIT, dispatch->private_aperture | UINT32_MAX);

    unsigned next = RSRC2_USER_SGPRS(dispatch->rsrc2);
    uint32_t user = (uint32_t)low_bits(next);
    EACH_BIT (i, user & dispatch->user_data_set & low_bits(COMPUTE_USER_DATA_COUNT))
        w->s[i] = dispatch->user_data[i];

    enum { GROUP_INFO = 1 << 10 };
    unsigned axes = group_id_axes(dispatch);
    if (r->isa->group_ids_in_ttmp) {
        w->s[TTMP + 7] = (axes & 4 ? id[2] << 16 : 0) | (id[1] & 0xFFFF);
        w->s[TTMP + 8] = w->index << 25 | (axes & 6 ? 1u << 30 : 0);
        w->s[TTMP + 9] = id[0];
    } else {
        EACH_BIT (axis, axes)
            w->s[next++] = id[axis];
    }
    if (dispatch->rsrc2 & GROUP_INFO)
        w->s[next++] =
            (w->index ? 0 : SIGN_BIT) | w->index << 20 | w->index << 6 | w->group->wave_count;

    if (w->checked)
        waits_start(&w->waits, user & ~dispatch->user_data_set,
                    r->isa->pads_user_sgprs && dispatch->wave32 && next == 16);

    /* The highest slots come first, to show up a buffer smaller than the registers claim. */
    uint64_t slot =
        r->scratch_slots - 1 - (w->group->slot * waves_for(r, dispatch->block) + w->index);
    uint64_t offset = slot * r->scratch_wave_bytes;
    if (r->isa->architected_scratch)
        set_pair(w, FLAT_SCRATCH, dispatch->scratch_base + offset);
    else if (dispatch->rsrc2 & RSRC2_SCRATCH_ENABLE)
        w->s[next] = (uint32_t)offset;

    uint32_t rsrc1 = dispatch->rsrc1;
    wave_set_mode(w, (rsrc1 >> 12 & 0xFF) | (rsrc1 >> 21 & 1 ? MODE_DX10_CLAMP : 0) |
                         (rsrc1 >> 23 & 1 ? MODE_IEEE : 0) |
                         (rsrc1 >> 26 & 1 ? MODE_FP16_SATURATE : 0));
}

/* `thread` counts through the workgroup, x first. */
static void start_lanes(wave *w, const uint32_t size[3], uint32_t thread[3])
{
    const run *r = w->run;
    unsigned extra_axes = r->dispatch->rsrc2 >> 11 & 3, lane = 0;
    for (; lane < r->lanes && thread[2] < size[2]; lane++) {
        uint32_t y = extra_axes > 0 ? thread[1] : 0, z = extra_axes > 1 ? thread[2] : 0;
        if (r->isa->packed_thread_ids) {
            *wave_lane(w, 0, lane) = thread[0] | y << 10 | z << 20;
        } else {
            for (unsigned axis = 0; axis <= KRM_MIN(extra_axes, 2); axis++)
                *wave_lane(w, axis, lane) = thread[axis];
        }
        for (unsigned axis = 0; ++thread[axis] == size[axis] && axis < 2; axis++)
            thread[axis] = 0;
    }
    set_pair(w, EXEC, low_bits(lane));
}

INLINE void fill_rows(row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        row_fill(rows[i], GARBAGE);
}

VERSIONED(fill_with_garbage, void, (row * rows, size_t count), fill_rows(rows, count));

static void start_group(run *r, group *g, uint64_t number)
{
    const vgpu_dispatch *dispatch = r->dispatch;
    uint32_t id[3], size[3], thread[3] = {0};
    for (unsigned axis = 0; axis < 3; axis++) {
        uint32_t at = (uint32_t)(number % dispatch->groups[axis]),
                 last = dispatch->last_block[axis];
        number /= dispatch->groups[axis];
        id[axis] = dispatch->first_group[axis] + at;
        size[axis] = at + 1 == dispatch->groups[axis] && last ? KRM_MIN(last, dispatch->block[axis])
                                                              : dispatch->block[axis];
    }
    g->wave_count = waves_for(r, size);
    g->barriers_passed = 0;
    g->writes.count = g->late_stores.count = g->late_stores.late = 0;
    if (g->wave_count > g->wave_capacity) {
        g->waves = run_resize(r, g->waves, g->wave_count * sizeof *g->waves);
        g->wave_capacity = g->wave_count;
    }
    unsigned halves = r->lanes / LANES;
    size_t half_rows = r->agprs ? FIRST_AGPR + r->agprs : r->vgprs,
           lds_rows = r->lds_bytes / sizeof(row);
    size_t bytes = (g->wave_count * halves * half_rows + lds_rows + 1) * sizeof(row);
    if (bytes > g->storage_bytes) {
        g->storage = run_resize(r, g->storage, bytes);
        g->storage_bytes = bytes;
    }
    row *rows = (row *)krm_align_up((uintptr_t)g->storage, sizeof(row));
    g->lds = (uint8_t *)rows;
    fill_with_garbage[r->level](rows, lds_rows);
    rows += lds_rows;
    if (dispatch->check)
        races_start(r, g);

    for (unsigned i = 0; i < g->wave_count; i++) {
        wave *w = &g->waves[i];
        memset(w, 0, offsetof(wave, waits));
        w->halves = halves;
        w->checked = dispatch->check;
        w->pc = dispatch->entry;
        w->run = r;
        w->group = g;
        w->index = i;
        for (unsigned half = 0; half < halves; half++, rows += half_rows) {
            w->v[half] = rows;
            fill_with_garbage[r->level](rows, KRM_MIN(r->vgprs + r->agprs, FIRST_AGPR));
            if (r->agprs)
                fill_with_garbage[r->level](rows + FIRST_AGPR, r->agprs);
        }
        start_scalars(w, id);
        start_lanes(w, size, thread);
    }
}

typedef enum turn { TURN_FINISHED, TURN_SPINNING, TURN_SPENT } turn;

/* A wave that has ended counts as having reached every barrier (RDNA3 ISA 5.5). */
static void open_barrier(run *r, group *g)
{
    if (r->dispatch->check) {
        races_end_interval(r, g);
        late_stores_pass_barrier(g);
    }
    g->barriers_passed++;
    for (wave *w = g->waves; w < g->waves + g->wave_count; w++)
        if (w->state == WAVE_AT_BARRIER)
            w->state = WAVE_READY;
}

static turn run_group(run *r, group *g)
{
    for (uint64_t start = r->instructions; r->instructions - start < GROUP_TURN;) {
        if (r->dispatch->stop && *r->dispatch->stop)
            run_abandon(r, VGPU_STOPPED);
        unsigned alive = 0, arrived = 0, spinning = 0;
        for (wave *w = g->waves; w < g->waves + g->wave_count; w++) {
            if (w->state == WAVE_READY) {
                w->budget = WAVE_TURN;
                w->spinning = false;
                wave_run(w);
            }
            alive += w->state != WAVE_ENDED;
            arrived += w->state != WAVE_ENDED && w->barriers_signalled != g->barriers_passed;
            spinning += w->state == WAVE_READY && w->spinning;
        }
        if (arrived == alive)
            open_barrier(r, g);
        if (!alive)
            return TURN_FINISHED;
        if (spinning && spinning + arrived >= alive)
            return TURN_SPINNING;
    }
    return TURN_SPENT;
}

static group *spare_group(core *c, unsigned resident)
{
    if (resident == c->group_count) {
        c->groups = run_resize(&c->run, c->groups, (resident + 1) * sizeof(group *));
        group *g = run_resize(&c->run, NULL, sizeof *g);
        *g = (group){.slot = resident};
        c->groups[c->group_count++] = g;
    }
    return c->groups[resident];
}

static void run_grid(core *c)
{
    run *r = &c->run;
    const uint32_t *groups = r->dispatch->groups;
    vgpu_observer *observer = r->dispatch->observer;
    uint64_t started = 0;
    r->groups_to_run = (uint64_t)groups[0] * groups[1] * groups[2];
    if (!r->groups_to_run)
        return;
    read_resources(r);
    check_group_ids(r);
    unsigned resident = 0, limit = most_resident(r), admit = 1, idle_rounds = 0;
    while (resident || started < r->groups_to_run) {
        for (; admit && resident < limit && started < r->groups_to_run; admit--, started++) {
            group *g = spare_group(c, resident++);
            start_group(r, g, observer ? observer->choose_group(observer, r, g) : started);
        }
        bool progress = false;
        for (unsigned i = 0; i < resident;) {
            group *g = c->groups[i];
            turn outcome = run_group(r, g);
            progress |= outcome != TURN_SPINNING;
            if (outcome != TURN_FINISHED) {
                i++;
                continue;
            }
            write_log_flush(r, &g->writes, VGPU_SCOPE_CU);
            c->groups[i] = c->groups[--resident];
            c->groups[resident] = g;
        }
        admit = progress ? 1 : resident;
        /* With nothing left to start, they wait for the host or for another queue. */
        idle_rounds =
            progress || (resident < limit && started < r->groups_to_run) ? 0 : idle_rounds + 1;
        if (idle_rounds > 256)
            nanosleep(&(struct timespec){.tv_nsec = KRM_MIN(idle_rounds * 100L, LONGEST_NAP_NS)},
                      NULL);
    }
    if (observer)
        observer->finish(observer, r);
}

static void run_to_outcome(core *c)
{
    run *r = &c->run;
    for (unsigned i = 0; i < c->group_count; i++)
        c->groups[i]->slot = i;
    if (!setjmp(r->abandon))
        run_grid(c);
    if (!setjmp(r->abandon))
        footprint_finish(r);
}

void vgpu_shader_run(const vgpu_dispatch *dispatch, vgpu_dispatch_result *out)
{
    *out = (vgpu_dispatch_result){.outcome = VGPU_FINISHED};
    core *c = this_core();
    if (!c) {
        report_out_of_memory();
        out->outcome = VGPU_HALTED;
        return;
    }
    c->run = (run){.dispatch = dispatch,
                   .result = out,
                   .isa = isa_of(dispatch->chip),
                   .level = c->level,
                   .programs = &c->programs,
                   .touched = &c->touched};
    programs_begin_dispatch(&c->programs);

    /* The thread inherited the client's rounding and flushing. */
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    run_to_outcome(c);
    fesetenv(&environment);

    footprint_clear(&c->touched);
    trim_groups(c, SPARE_GROUPS);
    vgpu_count(VGPU_WAVE_INSTRUCTIONS, (int64_t)c->run.instructions);
    vgpu_count(VGPU_MATRIX_INSTRUCTIONS, (int64_t)c->run.matrix_instructions);
}
