/* What HIP has beyond CUDA. Including it makes a .cu file HIP source, as hipcc would take it. */
#pragma once

#ifdef __CUDACC__
#undef __CUDACC__
#undef __CUDACC_VER_MAJOR__
#undef __CUDACC_VER_MINOR__
#undef __CUDA_ARCH__
#define __HIP__ 1
#define __HIPCC__ 1
#define __HIP_DEVICE_COMPILE__ 1
#define warpSize krm_hip_warp_size
constexpr int warpSize = KRM_WAVE_SIZE;
#endif

#define __HIP_PLATFORM_AMD__ 1
#define __AMDGCN_WAVEFRONT_SIZE KRM_WAVE_SIZE
#define __AMDGCN_WAVEFRONT_SIZE__ KRM_WAVE_SIZE

#include "hip_runtime_api.h"

namespace krm
{

template <class T> struct warp<T, void> {
    static constexpr int size = KRM_WAVE_SIZE;
    using mask = unsigned long long;
};

} // namespace krm

#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

typedef unsigned char uchar;

KRM_DEVICE unsigned __lane_id()
{
    return krm_lane_index();
}

KRM_ATOMIC(unsafeAtomicAdd, atomicAdd(at, value))

/* HIP's vectors have operators, between two of a kind or with a number. They are templates, so a
 * source's own are taken first. */
namespace krm
{

template <class A, class B, class = int> struct vector_among;
template <class V, class T>
struct vector_among<V, T, when<(V::krm_count > 0) && (__is_same(V, T) || is_number<T>)>> {
    using type = V;
};
template <class T, class V> struct vector_among<T, V, when<(V::krm_count > 0) && is_number<T>>> {
    using type = V;
};

template <class V, class T> KRM_ANYWHERE auto element(const T &from, int index)
{
    if constexpr (is_number<T>)
        return (decltype(V::x))from;
    else
        return (&from.x)[index];
}

} // namespace krm

#define KRM_VECTOR_OPERATOR(op)                                                   \
    template <class A, class B, class V = typename krm::vector_among<A, B>::type> \
    KRM_ANYWHERE V operator op(const A &a, const B &b)                            \
    {                                                                             \
        V result;                                                                 \
        for (int i = 0; i < V::krm_count; i++)                                    \
            (&result.x)[i] = krm::element<V>(a, i) op krm::element<V>(b, i);      \
        return result;                                                            \
    }                                                                             \
    template <class V, class T, class = typename krm::vector_among<V, T>::type>   \
    KRM_ANYWHERE V &operator op## = (V & a, const T &b)                           \
    {                                                                             \
        return a = a op b;                                                        \
    }
KRM_VECTOR_OPERATOR(+)
KRM_VECTOR_OPERATOR(-)
KRM_VECTOR_OPERATOR(*)
KRM_VECTOR_OPERATOR(/)
KRM_VECTOR_OPERATOR(%)
KRM_VECTOR_OPERATOR(&)
KRM_VECTOR_OPERATOR(|)
KRM_VECTOR_OPERATOR(^)
KRM_VECTOR_OPERATOR(<<)
KRM_VECTOR_OPERATOR(>>)

template <class V, int = V::krm_count> KRM_ANYWHERE V operator-(const V &a)
{
    return a * -1;
}

template <class V, int count = V::krm_count> KRM_ANYWHERE bool operator==(const V &a, const V &b)
{
    bool same = true;
    for (int i = 0; i < count; i++)
        same &= (&a.x)[i] == (&b.x)[i];
    return same;
}

template <class V, int = V::krm_count> KRM_ANYWHERE bool operator!=(const V &a, const V &b)
{
    return !(a == b);
}
