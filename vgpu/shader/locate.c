#include "vgpu/shader/locate.h"

#include <elfutils/libdw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "vgpu/shader/code_lock.h"
#include "vgpu/shader/code_search.h"
#include "vgpu/shader/disassembler.h"
#include "vgpu/shader/program.h"

enum {
    PAGE = 4096,
    FURTHEST_HEADER = 1 << 28,
    PRELOAD_SKIP = 256, /* a kernel whose arguments are preloaded is entered this far in */
    R_AMDGPU_ABS64 = 3,
    R_AMDGPU_ABS32 = 6,
};

/* What is known of the kernel at one entry point. */
typedef struct kernel {
    uint64_t entry;
    uint8_t code[PAGE];
    size_t code_bytes;
    uint64_t image; /* where the ELF header is on the GPU, or 0 if the loader left it out */
    Elf64_Ehdr header;
    char name[sizeof((vgpu_code_location){0}.kernel)];
    uint64_t linked_entry;
    uint8_t *file;
    Elf *elf;
} kernel;

static bool peek(vgpu_memory *memory, uint64_t va, void *to, size_t size)
{
    return memory_peek(memory, va, 0, to, size) == size;
}

static bool starts_at(const Elf64_Sym *symbol, uint64_t address)
{
    return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           address - symbol->st_value < symbol->st_size &&
           address - symbol->st_value <= PRELOAD_SKIP;
}

/* A loaded image has no sections, but its dynamic segment leads to the symbols. */
static void name_from_image(vgpu_memory *memory, kernel *k)
{
    uint64_t dynamic = 0, tables[DT_SYMTAB + 1] = {0};
    Elf64_Phdr segment;
    for (unsigned i = 0;
         i < k->header.e_phnum &&
         peek(memory, k->image + k->header.e_phoff + i * sizeof segment, &segment, sizeof segment);
         i++)
        if (segment.p_type == PT_DYNAMIC)
            dynamic = k->image + segment.p_vaddr;
    for (Elf64_Dyn item; dynamic && peek(memory, dynamic, &item, sizeof item) && item.d_tag;
         dynamic += sizeof item)
        if ((uint64_t)item.d_tag < KRM_COUNT(tables))
            tables[item.d_tag] = k->image + item.d_un.d_ptr;
    uint32_t hash[2] = {0}; /* the counts of buckets and of symbols */
    if (tables[DT_HASH])
        peek(memory, tables[DT_HASH], hash, sizeof hash);
    Elf64_Sym symbol;
    for (uint64_t i = 0;
         i < hash[1] && peek(memory, tables[DT_SYMTAB] + i * sizeof symbol, &symbol, sizeof symbol);
         i++)
        if (starts_at(&symbol, k->entry - k->image))
            memory_peek(memory, tables[DT_STRTAB] + symbol.st_name, 0, k->name, sizeof k->name - 1);
}

static void find_image(vgpu_memory *memory, kernel *k)
{
    for (uint64_t va = k->entry / PRELOAD_SKIP * PRELOAD_SKIP;
         k->entry - va < FURTHEST_HEADER && peek(memory, va, &k->header, sizeof k->header);
         va -= PRELOAD_SKIP) {
        if (is_code_object(&k->header)) {
            k->image = va;
            name_from_image(memory, k);
            /* With no symbol there, the header belongs to a neighbour. */
            if (!*k->name)
                k->image = 0;
            return;
        }
    }
}

static Elf_Data *section_data(Elf *elf, size_t index)
{
    Elf_Data *data = elf_getdata(elf_getscn(elf, index), NULL);
    return data && data->d_buf ? data : NULL;
}

/* An unlinked object has zeros where the loader has since put addresses. Where the header and the
 * name agree too, an instruction may have been patched. */
