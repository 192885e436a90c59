/* Atomics on global or shared memory, for integers and floating-point types. Each is relaxed,
 * returns the old value, and is atomic across the device. */
#pragma once

#include <kermes/device/attributes.h>

#define KRM_SCOPE_BLOCK __MEMORY_SCOPE_WRKGRP
#define KRM_SCOPE_DEVICE __MEMORY_SCOPE_DEVICE
#define KRM_SCOPE_SYSTEM __MEMORY_SCOPE_SYSTEM

/* `operation` is fetch_add, fetch_sub, fetch_min, fetch_max, fetch_and, fetch_or or
 * fetch_xor. PCIe carries only add, swap and compare-and-swap, so at system scope the compiler is
 * told to make the others from those (LLVM AMDGPUUsage, amdgpu.no.remote.memory). */
#define krm_atomic(operation, pointer, value, scope)                                             \
    __extension__({                                                                              \
        __auto_type krm_at = (pointer);                                                          \
        KRM_TYPE_OF(*krm_at) krm_operand = (value);                                              \
        if ((scope) == KRM_SCOPE_SYSTEM) [[clang::atomic(remote_memory, fine_grained_memory)]] { \
            krm_operand = __scoped_atomic_##operation(krm_at, krm_operand, __ATOMIC_RELAXED,     \
                                                      KRM_SCOPE_SYSTEM);                         \
        } else {                                                                                 \
            krm_operand =                                                                        \
                __scoped_atomic_##operation(krm_at, krm_operand, __ATOMIC_RELAXED, scope);       \
        }                                                                                        \
        krm_operand;                                                                             \
    })

/* The builtins below want one address space for all their operands. */
#define KRM_PLAIN(pointer) ((KRM_TYPE_OF(*(pointer)) *)(pointer))

/* These two work on bits, so they take any type of up to eight bytes. */
#define krm_atomic_swap_in(pointer, value, scope)                                                  \
    __extension__({                                                                                \
        KRM_TYPE_OF(*(pointer)) krm_old, krm_new = (value);                                        \
        __scoped_atomic_exchange(KRM_PLAIN(pointer), &krm_new, &krm_old, __ATOMIC_RELAXED, scope); \
        krm_old;                                                                                   \
    })

#define krm_atomic_cas_in(pointer, expected, desired, scope)                            \
    __extension__({                                                                     \
        KRM_TYPE_OF(*(pointer)) krm_old = (expected), krm_new = (desired);              \
        __scoped_atomic_compare_exchange(KRM_PLAIN(pointer), &krm_old, &krm_new, false, \
                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope);    \
        krm_old;                                                                        \
    })

#define krm_atomic_add(pointer, value) krm_atomic(fetch_add, pointer, value, KRM_SCOPE_DEVICE)
#define krm_atomic_sub(pointer, value) krm_atomic(fetch_sub, pointer, value, KRM_SCOPE_DEVICE)
#define krm_atomic_min(pointer, value) krm_atomic(fetch_min, pointer, value, KRM_SCOPE_DEVICE)
#define krm_atomic_max(pointer, value) krm_atomic(fetch_max, pointer, value, KRM_SCOPE_DEVICE)
#define krm_atomic_and(pointer, value) krm_atomic(fetch_and, pointer, value, KRM_SCOPE_DEVICE)
#define krm_atomic_or(pointer, value) krm_atomic(fetch_or, pointer, value, KRM_SCOPE_DEVICE)
#define krm_atomic_xor(pointer, value) krm_atomic(fetch_xor, pointer, value, KRM_SCOPE_DEVICE)
#define krm_atomic_swap(pointer, value) krm_atomic_swap_in(pointer, value, KRM_SCOPE_DEVICE)
#define krm_atomic_cas(pointer, expected, desired) \
    krm_atomic_cas_in(pointer, expected, desired, KRM_SCOPE_DEVICE)

#define krm_atomic_load(pointer)                                                                   \
    __extension__({                                                                                \
        KRM_TYPE_OF(*(pointer)) krm_loaded;                                                        \
        __scoped_atomic_load(KRM_PLAIN(pointer), &krm_loaded, __ATOMIC_RELAXED, KRM_SCOPE_DEVICE); \
        krm_loaded;                                                                                \
    })

#define krm_atomic_store(pointer, value)                                         \
    __extension__({                                                              \
        KRM_TYPE_OF(*(pointer)) krm_stored = (value);                            \
        __scoped_atomic_store(KRM_PLAIN(pointer), &krm_stored, __ATOMIC_RELAXED, \
                              KRM_SCOPE_DEVICE);                                 \
    })

/* Orders this thread's accesses for all within `scope`. Beyond a block, that also orders the
 * kernel against all other work on its stream. */
#define krm_fence(scope) __scoped_atomic_thread_fence(__ATOMIC_SEQ_CST, scope)
