#include <elf.h>
#include <kermes/launch.h>
#include <stdio.h>
#include <string.h>

#include "base/amdhsa.h"
#include "base/util.h"
#include "tests/fixture.h"
#include "tests/runtime/kernels.h"
#include "tests/seeded.h"

static bool is_cdna(void)
{
    return krm_device_get_info(device)->chip[3] == '9';
}

/* Each way of building the test kernels that this chip has; then NULL. */
static const char *runnable(size_t index)
{
    bool has_generic = !on_chip("gfx90a");
    const char *const variants[] = {"v6",
                                    "v5",
                                    "unlinked",
                                    "unoptimised",
                                    "linked_pair",
                                    is_cdna() ? "preload" : "wave64",
                                    has_generic ? "generic" : NULL,
                                    NULL};
    return variants[index];
}

typedef struct file {
    size_t size;
    _Alignas(8) uint8_t bytes[1 << 17];
} file;

static void read_code(const char *variant, file *out)
{
    FILE *in = fopen(code_path(variant), "rb");
    out->size = in ? fread(out->bytes, 1, sizeof out->bytes, in) : 0;
    if (in)
        fclose(in);
    assert_in_range(out->size, 1, sizeof out->bytes - 1);
}

static void check_geometry(const char *variant, const uint32_t grid[3], const uint32_t block[3])
{
    size_t count = (size_t)grid[0] * block[0] * grid[1] * block[1] * grid[2] * block[2];
    geometry *out = host_memory(count * sizeof *out);
    assert_ok(krm_launch(stream, kernel_from(variant, "where"),
                         (krm_dim3){grid[0], grid[1], grid[2]},
                         (krm_dim3){block[0], block[1], block[2]}, 0, (void *[]){&out}));
    assert_ok(krm_stream_sync(stream));
    for (size_t i = 0; i < count; i++) {
        geometry wanted;
        for (uint32_t axis = 0, rest = (uint32_t)i; axis < 3; axis++) {
            uint32_t threads = wanted.packet_threads[axis] = grid[axis] * block[axis];
            wanted.thread[axis] = rest % threads % block[axis];
            wanted.block[axis] = rest % threads / block[axis];
            wanted.block_size[axis] = block[axis];
            wanted.grid_size[axis] = grid[axis];
            rest /= threads;
        }
        assert_memory_equal(&out[i], &wanted, sizeof wanted);
    }
}

static void hidden_arguments_describe_the_launch(void **state)
{
    (void)state;
    for (size_t i = 0; runnable(i); i++) {
        check_geometry(runnable(i), (uint32_t[]){3, 2, 4}, (uint32_t[]){5, 7, 2});
        check_geometry(runnable(i), (uint32_t[]){2, 1, 1}, (uint32_t[]){1024, 1, 1});
    }
}

static void relocations_reach_data_and_code(void **state)
{
    (void)state;
    uint32_t *out = host_memory(5 * sizeof *out);
    for (size_t i = 0; runnable(i); i++) {
        krm_kernel *globals = kernel_from(runnable(i), "globals");
        for (uint32_t index = 0; index < 3; index++) {
            assert_ok(krm_launch(stream, globals, dim(1), dim(1), 0, (void *[]){&out, &index}));
            assert_ok(krm_stream_sync(stream));
            uint32_t wanted[] = {(uint32_t[]){2, 3, 5}[index], 100 * (index + 1), 2300, index, 0};
            assert_memory_equal(out, wanted, sizeof wanted);
        }
    }
    assert_ptr_not_equal(kernel_from("linked_pair", "sgprs"), NULL);
}

static void *global_of(krm_module *module, const char *name, size_t wanted_size)
{
    void *address;
    size_t size;
    assert_ok(krm_module_global(module, name, &address, &size));
    assert_int_equal(size, wanted_size);
    return address;
}

static void globals_are_found_by_name(void **state)
{
    (void)state;
    uint32_t *out = host_memory(5 * sizeof *out);
    krm_module *module = NULL;
    for (size_t i = 0; runnable(i); i++) {
        krm_kernel *globals;
        assert_ok(krm_module_open(device, code_path(runnable(i)), &module));
        assert_ok(krm_module_kernel(module, "globals", &globals));
        uint32_t *exported = global_of(module, "exported", 16), value = 77;
        uint32_t *zeroed = global_of(module, "zeroed", 12000);
        uint32_t *hidden = global_of(module, "hidden", 8);
        assert_ok(krm_copy(stream, exported + 1, &value, sizeof value));
        assert_ok(krm_copy(stream, hidden + 1, &value, sizeof value));
        assert_ok(KRM_LAUNCH(stream, globals, 1, 1, 0, out, 1));
        assert_ok(krm_copy(stream, &value, zeroed + 2999, sizeof value));
        assert_ok(krm_stream_sync(stream));
        assert_int_equal(out[1], 77);
        assert_int_equal(out[2], 377);
        assert_int_equal(value, 1);
    }
    void *address;
    assert_refused(krm_module_global(module, "absent", &address, NULL), KRM_ERR_NOT_FOUND,
                   "no variable \"absent\"");
    assert_refused(krm_module_global(module, "increment", &address, NULL), KRM_ERR_NOT_FOUND,
                   "no variable");
    assert_ok(krm_module_open(device, code_path("linked_pair"), &module));
    assert_refused(krm_module_global(module, "primes", &address, NULL), KRM_ERR_INVALID, "several");
}

