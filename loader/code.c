/* Decides whether a file is a code object for this chip. Source: LLVM AMDGPUUsage.rst. */
#include <gelf.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "loader/internal.h"

#define OS_ABI_AMDHSA 64
#define ABI_VERSION_OF(code_object_version) ((code_object_version) - 2)
#define NOTE_METADATA 32

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static krm_status check_header(const krm_code *code)
{
    if (code->file_bytes < SELFMAG || memcmp(code->file, ELFMAG, SELFMAG) != 0)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "this is not a code object: it has no ELF header; compile the kernel with "
                        "clang --target=amdgcn-amd-amdhsa");
    if (code->file_bytes < sizeof(Elf64_Ehdr))
        return krm_damaged("it is truncated within its header");
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)code->file;
    if (header->e_machine != EM_AMDGPU || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_ident[EI_OSABI] != OS_ABI_AMDHSA)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "this ELF file is not an AMD GPU code object (machine %u, OS ABI %u); "
                        "compile the kernel with clang --target=amdgcn-amd-amdhsa",
                        header->e_machine, header->e_ident[EI_OSABI]);
    unsigned abi = header->e_ident[EI_ABIVERSION];
    if (abi != ABI_VERSION_OF(5) && abi != ABI_VERSION_OF(6))
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object is version %u; compile it with -mcode-object-version=5 "
                        "or 6",
                        abi + 2);
    if (header->e_type != ET_DYN && header->e_type != ET_REL)
        return krm_damaged("its ELF type is %u", header->e_type);
    if (!krm_range_fits(header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), code->file_bytes))
        return krm_damaged("it is truncated at %zu bytes, before its section table ends",
                           code->file_bytes);
    /* libelf reads tables in place. */
    if (header->e_shoff % 8 || header->e_phoff % 8)
        return krm_damaged("its tables are misaligned");
    return KRM_OK;
}

/* An object linked from several files has a note from each. */
static krm_status read_notes(krm_code *code, char target[KRM_TARGET_BYTES])
{
    bool found = false;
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
            found = true;
        }
    }
    if (!found)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object has no AMDGPU metadata note, so its arguments are "
                        "unknown; keep the note, or give assembly an .amdgpu_metadata block");
    return KRM_OK;
}

krm_status krm_code_parse(char *file, size_t size, const krm_chip *chip, krm_code *out)
{
    *out = (krm_code){.file = file, .file_bytes = size};
    KRM_TRY(check_header(out));
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    out->elf = elf_memory(file, size);
    if (!out->elf || !elf64_getehdr(out->elf) || elf_getshdrnum(out->elf, &out->section_count))
        return krm_damaged("libelf says \"%s\"", elf_errmsg(-1));

    char target[KRM_TARGET_BYTES] = "another chip";
    KRM_TRY(read_notes(out, target));
    const Elf64_Ehdr *header = elf64_getehdr(out->elf);
    uint8_t machine = header->e_flags & 0xFF;
    if (machine != chip->elf_machine && machine != chip->generic_machine)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object is for %s and this GPU is %s; compile it with -mcpu=%s",
                        target, chip->name, chip->name);
    out->linked = header->e_type == ET_DYN;
    return krm_build_image(out);
}

krm_status krm_code_place(krm_code *code, const krm_chip *chip, uint64_t address)
{
    KRM_TRY(krm_relocate(code, address));
    return krm_read_descriptors(code, chip, address);
}

void krm_code_drop_image(krm_code *code)
{
    free(code->image);
    free(code->section_offsets);
    elf_end(code->elf);
    code->image = NULL;
    code->section_offsets = NULL;
    code->elf = NULL;
}

void krm_code_finish(krm_code *code)
{
    krm_code_drop_image(code);
    for (size_t i = 0; i < code->program_count; i++) {
        free(code->programs[i].name);
        free(code->programs[i].symbol);
        free(code->programs[i].explicit_arguments);
        free(code->programs[i].hidden_arguments);
    }
    free(code->programs);
    free(code->file);
    *code = (krm_code){0};
}
