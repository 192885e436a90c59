#include <stdio.h>
#include <string.h>

#include "tools/commands.h"

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "sim"))
        return command_sim(argc - 1, argv + 1);
    fputs("usage: krm sim [OPTIONS] -- PROGRAM ARGS...\n", stderr);
    return EXIT_USAGE;
}
