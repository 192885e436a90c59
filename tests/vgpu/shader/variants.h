/* The chips and wave sizes that meson.build compiles the test kernels for. */
#pragma once

#include <stdio.h>

#include "base/util.h"
#include "tests/test.h"
#include "tests/vgpu/shader/rig.h"

typedef struct variant {
    const char *chip;
    unsigned lanes;
} variant;

static const variant variants[] = {
    {"gfx1030", 32}, {"gfx1030", 64}, {"gfx1100", 32}, {"gfx1100", 64},
    {"gfx1103", 32}, {"gfx1151", 32}, {"gfx1201", 32}, {"gfx1201", 64},
    {"gfx90a", 64},  {"gfx942", 64},  {"gfx950", 64},
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared
#define EACH_VARIANT(v) \
    for (const variant *v = variants; (v) < variants + KRM_COUNT(variants); (v)++)

// NOLINTEND(bugprone-macro-parentheses)

/* Starts afresh with the code object of `source`.device.c. */
static inline rig_module *load_variant(const variant *v, const char *source)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%s-%u.co", KERNEL_DIRECTORY, source, v->chip, v->lanes);
    rig_reset();
    return rig_load(path);
}

#define assert_on(v, condition)                                              \
    do {                                                                     \
        if (!(condition))                                                    \
            fail_msg("%s, on %s wave%u", #condition, (v)->chip, (v)->lanes); \
    } while (0)
