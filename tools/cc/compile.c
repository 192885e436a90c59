/* krm cc */
#include "tools/cc/cc.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/util.h"
#include "tools/commands.h"
#include "tools/output.h"

static const char usage[] =
    "usage: krm cc --chip CHIP[,CHIP...] SOURCE -o OUTPUT.co [OPTIONS]\n"
    "       krm cc [--chip CHIP[,CHIP...]] [-c] INPUT... [-o OUTPUT] [OPTIONS]\n\n"
    "The second form stands in for nvcc or hipcc, and takes their options. It builds a program, a\n"
    "library or with -c objects, from CUDA, HIP, C++ and C sources, objects and libraries.\n\n"
    "The first compiles device code to a code object, or for several chips to a bundle. SOURCE is\n"
    "C23 (.c), CUDA or HIP (.cu, .hip), LLVM IR (.ll, .bc) or assembly (.s). For SOURCE and "
    "OUTPUT,\n"
    "- means the standard stream.\n\n"
    "  --chip CHIP       such as gfx1100, gfx11-generic or gfx942:xnack-; may be repeated\n"
    "  -x LANGUAGE       c, cuda, hip, ir or assembler, whatever the source's name\n"
    "  -D NAME[=VALUE]   define a macro\n"
    "  -I DIRECTORY      look there for headers\n"
    "  -g                add debug information\n"
    "  --device-only     write a code object, whatever OUTPUT's name\n"
    "  -S                write assembly\n"
    "  --emit-llvm       write optimised LLVM IR\n"
    "  --unlinked        write an object for ld.lld\n"
    "  -MD               list the files read, for make or ninja, beside OUTPUT with .d as suffix\n"
    "  -MF FILE          the same, in FILE\n"
    "  -MT TARGET        what that list is for, if not OUTPUT\n"
    "  -MP               give each header an empty rule there\n"
    "  --cache DIRECTORY keep the cache there\n"
    "  --no-cache        neither read the cache nor write it\n"
    "  --jobs N          chips to compile at once (default: one for each CPU)\n"
    "  --timeout SECONDS for each chip (default: 600)\n"
    "  --memory MIB      for each chip (default: 4096)\n\n"
    "Other options, such as -O1, -Wall, -ffast-math and -mwavefrontsize64, go to clang.\n";

typedef struct command {
    krm_compile_options options;
    const char *source, *output, *rule_file, *rule_target;
    bool wants_rule, empty_rules, help, wrong;
    FILE *chips;
    const char **flags;
    char **next; /* the argument being read */
} command;

static bool is(const command *cc, const char *option)
{
    return !strcmp(*cc->next, option);
}

/* Takes "-o FILE" or "-oFILE", and "--chip CHIP" or "--chip=CHIP". */
static const char *value_of(command *cc, const char *option)
{
    size_t length = strlen(option);
    if (strncmp(*cc->next, option, length) != 0)
        return NULL;
    const char *rest = *cc->next + length;
    if (*rest)
        return length <= 3 ? rest : *rest == '=' ? rest + 1 : NULL;
    if (cc->next[1])
        return *++cc->next;
    warnx("%s needs a value", option);
    cc->wrong = true;
    return "1";
}

static uint32_t number(command *cc, const char *text)
{
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (*end || !value || value > UINT32_MAX / 1000) {
        warnx("\"%s\" is not a whole number from 1 to %u", text, UINT32_MAX / 1000);
        cc->wrong = true;
    }
    return (uint32_t)value;
}

static krm_language language_named(command *cc, const char *name)
{
    static const struct {
        const char *name;
        krm_language language;
    } names[] = {{"c", KRM_LANGUAGE_C},
                 {"cuda", KRM_LANGUAGE_CUDA},
                 {"hip", KRM_LANGUAGE_CUDA},
                 {"ir", KRM_LANGUAGE_IR},
                 {"assembler", KRM_LANGUAGE_ASSEMBLY}};
    for (size_t i = 0; i < KRM_COUNT(names); i++)
        if (!strcmp(name, names[i].name))
            return names[i].language;
    warnx("there is no language \"%s\"; give c, cuda, hip, ir or assembler", name);
    cc->wrong = true;
    return KRM_LANGUAGE_AUTO;
}

