// Random commands on every kind of stream and memory, with no more waits than CUDA's rules call for.
// The results must be those of running them one by one, and the virtual GPU must find no race.
// Usage: orders SEED COMMANDS
#include <cuda_runtime.h>
#include <unistd.h>

#define OK(...) assert((int)(__VA_ARGS__) == 0)

enum { LEGACY, OWN, FIRST_MADE, FIRST_APART = 5, STREAMS = 7 };
enum { POOLED = 0, DEVICE = 3, PINNED = 5, ORDINARY = 7, BUFFERS = 9 };

// How many commands of each stream are sure to have run.
struct Progress {
    int of[STREAMS];

    void follow(const Progress &other)
    {
        for (int i = 0; i < STREAMS; i++)
            of[i] = of[i] > other.of[i] ? of[i] : other.of[i];
    }
};

struct Buffer {
    unsigned *data, expected;
    int last_stream, last_command;
};

static cudaStream_t streams[STREAMS] = {cudaStreamLegacy, cudaStreamPerThread};
static Progress progress[STREAMS], host;
static Buffer buffers[BUFFERS];
static cudaEvent_t event;

__host__ __device__ unsigned next(unsigned value)
{
    return value * 3 + 1;
}

__global__ void step(unsigned *value)
{
    *value = next(*value);
}

// It is slow, so that what follows it is still pending when more comes.
static void step_on_host(void *value)
{
    usleep(1000);
    *(unsigned *)value = next(*(unsigned *)value);
}

static void begin_command(int stream)
{
    progress[stream].follow(host);
    for (int other = 0; other < FIRST_APART && stream < FIRST_APART; other++)
        if (stream == LEGACY || other == LEGACY)
            progress[stream].follow(progress[other]);
    progress[stream].of[stream]++;
}

static void wait_on_host(int stream)
{
    OK(cudaStreamSynchronize(streams[stream]));
    host.follow(progress[stream]);
}

// Readies a command of the stream to use the buffer.
static unsigned *take(int stream, Buffer &buffer)
{
    const int last = buffer.last_stream;
    begin_command(stream);
    if (progress[stream].of[last] < buffer.last_command) {
        OK(cudaEventRecord(event, streams[last]));
        OK(cudaStreamWaitEvent(streams[stream], event));
        // The record may follow the stream itself, but not the command that is being readied.
        const int command = progress[stream].of[stream]--;
        begin_command(last);
        progress[stream].follow(progress[last]);
        progress[stream].of[stream] = command;
    }
    return buffer.data;
}

static void used(int stream, Buffer &buffer, unsigned expected)
{
    buffer = {buffer.data, expected, stream, progress[stream].of[stream]};
}

static Buffer &pick(int first, int end)
{
    return buffers[first + rand() % (end - first)];
}

static void launch(int stream)
{
    Buffer &it = pick(POOLED, ORDINARY);
    step<<<1, 1, 0, streams[stream]>>>(take(stream, it));
    used(stream, it, next(it.expected));
}

static void call_host(int stream)
{
    Buffer &it = pick(PINNED, BUFFERS);
    OK(cudaLaunchHostFunc(streams[stream], step_on_host, take(stream, it)));
    used(stream, it, next(it.expected));
}

static void copy(int stream)
{
    Buffer &to = pick(0, BUFFERS), &from = pick(0, BUFFERS);
    if (&to == &from)
        return;
    take(stream, to), take(stream, from);
    OK(cudaMemcpyAsync(to.data, from.data, sizeof *to.data, cudaMemcpyDefault, streams[stream]));
    used(stream, from, from.expected), used(stream, to, from.expected);
}

// The allocation is the stream's command, and another stream makes the first use.
static void allocate_anew(int stream)
{
    Buffer &it = pick(POOLED, DEVICE);
    OK(cudaFreeAsync(take(stream, it), streams[stream]));
    OK(cudaMallocAsync(&it.data, sizeof *it.data, streams[stream]));
    used(stream, it, 0);
    const int user = rand() % STREAMS;
    OK(cudaMemsetAsync(take(user, it), 7, sizeof *it.data, streams[user]));
    used(user, it, 0x07070707);
}

static void replay(int stream)
{
    Buffer &it = pick(POOLED, ORDINARY), &copied = pick(PINNED, BUFFERS);
    cudaStream_t recorder = streams[FIRST_APART];
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    OK(cudaStreamBeginCapture(recorder, cudaStreamCaptureModeGlobal));
    OK(cudaMemcpyAsync(it.data, copied.data, sizeof *it.data, cudaMemcpyDefault, recorder));
    step<<<1, 1, 0, recorder>>>(it.data);
    OK(cudaStreamEndCapture(recorder, &graph));
    OK(cudaGraphInstantiate(&exec, graph));
    take(stream, it), take(stream, copied);
    OK(cudaGraphLaunch(exec, streams[stream]));
    OK(cudaGraphExecDestroy(exec));
    OK(cudaGraphDestroy(graph));
    used(stream, copied, copied.expected), used(stream, it, next(copied.expected));
}

static void check(Buffer &it)
{
    unsigned value;
    OK(cudaMemcpy(&value, take(LEGACY, it), sizeof value, cudaMemcpyDefault));
    assert(value == it.expected);
}

int main(int argc, char **argv)
{
    assert(argc == 3);
    srand(atoi(argv[1]));
    OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    for (int i = FIRST_MADE; i < STREAMS; i++)
        OK(cudaStreamCreateWithFlags(&streams[i], i < FIRST_APART ? 0 : cudaStreamNonBlocking));
    for (int i = 0; i < BUFFERS; i++) {
        unsigned **data = &buffers[i].data, zero = 0;
        OK(i < PINNED     ? cudaMalloc(data, sizeof zero)
           : i < ORDINARY ? cudaMallocHost(data, sizeof zero)
                          : (*data = new unsigned, cudaSuccess));
        OK(cudaMemcpy(*data, &zero, sizeof zero, cudaMemcpyDefault));
    }
    void (*const commands[])(int) = {
        launch, launch, launch, call_host,    copy,
        copy,   replay, allocate_anew, wait_on_host, [](int) { check(pick(0, BUFFERS)); }};
    for (int left = atoi(argv[2]); left--;)
        commands[rand() % (sizeof commands / sizeof *commands)](rand() % STREAMS);
    for (Buffer &each : buffers)
        check(each);
    OK(cudaGetLastError());
}
