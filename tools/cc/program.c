/* Builds each source's device code with our compiler, has clang embed that in its host code, and
 * links with our libamdhip64. */
#include "tools/cc/program.h"

#include <err.h>
#include <kermes/kermes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/child.h"
#include "tools/commands.h"
#include "tools/hip/hip.h"
#include "tools/output.h"

#define EVERY_CHIP "gfx90a,gfx942,gfx950,gfx10-3-generic,gfx11-generic,gfx12-generic"
#define FAILED W_EXITCODE(1, 0)

typedef struct build {
    build_plan plan;
    child run;
    char headers[PATH_MAX];
} build;

/* This and those that call it return a wait status. */
static int run(const build *it, const words *command)
{
    for (size_t i = 0; it->plan.verbose && i < command->count; i++)
        fprintf(stderr, "%s%c", command->items[i], i + 1 < command->count ? ' ' : '\n');
    return child_run(&it->run, (char **)command->items);
}

static bool contains(const words *list, const char *word)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i], word))
            return true;
    return false;
}

/* This machine's, or with no GPU here, every one. */
static void choose_chips(words *chips)
{
    int count = 0;
    krm_device_count(&count);
    for (int i = 0; i < count; i++) {
        krm_device *device;
        if (krm_device_open(i, NULL, &device))
            continue;
        if (!contains(chips, krm_device_get_info(device)->chip))
            add_word(chips, text_of("%s", krm_device_get_info(device)->chip));
        krm_device_close(device);
    }
    if (!chips->count)
        add_word(chips, EVERY_CHIP);
}

/* Our declarations need C++17, so older source gets that, less two of its refusals. */
static void add_dialect(const build_plan *plan, source_kind kind, words *command)
{
    const char *standard = plan->standard, *year = standard ? strstr(standard, "++") : NULL;
    if (kind >= SOURCE_CUDA)
        ADD(command, "-DKRM_PROGRAM", "-Wno-register", "-Wno-dynamic-exception-spec");
    if (kind >= SOURCE_CUDA && year && year[2] != '2')
        standard = "gnu++17";
    if (standard && !year == (kind == SOURCE_C))
        add_word(command, text_of("-std=%s", standard));
}

static int compile_device_code(build *it, const char *source, source_kind kind, const char *output)
{
    build_plan *plan = &it->plan;
    words command = {0};
    if (!plan->chips.count)
        choose_chips(&plan->chips);
    /* The host's compiler sees the same source, and gives its warnings. */
    ADD(&command, "/proc/self/exe", "cc", "--device-only", "-w", source, "-o", output, "-x",
        kind == SOURCE_CUDA ? "cuda" : "hip");
    for (size_t i = 0; i < plan->chips.count; i++)
        ADD(&command, "--chip", plan->chips.items[i]);
    add_dialect(plan, kind, &command);
    add_words(&command, plan->defines.items);
    add_words(&command, plan->device.items);
    return run(it, &command);
}

/* As in device code (compiler/worker/prelude.cpp), only these come before the prelude. */
static bool configures_prelude(const char *name)
{
    return *name == '_' || !strncmp(name, "KRM_", 4) || !strncmp(name, "HIP_", 4) ||
           !strncmp(name, "NDEBUG", 6);
}

static void write_late_defines(FILE *to, void *context)
{
    const words *defines = context;
    for (size_t i = 0; i < defines->count; i++) {
        const char *name = defines->items[i] + 2, *value = strchr(name, '=');
        if (configures_prelude(name))
            continue;
        fprintf(to, "#undef %.*s\n", (int)strcspn(name, "(="), name);
        if (defines->items[i][1] == 'D')
            fprintf(to, "#define %.*s %s\n\n", (int)strcspn(name, "="), name,
                    value ? value + 1 : "1");
    }
}

