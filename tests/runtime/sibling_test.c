/* The virtual GPU has one chip of each family. Here it poses as the others, by its core's version.
 */
#include <dlfcn.h>
#include <kermes/ops.h>
#include <stdio.h>
#include <string.h>

#include "base/uapi.h"
#include "base/util.h"
#include "tests/fixture.h"

static uint32_t posing_as;

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    struct drm_amdgpu_info *info = va_arg(rest, void *);
    va_end(rest);
    int result = ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(fd, request, info);
    if (!result && request == DRM_IOCTL_AMDGPU_INFO && info->query == AMDGPU_INFO_HW_IP_INFO)
        ((struct uapi_hw_ip_info *)info->return_pointer)->ip_discovery_version = posing_as;
    return result;
}

/* From Linux kgd2kfd_probe. */
static const struct {
    const char *model, *name;
    uint32_t version;
} siblings[] = {
    {"gfx1030", "gfx1031", 0x0A0302}, {"gfx1030", "gfx1032", 0x0A0304},
    {"gfx1030", "gfx1033", 0x0A0301}, {"gfx1030", "gfx1034", 0x0A0305},
    {"gfx1030", "gfx1035", 0x0A0303}, {"gfx1030", "gfx1036", 0x0A0306},
    {"gfx1100", "gfx1101", 0x0B0003}, {"gfx1100", "gfx1102", 0x0B0002},
    {"gfx1151", "gfx1150", 0x0B0500}, {"gfx1151", "gfx1152", 0x0B0502},
    {"gfx1151", "gfx1153", 0x0B0503}, {"gfx1201", "gfx1200", 0x0C0000},
};

static void siblings_run_generic_code(void **state)
{
    char path[4096];
    int tried = 0;
    for (size_t i = 0; i < KRM_COUNT(siblings); i++) {
        if (strcmp(siblings[i].model, setting("TEST_CHIP")) != 0)
            continue;
        posing_as = siblings[i].version;
        open_device(state);
        assert_true(on_chip(siblings[i].name));
        krm_module *module;
        krm_kernel *increment;
        snprintf(path, sizeof path, "%s/v6.%s.co", TEST_CODE_DIRECTORY, siblings[i].model);
        assert_refused(krm_module_open(device, path, &module), KRM_ERR_BAD_CODE, siblings[i].name);
        snprintf(path, sizeof path, "%s/generic.%s.co", TEST_CODE_DIRECTORY, siblings[i].model);
        assert_ok(krm_module_open(device, path, &module));
        assert_ok(krm_module_kernel(module, "increment", &increment));
        uint32_t *counter = host_memory(sizeof *counter);
        assert_ok(krm_launch(stream, increment, dim(1), dim(1), 0, (void *[]){&counter}));
        assert_ok(krm_stream_sync(stream));
        assert_int_equal(*counter, 1);
        assert_ok(krm_ops_prepare(device));
        close_device(state);
        tried++;
    }
    assert_true(tried > 0);
}

static void other_chips_are_refused_by_name(void **state)
{
    (void)state;
    posing_as = 0x090400;
    assert_refused(krm_device_open(0, NULL, &device), KRM_ERR_UNSUPPORTED, "is gfx906");
    posing_as = 0x0D0000;
    assert_refused(krm_device_open(0, NULL, &device), KRM_ERR_UNSUPPORTED, "graphics core 13.0.0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(siblings_run_generic_code),
        cmocka_unit_test(other_chips_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
