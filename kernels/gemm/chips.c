/* The rates, clocks and bandwidths are those of the timing model, and the tiles' costs are fitted
 * to it. They only rank the plans, and `krm tune` overrides the outcome. */
#include "kernels/gemm/chips.h"

#include <string.h>

static const gemm_tile rdna2[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 7, 0.85f, 500, 5000},
    {"128x128", 7, 7, 2, 2, 0.9f, 400, 6000},
};
static const gemm_tile rdna_f32[GEMM_TILES] = {
    {"64x64", 6, 6, 1, 3, 0.55f, 1200, 5000},
    {"128x128", 7, 7, 1, 1, 0.65f, 0, 6000},
};
static const gemm_tile rdna3[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 7, 0.8f, 400, 5000},
    {"128x128", 7, 7, 2, 3, 0.91f, 400, 6000},
    {"256x128", 8, 7, 2, 2, 0.88f, 1000, 10000},
};
/* With no Infinity Cache and slow memory, the largest tile gains by reading less. */
static const gemm_tile rdna3_slow_memory[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 7, 0.7f, 400, 5000},
    {"128x128", 7, 7, 2, 3, 0.8f, 400, 6000},
    {"256x128", 8, 7, 2, 2, 0.88f, 1000, 10000},
};
static const gemm_tile rdna4[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 7, 0.6f, 500, 5000},
    {"128x128", 7, 7, 2, 3, 0.83f, 400, 6000},
    {"256x128", 8, 7, 2, 2, 0.9f, 600, 10000},
};
static const gemm_tile cdna3[GEMM_TILES] = {
    {"64x64", 6, 6, 1, 2, 0.55f, 650, 5000},
    {"128x128", 7, 7, 1, 2, 0.8f, 350, 8000},
    {"256x256", 8, 8, 1, 1, 0.94f, 0, 13000},
};
static const gemm_tile cdna4[GEMM_TILES] = {
    {"64x64", 6, 6, 1, 2, 0.4f, 700, 5000},
    {"128x128", 7, 7, 1, 2, 0.7f, 450, 8000},
    {"256x256", 8, 8, 1, 1, 0.95f, 0, 14000},
};

#define RDNA(kind) .tiles = (kind), .f32_tiles = rdna_f32, .wave_size = 32, .launch_ns = 900
#define CDNA(kind) .tiles = (kind), .f32_tiles = (kind), .wave_size = 64, .launch_ns = 1500
#define RDNA3_RATES .rate = {256, 256, 128, 256}

/* The first that matches is taken. */
static const gemm_chip chips[] = {
    {"gfx10", RDNA(rdna2), .rate = {128, 50, 80, 256}, .ghz = 2.25f, .bytes_per_ns = 435},
    {"gfx1103", RDNA(rdna3_slow_memory), RDNA3_RATES, .ghz = 2.7f, .bytes_per_ns = 76},
    {"gfx110", RDNA(rdna3), RDNA3_RATES, .ghz = 2.5f, .bytes_per_ns = 809},
    {"gfx1151", RDNA(rdna3), RDNA3_RATES, .ghz = 2.9f, .bytes_per_ns = 232},
    {"gfx11", RDNA(rdna3_slow_memory), RDNA3_RATES, .ghz = 2.9f, .bytes_per_ns = 100},
    {"gfx12", RDNA(rdna4), .rate = {512, 512, 128, 1024, 1024, 1024}, .e4m3 = KRM_F8_E4M3,
     .ghz = 2.97f, .bytes_per_ns = 612},
    {"gfx90a", CDNA(cdna3), .rate = {512, 512, 128, 512}, .ghz = 1.7f, .bytes_per_ns = 1390},
    {"gfx942", CDNA(cdna3), .rate = {1024, 1024, 128, 2048, 2048, 2048}, .e4m3 = KRM_F8_E4M3_FNUZ,
     .die_cus = 38, .ghz = 1.2f, .bytes_per_ns = 4199},
    {"", CDNA(cdna4), .rate = {2048, 2048, 128, 4096, 4096, 4096}, .e4m3 = KRM_F8_E4M3,
     .die_cus = 32, .ghz = 1.55f, .bytes_per_ns = 6808},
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