static bool add_prelude(build *it, source_kind kind, words *command)
{
    const words *defines = &it->plan.defines;
    const char *late = text_of("%s/defines.h", it->run.directory);
    const char *stand_in = text_of("%s/kermes/cuda/detail/command_line.h", it->headers);
    ADD(command, "-xhip", "--cuda-host-only", "-nogpuinc", "-nogpulib", "-Wno-c++11-narrowing",
        "-include", text_of("%s/kermes/cuda/prelude.h", it->headers), "-include", stand_in,
        "-Xclang", "-remap-file", "-Xclang", text_of("%s;%s", stand_in, late));
    if (kind == SOURCE_CUDA)
        add_word(command, "-D__CUDACC__");
    for (size_t i = 0; i < defines->count; i++)
        if (configures_prelude(defines->items[i] + 2))
            add_word(command, defines->items[i]);
    return write_whole_stream(late, write_late_defines, (void *)defines);
}

static bool start_host_command(build *it, const char *source, source_kind kind, words *command)
{
    ADD(command, KRM_CLANG, "--no-default-config", "-fPIC", "-Qunused-arguments", "-isystem",
        it->headers, "-isystem", text_of("%s/kermes/cuda", it->headers));
    /* hipcc optimises host code unasked. nvcc does not, and programs with overflows rely on it. */
    if (kind == SOURCE_HIP)
        add_word(command, "-O3");
    if (kind < SOURCE_CUDA) {
        add_word(command, kind == SOURCE_C ? "-xc" : "-xc++");
        add_words(command, it->plan.defines.items);
    } else if (!add_prelude(it, kind, command)) {
        return false;
    }
    add_word(command, source);
    add_words(command, it->plan.host.items);
    add_dialect(&it->plan, kind, command);
    return true;
}

/* To hipcc a .cpp file is HIP, and to nvcc it is the host's. What it includes tells which. */
static bool includes_hip(build *it, const char *source)
{
    words command = {0};
    const char *path = text_of("%s/includes", it->run.directory);
    start_host_command(it, source, SOURCE_CXX, &command);
    ADD(&command, "-D__HIP_PLATFORM_AMD__", "-w", "-M", "-MG", "-MF", path);
    FILE *rule = run(it, &command) ? NULL : fopen(path, "r");
    char *text = NULL;
    bool found = rule && getdelim(&text, &(size_t){0}, '\0', rule) > 0 &&
                 strstr(text, "kermes/cuda/hip/hip_runtime.h");
    if (rule)
        fclose(rule);
    free(text);
    return found;
}

