/* Host functions in a stream's order. Each has a thread, which waits for the work before it, and a
 * descriptor, which the work after it waits for. */
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "bindings/hip/internal.h"

/* With this many waiting, the caller waits too. */
#define MAX_PENDING 128

typedef struct pending {
    hipHostNodeParams call;
    krm_event *before;
    int done_fd;
} pending;

static sem_t room;

__attribute__((constructor)) static void make_room(void)
{
    sem_init(&room, 0, MAX_PENDING);
}

bool hip_has_host_functions(void)
{
    int free_places;
    return !sem_getvalue(&room, &free_places) && free_places < MAX_PENDING;
}

typedef struct callback {
    hipStreamCallback_t function;
    hipStream_t stream;
    void *data;
} callback;

static void call_back(void *context)
{
    callback it = *(callback *)context;
    free(context);
    it.function(it.stream, hip_this_thread.last_result, it.data);
}

static void finish(pending *it)
{
    if (it->done_fd >= 0) {
        eventfd_write(it->done_fd, 1);
        close(it->done_fd);
    }
    krm_event_destroy(it->before);
    free(it);
    sem_post(&room);
}

static void *wait_and_call(void *context)
{
    pending *it = context;
    hip_this_thread.holds_stream = true;
    /* After a failure only a callback runs, since it can be told. */
    if (!hip_done(hip_from(krm_event_wait(it->before, KRM_FOREVER))) || it->call.fn == call_back)
        it->call.fn(it->call.userData);
    finish(it);
    return NULL;
}

/* The thread must not take the program's signals. */
static bool start_thread(pending *it)
{
    sigset_t all, original;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    int error = pthread_create(&thread, NULL, wait_and_call, it);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    if (!error)
        pthread_detach(thread);
    return !error;
}

static hipError_t hold_stream(hip_stream *stream, pending *it)
{
    if ((it->done_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return hipErrorOperatingSystem;
    HIP_TRY(hip_from(krm_event_create(stream->device->krm, NULL, &it->before)));
    HIP_TRY(hip_from(krm_event_record(it->before, stream->krm)));
    return hip_from(krm_stream_wait_readable(stream->krm, it->done_fd));
}

hipError_t hip_run_host_function(hip_stream *stream, hipHostNodeParams call)
{
    pending *it = calloc(1, sizeof *it);
    if (!it)
        return hipErrorOutOfMemory;
    TEMP_FAILURE_RETRY(sem_wait(&room));
    it->call = call;
    hipError_t error = hold_stream(stream, it);
    if (!error && start_thread(it))
        return hipSuccess;
    finish(it);
    return error ? error : hipErrorOutOfMemory;
}

hipError_t hipLaunchHostFunc(hipStream_t handle, hipHostFn_t function, void *data)
{
    hip_stream *stream;
    HIP_NEED(function, hipErrorInvalidValue);
    HIP_CHECK(hip_find_stream(handle, &stream));
    return hip_done(
        hip_submit(stream, &(hip_command){hipGraphNodeTypeHost, .host = {function, data}}));
}

hipError_t hipStreamAddCallback(hipStream_t handle, hipStreamCallback_t function, void *data,
                                unsigned flags)
{
    hip_stream *stream;
    HIP_NEED(function && !flags, hipErrorInvalidValue);
    HIP_CHECK(hip_find_stream(handle, &stream));
    HIP_CHECK(hip_check_not_capturing(stream));
    callback *it = malloc(sizeof *it);
    HIP_NEED(it, hipErrorOutOfMemory);
    *it = (callback){function, handle, data};
    hipError_t error = hipLaunchHostFunc(handle, call_back, it);
    if (error)
        free(it);
    return error; // NOLINT(clang-analyzer-unix.Malloc): call_back frees it
}
