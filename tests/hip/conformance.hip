// Prints what HIP answers, a line for each question. AMD's library must print the same lines as
// ours (tests/conformance/hip_api.py), and answers.txt keeps them for tests that have only ours.
// It takes the path of module.device.c's code object.
#include <hip/hip_runtime.h>

#include <fstream>
#include <iterator>
#include <thread>
#include <vector>

#define ASK(...) printf("%s: %s\n", #__VA_ARGS__, hipGetErrorName(__VA_ARGS__))
#define SHOW(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define OK(...) need(__VA_ARGS__, #__VA_ARGS__)

static void need(hipError_t error, const char *call)
{
    if (error)
        printf("FAILED %s: %s\n", call, hipGetErrorName(error));
}

constexpr int N = 256, BYTES = N * sizeof(int);

__device__ int table[4] = {1, 2, 3, 4};
static __constant__ int factor;
__managed__ int shared_count = 5;

// Its steps do not commute, so a wrong order shows.
__global__ void step(int *values, int digit)
{
    values[threadIdx.x] = values[threadIdx.x] * 10 + digit;
}

template <class T> __global__ void __launch_bounds__(128) reverse(T *values)
{
    __shared__ T fixed[128];
    extern __shared__ int dynamic[];
    fixed[threadIdx.x] = dynamic[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = fixed[127 - threadIdx.x] + dynamic[127 - threadIdx.x];
}

static __global__ void use_variables(int *out)
{
    *out = table[2] * factor;
    table[0] = shared_count++;
}

__global__ void wait_for_host(volatile int *gate)
{
    while (!__atomic_load_n(gate, __ATOMIC_ACQUIRE))
        __builtin_amdgcn_s_sleep(8);
}

static int *device, *other, *pinned, *gate, host[N];
static hipStream_t blocking, second, apart;
static hipEvent_t event, later;

static int first_of(const int *values)
{
    int value = -1;
    OK(hipMemcpy(&value, values, sizeof value, hipMemcpyDefault));
    return value;
}

static long long sum_of(const int *values)
{
    long long sum = 0;
    OK(hipMemcpy(host, values, BYTES, hipMemcpyDeviceToHost));
    for (int value : host)
        sum = (sum * 31 + value) % 1000000007;
    return sum;
}

static void start(const char *topic)
{
    printf("\n# %s\n", topic);
    OK(hipMemset(device, 0, BYTES));
    OK(hipDeviceSynchronize());
    (void)hipGetLastError();
}

static void hold(hipStream_t stream)
{
    *gate = 0;
    wait_for_host<<<1, 1, 0, stream>>>(gate);
}

static void release()
{
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
}

static void devices()
{
    start("devices");
    int count, value;
    size_t free_bytes, total;
    char address[32];
    hipDeviceProp_t it;
    OK(hipGetDeviceCount(&count));
    OK(hipGetDeviceProperties(&it, 0));
    printf("%s\n", it.gcnArchName);
    SHOW(count), SHOW(it.major), SHOW(it.minor), SHOW(it.warpSize), SHOW(it.multiProcessorCount);
    SHOW(it.maxThreadsPerBlock), SHOW(it.maxThreadsDim[2]), SHOW(it.maxThreadsPerMultiProcessor);
    SHOW(it.maxGridSize[0]), SHOW(it.maxGridSize[1]), SHOW(it.sharedMemPerBlock);
    SHOW(it.maxSharedMemoryPerMultiProcessor), SHOW(it.clockRate), SHOW(it.memoryBusWidth);
    SHOW(it.pciBusID), SHOW(it.integrated), SHOW(it.canMapHostMemory), SHOW(it.arch.hasDoubles);
    OK(hipDeviceGetAttribute(&value, hipDeviceAttributeWarpSize, 0));
    SHOW(value);
    OK(hipDeviceGetAttribute(&value, hipDeviceAttributeMultiprocessorCount, 0));
    SHOW(value);
    OK(hipDeviceGetAttribute(&value, hipDeviceAttributeWallClockRate, 0));
    SHOW(value);
    OK(hipDeviceGetPCIBusId(address, sizeof address, 0));
    puts(address);
    ASK(hipDeviceGetByPCIBusId(&value, address));
    ASK(hipDeviceGetByPCIBusId(&value, "nonsense"));
    OK(hipMemGetInfo(&free_bytes, &total));
    SHOW(free_bytes > total / 2 && free_bytes < total && total == it.totalGlobalMem);
    ASK(hipGetDeviceCount(nullptr));
    ASK(hipSetDevice(count));
    ASK(hipSetDevice(-1));
    ASK(hipGetDeviceProperties(nullptr, 0));
    ASK(hipGetDeviceProperties(&it, count));
    ASK(hipDeviceGetAttribute(&value, (hipDeviceAttribute_t)5000, 0));
    ASK(hipInit(1));
    ASK(hipSetDeviceFlags(0x100));
    ASK(hipDeviceCanAccessPeer(&value, 0, count));
    ASK(hipDeviceEnablePeerAccess(0, 0));
    int least, greatest;
    OK(hipDeviceGetStreamPriorityRange(&least, &greatest));
    SHOW(least), SHOW(greatest);
}

static void errors()
{
    start("the last error");
    int value;
    ASK(hipSetDevice(99));
    ASK(hipPeekAtLastError());
    std::thread([] { ASK(hipPeekAtLastError()); }).join();
    ASK(hipGetLastError());
    ASK(hipGetLastError());
    ASK(hipSetDevice(99));
    ASK(hipGetDevice(&value));
    printf("after a success, in ROCm 6: %s\n", hipGetErrorName(hipGetLastError()));
    puts(hipGetErrorName((hipError_t)777));

    void *found;
    hipDriverProcAddressQueryResult status;
    ASK(hipGetProcAddress("hipGetDeviceProperties", &found, 600, 0, &status));
    SHOW(found == (void *)hipGetDevicePropertiesR0600);
    ASK(hipGetProcAddress("hipNoSuchCall", &found, 600, 0, &status));
    SHOW(status);
}

static void describe(const void *pointer)
{
    hipPointerAttribute_t it;
    OK(hipPointerGetAttributes(&it, pointer));
    printf("type %d, device %d, managed %d, on the device %d, on the host %d\n", it.type, it.device,
           it.isManaged, it.devicePointer == pointer, it.hostPointer == pointer);
}

static void memory()
{
    start("memory");
    void *block = host, *base;
    size_t size;
    ASK(hipMalloc(&block, 0));
    SHOW(block == nullptr);
    ASK(hipMalloc((void **)nullptr, 4));
    ASK(hipMalloc(&block, (size_t)1 << 46));
    ASK(hipFree(nullptr));
    ASK(hipFree(host));
    OK(hipMalloc(&block, 1000));
    OK(hipMemGetAddressRange(&base, &size, (char *)block + 999));
    SHOW(base == block), SHOW(size);
    ASK(hipPointerGetAttribute(&base, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, (char *)block + 8));
    SHOW((char *)base - (char *)block);
    ASK(hipPointerGetAttribute(&base, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, host));
    ASK(hipFree(block));
    ASK(hipFree(block));
    ASK(hipMemGetAddressRange(&base, &size, host));
    describe(device + 1);
    describe(pinned + 1);
    describe(host);
    ASK(hipHostMalloc(&block, 4, hipHostMallocCoherent | hipHostMallocNonCoherent));

    int *managed;
    ASK(hipMallocManaged(&managed, 0));
    OK(hipMallocManaged(&managed, BYTES));
    memset(managed, 0, BYTES);
    managed[3] = 4;
    step<<<1, N>>>(managed, 2);
    OK(hipDeviceSynchronize());
    SHOW(managed[3]);
    OK(hipFree(managed));

    int *page = (int *)aligned_alloc(4096, 4096), *mapped;
    memset(page, 0, 4096);
    OK(hipHostRegister(page, 4096, hipHostRegisterMapped));
    OK(hipHostGetDevicePointer(&mapped, page, 0));
    step<<<1, N>>>(mapped, 7);
    OK(hipDeviceSynchronize());
    SHOW(page[N - 1]);
    ASK(hipHostUnregister(page));
    ASK(hipHostUnregister(page));
    ASK(hipHostRegister(nullptr, 4096, 0));
    ASK(hipHostGetDevicePointer(&mapped, page, 0));
    free(page);

    int *brief;
    OK(hipMallocAsync(&brief, BYTES, apart));
    OK(hipMemsetAsync(brief, 0, BYTES, apart));
    step<<<1, N, 0, apart>>>(brief, 6);
    OK(hipMemcpyAsync(pinned, brief, BYTES, hipMemcpyDeviceToHost, apart));
    OK(hipFreeAsync(brief, apart));
    OK(hipStreamSynchronize(apart));
    SHOW(pinned[9]);

    // hipFree waits for the device.
    OK(hipMalloc(&block, 4));
    step<<<1, N, 0, apart>>>(pinned, 1);
    OK(hipFree(block));
    SHOW(pinned[9]);
}

static void copies()
{
    start("copies and fills");
    int source[N];
    for (int i = 0; i < N; i++)
        source[i] = i * i;
    OK(hipMemcpy(device, source, BYTES, hipMemcpyHostToDevice));
    OK(hipMemcpyDtoD(other, device, BYTES));
    OK(hipMemset((char *)other + 3, 0x1A5, 10));
    OK(hipMemsetD16(other + 8, 0x1234, 5));
    OK(hipMemsetD32(other + 16, -7, 3));
    OK(hipMemset2D(other + 32, 64, 1, 12, 4));
    SHOW(sum_of(other));
    OK(hipMemcpy2D(other, 32, source, 64, 20, 9, hipMemcpyHostToDevice));
    SHOW(sum_of(other));
    hipMemcpy3DParms box = {};
    box.srcPtr = make_hipPitchedPtr(device, 32, 32, 4);
    box.dstPtr = make_hipPitchedPtr(other, 64, 64, 4);
    box.srcPos = make_hipPos(4, 1, 2);
    box.extent = make_hipExtent(16, 3, 3);
    box.kind = hipMemcpyDeviceToDevice;
    OK(hipMemcpy3D(&box));
    SHOW(sum_of(other));
    OK(hipMemcpy(pinned, device, BYTES, hipMemcpyDefault));
    SHOW(pinned[N - 1]);
    ASK(hipMemcpy(nullptr, nullptr, 0, hipMemcpyHostToDevice));
    ASK(hipMemcpy(nullptr, source, 4, hipMemcpyHostToDevice));
    ASK(hipMemcpy(device, source, 4, (hipMemcpyKind)9));
    ASK(hipMemcpy(device + 1, source, BYTES, hipMemcpyHostToDevice));
    ASK(hipMemcpy(host, source, 4, hipMemcpyHostToDevice));
    ASK(hipMemcpy(host, source, 4, hipMemcpyHostToHost));
    ASK(hipMemcpy2D(other, 8, source, 64, 20, 2, hipMemcpyHostToDevice));
    ASK(hipMemset(device, 0, BYTES + 1));
    ASK(hipMemset(nullptr, 0, 4));
    ASK(hipMemset(host, 0, 4));
    ASK(hipMemcpyPeer(device, 9, other, 0, 4));
}

static void variables()
{
    start("variables");
    int seven = 7, *address;
    size_t size;
    OK(hipMemcpyToSymbol(HIP_SYMBOL(factor), &seven, sizeof seven));
    OK(hipMemcpyToSymbol(HIP_SYMBOL(table), &seven, sizeof seven, 8));
    shared_count += 10;
    use_variables<<<1, 1>>>(device);
    OK(hipMemcpyFromSymbol(host, HIP_SYMBOL(table), 16));
    SHOW(first_of(device)), SHOW(host[0]), SHOW(host[3]), SHOW(shared_count);
    OK(hipGetSymbolSize(&size, HIP_SYMBOL(table)));
    OK(hipGetSymbolAddress((void **)&address, HIP_SYMBOL(table)));
    SHOW(size), SHOW(first_of(address + 1));
    ASK(hipMemcpyToSymbol(HIP_SYMBOL(table), host, 16, 4));
    ASK(hipMemcpyToSymbol(HIP_SYMBOL(table), host, 4, 0, hipMemcpyDeviceToHost));
    ASK(hipGetSymbolSize(&size, HIP_SYMBOL(host)));
}

static hipError_t launch(dim3 grid, dim3 block, size_t shared_bytes = 512)
{
    reverse<<<grid, block, shared_bytes>>>(other);
    return hipGetLastError();
}

static void launches()
{
    start("launches");
    ASK(launch(1, 128));
    SHOW(sum_of(other));
    ASK(launch(0, 128));
    ASK(launch(1, 0));
    ASK(launch(1, 256));
    ASK(launch(1, 2048));
    ASK(launch(1, 128, 1 << 20));
    ASK(launch(1u << 30, 128));
    ASK(hipLaunchKernel((const void *)host, 1, 1, nullptr, 0, nullptr));
    ASK(hipLaunchKernel((const void *)step, 1, 1, nullptr, 0, nullptr));
    hipLaunchKernelGGL(step, 1, N, 0, 0, device, (step<<<1, N>>>(device, 1), 2));
    SHOW(first_of(device));

    hipFuncAttributes it;
    int blocks, threads;
    OK(hipFuncGetAttributes(&it, (const void *)reverse<int>));
    SHOW(it.maxThreadsPerBlock), SHOW(it.sharedSizeBytes), SHOW(it.localSizeBytes);
    SHOW(it.maxDynamicSharedSizeBytes);
    ASK(hipFuncSetAttribute((const void *)step, hipFuncAttributeMaxDynamicSharedMemorySize, 65536));
    ASK(hipFuncSetAttribute((const void *)step, hipFuncAttributeMaxDynamicSharedMemorySize,
                            1 << 20));
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, step, 256, 0));
    SHOW(blocks);
    OK(hipOccupancyMaxPotentialBlockSize(&blocks, &threads, step));
    SHOW(blocks), SHOW(threads);
}