static const char *with_suffix(const char *path, const char *suffix)
{
    const char *name = strrchr(path, '/'), *dot = strrchr(name ? name : path, '.');
    return text_of("%.*s%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path, suffix);
}

/* Clang names a symbol after this, so it must differ between objects. Its own choice would depend
 * on our temporary directory, and no two builds would be the same. */
static const char *unit_name(const build_plan *plan, const char *source, const char *product)
{
    char whole[PATH_MAX];
    const char *name = text_of("-cuid=%s %s", realpath(source, whole) ? whole : source, product);
    for (size_t i = 0; i < plan->defines.count; i++)
        name = text_of("%s %s", name, plan->defines.items[i]);
    return name;
}

/* With no `object`, text goes to standard output. `product` is what a rule for make is about. */
static int compile(build *it, const char *source, const char *object, const char *product)
{
    const build_plan *plan = &it->plan;
    source_kind kind = kind_of_source(plan, source);
    if (kind == SOURCE_CXX && !plan->language && includes_hip(it, source))
        kind = SOURCE_HIP;
    words command = {0};
    if (!start_host_command(it, source, kind, &command))
        return FAILED;
    add_words(&command, plan->rule.items);
    if (object)
        ADD(&command, "-o", object);
    if (!object || plan->goal == GOAL_TEXT)
        return run(it, &command);
    if (plan->rule.count && !plan->has_rule_file)
        ADD(&command, "-MF", with_suffix(product, ".d"));
    if (plan->rule.count && !plan->has_rule_target)
        ADD(&command, "-MQ", product);
    add_word(&command, "-c");
    if (kind < SOURCE_CUDA)
        return run(it, &command);
    const char *code = text_of("%s/device.co", it->run.directory);
    ADD(&command, "-Xclang", "-fcuda-include-gpubinary", "-Xclang", code);
    add_word(&command, unit_name(plan, source, product));
    int status = compile_device_code(it, source, kind, code);
    return status ? status : run(it, &command);
}

static bool add_link(const build *it, const char *output, words *command)
{
    const build_plan *plan = &it->plan;
    if (plan->goal == GOAL_ARCHIVE) {
        ADD(command, "ar", "qcs", output);
        for (size_t i = 0; i < plan->input_count; i++)
            add_word(command, plan->link.items[plan->input_at[i]]);
        return true;
    }
    char library[PATH_MAX];
    if (!find_hip_library(library))
        return false;
    /* GCC 12's helper library has no bfloat16. */
    ADD(command, KRM_CLANG, "--no-default-config", "--driver-mode=g++", "--rtlib=compiler-rt",
        "--unwindlib=libgcc", "-o", output);
    add_words(command, plan->link.items);
    /* The older kind of path, which a ROCm on $LD_LIBRARY_PATH does not override. */
    add_word(command, text_of("%s", library));
    ADD(command, "-Wl,--disable-new-dtags", "-Xlinker", "-rpath", "-Xlinker",
        text_of("%s", dirname(library)));
    return true;
}

/* A linker that fails removes its output, so it works on another name. */
static int link_all(const build *it, const char *output)
{
    struct stat old;
    bool is_special = !stat(output, &old) && !S_ISREG(old.st_mode);
    const char *draft = is_special ? output : text_of("%s.%d.tmp", output, getpid());
    words command = {0};
    int status = add_link(it, draft, &command) ? run(it, &command) : FAILED;
    if (is_special)
        return status;
    if (!status && rename(draft, output)) {
        warn("cannot write %s", output);
        status = FAILED;
    }
    unlink(draft);
    return status;
}

static int make_all(build *it)
{
    build_plan *plan = &it->plan;
    const char *output = plan->output ? plan->output : plan->goal == GOAL_ARCHIVE ? "a.a" : "a.out";
    if (plan->goal == GOAL_DEVICE_LINK) { /* each object's device code is whole already */
        words command = {0};
        ADD(&command, KRM_CLANG, "-xc", "-c", "/dev/null", "-o",
            plan->output ? plan->output : "a_dlink.o");
        return run(it, &command);
    }
    bool links = plan->goal <= GOAL_ARCHIVE;
    for (size_t i = 0; i < plan->input_count; i++) {
        const char **input = &plan->link.items[plan->input_at[i]];
        if (!kind_of_source(plan, *input))
            continue;
        const char *slash = strrchr(*input, '/');
        const char *name = with_suffix(slash ? slash + 1 : *input, ".o");
        const char *object = links ? text_of("%s/%zu-%s", it->run.directory, i, name)
                             : plan->output || plan->goal == GOAL_TEXT ? plan->output
                                                                       : name;
        int status = compile(it, *input, object, links || plan->output ? output : name);
        if (status)
            return status;
        *input = object;
    }
    return links ? link_all(it, output) : 0;
}

static const char *find_fault(const build_plan *plan)
{
    if (plan->complaint || !plan->input_count)
        return plan->complaint ? plan->complaint : "a source is missing";
    bool each_alone = plan->goal == GOAL_OBJECTS || plan->goal == GOAL_TEXT;
    if (each_alone && plan->output && plan->input_count > 1)
        return "-o names one output, and there are several sources; compile one at a time";
    for (size_t i = 0; i < plan->input_count; i++) {
        const char *input = plan->link.items[plan->input_at[i]];
        if (plan->output && same_file(plan->output, input))
            return text_of("%s is among the sources; choose another output", input);
        if (each_alone && !kind_of_source(plan, input))
            return text_of("%s is not a source; name its language with -x", input);
    }
    return NULL;
}

int build_program(char **arguments)
{
    static build it;
    read_build_flags(arguments, &it.plan);
    const char *fault = find_fault(&it.plan);
    if (fault) {
        warnx("%s", fault);
        return EXIT_USAGE;
    }
    if (!find_library("compiler/worker", "kermes/include", it.headers) || !child_prepare(&it.run))
        return 1;
    return child_finish(&it.run, make_all(&it));
}
