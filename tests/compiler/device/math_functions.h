/* X(name, operands, float's bound, double's bound): the most ulps that the tests allow. */
#pragma once

// clang-format off
#define MEASURED_FUNCTIONS(X)                                                                      \
    X(acos, 1, 4, 4) X(acosh, 1, 4, 4) X(asin, 1, 4, 4) X(asinh, 1, 4, 4) X(atan, 1, 4, 4)         \
    X(atan2, 2, 4, 4) X(atanh, 1, 4, 4) X(cbrt, 1, 4, 4) X(cos, 1, 4, 4) X(cosh, 1, 4, 4)          \
    X(cospi, 1, 4, 4) X(erf, 1, 4, 4) X(erfc, 1, 6, 4) X(exp, 1, 4, 4) X(exp10, 1, 4, 4)           \
    X(exp2, 1, 4, 4) X(expm1, 1, 4, 4) X(hypot, 2, 4, 4) X(lgamma, 1, 4, 4) X(log, 1, 4, 4)        \
    X(log10, 1, 4, 4) X(log1p, 1, 4, 4) X(log2, 1, 4, 4) X(pow, 2, 4, 4) X(rsqrt, 1, 4, 4)         \
    X(sin, 1, 4, 4) X(sinh, 1, 4, 4) X(sinpi, 1, 4, 4) X(tan, 1, 4, 4) X(tanh, 1, 4, 4)            \
    X(tgamma, 1, 1, 16) X(sqrt, 1, 0.5, 0.5) X(fdim, 2, 0.5, 0.5) X(fmod, 2, 0, 0)                 \
    X(remainder, 2, 0, 0) X(logb, 1, 0, 0) X(round, 1, 0, 0) X(nearbyint, 1, 0, 0)
// clang-format on

#define OPERANDS_1(x, y) (x)
#define OPERANDS_2(x, y) (x, y)
