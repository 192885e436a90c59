/* Links the usual object, which refers only to itself and only by distance, so that its sections
 * need no more than addresses. lld makes the same layout, but spends longer on starting than LLVM
 * does on a small kernel's machine code. The object is LLVM's own, so its structure is trusted. */
#include <libelf.h>
#include <string.h>

#include "compiler/worker/job.h"

#define PAGE_BYTES 4096
#define MAX_SECTIONS 32

/* LLVM AMDGPUUsage.rst, "Relocation Records". */
enum { REL64 = 5, REL32_LO = 10, REL32_HI = 11 };

/* The order in the file. A segment ends after each of CONSTANTS, CODE and ZEROS. */
typedef enum rank { NOTES, CONSTANTS, CODE, VARIABLES, ZEROS, UNLOADED, DROPPED } rank;
enum { READ_SEGMENT, CODE_SEGMENT, WRITE_SEGMENT, DYNAMIC_SEGMENT, NOTE_SEGMENT, SEGMENTS };

/* The sections that linking adds, after the object's own. */
enum { DYNSYM, HASH, DYNSTR, DYNAMIC, ADDED };
static const char added_names[] = ".dynsym\0.hash\0.dynstr\0.dynamic";
enum { DYNAMIC_ENTRIES = 6 };

typedef struct linking {
    const char *object;
    const Elf64_Shdr *inputs;
    size_t input_count, symtab, strtab;
    const Elf64_Sym *symbols;
    size_t symbol_count, first_global;

    Elf64_Shdr sections[MAX_SECTIONS + ADDED], *added; /* by index in the object */
    Elf64_Half new_index[MAX_SECTIONS + ADDED], output_count;
    Elf64_Phdr segments[SEGMENTS];
} linking;

static rank rank_of(const Elf64_Shdr *section)
{
    return section->sh_type == SHT_RELA        ? DROPPED
           : !(section->sh_flags & SHF_ALLOC)  ? UNLOADED
           : section->sh_type == SHT_NOTE      ? NOTES
           : section->sh_type == SHT_NOBITS    ? ZEROS
           : section->sh_flags & SHF_EXECINSTR ? CODE
           : section->sh_flags & SHF_WRITE     ? VARIABLES
                                               : CONSTANTS;
}

static size_t relocation_count(const Elf64_Shdr *section)
{
    return section->sh_type == SHT_RELA ? section->sh_size / sizeof(Elf64_Rela) : 0;
}

static const Elf64_Rela *relocation_at(const linking *link, const Elf64_Shdr *table, size_t index)
{
    return (const Elf64_Rela *)(link->object + table->sh_offset) + index;
}

static bool is_loaded(const linking *link, size_t index)
{
    return index && index < link->input_count && rank_of(&link->inputs[index]) < UNLOADED;
}

static bool is_usual_section(const linking *link, const Elf64_Shdr *section)
{
    for (size_t i = 0; i < relocation_count(section); i++) {
        const Elf64_Rela *relocation = relocation_at(link, section, i);
        uint32_t type = ELF64_R_TYPE(relocation->r_info);
        const Elf64_Sym *symbol = &link->symbols[ELF64_R_SYM(relocation->r_info)];
        if ((type != REL64 && type != REL32_LO && type != REL32_HI) ||
            !is_loaded(link, section->sh_info) || !is_loaded(link, symbol->st_shndx))
            return false;
    }
    const uint64_t flags = SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR | SHF_MERGE | SHF_STRINGS;
    const uint32_t types =
        1 << SHT_PROGBITS | 1 << SHT_SYMTAB | 1 << SHT_STRTAB | 1 << SHT_NOTE | 1 << SHT_NOBITS;
    return section->sh_type == SHT_RELA ||
           (section->sh_type <= SHT_NOBITS && types >> section->sh_type & 1 &&
            !(section->sh_flags & ~flags) &&
            section->sh_addralign <= (section->sh_type == SHT_NOTE ? 4 : PAGE_BYTES));
}

static bool read_object(linking *link, const char *object)
{
    const Elf64_Ehdr *header = (const void *)object;
    link->object = object;
    link->inputs = (const void *)(object + header->e_shoff);
    link->input_count = header->e_shnum;
    link->strtab = header->e_shstrndx; /* LLVM writes one table of strings */
    for (size_t i = 1; i < link->input_count; i++)
        link->symtab = link->inputs[i].sh_type == SHT_SYMTAB ? i : link->symtab;
    if (!link->symtab || link->input_count > MAX_SECTIONS)
        return false;
    const Elf64_Shdr *table = &link->inputs[link->symtab];
    link->symbols = (const void *)(object + table->sh_offset);
    link->symbol_count = table->sh_size / sizeof(Elf64_Sym);
    link->first_global = table->sh_info;
    for (size_t i = 1; i < link->symbol_count; i++) {
        const Elf64_Sym *symbol = &link->symbols[i];
        unsigned visibility = ELF64_ST_VISIBILITY(symbol->st_other);
        if ((symbol->st_shndx != SHN_ABS && !is_loaded(link, symbol->st_shndx)) ||
            (i >= link->first_global && visibility != STV_DEFAULT && visibility != STV_PROTECTED))
            return false;
    }
    for (size_t i = 1; i < link->input_count; i++)
        if (!is_usual_section(link, &link->inputs[i]))
            return false;
    return true;
}

