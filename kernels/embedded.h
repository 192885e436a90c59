/* The kernels that the build compiles and embeds. Each is an offload bundle with a code object for
 * each of its targets, and takes one structure as its argument. */
#pragma once

#include <kermes/ops.h>

#include "base/error.h"
#include "kernels/attention/variants.h"
#include "kernels/backward/variants.h"
#include "kernels/decode/variants.h"
#include "kernels/gemm/variants.h"
#include "kernels/layers/variants.h"
#include "kernels/skinny/variants.h"

#define KRM_DECLARE_VARIANT(variant) \
    extern const krm_kernel_source krm_code_##variant __attribute__((visibility("hidden")));
KRM_DECLARE_VARIANT(gemm_reduce)
KRM_GEMM_VARIANTS(KRM_DECLARE_VARIANT)
KRM_SKINNY_VARIANTS(KRM_DECLARE_VARIANT)
KRM_ATTENTION_VARIANTS(KRM_DECLARE_VARIANT)
KRM_BACKWARD_VARIANTS(KRM_DECLARE_VARIANT)
KRM_LAYER_VARIANTS(KRM_DECLARE_VARIANT)
KRM_DECLARE_VARIANT(rope)
KRM_DECODE_VARIANTS(KRM_DECLARE_VARIANT)
KRM_DECODE_FNUZ_VARIANTS(KRM_DECLARE_VARIANT)

#define KRM_LIST_VARIANT(variant) &krm_code_##variant,

/* Returns the failure of a load, which it explains afresh if the build left this chip out. */
krm_status krm_explain_embedded(const krm_device *device, krm_status failure);

static inline krm_status krm_embedded_kernel(krm_device *device, const krm_kernel_source *source,
                                             krm_kernel **out)
{
    krm_status status = krm_kernel_get(device, source, out);
    return status ? krm_explain_embedded(device, status) : KRM_OK;
}
