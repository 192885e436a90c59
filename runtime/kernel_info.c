/* What a caller may learn of a kernel, and launches that are checked against it. */
#include <kermes/launch.h>

#include "base/util.h"
#include "runtime/runtime.h"

krm_status krm_kernel_query(const krm_kernel *kernel, krm_kernel_info *out)
{
    if (!kernel || !out)
        return krm_null_argument(__func__);
    const krm_program *program = kernel->program;
    *out = (krm_kernel_info){
        .name = program->name,
        .max_threads = program->max_threads,
        .wave_size = krm_wave_size(program),
        .vgprs = krm_vgpr_count(kernel->device->gpu.chip, program),
        .shared_bytes = program->descriptor.lds_bytes,
        .scratch_bytes = program->descriptor.private_bytes,
        .arg_count = program->explicit_count,
        .packed_size = program->explicit_bytes,
        .effects_known = !(kernel->traits & KRM_UNKNOWN),
    };
    return KRM_OK;
}

krm_status krm_kernel_argument(const krm_kernel *kernel, uint32_t index, uint32_t *out_offset,
                               uint32_t *out_size)
{
    if (!kernel || !out_offset || !out_size)
        return krm_null_argument(__func__);
    const krm_program *program = kernel->program;
    if (index >= program->explicit_count)
        return krm_refuse_kernel(program, "has no argument %u; it takes %u", index,
                                 program->explicit_count);
    *out_offset = program->explicit_arguments[index].offset;
    *out_size = program->explicit_arguments[index].size;
    return KRM_OK;
}

krm_status krm_kernel_occupancy(const krm_kernel *kernel, uint32_t threads, uint32_t shared_bytes,
                                krm_occupancy *out)
{
    if (!kernel || !out)
        return krm_null_argument(__func__);
    *out = (krm_occupancy){0};
    const krm_chip *chip = kernel->device->gpu.chip;
    const krm_program *program = kernel->program;
    if (!threads)
        return krm_refuse_kernel(program, "was given a block of 0 threads; ask about 1 to %u",
                                 program->max_threads);
    if (threads > program->max_threads ||
        shared_bytes > chip->lds_bytes - program->descriptor.lds_bytes)
        return KRM_OK;
    uint32_t cus = krm_cus_per_block(program);
    uint32_t blocks = krm_resident_blocks(chip, program, threads, shared_bytes);
    out->blocks = krm_device_get_info(kernel->device)->compute_units / cus * blocks;
    out->waves_per_simd = krm_waves_per_simd(chip, program, threads, blocks);
    return KRM_OK;
}

static krm_status check_values(const krm_program *program, const krm_value *values, size_t count)
{
    if (count != program->explicit_count)
        return krm_refuse_kernel(
            program, "was given %zu arguments; it takes %u%s", count, program->explicit_count,
            program->has_metadata ? "" : ": without metadata, one structure holds all");
    if (count > KRM_MAX_VALUES)
        return krm_refuse_kernel(program, "takes more than %d arguments; use krm_launch",
                                 KRM_MAX_VALUES);
    for (size_t i = 0; i < count; i++) {
        size_t size = program->explicit_arguments[i].size;
        /* A descriptor's size may leave out the padding at the end of the structure. */
        if (values[i].size < size ||
            values[i].size > (program->has_metadata ? size : krm_align_up(size, 16)))
            return krm_refuse_kernel(
                program,
                "was given %zu bytes as argument %zu, `%.200s`; it takes %zu, so cast "
                "it to the parameter's type",
                values[i].size, i + 1, values[i].text ? values[i].text : "", size);
    }
    return KRM_OK;
}

krm_status krm_launch_values(krm_stream *stream, const krm_kernel *kernel, krm_dim3 grid,
                             krm_dim3 block, uint32_t shared_bytes, const krm_value *values,
                             size_t count)
{
    if (!stream || !kernel || (count && !values))
        return krm_null_argument(__func__);
    KRM_TRY(check_values(kernel->program, values, count));
    void *args[KRM_MAX_VALUES];
    for (size_t i = 0; i < count; i++)
        args[i] = (void *)values[i].data;
    return krm_launch(stream, kernel, grid, block, shared_bytes, args);
}
