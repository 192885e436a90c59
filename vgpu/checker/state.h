/* What the checker's files share. One lock guards all of it, for every GPU of the process. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "base/util.h"
#include "vgpu/checker/checker.h"
#include "vgpu/checker/pages.h"
#include "vgpu/checker/view.h"

#define CHECK_RECENT_PAGES 256

/* The caches that a group of queues reads through. */
typedef struct check_domain {
    const vgpu_chip *chip;
    vgpu_memory *memory;
    uint32_t gpu, dies;
    uint32_t index, open_queues;
    page_table lines[VGPU_CACHE_COUNT];
    page_table mappings; /* the host address of each page that its queues have touched */
} check_domain;

/* VGPU_LANE_COUNT lanes. They outlive their queue, and pass to the next of the same kind. */
typedef struct check_slot {
    check_domain *domain;
    const char *engine;
    vgpu_checker *checker;
    uint64_t last[VGPU_LANE_COUNT];      /* the newest command */
    uint64_t last_work[VGPU_LANE_COUNT]; /* the newest that touched the program's data */
} check_slot;

typedef enum check_use { USE_READ, USE_WRITE, USE_ATOMIC, USE_SCRATCH } check_use;

/* One side of a possible hazard: a command, and how it touched some bytes. */
typedef struct check_party {
    check_stamp stamp;
    union {
        uint64_t entry;     /* of a kernel */
        const char *packet; /* otherwise */
    };
    uint64_t pc; /* for scratch, the size of a wave's part */
    uint8_t use;
    bool is_kernel : 1;
    bool uses_l2 : 1;
    bool dirty : 1;    /* the write stays in L2 */
    bool coherent : 1; /* it is made to be seen, or to see, while other work runs */
    bool is_flag : 1;  /* coherent, and no more than one value */
} check_party;

/* Bytes that lie in one mapping, and who touches them. */
typedef struct check_touch {
    check_party party;
    vgpu_window part;
    uint32_t caches; /* a bit for each that may keep the bytes */
} check_touch;

/* What the host could know when it submitted the packets up to a position. */
typedef struct check_batch {
    STAILQ_ENTRY(check_batch) link;
    uint64_t end, tick;
    uint64_t read_at; /* when the doorbell was */
    check_view host;
} check_batch;

/* The newest write that the host could read but for a write-back. */
typedef struct check_dirty {
    check_party party;
    uint64_t va;
} check_dirty;

struct vgpu_checker {
    vgpu_check_config config;
    check_domain *domain;
    uint32_t first_lane;
    pid_t thread;

    check_view front;       /* before the next packet */
    check_view pipe, alone; /* at the ends of those lanes */
    check_view host;        /* the part of `front` that came through the host */
    check_view signalled;   /* what the signal being sent passes on */
    STAILQ_HEAD(, check_batch) batches;
    uint64_t batched_up_to, idle_at, host_tick;
    uint64_t invalidated[VGPU_CACHE_COUNT]; /* when the front lane last did so */
    uint64_t last_dispatch, running_since;

    check_party command; /* the engine's current one */
    unsigned holds;      /* since the queue was last idle */
    check_dirty dirty_system, dirty_local;
    check_dirty dirty_at_wake; /* the local one, as of the last interrupt */

    struct {
        check_view implied; /* what the host or another queue orders anyway */
        uint64_t kept;      /* dispatches up to here are behind barriers that are needed */
        uint64_t latest;    /* what the latest counted barrier waited for */
        bool latest_is_needless, next_is_needed;
    } barriers;

    uint64_t reported[64][3]; /* recent findings, so that a loop gives each only once */
    unsigned report_count;
};

