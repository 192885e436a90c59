/* Gives C's names to those of libclc's functions that the backend cannot expand accurately, and
 * mends the few inputs that libclc gets wrong. Taking them out when Kermes is built spares each
 * compilation from reading its 12,000 others. */

#define PI 3.141592653589793
#define SQRT_2_PI 2.5066282746310007

/* Declares libclc's `name`, and starts the definition of `symbol`. */
#define OVER(result, symbol, name, parameters)       \
    [[clang::overloadable]] result name parameters;  \
    result our_##symbol parameters __asm__(#symbol); \
    result our_##symbol parameters

#define AS_IS(result, symbol, name, parameters, ...)       \
    OVER(result, symbol, name, parameters)                 \
    {                                                      \
        [[clang::always_inline]] return name(__VA_ARGS__); \
    }
#define OF_DOUBLE(name) AS_IS(double, name, name, (double x), x)
#define OF_ONE(name) OF_DOUBLE(name) AS_IS(float, name##f, name, (float x), x)
#define OF_TWO(name)                                      \
    AS_IS(double, name, name, (double x, double y), x, y) \
    AS_IS(float, name##f, name, (float x, float y), x, y)

// clang-format off
OF_ONE(acos) OF_ONE(acosh) OF_ONE(asin) OF_ONE(asinh) OF_ONE(atan) OF_ONE(atanh) OF_ONE(cbrt)
OF_ONE(cos) OF_ONE(cosh) OF_ONE(erf) OF_ONE(expm1) OF_ONE(log1p) OF_ONE(logb) OF_ONE(sin)
OF_ONE(sinh) OF_ONE(tan) OF_ONE(tanh) OF_DOUBLE(erfc) OF_DOUBLE(lgamma)
OF_TWO(atan2) OF_TWO(fdim) OF_TWO(hypot) OF_TWO(nextafter)

/* In float, the backend's own are as good and far shorter. */
OF_DOUBLE(exp) OF_DOUBLE(exp10) OF_DOUBLE(exp2) OF_DOUBLE(log) OF_DOUBLE(log10) OF_DOUBLE(log2)

AS_IS(float, powf, pow, (float x, float y), x, y)
AS_IS(float, krm_sinpif, sinpi, (float x), x)
AS_IS(float, krm_cospif, cospi, (float x), x)
AS_IS(double, krm_sinpi, sinpi, (double x), x)
AS_IS(double, krm_cospi, cospi, (double x), x)
AS_IS(double, krm_rsqrt, rsqrt, (double x), x)
AS_IS(int, ilogbf, ilogb, (float x), x)
AS_IS(int, ilogb, ilogb, (double x), x)
    // clang-format on

    /* libclc overflows within for a huge power. From 2^64 on, all of one sign give the same result.
     */
    OVER(double, pow, pow, (double x, double y))
{
    [[clang::always_inline]] return pow(
        x, __builtin_fabs(y) > 0x1p64 ? __builtin_copysign(0x1p64, y) : y);
}

/* In float, libclc overflows for tiny negative numbers, and has the wrong sign at -infinity. */
OVER(float, lgammaf, lgamma, (float x))
{
    return __builtin_isinf(x) ? __builtin_inff() : (float)our_lgamma(x);
}

/* libclc flushes subnormal results. This is the asymptotic series, scaled by e^32 until the end. */
OVER(float, erfcf, erfc, (float x))
{
    if (!(x > 9 && x < 11))
        return erfc(x);
    float square = x * x, lost = __builtin_fmaf(x, x, -square), t = 0.5f / square;
    float series = 1 - lost - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t))) * (1 - lost);
    return __builtin_expf(32 - square) * series / x * 7.1449891e-15f; /* e^-32 / sqrt(pi) */
}

/* libclc takes exp(lgamma(x)), which is hundreds of ulps out. This is Stirling's series, from 12
 * up, with the recurrence below that and the reflection for negative numbers. */
OVER(double, tgamma, tgamma, (double x))
{
    double size = __builtin_fmin(__builtin_fabs(x), 200), product = 1;
    int steps = 0;
    if (!(__builtin_fabs(x) > 0x1p-56))
        return 1 / x;
    if (x < 0 && x == __builtin_floor(x))
        return __builtin_nan("");
    for (; size + steps < 12; steps++)
        product *= size + steps;
    double z = size + steps, lost = size - (z - steps), t = 1 / (z * z);
    double series = 1.0 / 1188 - t * (691.0 / 360360 - t / 156);
    series = 1.0 / 12 - t * (1.0 / 360 - t * (1.0 / 1260 - t * (1.0 / 1680 - t * series)));
    /* Gamma is root * rest, each of which is far from overflowing. 2.5 is about digamma(12.5). */
    double root = our_pow(z, z / 2 - 0.25);
    double rest = root * our_exp(-z) * our_exp(series / z + 2.5 * lost) * SQRT_2_PI / product;
    return x > 0 ? root * rest : -PI / (x * our_krm_sinpi(x) * rest) / root;
}

OVER(float, tgammaf, tgamma, (float x))
{
    return (float)our_tgamma(x);
}

/* libclc's fail for subnormal and huge operands. The backend's fmod is exact, as is each step. */
#define REMAINDERS(T, f)                                                                     \
    OVER(T, remquo##f, remquo, (T x, T y, int *out_quotient))                                \
    {                                                                                        \
        T step = __builtin_fabs##f(y);                                                       \
        T rest = __builtin_fmod##f(__builtin_fabs##f(x), 8 * step);                          \
        int quotient = 0;                                                                    \
        for (int bit = 4; bit; bit /= 2)                                                     \
            if (rest >= (T)bit * step)                                                       \
                rest -= (T)bit * step, quotient += bit;                                      \
        if (rest > step - rest || (rest == step - rest && quotient % 2))                     \
            rest -= step, quotient++;                                                        \
        *out_quotient = __builtin_signbit(x) == __builtin_signbit(y) ? quotient : -quotient; \
        return __builtin_signbit(x) ? -rest : rest;                                          \
    }                                                                                        \
    OVER(T, remainder##f, remainder, (T x, T y))                                             \
    {                                                                                        \
        return our_remquo##f(x, y, &(int){0});                                               \
    }
REMAINDERS(float, f)
REMAINDERS(double, )
