#include "base/effects_note.h"

#include <gelf.h>
#include <string.h>
#include <zlib.h>

bool krm_next_note(Elf *elf, const char *owner, uint32_t type, krm_note *note)
{
    while (note->next || (note->section = elf_nextscn(elf, note->section))) {
        const Elf64_Shdr *header = elf64_getshdr(note->section);
        bool has_notes = header && header->sh_type == SHT_NOTE;
        Elf_Data *data = has_notes ? elf_getdata(note->section, NULL) : NULL;
        note->skipped |= has_notes && !data;
        GElf_Nhdr found;
        size_t name, body;
        note->next = data ? gelf_getnote(data, note->next, &found, &name, &body) : 0;
        if (note->next && found.n_type == type && found.n_namesz == strlen(owner) + 1 &&
            !memcmp((const char *)data->d_buf + name, owner, found.n_namesz)) {
            note->body = (const char *)data->d_buf + body;
            note->size = found.n_descsz;
            return true;
        }
    }
    return false;
}

msgpack_object_array krm_note_entries(const krm_note *note, msgpack_unpacked *unpacked)
{
    const msgpack_object *root =
        msgpack_unpack_next(unpacked, note->body, note->size, NULL) == MSGPACK_UNPACK_SUCCESS
            ? krm_note_fields(&unpacked->data, KRM_ROOT_FIELDS)
            : NULL;
    return root && root[KRM_ROOT_VERSION].type == MSGPACK_OBJECT_POSITIVE_INTEGER &&
                   root[KRM_ROOT_VERSION].via.u64 == KRM_NOTE_VERSION &&
                   root[KRM_ROOT_KERNELS].type == MSGPACK_OBJECT_ARRAY
               ? root[KRM_ROOT_KERNELS].via.array
               : (msgpack_object_array){0};
}

bool krm_checksum_code(Elf_Scn *section, uint64_t offset, uint64_t bytes, uint32_t *crc)
{
    const Elf_Data *data = elf_rawdata(section, NULL);
    if (!data || !data->d_buf || offset > data->d_size || bytes > data->d_size - offset)
        return false;
    *crc = (uint32_t)crc32_z(*crc, (const Bytef *)data->d_buf + offset, bytes);
    return true;
}

uint32_t krm_checksum_all_code(Elf *elf)
{
    uint32_t crc = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header && header->sh_flags & SHF_EXECINSTR)
            krm_checksum_code(section, 0, header->sh_size, &crc);
    }
    return crc;
}
