/* A launch that takes values, for C11 and C++17:
 *     KRM_LAUNCH(stream, saxpy, (n + 255) / 256, 256, 0, y, x, 2.0f, n);
 * Its arguments are the stream, kernel, grid, block and shared bytes of krm_launch, and then up to
 * 32 of the kernel's. Each is evaluated once. The grid and the block are each a number or a
 * krm_dim3. Put parentheses around an argument that has a comma in it.
 *
 * It gives KRM_ERR_INVALID unless the count of the values and the size of each are the kernel's.
 * Code objects record no types, so nothing is converted, and an int passes for a float. */
#ifndef KERMES_LAUNCH_H
#define KERMES_LAUNCH_H

#include <kermes/kermes.h>

#define KRM_LAUNCH(stream, kernel, grid, block, ...) \
    KRM_LAUNCH_COUNTED(stream, kernel, grid, block, KRM_COUNT_VALUES(__VA_ARGS__), __VA_ARGS__, ~)

#define KRM_MAX_VALUES 32

typedef struct krm_value {
    const void *data;
    size_t size;
    const char *text; /* names it in a refusal */
} krm_value;

#ifdef __cplusplus
extern "C" {
#endif

/* What the macro calls. */
KRM_API krm_status krm_launch_values(krm_stream *stream, const krm_kernel *kernel, krm_dim3 grid,
                                     krm_dim3 block, uint32_t shared_bytes, const krm_value *values,
                                     size_t count);

#ifdef __cplusplus
}
#endif

/* The rest is how it works. */

static inline krm_dim3 krm_shape_of_number(uint32_t x)
{
    krm_dim3 shape = {x, 1, 1};
    return shape;
}

static inline krm_dim3 krm_shape_of_dim3(krm_dim3 shape)
{
    return shape;
}

#ifdef __cplusplus
#include <initializer_list>
#include <type_traits>

namespace krm_detail
{
inline krm_dim3 shape(uint32_t x)
{
    return krm_shape_of_number(x);
}

inline krm_dim3 shape(krm_dim3 whole)
{
    return krm_shape_of_dim3(whole);
}

/* Arrays become pointers, and the copy lives until the launch returns. */
template <class T> T copy(T value)
{
    static_assert(std::is_trivially_copyable_v<T>, "a kernel's argument is copied as bytes");
    return value;
}

template <class T> krm_value value(const T &copied, const char *text)
{
    return {&copied, sizeof(T), text};
}
} // namespace krm_detail

#define KRM_SHAPE(x) krm_detail::shape(x)
#define KRM_VALUE(x) krm_detail::value(krm_detail::copy(x), #x)
#define KRM_VALUE_ARRAY(...) std::initializer_list<krm_value>{__VA_ARGS__}.begin()
#else
#define KRM_SHAPE(x) _Generic((x), krm_dim3: krm_shape_of_dim3, default: krm_shape_of_number)(x)
/* The comma turns arrays into pointers, and an array of one can be initialized from a structure. */
#define KRM_TYPE(x) __typeof__((void)0, (x))
#define KRM_VALUE(x) {(const void *)(KRM_TYPE(x)[1]){x}, sizeof(KRM_TYPE(x)), #x}
#define KRM_VALUE_ARRAY(...) ((const krm_value[]){__VA_ARGS__})
#endif

/* The shared bytes lead the variable arguments, and `~` ends them, so that they are never empty. */
#define KRM_LAUNCH_COUNTED(stream, kernel, grid, block, count, shared, ...)      \
    krm_launch_values(stream, kernel, KRM_SHAPE(grid), KRM_SHAPE(block), shared, \
                      KRM_VALUE_ARRAY(KRM_VALUES(count)(__VA_ARGS__)), count)
