/* An activation, an operator, or one and then the other. */
#include "kernels/layers/tile.h"

typedef EPILOGUE_VECTOR(int32_t) integers;

#define APPLY(type, expression)                               \
    EACH_RUN(r)                                               \
    {                                                         \
        type a = (type)left.runs[r], b = (type)right.runs[r]; \
        left.runs[r] = (epilogue_run)(expression);            \
    }                                                         \
    return left

KRM_DEVICE tile combine_integers(krm_operator operation, tile left, tile right)
{
    switch (operation) {
    case KRM_ADD:
        APPLY(epilogue_words, a + b);
    case KRM_SUBTRACT:
        APPLY(epilogue_words, a - b);
    case KRM_MULTIPLY:
        APPLY(epilogue_words, a * b);
    case KRM_MINIMUM:
        APPLY(integers, __builtin_elementwise_min(a, b));
    default:
        APPLY(integers, __builtin_elementwise_max(a, b));
    }
}

KRM_DEVICE tile combine_floats(krm_operator operation, tile left, tile right)
{
    switch (operation) {
    case KRM_ADD:
        APPLY(epilogue_run, a + b);
    case KRM_SUBTRACT:
        APPLY(epilogue_run, a - b);
    case KRM_MULTIPLY:
        APPLY(epilogue_run, a * b);
    case KRM_DIVIDE:
        APPLY(epilogue_run, a / b);
    case KRM_MINIMUM:
        APPLY(epilogue_run, __builtin_elementwise_minimum(a, b));
    default:
        APPLY(epilogue_run, __builtin_elementwise_maximum(a, b));
    }
}

KRM_KERNEL(LAYER_MAX_THREADS) arithmetic(layer_arguments arguments)
{
    fetch_arguments(sizeof arguments);
    place at = own_place(&arguments.cut);
    tile x = load_tile(&arguments, LAYER_X, at);
    if (arguments.arithmetic.activation)
        EACH_RUN(r) x.runs[r] = activate(arguments.arithmetic.activation, x.runs[r], LAYER_RUN);
    if (arguments.tensors[LAYER_OTHER].bytes) {
        tile other = load_tile(&arguments, LAYER_OTHER, at);
        x = arguments.tensors[LAYER_X].type == KRM_I32
                ? combine_integers(arguments.arithmetic.operation, x, other)
                : combine_floats(arguments.arithmetic.operation, x, other);
    }
    store_tile(&arguments, LAYER_Y, at, x);
}
