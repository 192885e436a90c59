/* Opens the compiler for `krm cc`, so that the other commands work without it. */
#include <dlfcn.h>
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

#include "base/util.h"
#include "tools/cc/cc.h"
#include "tools/cc/program.h"
#include "tools/child.h"
#include "tools/commands.h"

#define LIBRARY "libkermes-compiler.so.0"

/* It is built in a directory beside that of libkermes, and installed in the same one. */
static void *open_compiler(void)
{
    static const char *const places[] = {"../compiler", "."};
    Dl_info core;
    char directory[PATH_MAX], path[2 * PATH_MAX];
    void *library = NULL;
    if (!dladdr(dlsym(RTLD_NEXT, "krm_last_error"), &core) || !realpath(core.dli_fname, directory))
        return dlopen(LIBRARY, RTLD_NOW);
    dirname(directory);
    for (size_t i = 0; !library && i < KRM_COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/%s/" LIBRARY, directory, places[i]);
        library = dlopen(path, RTLD_NOW);
    }
    return library;
}

int command_cc(int argc, char **argv)
{
    if (builds_host_code(argv + 1))
        return build_program(argv + 1);
    void *library = open_compiler();
    if (!library) {
        warnx("%s (%s)", how_to_get("compiler"), dlerror());
        return 1;
    }
    compiler_calls calls = {dlsym(library, "krm_compile"), dlsym(library, "krm_compile_file"),
                            dlsym(library, "krm_compilation_free")};
    return run_cc(&calls, argc, argv);
}
