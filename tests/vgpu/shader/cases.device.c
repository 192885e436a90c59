/* Small kernels for test_kernels.c and test_checks.c. A marked line is one that a report names. */
#include <kermes/device.h>

#define THREAD krm_thread_index(0)
#define LOAD(pointer) __scoped_atomic_load_n(pointer, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_SYSTEM)
#define STORE(pointer, value) \
    __scoped_atomic_store_n(pointer, value, __ATOMIC_RELEASE, __MEMORY_SCOPE_SYSTEM)

/* Every kernel takes these, and runs in blocks of 128. */
#define CASE(name) \
    KRM_KERNEL(128) name([[maybe_unused]] uint32_t *data, [[maybe_unused]] uint32_t n)

KRM_SHARED uint32_t shared[128];

CASE(strided_copy)
{
#line 1000
    data[1024 + THREAD] = data[THREAD * n];
}

CASE(reverse)
{
    shared[THREAD] = data[THREAD];
    krm_barrier();
    data[THREAD] = shared[127 - THREAD];
}

CASE(read_races_write)
{
#line 2000
    shared[THREAD] = THREAD;
    data[THREAD] = shared[n];
}

/* The order of clang's __gpu_sync_threads. */
CASE(fence_after_barrier)
{
    shared[THREAD] = THREAD;
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    data[THREAD] = shared[127 - THREAD];
}

CASE(global_fence_after_barrier)
{
    data[THREAD] = THREAD;
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    data[128 + THREAD] = data[THREAD ^ n];
}

CASE(global_reverse)
{
    data[THREAD] = THREAD;
    krm_barrier();
    data[128 + THREAD] = data[THREAD ^ n];
}

/* Every wave writes THREAD * n to one word. */
CASE(all_write)
{
    *(volatile KRM_LDS uint32_t *)shared = THREAD * n;
    krm_barrier();
    data[THREAD] = shared[0];
}

/* Two waves own alternate bytes of the same words. */
CASE(interleaved_bytes)
{
    volatile KRM_LDS uint8_t *mine = (KRM_LDS uint8_t *)shared + THREAD % 64 * 2 + THREAD / 64;
    *mine = (uint8_t)THREAD;
    data[THREAD] = *mine;
}

/* The race is with the first of more reads than the checker's log holds. */
CASE(race_after_many_reads)
{
    volatile KRM_LDS uint32_t *words = shared;
    if (THREAD == 0)
        for (uint32_t i = 0; i < n; i++)
            data[0] += words[i != 0];
    if (THREAD == 127)
        words[0] = 1;
}

#define FLAG_LOAD(flag) __scoped_atomic_load_n(flag, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP)
#define FLAG_STORE(flag, value, order) \
    __scoped_atomic_store_n(flag, value, order, __MEMORY_SCOPE_WRKGRP)
KRM_SHARED uint32_t flags[2];

static void clear_flags(void)
{
    flags[0] = flags[1] = shared[0] = 0;
    krm_barrier();
}

/* The half of the block that bit 0 of `n` names sends one word to the other, three times over.
 * Bit 1 sets the flag too early, and bit 2 the answer. */
CASE(hand_over)
{
    clear_flags();
    for (uint32_t round = 1; round <= 3; round++) {
        if (THREAD == n % 2 * 64) {
            while (FLAG_LOAD(&flags[1]) != round - 1)
                __builtin_amdgcn_s_sleep(1);
            if (n & 2)
                FLAG_STORE(&flags[0], round, __ATOMIC_RELEASE);
            *(volatile KRM_LDS uint32_t *)shared = 10 * round;
            if (!(n & 2))
                FLAG_STORE(&flags[0], round, __ATOMIC_RELEASE);
        }
        if (THREAD == 64 - n % 2 * 64) {
            while (FLAG_LOAD(&flags[0]) < round)
                ;
            if (n & 4)
                FLAG_STORE(&flags[1], round, __ATOMIC_RELEASE);
            data[round] = *(volatile KRM_LDS uint32_t *)shared;
            if (!(n & 4))
                FLAG_STORE(&flags[1], round, __ATOMIC_RELEASE);
        }
    }
}

