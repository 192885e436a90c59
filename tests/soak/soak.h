/* The soak's parts. docs/testing.md has the method. */
#pragma once

#include <kermes/graph.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { THREADS = 8, WORDS = 4 };
enum { SDMA_BYTES = 256 << 10 }; /* a transfer of this size takes the copy engine */

/* What happened, over all the processes. */
// clang-format off
#define TALLIES(X)                                                                              \
    X(launches) X(checks) X(allocations) X(replays) X(events) X(refusals) X(forks) X(resets)    \
    X(faults) X(ring_laps) X(counter_wraps) X(pointer_wraps) X(excused_violations) X(steps)
// clang-format on
#define TALLY_FIELD(name) _Atomic uint64_t name;
extern struct tallies {
    TALLIES(TALLY_FIELD)
} *tallies;

/* Some words on the GPU, and what they must hold once the work so far has run. */
typedef struct buffer {
    uint32_t *memory;
    uint32_t expected[WORDS];
} buffer;

/* An open device, and what its threads share. */
typedef struct scene {
    krm_device *device;
    _Atomic bool troubled; /* a fault or a reset has been brought on */
    _Atomic bool stopping;
    _Atomic uint64_t launches;
    krm_stream *common;

    pthread_mutex_t baton_lock;
    buffer baton;
    krm_event *baton_passed;
} scene;

/* Says why, and ends the process. */
_Noreturn __attribute__((format(printf, 1, 2))) void give_up(const char *format, ...);
#define MUST(call) ((call) ? give_up("%s: %s", #call, krm_last_error()) : (void)0)

/* worker.c */

krm_status open_kernels(krm_device *device, krm_module **out);

/* Works at random until the scene stops or its device fails. It leaves nothing behind if it stops.
 */
krm_status work(scene *shared, uint64_t seed);

/* Folds and fills on the common stream alone, and checks the results, until its rings have wrapped.
 */
krm_status work_past_pointer_wraps(scene *shared);

/* counters.c */

/* Puts each count of a new device just short of 2^31 or 2^32, as if it had run for long. It also
 * makes every lane, with its scratch, so that the device has nothing more to acquire for good. */
void age_counters(krm_device *device);

/* Tallies the counts that have since crossed those. It must be idle. */
void tally_wraps(krm_device *device);

/* Fills the stream's rings with padding, until their pointers are nearly at 2^32. For PM4. */
void age_rings(krm_stream *stream);
bool rings_have_wrapped(const krm_stream *stream);

/* Waits, tallies the laps of the rings, and trims. Returns how many records of freed blocks the
 * heap keeps for reuse, which depends on how many were ever in use at once. */
long settle(krm_device *device);