/* Those of clang's flags whose value may be the next argument. */
static bool takes_value(const command *cc)
{
    static const char *const flags[] = {"-D",       "-U",      "-I",     "-include", "-imacros",
                                        "-isystem", "-iquote", "-mllvm", "-Xclang",  "-idirafter"};
    for (size_t i = 0; i < KRM_COUNT(flags); i++)
        if (is(cc, flags[i]))
            return true;
    return false;
}

/* By hand, as getopt cannot pass on what it does not know. */
static void read_argument(command *cc)
{
    const char *value;
    if (**cc->next != '-' || is(cc, "-")) {
        if ((cc->wrong = cc->source))
            warnx("both %s and %s look like sources; compile one at a time", cc->source, *cc->next);
        cc->source = *cc->next;
    } else if ((value = value_of(cc, "--chip")) || (value = value_of(cc, "-mcpu")) ||
               (value = value_of(cc, "--offload-arch"))) {
        fprintf(cc->chips, "%s,", value);
    } else if ((value = value_of(cc, "-o"))) {
        cc->output = value;
    } else if ((value = value_of(cc, "-x"))) {
        cc->options.language = language_named(cc, value);
        /* The library goes by the name, and takes all but .hip for CUDA. */
        if (cc->options.language == KRM_LANGUAGE_CUDA)
            *cc->flags++ = strcmp(value, "hip") ? "-D__CUDACC__" : "-U__CUDACC__";
    } else if ((value = value_of(cc, "-MF"))) {
        cc->rule_file = value;
    } else if ((value = value_of(cc, "-MT"))) {
        cc->rule_target = value;
    } else if ((value = value_of(cc, "--jobs"))) {
        cc->options.jobs = number(cc, value);
    } else if ((value = value_of(cc, "--timeout"))) {
        cc->options.timeout_ms = 1000 * number(cc, value);
    } else if ((value = value_of(cc, "--memory"))) {
        cc->options.memory_limit = KRM_MIB(number(cc, value));
    } else if (is(cc, "-MD") || is(cc, "-MMD")) {
        cc->wants_rule = true;
    } else if (is(cc, "-MP")) {
        cc->empty_rules = true;
    } else if (is(cc, "-S")) {
        cc->options.output = KRM_MAX(cc->options.output, KRM_OUTPUT_ASSEMBLY);
    } else if (is(cc, "--emit-llvm") || is(cc, "-emit-llvm")) {
        cc->options.output = KRM_OUTPUT_IR;
    } else if (is(cc, "--unlinked")) {
        cc->options.output = KRM_MAX(cc->options.output, KRM_OUTPUT_UNLINKED);
    } else if ((value = value_of(cc, "--cache"))) {
        cc->options.cache_directory = value;
    } else if (is(cc, "--no-cache")) {
        cc->options.no_cache = true;
    } else if (is(cc, "--help") || is(cc, "-h")) {
        cc->help = true;
    } else if (!is(cc, "--device-only") && !is(cc, "--genco") && !is(cc, "--cuda-device-only")) {
        *cc->flags++ = *cc->next;
        if (takes_value(cc))
            *cc->flags++ = value_of(cc, *cc->next);
    }
}

static bool write_result(const char *path, const void *data, size_t size,
                         const krm_compilation *result)
{
    for (const char *const *input = result->dependencies; *input; input++) {
        if (same_file(path, *input)) {
            warnx("%s is among the sources; choose another output", path);
            return false;
        }
    }
    if (!strcmp(path, "-"))
        return fwrite(data, 1, size, stdout) == size;
    return write_whole_file(path, &(struct iovec){(void *)data, size}, 1);
}

static void put_for_make(const char *before, const char *path, FILE *to)
{
    for (fputs(before, to); *path; fputc(*path++, to))
        if (strchr(" #:$", *path))
            fputc(*path == '$' ? '$' : '\\', to);
}

