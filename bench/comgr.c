/* Opened at run time, since its package has no headers. */
#include "bench/comgr.h"

#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t handle;

#define COMGR_CALLS(X)                                            \
    X(create_action_info, handle *)                               \
    X(action_info_set_isa_name, handle, const char *)             \
    X(action_info_set_language, handle, int)                      \
    X(action_info_set_option_list, handle, const char **, size_t) \
    X(create_data, int, handle *)                                 \
    X(set_data, handle, size_t, const char *)                     \
    X(set_data_name, handle, const char *)                        \
    X(get_data, handle, size_t *, char *)                         \
    X(release_data, handle)                                       \
    X(create_data_set, handle *)                                  \
    X(data_set_add, handle, handle)                               \
    X(destroy_data_set, handle)                                   \
    X(do_action, int, handle, handle, handle)                     \
    X(action_data_get_data, handle, int, size_t, handle *)
#define HIPRTC_CALLS(X)                                                                      \
    X(CreateProgram, void **, const char *, const char *, int, const char **, const char **) \
    X(CompileProgram, void *, int, const char **)                                            \
    X(GetCodeSize, void *, size_t *)                                                         \
    X(GetCode, void *, char *)                                                               \
    X(DestroyProgram, void **)
#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
COMGR_CALLS(DECLARE)
HIPRTC_CALLS(DECLARE)

enum { LANGUAGE_HIP = 4 };
enum { DATA_SOURCE = 1, DATA_BITCODE = 6, DATA_EXECUTABLE = 8 };
enum { SOURCE_TO_BITCODE = 2, BITCODE_TO_RELOCATABLE = 6, LINK_TO_EXECUTABLE = 9 };

static handle settings;
static const char *libraries;

static void check(int error)
{
    if (error)
        errx(1, "comgr returned error %d", error);
}

static void *symbol(const char *library, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", libraries, library);
    void *opened = dlopen(path, RTLD_NOW), *found = opened ? dlsym(opened, name) : NULL;
    if (!found)
        errx(1, "%s", dlerror());
    return found;
}

void comgr_open(const char *directory)
{
    libraries = directory;
#define IN_COMGR(name, ...) *(void **)&(name) = symbol("libamd_comgr.so", "amd_comgr_" #name);
    COMGR_CALLS(IN_COMGR)
    check(create_action_info(&settings));
    check(action_info_set_isa_name(settings, "amdgcn-amd-amdhsa--gfx1100"));
    check(action_info_set_language(settings, LANGUAGE_HIP));
}

static handle act(int action, handle input, const char **options, size_t count)
{
    handle output;
    check(create_data_set(&output));
    check(action_info_set_option_list(settings, options, count));
    check(do_action(action, settings, input, output));
    check(destroy_data_set(input));
    return output;
}

void *comgr_compile(const char *source, bool is_hip, size_t *out_size)
{
    handle data, set;
    check(create_data(is_hip ? DATA_SOURCE : DATA_BITCODE, &data));
    check(set_data(data, strlen(source), source));
    check(set_data_name(data, is_hip ? "kernel.hip" : "kernel.ll"));
    check(create_data_set(&set));
    check(data_set_add(set, data));
    check(release_data(data));
    /* So that it optimises once, as we do. */
    const char *options[] = {"-O3", "-nogpuinc", "-nogpulib", "-Xclang", "-disable-llvm-passes"};
    if (is_hip)
        set = act(SOURCE_TO_BITCODE, set, options, sizeof options / sizeof *options);
    set = act(BITCODE_TO_RELOCATABLE, set, options, 1);
    set = act(LINK_TO_EXECUTABLE, set, NULL, 0);
    check(action_data_get_data(set, DATA_EXECUTABLE, 0, &data));
    check(get_data(data, out_size, NULL));
    char *code = malloc(*out_size);
    check(get_data(data, out_size, code));
    check(release_data(data));
    check(destroy_data_set(set));
    return code;
}

void *hiprtc_compile(const char *source, size_t *out_size)
{
#define IN_HIPRTC(name, ...) *(void **)&(name) = symbol("libhiprtc.so", "hiprtc" #name);
    if (!CreateProgram) {
        HIPRTC_CALLS(IN_HIPRTC)
    }
    void *program;
    check(CreateProgram(&program, source, "kernel.hip", 0, NULL, NULL));
    check(CompileProgram(program, 2, (const char *[]){"-O3", "--offload-arch=gfx1100"}));
    check(GetCodeSize(program, out_size));
    char *code = malloc(*out_size);
    check(GetCode(program, code));
    check(DestroyProgram(&program));
    return code;
}
