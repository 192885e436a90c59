/* What the two 16-bit formats share. The operators are templates that need both sides to be of one
 * type, so that a mixed expression is done in float and is never ambiguous. */
#pragma once

namespace krm
{

template <class T_> constexpr bool is_float16 = false;
template <class T_> constexpr bool is_float16_pair = false;

/* The nearest, moved one step if it lies on the wrong side of `x`. */
template <class T_> KRM_ANYWHERE T_ round_toward(float x, float goal)
{
    T_ nearest = x;
    float got = nearest;
    if (!(goal < x ? got > x : got < x) || x == goal)
        return nearest;
    int step = __builtin_fabsf(got) > __builtin_fabsf(x) ? -1 : 1;
    return KRM_BITS_AS(T_, (uint16_t)(KRM_BITS_AS(uint16_t, nearest) + step));
}

} // namespace krm

// clang-format off
#define KRM_FOR_SCALARS template <class T_, krm::when<krm::is_float16<T_>> = 0> KRM_ANYWHERE
#define KRM_FOR_PAIRS template <class T_, krm::when<krm::is_float16_pair<T_>> = 0> KRM_ANYWHERE
#define KRM_FLOAT16_OPERATOR(op, name)                                     \
    KRM_FOR_SCALARS T_ operator op(T_ a, T_ b) { return __h##name(a, b); } \
    KRM_FOR_PAIRS T_ operator op(T_ a, T_ b) { return __h##name##2(a, b); }
KRM_FLOAT16_OPERATOR(+, add)
KRM_FLOAT16_OPERATOR(-, sub)
KRM_FLOAT16_OPERATOR(*, mul)
KRM_FLOAT16_OPERATOR(/, div)
KRM_FOR_SCALARS T_ operator-(T_ a) { return __hneg(a); }
KRM_FOR_SCALARS T_ &operator++(T_ &a) { return a += T_(1); }
KRM_FOR_SCALARS T_ &operator--(T_ &a) { return a -= T_(1); }
KRM_FOR_SCALARS T_ operator++(T_ &a, int) { T_ old = a; ++a; return old; }
KRM_FOR_SCALARS T_ operator--(T_ &a, int) { T_ old = a; --a; return old; }
KRM_FOR_PAIRS T_ operator-(T_ a) { return __hneg2(a); }
KRM_FOR_PAIRS bool operator==(T_ a, T_ b) { return __hbeq2(a, b); }
KRM_FOR_PAIRS bool operator!=(T_ a, T_ b) { return __hbneu2(a, b); }
// clang-format on
