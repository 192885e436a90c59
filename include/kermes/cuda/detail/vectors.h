/* float4 and its kin, and dim3. */
#pragma once

#define KRM_VECTOR(name, T, count, alignment, members, ...)            \
    struct __align__(alignment) name##count {                          \
        T KRM_UNWRAP members;                                          \
        static constexpr int krm_count = count;                        \
    };                                                                 \
    KRM_ANYWHERE constexpr name##count make_##name##count(__VA_ARGS__) \
    {                                                                  \
        return {KRM_UNWRAP members};                                   \
    }
#define KRM_UNWRAP(...) __VA_ARGS__
#define KRM_VECTORS(name, T)                                    \
    KRM_VECTOR(name, T, 1, sizeof(T), (x), T x)                 \
    KRM_VECTOR(name, T, 2, 2 * sizeof(T), (x, y), T x, T y)     \
    KRM_VECTOR(name, T, 3, sizeof(T), (x, y, z), T x, T y, T z) \
    KRM_VECTOR(name, T, 4, sizeof(T) < 4 ? 4 * sizeof(T) : 16, (x, y, z, w), T x, T y, T z, T w)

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
