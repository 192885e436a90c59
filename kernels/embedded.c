#include "kernels/embedded.h"

#include <string.h>

#include "kernels/chosen.h"

krm_status krm_explain_embedded(const krm_device *device, krm_status failure)
{
    if (failure != KRM_ERR_BAD_CODE)
        return failure;
    const char *chip = krm_device_get_info(device)->chip;
    if (strstr(KRM_CHOSEN_CHIPS, chip))
        return failure;
    return krm_fail(KRM_ERR_UNSUPPORTED,
                    "this libkermes-ops has no kernels for %s; build it with "
                    "-Dchips=" KRM_CHOSEN_CHIPS ",%s",
                    chip, chip);
}
