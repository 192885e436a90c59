/* float4 and its kin, and dim3. */
#pragma once

#define KRM_VECTOR(name, T_, count, alignment, members, ...)           \
    struct __align__(alignment) name##count {                          \
        T_ KRM_UNWRAP members;                                         \
        static constexpr int krm_count = count;                        \
    };                                                                 \
    KRM_ANYWHERE constexpr name##count make_##name##count(__VA_ARGS__) \
    {                                                                  \
        return {KRM_UNWRAP members};                                   \
    }
#define KRM_UNWRAP(...) __VA_ARGS__
#define KRM_VECTORS(name, T_)                                                                     \
    KRM_VECTOR(name, T_, 1, sizeof(T_), (x), T_ x)                                                \
    KRM_VECTOR(name, T_, 2, 2 * sizeof(T_), (x, y), T_ x, T_ y)                                   \
    KRM_VECTOR(name, T_, 3, sizeof(T_), (x, y, z), T_ x, T_ y, T_ z)                              \
    KRM_VECTOR(name, T_, 4, sizeof(T_) < 4 ? 4 * sizeof(T_) : 16, (x, y, z, w), T_ x, T_ y, T_ z, \
               T_ w)

KRM_VECTORS(char, signed char)
KRM_VECTORS(uchar, unsigned char)
KRM_VECTORS(short, short)
KRM_VECTORS(ushort, unsigned short)
KRM_VECTORS(int, int)
KRM_VECTORS(uint, unsigned)
KRM_VECTORS(long, long)
KRM_VECTORS(ulong, unsigned long)
KRM_VECTORS(longlong, long long)
KRM_VECTORS(ulonglong, unsigned long long)
KRM_VECTORS(float, float)
KRM_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    KRM_ANYWHERE constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z)
    {
    }
    KRM_ANYWHERE constexpr dim3(uint3 from) : x(from.x), y(from.y), z(from.z)
    {
    }
    KRM_ANYWHERE constexpr operator uint3() const
    {
        return {x, y, z};
    }
};
