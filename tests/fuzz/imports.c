/* A host program, as `krm hip --check` reads it. The command itself would also run ldd. */
#include "tests/fuzz/fuzz.h"
#include "tools/hip/check.c" /* NOLINT(bugprone-suspicious-include) */

static bool has_half(const char *name)
{
    return strlen(name) % 2;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tally total = {.has = has_half};
    elf_version(EV_CURRENT);
    check_file(file_of(data, size), &total);
    return 0;
}