/* One thread in 64 adds to a word under a lock. Thread `n` adds without it too. */
CASE(locked_sum)
{
    clear_flags();
    for (uint32_t i = 0; i < 5 && THREAD % 64 == 0; i++) {
        while (__scoped_atomic_exchange_n(flags, 1, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP))
            ;
        shared[0] += 1 + THREAD;
        FLAG_STORE(flags, 0, __ATOMIC_RELEASE);
        if (THREAD == n)
            shared[0]++;
    }
    krm_barrier();
    data[0] = shared[0];
}

/* Reads that look a little like waiting for a flag, with the barrier before them missing. */
CASE(no_spin_loop)
{
    volatile KRM_LDS uint32_t *words = shared;
    clear_flags();
    if (THREAD == 0)
        words[1] = 1;
    if (n == 0 && words[1])
        data[THREAD] = 1;
    for (uint32_t i = 0; n == 1 && !words[i]; i++)
        ;
    if (n == 2 && __atomic_fetch_add(flags, 1, __ATOMIC_ACQ_REL) < 128)
        data[THREAD] = words[1];
    if (n == 3 && THREAD % 64 == 0) {
        for (uint32_t old = 0; !__atomic_compare_exchange_n(flags, &old, 3 * old + 1, false,
                                                            __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);)
            ;
        words[2] = THREAD;
    }
}

CASE(read_shared)
{
    volatile KRM_LDS uint32_t *words = shared;
    data[THREAD] = words[n];
}

CASE(private_array)
{
    volatile uint32_t values[256];
    values[n] = THREAD;
    data[THREAD] = values[n];
}

CASE(trap)
{
    if (THREAD == n)
        __builtin_trap();
}

CASE(constant)
{
    data[0] = 0x12345678;
}

/* Group g waits for group g + 1, so all `n` must be resident at once. */
CASE(wait_for_next_group)
{
    uint32_t group = krm_block_index(0);
    while (group + 1 < n && !LOAD(&data[group + 1]))
        ;
    STORE(&data[group], n - group);
}

CASE(wait_for_last_wave)
{
    if (__builtin_amdgcn_readfirstlane(THREAD) < 64)
        while (!LOAD(&data[0]))
            __builtin_amdgcn_s_sleep(1);
    else
        STORE(&data[0], 1);
}

CASE(wait_for_host)
{
    STORE(&data[1], 1);
    while (!LOAD(&data[0]))
        ;
}

CASE(atomics)
{
    if (THREAD < 2)
        shared[THREAD] = 0;
    krm_barrier();
    uint32_t value = krm_block_index(0) * 128 + THREAD;
    __atomic_fetch_add(&shared[0], value, __ATOMIC_RELAXED);
    __atomic_fetch_max(&shared[1], value * 37 % 101, __ATOMIC_RELAXED);
    krm_barrier();
    if (THREAD == 0) {
        __atomic_fetch_add(&data[0], shared[0], __ATOMIC_RELAXED);
        __atomic_fetch_max(&data[1], shared[1], __ATOMIC_RELAXED);
    }
    __atomic_fetch_add((float *)&data[2], 0.5f, __ATOMIC_RELAXED);
    __atomic_fetch_min((int32_t *)&data[3], -(int32_t)value, __ATOMIC_RELAXED);
    __atomic_fetch_add((uint64_t *)&data[4], (uint64_t)value << 28, __ATOMIC_RELAXED);
    __atomic_fetch_add((double *)&data[6], 0.25, __ATOMIC_RELAXED);
    data[16 + __atomic_fetch_add(&data[8], 1 + (THREAD & 0), __ATOMIC_RELAXED)] = 1;
}

