#include "vgpu/checker/view.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "vgpu/checker/state.h"

static bool grow(check_view *view, uint32_t rows, uint32_t lanes)
{
    if (rows <= view->rows && lanes <= view->lanes)
        return true;
    check_view grown = {KRM_MAX(rows, view->rows), KRM_MAX(lanes, view->lanes), NULL};
    if (!(grown.ticks = check_new((size_t)grown.rows * grown.lanes * sizeof *grown.ticks)))
        return false;
    for (size_t row = 0; row < view->rows; row++)
        memcpy(grown.ticks + row * grown.lanes, view->ticks + row * view->lanes,
               view->lanes * sizeof *view->ticks);
    free(view->ticks);
    *view = grown;
    return true;
}

void view_raise(check_view *view, uint32_t row, uint32_t lane, uint64_t tick)
{
    if (tick > view_get(view, row, lane) && grow(view, row + 1, lane + 1))
        view->ticks[(size_t)row * view->lanes + lane] = tick;
}

void view_join(check_view *view, const check_view *other)
{
    if (!grow(view, other->rows, other->lanes))
        return;
    for (size_t row = 0; row < other->rows; row++) {
        uint64_t *to = view->ticks + row * view->lanes;
        const uint64_t *from = other->ticks + row * other->lanes;
        for (size_t lane = 0; lane < other->lanes; lane++)
            to[lane] = KRM_MAX(to[lane], from[lane]);
    }
}

void view_free(check_view *view)
{
    free(view->ticks);
    *view = (check_view){0};
}
