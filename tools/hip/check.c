/* krm hip --check: reads what a program and its libraries import from libamdhip64. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <gelf.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bindings/hip/lacking.h"
#include "tools/child.h"
#include "tools/commands.h"
#include "tools/hip/hip.h"

typedef struct tally {
    __typeof__(krm_hip_has) *has;
    unsigned used, missing;
} tally;

static Elf_Data *section_of_type(Elf *elf, Elf64_Word type, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && header->sh_type == type)
            return elf_getdata(section, NULL);
    return NULL;
}

/* Whether the version that a symbol asks for is one of libamdhip64's. */
static bool is_hip_version(Elf *elf, GElf_Versym wanted)
{
    GElf_Shdr header;
    GElf_Verneed need;
    GElf_Vernaux version;
    Elf_Data *needs = section_of_type(elf, SHT_GNU_verneed, &header);
    for (int at = 0; needs && gelf_getverneed(needs, at, &need); at += (int)need.vn_next) {
        const char *file = elf_strptr(elf, header.sh_link, need.vn_file);
        int entry = at + (int)need.vn_aux;
        for (int i = 0; i < need.vn_cnt && gelf_getvernaux(needs, entry, &version); i++) {
            if (version.vna_other == wanted)
                return file && !strncmp(file, "libamdhip64.so", strlen("libamdhip64.so"));
            entry += (int)version.vna_next;
        }
        if ((int)need.vn_next <= 0)
            break;
    }
    return false;
}

static void check_symbols(Elf *elf, const char *path, tally *total)
{
    GElf_Shdr header, unused;
    GElf_Sym symbol;
    GElf_Versym version;
    Elf_Data *symbols = section_of_type(elf, SHT_DYNSYM, &header);
    Elf_Data *versions = section_of_type(elf, SHT_GNU_versym, &unused);
    for (int i = 0; symbols && versions && gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (symbol.st_shndx != SHN_UNDEF || !name || !gelf_getversym(versions, i, &version) ||
            !is_hip_version(elf, version) || !strcmp(name, "krm_hip_has") /* ours for ROCm 6 */)
            continue;
        total->used++;
        if (!total->has(name)) {
            printf("%s: %s\n", path, name);
            total->missing++;
        }
    }
}

static bool check_file(const char *path, tally *total)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        warn("cannot read %s", path);
        return false;
    }
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    bool is_elf = elf_kind(elf) == ELF_K_ELF;
    if (is_elf)
        check_symbols(elf, path, total);
    else
        warnx("%s is not a program or a library; for a script, name the binary that it runs", path);
    elf_end(elf);
    close(fd);
    return is_elf;
}

/* ldd has the system's loader find them, and runs none of their code. */
static bool check_libraries(const char *program, tally *total)
{
    FILE *listing = tmpfile();
    posix_spawn_file_actions_t actions;
    pid_t pid;
    if (!listing || posix_spawn_file_actions_init(&actions))
        err(EXIT_TOOL_FAILED, "cannot make a temporary file");
    posix_spawn_file_actions_adddup2(&actions, fileno(listing), STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (posix_spawnp(&pid, "ldd", &actions, NULL, (char *[]){"ldd", "--", (char *)program, NULL},
                     environ))
        errx(EXIT_TOOL_FAILED, "cannot run ldd; install the C library's tools");
    posix_spawn_file_actions_destroy(&actions);
    waitpid(pid, NULL, 0);
    bool whole = !fseek(listing, 0, SEEK_SET);
    for (char line[2 * PATH_MAX]; fgets(line, sizeof line, listing);) {
        char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
        if (arrow && !strcmp(arrow, " => not found\n")) {
            printf("%s: needs %.*s, which is not found\n", program, (int)(arrow - line - 1),
                   line + 1);
            total->missing++;
        } else if (address && strchr(line, '/')) {
            address[-1] = '\0';
            whole &= check_file(arrow ? arrow + strlen(" => ") : line + 1, total);
        }
    }
    fclose(listing);
    return whole;
}

/* As the shell would find it, unless it is here. */
static const char *locate(const char *program, char path[PATH_MAX])
{
    const char *rest = strchr(program, '/') || !access(program, F_OK) ? NULL : getenv("PATH");
    for (size_t length; rest && *rest; rest += length + (rest[length] == ':')) {
        length = strcspn(rest, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", (int)length, rest, program);
        if (!access(path, X_OK))
            return path;
    }
    return program;
}

int check_hip_program(const char *program, const char *library)
{
    char path[PATH_MAX];
    void *opened = dlopen(library, RTLD_LAZY);
    tally total = {.has = opened ? dlsym(opened, "krm_hip_has") : NULL};
    if (!total.has)
        errx(EXIT_TOOL_FAILED, "%s", dlerror());
    elf_version(EV_CURRENT);
    program = locate(program, path);
    if (!check_file(program, &total) || !check_libraries(program, &total))
        return EXIT_USAGE;
    fflush(stdout);
    if (total.used || total.missing)
        warnx("%u HIP calls are imported, and %u calls or libraries are missing", total.used,
              total.missing);
    else
        warnx("%s imports no HIP call; any that it looks up as it runs cannot be seen", program);
    return total.missing != 0;
}
