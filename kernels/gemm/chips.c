/* The rates, clocks and bandwidths are those of the timing model, and the tiles' costs are fitted
 * to it. They only rank the plans, and `krm tune` overrides the outcome. */
#include "kernels/gemm/chips.h"

#include <string.h>

static const gemm_tile rdna2[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 5, 180, 600, 2000},
    {"128x128", 7, 7, 2, 2, 450, 450, 7000},
};
#define RDNA_F32_TILES \
    {"64x64", 6, 6, 1, 3, 700, 1200, 4000}, {"128x128", 7, 7, 1, 1, 1400, 1400, 8000}
static const gemm_tile rdna2_f32[GEMM_TILES] = {RDNA_F32_TILES};
static const gemm_tile rdna_f32[GEMM_TILES] = {
    RDNA_F32_TILES,
    {"256x128", 8, 7, 1, 1, 2000, 2000, 16000},
};
static const gemm_tile rdna3[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 7, 120, 570, 1700},
    {"128x128", 7, 7, 2, 3, 200, 230, 7600},
    {"256x128", 8, 7, 2, 2, 500, 500, 15000},
};
/* These have two thirds of the registers. */
static const gemm_tile rdna3_small[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 5, 140, 570, 1700},
    {"128x128", 7, 7, 2, 2, 230, 230, 7600},
    {"256x128", 8, 7, 2, 2, 500, 500, 15000},
};
static const gemm_tile rdna4[GEMM_TILES] = {
    {"64x64", 6, 6, 2, 7, 93, 700, 2000},
    {"128x128", 7, 7, 2, 3, 120, 200, 7300},
    {"256x128", 8, 7, 2, 2, 220, 220, 14000},
};
#define CDNA3_TILES                                                                 \
    {"64x64", 6, 6, 1, 1, 410, 410, 5300}, {"128x128", 7, 7, 1, 2, 220, 420, 5100}, \
        {"256x256", 8, 8, 1, 1, 220, 270, 12000}
static const gemm_tile cdna2[GEMM_TILES] = {CDNA3_TILES};
static const gemm_tile cdna3[GEMM_TILES] = {CDNA3_TILES, {"128x64", 7, 6, 1, 1, 210, 340, 6200}};
static const gemm_tile cdna4[GEMM_TILES] = {
    {"64x64", 6, 6, 1, 2, 290, 700, 6200},
    {"128x128", 7, 7, 1, 2, 180, 430, 5400},
    {"256x256", 8, 8, 1, 1, 250, 250, 9000},
};

static const gemm_adding on_rdna = {600, 300, 2500}, on_cdna = {1400, 220, 6000};

#define RDNA(kind, f32_kind) \
    .tiles = (kind), .f32_tiles = (f32_kind), .adding = &on_rdna, .wave_size = 32, .launch_ns = 900
#define CDNA(kind) \
    .tiles = (kind), .f32_tiles = (kind), .adding = &on_cdna, .wave_size = 64, .launch_ns = 1500
#define RDNA3_RATES .rate = {256, 256, 128, 256}
#define SPEEDS(clock, peak, memory, cache) \
    .ghz = (clock), .peak_ghz = (peak), .bytes_per_ns = (memory), .cache_bytes_per_ns = (cache)

/* The first that matches is taken. */
static const gemm_chip chips[] = {
    {"gfx10", RDNA(rdna2, rdna2_f32), .rate = {128, 50, 64, 256}, SPEEDS(2.25f, 2.25f, 435, 1800)},
    {"gfx1103", RDNA(rdna3_small, rdna_f32), RDNA3_RATES, SPEEDS(2.7f, 2.7f, 76, 76)},
    {"gfx110", RDNA(rdna3, rdna_f32), RDNA3_RATES, SPEEDS(2.5f, 2.5f, 809, 1779)},
    {"gfx1151", RDNA(rdna3, rdna_f32), RDNA3_RATES, SPEEDS(2.9f, 2.9f, 232, 953)},
    {"gfx11", RDNA(rdna3_small, rdna_f32), RDNA3_RATES, SPEEDS(2.9f, 2.9f, 100, 100)},
    {"gfx12", RDNA(rdna4, rdna_f32), .rate = {512, 512, 128, 1024, 1024, 1024}, .e4m3 = KRM_F8_E4M3,
     SPEEDS(2.97f, 2.97f, 612, 1800)},
    {"gfx90a", CDNA(cdna2), .rate = {512, 512, 128, 512}, SPEEDS(1.7f, 1.7f, 1390, 1390)},
    {"gfx942", CDNA(cdna3), .rate = {1024, 1024, 128, 2048, 2048, 2048}, .e4m3 = KRM_F8_E4M3_FNUZ,
     .die_cus = 38, SPEEDS(1.2f, 2.1f, 4199, 11000)},
    {"", CDNA(cdna4), .rate = {2048, 2048, 128, 4096, 4096, 4096}, .e4m3 = KRM_F8_E4M3,
     .die_cus = 32, SPEEDS(1.55f, 2.4f, 6808, 12000)},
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
