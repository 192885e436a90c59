/* Fills in each entry's seal, in place. */
#include <stdlib.h>
#include <string.h>

#include "base/effects_note.h"
#include "compiler/effects/effects.h"

typedef struct entry {
    msgpack_object_str name;
    char *seal;
} entry;

static int by_name(const void *left, const void *right)
{
    msgpack_object_str a = ((const entry *)left)->name, b = ((const entry *)right)->name;
    return a.size != b.size ? (a.size < b.size ? -1 : 1) : memcmp(a.ptr, b.ptr, a.size);
}

static void seal_kernel(Elf *elf, const Elf64_Sym *symbol, char *place, uint32_t all_code)
{
    krm_seal seal;
    memcpy(&seal, place, sizeof seal);
    Elf_Scn *section = elf_getscn(elf, symbol->st_shndx);
    if (seal.bytes || !section)
        return;
    if (seal.crc == KRM_SEAL_ALL_CODE)
        seal = (krm_seal){KRM_SEAL_ALL_CODE, all_code};
    else if (krm_checksum_code(section, symbol->st_value - elf64_getshdr(section)->sh_addr,
                               symbol->st_size, &seal.crc))
        seal.bytes = (uint32_t)symbol->st_size;
    memcpy(place, &seal, sizeof seal);
}

static void seal_kernels(Elf *elf, const entry *entries, size_t count)
{
    uint32_t all_code = krm_checksum_all_code(elf);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const Elf_Data *data = header->sh_type == SHT_SYMTAB ? elf_getdata(section, NULL) : NULL;
        for (size_t i = 0; data && i < data->d_size / sizeof(Elf64_Sym); i++) {
            const Elf64_Sym *symbol = (const Elf64_Sym *)data->d_buf + i;
            const char *name = elf_strptr(elf, header->sh_link, symbol->st_name);
            if (!name || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
                continue;
            entry key = {.name = {(uint32_t)strlen(name), name}};
            const entry *found = bsearch(&key, entries, count, sizeof key, by_name);
            if (found)
                seal_kernel(elf, symbol, found->seal, all_code);
        }
    }
}

static void seal_note(Elf *elf, const krm_note *note)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    msgpack_object_array all = krm_note_entries(note, &unpacked);
    entry *entries = calloc(all.size + 1, sizeof *entries);
    size_t count = 0;
    for (uint32_t i = 0; entries && i < all.size; i++) {
        const msgpack_object *fields = krm_note_fields(&all.ptr[i], KRM_ENTRY_FIELDS);
        /* Neither libelf nor msgpack-c copies these bytes. */
        if (fields && fields[KRM_ENTRY_NAME].type == MSGPACK_OBJECT_STR &&
            fields[KRM_ENTRY_SEAL].type == MSGPACK_OBJECT_BIN &&
            fields[KRM_ENTRY_SEAL].via.bin.size == sizeof(krm_seal))
            entries[count++] =
                (entry){fields[KRM_ENTRY_NAME].via.str, (char *)fields[KRM_ENTRY_SEAL].via.bin.ptr};
    }
    if (count) {
        qsort(entries, count, sizeof *entries, by_name);
        seal_kernels(elf, entries, count);
    }
    free(entries);
    msgpack_unpacked_destroy(&unpacked);
}

void krm_seal_effects(void *object, size_t size)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(object, size);
    /* A second one came from the module's own assembly, and nothing tells the two apart. */
    krm_note first = {0};
    if (krm_next_note(elf, KRM_NOTE_OWNER, KRM_NOTE_EFFECTS, &first)) {
        krm_note second = first;
        if (!krm_next_note(elf, KRM_NOTE_OWNER, KRM_NOTE_EFFECTS, &second))
            seal_note(elf, &first);
    }
    elf_end(elf);
}
