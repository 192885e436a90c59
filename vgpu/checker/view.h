/* A view is what is certain to have happened before some point: a vector clock over all lanes,
 * with a further row for each kind of cache action, which says what that action came after. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Names a command. Ticks come from one counter, so they also give the order of simulation. */
typedef struct check_stamp {
    uint64_t tick : 48, lane : 16;
} check_stamp;

enum {
    ROW_FINISHED,
    ROW_WRITTEN_BACK,
    ROW_FIRST_INVALIDATED, /* then one for each cache of each domain */
};

/* All zeros is the empty view. */
typedef struct check_view {
    uint32_t rows, lanes;
    uint64_t *ticks;
} check_view;

static inline uint64_t view_get(const check_view *view, uint32_t row, uint32_t lane)
{
    return row < view->rows && lane < view->lanes ? view->ticks[(size_t)row * view->lanes + lane]
                                                  : 0;
}

static inline bool view_covers(const check_view *view, uint32_t row, check_stamp stamp)
{
    return view_get(view, row, stamp.lane) >= stamp.tick;
}

void view_raise(check_view *view, uint32_t row, uint32_t lane, uint64_t tick);
void view_join(check_view *view, const check_view *other);
void view_free(check_view *view);
