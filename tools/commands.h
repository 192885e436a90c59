/* The subcommands of krm. Each takes its own name as argv[0] and returns the exit status. */
#pragma once

enum { EXIT_USAGE = 2 };

int command_sim(int argc, char **argv);
