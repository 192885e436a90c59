/* Each family of GEMM kernels offers plans for a problem, and the one of least time runs. */
#pragma once

#include "kernels/gemm/problem.h"

typedef struct gemm_plan gemm_plan;
struct gemm_plan {
    const char *kernel; /* with `split`, it names the plan to users and in tuning files */
    krm_status (*launch)(krm_stream *stream, const gemm_problem *problem, const gemm_plan *plan,
                         void *workspace);
    uint32_t variant; /* for `launch` */
    uint32_t split;   /* parts of K */
    size_t workspace_bytes;
    float ns; /* a rough estimate */
};

typedef struct gemm_offers {
    /* The plans will be listed or searched by name. Otherwise a family may offer just its best. */
    bool wants_all;
    size_t workspace_limit;
    uint32_t count;
    gemm_plan plans[KRM_MAX_GEMM_CONFIGS];
} gemm_offers;

static inline void krm_offer(gemm_offers *offers, gemm_plan plan)
{
    if (plan.workspace_bytes <= offers->workspace_limit && offers->count < KRM_MAX_GEMM_CONFIGS)
        offers->plans[offers->count++] = plan;
}

/* The families. A problem that reaches them is not empty, but its K may be 0. */
void krm_offer_tiled(const gemm_problem *problem, gemm_offers *offers);
void krm_offer_skinny(const gemm_problem *problem, gemm_offers *offers);

/* Loads every tiled kernel that the chip can run. */
krm_status krm_prepare_tiled(krm_device *device);
