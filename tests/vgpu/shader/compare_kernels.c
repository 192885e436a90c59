/* Runs random_kernels.py's kernels on a chip and on the host, and compares what they store.
 * Usage: compare_kernels CHIP CODE_OBJECT HOST_LIBRARY KERNEL... */
#include <dlfcn.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tests/vgpu/shader/rig.h"

/* The last wave is only partly full. */
enum { THREADS = 117, TABLE_BYTES = 2048, ROW_BYTES = 1024, ROWS = 32, ROUNDS = 4 };

/* In the order of the script's SCALARS. */
static const struct {
    unsigned bits, mantissa_bits;
} types[] = {{8, 0},  {16, 0}, {32, 0},  {64, 0}, {8, 0},   {16, 0},
             {32, 0}, {64, 0}, {16, 10}, {16, 7}, {32, 23}, {64, 52}};

static uint64_t next_random(void)
{
    static unsigned short state[3] = {1, 2, 3};
    return (uint64_t)jrand48(state) << 32 ^ (uint32_t)jrand48(state);
}

/* Edge cases, small values and arbitrary bits, but no signalling NaN, which C leaves open. */
static uint64_t random_value(unsigned bits, unsigned mantissa_bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1), any = next_random() & (sign | (sign - 1)),
             style = next_random() % 8;
    if (!mantissa_bits) {
        const uint64_t edges[] = {0, 1, UINT64_MAX, sign, sign - 1};
        return style == 0  ? edges[any % KRM_COUNT(edges)]
               : style < 3 ? any % 64 - 16
               : style < 5 ? any >> next_random() % bits
                           : any;
    }
    uint64_t unit = UINT64_C(1) << mantissa_bits, infinity = sign - unit,
             one = infinity / 2 & ~(unit - 1);
    const uint64_t edges[] = {
        0, 1, any % unit, unit, one, infinity - 1, infinity, infinity | unit / 2};
    uint64_t magnitude = style == 0  ? edges[next_random() % KRM_COUNT(edges)]
                         : style < 6 ? one - 3 * unit + any % (12 * unit)
                                     : any % infinity;
    return (any & sign) | (style == 1 ? magnitude & ~(unit / 8 - 1) : magnitude);
}

static bool compare(const char *chip, rig_module *module, void *library, const char *name)
{
    void (*on_host)(const void *, void *, uint32_t) =
        (void (*)(const void *, void *, uint32_t))dlsym(library, name);
    uint8_t *in = rig_buffer(KRM_COUNT(types) * TABLE_BYTES), *got = rig_buffer(ROWS * ROW_BYTES),
            *expected = rig_buffer(ROWS * ROW_BYTES);
    const void *arguments[] = {in, got};
    vgpu_dispatch dispatch =
        rig_prepare(chip, rig_find(module, name), 1, THREADS, arguments, sizeof arguments);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t type = 0; type < KRM_COUNT(types); type++) {
            for (unsigned at = 0, size = types[type].bits / 8; at < TABLE_BYTES; at += size) {
                uint64_t value = random_value(types[type].bits, types[type].mantissa_bits);
                memcpy(in + type * TABLE_BYTES + at, &value, size);
            }
        }
        for (uint32_t lane = 0; lane < THREADS; lane++)
            on_host(in, expected, lane);
        if (!rig_clean(rig_run(&dispatch)))
            return false;
        for (size_t at = 0; at < ROWS * ROW_BYTES; at += 8) {
            uint64_t a, b;
            memcpy(&a, got + at, sizeof a);
            memcpy(&b, expected + at, sizeof b);
            if (a != b) {
                printf("%s on %s: x%zu, from byte %zu, is %016" PRIx64 " and should be %016" PRIx64
                       "\n",
                       name, chip, at / ROW_BYTES, at % ROW_BYTES, a, b);
                return false;
            }
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(2, "usage: compare_kernels CHIP CODE_OBJECT HOST_LIBRARY KERNEL...");
    void *library = dlopen(argv[3], RTLD_NOW);
    if (!library)
        errx(2, "%s", dlerror());
    rig_module *module = rig_load(argv[2]);
    bool same = true;
    for (int i = 4; i < argc; i++)
        same &= compare(argv[1], module, library, argv[i]);
    rig_reset();
    return !same;
}
