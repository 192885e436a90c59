/* Whether two strided views share a byte. Counted up from the first byte of one and down from the
 * last of the other, they do if some multiples of their strides fill the distance between those. */
#include "kernels/overlap.h"

#include <stdlib.h>

#include "base/util.h"
#include "kernels/skinny/quantised.h"

/* Slices of one tensor take a few tries. Only strides that do not divide each other take many. */
#define MAX_TRIES 1024

typedef struct term {
    int64_t bytes, most;
} term;

typedef struct search {
    term terms[2 * KRM_MAX_RANK]; /* the largest first, and no two alike */
    int count, tries;
} search;

static void add_term(search *it, term added)
{
    int at = 0;
    while (at < it->count && it->terms[at].bytes > added.bytes)
        at++;
    if (at < it->count && it->terms[at].bytes == added.bytes) {
        it->terms[at].most += added.most;
        return;
    }
    for (int i = it->count++; i > at; i--)
        it->terms[i] = it->terms[i - 1];
    it->terms[at] = added;
}

static void add_axes(search *it, const krm_view *view)
{
    for (int axis = 0; axis < KRM_MAX_RANK; axis++)
        if (view->stride[axis])
            add_term(it, (term){llabs(view->stride[axis]) * krm_dtype_bytes(view->dtype),
                                view->shape[axis] - 1});
}

/* `reach` is the most that the terms from `at` on, and the bytes within two elements, can fill. */
static bool fills(search *it, int at, int64_t distance, int64_t reach)
{
    if (at == it->count)
        return true;
    const term next = it->terms[at];
    reach -= next.bytes * next.most;
    for (int64_t times = KRM_MIN(distance / next.bytes, next.most);
         times >= 0 && distance - times * next.bytes <= reach && it->tries++ < MAX_TRIES; times--)
        if (fills(it, at + 1, distance - times * next.bytes, reach))
            return true;
    return false;
}

bool krm_views_overlap(const krm_view *a, const krm_view *b)
{
    if (a->first >= b->end || b->first >= a->end)
        return false;
    if (a->data == b->data || (a->dense && b->dense))
        return true;
    if (krm_is_quantised(a->dtype) || krm_is_quantised(b->dtype))
        return false;
    search it = {0};
    add_axes(&it, a);
    add_axes(&it, b);
    return fills(&it, 0, (int64_t)(b->end - 1 - a->first),
                 (int64_t)(a->end - 1 - a->first + b->end - 1 - b->first));
}
