#include "base/lock.h"

#include "base/host.h"

#define SPINS 200 /* several launches' time; after that the holder is asleep or in the kernel */

void krm_lock_contended(krm_lock *lock)
{
    uint64_t start_ns = 0;
    for (uint64_t tries = 0; *lock || atomic_exchange(lock, true); tries++) {
        if (tries < SPINS) {
            krm_spin_hint();
            continue;
        }
        start_ns = start_ns ? start_ns : krm_now_ns();
        krm_sleep_ns(krm_poll_interval_ns(start_ns));
    }
}