static bool is_same_code(const kernel *k, const uint8_t *code, size_t size, bool unlinked)
{
    const uint8_t zeros[4] = {0};
    size_t different = 0;
    for (size_t i = 0; i + 4 <= size; i += 4)
        different +=
            memcmp(code + i, k->code + i, 4) != 0 && !(unlinked && !memcmp(code + i, zeros, 4));
    return different <= (k->image ? 2 : 0);
}

static bool has_same_code(const kernel *k, Elf *elf, const Elf64_Sym *symbol, uint64_t skipped)
{
    const Elf64_Shdr *section = elf64_getshdr(elf_getscn(elf, symbol->st_shndx));
    const Elf_Data *text = section_data(elf, symbol->st_shndx);
    if (!section || !text || !starts_at(symbol, symbol->st_value + skipped))
        return false;
    uint64_t at = symbol->st_value + skipped - section->sh_addr,
             size = KRM_MIN(symbol->st_size - skipped, k->code_bytes);
    if (at > text->d_size || size > text->d_size - at)
        return false;
    return size >= 4 && is_same_code(k, (const uint8_t *)text->d_buf + at, size,
                                     elf64_getehdr(elf)->e_type == ET_REL);
}

static bool find_symbol(kernel *k, Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const Elf_Data *data =
            header && (header->sh_type == SHT_SYMTAB || header->sh_type == SHT_DYNSYM)
                ? section_data(elf, elf_ndxscn(section))
                : NULL;
        for (size_t i = 0; data && i < data->d_size / sizeof(Elf64_Sym); i++) {
            const Elf64_Sym *symbol = (const Elf64_Sym *)data->d_buf + i;
            const char *name = elf_strptr(elf, header->sh_link, symbol->st_name);
            if (!name || (k->image && strncmp(name, k->name, sizeof k->name - 1) != 0))
                continue;
            for (uint64_t skipped = 0; skipped <= PRELOAD_SKIP; skipped += PRELOAD_SKIP) {
                if (has_same_code(k, elf, symbol, skipped)) {
                    snprintf(k->name, sizeof k->name, "%s", name);
                    k->linked_entry = symbol->st_value + skipped;
                    return true;
                }
            }
        }
    }
    return false;
}

/* An unlinked object's debug sections are not yet joined up, and libdw knows no AMDGPU. */
static void relocate_debug_sections(Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (!header || header->sh_type != SHT_RELA || !header->sh_info)
            continue;
        Elf_Data *list = section_data(elf, elf_ndxscn(section)),
                 *symbols = section_data(elf, header->sh_link),
                 *target = section_data(elf, header->sh_info);
        for (size_t i = 0; list && symbols && target && i < list->d_size / sizeof(Elf64_Rela);
             i++) {
            const Elf64_Rela *item = (const Elf64_Rela *)list->d_buf + i;
            size_t size = ELF64_R_TYPE(item->r_info) == R_AMDGPU_ABS64   ? 8
                          : ELF64_R_TYPE(item->r_info) == R_AMDGPU_ABS32 ? 4
                                                                         : 0;
            if (ELF64_R_SYM(item->r_info) >= symbols->d_size / sizeof(Elf64_Sym) ||
                item->r_offset > target->d_size || size > target->d_size - item->r_offset)
                continue;
            uint64_t value =
                ((const Elf64_Sym *)symbols->d_buf)[ELF64_R_SYM(item->r_info)].st_value +
                (uint64_t)item->r_addend;
            memcpy((uint8_t *)target->d_buf + item->r_offset, &value, size);
        }
    }
}

static bool try_file(uint8_t *file, size_t size, void *context)
{
    kernel *k = context;
    if (k->image && memcmp(file, &k->header, sizeof k->header) != 0)
        return false;
    Elf *elf = elf_memory((char *)file, size);
    if (!elf || !find_symbol(k, elf)) {
        elf_end(elf);
        return false;
    }
    relocate_debug_sections(elf);
    k->file = file;
    k->elf = elf;
    return true;
}

