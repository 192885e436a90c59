/* The file of `krm sim --time-constants`. */
#include <stdarg.h>

#include "tests/fuzz/fuzz.h"
#include "tools/sim/sim.h"

static bool explained;

bool sim_fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    explained = vfprintf(stderr, format, values) > 0;
    va_end(values);
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    explained = false;
    require(sim_read_constants(file_of(data, size)) != explained);
    return 0;
}
