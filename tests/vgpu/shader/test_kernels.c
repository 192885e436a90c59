/* Compiled kernels give the host's results on every chip, and the checker stays silent. */
#include <string.h>

#include "tests/vgpu/shader/gemm.h"
#include "tests/vgpu/shader/variants.h"

static void tiled_gemm(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        gemm g = gemm_prepare(v->chip, load_variant(v, "gemm"), false, 48);
        assert_on(v, rig_clean(rig_run(&g.dispatch)));
        assert_on(v, gemm_is_right(&g, 1));
    }
}

static void matrix_gemm(void **state)
{
    (void)state;
    EACH_VARIANT (v) {
        if (vgpu_chip_find(v->chip)->family == VGPU_RDNA2)
            continue;
        gemm g = gemm_prepare(v->chip, load_variant(v, "gemm"), true, 128);
        const rig_result *result = rig_run(&g.dispatch);
        assert_on(v, rig_clean(result));
        assert_on(v, gemm_is_right(&g, 1));
        assert_int_equal(result->matrix_instructions, 8 * 8 * 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiled_gemm),
        cmocka_unit_test(matrix_gemm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
