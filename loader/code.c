/* A code object's way from a file to an image. Source: LLVM AMDGPUUsage.rst. */
#include <gelf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader/internal.h"

#define NOTE_METADATA 32

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

krm_status krm_reserve_programs(krm_code *code, size_t count)
{
    krm_program *programs =
        reallocarray(code->programs, code->program_count + count + 1, sizeof *programs);
    if (!programs)
        return krm_out_of_host_memory();
    memset(programs + code->program_count, 0, count * sizeof *programs);
    code->programs = programs;
    return KRM_OK;
}

/* An object linked from several files has a note from each. */
static krm_status read_notes(krm_code *code, char target[KRM_TARGET_BYTES])
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(code->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (!header || header->sh_type != SHT_NOTE)
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        if (!data)
            return krm_damaged("its notes cannot be read (%s)", elf_errmsg(-1));
        const char *bytes = data->d_buf;
        GElf_Nhdr note;
        for (size_t at = 0, name, body; (at = gelf_getnote(data, at, &note, &name, &body));) {
            if (note.n_type != NOTE_METADATA || note.n_namesz != sizeof "AMDGPU" ||
                memcmp(bytes + name, "AMDGPU", sizeof "AMDGPU") != 0)
                continue;
            KRM_TRY(krm_read_metadata(code, bytes + body, note.n_descsz, target));
        }
    }
    return KRM_OK;
}

krm_status krm_code_parse(char *file, size_t size, const krm_chip *chip, krm_code *out)
{
    *out = (krm_code){.file = file, .file_bytes = size};
    Elf64_Ehdr header;
    KRM_TRY(krm_unbundle(out, chip));
    KRM_TRY(krm_read_header(out->file, out->file_bytes, &header));
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    out->elf = elf_memory(out->file, out->file_bytes);
    if (!out->elf || !elf64_getehdr(out->elf) || elf_getshdrnum(out->elf, &out->section_count))
        return krm_damaged("libelf says \"%s\"", elf_errmsg(-1));

    char target[KRM_TARGET_BYTES] = "another chip";
    KRM_TRY(read_notes(out, target));
    KRM_TRY(krm_check_target(header.e_flags, target, chip));
    out->linked = header.e_type == ET_DYN;
    KRM_TRY(krm_build_image(out));
    return krm_read_globals(out);
}

/* It becomes what an object with no metadata does: an image, and a symbol for the descriptor. */
krm_status krm_code_from_raw(const char *name, const void *descriptor, const void *instructions,
                             size_t size, krm_code *out)
{
    *out = (krm_code){0};
    if (!size || size % 4)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "kernel \"%.200s\" has %zu bytes of code; pass whole instructions, which "
                        "are multiples of 4 bytes",
                        name, size);
    char *symbol;
    out->globals = malloc(sizeof *out->globals);
    if (!out->globals || asprintf(&symbol, "%s" KRM_DESCRIPTOR_SUFFIX, name) < 0)
        return krm_out_of_host_memory();
    out->file = symbol;
    out->file_bytes = strlen(symbol) + 1;
    out->globals[out->global_count++] = (krm_global){symbol, 0, sizeof(amdhsa_descriptor), false};
    return krm_build_raw_image(out, descriptor, instructions, size);
}

krm_status krm_code_place(krm_code *code, const krm_chip *chip, uint64_t address)
{
    if (code->elf)
        KRM_TRY(krm_relocate(code, address));
    return krm_read_descriptors(code, chip, address);
}

void krm_code_drop_image(krm_code *code)
{
    free(code->image);
    code->image = NULL;
}

void krm_code_finish(krm_code *code)
{
    krm_code_drop_image(code);
    for (size_t i = 0; i < code->program_count; i++) {
        free(code->programs[i].name);
        free(code->programs[i].symbol);
        free(code->programs[i].explicit_arguments);
        free(code->programs[i].hidden_arguments);
        free(code->programs[i].effects.pointers);
        free(code->programs[i].effects.globals);
    }
    free(code->programs);
    free(code->globals);
    free(code->section_offsets);
    elf_end(code->elf);
    free(code->file);
    *code = (krm_code){0};
}
