/* Turns the caller's options into a task. */
#include "compiler/task.h"

#include <string.h>

#include "base/options.h"

#define DEFAULT_MEMORY_LIMIT KRM_GIB(4)
#define DEFAULT_TIMEOUT_MS (10 * 60 * 1000)

static const struct suffix {
    const char *text;
    krm_language language;
} suffixes[] = {
    {".c", KRM_LANGUAGE_C},   {".cu", KRM_LANGUAGE_CUDA}, {".hip", KRM_LANGUAGE_CUDA},
    {".ll", KRM_LANGUAGE_IR}, {".bc", KRM_LANGUAGE_IR},   {".s", KRM_LANGUAGE_ASSEMBLY},
};

static krm_status choose_language(krm_compile_options *options)
{
    if (!options->name || !*options->name) {
        options->name = "<source>";
        options->language = options->language ? options->language : KRM_LANGUAGE_C;
    }
    const char *suffix = strrchr(options->name, '.');
    for (size_t i = 0; suffix && !options->language && i < KRM_COUNT(suffixes); i++)
        if (!strcmp(suffix, suffixes[i].text))
            options->language = suffixes[i].language;
    if (!options->language)
        return krm_fail(KRM_ERR_INVALID,
                        "the name %.800s does not tell its language; end it in .c, .cu, .hip, .ll, "
                        ".bc or .s, or give the language",
                        options->name);
    return KRM_OK;
}

static krm_status add_flags(krm_bytes *flags, const char *prefix, const char *const *list)
{
    for (; list && *list; list++) {
        if (!**list)
            return krm_fail(KRM_ERR_INVALID,
                            "a define, an include path or a flag is empty; leave it out");
        krm_bytes_add(flags, prefix, strlen(prefix));
        /* The worker then has one spelling to know. */
        if (!*prefix && list[1] && (!strcmp(*list, "-D") || !strcmp(*list, "-I")))
            krm_bytes_add(flags, *list++, 2);
        krm_bytes_add_string(flags, *list);
    }
    return flags->failed ? krm_out_of_host_memory() : KRM_OK;
}

krm_status krm_task_init(krm_task *task, const krm_compile_options *given, const char *path)
{
    krm_compile_options *options = &task->options;
    KRM_TRY(KRM_READ_OPTIONS(krm_compile_options, given, options));
    if (!options->chips)
        return krm_fail(KRM_ERR_INVALID, "no chip was given; set `chips` to one such as "
                                         "\"gfx1100\", or to krm_device_get_info(device)->chip");
    if ((unsigned)options->language > KRM_LANGUAGE_ASSEMBLY ||
        (unsigned)options->output > KRM_OUTPUT_IR)
        return krm_fail(KRM_ERR_INVALID,
                        "language %u or output %u is unknown; use those of <kermes/compiler.h>",
                        options->language, options->output);
    options->name = path ? path : options->name;
    KRM_TRY(choose_language(options));
    if (options->output >= KRM_OUTPUT_ASSEMBLY && options->language == KRM_LANGUAGE_ASSEMBLY)
        return krm_fail(KRM_ERR_INVALID, "assembly can only become a code object; ask for that");
    options->memory_limit = options->memory_limit ? options->memory_limit : DEFAULT_MEMORY_LIMIT;
    options->timeout_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS;

    if (options->debug)
        krm_bytes_add_string(&task->flags, "-g");
    KRM_TRY(add_flags(&task->flags, "-D", options->defines));
    KRM_TRY(add_flags(&task->flags, "-I", options->include_paths));
    return add_flags(&task->flags, "", options->flags);
}
