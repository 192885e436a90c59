/* Sorts the flags of nvcc and hipcc among the device compiler, the host's and the linker. */
#include <err.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "tools/cc/program.h"

/* What nvcc's -Werror may name. */
#define NVCC_WARNINGS \
    "@(all-warnings|cross-execution-space-call|reorder|deprecated-declarations)?(,*)"
#define BUILT_FILES "*.@(o|obj|a|so|so.[0-9]*)"

void add_word(words *list, const char *word)
{
    if (!(list->items = reallocarray(list->items, list->count + 2, sizeof *list->items)))
        err(1, NULL);
    list->items[list->count++] = word;
    list->items[list->count] = NULL;
}

void add_words(words *list, const char *const *more)
{
    for (; more && *more; more++)
        add_word(list, *more);
}

const char *text_of(const char *format, ...)
{
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0)
        err(1, NULL);
    return text;
}

/* `patterns` are the shell's, parted by |. */
static bool matches(const char *patterns, const char *text)
{
    char group[1024];
    snprintf(group, sizeof group, "@(%s)", patterns);
    return !fnmatch(group, text, FNM_EXTMATCH);
}

typedef enum action {
    IGNORE,
    BOTH,
    DEVICE,
    HOST,
    HOST_AND_LINK,
    LINK,
    RULE,
    DEFINE,
    INCLUDE,
    LIBRARY,
    CHIP,
    OUTPUT,
    LANGUAGE,
    STANDARD,
    STREAM,
    HOST_LIST,
    LINK_LIST,
    DEVICE_WORD,
    DEVICE_ONLY,
    VERBOSE,
    GOAL,
} action;

typedef struct flag {
    const char *patterns;
    action action;
    enum {
        BARE,
        VALUED,
        JOINED
    } form;         /* a value is next or after =; if JOINED, also straight on */
    const char *as; /* what the compilers call it, if not the same */
    build_goal goal;
} flag;

/* The first that matches decides. Any other flag goes to both compilers. */
static const flag flags[] = {
    {"-c|--compile|-dc|--device-c|-dw", GOAL, .goal = GOAL_OBJECTS},
    {"-lib|--lib|--emit-static-lib", GOAL, .goal = GOAL_ARCHIVE},
    {"-dlink|--device-link", GOAL, .goal = GOAL_DEVICE_LINK},
    {"-E|-M|-MM", GOAL, .goal = GOAL_TEXT},
    {"-S|-emit-llvm|--emit-llvm|--unlinked|--device-only|--genco|--cuda-device-only|-h|--help",
     .action = DEVICE_ONLY},
    {"-v|--verbose", .action = VERBOSE},

    /* These choose among NVIDIA's chips and tools, or ask for what is always so. */
    {"-gencode|--generate-code|-code|--gpu-code|-ccbin|--compiler-bindir|-Xptxas|--ptxas-options|"
     "-Xcudafe|-Xnvlink|-Xfatbin|-maxrregcount|--maxrregcount|-t|--threads|-cudart|--cudart|-rdc|"
     "--relocatable-device-code|--machine|-diag-suppress|--diag-suppress|--Werror|--rocm-path|"
     "--hip-path|--cuda-path|--rocm-device-lib-path|-prec-div|--prec-div|-prec-sqrt|--prec-sqrt|"
     "-parallel-jobs|--split-compile",
     IGNORE, .form = VALUED},
    {"-m64|?(-)-expt-*|?(-)-extended-lambda|?(-)-lineinfo|--generate-line-info|-f?(no-)gpu-rdc|"
     "?(-)-Wno-deprecated-gpu-targets|?(-)-forward-unknown-to-host-*|--hip-link|-res-usage|"
     "--resource-usage|--?(no-)offload-compress|?(-)-restrict|-D__HIP_PLATFORM_AMD__?(=*)|"
     "?(-)-fmad=true|?(-)-ftz=false|?(-)-allow-unsupported-compiler",
     .action = IGNORE},

    {"?(-)-use_fast_math", DEVICE, .as = "-fapprox-func"},
    {"?(-)-fmad=false", DEVICE, .as = "-ffp-contract=off"},
    {"?(-)-ftz=true", DEVICE, .as = "-fgpu-flush-denormals-to-zero"},
    {"-G|--device-debug", DEVICE, .as = "-g"},
    {"--no-cache|-m?(no-)@(wavefrontsize64|cumode|unsafe-fp-atomics)|-mcode-object-version=*",
     .action = DEVICE},
    {"--cache|--jobs|--timeout|--memory|-mllvm", DEVICE, .form = VALUED},
    {"-Xarch_device", DEVICE_WORD, .form = VALUED},
    {"--chip|--offload-arch|--amdgpu-target|-mcpu|-arch|--gpu-architecture", CHIP, .form = VALUED},
    {"?(-)-default-stream|-fgpu-default-stream", STREAM, .form = VALUED},

    {"-Xcompiler|--compiler-options|-Xarch_host", HOST_LIST, .form = VALUED},
    {"-Xlinker|--linker-options", LINK_LIST, .form = VALUED},
    {"-Wl,*|-shared|--shared|-static*|-rdynamic|?(-no)-pie|-fuse-ld=*|-s", .action = LINK},
    {"-fopenmp*|-pthread|-fsanitize*|-flto*|--coverage|-pg", .action = HOST_AND_LINK},
    {"-O*|-g*|-f?(no-)@(pic|PIC|pie|PIE|omit-frame-pointer|stack-protector*)|-fvisibility*|-m*|-W*|"
     "-w|-pedantic*|-pipe",
     .action = HOST},
    {"-MD|-MMD|-MP", .action = RULE},
    {"-MF|-MT|-MQ", RULE, .form = JOINED},
    {"?(-)-std", STANDARD, .form = VALUED},
    {"-isystem", INCLUDE, .form = JOINED},
    {"--include-path", INCLUDE, VALUED, .as = "-I"},
    {"-include|-imacros|-iquote|-idirafter|-Xclang", BOTH, .form = VALUED},
    {"--output-file", OUTPUT, .form = VALUED},
    {"-I", INCLUDE, .form = JOINED},
    {"-D|-U", DEFINE, .form = JOINED},
    {"-L", LINK, .form = JOINED},
    {"-l", LIBRARY, .form = JOINED},
    {"-o", OUTPUT, .form = JOINED},
    {"-x", LANGUAGE, .form = JOINED},
    {"*", .action = BOTH},
};

