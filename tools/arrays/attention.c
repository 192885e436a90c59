/* krm attention */
#include <err.h>
#include <math.h>
#include <stdlib.h>

#include "tools/arrays/command.h"
#include "tools/commands.h"

enum { CAUSAL, SCALE, WINDOW, SOFT_CAP };

static const struct option options[] = {
    [CAUSAL] = {"causal", no_argument, NULL, CAUSAL},
    [SCALE] = {"scale", required_argument, NULL, SCALE},
    [WINDOW] = {"window", required_argument, NULL, WINDOW},
    [SOFT_CAP] = {"soft-cap", required_argument, NULL, SOFT_CAP},
    {"mask", required_argument, NULL, OPTIONAL_INPUT},
    ARRAY_COMMAND_OPTIONS,
};

static krm_attention_options chosen = {.size = sizeof chosen};

static bool take_option(int option, const char *text)
{
    if (option == CAUSAL) {
        chosen.causal = true;
        return true;
    }
    char *end;
    double value = strtod(text, &end);
    bool fits = option == WINDOW ? value == floor(value) && value <= INT32_MAX : value < 1e38;
    if (*end || !fits || !((float)value > 0)) {
        warnx("--%s needs a positive %s, and \"%s\" is not one", options[option].name,
              option == WINDOW ? "whole number below 2^31" : "number", text);
        return false;
    }
    if (option == WINDOW)
        chosen.window = (int32_t)value;
    else
        *(option == SCALE ? &chosen.scale : &chosen.soft_cap) = (float)value;
    return true;
}

static krm_status run(krm_stream *stream, const krm_tensor *tensors, const krm_tensor *mask)
{
    krm_attention_options masked = chosen;
    masked.mask = mask;
    return krm_attention(stream, &tensors[0], &tensors[1], &tensors[2], &tensors[3], &masked);
}

int command_attention(int argc, char **argv)
{
    static const array_command attention = {
        .usage = "usage: krm attention Q.npy K.npy V.npy -o O.npy [OPTION]...\n\n"
                 "Computes softmax(scale Q K^T) V. Each is [batch, heads, sequence, head size],\n"
                 "with a head size of up to 256. K and V may have fewer heads, and a length of\n"
                 "their own. The last query has the position of the last key.\n\n"
                 "      --causal       hide the keys past a query's position\n"
                 "      --window N     hide the keys that are N or more from it\n"
                 "      --scale X      the default is 1 / sqrt(head size)\n"
                 "      --soft-cap X   turn each score s into X tanh(s / X)\n"
                 "      --mask FILE    then add this, which may be float32 and hold -inf; it\n"
                 "                     broadcasts to [batch, heads, queries, "
                 "keys]\n" ARRAY_COMMAND_USAGE,
        .input_count = 3,
        .options = options,
        .take_option = take_option,
        .run = run,
    };
    return run_array_command(&attention, argc, argv);
}
