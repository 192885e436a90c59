/* How the blocks of one launch hand results to whichever of them finishes last. None ever waits for
 * another, so they need not be resident together.
 * Source: LLVM's AMDGPUUsage, each chip's code for relaxed atomics at agent scope. */
#pragma once

#include <kermes/tile/chip.h>

/* The cache bits that take an access to where every CU of every die agrees. */
#if defined(__GFX12__) || (defined(__GFX9__) && !defined(__gfx90a__))
#define KRM_COHERENT_LOAD 16 /* scope:SCOPE_DEV, or sc1 */
#define KRM_COHERENT_STORE 16
#elif defined(__GFX10__)
#define KRM_COHERENT_LOAD 5 /* glc dlc */
#define KRM_COHERENT_STORE 0
#else
#define KRM_COHERENT_LOAD 1 /* glc */
#define KRM_COHERENT_STORE 0
#endif

/* As krm_store_bounded(), for another block to read after krm_arrives_last(). */
KRM_DEVICE void krm_store_coherent(void *base, uint32_t bytes, uint32_t offset, krm_chunk chunk)
{
    __builtin_amdgcn_raw_buffer_store_b128(
        chunk, __builtin_amdgcn_make_buffer_rsrc(base, 0, bytes, KRM_RAW_BUFFER), (int)offset, 0,
        KRM_COHERENT_STORE);
}

KRM_DEVICE krm_chunk krm_load_coherent(const void *base, uint32_t bytes, uint32_t offset)
{
    return __builtin_amdgcn_raw_buffer_load_b128(
        __builtin_amdgcn_make_buffer_rsrc((void *)base, 0, bytes, KRM_RAW_BUFFER), (int)offset, 0,
        KRM_COHERENT_LOAD);
}

/* A fence would do, but on several dies it also writes back the whole of L2. */
KRM_DEVICE void krm_await_stores(void)
{
#if defined(__GFX12__)
    __asm__ volatile("s_wait_storecnt 0" ::: "memory");
#elif defined(__GFX9__)
    __asm__ volatile("s_waitcnt vmcnt(0)" ::: "memory");
#else
    __asm__ volatile("s_waitcnt_vscnt null, 0" ::: "memory");
#endif
}

#define KRM_JOIN_MARK 0xFFE59B3C7FD16A00ull

/* Every thread of `count` blocks, from 2 to 255, calls this after its coherent stores. It is true
 * in the last block to do so, which may then load them all. `word` is the block's to overwrite.
 *
 * `counter` needs no clearing. It counts only while its upper 56 bits are KRM_JOIN_MARK's, which
 * the first block puts there and the last removes. */
KRM_DEVICE bool krm_arrives_last(KRM_GLOBAL uint64_t *counter, uint32_t count,
                                 KRM_LDS uint32_t *word)
{
    const uint64_t mark = KRM_JOIN_MARK;
    bool leads = krm_thread_index(0) == 0;
    uint64_t seen = leads ? krm_atomic_load(counter) : 0;
    krm_await_stores();
    krm_barrier_shared();
    if (leads) {
        bool first = seen >> 8 != mark >> 8 && krm_atomic_cas(counter, seen, mark + 1) == seen;
        bool last = !first && krm_atomic_add(counter, 1) == mark + count - 1;
        if (last)
            krm_atomic_store(counter, 0);
        *word = last;
    }
    krm_barrier_shared();
    __asm__ volatile("" ::: "memory"); /* no load of the results may come earlier */
    return __builtin_amdgcn_readfirstlane((int)*word);
}
