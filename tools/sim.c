#include <stdio.h>

#include "tools/commands.h"

int command_sim(int argc, char **argv)
{
    (void)argc;
    fprintf(stderr, "krm %s: the virtual GPU is not built yet\n", argv[0]);
    return 1;
}
