// Twenty launches in one stream, to buffers of their own, or with an argument all to one.
#include <hip/hip_runtime.h>

__global__ void add_one(const int *from, int *to)
{
    to[threadIdx.x] += from[threadIdx.x] + 1;
}

int main(int argc, char **)
{
    int *zeros, *sums[20], last = 0;
    const size_t bytes = 64 * sizeof(int);
    bool failed = hipMalloc(&zeros, bytes) || hipMemset(zeros, 0, bytes);
    for (int *&sum : sums)
        failed |= hipMalloc(&sum, bytes) || hipMemset(sum, 0, bytes);
    failed |= hipDeviceSynchronize() != hipSuccess;
    for (int *sum : sums)
        add_one<<<1, 64>>>(zeros, argc > 1 ? sums[19] : sum);
    failed |= hipMemcpy(&last, sums[19], sizeof last, hipMemcpyDeviceToHost) != hipSuccess;
    return failed || last != (argc > 1 ? 20 : 1);
}
