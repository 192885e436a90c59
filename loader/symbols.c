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
