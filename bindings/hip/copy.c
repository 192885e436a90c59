/* The many names of a copy and of a fill. */
#include "bindings/hip/internal.h"

enum { ASYNC = false, SYNC = true };

static bool is_on_device(const void *ptr, bool whole)
{
    hip_allocation it;
    return hip_locate(ptr, &it) && it.kind == HIP_DEVICE && (!whole || it.base == ptr);
}

/* Even the synchronous calls do not wait for these (clr ihipMemcpy and ihipMemset). */
static bool stays_on_device(const hip_transfer *it)
{
    return it->from ? is_on_device(it->to, false) && is_on_device(it->from, false)
                    : is_on_device(it->to, true);
}

static hipError_t submit(const hip_command *command, hipStream_t handle, bool waits)
{
    hip_stream *stream;
    HIP_TRY(hip_find_stream(handle, &stream));
    if (waits) {
        HIP_TRY(hip_is_null_stream(handle)
                    ? hip_check_implicit_wait(stream->device, hipErrorStreamCaptureImplicit)
                    : hip_check_not_capturing(stream));
    }
    HIP_TRY(hip_submit(stream, command));
    return waits && !stays_on_device(&command->transfer) ? hip_from(krm_stream_sync(stream->krm))
                                                         : hipSuccess;
}

static hipError_t copy(hip_transfer transfer, hipMemcpyKind kind, hipStream_t stream, bool waits)
{
    hip_command command;
    HIP_CHECK(hip_copy_command(transfer, kind, &command));
    return hip_done(submit(&command, stream, waits));
}

static hip_transfer rectangle(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t rows)
{
    return (hip_transfer){to,           from,       to_pitch, from_pitch, .width = width,
                          .rows = rows, .slices = 1};
}

static hipError_t copy_3d(const hipMemcpy3DParms *parameters, hipStream_t stream, bool waits)
{
    hip_command command;
    HIP_CHECK(hip_copy_3d_command(parameters, &command));
    return hip_done(submit(&command, stream, waits));
}

/* One of `to` and `from` is the host's shadow of a variable. */
static hipError_t copy_symbol(bool to_symbol, const void *to, const void *from, size_t size,
                              size_t offset, hipMemcpyKind kind, hipStream_t stream, bool waits)
{
    char *variable;
    size_t room;
    HIP_NEED(kind != hipMemcpyHostToHost &&
                 kind != (to_symbol ? hipMemcpyDeviceToHost : hipMemcpyHostToDevice),
             hipErrorInvalidMemcpyDirection);
    HIP_CHECK(hip_find_variable(to_symbol ? to : from, (void **)&variable, &room));
    HIP_NEED(offset <= room && size <= room - offset, hipErrorInvalidValue);
    return copy(to_symbol ? hip_flat_copy(variable + offset, from, size)
                          : hip_flat_copy((void *)to, variable + offset, size),
                kind, stream, waits);
}

static hipError_t fill(void *to, unsigned value, unsigned element_bytes, size_t pitch, size_t count,
                       size_t rows, hipStream_t stream, bool waits)
{
    hip_command command;
    HIP_CHECK(hip_fill_command(&(hipMemsetParams){to, element_bytes, rows, pitch, value, count},
                               &command));
    return hip_done(submit(&command, stream, waits));
}

static hipError_t copy_peer(hip_transfer transfer, int to, int from, hipStream_t stream, bool waits)
{
    hip_device *device;
    HIP_CHECK(hip_device_at(to, &device));
    HIP_CHECK(hip_device_at(from, &device));
    return copy(transfer, hipMemcpyDeviceToDevice, stream, waits);
}

/* Defines a call and its Async form, whose `stream` and `waits` the body passes on. */
#define UNWRAP(...) __VA_ARGS__
#define DEFINE(name, parameters, stream_value, waits_value, ...) \
    HIP_EXPORT hipError_t name(UNWRAP parameters)                \
    {                                                            \
        hipStream_t stream = (stream_value);                     \
        const bool waits = (waits_value);                        \
        return __VA_ARGS__;                                      \
    }
#define BOTH(name, parameters, ...)                   \
    DEFINE(name, parameters, NULL, SYNC, __VA_ARGS__) \
    DEFINE(name##Async, (UNWRAP parameters, hipStream_t given), given, ASYNC, __VA_ARGS__)
/* And the forms whose null stream is the thread's own. */
#define ALL(name, parameters, ...)                                                                \
    BOTH(name, parameters, __VA_ARGS__)                                                           \
    DEFINE(name##_spt, parameters, hipStreamPerThread, SYNC, __VA_ARGS__)                         \
    DEFINE(name##Async_spt, (UNWRAP parameters, hipStream_t given), hip_per_thread(given), ASYNC, \
           __VA_ARGS__)

// clang-format off
#define FLAT hip_flat_copy(to, from, size)
ALL(hipMemcpy, (void *to, const void *from, size_t size, hipMemcpyKind kind),
    copy(FLAT, kind, stream, waits))
DEFINE(hipMemcpyWithStream,
       (void *to, const void *from, size_t size, hipMemcpyKind kind, hipStream_t given), given,
       SYNC, copy(FLAT, kind, stream, waits))
BOTH(hipMemcpyHtoD, (void *to, const void *from, size_t size),
     copy(FLAT, hipMemcpyHostToDevice, stream, waits))
BOTH(hipMemcpyDtoH, (void *to, void *from, size_t size),
     copy(FLAT, hipMemcpyDeviceToHost, stream, waits))
BOTH(hipMemcpyDtoD, (void *to, void *from, size_t size),
     copy(FLAT, hipMemcpyDeviceToDevice, stream, waits))
ALL(hipMemcpyPeer, (void *to, int to_device, const void *from, int from_device, size_t size),
    copy_peer(FLAT, to_device, from_device, stream, waits))
ALL(hipMemcpy2D, (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                  size_t rows, hipMemcpyKind kind),
    copy(rectangle(to, to_pitch, from, from_pitch, width, rows), kind, stream, waits))
ALL(hipMemcpy3D, (const hipMemcpy3DParms *parameters), copy_3d(parameters, stream, waits))
ALL(hipMemcpyToSymbol,
    (const void *to, const void *from, size_t size, size_t offset, hipMemcpyKind kind),
    copy_symbol(true, to, from, size, offset, kind, stream, waits))
ALL(hipMemcpyFromSymbol,
    (void *to, const void *from, size_t size, size_t offset, hipMemcpyKind kind),
    copy_symbol(false, to, from, size, offset, kind, stream, waits))

ALL(hipMemset, (void *to, int value, size_t count),
    fill(to, (unsigned)value, 1, 0, count, 1, stream, waits))
ALL(hipMemset2D, (void *to, size_t pitch, int value, size_t width, size_t rows),
    fill(to, (unsigned)value, 1, pitch, width, rows, stream, waits))
BOTH(hipMemsetD8, (void *to, unsigned char value, size_t count),
     fill(to, value, 1, 0, count, 1, stream, waits))
BOTH(hipMemsetD16, (void *to, unsigned short value, size_t count),
     fill(to, value, 2, 0, count, 1, stream, waits))
BOTH(hipMemsetD32, (void *to, int value, size_t count),
     fill(to, (unsigned)value, 4, 0, count, 1, stream, waits))
// clang-format on
