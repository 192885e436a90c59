/* How fast the virtual GPU's shader cores run, in CPU time, which other load does not inflate.
 * Takes a chip's name; gfx1100 by default. Exits with 1 if a result is wrong. */
#include <stdlib.h>
#include <time.h>

#include "tests/vgpu/shader/gemm.h"
#include "tests/vgpu/shader/variants.h"

enum { REPEATS = 3 };

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool measure(const variant *v, bool fp16, bool check, const char *target)
{
    gemm g = gemm_prepare(v->chip, load_variant(v, "gemm"), fp16, fp16 ? 1024 : 384);
    g.dispatch.check = check;
    double best = 1e9, instructions = 0;
    for (int i = 0; i < REPEATS; i++) {
        double start = cpu_seconds();
        const rig_result *result = rig_run(&g.dispatch);
        double spent = cpu_seconds() - start;
        best = KRM_MIN(best, spent);
        instructions = (double)result->instructions;
        if (!rig_clean(result) || !gemm_is_right(&g, 61))
            return false;
    }
    printf("%s GEMM, %4u cubed, checker %-3s  %6.3f s  %6.1f M wave-instructions/s  (target: %s)\n",
           fp16 ? "fp16" : "fp32", g.n, check ? "on" : "off", best, instructions / best / 1e6,
           target);
    return true;
}

int main(int argc, char **argv)
{
    const vgpu_chip *chip = vgpu_chip_find(argc > 1 ? argv[1] : "gfx1100");
    if (!chip) {
        fprintf(stderr, "usage: %s [CHIP]\n", argv[0]);
        return 2;
    }
    const variant v = {chip->name, chip->wave_size};
    printf("%s, measured: the least CPU time of %d runs\n", chip->name, REPEATS);
    bool right = measure(&v, false, true, "40 M") && measure(&v, false, false, "100 M");
    if (chip->family != VGPU_RDNA2)
        right = right && measure(&v, true, true, "2 s") && measure(&v, true, false, "2 s");
    if (!right)
        fprintf(stderr, "the GEMM's result is wrong\n");
    return !right;
}
