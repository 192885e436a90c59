// Warps, which have 32 lanes in CUDA and the wave's in HIP. It is compiled as each.
#ifdef AS_HIP
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_runtime.h>
constexpr unsigned LANES = KRM_WAVE_SIZE;
using mask = unsigned long long;
#else
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
constexpr unsigned LANES = 32;
using mask = unsigned;
#endif

#include "checks.h"

namespace cg = cooperative_groups;
constexpr mask ALL = ~(mask)0;
static_assert(warpSize == LANES && sizeof(decltype(__ballot(1))) == sizeof(mask));

// The sum, and the set, of the lanes of thread t's warp for which `chosen(thread)` holds.
template <class F> __device__ int sum_where(unsigned t, F chosen)
{
    int sum = 0;
#pragma nounroll
    for (unsigned other = t / LANES * LANES, i = 0; i < LANES; i++, other++)
        sum += chosen(other) ? input(other) : 0;
    return sum;
}

template <class F> __device__ mask lanes_where(unsigned t, F chosen)
{
    mask set = 0;
#pragma nounroll
    for (unsigned i = 0; i < LANES; i++)
        set |= (mask)chosen(t / LANES * LANES + i) << i;
    return set;
}

CHECKS(shuffles)
{
    unsigned lane = t % LANES;
    CHECK(__shfl_sync(ALL, input(t), 3) == input(t - lane + 3));
    CHECK(__shfl_sync(ALL, input(t), -1) == input(t - lane + LANES - 1));
    CHECK(__shfl_sync(ALL, input(t) / 3.0, 9, 8) == input(t / 8 * 8 + 1) / 3.0);
    CHECK(__shfl_up_sync(ALL, input(t), 5) == input(lane < 5 ? t : t - 5));
    CHECK(__shfl_up(input(t), 3, 4) == input(t % 4 < 3 ? t : t - 3));
    CHECK(__shfl_down_sync(ALL, (float)input(t), 16) == input(lane + 16 < LANES ? t + 16 : t));
    CHECK(__shfl_down_sync(ALL, (long long)t << 40, 1, 16) >> 40 == (t % 16 == 15 ? t : t + 1));
    CHECK(__shfl_xor_sync(ALL, input(t), LANES / 2) == input(t ^ LANES / 2));
    CHECK(__shfl_xor_sync(ALL, input(t), 8, 8) == input(t & 8 ? t ^ 8 : t));
    CHECK(__shfl_xor((signed char)-t, 1) == (signed char)-(t ^ 1));
}

CHECKS(votes)
{
    auto positive = [](unsigned thread) { return input(thread) > 0; };
    CHECK(__ballot_sync(ALL, positive(t)) == lanes_where(t, positive));
    CHECK(__any_sync(ALL, t == 40) == (t / LANES == 40 / LANES));
    CHECK(__all_sync(ALL, t != 70) == (t / LANES != 70 / LANES));
    CHECK(__match_any_sync(ALL, t % 5 * 0.5) ==
          lanes_where(t, [=](unsigned other) { return other % 5 == t % 5; }));
    int same;
    mask all = __match_all_sync(ALL, t > 100, &same);
    CHECK(same == (t / LANES != 100 / LANES) && !all == !same);
    CHECK(__reduce_add_sync(ALL, input(t)) == sum_where(t, [](unsigned) { return true; }));
    CHECK(__reduce_max_sync(ALL, t) == (t | (LANES - 1)));
    if (positive(t)) {
        mask active = __activemask();
        CHECK(active == lanes_where(t, positive));
        CHECK(__reduce_add_sync(active, input(t)) == sum_where(t, positive));
    }
    CHECK(__syncthreads_count(t < 70) == 70);
    CHECK(__syncthreads_or(t == 99));
    CHECK(!__syncthreads_and(t != 99));

    __shared__ int handed[THREADS];
    handed[t] = input(t);
    __syncwarp();
    CHECK(handed[t ^ 7] == input(t ^ 7));
}

__device__ unsigned last_rank(cg::thread_group group, unsigned *shared)
{
    shared[group.thread_rank()] = group.thread_rank();
    group.sync();
    return shared[group.size() - 1];
}

CHECKS(groups)
{
    cg::thread_block block = cg::this_thread_block();
    CHECK(block.thread_rank() == t && block.size() == THREADS);
    CHECK(cg::this_grid().thread_rank() == blockIdx.x * THREADS + t);
    __shared__ unsigned ranks[2][THREADS];
    CHECK(last_rank(block, ranks[0]) == THREADS - 1);
    CHECK(last_rank(cg::tiled_partition(block, 16), ranks[1] + t / 16 * 16) == 15);

    cg::thread_block_tile<LANES> warp = cg::tiled_partition<LANES>(block);
    CHECK(warp.meta_group_rank() == t / LANES && warp.meta_group_size() == THREADS / LANES);
    CHECK(cg::reduce(warp, t, cg::greater<unsigned>()) == (t | (LANES - 1)));
    auto tile = cg::tiled_partition<8>(warp);
    auto in_tile = [=](unsigned other) { return other / 8 == t / 8; };
    CHECK(tile.thread_rank() == t % 8 && tile.meta_group_rank() == t % LANES / 8);
    CHECK(tile.shfl(input(t), 2) == input(t / 8 * 8 + 2));
    CHECK(tile.ballot(t % 16 < 3) == (t % 16 < 8 ? 7 : 0));
    CHECK(cg::reduce(tile, input(t), cg::plus<int>{}) == sum_where(t, in_tile));
    CHECK(cg::exclusive_scan(tile, input(t)) ==
          sum_where(t, [=](unsigned other) { return in_tile(other) && other < t; }));
    CHECK(cg::reduce(cg::binary_partition(tile, t & 1), input(t), cg::plus<int>()) ==
          sum_where(t, [=](unsigned other) { return in_tile(other) && other % 2 == t % 2; }));

    // Only the second tile of 64 takes part, so a block's barrier could not stand in for its own.
    __shared__ cg::block_tile_memory<THREADS> scratch;
    auto whole = cg::tiled_partition<THREADS>(cg::this_thread_block(scratch));
    auto half = cg::tiled_partition<64>(block);
    CHECK(cg::reduce(whole, t, cg::plus<unsigned>()) == 127 * 64 && whole.any(t == 5));
    if (half.meta_group_rank() == 1) {
        ranks[0][t] = 2 * half.thread_rank();
        half.sync();
        CHECK(ranks[0][t ^ 32] == 2 * (t % 64 ^ 32));
        CHECK(cg::reduce(half, t, cg::less<unsigned>()) == 64);
    }

    if (t % 3 == 0) {
        cg::coalesced_group active = cg::coalesced_threads();
        unsigned first = (t / LANES * LANES + 2) / 3 * 3;
        CHECK(active.thread_rank() == (t - first) / 3 && active.shfl(t, 1) == first + 3);
        CHECK(active.ballot(t == first + 6) == 4);
        CHECK(cg::inclusive_scan(active, input(t)) ==
              sum_where(t, [=](unsigned other) { return other % 3 == 0 && other <= t; }));
    }
}
