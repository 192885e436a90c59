#include "kernels/decode/step.h"
#include "kernels/embedded.h"
#include "kernels/gemm/method.h"
#include "kernels/gemm/tuning.h"

static const krm_kernel_source *const sources[] = {
    KRM_SKINNY_VARIANTS(KRM_LIST_VARIANT) KRM_LAYER_VARIANTS(KRM_LIST_VARIANT)
        KRM_ATTENTION_VARIANTS(KRM_LIST_VARIANT) KRM_BACKWARD_VARIANTS(KRM_LIST_VARIANT) NULL};

krm_status krm_ops_prepare(krm_device *device)
{
    if (!device)
        return krm_null_argument(__func__);
    krm_load_tuning();
    for (const krm_kernel_source *const *source = sources; *source; source++) {
        krm_kernel *kernel;
        KRM_TRY(krm_embedded_kernel(device, *source, &kernel));
    }
    KRM_TRY(krm_prepare_decode(device));
    return krm_prepare_tiled(device);
}