static bool write_rule(const command *cc, const krm_compilation *result)
{
    char *text, *beside;
    size_t size;
    const char *suffix = strrchr(basename(cc->output), '.');
    int stem = (int)(suffix ? (size_t)(suffix - cc->output) : strlen(cc->output));
    FILE *rule = open_memstream(&text, &size);
    if (!rule || asprintf(&beside, "%.*s.d", stem, cc->output) < 0)
        err(1, NULL);
    if (cc->rule_target)
        fputs(cc->rule_target, rule);
    else
        put_for_make("", cc->output, rule);
    fputc(':', rule);
    for (const char *const *path = result->dependencies; *path; path++)
        put_for_make(" \\\n  ", *path, rule);
    fputc('\n', rule);
    for (const char *const *path = result->dependencies; cc->empty_rules && *path; path++) {
        if (strcmp(*path, cc->source) != 0) {
            put_for_make("", *path, rule);
            fputs(":\n", rule);
        }
    }
    if (fclose(rule))
        err(1, NULL);
    bool written = write_result(cc->rule_file ? cc->rule_file : beside, text, size, result);
    free(text);
    free(beside);
    return written;
}

static krm_status compile_standard_input(const compiler_calls *compiler, command *cc,
                                         krm_compilation **out)
{
    char *source, block[BUFSIZ];
    size_t size = 0;
    FILE *copy = open_memstream(&source, &size);
    /* The compiler refuses what is longer. */
    for (size_t got;
         copy && size <= KRM_MAX_SOURCE_BYTES && (got = fread(block, 1, sizeof block, stdin));)
        if (fwrite(block, 1, got, copy) != got || fflush(copy))
            err(1, NULL);
    if (!copy || fclose(copy) || ferror(stdin))
        err(1, "could not read standard input");
    krm_status status = compiler->compile(source, size, &cc->options, out);
    free(source);
    return status;
}

static int compile(const compiler_calls *compiler, command *cc)
{
    /* The workers then end before we do, and their time counts as ours. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    krm_compilation *result;
    krm_status status = !strcmp(cc->source, "-")
                            ? compile_standard_input(compiler, cc, &result)
                            : compiler->compile_file(cc->source, &cc->options, &result);
    if (result && status != KRM_ERR_INVALID)
        fputs(result->diagnostics, stderr);
    if (status == KRM_ERR_BAD_CODE && !strchr(cc->options.chips, ',')[1])
        warnx("could not compile %s", cc->source);
    else if (status)
        warnx("%s", krm_last_error());
    bool done = !status && result &&
                (!(cc->wants_rule || cc->rule_file) || write_rule(cc, result)) &&
                write_result(cc->output, result->code, result->size, result);
    compiler->free(result);
    return done ? 0 : status == KRM_ERR_INVALID ? EXIT_USAGE : 1;
}

int run_cc(const compiler_calls *compiler, int argc, char **argv)
{
    char *chips;
    size_t chips_size;
    const char **flags = calloc((size_t)argc + 1, sizeof *flags);
    command cc = {.options = {.size = sizeof cc.options, .flags = flags},
                  .chips = open_memstream(&chips, &chips_size),
                  .flags = flags};
    if (!flags || !cc.chips)
        err(1, NULL);
    for (cc.next = argv + 1; !cc.wrong && *cc.next; cc.next++)
        read_argument(&cc);
    if (fclose(cc.chips))
        err(1, NULL);
    cc.options.chips = chips;
    const char *missing = !cc.source ? "a source" : !*chips ? "--chip" : !cc.output ? "-o" : NULL;
    if (missing && argc > 1 && !cc.help && !cc.wrong)
        warnx("%s is missing", missing);
    int status = cc.wrong             ? EXIT_USAGE
                 : cc.help || missing ? print_usage(usage, cc.help)
                                      : compile(compiler, &cc);
    free(chips);
    free(flags);
    return status;
}
