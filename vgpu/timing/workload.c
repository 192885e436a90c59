#include "vgpu/timing/workload.h"

enum { LARGEST_SLOPED_GRID = 1 << 16 };
#define LEAST_EXPLAINED 0.9

static double position(const workload *w, uint64_t number)
{
    uint64_t along = number / w->step % w->length;
    return (double)along;
}

double workload_of(const workload *w, uint64_t number)
{
    return KRM_MAX(w->first + w->slope * position(w, number), 1);
}

double workload_mean(const workload *w)
{
    return KRM_MAX(w->first + w->slope * (double)(w->length - 1) / 2, 1);
}

/* By least squares. Returns the share of the variance that the line explains. */
static double fit_line(workload *w, group_trace *const *probes, unsigned count, double mean)
{
    double centre = 0, xx = 0, xy = 0, yy = 0;
    for (unsigned i = 0; i < count; i++)
        centre += position(w, probes[i]->number) / count;
    for (unsigned i = 0; i < count; i++) {
        double x = position(w, probes[i]->number) - centre,
               y = (double)trace_work(probes[i]) - mean;
        xx += x * x;
        xy += x * y;
        yy += y * y;
    }
    if (xx < 0.5 || yy < 1)
        return 0;
    w->slope = xy / xx;
    w->first = mean - w->slope * centre;
    return xy * xy / xx / yy;
}

workload workload_fit(group_trace *const *probes, unsigned count, uint64_t total)
{
    double sum = 0, most_explained = LEAST_EXPLAINED;
    for (unsigned i = 0; i < count; i++)
        sum += (double)trace_work(probes[i]);
    workload best = {1, 1, sum / count, 0};
    if (count < LEAST_PROBES || total > LARGEST_SLOPED_GRID)
        return best;
    for (uint64_t stride = 1; stride < total; stride++) {
        for (uint64_t length = 2; total % stride == 0 && length <= total / stride; length++) {
            workload line = {.step = stride, .length = length};
            double explained =
                total / stride % length ? 0 : fit_line(&line, probes, count, sum / count);
            if (explained > most_explained) {
                most_explained = explained;
                best = line;
            }
        }
    }
    return best;
}

void schedule_add(schedule *s, double work)
{
    double *first = s->ends, *end = s->ends + (size_t)s->occupancy->units * s->occupancy->groups;
    for (double *each = s->ends; each < end; each++)
        first = *each < *first ? each : first;
    *first += work;
}

/* As a unit empties, those that are left go faster if they were sharing a pipe, and no faster if
 * they were waiting. Its end is put halfway between the two. */
double schedule_finish(schedule *s)
{
    const occupancy *o = s->occupancy;
    double latest = 0;
    for (unsigned unit = 0; unit < o->units; unit++) {
        double last = 0, mean = 0;
        for (unsigned i = unit; i < o->units * o->groups; i += o->units) {
            last = KRM_MAX(last, s->ends[i]);
            mean += s->ends[i] / o->groups;
            s->ends[i] = 0;
        }
        latest = KRM_MAX(latest, (last + mean) / 2);
    }
    return latest;
}