/* Gives the length of the flag's own name in `word`, or 0. */
static size_t name_length(const flag *it, const char *word)
{
    if (it->form == BARE)
        return matches(it->patterns, word) ? strlen(word) : 0;
    char name[64];
    size_t longest = KRM_MIN(strcspn(word, "="), sizeof name - 1);
    for (size_t length = it->form == JOINED ? 2 : longest; length <= longest; length++) {
        snprintf(name, length + 1, "%s", word);
        if (matches(it->patterns, name))
            return length;
    }
    return 0;
}

static void set_language(build_plan *plan, const char *name)
{
    plan->language = matches("cu|cuda", name) ? SOURCE_CUDA
                     : !strcmp(name, "hip")   ? SOURCE_HIP
                     : !strcmp(name, "c++")   ? SOURCE_CXX
                     : !strcmp(name, "c")     ? SOURCE_C
                                              : NOT_SOURCE;
    plan->device_only |= !plan->language && strcmp(name, "none") != 0;
}

/* A toolkit's own headers must not hide ours. */
static void add_include(build_plan *plan, const char *name, const char *directory)
{
    if (!access(text_of("%s/cuda_runtime.h", directory), F_OK) ||
        !access(text_of("%s/hip/hip_runtime.h", directory), F_OK))
        name = "-idirafter";
    ADD(&plan->device, name, directory);
    ADD(&plan->host, name, directory);
}

static char **read_flag(build_plan *plan, char **next, bool only_host);

/* nvcc parts a list by commas or spaces. */
static void read_list(build_plan *plan, const char *list, bool for_linker)
{
    words parts = {0};
    char *rest = (char *)text_of("%s", list);
    const char *separators = strncmp(list, "-Wl,", 4) ? ", " : " ";
    for (char *part; (part = strtok_r(rest, separators, &rest));)
        add_word(&parts, part);
    for (char **next = (char **)parts.items; next && *next; next++) {
        if (for_linker)
            ADD(&plan->link, "-Xlinker", *next);
        else
            next = read_flag(plan, next, true);
    }
}

