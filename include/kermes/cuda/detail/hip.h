/* What HIP's kernels have beyond CUDA's. It makes a .cu file HIP source, as hipcc takes it. */
#pragma once

#ifdef __CUDACC__
#undef __CUDACC__
#undef __CUDACC_VER_MAJOR__
#undef __CUDACC_VER_MINOR__
#undef __CUDA_ARCH__
#define __HIP__ 1
#define __HIPCC__ 1
#ifndef KRM_HOST_PASS
#define __HIP_DEVICE_COMPILE__ 1
#endif
#define warpSize krm_hip_warp_size
constexpr int warpSize = KRM_WAVE_SIZE;
#endif

#define __HIP_PLATFORM_AMD__ 1
#define __AMDGCN_WAVEFRONT_SIZE KRM_WAVE_SIZE
#define __AMDGCN_WAVEFRONT_SIZE__ KRM_WAVE_SIZE

namespace krm
{

template <class T_> struct warp<T_, void> {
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

/* As the instruction does, they take the low bits of the offset and of the width. */
#define KRM_BIT_FIELDS(bits)                                                         \
    KRM_DEVICE uint##bits##_t __bitextract_u##bits(uint##bits##_t from, unsigned at, \
                                                   unsigned width)                   \
    {                                                                                \
        return from >> at % bits & (((uint##bits##_t)1 << width % bits) - 1);        \
    }
KRM_BIT_FIELDS(32)
KRM_BIT_FIELDS(64)

KRM_ATOMIC(unsafeAtomicAdd, atomicAdd(at, value))

/* HIP's vectors have operators, between two of a kind or with a number. They are templates, so a
 * source's own are taken first. */
namespace krm
{

template <class A_, class B_, class = int> struct vector_among;
template <class V_, class T_>
struct vector_among<V_, T_, when<(V_::krm_count > 0) && (__is_same(V_, T_) || is_number<T_>)>> {
    using type = V_;
};
template <class T_, class V_>
struct vector_among<T_, V_, when<(V_::krm_count > 0) && is_number<T_>>> {
    using type = V_;
};

template <class V_, class T_> KRM_ANYWHERE auto element(const T_ &from, int index)
{
    if constexpr (is_number<T_>)
        return (decltype(V_::x))from;
    else
        return (&from.x)[index];
}

} // namespace krm

#define KRM_VECTOR_OPERATOR(op)                                                        \
    template <class A_, class B_, class V_ = typename krm::vector_among<A_, B_>::type> \
    KRM_ANYWHERE V_ operator op(const A_ &a, const B_ &b)                              \
    {                                                                                  \
        V_ result;                                                                     \
        for (int i = 0; i < V_::krm_count; i++)                                        \
            (&result.x)[i] = krm::element<V_>(a, i) op krm::element<V_>(b, i);         \
        return result;                                                                 \
    }                                                                                  \
    template <class V_, class T_, class = typename krm::vector_among<V_, T_>::type>    \
    KRM_ANYWHERE V_ &operator op## = (V_ & a, const T_ &b)                             \
    {                                                                                  \
        return a = a op b;                                                             \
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

template <class V_, int = V_::krm_count> KRM_ANYWHERE V_ operator-(const V_ &a)
{
    return a * -1;
}

template <class V_, int count = V_::krm_count>
KRM_ANYWHERE bool operator==(const V_ &a, const V_ &b)
{
    bool same = true;
    for (int i = 0; i < count; i++)
        same &= (&a.x)[i] == (&b.x)[i];
    return same;
}

template <class V_, int = V_::krm_count> KRM_ANYWHERE bool operator!=(const V_ &a, const V_ &b)
{
    return !(a == b);
}