typedef struct check_state {
    pthread_mutex_t lock;
    uint64_t tick;
    bool exhausted;
    check_slot *slots;
    check_domain **domains;
    uint32_t slot_count, domain_count;
    check_view host;    /* all that the host may have learnt */
    uint64_t host_tick; /* when that last grew */
    struct {
        uint64_t submitted, host_tick;
    } quiet; /* how things stood when the host was last found waiting */
    uintptr_t recent_pages[CHECK_RECENT_PAGES]; /* of `contents` */
    unsigned recent_count;
    uint64_t scanned_at;                    /* the host tick when they were last compared */
    page_table accesses, contents, signals; /* by host address */
} check_state;

extern check_state check;

static inline check_slot *check_slot_of(uint32_t lane)
{
    return &check.slots[lane / VGPU_LANE_COUNT];
}

static inline uint32_t check_invalidated_row(const check_domain *domain, vgpu_cache cache)
{
    return ROW_FIRST_INVALIDATED + domain->index * VGPU_CACHE_COUNT + cache;
}

/* state.c. A failed allocation is reported once, and ends all other reports. */
void *check_allocated(void *pointer);
void *check_new(size_t size);

/* order.c */
/* Takes the lock, and learns what the host knew when it submitted the current packet. */
void check_enter(vgpu_checker *checker);
void check_leave(void);
check_stamp check_new_stamp(vgpu_checker *checker, vgpu_lane lane);
/* What the current command of the engine's comes after. */
check_view *check_command_view(vgpu_checker *checker);
/* Lets the host know `view`, for all that it submits from now on. */
void check_publish(const check_view *view);
/* Reports writes that the host has been told of, though they are still in L2. */
void check_host_reads(vgpu_checker *checker);
/* The packet processor relies on a command having finished, which may take a barrier. */
void check_need_barrier(vgpu_checker *checker, check_stamp earlier);

/* host.c. Returns once the program looks as if it is waiting, and drops the lock meanwhile. */
void check_hold(vgpu_checker *checker);

/* signals.c */
void check_forget_signals(const vgpu_window *part);

/* shadow.c: the latest accesses to each byte. */
typedef void check_visitor(const check_party *earlier, const vgpu_window *overlap, void *context);
void shadow_visit(const check_touch *touch, check_visitor *visit, void *context);
void shadow_record(const check_touch *touch);
/* Visits and forgets the accesses that went through this part of one of `memory`'s mappings. */
void shadow_forget(const vgpu_memory *memory, const vgpu_window *part, check_visitor *visit,
                   void *context);

/* caches.c: which lines each cache may hold, and what the host has changed under them. */
/* Whether `cache` may still hold bytes of `part` from before `tick`. */
bool caches_hold_older(vgpu_checker *checker, const check_view *view, vgpu_cache cache,
                       const vgpu_window *part, uint64_t tick);
/* Brings the copy of the bytes up to date. */
void caches_note_write(const check_touch *touch);
/* Changes to the bytes that were found since a tick no longer count as the host's. */
void caches_settle_write(const check_touch *touch, uint64_t since);
/* Looks for the host's writes now, before a kernel that updates in place can hide them. */
void caches_scan_recent(void);
void caches_check_host_writes(vgpu_checker *checker, const check_view *view,
                              const check_touch *touch);
void caches_load(vgpu_checker *checker, const check_view *view, const check_touch *touch);
void caches_forget(const vgpu_memory *memory, const vgpu_window *part);

/* mappings.c */
void check_note_mapping(vgpu_checker *checker, const vgpu_window *part);

/* hazards.c */
/* Judges and records the engine's current command touching `part`. */
void check_engine_touch(vgpu_checker *checker, const vgpu_window *part, check_use use,
                        vgpu_route route, bool is_flag);

/* findings.c. A NULL party is the host. */
void report_race(vgpu_checker *checker, const check_party *party, const check_party *other,
                 uint64_t va);
void report_stale(vgpu_checker *checker, vgpu_cache cache, const check_party *reader,
                  const check_party *writer, uint64_t va);
void report_dirty(vgpu_checker *checker, const check_party *party, const check_party *writer,
                  uint64_t va);
void report_unmapped(const check_party *user, uint64_t va);
