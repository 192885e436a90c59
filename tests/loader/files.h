/* What the build made for these tests. */
#pragma once

#include "tests/fixture.h"

typedef struct file {
    size_t size;
    _Alignas(8) char bytes[1 << 17]; /* with a zero after the last */
} file;

void read_built(file *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline const char *chip_name(void)
{
    return krm_device_get_info(device)->chip;
}

static inline bool chip_is_cdna(void)
{
    return chip_name()[3] == '9';
}