/* Searching is slow, and a faulty kernel is often launched many times. */
static const kernel *find_kernel(vgpu_memory *memory, uint64_t entry)
{
    static kernel known[8];
    static unsigned next;
    kernel fresh = {.entry = entry};
    fresh.code_bytes = memory_peek(memory, entry, 0, fresh.code, sizeof fresh.code);
    find_image(memory, &fresh);
    for (const kernel *k = known; k < known + KRM_COUNT(known); k++)
        if (k->entry == entry && k->image == fresh.image &&
            is_same_code(k, fresh.code, sizeof k->code, false) &&
            (!k->image || (!strcmp(k->name, fresh.name) &&
                           !memcmp(&k->header, &fresh.header, sizeof k->header))))
            return k;
    elf_version(EV_CURRENT);
    if (fresh.code_bytes)
        search_code_objects(try_file, &fresh);
    kernel *k = &known[next++ % KRM_COUNT(known)];
    elf_end(k->elf);
    free(k->file);
    *k = fresh;
    return k;
}

static void find_source(Elf *elf, uint64_t address, char *out, size_t size)
{
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    Dwarf_Die unit_die;
    for (Dwarf_CU *unit = NULL;
         dwarf && !*out && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &unit_die, NULL);) {
        Dwarf_Line *line = dwarf_getsrc_die(&unit_die, address);
        const char *file = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
        int number;
        if (file && !dwarf_lineno(line, &number) && number)
            snprintf(out, size, "%s:%d",
                     file + (strlen(file) > size - 16 ? strlen(file) - (size - 16) : 0), number);
    }
    dwarf_end(dwarf);
}

void locate_code(const vgpu_chip *chip, bool wave32, vgpu_memory *memory, uint64_t entry,
                 uint64_t pc, vgpu_code_location *out)
{
    *out = (vgpu_code_location){0};
    uint8_t bytes[LONGEST_INSTRUCTION];
    char text[LONGEST_TEXT];
    size_t available = memory_peek(memory, pc, 0, bytes, sizeof bytes);
    if (available && disassemble(chip, wave32, bytes, available, text))
        snprintf(out->instruction, sizeof out->instruction, "%.130s (%c0x%" PRIx64 ")", text,
                 pc < entry ? '-' : '+', pc < entry ? entry - pc : pc - entry);

    code_lock();
    const kernel *k = find_kernel(memory, entry);
    snprintf(out->kernel, sizeof out->kernel, "%s", k->name);
    if (k->elf)
        find_source(k->elf, k->linked_entry + pc - entry, out->source, sizeof out->source);
    code_unlock();
}

void vgpu_shader_locate(const vgpu_chip *chip, vgpu_memory *memory, uint64_t entry, uint64_t pc,
                        vgpu_code_location *out)
{
    locate_code(chip, !isa_of(chip)->cdna, memory, entry, pc, out);
}

static const char *search_name(vgpu_memory *memory, kernel *k)
{
    find_image(memory, k);
    return *k->name ? k->name : find_kernel(memory, k->entry)->name;
}

/* A name is kept while the kernel's first bytes stay the same. */
void vgpu_shader_name(vgpu_memory *memory, uint64_t entry, vgpu_code_location *out)
{
    static struct {
        uint64_t entry;
        uint8_t code[1024];
        char name[sizeof out->kernel];
    } named[1021];
    uint8_t code[sizeof named->code] = {0};
    memory_peek(memory, entry, 0, code, sizeof code);
    code_lock();
    size_t slot = entry % KRM_COUNT(named);
    if (named[slot].entry != entry || memcmp(named[slot].code, code, sizeof code) != 0) {
        named[slot].entry = entry;
        memcpy(named[slot].code, code, sizeof code);
        snprintf(named[slot].name, sizeof out->kernel, "%s",
                 search_name(memory, &(kernel){.entry = entry}));
    }
    *out = (vgpu_code_location){0};
    memcpy(out->kernel, named[slot].name, sizeof out->kernel);
    code_unlock();
}
