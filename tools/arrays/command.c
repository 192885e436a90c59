#include "tools/arrays/command.h"

#include <err.h>
#include <limits.h>
#include <stdlib.h>

#include "tools/commands.h"
#include "tools/fallback.h"

typedef struct request {
    const char *output, *optional;
    int device;
} request;

krm_status open_device(int index, krm_device **out)
{
    if (index != ANY_DEVICE)
        return krm_device_open(index, NULL, out);
    /* A processor's integrated GPU often sits beside the card. */
    int count;
    krm_status status = krm_device_count(&count);
    for (int i = 0; i < count && (status = krm_device_open(i, NULL, out));)
        i++;
    return status;
}

/* `arrays` holds the inputs, the output, and then any optional input. Closing the device frees what
 * this makes. */
static krm_status run_on_gpu(const array_command *command, krm_device *device, npy_array *arrays,
                             bool optional)
{
    krm_stream *stream;
    krm_tensor tensors[MAX_INPUTS + 2];
    int output = command->input_count;
    krm_status status = krm_stream_create(device, NULL, &stream);
    for (int i = 0; !status && i <= output + optional; i++) {
        tensors[i] = (krm_tensor){NULL, arrays[i].dtype, arrays[i].rank, arrays[i].shape, NULL};
        status = krm_malloc(device, npy_bytes(&arrays[i]), &tensors[i].data);
        if (!status && i != output)
            status = krm_copy(stream, tensors[i].data, arrays[i].data, npy_bytes(&arrays[i]));
    }
    if (!status)
        status = command->run(stream, tensors, optional ? &tensors[output + 1] : NULL);
    if (!status)
        status =
            krm_copy(stream, arrays[output].data, tensors[output].data, npy_bytes(&arrays[output]));
    return status;
}

static bool compute(const array_command *command, const request *wanted, char **paths,
                    npy_array *arrays)
{
    for (int i = 0; i < command->input_count; i++)
        if (!npy_read(paths[i], &arrays[i]))
            return false;
    npy_array *output = &arrays[command->input_count];
    if (wanted->optional && !npy_read(wanted->optional, output + 1))
        return false;
    *output = arrays[0];
    if (command->shape_output)
        command->shape_output(arrays, output);
    if (!npy_allocate(output, wanted->output))
        return false;

    krm_device *device = NULL;
    krm_status status = open_device(wanted->device, &device);
    if (!status)
        status = run_on_gpu(command, device, arrays, wanted->optional != NULL);
    if (status)
        warnx("%s", krm_last_error());
    krm_device_close(device);
    return !status && npy_write(wanted->output, output);
}

bool parse_device(const char *text, int *out)
{
    char *end;
    long index = strtol(text, &end, 10);
    *out = (int)index;
    if (end == text || *end || index < 0 || index > INT_MAX) {
        warnx("\"%s\" is not a GPU's number; `krm info` lists them", text);
        return false;
    }
    return true;
}

int run_array_command(const array_command *command, int argc, char **argv)
{
    request wanted = {.device = ANY_DEVICE};
    for (int option; (option = getopt_long(argc, argv, "o:d:h", command->options, NULL)) != -1;) {
        if (option == OPTIONAL_INPUT)
            wanted.optional = optarg;
        else if (option == 'o')
            wanted.output = optarg;
        else if (option == 'h' || option == '?')
            return print_usage(command->usage, option == 'h');
        else if (!(option == 'd' ? parse_device(optarg, &wanted.device)
                                 : command->take_option(option, optarg)))
            return print_usage(command->usage, false);
    }
    if (!wanted.output || argc - optind != command->input_count) {
        warnx("give %d input files, and -o with the output's name", command->input_count);
        return print_usage(command->usage, false);
    }
    if (!machine_has_amd_gpu())
        return restart_on_virtual_gpu(argc, argv, false);

    npy_array arrays[MAX_INPUTS + 2] = {0};
    bool done = compute(command, &wanted, argv + optind, arrays);
    for (int i = 0; i < MAX_INPUTS + 2; i++)
        free(arrays[i].data);
    return !done;
}
