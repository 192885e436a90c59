/* Sorts a graph's nodes into levels, each of which can run with no barrier inside it. A node goes
 * on the lowest level that is above all that it must follow, which makes the fewest. */
#include <stdlib.h>

#include "runtime/graph.h"

/* The highest level that has touched each stretch between two bounds, as a segment tree. */
typedef struct entry {
    uint32_t all, any; /* of the addresses below it */
} entry;

/* What a node's stream hands on to the next. */
typedef struct reach {
    uint32_t floor; /* the highest level that was ordered against everything */
    uint32_t top;
} reach;

typedef struct planner {
    uint64_t *bounds; /* of every access: sorted, each once */
    size_t bound_count;
    entry *reads, *writes;
    reach *reaches; /* by node number */
    reach overall;  /* its floor is that of the last section's end, which holds for all streams */
} planner;

static int compare_words(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static size_t leaf_at(const planner *plan, uint64_t bound)
{
    const uint64_t *found =
        bsearch(&bound, plan->bounds, plan->bound_count, sizeof bound, compare_words);
    return plan->bound_count + (size_t)(found - plan->bounds);
}

/* Returns the highest level in the leaves from `low` up to `high`, and raises them to `level`. */
static uint32_t visit(entry *tree, size_t low, size_t high, uint32_t level)
{
    uint32_t highest = 0;
    for (size_t left = low, right = high - 1; left; left /= 2, right /= 2) {
        highest = KRM_MAX(highest, KRM_MAX(tree[left].all, tree[right].all));
        tree[left].any = KRM_MAX(tree[left].any, level);
        tree[right].any = KRM_MAX(tree[right].any, level);
    }
    for (; low < high; low = (low + 1) / 2, high /= 2) {
        entry *ends[] = {low % 2 ? &tree[low] : NULL, high % 2 ? &tree[high - 1] : NULL};
        for (int i = 0; i < 2; i++) {
            if (!ends[i])
                continue;
            highest = KRM_MAX(highest, ends[i]->any);
            *ends[i] = (entry){KRM_MAX(ends[i]->all, level), KRM_MAX(ends[i]->any, level)};
        }
    }
    return highest;
}

static uint32_t place_by_footprint(planner *plan, const krm_footprint *footprint, uint32_t floor)
{
    size_t leaves[KRM_MAX_ACCESSES][2];
    for (uint32_t i = 0; i < footprint->count; i++) {
        const krm_access *access = &footprint->accesses[i];
        size_t low = leaves[i][0] = leaf_at(plan, access->start);
        size_t high = leaves[i][1] = leaf_at(plan, access->end);
        uint32_t written = visit(plan->writes, low, high, 0);
        uint32_t read = access->use & KRM_WRITE ? visit(plan->reads, low, high, 0) : 0;
        floor = KRM_MAX(floor, KRM_MAX(written, read));
    }
    for (uint32_t i = 0; i < footprint->count; i++)
        visit(footprint->accesses[i].use & KRM_WRITE ? plan->writes : plan->reads, leaves[i][0],
              leaves[i][1], floor + 1);
    return floor + 1;
}

/* Streams that no event orders are independent, whatever is known of their kernels. */
static reach place(planner *plan, krm_graph_node *node)
{
    const reach *own = &plan->reaches[node->after[0]], *joined = &plan->reaches[node->after[1]];
    uint32_t floor = KRM_MAX(plan->overall.floor, KRM_MAX(own->floor, joined->floor));
    uint32_t top = KRM_MAX(floor, KRM_MAX(own->top, joined->top));
    if (krm_node_is_empty(node))
        node->level = 0;
    else if (node->kind >= KRM_NODE_SECTION)
        floor = plan->overall.floor = node->level = plan->overall.top + 1;
    else if (node->footprint.traits & KRM_ORDERED)
        floor = node->level = top + 1;
    else
        node->level = place_by_footprint(plan, &node->footprint, floor);
    plan->overall.top = KRM_MAX(plan->overall.top, node->level);
    return (reach){floor, KRM_MAX(top, node->level)};
}

static void gather_bounds(planner *plan, const krm_graph *graph)
{
    size_t count = 0;
    for (const krm_graph_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (uint32_t i = 0; i < node->footprint.count; i++) {
            plan->bounds[count++] = node->footprint.accesses[i].start;
            plan->bounds[count++] = node->footprint.accesses[i].end;
        }
    qsort(plan->bounds, count, sizeof *plan->bounds, compare_words);
    for (size_t i = 0; i < count; i++)
        if (!i || plan->bounds[i] != plan->bounds[i - 1])
            plan->bounds[plan->bound_count++] = plan->bounds[i];
}

/* Within a level, ordered launches come first, so that the others can follow them with no barrier.
 * Transfers come last, since they hold the packets after them. */
static uint64_t rank_of(const krm_graph_node *node)
{
    return (uint64_t)node->level * 4 + (node->kind != KRM_NODE_LAUNCH          ? 2
                                        : node->footprint.traits & KRM_ORDERED ? 0
                                                                               : 1);
}

static void make_schedule(planner *plan, krm_graph *graph)
{
    uint64_t *keys = plan->bounds; /* which are no longer needed */
    uint32_t count = 0;
    for (uint32_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].level)
            keys[count++] = rank_of(&graph->nodes[i]) << 32 | i;
    qsort(keys, count, sizeof *keys, compare_words);
    for (uint32_t i = 0; i < count; i++)
        graph->schedule[i] = (uint32_t)keys[i];
    graph->scheduled_count = count;
}

krm_status krm_graph_schedule(krm_graph *graph)
{
    size_t room = graph->node_count + 1;
    for (uint32_t i = 0; i < graph->node_count; i++)
        room += 2 * (size_t)graph->nodes[i].footprint.count;
    if (!graph->schedule)
        graph->schedule = calloc(graph->node_count + 1, sizeof *graph->schedule);
    planner plan = {.bounds = calloc(room, sizeof *plan.bounds),
                    .reads = calloc(4 * room, sizeof *plan.reads),
                    .reaches = calloc(graph->node_count + 1, sizeof *plan.reaches)};
    bool has_memory = graph->schedule && plan.bounds && plan.reads && plan.reaches;
    if (has_memory) {
        gather_bounds(&plan, graph);
        plan.writes = plan.reads + 2 * plan.bound_count;
        for (uint32_t i = 0; i < graph->node_count; i++)
            plan.reaches[i + 1] = place(&plan, &graph->nodes[i]);
        make_schedule(&plan, graph);
    }
    free(plan.bounds);
    free(plan.reads);
    free(plan.reaches);
    return has_memory ? KRM_OK : krm_out_of_host_memory();
}