/* One flat pointer, into LDS, scratch or memory by lane. */
CASE(flat_pointers)
{
    uint32_t own;
    uint32_t *choices[] = {(uint32_t *)&shared[THREAD], &own, &data[128 + THREAD]};
    uint32_t *volatile pointer = choices[THREAD % 3];
    *pointer = THREAD + n;
    data[THREAD] = *pointer;
}

/* Reads 16 bytes from byte 4 * THREAD of a buffer of `n` bytes, then writes all ones there. */
CASE(buffer_range)
{
    typedef uint32_t quad __attribute__((ext_vector_type(4)));
#ifdef __GFX9__
    enum { RAW = 0x00020000 };
#else
    enum { RAW = 0x31014000 };
#endif
    __amdgpu_buffer_rsrc_t buffer = __builtin_amdgcn_make_buffer_rsrc(data, 0, n, RAW);
    ((quad *)&data[1024])[THREAD] =
        __builtin_amdgcn_raw_buffer_load_b128(buffer, 4 * (int)THREAD, 0, 0);
    krm_barrier();
    __builtin_amdgcn_raw_buffer_store_b128((quad)~0u, buffer, 4 * (int)THREAD, 0, 0);
}

CASE(cross_lane)
{
    int value = (int)THREAD;
    uint32_t *out = &data[THREAD];
    out[0 * 128] = __builtin_amdgcn_update_dpp(-1, value, 0x113, 0xF, 0xF, false); /* row_shr:3 */
    out[1 * 128] =
        __builtin_amdgcn_update_dpp(-1, value, 0x1B, 0xF, 0x5, true); /* reversed quads */
    out[2 * 128] = __builtin_amdgcn_ds_bpermute((value ^ 21) * 4, value);
    out[3 * 128] = __builtin_amdgcn_ds_permute((value / 32 * 32 + (value + 1) % 32) * 4, value);
    out[4 * 128] = __builtin_amdgcn_ds_swizzle(value, 0x1F | 9 << 10);
    out[5 * 128] = __builtin_amdgcn_readlane(value, (int)n);
    out[6 * 128] = __builtin_amdgcn_wave_reduce_add_u32(THREAD, 0);
#ifdef __GFX9__
    out[7 * 128] = THREAD ^ 31;
#else
    out[7 * 128] = __builtin_amdgcn_permlanex16(0, value, 0x89ABCDEF, 0x01234567, false, false);
#endif
}

#ifdef __GFX11__
CASE(unrepeated_wmma)
{
    typedef _Float16 halves __attribute__((ext_vector_type(16)));
#ifdef WAVE64
    typedef float sums __attribute__((ext_vector_type(4)));
#define WMMA __builtin_amdgcn_wmma_f32_16x16x16_f16_w64
#else
    typedef float sums __attribute__((ext_vector_type(8)));
#define WMMA __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#endif
    ((sums *)data)[THREAD] = WMMA((halves)1, (halves)(_Float16)(THREAD % n), (sums)0);
}
#endif

#ifdef __GFX9__
CASE(scalar_store)
{
    __asm__ volatile("s_store_dwordx2 %0, %1, 8 glc\ns_waitcnt lgkmcnt(0)"
                     :
                     : "s"((uint64_t)n << 32 | 7), "s"(data)
                     : "memory");
}

/* Copies through LDS without registers. It waits for the load only if `n` is not zero. */
CASE(load_to_lds)
{
    uint32_t address = (uint32_t)(uintptr_t)&shared[THREAD], value;
    __builtin_amdgcn_global_load_lds((KRM_GLOBAL void *)&data[THREAD],
                                     &shared[__builtin_amdgcn_readfirstlane(THREAD)], 4, 0, 0);
    if (n)
        __asm__ volatile("s_waitcnt vmcnt(0)");
    __asm__ volatile("ds_read_b32 %0, %1\ns_waitcnt lgkmcnt(0)"
                     : "=v"(value)
                     : "v"(address)
                     : "memory");
    data[128 + THREAD] = value;
}
#endif
