/* A code object or a bundle, through `krm inspect` and its disassembly. */
#include <getopt.h>

#include "tests/fuzz/fuzz.h"
#include "tools/commands.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char *const options[] = {"--json", "--threads=64", "--shared=30000", "--chip=gfx1100"};
    char *words[] = {"krm inspect", file_of(data, size), options[size % 4], NULL};
    optind = 0;
    command_inspect(3, words);
    return 0;
}