/* Scalars, a structure that is too large to preload, and hidden arguments. */
static void preloaded_arguments_arrive(void **state)
{
    (void)state;
    if (!is_cdna()) {
        print_message("only CDNA preloads arguments\n");
        skip();
    }
    krm_module *module;
    assert_ok(krm_module_open(device, code_path("preload"), &module));
    const char *const symbols[] = {"record.kd", "echo.kd", "where.kd"};
    for (size_t i = 0; i < KRM_COUNT(symbols); i++) {
        amdhsa_descriptor descriptor;
        assert_ok(krm_copy(stream, &descriptor, global_of(module, symbols[i], sizeof descriptor),
                           sizeof descriptor));
        assert_in_range(descriptor.preload, 2, 14);
    }
    uint32_t *log = host_memory(8 * sizeof *log);
    krm_kernel *record = kernel_from("preload", "record");
    for (uint32_t i = 0; i < 8; i++)
        assert_ok(KRM_LAUNCH(stream, record, 1, 1, 0, log, i, 100 + i));
    echoed *out = host_memory(sizeof *out);
    const bundle words = {{1, [24] = 25}};
    assert_ok(KRM_LAUNCH(stream, kernel_from("preload", "echo"), 1, 1, 0, out, (uint8_t)3,
                         (uint16_t)500, 2.5, words, 9));
    assert_ok(krm_stream_sync(stream));
    for (uint32_t i = 0; i < 8; i++)
        assert_int_equal(log[i], 100 + i);
    assert_true(out->byte == 3 && out->half == 500 && out->real == 2.5 && out->last == 9);
    assert_memory_equal(&out->bundle, &words, sizeof words);
}

static void recursion_gets_a_stack(void **state)
{
    (void)state;
    uint32_t *value = host_memory(sizeof *value);
    *value = 12;
    assert_ok(krm_launch(stream, kernel_from("unoptimised", "recursive"), dim(1), dim(1), 0,
                         (void *[]){&value}));
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(*value, 144);

    krm_device *greedy;
    krm_module *module;
    krm_kernel *kernel;
    krm_device_options options = {sizeof options, .stack_bytes = KRM_MIB(16)};
    assert_ok(krm_device_open(0, &options, &greedy));
    assert_ok(krm_module_open(greedy, code_path("v6"), &module));
    assert_refused(krm_module_kernel(module, "recursive", &kernel), KRM_ERR_UNSUPPORTED, "scratch");
    assert_ok(krm_module_kernel(module, "increment", &kernel));
    krm_device_close(greedy);
}

/* Each module lands on the memory of the one before, and closes with its launch in flight. */
static void new_code_replaces_old(void **state)
{
    (void)state;
    uint32_t *counter = host_memory(sizeof *counter);
    for (uint32_t round = 0; round < 12; round++) {
        krm_module *module;
        krm_kernel *increment;
        assert_ok(krm_module_open(device, code_path(round % 2 ? "unoptimised" : "v5"), &module));
        assert_ok(krm_module_kernel(module, "increment", &increment));
        assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, (void *[]){&counter}));
        krm_module_close(module);
        if (round % 3)
            assert_ok(krm_stream_sync(stream));
    }
    assert_ok(krm_stream_sync(stream));
    assert_int_equal(*counter, 12);
}

/* Its code and its variables must outlast the modules that are loaded meanwhile. */
static void a_closed_module_finishes_its_queued_work(void **state)
{
    (void)state;
    uint32_t *out = host_memory(5 * sizeof *out), value = 77;
    krm_module *module;
    krm_kernel *globals;
    assert_ok(krm_module_open(device, code_path("v6"), &module));
    assert_ok(krm_module_kernel(module, "globals", &globals));
    assert_ok(krm_copy(stream, global_of(module, "exported", 16), &value, sizeof value));
    _Atomic uint32_t *open = close_gate(stream);
    for (int i = 0; i < 3; i++)
        assert_ok(KRM_LAUNCH(stream, globals, 1, 1, 0, out, 0));
    for (size_t i = 0; runnable(i); i++) {
        krm_module_close(module);
        assert_ok(krm_module_open(device, code_path(runnable(i)), &module));
    }
    *open = 1;
    assert_ok(krm_stream_sync(stream));
    assert_memory_equal(out, ((uint32_t[]){2, 77, 2300, 2, 0}), 5 * sizeof *out);
}

