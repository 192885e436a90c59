/* Launches the kernels of cases.device.c and formats.device.c. */
#pragma once

#include <string.h>

#include "tests/vgpu/shader/variants.h"

enum { BLOCK = 128, DATA_WORDS = 2048 };

typedef struct launch {
    vgpu_dispatch dispatch;
    rig_kernel kernel;
    uint32_t *data; /* zeros */
} launch;

static inline launch prepare_from(const variant *v, const char *source, const char *name,
                                  uint32_t groups, uint32_t n)
{
    launch l = {.kernel = rig_find(load_variant(v, source), name)};
    l.data = rig_buffer(DATA_WORDS * sizeof *l.data);
    const uint64_t arguments[] = {(uintptr_t)l.data, n};
    l.dispatch = rig_prepare(v->chip, l.kernel, groups, BLOCK, arguments, sizeof arguments);
    return l;
}

static inline launch prepare_case(const variant *v, const char *name, uint32_t groups, uint32_t n)
{
    return prepare_from(v, "cases", name, groups, n);
}

static inline const rig_result *run_case(const variant *v, const char *name, uint32_t n)
{
    launch l = prepare_case(v, name, 1, n);
    return rig_run(&l.dispatch);
}

static inline void count_up(uint32_t *data, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        data[i] = i + 1;
}

static inline bool is_cdna(const variant *v)
{
    return vgpu_chip_find(v->chip)->family <= VGPU_CDNA4;
}
