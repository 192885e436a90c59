/* Launches. The usual one is a few loads and then krm_launch; what is wrong is found out after. */
#include "bindings/hip/internal.h"

#define MAX_NESTING 16

static inline krm_dim3 shape(dim3 size)
{
    return (krm_dim3){size.x, size.y, size.z};
}

static inline bool is_empty(krm_dim3 size)
{
    return !size.x || !size.y || !size.z;
}

/* The code that ROCm gives a launch which Kermes refuses (clr ihipLaunchKernel_validate). */
static hipError_t check_launch(const hip_device *device, const krm_launch_desc *it, bool by_stub)
{
    krm_kernel_info info;
    if (krm_kernel_query(it->kernel, &info))
        return hipErrorInvalidHandle;
    const krm_dim3 grid = it->grid, block = it->block;
    const double threads = (double)block.x * block.y * block.z;
    if (is_empty(grid) || is_empty(block))
        return hipErrorInvalidConfiguration;
    if (threads > device->properties.maxThreadsPerBlock) /* the first is CUDA's */
        return by_stub && !hip_serves_rocm_6() ? hipErrorInvalidConfiguration
                                               : hipErrorInvalidValue;
    if (((uint64_t)grid.x * block.x | (uint64_t)grid.y * block.y | (uint64_t)grid.z * block.z) >>
        32)
        return hipErrorInvalidConfiguration;
    if (it->shared_bytes > device->properties.sharedMemPerBlock - info.shared_bytes ||
        (it->args && it->packed_args) || (!it->args && it->packed_size < info.packed_size))
        return hipErrorInvalidValue;
    return threads > info.max_threads ? hipErrorLaunchFailure : hipSuccess;
}

static hipError_t explain(const hip_stream *stream, const krm_launch_desc *it, bool by_stub,
                          krm_status status)
{
    hipError_t error = hip_translate(status);
    HIP_TRY(status == KRM_ERR_INVALID ? check_launch(stream->device, it, by_stub) : hipSuccess);
    return error;
}

static hipError_t launch_rarely(hip_stream *stream, const krm_launch_desc *it, const void *stub)
{
    HIP_TRY(check_launch(stream->device, it, stub));
    return hip_capture_command(stream, &(hip_command){hipGraphNodeTypeKernel, .launch = *it,
                                                      .function = stub ? stub : it->kernel});
}

KRM_INLINE hipError_t launch(hip_stream *stream, krm_launch_desc it, const void *stub)
{
    krm_launch_desc copy; /* only this has its address taken, so `it` can stay in registers */
    if (KRM_RARELY(stream->capture || is_empty(it.grid)))
        return copy = it, launch_rarely(stream, &copy, stub);
    HIP_TRY(hip_begin_command(stream));
    krm_status status = it.packed_args ? (copy = it, krm_launch_ex(stream->krm, &copy, NULL))
                                       : krm_launch(stream->krm, it.kernel, it.grid, it.block,
                                                    it.shared_bytes, it.args);
    if (KRM_RARELY(status))
        return copy = it, explain(stream, &copy, stub, status);
    return hip_end_command(stream, hipSuccess);
}

KRM_INLINE krm_launch_desc describe(const void *kernel, dim3 grid, dim3 block, size_t shared_bytes,
                                    void **args)
{
    return (krm_launch_desc){sizeof(krm_launch_desc),
                             kernel,
                             shape(grid),
                             shape(block),
                             (uint32_t)KRM_MIN(shared_bytes, UINT32_MAX),
                             .args = args};
}

