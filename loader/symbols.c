#include <stdlib.h>
#include <string.h>

#include "loader/internal.h"

krm_status krm_read_symbols(const krm_code *code, size_t section, krm_symbols *out)
{
    Elf_Scn *table = elf_getscn(code->elf, section);
    const Elf64_Shdr *header = elf64_getshdr(table);
    const Elf_Data *data = elf_getdata(table, NULL);
    if (!header || !data || data->d_type != ELF_T_SYM)
        return krm_damaged("its symbols cannot be read");
    *out = (krm_symbols){data->d_buf, data->d_size / sizeof(Elf64_Sym), header->sh_link};
    return KRM_OK;
}

const char *krm_symbol_name(const krm_code *code, const krm_symbols *symbols,
                            const Elf64_Sym *symbol)
{
    const char *name = elf_strptr(code->elf, symbols->names, symbol->st_name);
    return name ? name : "";
}

uint64_t krm_symbol_offset(const krm_code *code, const Elf64_Sym *symbol)
{
    size_t section = symbol->st_shndx;
    if (section >= SHN_LORESERVE || section >= code->section_count ||
        code->section_offsets[section] == KRM_NOT_LOADED)
        return KRM_NOT_LOADED;
    return symbol->st_value + (code->linked ? 0 : code->section_offsets[section]);
}

static int by_name_then_scope(const void *left, const void *right)
{
    const krm_global *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : a->local - b->local;
}

/* The full table has all that the dynamic one does, unless it was stripped. */
size_t krm_fullest_symbol_table(const krm_code *code)
{
    size_t found = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(code->elf, section));) {
        uint32_t type = elf64_getshdr(section)->sh_type;
        if (type == SHT_SYMTAB || (type == SHT_DYNSYM && !found))
            found = elf_ndxscn(section);
    }
    return found;
}

krm_status krm_read_globals(krm_code *code)
{
    krm_symbols symbols;
    KRM_TRY(krm_read_symbols(code, krm_fullest_symbol_table(code), &symbols));
    code->globals = calloc(symbols.count + 1, sizeof *code->globals);
    if (!code->globals)
        return krm_out_of_host_memory();
    for (const Elf64_Sym *symbol = symbols.table; symbol < symbols.table + symbols.count;
         symbol++) {
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        krm_global global = {krm_symbol_name(code, &symbols, symbol),
                             krm_symbol_offset(code, symbol), symbol->st_size,
                             ELF64_ST_BIND(symbol->st_info) == STB_LOCAL};
        /* A label in assembly has no type. */
        if (global.offset == KRM_NOT_LOADED || (type != STT_OBJECT && type != STT_NOTYPE))
            continue;
        if (krm_range_fits(global.offset, global.size, code->image_bytes))
            code->globals[code->global_count++] = global;
    }
    qsort(code->globals, code->global_count, sizeof *code->globals, by_name_then_scope);
    return KRM_OK;
}

const krm_global *krm_find_global(const krm_code *code, const char *name)
{
    size_t low = 0;
    for (size_t high = code->global_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(code->globals[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < code->global_count && !strcmp(code->globals[low].name, name) ? &code->globals[low]
                                                                              : NULL;
}

bool krm_has_namesake(const krm_code *code, const krm_global *global)
{
    return global + 1 < code->globals + code->global_count && !strcmp(global[1].name, global->name);
}

krm_status krm_code_global(const krm_code *code, const char *name, const krm_global **out)
{
    const krm_global *global = *out = krm_find_global(code, name);
    if (!global)
        return krm_fail(KRM_ERR_NOT_FOUND,
                        "the module has no variable \"%.200s\"; if its source has, give that "
                        "default visibility, so that the compiler keeps it",
                        name);
    if (global->local && krm_has_namesake(code, global))
        return krm_fail(KRM_ERR_INVALID,
                        "several of the module's files have a static variable \"%.200s\"; rename "
                        "the one that you mean",
                        name);
    return KRM_OK;
}
