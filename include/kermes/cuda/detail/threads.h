/* threadIdx and its kin, barriers, fences and clocks. */
#pragma once

namespace krm
{

template <uint32_t (*read)(int)> struct axes {
    __declspec(property(get = get_x)) unsigned x;
    __declspec(property(get = get_y)) unsigned y;
    __declspec(property(get = get_z)) unsigned z;
    // clang-format off
    KRM_MEMBER static unsigned get_x() { return read(0); }
    KRM_MEMBER static unsigned get_y() { return read(1); }
    KRM_MEMBER static unsigned get_z() { return read(2); }
    KRM_MEMBER operator dim3() const { return {get_x(), get_y(), get_z()}; }
    KRM_MEMBER operator uint3() const { return {get_x(), get_y(), get_z()}; }
    // clang-format on
};

} // namespace krm

static constexpr krm::axes<krm_thread_index> threadIdx{};
static constexpr krm::axes<krm_block_index> blockIdx{};
static constexpr krm::axes<krm_block_size> blockDim{};
static constexpr krm::axes<krm_grid_size> gridDim{};

// clang-format off
KRM_DEVICE void __syncthreads() { krm_barrier(); }
KRM_DEVICE int __syncthreads_count(int condition) { return krm_barrier_count(condition); }
KRM_DEVICE int __syncthreads_or(int condition) { return krm_barrier_count(condition) != 0; }
KRM_DEVICE int __syncthreads_and(int condition) { return !__syncthreads_or(!condition); }

KRM_DEVICE void __threadfence_block() { krm_fence(KRM_SCOPE_BLOCK); }
KRM_DEVICE void __threadfence() { krm_fence(KRM_SCOPE_DEVICE); }
KRM_DEVICE void __threadfence_system() { krm_fence(KRM_SCOPE_SYSTEM); }

/* The fixed-rate counter: RDNA3's cycle counter has 20 bits, so a loop that timed itself by that
 * might never end. */
KRM_DEVICE long long clock64() { return __builtin_readsteadycounter(); }
KRM_DEVICE long long wall_clock64() { return clock64(); }
KRM_DEVICE long clock() { return clock64(); }
// clang-format on

/* One step is 64 cycles, or about 32 ns. CUDA's limit is 1 ms. */
KRM_DEVICE void __nanosleep(unsigned ns)
{
    for (unsigned slept = 0; slept < ns && slept < 1000000; slept += 32)
        __builtin_amdgcn_s_sleep(1);
}

/* Clang turns <<<>>> into a call to this, in either dialect. */
extern "C" int __hipPushCallConfiguration(dim3, dim3, size_t = 0, const void * = nullptr);

/* And a kernel's stub on the host into a call to one of these. */
enum hipError_t : int;
extern "C" hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, size_t,
                                      struct ihipStream_t *);
extern "C" hipError_t hipLaunchKernel_spt(const void *, dim3, dim3, void **, size_t,
                                          ihipStream_t *);
