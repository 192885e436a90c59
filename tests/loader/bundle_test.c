/* Offload bundles, and the matching of targets. */
#include <elf.h>
#include <string.h>
#include <sys/resource.h>
#include <zlib.h>

#include "base/util.h"
#include "tests/loader/files.h"
#include "tests/seeded.h"

static file code, changed;
static krm_module *module;

/* Where the fields of a compressed bundle's header lie. */
enum { VERSION = 4, METHOD = 6, TOTAL = 8, SIZE_IN_V2 = 12, SIZE_IN_V3 = 16 };

static krm_status load(const file *from)
{
    return krm_module_load(device, from->bytes, from->size, &module);
}

static void put(file *to, size_t offset, size_t bytes, uint64_t value)
{
    memcpy(to->bytes + offset, &value, bytes);
}

static const char *chosen_target(const file *from)
{
    krm_kernel *kernel;
    char *name = host_memory(64);
    assert_ok(load(from));
    assert_ok(krm_module_kernel(module, "name_target", &kernel));
    assert_ok(krm_launch(stream, kernel, dim(1), dim(1), 0, (void *[]){&name}));
    assert_ok(krm_stream_sync(stream));
    return name;
}

/* NULL for gfx90a, which has none. */
static const char *generic_target(void)
{
    static const char *const families[][2] = {{"gfx103", "gfx10-3-generic"},
                                              {"gfx11", "gfx11-generic"},
                                              {"gfx12", "gfx12-generic"},
                                              {"gfx94", "gfx9-4-generic"},
                                              {"gfx95", "gfx9-4-generic"}};
    for (size_t i = 0; i < KRM_COUNT(families); i++)
        if (!strncmp(chip_name(), families[i][0], strlen(families[i][0])))
            return families[i][1];
    return NULL;
}

/* The bundler writes zlib only where it was built without zstd, so this keeps its header. */
static void read_as_zlib(int version, file *out)
{
    static file plain;
    read_built(&plain, "plain.bundle");
    read_built(out, "zstd%d.bundle", version);
    size_t header = version == 2 ? 24 : 32;
    uLongf size = sizeof out->bytes - header;
    assert_int_equal(
        compress((Bytef *)out->bytes + header, &size, (Bytef *)plain.bytes, plain.size), Z_OK);
    out->size = header + size;
    put(out, METHOD, 2, 0);
    put(out, TOTAL, version == 2 ? 4 : 8, out->size);
}

#define FORMS 5
static void read_form(int form, file *out)
{
    int version = 2 + form % 2;
    if (form == 4)
        read_built(out, "plain.bundle");
    else if (form >= 2)
        read_as_zlib(version, out);
    else
        read_built(out, "zstd%d.bundle", version);
    if (form < 4)
        assert_memory_equal(out->bytes, ((char[]){'C', 'C', 'O', 'B', version, 0, form < 2}), 7);
}

static void the_exact_chip_wins_in_every_form(void **state)
{
    (void)state;
    for (int form = 0; form < FORMS; form++) {
        read_form(form, &code);
        assert_string_equal(chosen_target(&code), chip_name());
        code.size += 100; /* as a section that holds a bundle is padded */
        assert_string_equal(chosen_target(&code), chip_name());
    }
}

static void a_generic_target_serves_where_it_is_new_enough(void **state)
{
    (void)state;
    read_built(&code, "generic.bundle");
    if (!generic_target()) {
        assert_refused(load(&code), KRM_ERR_BAD_CODE,
                       "no machine code for gfx90a (its targets: gfx10-3-generic, gfx11-generic, ");
        return;
    }
    assert_string_equal(chosen_target(&code), generic_target());
    read_built(&code, "named_%s.co", generic_target());
    put(&code, offsetof(Elf64_Ehdr, e_flags) + 3, 1, 2);
    assert_string_equal(chosen_target(&code), generic_target());
    put(&code, offsetof(Elf64_Ehdr, e_flags) + 3, 1, 0);
    assert_refused(load(&code), KRM_ERR_BAD_CODE, "version 0 of the generic target");
}

