/* Checks a launch, once, above the queues. */
#include <kermes/graph.h>

#include "base/options.h"
#include "runtime/effects.h"

KRM_INLINE krm_status check_shape(const krm_chip *chip, const krm_program *program,
                                  const krm_launch_desc *launch)
{
    const krm_dim3 grid = launch->grid, block = launch->block;
    /* The first test keeps the product from wrapping. */
    uint64_t threads = (uint64_t)block.x * block.y * block.z;
    if ((block.x | block.y | block.z) >> 16 || threads - 1 >= program->max_threads)
        return krm_refuse_kernel(
            program,
            "was given a block of %u x %u x %u threads; it takes from 1 to %u in all, "
            "by its launch bound",
            block.x, block.y, block.z, program->max_threads);
    const uint32_t *required = program->required_block;
    if (required[0] && (block.x != required[0] || block.y != required[1] || block.z != required[2]))
        return krm_refuse_kernel(program,
                                 "was given a block of %u x %u x %u; it requires %u x %u x %u",
                                 block.x, block.y, block.z, required[0], required[1], required[2]);
    if (((uint64_t)grid.x * block.x | (uint64_t)grid.y * block.y | (uint64_t)grid.z * block.z) >>
        32)
        return krm_refuse_kernel(
            program, "was given a grid of %u x %u x %u blocks; keep each axis below 2^32 threads",
            grid.x, grid.y, grid.z);
    if (launch->shared_bytes > chip->lds_bytes - program->descriptor.lds_bytes)
        return krm_refuse_kernel(
            program,
            "needs %u static and %u dynamic bytes of shared memory (LDS), and %s has %u "
            "for a block; ask for less",
            program->descriptor.lds_bytes, launch->shared_bytes, chip->name, chip->lds_bytes);
    return KRM_OK;
}

KRM_INLINE krm_status check_arguments(const krm_program *program, const krm_launch_desc *launch)
{
    if (launch->args && launch->packed_args)
        return krm_refuse_kernel(program, "was given both args and packed_args; pass one");
    if (launch->args) {
        for (uint32_t i = 0; i < program->explicit_count; i++)
            if (!launch->args[i])
                return krm_refuse_kernel(
                    program, "was given NULL in args[%u]; pass each argument's address", i);
    } else if (!launch->packed_args && program->explicit_count) {
        return krm_refuse_kernel(program, "was given no arguments; it takes %u",
                                 program->explicit_count);
    } else if (launch->packed_size < program->explicit_bytes) {
        return krm_refuse_kernel(program, "was given %zu bytes of arguments; it takes %u",
                                 launch->packed_size, program->explicit_bytes);
    }
    return KRM_OK;
}

/* The command processor can copy block counts, but not multiply them, nor put them in registers. */
static krm_status check_indirect(const krm_program *program)
{
    const amdhsa_descriptor *descriptor = &program->descriptor;
    uint32_t preloaded_bytes = 4 * (krm_preload_start(descriptor) + krm_preload_count(descriptor));
    if (!(descriptor->properties & AMDHSA_DISPATCH_POINTER) &&
        !(program->hidden_count && preloaded_bytes > krm_align_up(program->explicit_bytes, 8)))
        return KRM_OK;
    return krm_fail(
        KRM_ERR_UNSUPPORTED,
        "kernel \"%.200s\" reads its dispatch packet or preloads hidden arguments, so "
        "its grid cannot be indirect; optimise it, and let it ask only for block counts",
        program->name);
}

KRM_INLINE krm_status check_launch(const krm_device *device, const krm_launch_desc *launch)
{
    const krm_program *program = launch->kernel->program;
    if (launch->kernel->device != device)
        return krm_refuse_kernel(program,
                                 "was loaded on another device; load its module on the stream's");
    KRM_TRY(check_shape(device->gpu.chip, program, launch));
    KRM_TRY(check_arguments(program, launch));
    return launch->indirect_grid ? check_indirect(program) : KRM_OK;
}

krm_status krm_check_launch(const krm_device *device, const krm_launch_desc *launch)
{
    return check_launch(device, launch);
}

static krm_status submit(const char *call, krm_stream *stream, const krm_launch_desc *launch)
{
    const krm_kernel *kernel = launch->kernel;
    if (!stream || !kernel)
        return krm_null_argument(call);
    KRM_TRY(check_launch(stream->device, launch));
    if (KRM_RARELY(atomic_load_explicit(&stream->capture, memory_order_relaxed)))
        return krm_capture_launch(stream, launch);
    if (krm_launch_is_empty(launch))
        return KRM_OK;
    KRM_TRY(krm_stream_ready(stream));
    if (kernel->scratch_wave_bytes && kernel->scratch_wave_bytes > stream->lane->scratch_wave_bytes)
        KRM_TRY(krm_stream_grow_scratch(stream, kernel->scratch_wave_bytes));
    KRM_FOOTPRINT(footprint);
    KRM_TRY(krm_find_footprint(launch, &footprint));
    return krm_queue_launch(&stream->client, kernel->program, launch, &footprint);
}

krm_status krm_launch(krm_stream *stream, const krm_kernel *kernel, krm_dim3 grid, krm_dim3 block,
                      uint32_t shared_bytes, void **args)
{
    const krm_launch_desc launch = {
        .kernel = kernel, .grid = grid, .block = block, .shared_bytes = shared_bytes, .args = args};
    return KRM_TRACED(submit(__func__, stream, &launch));
}

krm_status krm_launch_ex(krm_stream *stream, const krm_launch_desc *desc, krm_node *out_node)
{
    if (out_node)
        *out_node = 0;
    krm_launch_desc launch;
    if (!desc || desc->size != sizeof *desc) {
        KRM_TRY(KRM_READ_OPTIONS(krm_launch_desc, desc, &launch));
        desc = &launch;
    }
    KRM_TRY(KRM_TRACED(submit(__func__, stream, desc)));
    if (out_node)
        *out_node = krm_graph_last_node(stream);
    return KRM_OK;
}