KRM_INLINE hipError_t read_extra(void **extra, krm_launch_desc *it)
{
    if (!extra)
        return hipSuccess;
    const size_t *size = NULL;
    for (; *extra == HIP_LAUNCH_PARAM_BUFFER_POINTER || *extra == HIP_LAUNCH_PARAM_BUFFER_SIZE;
         extra += 2) {
        if (*extra == HIP_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            it->packed_args = extra[1];
    }
    it->packed_size = size && it->packed_args ? *size : 0;
    return *extra == HIP_LAUNCH_PARAM_END && size && !it->args ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t handle,
                                 void **args, void **extra)
{
    hip_stream *stream;
    krm_launch_desc it = describe(function, (dim3){grid_x, grid_y, grid_z},
                                  (dim3){block_x, block_y, block_z}, shared_bytes, args);
    HIP_CHECK(hip_find_stream(handle, &stream));
    HIP_CHECK(read_extra(extra, &it));
    return hip_done(launch(stream, it, NULL));
}

hipError_t hipLaunchKernel(const void *stub, dim3 grid, dim3 block, void **args,
                           size_t shared_bytes, hipStream_t handle)
{
    hip_stream *stream;
    krm_kernel *kernel;
    HIP_CHECK(hip_find_stream(handle, &stream));
    HIP_CHECK(hip_find_kernel(stream->device, stub, &kernel));
    return hip_done(launch(stream, describe(kernel, grid, block, shared_bytes, args), stub));
}

/* A node's function is a stub, or else a hipFunction_t. */
hipError_t hip_launch_command(hip_device *device, const hipKernelNodeParams *node, hip_command *out)
{
    if (!node || !node->func)
        return hipErrorInvalidValue;
    krm_kernel *kernel;
    bool by_stub = hip_is_registered(node->func);
    if (by_stub)
        HIP_TRY(hip_find_kernel(device, node->func, &kernel));
    *out =
        (hip_command){hipGraphNodeTypeKernel, .function = node->func,
                      .launch = describe(by_stub ? kernel : node->func, node->gridDim,
                                         node->blockDim, node->sharedMemBytes, node->kernelParams)};
    HIP_TRY(read_extra(node->extra, &out->launch));
    return check_launch(device, &out->launch, by_stub);
}

static hipError_t record(hipEvent_t event, hipStream_t stream)
{
    return event ? hipEventRecord(event, stream) : hipSuccess;
}

/* Its grid counts threads. The flag that lets it pass earlier work is not needed to keep order. */
hipError_t hipExtModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z,
                                    unsigned block_x, unsigned block_y, unsigned block_z,
                                    size_t shared_bytes, hipStream_t stream, void **args,
                                    void **extra, hipEvent_t start, hipEvent_t end, unsigned flags)
{
    (void)flags;
    dim3 block = {KRM_MIN(block_x, x), KRM_MIN(block_y, y), KRM_MIN(block_z, z)};
    HIP_NEED(!is_empty(shape(block)) && shared_bytes <= UINT32_MAX, hipErrorInvalidValue);
    HIP_NEED(!(x % block.x || y % block.y || z % block.z),
             HIP_LACKS("a grid that ends in part of a block"));
    HIP_TRY(record(start, stream));
    HIP_TRY(hipModuleLaunchKernel(function, x / block.x, y / block.y, z / block.z, block.x, block.y,
                                  block.z, (unsigned)shared_bytes, stream, args, extra));
    return record(end, stream);
}

/* hip_ext.h once declared it for C++. */
extern HIP_EXPORT __typeof__(hipExtModuleLaunchKernel)
    _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j
    __attribute__((alias("hipExtModuleLaunchKernel")));

hipError_t hipExtLaunchKernel(const void *stub, dim3 grid, dim3 block, void **args,
                              size_t shared_bytes, hipStream_t stream, hipEvent_t start,
                              hipEvent_t end, int flags)
{
    (void)flags;
    HIP_TRY(record(start, stream));
    HIP_TRY(hipLaunchKernel(stub, grid, block, args, shared_bytes, stream));
    return record(end, stream);
}

/* All that makes a launch cooperative here is that its blocks fit on the device at once. */
static hipError_t launch_whole(hipStream_t handle, krm_launch_desc it, const void *stub)
{
    hip_stream *stream;
    krm_occupancy room;
    HIP_TRY(hip_find_stream(handle, &stream));
    if (stub)
        HIP_TRY(hip_find_kernel(stream->device, stub, (krm_kernel **)&it.kernel));
    HIP_TRY(check_launch(stream->device, &it, stub));
    HIP_TRY(hip_from(krm_kernel_occupancy(it.kernel, it.block.x * it.block.y * it.block.z,
                                          it.shared_bytes, &room)));
    if ((double)it.grid.x * it.grid.y * it.grid.z > room.blocks)
        return hipErrorCooperativeLaunchTooLarge;
    return launch(stream, it, stub);
}

hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned grid_x,
                                            unsigned grid_y, unsigned grid_z, unsigned block_x,
                                            unsigned block_y, unsigned block_z,
                                            unsigned shared_bytes, hipStream_t stream, void **args)
{
    dim3 grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
    return hip_done(
        launch_whole(stream, describe(function, grid, block, shared_bytes, args), NULL));
}

hipError_t hipLaunchCooperativeKernel(const void *stub, dim3 grid, dim3 block, void **args,
                                      unsigned shared_bytes, hipStream_t stream)
{
    HIP_NEED(stub, hipErrorInvalidDeviceFunction);
    return hip_done(launch_whole(stream, describe(NULL, grid, block, shared_bytes, args), stub));
}

static hipError_t read_attributes(const hipLaunchAttribute *list, unsigned count, bool *cooperative)
{
    *cooperative = false;
    for (unsigned i = 0; i < count; i++) {
        if (!list || list[i].id != hipLaunchAttributeCooperative)
            return list ? HIP_LACKS("a launch attribute other than `cooperative`")
                        : hipErrorInvalidValue;
        *cooperative = list[i].val.cooperative;
    }
    return hipSuccess;
}

hipError_t hipDrvLaunchKernelEx(const HIP_LAUNCH_CONFIG *it, hipFunction_t function, void **args,
                                void **extra)
{
    bool cooperative;
    HIP_CHECK(it ? read_attributes(it->attrs, it->numAttrs, &cooperative) : hipErrorInvalidValue);
#define SHAPE                                                                         \
    function, it->gridDimX, it->gridDimY, it->gridDimZ, it->blockDimX, it->blockDimY, \
        it->blockDimZ, it->sharedMemBytes, it->hStream, args
    return cooperative ? hipModuleLaunchCooperativeKernel(SHAPE)
                       : hipModuleLaunchKernel(SHAPE, extra);
}

hipError_t hipLaunchKernelExC(const hipLaunchConfig_t *it, const void *stub, void **args)
{
    bool cooperative;
    HIP_CHECK(it ? read_attributes(it->attrs, it->numAttrs, &cooperative) : hipErrorInvalidValue);
    unsigned shared = (unsigned)KRM_MIN(it->dynamicSmemBytes, UINT32_MAX);
    return cooperative ? hipLaunchCooperativeKernel(stub, it->gridDim, it->blockDim, args, shared,
                                                    it->stream)
                       : hipLaunchKernel(stub, it->gridDim, it->blockDim, args, shared, it->stream);
}

/* <<<>>> pushes one, works out the arguments, which may launch too, and calls a stub that pops it.
 */
static _Thread_local struct {
    unsigned count;
    hipLaunchConfig_t entries[MAX_NESTING];
} configurations;

HIP_EXPORT hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                                 hipStream_t stream)
{
    HIP_NEED(configurations.count < MAX_NESTING, hipErrorLaunchOutOfResources);
    configurations.entries[configurations.count++] =
        (hipLaunchConfig_t){grid, block, shared_bytes, .stream = stream};
    return hipSuccess;
}

/* The stub launches whatever this returns, so with none it gets a shape that is refused. */
HIP_EXPORT hipError_t __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                                hipStream_t *stream)
{
    static const hipLaunchConfig_t none;
    const hipLaunchConfig_t *it =
        configurations.count ? &configurations.entries[--configurations.count] : &none;
    *grid = it->gridDim;
    *block = it->blockDim;
    *shared_bytes = it->dynamicSmemBytes;
    *stream = it->stream;
    return it == &none ? hipErrorMissingConfiguration : hipSuccess;
}
