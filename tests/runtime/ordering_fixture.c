#include "tests/runtime/ordering_fixture.h"

krm_module *module;

int open_with_kernels(void **state)
{
    open_device(state);
    assert_ok(krm_module_open(device, code_path("ordering"), &module));
    new_barriers();
    return 0;
}

krm_kernel *kernel(const char *name)
{
    krm_kernel *found;
    assert_ok(krm_module_kernel(module, name, &found));
    return found;
}

uint32_t *words(size_t count)
{
    uint32_t *memory = device_memory(count * sizeof *memory);
    assert_ok(krm_fill(stream, memory, 0, count * sizeof *memory));
    assert_ok(krm_stream_sync(stream));
    return memory;
}

uint32_t word_at(const uint32_t *address)
{
    uint32_t word;
    assert_ok(krm_copy(stream, &word, address, sizeof word));
    return word;
}

krm_stream *new_stream(void)
{
    krm_stream *made;
    assert_ok(krm_stream_create(device, NULL, &made));
    return made;
}

krm_launch_desc mix_launch(const char *name, const mix_operands *operands)
{
    return (krm_launch_desc){sizeof(krm_launch_desc),
                             kernel(name),
                             dim(1),
                             dim(MIX_THREADS),
                             .packed_args = operands,
                             .packed_size = sizeof *operands};
}

void run_mix(krm_stream *on, const char *name, mix_operands operands)
{
    krm_launch_desc desc = mix_launch(name, &operands);
    assert_ok(krm_launch_ex(on, &desc, NULL));
}

void run_on_word(krm_stream *on, const char *name, uint32_t *word, uint32_t value)
{
    assert_ok(KRM_LAUNCH(on, kernel(name), 1, 1, 0, word, value));
}

int64_t new_barriers(void)
{
    static int64_t seen;
    assert_ok(krm_stream_sync(stream));
    int64_t before = seen;
    seen = sim_count(VGPU_BARRIERS);
    return seen - before;
}

bool on_aql(void)
{
    return !strcmp(krm_device_get_info(device)->packets, "aql");
}

void skip_unless(bool condition, const char *reason)
{
    if (condition)
        return;
    print_message("%s\n", reason);
    skip();
}
