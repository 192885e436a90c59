// What conformance.hip cannot ask of AMD's 6.3.3: CUDA's names, ROCm 7's rules, failures, several
// GPUs, and what only ours does. Its arguments name the cases.
#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <pthread.h>
#include <semaphore.h>

#define OK(...) assert((int)(__VA_ARGS__) == 0)

__global__ void step(int *values, int digit)
{
    values[threadIdx.x] = values[threadIdx.x] * 10 + digit;
}

__global__ void speak(int number)
{
    printf("said %d\n", number);
    assert(number > 0);
}

__managed__ int counter = 4;
__constant__ int weights[2];

__global__ void weigh()
{
    counter = counter * weights[1] + warpSize;
}

__host__ __device__ int side()
{
#ifdef __CUDA_ARCH__
    return 1;
#else
    return 2;
#endif
}

__global__ void tell_side(int *out)
{
    *out = side();
}

static int *zeros(size_t count = 1)
{
    int *made;
    OK(cudaMalloc(&made, count * sizeof *made));
    OK(cudaMemset(made, 0, count * sizeof *made));
    return made;
}

static int fetch(const int *from)
{
    int value;
    OK(cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static void cuda()
{
    cudaDeviceProp properties;
    int lanes, *value = zeros(), given[] = {0, 100};
    OK(cudaGetDeviceProperties(&properties, 0));
    OK(cudaDeviceGetAttribute(&lanes, cudaDevAttrWarpSize, 0));
    assert(properties.warpSize == 32 && lanes == 32 && properties.major == 8);
    OK(cudaMemcpyToSymbol(weights, given, sizeof given));
    weigh<<<1, 1>>>();
    tell_side<<<1, 1>>>(value);
    assert(fetch(value) == 1 && side() == 2 && counter == 432);
    volatile float real = -2.25f;
    assert(abs(real) == 2.25f && rsqrtf(-real) == 1 / 1.5f && (float)__nv_bfloat16(real) == real);

    step<<<1, 2048>>>(value, 1);
    OK(cudaDeviceSynchronize());
    assert(!strcmp(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidConfiguration"));
    OK(cudaFreeAsync(nullptr, 0));
    OK(cudaGetLastError());
    assert(cudaDeviceSetLimit(cudaLimitStackSize, 8192) == cudaErrorSetOnActiveProcess);
    OK(cudaDeviceReset());
    assert(cudaFree(value) == cudaErrorInvalidValue && counter == 432);
}

static void callbacks()
{
    static int calls;
    // More than may be pending at once.
    for (int i = 0; i < 150; i++)
        OK(cudaLaunchHostFunc(
            0, [](void *index) { assert(calls++ == (int)(size_t)index); }, (void *)(size_t)i));
    OK(cudaStreamSynchronize(0));
    assert(calls == 150);
}

static void graphs()
{
    cudaStream_t stream, other;
    cudaEvent_t event;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    int *brief, *out = zeros();
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    OK(cudaEventCreate(&event));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&brief, sizeof *brief, stream));
    OK(cudaMemcpyAsync(brief, out, sizeof *out, cudaMemcpyDefault, stream));
    step<<<1, 1, 0, stream>>>(brief, 3);
    OK(cudaLaunchHostFunc(stream, [](void *) {}, nullptr));
    OK(cudaMemcpyAsync(out, brief, sizeof *out, cudaMemcpyDefault, stream));
    OK(cudaFreeAsync(brief, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&exec, graph));
    OK(cudaGraphDestroy(graph));
    OK(cudaGraphLaunch(exec, stream));
    OK(cudaGraphLaunch(exec, other)); // after the first, though on another stream
    OK(cudaGraphExecDestroy(exec));
    OK(cudaDeviceSynchronize());
    assert(fetch(out) == 33);
    cudaPointerAttributes gone;
    OK(cudaPointerGetAttributes(&gone, brief));
    assert(gone.type == cudaMemoryTypeUnregistered);

    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaEventRecord(event, stream));
    OK(cudaStreamWaitEvent(other, event));
    step<<<1, 1, 0, other>>>(out, 1);
    assert(cudaStreamEndCapture(other, &graph) == cudaErrorStreamCaptureUnmatched);
    assert(cudaStreamEndCapture(stream, &graph) == cudaErrorStreamCaptureUnjoined);

    cudaGraphNode_t first, second;
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphAddEmptyNode(&first, graph, nullptr, 0));
    OK(cudaGraphAddEmptyNode(&second, graph, &first, 1));
    OK(cudaGraphAddDependencies(graph, &second, &first, 1));
    assert(cudaGraphInstantiate(&exec, graph) == cudaErrorInvalidValue);
    OK(cudaGraphDestroy(graph));
}

