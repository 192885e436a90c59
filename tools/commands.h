/* The subcommands of krm. Each takes its full name, such as "krm info", as argv[0], and returns the
 * exit status. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum { EXIT_USAGE = 2 };

/* Returns the exit status. */
static inline int print_usage(const char *usage, bool asked_for)
{
    fputs(usage, asked_for ? stdout : stderr);
    return asked_for ? 0 : EXIT_USAGE;
}

/* For a command whose one option is --json. Returns -1 to go on, or an exit status. */
int parse_json_option(int argc, char **argv, const char *help, bool *out_json);

int command_attention(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_cc(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_gemm(int argc, char **argv);
int command_hip(int argc, char **argv);
int command_info(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_selftest(int argc, char **argv);
int command_sim(int argc, char **argv);
int command_trace(int argc, char **argv);
int command_tune(int argc, char **argv);