static size_t exported_count(const linking *link)
{
    return 1 + link->symbol_count - link->first_global; /* with the null symbol */
}

static void add_sections(linking *link)
{
    memcpy(link->sections, link->inputs, link->input_count * sizeof(Elf64_Shdr));
    Elf64_Shdr *strings = &link->sections[link->strtab];
    Elf64_Word base = (Elf64_Word)link->input_count, name = (Elf64_Word)strings->sh_size;
    size_t exported = exported_count(link);
    Elf64_Shdr *added = link->added = link->sections + base;
    added[DYNSYM] = (Elf64_Shdr){.sh_type = SHT_DYNSYM,
                                 .sh_link = base + DYNSTR,
                                 .sh_info = 1,
                                 .sh_entsize = sizeof(Elf64_Sym),
                                 .sh_size = exported * sizeof(Elf64_Sym)};
    added[HASH] = (Elf64_Shdr){.sh_type = SHT_HASH,
                               .sh_link = base + DYNSYM,
                               .sh_entsize = sizeof(Elf64_Word),
                               .sh_size = (2 + 2 * exported) * sizeof(Elf64_Word)};
    added[DYNSTR] = (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_size = strings->sh_size};
    added[DYNAMIC] = (Elf64_Shdr){.sh_type = SHT_DYNAMIC,
                                  .sh_flags = SHF_WRITE,
                                  .sh_link = base + DYNSTR,
                                  .sh_entsize = sizeof(Elf64_Dyn),
                                  .sh_size = DYNAMIC_ENTRIES * sizeof(Elf64_Dyn)};
    for (size_t i = 0, at = 0; i < ADDED; i++, at += strlen(added_names + at) + 1) {
        added[i].sh_name = name + (Elf64_Word)at;
        added[i].sh_flags |= SHF_ALLOC;
        added[i].sh_addralign = sizeof(uint64_t);
    }
    strings->sh_size += sizeof added_names;
}

/* Stretches a segment over a section that lies at its end. */
static void cover(Elf64_Phdr *segment, Elf64_Word type, const Elf64_Shdr *section)
{
    if (!segment->p_type)
        *segment = (Elf64_Phdr){.p_type = type,
                                .p_offset = section->sh_offset,
                                .p_vaddr = section->sh_addr,
                                .p_paddr = section->sh_addr,
                                .p_align = type == PT_LOAD ? PAGE_BYTES : section->sh_addralign};
    segment->p_flags |= PF_R | (section->sh_flags & SHF_WRITE ? PF_W : 0) |
                        (section->sh_flags & SHF_EXECINSTR ? PF_X : 0);
    segment->p_memsz = section->sh_addr + section->sh_size - segment->p_vaddr;
    if (section->sh_type != SHT_NOBITS)
        segment->p_filesz = segment->p_memsz;
}

/* Returns where the section table goes. Each segment is a page further on in memory than the last,
 * so that no page has two kinds of access. */
static size_t lay_out(linking *link)
{
    static const uint8_t segment_of[] = {READ_SEGMENT, READ_SEGMENT, CODE_SEGMENT, WRITE_SEGMENT,
                                         WRITE_SEGMENT};
    uint64_t offset = sizeof(Elf64_Ehdr) + sizeof link->segments, zeros = 0;
    cover(&link->segments[READ_SEGMENT], PT_LOAD, &(Elf64_Shdr){.sh_size = offset});
    link->output_count = 1;
    for (rank now = NOTES; now < DROPPED; now++) {
        for (size_t i = 1; i < link->input_count + ADDED; i++) {
            Elf64_Shdr *section = &link->sections[i];
            if (rank_of(section) != now)
                continue;
            link->new_index[i] = link->output_count++;
            uint64_t *next = now == ZEROS ? &zeros : &offset;
            uint64_t place =
                krm_align_up(KRM_MAX(*next, offset), KRM_MAX(section->sh_addralign, 1));
            section->sh_offset = now == ZEROS ? offset : place;
            *next = place + section->sh_size;
            if (now == UNLOADED)
                continue;
            section->sh_addr = place + (uint64_t)segment_of[now] * PAGE_BYTES;
            cover(&link->segments[segment_of[now]], PT_LOAD, section);
            if (now == NOTES)
                cover(&link->segments[NOTE_SEGMENT], PT_NOTE, section);
        }
    }
    cover(&link->segments[DYNAMIC_SEGMENT], PT_DYNAMIC, &link->added[DYNAMIC]);
    return krm_align_up(offset, sizeof(uint64_t));
}