// A blocking stream gets memory that another still uses, with only the null stream between them.
static void pool()
{
    static sem_t go;
    cudaStream_t first, second;
    int *old, *fresh;
    OK(sem_init(&go, 0, 0));
    OK(cudaStreamCreate(&first));
    OK(cudaStreamCreateWithPriority(&second, 0, -1));
    OK(cudaMallocAsync(&old, sizeof *old, 0));
    OK(cudaLaunchHostFunc(first, [](void *) { sem_wait(&go); }, nullptr));
    OK(cudaMemsetAsync(old, 1, sizeof *old, first));
    OK(cudaFreeAsync(old, 0));
    OK(cudaMallocAsync(&fresh, sizeof *fresh, 0));
    OK(cudaMemsetAsync(fresh, 0, sizeof *fresh, second));
    sem_post(&go);
    assert(fresh == old && fetch(fresh) == 0);
}

// Each thread's stream is ordered with the null stream, whichever thread uses that.
static void threads()
{
    pthread_t all[4];
    for (pthread_t &thread : all) {
        const auto work = [](void *) -> void * {
            int *value = zeros();
            for (int i = 1; i <= 8; i++)
                step<<<1, 1, 0, i % 2 ? cudaStreamPerThread : 0>>>(value, i);
            assert(fetch(value) == 12345678);
            return nullptr;
        };
        OK(pthread_create(&thread, nullptr, work, nullptr));
    }
    for (pthread_t thread : all)
        OK(pthread_join(thread, nullptr));
}

static void two_gpus()
{
    int *first = zeros(), *pinned;
    OK(cudaMallocHost(&pinned, sizeof *pinned));
    *pinned = 0;
    step<<<1, 1>>>(first, 1);
    OK(cudaSetDevice(1));
    int *second = zeros();
    OK(cudaMemcpyPeer(second, 1, first, 0, sizeof *first));
    step<<<1, 1>>>(second, 2);
    step<<<1, 1>>>(pinned, 7);
    assert(fetch(second) == 12 && fetch(first) == 1 && *pinned == 7);
    OK(cudaFree(first));
    OK(cudaFreeHost(pinned));
}

static void devices()
{
    int count;
    char address[16] = "";
    cudaGetDeviceCount(&count);
    cudaDeviceGetPCIBusId(address, sizeof address, 0);
    printf("%d %s\n", count, address);
}

