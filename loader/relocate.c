/* Applies relocations: a linked object's dynamic ones, or all of an unlinked one's.
 * Source: LLVM AMDGPUUsage.rst, "Relocation Records". */
#include <string.h>

#include "base/util.h"
#include "loader/internal.h"

enum term { SYMBOL = 1, GOT_SLOT, IMAGE_BASE };

/* Each writes `bytes` of (term + addend [- place]) >> shift. */
static const struct rule {
    uint8_t term, bytes, shift;
    bool relative;
} rules[] = {
    [1] = {SYMBOL, 4, 0, false},      /* ABS32_LO */
    [2] = {SYMBOL, 4, 32, false},     /* ABS32_HI */
    [3] = {SYMBOL, 8, 0, false},      /* ABS64 */
    [4] = {SYMBOL, 4, 0, true},       /* REL32 */
    [5] = {SYMBOL, 8, 0, true},       /* REL64 */
    [6] = {SYMBOL, 4, 0, false},      /* ABS32 */
    [7] = {GOT_SLOT, 4, 0, true},     /* GOTPCREL */
    [8] = {GOT_SLOT, 4, 0, true},     /* GOTPCREL32_LO */
    [9] = {GOT_SLOT, 4, 32, true},    /* GOTPCREL32_HI */
    [10] = {SYMBOL, 4, 0, true},      /* REL32_LO */
    [11] = {SYMBOL, 4, 32, true},     /* REL32_HI */
    [13] = {IMAGE_BASE, 8, 0, false}, /* RELATIVE64 */
};

static krm_status resolve(const krm_code *code, const krm_symbols *symbols, size_t index,
                          uint64_t base, uint64_t *out)
{
    if (index >= symbols->count)
        return krm_damaged("a relocation names a symbol that is not there");
    const Elf64_Sym *symbol = &symbols->table[index];
    uint64_t offset = krm_symbol_offset(code, symbol);
    if (offset != KRM_NOT_LOADED)
        *out = base + offset;
    else if (symbol->st_shndx == SHN_ABS)
        *out = symbol->st_value;
    else if (!index ||
             (symbol->st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) == STB_WEAK))
        *out = 0;
    else
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object uses \"%.200s\" and does not define it; link in the "
                        "code that does",
                        krm_symbol_name(code, symbols, symbol));
    return KRM_OK;
}

static krm_status write_image(krm_code *code, uint64_t offset, uint64_t value, size_t bytes)
{
    if (!krm_range_fits(offset, bytes, code->image_bytes))
        return krm_damaged("a relocation lies outside it");
    memcpy(code->image + offset, &value, bytes);
    return KRM_OK;
}

static krm_status apply(krm_code *code, const krm_symbols *symbols, const Elf64_Rela *relocation,
                        uint64_t section_offset, uint64_t base)
{
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    size_t symbol = ELF64_R_SYM(relocation->r_info);
    if (!type)
        return KRM_OK;
    const struct rule *rule = type < KRM_COUNT(rules) ? &rules[type] : NULL;
    if (!rule || !rule->term || (rule->term == GOT_SLOT && code->linked))
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object has a relocation of type %u, which is left to linkers; "
                        "link it with ld.lld -shared",
                        type);
    uint64_t value = base;
    if (rule->term != IMAGE_BASE)
        KRM_TRY(resolve(code, symbols, symbol, base, &value));
    if (rule->term == GOT_SLOT) {
        uint64_t slot = code->got_offset + symbol * sizeof value;
        KRM_TRY(write_image(code, slot, value, sizeof value));
        value = base + slot;
    }
    uint64_t place = section_offset + relocation->r_offset;
    value += (uint64_t)relocation->r_addend - (rule->relative ? base + place : 0);
    return write_image(code, place, value >> rule->shift, rule->bytes);
}

/* What a table's offsets count from. KRM_NOT_LOADED marks one for debug information, or one that
 * the linker has already applied. */
static uint64_t target_offset(const krm_code *code, const Elf64_Shdr *table)
{
    if (code->linked)
        return table->sh_flags & SHF_ALLOC ? 0 : KRM_NOT_LOADED;
    return table->sh_info < code->section_count ? code->section_offsets[table->sh_info]
                                                : KRM_NOT_LOADED;
}

krm_status krm_relocate(krm_code *code, uint64_t address)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(code->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header->sh_type != SHT_RELA && header->sh_type != SHT_REL)
            continue;
        uint64_t offset = target_offset(code, header);
        if (offset == KRM_NOT_LOADED)
            continue;
        const Elf_Data *data = elf_getdata(section, NULL);
        if (!data || data->d_type != ELF_T_RELA)
            return krm_damaged("its relocations cannot be read as RELA records");
        krm_symbols symbols;
        KRM_TRY(krm_read_symbols(code, header->sh_link, &symbols));
        const Elf64_Rela *relocations = data->d_buf;
        for (size_t i = 0; i < data->d_size / sizeof *relocations; i++)
            KRM_TRY(apply(code, &symbols, &relocations[i], offset, address));
    }
    return KRM_OK;
}