static void write_sections(const linking *link, char *file, Elf64_Shdr *table)
{
    for (size_t i = 1; i < link->input_count + ADDED; i++) {
        const Elf64_Shdr *section = &link->sections[i];
        if (!link->new_index[i])
            continue;
        table[link->new_index[i]] = *section;
        table[link->new_index[i]].sh_link = link->new_index[section->sh_link];
        if (i < link->input_count && section->sh_type != SHT_NOBITS)
            memcpy(file + section->sh_offset, link->object + link->inputs[i].sh_offset,
                   link->inputs[i].sh_size);
    }
    const Elf64_Shdr *strings = &link->inputs[link->strtab];
    memcpy(file + link->added[DYNSTR].sh_offset, link->object + strings->sh_offset,
           strings->sh_size);
    memcpy(file + link->sections[link->strtab].sh_offset + strings->sh_size, added_names,
           sizeof added_names);
}

static const Elf64_Sym *write_symbols(const linking *link, char *file)
{
    Elf64_Sym *symbols = (void *)(file + link->sections[link->symtab].sh_offset);
    for (Elf64_Sym *symbol = symbols + 1; symbol < symbols + link->symbol_count; symbol++) {
        if (symbol->st_shndx != SHN_ABS) {
            symbol->st_value += link->sections[symbol->st_shndx].sh_addr;
            symbol->st_shndx = link->new_index[symbol->st_shndx];
        }
    }
    const Elf64_Shdr *added = link->added;
    Elf64_Word count = (Elf64_Word)exported_count(link);
    Elf64_Sym *exported = (void *)(file + added[DYNSYM].sh_offset);
    Elf64_Word *hash = (void *)(file + added[HASH].sh_offset), *buckets = hash + 2,
               *chains = buckets + count;
    hash[0] = hash[1] = count;
    for (Elf64_Word i = 1; i < count; i++) {
        exported[i] = symbols[link->first_global + i - 1];
        Elf64_Word *bucket =
            &buckets[elf_hash(file + added[DYNSTR].sh_offset + exported[i].st_name) % count];
        chains[i] = *bucket;
        *bucket = i;
    }
    const Elf64_Dyn dynamic[DYNAMIC_ENTRIES] = {
        {DT_SYMTAB, {added[DYNSYM].sh_addr}}, {DT_SYMENT, {sizeof(Elf64_Sym)}},
        {DT_STRTAB, {added[DYNSTR].sh_addr}}, {DT_STRSZ, {added[DYNSTR].sh_size}},
        {DT_HASH, {added[HASH].sh_addr}},     {DT_NULL, {0}},
    };
    memcpy(file + added[DYNAMIC].sh_offset, dynamic, sizeof dynamic);
    return symbols;
}

static void relocate(const linking *link, char *file, const Elf64_Sym *symbols)
{
    for (const Elf64_Shdr *table = link->inputs; table < link->inputs + link->input_count;
         table++) {
        for (size_t i = 0; i < relocation_count(table); i++) {
            const Elf64_Rela *relocation = relocation_at(link, table, i);
            const Elf64_Shdr *target = &link->sections[table->sh_info];
            uint32_t type = ELF64_R_TYPE(relocation->r_info);
            uint64_t distance = symbols[ELF64_R_SYM(relocation->r_info)].st_value +
                                (uint64_t)relocation->r_addend -
                                (target->sh_addr + relocation->r_offset);
            distance >>= type == REL32_HI ? 32 : 0;
            memcpy(file + target->sh_offset + relocation->r_offset, &distance,
                   type == REL64 ? 8 : 4);
        }
    }
}

bool krm_link_quickly(krm_bytes *code)
{
    linking link = {0};
    if (!read_object(&link, code->data))
        return false;
    add_sections(&link);
    size_t table = lay_out(&link), size = table + link.output_count * sizeof(Elf64_Shdr);
    krm_bytes linked = {0};
    char *file = krm_bytes_extend(&linked, size);
    if (!file)
        return false;
    memset(file, 0, size);
    Elf64_Ehdr *header = memcpy(file, code->data, sizeof *header);
    header->e_type = ET_DYN;
    header->e_phoff = sizeof *header;
    header->e_phentsize = sizeof(Elf64_Phdr);
    header->e_phnum = SEGMENTS;
    header->e_shoff = table;
    header->e_shnum = link.output_count;
    header->e_shstrndx = link.new_index[link.strtab];
    memcpy(header + 1, link.segments, sizeof link.segments);
    write_sections(&link, file, (Elf64_Shdr *)(file + table));
    relocate(&link, file, write_symbols(&link, file));
    krm_bytes_free(code);
    *code = linked;
    return true;
}
