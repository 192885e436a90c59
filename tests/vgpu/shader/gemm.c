#include "tests/vgpu/shader/gemm.h"

/* From -3 to 4, and the same for A and B only by chance. */
static int element(uint32_t matrix, uint32_t index)
{
    uint32_t mixed = (2 * index + matrix) * 0x9E3779B1u;
    return (int)((mixed ^ mixed >> 15) * 0x85EBCA6Bu >> 29) - 3;
}

static void *make_matrix(uint32_t matrix, bool fp16, uint32_t n)
{
    static const uint16_t halves[] = {0xC200, 0xC000, 0xBC00, 0, 0x3C00, 0x4000, 0x4200, 0x4400};
    void *values = rig_buffer((size_t)n * n * sizeof(float));
    for (uint32_t i = 0; i < n * n; i++) {
        if (fp16)
            ((uint16_t *)values)[i] = halves[element(matrix, i) + 3];
        else
            ((float *)values)[i] = (float)element(matrix, i);
    }
    return values;
}

gemm gemm_prepare(const char *chip, rig_module *module, bool fp16, uint32_t n)
{
    gemm g = {.kernel = rig_find(module, fp16 ? "gemm_fp16" : "gemm_fp32"),
              .c = rig_buffer((size_t)n * n * sizeof(float)),
              .n = n};
    const uint64_t arguments[] = {(uintptr_t)make_matrix(0, fp16, n),
                                  (uintptr_t)make_matrix(1, fp16, n), (uintptr_t)g.c, n};
    uint32_t tiles = n / (fp16 ? 64 : 16);
    g.dispatch =
        rig_prepare(chip, g.kernel, tiles * tiles, fp16 ? 128 : 256, arguments, sizeof arguments);
    return g;
}

bool gemm_is_right(const gemm *g, uint32_t step)
{
    for (uint32_t i = 0; i < g->n; i += step) {
        for (uint32_t j = 0; j < g->n; j++) {
            int sum = 0;
            for (uint32_t k = 0; k < g->n; k++)
                sum += element(0, i * g->n + k) * element(1, j * g->n + k);
            if (g->c[i * g->n + j] != (float)sum)
                return false;
        }
    }
    return true;
}
