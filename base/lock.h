/* A lock for the launch path. Releasing it is a plain store, where a mutex takes a second atomic
 * operation; the price is that a thread which finds it taken must poll. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/util.h"

typedef _Atomic bool krm_lock;

void krm_lock_contended(krm_lock *lock);

static inline void krm_lock_take(krm_lock *lock)
{
    if (KRM_RARELY(atomic_exchange_explicit(lock, true, memory_order_acquire)))
        krm_lock_contended(lock);
}

static inline void krm_lock_release(krm_lock *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}
