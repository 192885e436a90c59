/* A code object's way from a file to an image. Source: LLVM AMDGPUUsage.rst. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/effects_note.h"
#include "loader/internal.h"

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

krm_status krm_open_elf(krm_code *code, Elf64_Ehdr *out_header)
{
    KRM_TRY(krm_read_header(code->file, code->file_bytes, out_header));
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    code->elf = elf_memory(code->file, code->file_bytes);
    if (!code->elf || !elf64_getehdr(code->elf) || elf_getshdrnum(code->elf, &code->section_count))
        return krm_damaged("libelf says \"%s\"", elf_errmsg(-1));
    return KRM_OK;
}

krm_status krm_code_parse(char *file, size_t size, const krm_chip *chip, krm_code *out)
{
    *out = (krm_code){.file = file, .file_bytes = size};
    Elf64_Ehdr header;
    KRM_TRY(krm_unbundle(out, chip));
    KRM_TRY(krm_open_elf(out, &header));
    KRM_TRY(krm_check_version(&header));

    char target[KRM_TARGET_BYTES] = "another chip";
    krm_note note = {0};
    while (krm_next_note(out->elf, AMDHSA_NOTE_OWNER, AMDHSA_NOTE_METADATA, &note))
        KRM_TRY(krm_read_metadata(out, note.body, note.size, target));
    if (note.skipped)
        return krm_damaged("its notes cannot be read (%s)", elf_errmsg(-1));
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
    KRM_TRY(krm_read_descriptors(code, chip, address));
    if (code->elf)
        krm_read_effects(code, address);
    return KRM_OK;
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
