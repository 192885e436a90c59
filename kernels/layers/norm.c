/* RMSNorm and LayerNorm. */
#include <math.h>

#include "base/options.h"
#include "kernels/embedded.h"
#include "kernels/layers/call.h"

static krm_status normalise(const char *function, bool centred, krm_stream *stream,
                            const krm_tensor *x, const krm_tensor *weight, float epsilon,
                            const krm_tensor *y, const krm_norm_options *given)
{
    krm_norm_options options;
    KRM_TRY(KRM_READ_OPTIONS(krm_norm_options, given, &options));
    if (!(epsilon >= 0 && epsilon < INFINITY))
        return krm_fail(KRM_ERR_INVALID, "epsilon is %g; make it finite, and at least 0", epsilon);
    const layer_operand operands[LAYER_ROLES] = {
        [LAYER_X] = {"X", x, LAYER_PLAIN},
        [LAYER_OTHER] = {"the residual", options.residual, LAYER_OPTIONAL | LAYER_BROADCASTS},
        [LAYER_WEIGHT] = {"the weight", weight, LAYER_OPTIONAL | LAYER_BROADCASTS},
        [LAYER_BIAS] = {"the bias", options.bias, LAYER_OPTIONAL | LAYER_BROADCASTS},
        [LAYER_Y] = {"Y", y, LAYER_PLAIN},
        [LAYER_SUM] = {"the sum", options.sum, LAYER_OPTIONAL},
    };
    layer_call call;
    KRM_TRY(krm_layer_begin(&call, function, stream, operands, LAYER_X));
    if (call.empty)
        return KRM_OK;
    call.arguments.norm.epsilon = epsilon;
    call.arguments.norm.centred = centred;
    krm_layer_arrange(&call, true);
    krm_layer_cut_whole_rows(&call);
    return krm_layer_launch(&call, &krm_code_norm, NULL);
}

krm_status krm_rms_norm(krm_stream *stream, const krm_tensor *x, const krm_tensor *weight,
                        float epsilon, const krm_tensor *y, const krm_norm_options *options)
{
    return normalise(__func__, false, stream, x, weight, epsilon, y, options);
}

krm_status krm_layer_norm(krm_stream *stream, const krm_tensor *x, const krm_tensor *weight,
                          float epsilon, const krm_tensor *y, const krm_norm_options *options)
{
    return normalise(__func__, true, stream, x, weight, epsilon, y, options);
}
