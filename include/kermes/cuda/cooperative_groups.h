/* Cooperative groups: the grid, a block, tiles of it, and the lanes that are active. */
#pragma once

namespace cooperative_groups
{

// clang-format off
struct thread_block {
    KRM_MEMBER static void sync() { __syncthreads(); }
    KRM_MEMBER static dim3 group_index() { return blockIdx; }
    KRM_MEMBER static dim3 thread_index() { return threadIdx; }
    KRM_MEMBER static dim3 dim_threads() { return blockDim; }
    KRM_MEMBER static dim3 group_dim() { return blockDim; }
    KRM_MEMBER static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    KRM_MEMBER static unsigned size() { return num_threads(); }
    KRM_MEMBER static unsigned thread_rank()
    { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
};

struct grid_group {
    using count = unsigned long long;
    KRM_LACKS("Kermes has no cooperative launch, which a grid-wide barrier needs; split the kernel")
    KRM_MEMBER static void sync();
    KRM_MEMBER static dim3 block_index() { return blockIdx; }
    KRM_MEMBER static dim3 dim_blocks() { return gridDim; }
    KRM_MEMBER static dim3 group_dim() { return gridDim; }
    KRM_MEMBER static count num_blocks() { return (count)gridDim.x * gridDim.y * gridDim.z; }
    KRM_MEMBER static count num_threads() { return num_blocks() * thread_block::size(); }
    KRM_MEMBER static count size() { return num_threads(); }
    KRM_MEMBER static count block_rank()
    { return ((count)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
    KRM_MEMBER static count thread_rank()
    { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
};

/* Its meta group is the tiles of the parent that it was cut from. */
template <unsigned Size_> struct tile_base {
    static_assert(Size_ && !(Size_ & (Size_ - 1)), "a tile's size is a power of two");
    unsigned parent_rank, parent_size;

    KRM_MEMBER static constexpr unsigned num_threads() { return Size_; }
    KRM_MEMBER static constexpr unsigned size() { return Size_; }
    KRM_MEMBER unsigned meta_group_rank() const { return parent_rank / Size_; }
    KRM_MEMBER unsigned meta_group_size() const { return (parent_size + Size_ - 1) / Size_; }
};

template <unsigned Size_, class Parent = void, bool = (Size_ > krm::warp<Parent>::size)>
struct thread_block_tile : tile_base<Size_> {
    using lanes = krm::lanes<Parent>;

    KRM_MEMBER thread_block_tile(const tile_base<Size_> &tile) : tile_base<Size_>(tile) {}
    KRM_MEMBER static void sync() { __syncwarp(); }
    KRM_MEMBER static unsigned thread_rank() { return krm_lane_index() % Size_; }

    template <class T_> KRM_MEMBER static T_ shfl(T_ x, int rank) { return __shfl(x, rank, Size_); }
    template <class T_> KRM_MEMBER static T_ shfl_up(T_ x, unsigned by)
    { return __shfl_up(x, by, Size_); }
    template <class T_> KRM_MEMBER static T_ shfl_down(T_ x, unsigned by)
    { return __shfl_down(x, by, Size_); }
    template <class T_> KRM_MEMBER static T_ shfl_xor(T_ x, unsigned by)
    { return __shfl_xor(x, by, Size_); }
    KRM_MEMBER static lanes ballot(int condition) { return own(__ballot<Parent>(condition)); }
    KRM_MEMBER static int any(int condition) { return ballot(condition) != 0; }
    KRM_MEMBER static int all(int condition) { return !any(!condition); }
    template <class T_> KRM_MEMBER static lanes match_any(T_ x) { return own(__match_any(x)); }

    template <class T_, class Op> KRM_MEMBER static T_ reduce(T_ x, Op op)
    { return krm_wave_reduce(x, op, Size_); }
    template <class T_, class Op> KRM_MEMBER static T_ scan(T_ x, Op op)
    { return krm_wave_scan(x, op, Size_); }

  private:
    KRM_MEMBER static lanes own(lanes of_warp)
    { return of_warp >> (krm::lane<Parent>() & -Size_) & UINT64_MAX >> (64 - Size_); }
};

/* The chip has only a block's barrier, so the waves of a larger tile wait for each other in shared
 * memory. Each counts the barriers that it has reached. */
template <unsigned Size_> struct wave_meeting {
    static constexpr unsigned waves = Size_ / KRM_WAVE_SIZE;
    struct count { unsigned reached; };

    KRM_MEMBER static unsigned own() { return thread_block::thread_rank() / KRM_WAVE_SIZE; }
    template <class T_> KRM_MEMBER static T_ *slots()
    {
        __shared__ T_ all[1024 / KRM_WAVE_SIZE];
        return all;
    }

    template <class Parent> KRM_MEMBER static void start(const Parent &parent)
    {
        parent.sync();
        slots<count>()[own()].reached = 0;
        parent.sync();
    }

    KRM_MEMBER static void sync()
    {
        count *counts = slots<count>();
        unsigned turn = krm_atomic_load(&counts[own()].reached) + 1;
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        krm_atomic_store(&counts[own()].reached, turn);
        for (unsigned i = 1; i < waves; i++)
            while ((int)(krm_atomic_load(&counts[own() ^ i].reached) - turn) < 0) {}
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    }

    /* Combines one value from each wave. */
    template <class T_, class Op> KRM_MEMBER static T_ combine(T_ x, Op op)
    {
        T_ *values = slots<T_>() + own() / waves * waves;
        values[own() % waves] = x;
        sync();
        x = values[0];
        for (unsigned i = 1; i < waves; i++)
            x = op(x, values[i]);
        sync();
        return x;
    }
};

template <unsigned Size_, class Parent>
struct thread_block_tile<Size_, Parent, true> : tile_base<Size_> {
    KRM_MEMBER thread_block_tile(const tile_base<Size_> &tile) : tile_base<Size_>(tile) {}
    KRM_MEMBER static void sync() { wave_meeting<Size_>::sync(); }
    KRM_MEMBER static unsigned thread_rank() { return thread_block::thread_rank() % Size_; }
    KRM_MEMBER static int any(int condition)
    { return reduce(condition, [](int a, int b) { return a | b; }) != 0; }
    KRM_MEMBER static int all(int condition) { return !any(!condition); }
    template <class T_, class Op> KRM_MEMBER static T_ reduce(T_ x, Op op)
    { return wave_meeting<Size_>::combine(krm_wave_reduce(x, op, KRM_WAVE_SIZE), op); }
};

template <class Group> constexpr bool is_large_tile = false;
template <unsigned Size_, class Parent>
constexpr bool is_large_tile<thread_block_tile<Size_, Parent, true>> = true;

template <unsigned MostThreads = 1024> struct block_tile_memory {};

/* Any set of a warp's lanes. The parameter only puts off the choice between CUDA's and HIP's. */
template <class Dialect> struct lane_group {
    using lanes = krm::lanes<Dialect>;
    lanes members;

    KRM_MEMBER static void sync() { __syncwarp(); }
    KRM_MEMBER unsigned num_threads() const { return __builtin_popcountg(members); }
    KRM_MEMBER unsigned size() const { return num_threads(); }
    KRM_MEMBER unsigned thread_rank() const
    { return krm_lanes_before((uint64_t)members << first_lane()); }

    template <class T_> KRM_MEMBER T_ shfl(T_ x, unsigned rank) const
    {
        lanes left = members;
        for (rank %= size(); rank; rank--)
            left &= left - 1;
        return krm::from_lane(x, first_lane() + __builtin_ctzg(left));
    }
    template <class T_> KRM_MEMBER T_ shfl_up(T_ x, unsigned by) const
    { return shfl(x, thread_rank() - (by <= thread_rank() ? by : 0)); }
    template <class T_> KRM_MEMBER T_ shfl_down(T_ x, unsigned by) const
    { return shfl(x, thread_rank() + (thread_rank() + by < size() ? by : 0)); }
    KRM_MEMBER lanes ballot(int condition) const
    { return reduce((lanes)(condition != 0) << thread_rank(), [](lanes a, lanes b)
    { return a | b; }); }
    KRM_MEMBER int any(int condition) const { return __any_sync<Dialect>(members, condition); }
    KRM_MEMBER int all(int condition) const { return __all_sync<Dialect>(members, condition); }

    template <class T_, class Op> KRM_MEMBER T_ reduce(T_ x, Op op) const
    { return krm::reduce_lanes(members, x, op); }
    template <class T_, class Op> KRM_MEMBER T_ scan(T_ x, Op op) const
    { return krm::fold_lanes(members, krm::lane<T_>(), x, op); }

  private:
    KRM_MEMBER static unsigned first_lane() { return krm_lane_index() - krm::lane<Dialect>(); }
};
using coalesced_group = lane_group<void>;

/* A block, or a group within a warp, chosen at run time. */
class thread_group {
    unsigned rank, count;
    bool whole_block;

  public:
    KRM_MEMBER thread_group(unsigned rank, unsigned count)
        : rank(rank), count(count), whole_block(false) {}
    template <class Group, class = decltype(Group::sync())>
    KRM_MEMBER thread_group(const Group &group)
        : rank(group.thread_rank()), count(group.size()),
          whole_block(__is_same(Group, thread_block))
    { static_assert(!is_large_tile<Group>, "a tile of several warps is no thread_group here"); }
    KRM_MEMBER void sync() const { whole_block ? __syncthreads() : __syncwarp(); }
    KRM_MEMBER unsigned thread_rank() const { return rank; }
    KRM_MEMBER unsigned num_threads() const { return count; }
    KRM_MEMBER unsigned size() const { return count; }
};

KRM_DEVICE thread_block this_thread_block() { return {}; }
template <unsigned Most>
KRM_DEVICE thread_block this_thread_block(block_tile_memory<Most> &) { return {}; }
KRM_DEVICE grid_group this_grid() { return {}; }
template <class T_ = void> KRM_DEVICE lane_group<T_> coalesced_threads()
{ return {__activemask<T_>()}; }

template <unsigned Size_, class Parent>
KRM_DEVICE thread_block_tile<Size_, Parent> tiled_partition(const Parent &parent)
{
    if constexpr (Size_ > krm::warp<Parent>::size)
        wave_meeting<Size_>::start(parent);
    return tile_base<Size_>{parent.thread_rank(), parent.size()};
}
template <class Parent> KRM_DEVICE thread_group tiled_partition(const Parent &parent, unsigned size)
{
    krm_assert(size <= krm::warp<Parent>::size, "a tile is at most one warp", __FILE__, __LINE__);
    return {parent.thread_rank() % size, size};
}

template <class Parent>
KRM_DEVICE coalesced_group labeled_partition(const Parent &parent, int label)
{
    if constexpr (__is_same(Parent, coalesced_group))
        return {__match_any_sync(parent.members, label)};
    else
        return {__match_any((uint64_t)(krm_lane_index() / parent.size()) << 32 | (unsigned)label)};
}
template <class Parent> KRM_DEVICE coalesced_group binary_partition(const Parent &parent, bool side)
{ return labeled_partition(parent, side); }

template <class Group> KRM_DEVICE void sync(const Group &group) { group.sync(); }
template <class Group> KRM_DEVICE auto thread_rank(const Group &group)
{ return group.thread_rank(); }
template <class Group> KRM_DEVICE auto group_size(const Group &group) { return group.size(); }

#define KRM_COMBINER(name, result) \
    template <class T_> struct name \
    { KRM_MEMBER T_ operator()(T_ a, T_ b) const { return result; } };
KRM_COMBINER(plus, a + b) KRM_COMBINER(less, b < a ? b : a) KRM_COMBINER(greater, a < b ? b : a)
KRM_COMBINER(bit_and, a & b) KRM_COMBINER(bit_or, a | b) KRM_COMBINER(bit_xor, a ^ b)

template <class Group, class T_, class Op> KRM_DEVICE T_ reduce(const Group &group, T_ x, Op op)
{ return group.reduce(x, op); }
template <class Group, class T_, class Op = plus<T_>>
KRM_DEVICE T_ inclusive_scan(const Group &group, T_ x, Op op = {})
{ return group.scan(x, op); }
template <class Group, class T_, class Op = plus<T_>>
KRM_DEVICE T_ exclusive_scan(const Group &group, T_ x, Op op = {})
{
    T_ before = group.shfl_up(group.scan(x, op), 1);
    return group.thread_rank() ? before : T_{};
}
// clang-format on

} // namespace cooperative_groups
