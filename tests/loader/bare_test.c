/* Kernels without metadata: hand-written code objects, and instructions with a descriptor. */
#include <elf.h>
#include <kermes/launch.h>

#include <string.h>

#include "base/amdhsa.h"
#include "base/util.h"
#include "tests/loader/files.h"

static file object;
static krm_module *module;

typedef struct parts {
    amdhsa_descriptor descriptor;
    const char *code;
    size_t size;
} parts;

/* The object's only constant is its descriptor, and its only function is its kernel. */
static parts take_apart(void)
{
    read_built(&object, "bare.%s.co", chip_name());
    assert_null(memmem(object.bytes, object.size, "amdhsa.kernels", strlen("amdhsa.kernels")));
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)object.bytes;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(object.bytes + header->e_shoff);
    const char *names = object.bytes + sections[header->e_shstrndx].sh_offset;
    parts found = {0};
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        const char *name = names + section->sh_name, *data = object.bytes + section->sh_offset;
        if (!strcmp(name, ".rodata"))
            memcpy(&found.descriptor, data, sizeof found.descriptor);
        if (!strcmp(name, ".text")) {
            found.code = data;
            found.size = section->sh_size;
        }
    }
    return found;
}

static krm_status load_parts(const char *name, parts from)
{
    return krm_module_load_raw(device, name, &from.descriptor, from.code, from.size, &module);
}

/* The kernel stores its private size second, and its shared bytes third. */
static void check_runs(const char *name)
{
    krm_kernel *kernel;
    assert_ok(krm_module_kernel(module, name, &kernel));
    struct {
        uint32_t *out;
    } packed = {host_memory(4 * sizeof(uint32_t))};
    krm_launch_desc launch = {.size = sizeof launch,
                              .kernel = kernel,
                              .grid = dim(1),
                              .block = dim(1),
                              .shared_bytes = 100,
                              .packed_args = &packed,
                              .packed_size = sizeof packed};
    assert_ok(krm_launch_ex(stream, &launch, NULL));
    assert_ok(krm_stream_sync(stream));
    assert_memory_equal(packed.out + 1, ((uint32_t[]){24, 164}), 8);
    assert_ok(KRM_LAUNCH(stream, kernel, 1, 1, 200, packed));
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(packed.out[2], 264);

    launch.packed_size = 4;
    assert_refused(krm_launch_ex(stream, &launch, NULL), KRM_ERR_INVALID, "it takes 8");
    assert_refused(KRM_LAUNCH(stream, kernel, 1, 1, 0, 1, 2), KRM_ERR_INVALID, "one structure");
}

static void an_object_without_metadata_runs(void **state)
{
    (void)state;
    take_apart();
    assert_ok(krm_module_load(device, object.bytes, object.size, &module));
    check_runs("sgprs");
}

static void instructions_and_a_descriptor_run(void **state)
{
    (void)state;
    assert_ok(load_parts("my.kernel ü", take_apart()));
    memset(&object, 0, sizeof object);
    check_runs("my.kernel ü");
}

/* All of a SIMD's registers on CDNA, and on RDNA the most that a wave can have. */
static void registers_bound_the_block(void **state)
{
    (void)state;
    parts greedy = take_apart();
    greedy.descriptor.rsrc1 |= chip_is_cdna() ? 63 : 31;
    krm_kernel *kernel;
    krm_kernel_info info;
    assert_ok(load_parts("greedy", greedy));
    assert_ok(krm_module_kernel(module, "greedy", &kernel));
    assert_ok(krm_kernel_query(kernel, &info));
    assert_int_equal(info.vgprs, chip_is_cdna() ? 512 : 256);
    assert_in_range(info.max_threads, 256, 640);
    void *out = host_memory(16);
    assert_refused(KRM_LAUNCH(stream, kernel, 1, info.max_threads + 1, 0, out), KRM_ERR_INVALID,
                   "threads");
    assert_ok(KRM_LAUNCH(stream, kernel, 1, info.max_threads, 0, out));
    assert_ok(krm_stream_sync(stream));
}

#define assert_refused_with(change, status, words)           \
    do {                                                     \
        parts bad = take_apart();                            \
        bad.change;                                          \
        assert_refused(load_parts("k", bad), status, words); \
    } while (0)

static void bad_descriptors_are_refused(void **state)
{
    (void)state;
    assert_refused_with(size = 0, KRM_ERR_BAD_CODE, "whole instructions");
    assert_refused_with(size = 6, KRM_ERR_BAD_CODE, "whole instructions");
    assert_refused_with(size = SIZE_MAX - 3, KRM_ERR_BAD_CODE, "1 GiB");
    assert_refused_with(code = NULL, KRM_ERR_INVALID, "NULL");
    assert_refused_with(descriptor.kernarg_bytes = 0, KRM_ERR_BAD_CODE, ".amdhsa_kernarg_size");
    assert_refused_with(descriptor.kernarg_bytes = 1 << 20, KRM_ERR_UNSUPPORTED, "the limit");
    assert_refused_with(descriptor.lds_bytes = 1 << 20, KRM_ERR_BAD_CODE, "shared memory");
    assert_refused_with(descriptor.rsrc1 |= 1 << 20, KRM_ERR_BAD_CODE, "must be zero");
    assert_refused_with(descriptor.rsrc2 &= ~0x3Eu, KRM_ERR_BAD_CODE, "declares 0 user SGPRs");
    assert_refused_with(descriptor.rsrc2 |= 0x3E, KRM_ERR_BAD_CODE, "declares 31 user SGPRs");
    if (chip_is_cdna()) {
        assert_refused_with(descriptor.properties |= AMDHSA_WAVE32, KRM_ERR_BAD_CODE, "wave32");
        assert_refused_with(descriptor.preload = 2, KRM_ERR_BAD_CODE, "fills 11");
        assert_refused_with(descriptor.preload = 1 << 7 | 2, KRM_ERR_BAD_CODE, "preloads more");
    } else {
        assert_refused_with(descriptor.rsrc1 |= 63, KRM_ERR_BAD_CODE, "512 VGPRs");
        assert_refused_with(descriptor.preload = 2, KRM_ERR_BAD_CODE, "does not have");
    }
    assert_refused(load_parts("", take_apart()), KRM_ERR_INVALID, "name is empty");
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(an_object_without_metadata_runs),
        device_test(instructions_and_a_descriptor_run),
        device_test(registers_bound_the_block),
        device_test(bad_descriptors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
