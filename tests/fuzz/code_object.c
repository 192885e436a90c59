/* A code object, through the whole loader. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/loaded.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    load_and_check(data, size, chip_for(data, size));
    return 0;
}