static void modules(const char *path)
{
    start("modules");
    std::ifstream file(path, std::ios::binary);
    std::vector<char> image{std::istreambuf_iterator<char>(file), {}};
    hipModule_t module;
    hipFunction_t function;
    ASK(hipModuleLoad(&module, "/no/such/file"));
    ASK(hipModuleLoadData(&module, nullptr));
    OK(hipModuleLoadData(&module, image.data()));
    image.assign(image.size(), 0);
    ASK(hipModuleGetFunction(&function, module, "absent"));
    ASK(hipModuleGetFunction(&function, nullptr, "add"));
    OK(hipModuleGetFunction(&function, module, "add"));
    void *variable;
    size_t size;
    ASK(hipModuleGetGlobal(&variable, &size, module, "absent"));
    OK(hipModuleGetGlobal(&variable, &size, module, "bias"));
    SHOW(size), SHOW(first_of((int *)variable));

    struct {
        char amount;
        int *values;
    } packed = {3, device};
    void *args[] = {&packed.amount, &packed.values};
    size = sizeof packed;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    ASK(hipModuleLaunchKernel(function, 4, 1, 1, 64, 1, 1, 0, nullptr, args, nullptr));
    ASK(hipModuleLaunchKernel(function, 2, 1, 1, 64, 1, 1, 0, nullptr, nullptr, extra));
    ASK(hipExtModuleLaunchKernel(function, 64, 1, 1, 32, 1, 1, 0, nullptr, args, nullptr));
    SHOW(sum_of(device));
    ASK(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, args, extra));
    ASK(hipModuleLaunchKernel(function, 0, 1, 1, 64, 1, 1, 0, nullptr, args, nullptr));
    ASK(hipModuleLaunchKernel(function, 1, 1, 1, 128, 1, 1, 0, nullptr, args, nullptr));
    ASK(hipModuleLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, nullptr, args, nullptr));
    ASK(hipModuleLaunchKernel(nullptr, 1, 1, 1, 64, 1, 1, 0, nullptr, args, nullptr));
    int value;
    OK(hipFuncGetAttribute(&value, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
    SHOW(value);
    ASK(hipModuleUnload(module));
    ASK(hipModuleUnload(nullptr));
}

static void append_digit(void *digit)
{
    pinned[0] = pinned[0] * 10 + (int)(size_t)digit;
}

static void streams()
{
    start("streams");
    hipStream_t made;
    unsigned flags;
    int priority;
    ASK(hipStreamCreateWithFlags(&made, 8));
    OK(hipStreamCreateWithPriority(&made, hipStreamNonBlocking, -5));
    OK(hipStreamGetFlags(made, &flags));
    OK(hipStreamGetPriority(made, &priority));
    SHOW(flags), SHOW(priority);
    ASK(hipStreamDestroy(made));
    ASK(hipStreamSynchronize(made));
    ASK(hipStreamDestroy(made));
    ASK(hipStreamDestroy(nullptr));
    ASK(hipStreamDestroy(hipStreamPerThread));

    // The null stream alone keeps these in order. The virtual GPU reports any that it does not.
    step<<<1, N, 0, blocking>>>(device, 1);
    step<<<1, N>>>(device, 2);
    step<<<1, N, 0, second>>>(device, 3);
    step<<<1, N>>>(device, 4);
    step<<<1, N, 0, hipStreamPerThread>>>(device, 5);
    step<<<1, N>>>(device, 6);
    std::thread([] {
        step<<<1, N, 0, hipStreamPerThread>>>(device, 7);
        OK(hipStreamSynchronize(hipStreamPerThread));
    }).join();
    SHOW(first_of(device));

    hold(blocking);
    ASK(hipStreamQuery(blocking));
    ASK(hipStreamQuery(apart));
    ASK(hipStreamQuery(second));
    ASK(hipStreamQuery(nullptr));
    release();
    ASK(hipStreamSynchronize(nullptr));
    ASK(hipStreamQuery(blocking));
    hold(apart);
    ASK(hipStreamSynchronize(nullptr));
    release();
    OK(hipStreamSynchronize(apart));

    pinned[0] = 0;
    hold(apart);
    step<<<1, 1, 0, apart>>>(pinned, 1);
    OK(hipLaunchHostFunc(apart, append_digit, (void *)2));
    step<<<1, 1, 0, apart>>>(pinned, 3);
    OK(hipStreamAddCallback(
        apart, [](hipStream_t, hipError_t error, void *) { append_digit((void *)(4ul + error)); },
        nullptr, 0));
    SHOW(pinned[0]);
    release();
    OK(hipStreamSynchronize(apart));
    SHOW(pinned[0]);
    ASK(hipLaunchHostFunc(apart, nullptr, nullptr));
}

static void events()
{
    start("events");
    hipEvent_t untimed, unused;
    float ms = -1;
    ASK(hipEventCreateWithFlags(&untimed, 0x100));
    OK(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
    OK(hipEventCreate(&unused));
    ASK(hipEventQuery(unused));
    ASK(hipStreamWaitEvent(apart, unused, 0));
    OK(hipEventRecord(event, apart));
    hold(apart);
    step<<<1, N, 0, apart>>>(device, 1);
    OK(hipEventRecord(later, apart));
    OK(hipEventRecord(untimed, apart));
    OK(hipStreamWaitEvent(second, untimed, 0));
    step<<<1, N, 0, second>>>(device, 2);
    ASK(hipEventQuery(later));
    ASK(hipEventElapsedTime(&ms, event, later));
    release();
    OK(hipEventSynchronize(later));
    ASK(hipEventElapsedTime(&ms, event, later));
    SHOW(ms > 0 && ms < 60000), SHOW(first_of(device));
    ASK(hipEventElapsedTime(&ms, event, untimed));
    ASK(hipEventElapsedTime(&ms, event, unused));
    ASK(hipEventElapsedTime(nullptr, event, later));
    ASK(hipEventRecord(nullptr, apart));
    ASK(hipStreamWaitEvent(apart, nullptr, 0));
    ASK(hipEventDestroy(nullptr));
    OK(hipEventDestroy(untimed));
    OK(hipEventDestroy(unused));
}

// Two branches, and a copy from ordinary memory, which each replay reads anew.
static hipGraph_t capture(int digit, const int *source)
{
    hipGraph_t graph;
    OK(hipStreamBeginCapture(apart, hipStreamCaptureModeGlobal));
    OK(hipMemcpyAsync(other, source, sizeof *source, hipMemcpyHostToDevice, apart));
    OK(hipEventRecord(event, apart));
    OK(hipStreamWaitEvent(second, event, 0));
    step<<<1, 1, 0, second>>>(other, digit);
    step<<<1, N, 0, apart>>>(device, digit);
    OK(hipEventRecord(later, second));
    OK(hipStreamWaitEvent(apart, later, 0));
    OK(hipMemcpyAsync(pinned, other, sizeof *other, hipMemcpyDeviceToHost, apart));
    OK(hipStreamEndCapture(apart, &graph));
    return graph;
}

static void replay(hipGraphExec_t exec)
{
    OK(hipGraphLaunch(exec, apart));
    OK(hipStreamSynchronize(apart));
    SHOW(first_of(device)), SHOW(pinned[0]);
}

static void captures()
{
    start("captures");
    static int source = 5;
    hipGraph_t graph = capture(1, &source), changed = capture(2, &source);
    hipGraphExec_t exec;
    hipGraphNode_t culprit;
    hipGraphExecUpdateResult result;
    hipStreamCaptureStatus status;
    size_t count;
    OK(hipGraphGetNodes(graph, nullptr, &count));
    SHOW(count), SHOW(first_of(device));
    OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    OK(hipGraphDestroy(graph));
    replay(exec);
    source = 6;
    replay(exec);
    ASK(hipGraphExecUpdate(exec, changed, &culprit, &result));
    OK(hipGraphDestroy(changed));
    replay(exec);

    ASK(hipStreamBeginCapture(nullptr, hipStreamCaptureModeGlobal));
    ASK(hipStreamEndCapture(apart, &graph));
    OK(hipStreamBeginCapture(apart, hipStreamCaptureModeThreadLocal));
    ASK(hipStreamBeginCapture(apart, hipStreamCaptureModeGlobal));
    std::thread([&] { ASK(hipStreamEndCapture(apart, &graph)); }).join();
    int *brief;
    OK(hipMemsetAsync(device, 0, BYTES, apart));
    OK(hipStreamIsCapturing(apart, &status));
    SHOW(status);
    OK(hipStreamEndCapture(apart, &graph));
    ASK(hipGraphExecUpdate(exec, graph, &culprit, &result));
    SHOW(result);
    OK(hipGraphDestroy(graph));
    OK(hipGraphExecDestroy(exec));
    ASK(hipGraphLaunch(nullptr, apart));

    const auto spoiled_by = [&](const char *what, auto call) {
        hipStream_t stream;
        OK(hipStreamCreate(&stream));
        OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        printf("%s: %s\n", what, hipGetErrorName(call(stream)));
        ASK(hipStreamEndCapture(stream, &graph));
        OK(hipStreamDestroy(stream));
    };
    spoiled_by("a wait", [](hipStream_t stream) { return hipStreamSynchronize(stream); });
    spoiled_by("hipMalloc", [&](hipStream_t) { return hipMalloc(&brief, 4); });
    spoiled_by("hipMemcpy", [](hipStream_t) { return hipMemcpy(host, device, 4, hipMemcpyDefault); });
    spoiled_by("hipDeviceSynchronize", [](hipStream_t) { return hipDeviceSynchronize(); });
}

static void built_graphs()
{
    start("graphs from nodes");
    hipGraph_t graph, clone;
    hipGraphExec_t exec;
    hipGraphNode_t fill, first, last, copy, call, root;
    int digit = 2;
    void *args[] = {&device, &digit};
    hipKernelNodeParams kernel = {dim3(N), nullptr, (void *)step, dim3(1), args, 0};
    hipMemsetParams ones = {device, 4, 1, 0, 1, N};
    hipHostNodeParams on_host = {append_digit, (void *)9};
    OK(hipGraphCreate(&graph, 0));
    // Out of order, so that only the edges say what comes first.
    OK(hipGraphAddKernelNode(&last, graph, nullptr, 0, &kernel));
    OK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &ones));
    digit = 3;
    OK(hipGraphAddKernelNode(&first, graph, &fill, 1, &kernel));
    OK(hipGraphAddDependencies(graph, &first, &last, 1));
    ASK(hipGraphAddDependencies(graph, &first, &last, 1));
    OK(hipGraphAddMemcpyNode1D(&copy, graph, &last, 1, pinned, device, 4, hipMemcpyDeviceToHost));
    OK(hipGraphAddHostNode(&call, graph, &copy, 1, &on_host));
    ASK(hipGraphAddEmptyNode(&root, graph, nullptr, 1));
    size_t count = 1;
    hipGraphNodeType type;
    OK(hipGraphGetRootNodes(graph, &root, &count));
    OK(hipGraphNodeGetType(root, &type));
    SHOW(root == fill), SHOW(type);
    OK(hipGraphClone(&clone, graph));
    OK(hipGraphInstantiateWithFlags(&exec, graph, 0));
    replay(exec);
    digit = 7;
    OK(hipGraphExecKernelNodeSetParams(exec, last, &kernel));
    ones.value = 4;
    OK(hipGraphExecMemsetNodeSetParams(exec, fill, &ones));
    replay(exec);
    OK(hipGraphExecDestroy(exec));
    OK(hipGraphDestroy(graph));
    OK(hipGraphInstantiateWithFlags(&exec, clone, 0));
    replay(exec);
    OK(hipGraphExecDestroy(exec));
    OK(hipGraphDestroy(clone));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    setvbuf(stdout, nullptr, _IOLBF, 0);
    OK(hipMalloc(&device, BYTES));
    OK(hipMalloc(&other, BYTES));
    OK(hipHostMalloc(&pinned, BYTES, hipHostMallocCoherent));
    OK(hipHostMalloc(&gate, sizeof *gate, hipHostMallocCoherent));
    OK(hipStreamCreate(&blocking));
    OK(hipStreamCreate(&second));
    OK(hipStreamCreateWithFlags(&apart, hipStreamNonBlocking));
    OK(hipEventCreate(&event));
    OK(hipEventCreate(&later));
    devices();
    errors();
    memory();
    copies();
    variables();
    launches();
    modules(argv[1]);
    streams();
    events();
    captures();
    built_graphs();
    puts("\nthe end");
}