static void embedded_kernels_load_once(void **state)
{
    (void)state;
    static file code;
    read_code("v6", &code);
    krm_kernel_source source = {code.bytes, code.size, "add"},
                      absent = {code.bytes, code.size, "x"};
    krm_kernel *first, *second;
    assert_ok(krm_kernel_get(device, &source, &first));
    assert_ok(krm_kernel_get(device, &source, &second));
    assert_ptr_equal(first, second);
    assert_refused(krm_kernel_get(device, &absent, &second), KRM_ERR_NOT_FOUND, "no kernel \"x\"");
}

static void foreign_code_is_refused_by_cause(void **state)
{
    (void)state;
    krm_module *module;
    static file old;
    read_code("v5", &old);
    old.bytes[EI_ABIVERSION]--;
    assert_refused(krm_module_load(device, old.bytes, old.size, &module), KRM_ERR_BAD_CODE,
                   "version 4");
    assert_refused(krm_module_open(device, code_path("undefined"), &module), KRM_ERR_BAD_CODE,
                   "\"nowhere\"");
    assert_refused(krm_module_open(device, "/proc/self/exe", &module), KRM_ERR_BAD_CODE,
                   "not an AMD GPU code object");
    assert_refused(krm_module_load(device, "int main;", 9, &module), KRM_ERR_BAD_CODE, "no ELF");
    assert_refused(krm_module_open(device, code_path("absent"), &module), KRM_ERR_NOT_FOUND,
                   "absent.gfx");
    assert_refused(krm_module_open(device, "/", &module), KRM_ERR_INVALID, "not a regular file");
    assert_refused(krm_module_load(device, "", KRM_GIB(2), &module), KRM_ERR_BAD_CODE, "1 GiB");
    assert_null(module);

    krm_kernel *kernel;
    assert_ok(krm_module_open(device, code_path("v6"), &module));
    assert_refused(krm_module_kernel(module, "%s%n", &kernel), KRM_ERR_NOT_FOUND, "\"%s%n\"");
    assert_device_works();
}

static void a_module_that_prints_is_refused(void **state)
{
    (void)state;
    static file code;
    static const char unused[] = "hidden_default_queue", prints[] = "hidden_printf_buffer";
    read_code("unoptimised", &code);
    void *kind = memmem(code.bytes, code.size, unused, sizeof unused - 1);
    assert_non_null(kind);
    memcpy(kind, prints, sizeof prints - 1);
    krm_module *module;
    assert_refused(krm_module_load(device, code.bytes, code.size, &module), KRM_ERR_UNSUPPORTED,
                   "calls printf");
}

static void every_truncation_is_refused(void **state)
{
    (void)state;
    static file code;
    const char *variants[] = {"v6", "unlinked"};
    for (int i = 0; i < 2; i++) {
        read_code(variants[i], &code);
        for (size_t size = 0; size < code.size; size++) {
            krm_module *module;
            assert_refused(krm_module_load(device, code.bytes, size, &module), KRM_ERR_BAD_CODE,
                           size < SELFMAG ? "no ELF header" : "truncated");
        }
    }
    assert_device_works();
}

static void random_damage_never_crashes(void **state)
{
    (void)state;
    static file code, damaged;
    int refused = 0;
    srand48(3);
    /* One bit can ask for hundreds of megabytes of zeros, which are slow to upload. */
    krm_device *small;
    krm_device_options options = {sizeof options, .memory_limit = KRM_MIB(16)};
    assert_ok(krm_device_open(0, &options, &small));
    for (int round = 0; round < 600; round++) {
        if (round % 300 == 0)
            read_code(round ? "unlinked" : "v6", &code);
        damaged = code;
        /* The tables are at the ends of the file. */
        for (int hit = 0; hit < 4; hit++) {
            uint32_t depth = random_below((uint32_t)code.size >> random_below(6));
            damaged.bytes[random_below(2) ? depth : code.size - 1 - depth] ^= 1 << random_below(8);
        }
        krm_module *module;
        krm_status status = krm_module_load(small, damaged.bytes, damaged.size, &module);
        assert_true(status == KRM_OK || status == KRM_ERR_BAD_CODE ||
                    status == KRM_ERR_UNSUPPORTED || status == KRM_ERR_NO_MEMORY);
        refused += status != KRM_OK;
        krm_module_close(module);
    }
    assert_in_range(refused, 120, 599);
    krm_device_close(small);
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(hidden_arguments_describe_the_launch),
        device_test(relocations_reach_data_and_code),
        device_test(globals_are_found_by_name),
        device_test(preloaded_arguments_arrive),
        device_test(recursion_gets_a_stack),
        device_test(new_code_replaces_old),
        device_test(a_closed_module_finishes_its_queued_work),
        device_test(embedded_kernels_load_once),
        device_test(foreign_code_is_refused_by_cause),
        device_test(a_module_that_prints_is_refused),
        device_test(every_truncation_is_refused),
        device_test(random_damage_never_crashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
