/* Checks copies and fills, and runs them. */
#include <stdlib.h>

#include "bindings/hip/internal.h"

#define BOUNCE_BYTES KRM_MIB(16)

static bool is_empty(const hip_transfer *it)
{
    return !it->width || !it->rows || !it->slices;
}

/* Whether one side is memory that a GPU knows, and if so whether it is whole. */
static hipError_t check_side(const hip_transfer *it, const char *start, size_t pitch, size_t slice,
                             bool *known)
{
    hip_allocation found;
    if (!start)
        return hipErrorInvalidValue;
    if (!hip_locate(start, &found))
        return hipSuccess;
    *known = true;
    size_t room = found.size - (size_t)(start - found.base);
    __extension__ unsigned __int128 span = it->width + (unsigned __int128)(it->rows - 1) * pitch;
    return span <= room && (it->slices == 1 || slice <= (room - span) / (it->slices - 1))
               ? hipSuccess
               : hipErrorInvalidValue;
}

hipError_t hip_copy_command(hip_transfer it, hipMemcpyKind kind, hip_command *out)
{
    *out = (hip_command){hipGraphNodeTypeMemcpy, .transfer = it};
    if (is_empty(&it))
        return hipSuccess;
    if ((unsigned)kind > hipMemcpyDefault && kind != hipMemcpyDeviceToDeviceNoCU)
        return hipErrorInvalidMemcpyDirection;
    if (it.width > it.to_pitch || it.width > it.from_pitch)
        return hipErrorInvalidPitchValue;
    bool known = false;
    HIP_TRY(check_side(&it, it.to, it.to_pitch, it.to_slice, &known));
    HIP_TRY(check_side(&it, it.from, it.from_pitch, it.from_slice, &known));
    return known || kind == hipMemcpyHostToHost || kind == hipMemcpyDefault ? hipSuccess
                                                                            : hipErrorInvalidValue;
}

static char *corner(hipPitchedPtr block, hipPos at)
{
    return block.ptr ? (char *)block.ptr + (at.z * block.ysize + at.y) * block.pitch + at.x : NULL;
}

hipError_t hip_copy_3d_command(const hipMemcpy3DParms *copy, hip_command *out)
{
    if (!copy || copy->srcArray || copy->dstArray)
        return hipErrorInvalidValue;
    const hipPitchedPtr to = copy->dstPtr, from = copy->srcPtr;
    return hip_copy_command((hip_transfer){corner(to, copy->dstPos), corner(from, copy->srcPos),
                                           to.pitch, from.pitch, to.pitch * to.ysize,
                                           from.pitch * from.ysize, copy->extent.width,
                                           copy->extent.height, .slices = copy->extent.depth},
                            copy->kind, out);
}

hipError_t hip_fill_command(const hipMemsetParams *fill, hip_command *out)
{
    static const uint32_t masks[] = {[1] = 0xFF, [2] = 0xFFFF, [4] = UINT32_MAX};
    size_t width;
    if (!fill || fill->elementSize > 4 || !masks[fill->elementSize] ||
        __builtin_mul_overflow(fill->width, fill->elementSize, &width))
        return hipErrorInvalidValue;
    uint32_t mask = masks[fill->elementSize];
    hip_transfer it = {fill->dst,      .to_pitch = fill->height > 1 ? fill->pitch : width,
                       .width = width, .rows = fill->height,
                       .slices = 1,    .pattern = (fill->value & mask) * (UINT32_MAX / mask)};
    *out = (hip_command){hipGraphNodeTypeMemset, .transfer = it};
    if (is_empty(&it))
        return hipSuccess;
    bool known = false;
    HIP_TRY(check_side(&it, it.to, it.to_pitch, 0, &known));
    return known && width <= it.to_pitch ? hipSuccess : hipErrorInvalidValue;
}

krm_status hip_queue_transfer(krm_stream *stream, const hip_transfer *it)
{
    if (is_empty(it))
        return KRM_OK;
    if (!it->from)
        return krm_fill_2d(stream, it->to, it->to_pitch, it->pattern, it->width, it->rows);
    krm_status status = KRM_OK;
    for (size_t i = 0; !status && i < it->slices; i++)
        status = krm_copy_2d(stream, it->to + i * it->to_slice, it->to_pitch,
                             it->from + i * it->from_slice, it->from_pitch, it->width, it->rows);
    return status;
}

static hip_device *owner_of(const void *ptr)
{
    hip_allocation found;
    return hip_locate(ptr, &found) && found.kind == HIP_DEVICE ? found.device : NULL;
}

static krm_status bounce(krm_stream *writer, krm_stream *reader, const hip_transfer *it)
{
    size_t width = KRM_MIN(it->width, BOUNCE_BYTES), rows = KRM_MIN(it->rows, BOUNCE_BYTES / width);
    char *buffer = malloc(width * rows);
    krm_status status = buffer ? KRM_OK : KRM_ERR_NO_MEMORY;
    for (size_t z = 0; !status && z < it->slices; z++) {
        for (size_t y = 0; !status && y < it->rows; y += rows) {
            for (size_t x = 0; !status && x < it->width; x += width) {
                size_t across = KRM_MIN(width, it->width - x), down = KRM_MIN(rows, it->rows - y);
                const char *from = it->from + z * it->from_slice + y * it->from_pitch + x;
                char *to = it->to + z * it->to_slice + y * it->to_pitch + x;
                status = krm_copy_2d(reader, buffer, across, from, it->from_pitch, across, down);
                if (!status)
                    status = krm_copy_2d(writer, to, it->to_pitch, buffer, across, across, down);
            }
        }
    }
    free(buffer);
    return status;
}

static hipError_t helper_on(hip_device *device, hip_stream **out)
{
    *out = device->null_stream;
    return hip_begin_command(*out);
}

/* The host reads ordinary memory at once, which a host function that the stream follows, through an
 * event or the null stream, may not have written yet. */
static bool may_pass_host_function(const hip_transfer *it)
{
    return it->from && hip_has_host_functions() && !hip_locate(it->from, &(hip_allocation){0});
}

/* Another device's memory is moved by that device, while the caller waits. */
hipError_t hip_run_transfer(hip_stream *stream, const hip_transfer *it)
{
    uint64_t waits = stream->risky_waits;
    if (waits != stream->finished_waits && may_pass_host_function(it)) {
        HIP_TRY(hip_from(krm_stream_sync(stream->krm)));
        stream->finished_waits = waits;
    }
    bool may_cross = hip_device_count > 1 && !is_empty(it);
    hip_device *to = may_cross ? owner_of(it->to) : NULL;
    hip_device *from = may_cross && it->from ? owner_of(it->from) : NULL;
    to = to ? to : from ? from : stream->device;
    from = from ? from : to;
    if (to == stream->device && from == stream->device)
        return hip_from(hip_queue_transfer(stream->krm, it));
    hip_stream *writer = stream, *reader = stream;
    HIP_TRY(hip_from(krm_stream_sync(stream->krm)));
    if (to != stream->device)
        HIP_TRY(helper_on(to, &writer));
    if (from != stream->device)
        HIP_TRY(helper_on(from, &reader));
    HIP_TRY(hip_from(to == from ? hip_queue_transfer(writer->krm, it)
                                : bounce(writer->krm, reader->krm, it)));
    return hip_from(krm_stream_sync(writer->krm));
}
