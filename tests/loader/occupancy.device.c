/* Kernels whose occupancy is set by each resource in turn. */
#include <kermes/device.h>

#define EXACTLY(threads) \
    __attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(threads, threads))) void

/* LLVM counts waves and not blocks where registers are the limit, so these blocks are small. */
#define BY_REGISTER(last)                 \
    EXACTLY(128) up_to_##last(void)       \
    {                                     \
        __asm__ volatile("" : : : #last); \
    }
BY_REGISTER(v7)
BY_REGISTER(v63)
BY_REGISTER(v64)
BY_REGISTER(v95)
BY_REGISTER(v96)
BY_REGISTER(v130)
BY_REGISTER(v200)
BY_REGISTER(v255)
BY_REGISTER(s80)
BY_REGISTER(s99)
#ifdef __GFX9__
BY_REGISTER(a255)
#endif

#define BY_BLOCK(threads, bytes)                         \
    EXACTLY(threads) block_##threads##_##bytes(void)     \
    {                                                    \
        KRM_SHARED char shared[bytes];                   \
        __asm__ volatile("" : : "v"(shared) : "memory"); \
    }
BY_BLOCK(32, 4)
BY_BLOCK(32, 7680)
BY_BLOCK(96, 4)
BY_BLOCK(256, 12800)
BY_BLOCK(256, 20480)
BY_BLOCK(256, 65536)
BY_BLOCK(448, 4)
BY_BLOCK(704, 4)
BY_BLOCK(1024, 4)
BY_BLOCK(1024, 40960)
