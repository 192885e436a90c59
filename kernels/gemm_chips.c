/* The rates, clocks and bandwidths are those of the timing model, and the tiles' costs are fitted
 * to it. They only rank the plans, and `krm tune` overrides the outcome. */
#include "kernels/gemm_chips.h"

#include <string.h>

static const gemm_tile vector[GEMM_TILES] = {
    {"64x64", 6, 6, 3, 0.85f, 800, 3000},
    {"128x128", 7, 7, 1, 0.9f, 400, 4000},
};
static const gemm_tile rdna[GEMM_TILES] = {
    {"64x64", 6, 6, 3, 0.8f, 800, 3000},
    {"128x128", 7, 7, 1, 0.88f, 400, 4000},
    {"256x128", 8, 7, 1, 0.93f, 400, 6000},
};
static const gemm_tile cdna[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 0.5f, 800, 4000},
    {"128x128", 7, 7, 2, 0.75f, 600, 6000},
    {"256x256", 8, 8, 1, 0.9f, 0, 12000},
};

static const gemm_chip chips[] = {
    {"gfx10", vector, vector, {128, 50, 64, 256}, 0, 0, 2.25f, 435, 900},
    {"gfx1103", rdna, vector, {256, 256, 80, 256}, 0, 0, 2.7f, 76, 900},
    {"gfx110", rdna, vector, {256, 256, 80, 256}, 0, 0, 2.5f, 809, 900},
    {"gfx11", rdna, vector, {256, 256, 80, 256}, 0, 0, 2.9f, 232, 900},
    {"gfx12", rdna, vector, {512, 512, 80, 1024, 1024, 1024}, KRM_F8_E4M3, 0, 2.97f, 612, 900},
    {"gfx90a", cdna, cdna, {512, 512, 128, 512}, 0, 0, 1.7f, 1390, 1500},
    {"gfx942",
     cdna,
     cdna,
     {1024, 1024, 128, 2048, 2048, 2048},
     KRM_F8_E4M3_FNUZ,
     38,
     1.2f,
     4199,
     1500},
    {"", cdna, cdna, {2048, 2048, 128, 4096, 4096, 4096}, KRM_F8_E4M3, 32, 1.7f, 6808, 1500},
};

const gemm_chip *krm_gemm_chip(const krm_device_info *info)
{
    const gemm_chip *chip = chips;
    while (strncmp(info->chip, chip->prefix, strlen(chip->prefix)) != 0)
        chip++;
    return chip;
}

gemm_element krm_gemm_element(const gemm_chip *chip, krm_dtype type)
{
    if (type <= KRM_I8)
        return (gemm_element)(type - KRM_F16);
    if (chip->e4m3 && (type == chip->e4m3 || type == chip->e4m3 + 1))
        return type == chip->e4m3 ? GEMM_E4M3 : GEMM_E5M2;
    return GEMM_ELEMENTS;
}
