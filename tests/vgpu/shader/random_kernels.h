/* What the kernels that random_kernels.py writes are made of, for the host and the GPU alike. */
#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef __int128 i128;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef unsigned __int128 u128;
typedef _Float16 f16;
typedef __bf16 bf16;
typedef float f32;
typedef double f64;

#define VECTOR(type, count) typedef type type##x##count __attribute__((ext_vector_type(count)))
VECTOR(u8, 4);
VECTOR(i16, 2);
VECTOR(u16, 2);
VECTOR(f16, 2);
VECTOR(f32, 2);
VECTOR(u32, 4);

/* The sizes are compare_kernels.c's: a table of inputs for each type, and a row for each result. */
#define LOAD(type, table, index) ((const type *)(in + (table) * 2048))[index]
#define STORE(type, row, value) \
    (((type *)(out + (row) * 1024))[lane] = (value) == (value) ? (value) : (type)77)

#define ELEMENTWISE(name, type, a, b) __builtin_elementwise_##name((type)(a), (type)(b))
#define DIVIDE(type, a, operator, b)                                       \
    ({                                                                     \
        type divisor = b;                                                  \
        (a) operator(divisor == 0 || divisor == (type) - 1 ? 3 : divisor); \
    })
#define OVERFLOWS(name, type, a, b) __builtin_##name##_overflow(a, b, &(type){0})
#define MAGNITUDE(type, a)          \
    ({                              \
        type value = a;             \
        value < 0 ? -value : value; \
    })
#define TRUNCATE(type, a, low, high)                    \
    ({                                                  \
        __auto_type real = a;                           \
        real > (low) && real < (high) ? (type)real : 5; \
    })

/* The pointer makes the callee reach private memory through a flat address. */
#define CALL(type)                                                              \
    __attribute__((noinline)) static type call_##type(volatile type *a, type b) \
    {                                                                           \
        *a = (type)(*a - b);                                                    \
        return *a;                                                              \
    }
// clang-format off
CALL(i8) CALL(i16) CALL(i32) CALL(i64) CALL(u8) CALL(u16) CALL(u32) CALL(u64)
CALL(f16) CALL(bf16) CALL(f32) CALL(f64)
// clang-format on

#define PARAMETERS const char *restrict in, char *restrict out
#ifdef __AMDGCN__
#define KERNEL(name)                                                      \
    [[gnu::always_inline]] static void name##_lane(PARAMETERS, u32 lane); \
    [[clang::amdgpu_kernel, clang::amdgpu_flat_work_group_size(1, 128),   \
      gnu::visibility("protected")]] void                                 \
    name(PARAMETERS)                                                      \
    {                                                                     \
        name##_lane(in, out, __builtin_amdgcn_workitem_id_x());           \
    }                                                                     \
    static void name##_lane(PARAMETERS, u32 lane)
#else
#define KERNEL(name) void name(PARAMETERS, u32 lane)
#define __builtin_ldexpf16(a, power) (f16) __builtin_ldexp(a, power) /* the C library lacks it */
#endif
