/* A single-source program, as most are, for hip_trace.py to record. The runtime's package has no
 * headers, so what the compiler needs is declared here. */
struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x) : x(x), y(1), z(1) {}
};

extern "C" {
int __hipPushCallConfiguration(dim3 grid, dim3 block, unsigned long shared = 0, void *stream = 0);
int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
int hipMalloc(unsigned **, unsigned long);
int hipStreamCreate(void **);
int hipDeviceSynchronize();
}

template <int N> __attribute__((global)) void fill(unsigned *out)
{
    out[__builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x()] = N;
}

int main()
{
    unsigned *a, *b;
    void *stream;
    if (hipMalloc(&a, 1 << 22) || hipMalloc(&b, 1 << 22) || hipStreamCreate(&stream))
        return 1;
    for (int i = 0; i < 4; i++) {
        fill<1><<<4096, 256, 0, stream>>>(a);
        fill<2><<<4096, 256>>>(b); /* stall: null-stream */
    }
    return hipDeviceSynchronize();
}