#define KRM_VALUES(count) KRM_VALUES_##count
#define KRM_COUNT_VALUES(...)                                                                   \
    KRM_PICK_COUNT(__VA_ARGS__, 32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, \
                   16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define KRM_PICK_COUNT(shared, x1, x2, x3, x4, x5, x6, x7, x8, x9, x10, x11, x12, x13, x14, x15,  \
                       x16, x17, x18, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30, \
                       x31, x32, count, ...)                                                      \
    count
#define KRM_VALUES_0(...) {0, 0, 0}
#define KRM_VALUES_1(x, ...) KRM_VALUE(x), KRM_VALUES_0(__VA_ARGS__)
#define KRM_VALUES_2(x, ...) KRM_VALUE(x), KRM_VALUES_1(__VA_ARGS__)
#define KRM_VALUES_3(x, ...) KRM_VALUE(x), KRM_VALUES_2(__VA_ARGS__)
#define KRM_VALUES_4(x, ...) KRM_VALUE(x), KRM_VALUES_3(__VA_ARGS__)
#define KRM_VALUES_5(x, ...) KRM_VALUE(x), KRM_VALUES_4(__VA_ARGS__)
#define KRM_VALUES_6(x, ...) KRM_VALUE(x), KRM_VALUES_5(__VA_ARGS__)
#define KRM_VALUES_7(x, ...) KRM_VALUE(x), KRM_VALUES_6(__VA_ARGS__)
#define KRM_VALUES_8(x, ...) KRM_VALUE(x), KRM_VALUES_7(__VA_ARGS__)
#define KRM_VALUES_9(x, ...) KRM_VALUE(x), KRM_VALUES_8(__VA_ARGS__)
#define KRM_VALUES_10(x, ...) KRM_VALUE(x), KRM_VALUES_9(__VA_ARGS__)
#define KRM_VALUES_11(x, ...) KRM_VALUE(x), KRM_VALUES_10(__VA_ARGS__)
#define KRM_VALUES_12(x, ...) KRM_VALUE(x), KRM_VALUES_11(__VA_ARGS__)
#define KRM_VALUES_13(x, ...) KRM_VALUE(x), KRM_VALUES_12(__VA_ARGS__)
#define KRM_VALUES_14(x, ...) KRM_VALUE(x), KRM_VALUES_13(__VA_ARGS__)
#define KRM_VALUES_15(x, ...) KRM_VALUE(x), KRM_VALUES_14(__VA_ARGS__)
#define KRM_VALUES_16(x, ...) KRM_VALUE(x), KRM_VALUES_15(__VA_ARGS__)
#define KRM_VALUES_17(x, ...) KRM_VALUE(x), KRM_VALUES_16(__VA_ARGS__)
#define KRM_VALUES_18(x, ...) KRM_VALUE(x), KRM_VALUES_17(__VA_ARGS__)
#define KRM_VALUES_19(x, ...) KRM_VALUE(x), KRM_VALUES_18(__VA_ARGS__)
#define KRM_VALUES_20(x, ...) KRM_VALUE(x), KRM_VALUES_19(__VA_ARGS__)
#define KRM_VALUES_21(x, ...) KRM_VALUE(x), KRM_VALUES_20(__VA_ARGS__)
#define KRM_VALUES_22(x, ...) KRM_VALUE(x), KRM_VALUES_21(__VA_ARGS__)
#define KRM_VALUES_23(x, ...) KRM_VALUE(x), KRM_VALUES_22(__VA_ARGS__)
#define KRM_VALUES_24(x, ...) KRM_VALUE(x), KRM_VALUES_23(__VA_ARGS__)
#define KRM_VALUES_25(x, ...) KRM_VALUE(x), KRM_VALUES_24(__VA_ARGS__)
#define KRM_VALUES_26(x, ...) KRM_VALUE(x), KRM_VALUES_25(__VA_ARGS__)
#define KRM_VALUES_27(x, ...) KRM_VALUE(x), KRM_VALUES_26(__VA_ARGS__)
#define KRM_VALUES_28(x, ...) KRM_VALUE(x), KRM_VALUES_27(__VA_ARGS__)
#define KRM_VALUES_29(x, ...) KRM_VALUE(x), KRM_VALUES_28(__VA_ARGS__)
#define KRM_VALUES_30(x, ...) KRM_VALUE(x), KRM_VALUES_29(__VA_ARGS__)
#define KRM_VALUES_31(x, ...) KRM_VALUE(x), KRM_VALUES_30(__VA_ARGS__)
#define KRM_VALUES_32(x, ...) KRM_VALUE(x), KRM_VALUES_31(__VA_ARGS__)

#endif