static void fault()
{
    step<<<1, 1>>>((int *)0x10000, 1);
    assert(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
    assert(cudaGetLastError() == cudaErrorIllegalAddress);
    assert(cudaGetLastError() == cudaErrorIllegalAddress);
    puts("survived");
}

static void assertion()
{
    speak<<<1, 1>>>(0);
    assert(cudaDeviceSynchronize() == cudaErrorAssert);
}

static void leaving()
{
    speak<<<1, 1>>>(1);
    OK(cudaLaunchHostFunc(0, [](void *) { exit(3); }, nullptr));
    cudaDeviceSynchronize();
}

static void unfinished()
{
    speak<<<1, 1>>>(5);
}

#include <hip/hip_runtime_api.h>

extern "C" hipError_t hipMallocArray(void *);

static void lacking()
{
    for (int i = 0; i < 2; i++)
        assert(hipMallocArray(nullptr) == hipErrorNotSupported);
    assert(hipGetLastError() == hipErrorNotSupported);
    hipModule_t module;
    assert(hipModuleLoadData(&module, "neither ELF nor a bundle") == hipErrorInvalidImage);
}

// As ggml's pool grows.
static void mapping()
{
    hipMemAllocationProp kind = {hipMemAllocationTypePinned, 0, {hipMemLocationTypeDevice, 0}};
    hipMemAccessDesc rights = {kind.location, hipMemAccessFlagsProtReadWrite};
    size_t granule;
    char *range;
    OK(hipMemGetAllocationGranularity(&granule, &kind, hipMemAllocationGranularityRecommended));
    OK(hipMemAddressReserve((void **)&range, 8 * granule, 0, nullptr, 0));
    for (int i = 0; i < 2; i++) {
        hipMemGenericAllocationHandle_t handle;
        OK(hipMemCreate(&handle, granule, &kind, 0));
        OK(hipMemMap(range + i * granule, granule, 0, handle, 0));
        assert(hipMemMap(range + 4 * granule, granule, 0, handle, 0) == hipErrorNotSupported);
        OK(hipMemRelease(handle));
        OK(hipMemSetAccess(range + i * granule, granule, &rights, 1));
    }
    int *across = (int *)(range + granule) - 1;
    OK(hipMemset(across, 0, 8));
    step<<<1, 2>>>(across, 6);
    assert(fetch(across + 1) == 6);
    OK(hipMemUnmap(range, 2 * granule));
    OK(hipMemAddressFree(range, 8 * granule));
}

static void cooperative()
{
    int *value = zeros(), digit = 4;
    void *args[] = {&value, &digit};
    OK(hipLaunchCooperativeKernel(step, 1, 1, args));
    assert(hipLaunchCooperativeKernel(step, 1 << 20, 1, args) == hipErrorCooperativeLaunchTooLarge);
    assert(fetch(value) == 4);
}

// Other streams share the held one's queue, and their copies from ordinary memory must not wait.
static void held_queue()
{
    static sem_t go;
    cudaStream_t streams[6];
    int *values = zeros(64 * 6), one = 1;
    OK(cudaDeviceSynchronize());
    OK(sem_init(&go, 0, 0));
    for (cudaStream_t &stream : streams) {
        OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        step<<<1, 1, 0, stream>>>(values, 0);
        OK(cudaStreamSynchronize(stream));
    }
    OK(cudaLaunchHostFunc(streams[0], [](void *) { sem_wait(&go); }, nullptr));
    for (int i = 1; i < 6; i++)
        OK(cudaMemcpyAsync(values + 64 * i, &one, sizeof one, cudaMemcpyHostToDevice, streams[i]));
    sem_post(&go);
    OK(cudaDeviceSynchronize());
    assert(fetch(values + 64 * 5) == 1);
}

// The capture also waits for work outside it.
static void temporaries()
{
    cudaStream_t stream, outside;
    cudaEvent_t done;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    int *total = zeros(), *first = nullptr;
    OK(cudaStreamCreate(&stream) || cudaStreamCreate(&outside) || cudaEventCreate(&done));
    step<<<1, 1, 0, outside>>>(total, 9);
    OK(cudaEventRecord(done, outside));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaStreamWaitEvent(stream, done));
    for (int digit = 1; digit <= 3; digit++) {
        int *one, *other;
        OK(cudaMallocAsync(&one, 4096, stream) || cudaMallocAsync(&other, 256, stream));
        first = first ? first : one;
        assert(one == first && other != one);
        OK(cudaMemcpyAsync(one, total, sizeof *one, cudaMemcpyDeviceToDevice, stream));
        step<<<1, 1, 0, stream>>>(one, digit);
        OK(cudaMemcpyAsync(total, one, sizeof *one, cudaMemcpyDeviceToDevice, stream));
        OK(cudaFreeAsync(one, stream) || cudaFreeAsync(other, stream));
    }
    OK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&exec, graph));
    OK(cudaGraphDestroy(graph) || cudaGraphLaunch(exec, stream) || cudaGraphLaunch(exec, stream));
    assert(fetch(total) == 9123123);
    OK(cudaGraphExecDestroy(exec));
    assert(cudaFree(first) != cudaSuccess);
}

int main(int argc, char **argv)
{
#define CASE(name) !strcmp(argv[i], #name) ? name():
    for (int i = 1; i < argc; i++)
        CASE(cuda) CASE(callbacks) CASE(graphs) CASE(threads) CASE(two_gpus) CASE(devices)
        CASE(fault) CASE(assertion) CASE(unfinished) CASE(lacking) CASE(mapping)
        CASE(cooperative) CASE(leaving) CASE(pool) CASE(held_queue) CASE(temporaries) abort();
}
