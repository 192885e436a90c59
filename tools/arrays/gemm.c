/* krm gemm */
#include "base/util.h"
#include "tools/arrays/command.h"
#include "tools/commands.h"

/* Counts from the last axis; those that an array lacks have one element. */
static int64_t length(const npy_array *array, int from_end)
{
    return from_end < array->rank ? array->shape[array->rank - 1 - from_end] : 1;
}

static void shape_product(const npy_array *inputs, npy_array *c)
{
    const npy_array *a = &inputs[0], *b = &inputs[1];
    if (a->dtype == KRM_I8)
        npy_retype(c, KRM_I32);
    c->rank = KRM_MAX(a->rank, b->rank);
    bool fits = KRM_MIN(a->rank, b->rank) >= 2 && length(a, 0) == length(b, 1);
    for (int from_end = 0; from_end < c->rank; from_end++) {
        int64_t of_a = length(a, from_end), of_b = length(b, from_end);
        fits &= from_end < 2 || of_a == of_b || of_a == 1 || of_b == 1;
        c->shape[c->rank - 1 - from_end] =
            from_end == 0 || (from_end > 1 && of_a == 1) ? of_b : of_a;
    }
    /* Take no memory for it, so that the op's refusal is what the user sees. */
    if (!fits)
        c->shape[0] = 0;
}

static krm_status run(krm_stream *stream, const krm_tensor *tensors, const krm_tensor *optional)
{
    (void)optional;
    return krm_gemm(stream, &tensors[0], &tensors[1], &tensors[2], NULL);
}

int command_gemm(int argc, char **argv)
{
    static const struct option options[] = {ARRAY_COMMAND_OPTIONS};
    static const array_command gemm = {
        .usage =
            "usage: krm gemm A.npy B.npy -o C.npy\n\n"
            "Computes A @ B, summing in float32. Up to two leading axes are batches. The inputs\n"
            "may also be float32, or int8, which gives exact sums in "
            "int32.\n\n" ARRAY_COMMAND_USAGE,
        .input_count = 2,
        .options = options,
        .shape_output = shape_product,
        .run = run,
    };
    return run_array_command(&gemm, argc, argv);
}
