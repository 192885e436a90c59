/* Checks a launch, once, above the queues. */
#include <kermes/graph.h>

#include "base/options.h"
#include "queues/quick_launch.h"
#include "runtime/effects.h"

/* The first test keeps the product from wrapping. */
static inline bool is_within_bound(const krm_program *program, krm_dim3 block)
{
    return !((block.x | block.y | block.z) >> 16) &&
           (uint64_t)block.x * block.y * block.z - 1 < program->max_threads;
}

static inline bool is_required_block(const krm_program *program, krm_dim3 block)
{
    const uint32_t *required = program->required_block;
    return !required[0] || krm_same_block(block, (krm_dim3){required[0], required[1], required[2]});
}

static inline bool fits_lds(const krm_chip *chip, const krm_program *program, uint32_t shared_bytes)
{
    return shared_bytes <= chip->lds_bytes - program->descriptor.lds_bytes;
}

#define SHORT_BLOCK_IDS 65536u

static krm_status check_shape(const krm_chip *chip, const krm_program *program,
                              const krm_launch_desc *launch)
{
    const krm_dim3 grid = launch->grid, block = launch->block;
    if (!is_within_bound(program, block))
        return krm_refuse_kernel(
            program,
            "was given a block of %u x %u x %u threads; it takes from 1 to %u in all, "
            "by its launch bound",
            block.x, block.y, block.z, program->max_threads);
    const uint32_t *required = program->required_block;
    if (!is_required_block(program, block))
        return krm_refuse_kernel(program,
                                 "was given a block of %u x %u x %u; it requires %u x %u x %u",
                                 block.x, block.y, block.z, required[0], required[1], required[2]);
    if (((uint64_t)grid.x * block.x | (uint64_t)grid.y * block.y | (uint64_t)grid.z * block.z) >>
        32)
        return krm_refuse_kernel(
            program, "was given a grid of %u x %u x %u blocks; keep each axis below 2^32 threads",
            grid.x, grid.y, grid.z);
    if (chip->short_block_ids && (grid.y > SHORT_BLOCK_IDS || grid.z > SHORT_BLOCK_IDS))
        return krm_refuse_kernel(program,
                                 "was given a grid of %u x %u x %u blocks; %s takes %u along Y and "
                                 "Z, so put more along X",
                                 grid.x, grid.y, grid.z, chip->name, SHORT_BLOCK_IDS);
    if (!fits_lds(chip, program, launch->shared_bytes))
        return krm_refuse_kernel(
            program,
            "needs %u static and %u dynamic bytes of shared memory (LDS), and %s has %u "
            "for a block; ask for less",
            program->descriptor.lds_bytes, launch->shared_bytes, chip->name, chip->lds_bytes);
    return KRM_OK;
}

static inline bool has_arguments(const krm_program *program, const krm_launch_desc *launch)
{
    return launch->args          ? !launch->packed_args
           : launch->packed_args ? launch->packed_size >= program->explicit_bytes
                                 : !program->explicit_count;
}