static void target_features_must_match(void **state)
{
    (void)state;
    const bool cdna = chip_is_cdna();
    read_built(&code, "xnack.bundle");
    assert_refused(load(&code), KRM_ERR_BAD_CODE, cdna ? "needs xnack on" : "gfx942:xnack+");
    read_built(&code, "sramecc.bundle");
    assert_refused(load(&code), KRM_ERR_BAD_CODE, cdna ? "needs sramecc off" : "no machine code");
    if (cdna) {
        read_built(&code, "fitted.bundle");
        assert_string_equal(chosen_target(&code) + strlen(chip_name()), ":sramecc+:xnack-");
    } else {
        read_built(&code, "named_%s.co", chip_name());
        ((Elf64_Ehdr *)code.bytes)->e_flags |= 0xC00;
        assert_refused(load(&code), KRM_ERR_BAD_CODE, "needs sramecc on");
    }

    read_built(&code, "named_%s.co", cdna ? "gfx1100" : "gfx942");
    assert_refused(load(&code), KRM_ERR_BAD_CODE, cdna ? "for gfx1100 and" : "for gfx942 and");
    assert_non_null(strstr(krm_last_error(), chip_name()));
    ((Elf64_Ehdr *)code.bytes)->e_flags = 1 << 24; /* no machine at all */
    assert_refused(load(&code), KRM_ERR_BAD_CODE, "and this GPU is");
}

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void false_sizes_are_refused_without_their_memory(void **state)
{
    (void)state;
    long before = peak_kib();
    for (int form = 0; form < 4; form++) {
        read_form(form, &code);
        size_t width = form % 2 ? 8 : 4, at = form % 2 ? SIZE_IN_V3 : SIZE_IN_V2;
        const struct {
            size_t at, width;
            uint64_t value;
            krm_status status;
            const char *words;
        } lies[] = {
            {at, width, UINT64_MAX, KRM_ERR_BAD_CODE, "more than 1 GiB"},
            {at, width, KRM_GIB(1), KRM_ERR_BAD_CODE, "does not expand"},
            {at, width, 100, KRM_ERR_BAD_CODE, "does not expand"},
            {at, width, 0, KRM_ERR_BAD_CODE, "does not expand"},
            {TOTAL, width, UINT64_MAX, KRM_ERR_BAD_CODE, "truncated"},
            {TOTAL, width, 3, KRM_ERR_BAD_CODE, "truncated"},
            {VERSION, 2, 4, KRM_ERR_UNSUPPORTED, "format 4"},
            {METHOD, 2, 2, KRM_ERR_UNSUPPORTED, "method 2"},
        };
        for (size_t i = 0; i < KRM_COUNT(lies); i++) {
            changed = code;
            put(&changed, lies[i].at, lies[i].width, lies[i].value);
            assert_refused(load(&changed), lies[i].status, lies[i].words);
        }
    }
    /* The count of entries, and the first one's offset, size and length of id. */
    for (size_t field = 0; field < 4; field++) {
        read_built(&code, "plain.bundle");
        put(&code, 24 + 8 * field, 8, UINT64_MAX);
        assert_refused(load(&code), KRM_ERR_BAD_CODE, "truncated");
    }
    assert_in_range(peak_kib() - before, 0, 64 << 10);
}

static void damage_never_crashes(void **state)
{
    (void)state;
    srand48(9);
    for (int form = 0; form < FORMS; form++) {
        read_form(form, &code);
        for (size_t size = 0; size < code.size; size += 1 + size / 50)
            assert_refused(krm_module_load(device, code.bytes, size, &module), KRM_ERR_BAD_CODE,
                           "");
        int refused = 0;
        for (int round = 0; round < 60; round++) {
            changed = code;
            for (int hit = 0; hit < 3; hit++)
                ((uint8_t *)changed.bytes)[32 + random_below(800)] ^= 1 << random_below(8);
            krm_status status = load(&changed);
            assert_true(status == KRM_OK || status == KRM_ERR_BAD_CODE ||
                        status == KRM_ERR_UNSUPPORTED);
            refused += status != KRM_OK;
            krm_module_close(module);
        }
        assert_in_range(refused, 10, 60);
    }
    assert_device_works();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(the_exact_chip_wins_in_every_form),
        device_test(a_generic_target_serves_where_it_is_new_enough),
        device_test(target_features_must_match),
        device_test(false_sizes_are_refused_without_their_memory),
        device_test(damage_never_crashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
