#include "tests/compiler/device/rig.h"

#include <stdio.h>
#include <string.h>

static krm_module *load(krm_status status, krm_compilation *result)
{
    if (result && *result->diagnostics)
        fail_msg("%s", result->diagnostics);
    assert_ok(status);
    krm_module *module = NULL;
    if (result)
        assert_ok(krm_module_load(device, result->code, result->size, &module));
    krm_compilation_free(result);
    return module;
}

static krm_compile_options options_for(const char *name, const char *const *flags)
{
    return (krm_compile_options){.size = sizeof(krm_compile_options),
                                 .chips = krm_device_get_info(device)->chip,
                                 .name = name,
                                 .flags = flags,
                                 .no_cache = 1};
}

krm_module *module_from_file(const char *name, const char *const *flags)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", SOURCE_DIRECTORY, name);
    krm_compile_options options = options_for(NULL, flags);
    krm_compilation *result;
    krm_status status = krm_compile_file(path, &options, &result);
    return load(status, result);
}

krm_module *module_from_text(const char *name, const char *source, const char *const *flags)
{
    krm_compile_options options = options_for(name, flags);
    krm_compilation *result;
    krm_status status = krm_compile(source, strlen(source), &options, &result);
    return load(status, result);
}

void launch(krm_module *module, const char *name, krm_dim3 grid, krm_dim3 block, void **args)
{
    krm_kernel *kernel;
    assert_ok(krm_module_kernel(module, name, &kernel));
    assert_ok(krm_launch(stream, kernel, grid, block, 1024, args));
}
