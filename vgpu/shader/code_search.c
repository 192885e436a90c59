#include "vgpu/shader/code_search.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "vgpu/shader/syntax.h"

enum { CHUNK = 1 << 18, SMALLEST_PAGE = 4096 };
#define LARGEST_FILE KRM_MIB(512)
#define SMALL_MAPPING KRM_MIB(4)
#define LARGEST_MAPPING KRM_GIB(16) /* larger ones are reservations, or a sanitizer's shadow */

typedef struct search {
    code_object_visitor *visit;
    void *context;
    bool done;
    uint8_t chunk[CHUNK + SELFMAG - 1];
} search;

bool is_code_object(const void *header)
{
    const Elf64_Ehdr *elf = header;
    return !memcmp(elf->e_ident, ELFMAG, SELFMAG) && elf->e_ident[EI_CLASS] == ELFCLASS64 &&
           elf->e_machine == EM_AMDGPU;
}

/* LLVM puts the section headers last, so they tell the file's size. */
static void try_at(search *s, int fd, uint64_t at)
{
    Elf64_Ehdr header;
    if (pread(fd, &header, sizeof header, (off_t)at) != sizeof header || !is_code_object(&header) ||
        header.e_shoff > LARGEST_FILE)
        return;
    size_t size = header.e_shoff + (size_t)header.e_shnum * sizeof(Elf64_Shdr);
    uint8_t *file = size > sizeof header ? malloc(size) : NULL;
    s->done = file && pread(fd, file, size, (off_t)at) == (ssize_t)size &&
              s->visit(file, size, s->context);
    if (!s->done)
        free(file);
}

static void scan_chunk(search *s, int fd, uint64_t start)
{
    ssize_t size = pread(fd, s->chunk, sizeof s->chunk, (off_t)start);
    for (const uint8_t *at = s->chunk;
         !s->done && size > 0 && (at = memmem(at, (size_t)(s->chunk + size - at), ELFMAG, SELFMAG));
         at++)
        try_at(s, fd, start + (uint64_t)(at - s->chunk));
}

static bool is_resident(uint64_t start, size_t size)
{
    unsigned char pages[CHUNK / SMALLEST_PAGE] = {0};
    return mincore((void *)start, size, pages) || memchr(pages, 1, sizeof pages);
}

/* Through /proc/self/mem, so that memory which goes away meanwhile is only a short read. */
static void scan_memory(search *s, uint64_t smallest, uint64_t largest)
{
    int fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fopen("/proc/self/maps", "re");
    char *line = NULL;
    for (size_t capacity = 0; maps && !s->done && getline(&line, &capacity, maps) > 0;) {
        char *rights;
        uint64_t start = strtoull(line, &rights, 16), end = strtoull(rights + 1, &rights, 16);
        /* Shared mappings are the GPU's memory. */
        if (rights[1] != 'r' || rights[4] != 'p' || end - start < smallest ||
            end - start >= largest)
            continue;
        bool anonymous = !strchr(line, '/');
        for (; !s->done && start < end; start += CHUNK)
            if (!anonymous || is_resident(start, KRM_MIN(end - start, CHUNK)))
                scan_chunk(s, fd, start);
    }
    free(line);
    if (maps)
        fclose(maps);
    if (fd >= 0)
        close(fd);
}

static void scan_file(search *s, int directory, const char *path)
{
    struct stat status;
    if (fstatat(directory, path, &status, 0) || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > LARGEST_FILE)
        return;
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    for (uint64_t start = 0; !s->done && start < (uint64_t)status.st_size; start += CHUNK)
        scan_chunk(s, fd, start);
    close(fd);
}

static void scan_arguments(search *s)
{
    FILE *arguments = fopen("/proc/self/cmdline", "re");
    if (!arguments)
        return;
    char *argument = NULL;
    for (size_t capacity = 0; !s->done && getdelim(&argument, &capacity, 0, arguments) > 0;)
        scan_file(s, AT_FDCWD, argument);
    free(argument);
    fclose(arguments);
}

static void scan_directory(search *s, const char *path)
{
    DIR *directory = s->done ? NULL : opendir(path);
    if (!directory)
        return;
    int fd = dirfd(directory);
    for (const struct dirent *entry; fd >= 0 && !s->done && (entry = readdir(directory));) {
        const char *extension = strrchr(entry->d_name, '.');
        if (extension && is_one_of(extension, ".co .hsaco .o"))
            scan_file(s, fd, entry->d_name);
    }
    closedir(directory);
}

void search_code_objects(code_object_visitor *visit, void *context)
{
    search *s = calloc(1, sizeof *s);
    if (!s)
        return;
    s->visit = visit;
    s->context = context;
    scan_memory(s, 0, SMALL_MAPPING);
    scan_memory(s, SMALL_MAPPING, LARGEST_MAPPING);
    scan_arguments(s);
    scan_directory(s, ".");
    char program[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0)
        scan_directory(s, dirname(program));
    free(s);
}
