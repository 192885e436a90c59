#include <kermes/device.h>

#include "math_functions.h"

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define APPLY(T, name, operands)                                                  \
    KRM_KERNEL(256) apply_##name(const T *x, [[maybe_unused]] const T *y, T *out) \
    {                                                                             \
        uint32_t i = krm_global_index(0);                                         \
        out[i] = name OPERANDS_##operands(x[i], y[i]);                            \
    }
#define APPLY_BOTH(name, operands, ...) \
    APPLY(float, name##f, operands) APPLY(double, name, operands)
MEASURED_FUNCTIONS(APPLY_BOTH)
// NOLINTEND(bugprone-macro-parentheses)