static krm_status check_arguments(const krm_program *program, const krm_launch_desc *launch)
{
    for (uint32_t i = 0; launch->args && i < program->explicit_count; i++)
        if (!launch->args[i])
            return krm_refuse_kernel(program,
                                     "was given NULL in args[%u]; pass each argument's address", i);
    if (has_arguments(program, launch))
        return KRM_OK;
    if (launch->args)
        return krm_refuse_kernel(program, "was given both args and packed_args; pass one");
    if (!launch->packed_args)
        return krm_refuse_kernel(program, "was given no arguments; it takes %u",
                                 program->explicit_count);
    return krm_refuse_kernel(program, "was given %zu bytes of arguments; it takes %u",
                             launch->packed_size, program->explicit_bytes);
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

krm_status krm_check_launch(const krm_device *device, const krm_launch_desc *launch)
{
    const krm_program *program = launch->kernel->program;
    if (launch->kernel->device != device)
        return krm_refuse_kernel(program,
                                 "was loaded on another device; load its module on the stream's");
    KRM_TRY(check_shape(device->gpu.chip, program, launch));
    KRM_TRY(check_arguments(program, launch));
    return launch->indirect_grid ? check_indirect(program) : KRM_OK;
}

static inline bool has_scratch(const krm_stream *stream, const krm_kernel *kernel)
{
    return kernel->scratch_wave_bytes <= stream->lane->scratch_wave_bytes;
}

static krm_status submit(const char *call, krm_stream *stream, const krm_launch_desc *launch)
{
    const krm_kernel *kernel = launch->kernel;
    if (!stream || !kernel)
        return krm_null_argument(call);
    KRM_TRY(krm_check_launch(stream->device, launch));
    if (stream->capture)
        return krm_capture_launch(stream, launch);
    if (krm_launch_is_empty(launch))
        return KRM_OK;
    KRM_TRY(krm_stream_ready(stream));
    if (!has_scratch(stream, kernel))
        KRM_TRY(krm_stream_grow_scratch(stream, kernel->scratch_wave_bytes));
    KRM_FOOTPRINT(footprint);
    KRM_TRY(krm_find_footprint(launch, &footprint));
    return krm_queue_launch(&stream->client, kernel->program, launch, &footprint);
}

/* The usual launch. It does what `submit` would, or else nothing that matters, and leaves whatever
 * is wrong or rare to that: tracing too, which so costs it no branch of its own. */

__attribute__((noinline)) static bool select_kernel(const krm_stream *stream,
                                                    const krm_kernel *kernel, krm_dim3 block,
                                                    uint32_t shared_bytes)
{
    const krm_program *program = kernel->program;
    return kernel->device == stream->device && is_within_bound(program, block) &&
           is_required_block(program, block) &&
           fits_lds(kernel->device->gpu.chip, program, shared_bytes) &&
           has_scratch(stream, kernel) &&
           krm_queue_select(stream->client.queue, program, block, shared_bytes);
}

__attribute__((noinline)) static uint32_t track_footprint(krm_lane *lane, const krm_kernel *kernel)
{
    krm_queue *queue = lane->queue;
    KRM_FOOTPRINT(footprint);
    if (!krm_glance_at_footprint(lane, kernel, krm_queue_next_slot(queue), &footprint))
        return KRM_NOT_TRACKED;
    if (footprint.traits & KRM_ORDERED)
        krm_queue_expose_locked(queue, queue->signalled + 1);
    return krm_track_kernel(&queue->hazards, &footprint);
}

KRM_INLINE uint32_t prepare_quickly(krm_stream *stream, krm_queue *queue,
                                    const krm_launch_desc *launch)
{
    const krm_kernel *kernel = launch->kernel;
    const krm_program *program = kernel->program;
    if (KRM_RARELY(!krm_queue_is_ready(queue, &stream->client, program)) &&
        !krm_queue_get_ready(&stream->client, program))
        return KRM_NOT_TRACKED;
    if (KRM_RARELY(!krm_queue_has_selected(queue, program, launch)) &&
        !select_kernel(stream, kernel, launch->block, launch->shared_bytes))
        return KRM_NOT_TRACKED;
    char *arguments = krm_queue_next_slot(queue);
    if (!krm_pack_arguments(arguments, program, launch))
        return KRM_NOT_TRACKED;
    const krm_heap *heap = &kernel->device->heap;
    if (launch->spans)
        return (kernel->traits & KRM_OBSERVABLE && !launch->unwatched) || kernel->global_count
                   ? KRM_NOT_TRACKED
                   : krm_track_spans(&queue->hazards, heap, launch->spans, launch->span_count);
    uint32_t barrier = kernel->touches_only_pointers
                           ? krm_track_pointers(&queue->hazards, heap, arguments, &kernel->pointers)
                           : KRM_NOT_TRACKED;
    return barrier != KRM_NOT_TRACKED ? barrier : track_footprint(stream->lane, kernel);
}

KRM_INLINE bool submit_quickly(krm_stream *stream, const krm_launch_desc *launch)
{
    const uint32_t safe_blocks = UINT32_MAX / KRM_MAX_BLOCK_THREADS;
    const krm_dim3 grid = launch->grid;
    if (!stream || !launch->kernel || launch->indirect_grid || grid.x - 1 >= safe_blocks ||
        ((grid.y - 1) | (grid.z - 1)) >= SHORT_BLOCK_IDS)
        return false;
    const krm_program *program = launch->kernel->program;
    krm_queue *queue = atomic_load_explicit(&stream->client.queue, memory_order_acquire);
    if (!queue || atomic_load_explicit(&stream->capture, memory_order_relaxed) ||
        !krm_gpu_is_usable(queue->gpu) || !has_arguments(program, launch))
        return false;
    krm_lock_take(&queue->lock);
    uint32_t barrier = prepare_quickly(stream, queue, launch);
    if (KRM_RARELY(barrier == KRM_NOT_TRACKED)) {
        krm_queue_give_up(queue);
        return false;
    }
    krm_queue_dispatch(queue, program, launch, barrier);
    return true;
}

krm_status krm_launch(krm_stream *stream, const krm_kernel *kernel, krm_dim3 grid, krm_dim3 block,
                      uint32_t shared_bytes, void **args)
{
    const krm_launch_desc launch = {
        .kernel = kernel, .grid = grid, .block = block, .shared_bytes = shared_bytes, .args = args};
    if (submit_quickly(stream, &launch))
        return KRM_OK;
    /* Only a copy goes out, so that the original can stay in registers. */
    krm_launch_desc copy = launch;
    return KRM_TRACED(submit(__func__, stream, &copy));
}

krm_status krm_launch_ex(krm_stream *stream, const krm_launch_desc *desc, krm_node *out_node)
{
    if (out_node)
        *out_node = 0;
    krm_launch_desc launch;
    if (KRM_RARELY(!desc || desc->size != sizeof *desc)) {
        KRM_TRY(KRM_READ_OPTIONS(krm_launch_desc, desc, &launch));
        desc = &launch;
    }
    if (submit_quickly(stream, desc))
        return KRM_OK;
    KRM_TRY(KRM_TRACED(submit(__func__, stream, desc)));
    if (out_node)
        *out_node = krm_graph_last_node(stream);
    return KRM_OK;
}