static void act(build_plan *plan, const flag *it, const char *name, const char *value)
{
    const char *const both[] = {name, it->form == BARE ? NULL : value, NULL};
    switch (it->action) {
    case IGNORE:
        break;
    case BOTH:
        add_words(&plan->host, both);
        /* fall through */
    case DEVICE:
        add_words(&plan->device, both);
        break;
    case DEVICE_WORD:
        add_word(&plan->device, value);
        break;
    case HOST_AND_LINK:
        add_words(&plan->link, both);
        /* fall through */
    case HOST:
        add_words(&plan->host, both);
        break;
    case LIBRARY:
        plan->has_libraries = true;
        if (matches("cudart|cudart_static|cudadevrt|cuda|amdhip64", value))
            break;
        /* fall through */
    case LINK:
        add_words(&plan->link, both);
        break;
    case RULE:
        add_words(&plan->rule, both);
        plan->has_rule_file |= !strcmp(name, "-MF");
        plan->has_rule_target |= matches("-MT|-MQ", name);
        break;
    case DEFINE:
        if (!strcmp(name, "-D") && matches("@(CUDA|HIP)_API_PER_THREAD_DEFAULT_STREAM?(=*)", value))
            act(plan, &(flag){.action = STREAM}, name, "per-thread");
        add_word(&plan->defines, text_of("%s%s", name, value));
        break;
    case INCLUDE:
        add_include(plan, name, value);
        break;
    case CHIP:
        if (!matches("sm_*|compute_*|native|all|all-major", value))
            add_word(&plan->chips, value);
        break;
    case OUTPUT:
        plan->output = value;
        break;
    case LANGUAGE:
        set_language(plan, value);
        break;
    case STANDARD:
        plan->standard = value;
        break;
    case STREAM:
        if (!strcmp(value, "per-thread")) {
            add_word(&plan->host, "-fgpu-default-stream=per-thread");
            ADD(&plan->defines, "-DHIP_API_PER_THREAD_DEFAULT_STREAM");
        }
        break;
    case HOST_LIST:
    case LINK_LIST:
        read_list(plan, value, it->action == LINK_LIST);
        break;
    case DEVICE_ONLY:
        plan->device_only = true;
        break;
    case VERBOSE:
        plan->verbose = true;
        break;
    case GOAL:
        plan->goal = KRM_MAX(plan->goal, it->goal);
        if (it->goal == GOAL_TEXT)
            add_word(&plan->rule, name);
        break;
    }
}

/* Returns the last word that it took. */
static char **read_flag(build_plan *plan, char **next, bool only_host)
{
    const flag *it = flags;
    size_t length;
    while (!(length = name_length(it, *next)))
        it++;
    const char *name = it->as ? it->as : text_of("%.*s", (int)length, *next);
    const char *value = *next + length;
    if (it->form == BARE || *value) {
        value += *value == '=';
    } else if (next[1]) {
        value = *++next;
    } else {
        plan->complaint = text_of("%s needs a value", *next);
        return next;
    }
    act(plan, only_host && it->action == BOTH ? &(flag){.action = HOST, .form = it->form} : it,
        name, value);
    return next;
}

void read_build_flags(char **arguments, build_plan *plan)
{
    size_t count = 0;
    while (arguments[count])
        count++;
    *plan = (build_plan){.input_at = calloc(count + 1, sizeof *plan->input_at)};
    if (!plan->input_at)
        err(1, NULL);
    for (char **next = arguments; *next; next++) {
        if (!strcmp(*next, "-Werror") && next[1] && matches(NVCC_WARNINGS, next[1])) {
            next++;
        } else if (**next == '-' && (*next)[1]) {
            next = read_flag(plan, next, false);
        } else {
            plan->input_at[plan->input_count++] = plan->link.count;
            add_word(&plan->link, *next);
        }
    }
}

source_kind kind_of_source(const build_plan *plan, const char *path)
{
    return matches(BUILT_FILES, path)               ? NOT_SOURCE
           : plan->language                         ? plan->language
           : matches("*.cu", path)                  ? SOURCE_CUDA
           : matches("*.hip", path)                 ? SOURCE_HIP
           : matches("*.@(cpp|cc|cxx|c++|C)", path) ? SOURCE_CXX
           : matches("*.c", path)                   ? SOURCE_C
                                                    : NOT_SOURCE;
}

bool builds_host_code(char **arguments)
{
    static build_plan plan;
    read_build_flags(arguments, &plan);
    if (plan.device_only || (plan.output && plan.goal != GOAL_TEXT &&
                             matches("-|*.@(co|hsaco|bundle|hipfb|fatbin|cubin)", plan.output)))
        return false;
    /* By itself, C is a kernel's language. */
    bool has_host_code = plan.goal || plan.has_libraries;
    for (size_t i = 0; i < plan.input_count; i++) {
        const char *path = plan.link.items[plan.input_at[i]];
        if (matches("-|*.@(ll|bc|s)", path))
            return false;
        has_host_code |= kind_of_source(&plan, path) > SOURCE_C || matches(BUILT_FILES, path);
    }
    return has_host_code;
}
