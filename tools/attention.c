/* krm attention */
#include "tools/array_command.h"
#include "tools/commands.h"

static krm_status run(krm_stream *stream, const krm_tensor *tensors, bool causal)
{
    krm_attention_options options = {.size = sizeof options, .causal = causal};
    return krm_attention(stream, &tensors[0], &tensors[1], &tensors[2], &tensors[3], &options);
}

int command_attention(int argc, char **argv)
{
    static const array_command attention = {
        .usage = "usage: krm attention Q.npy K.npy V.npy -o O.npy [--causal]\n\n"
                 "Computes softmax(Q K^T / sqrt(head size)) V. Each is [batch, heads, sequence,\n"
                 "head size], with a head size of 64 or 128. K and V may have fewer heads.\n\n"
                 "      --causal       hide later keys; the last query sees the last "
                 "key\n" ARRAY_COMMAND_USAGE,
        .input_count = 3,
        .takes_causal = true,
        .run = run,
    };
    return run_array_command(&attention, argc, argv);
}
