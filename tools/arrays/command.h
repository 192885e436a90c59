/* What `krm gemm` and `krm attention` share: arrays in, one op on the GPU, an array out. */
#pragma once

#include <getopt.h>

#include "tools/arrays/npy.h"

#define MAX_INPUTS 3

/* The value of an option that names one more input file. */
#define OPTIONAL_INPUT 'i'

/* Ends each command's table. */
// clang-format off
#define ARRAY_COMMAND_OPTIONS \
    {"output", required_argument, NULL, 'o'}, {"device", required_argument, NULL, 'd'}, \
    {"help", no_argument, NULL, 'h'}, {0}
// clang-format on

typedef struct array_command {
    const char *usage;
    int input_count;
    const struct option *options;
    /* For the command's own. If it returns false, it has said why. */
    bool (*take_option)(int option, const char *text);
    /* `output` starts as a copy of the first input. The op itself refuses shapes that do not fit.
     */
    void (*shape_output)(const npy_array *inputs, npy_array *output);
    /* The output follows the inputs. `optional` is NULL unless it was given. */
    krm_status (*run)(krm_stream *stream, const krm_tensor *tensors, const krm_tensor *optional);
} array_command;

#define ARRAY_COMMAND_USAGE                                                               \
    "  -o, --output FILE  where the result goes, in the type of the first input\n"        \
    "  -d, --device N     the GPU; the default is the first that Kermes can use\n\n"      \
    "Inputs are float16, or bfloat16 from ml_dtypes. On a machine with no AMD GPU, the\n" \
    "command runs on the virtual one.\n"

int run_array_command(const array_command *command, int argc, char **argv);

/* The value of --device, and the GPU that it names. */
#define ANY_DEVICE (-1)
bool parse_device(const char *text, int *out);
krm_status open_device(int index, krm_device **out);
