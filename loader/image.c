/* Lays out what the GPU will hold: a linked object's segments, or an unlinked one's sections. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "loader/internal.h"

#define MAX_ALIGNMENT KRM_MIB(2)
/* The instruction prefetcher reads past the last instruction, on CDNA by up to this much (LLVM
 * AMDGPUTargetELFStreamer::EmitCodeEnd). Hand-written code may lack the compiler's padding. */
#define PREFETCH_BYTES 1024

static krm_status too_large(void)
{
    return krm_fail(KRM_ERR_BAD_CODE,
                    "the code object needs more than 1 GiB in memory; move its large arrays into "
                    "allocations");
}

static krm_status allocate_image(krm_code *code)
{
    if (code->image_bytes > KRM_MAX_CODE_BYTES)
        return too_large();
    code->image_bytes += PREFETCH_BYTES;
    code->image = calloc(1, code->image_bytes);
    return code->image ? KRM_OK : krm_out_of_host_memory();
}

static krm_status copy_from_file(krm_code *code, uint64_t to, uint64_t from, uint64_t size)
{
    if (!krm_range_fits(from, size, code->file_bytes))
        return krm_damaged("it is truncated at %zu bytes, before its contents end",
                           code->file_bytes);
    memcpy(code->image + to, code->file + from, size);
    return KRM_OK;
}

static krm_status load_segments(krm_code *code)
{
    size_t count;
    const Elf64_Phdr *segments = elf64_getphdr(code->elf);
    if (!segments || elf_getphdrnum(code->elf, &count))
        return krm_damaged("its segments cannot be read (%s)", elf_errmsg(-1));
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_filesz > segment->p_memsz)
            return krm_damaged("a segment is larger in the file than in memory");
        if (!krm_range_fits(segment->p_vaddr, segment->p_memsz, KRM_MAX_CODE_BYTES))
            return too_large();
        code->image_bytes = KRM_MAX(code->image_bytes, segment->p_vaddr + segment->p_memsz);
    }
    KRM_TRY(allocate_image(code));
    for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++)
        if (segment->p_type == PT_LOAD)
            KRM_TRY(copy_from_file(code, segment->p_vaddr, segment->p_offset, segment->p_filesz));
    return KRM_OK;
}

/* Gives each section its place: the linker's choice, or else the next free one. */
static krm_status place_sections(krm_code *code, uint64_t *symbol_count)
{
    for (size_t i = 0; i < code->section_count; i++) {
        code->section_offsets[i] = KRM_NOT_LOADED;
        const Elf64_Shdr *section = elf64_getshdr(elf_getscn(code->elf, i));
        if (!section)
            return krm_damaged("a section cannot be read (%s)", elf_errmsg(-1));
        if (section->sh_type == SHT_SYMTAB)
            *symbol_count = KRM_MAX(*symbol_count, section->sh_size / sizeof(Elf64_Sym));
        if (!(section->sh_flags & SHF_ALLOC))
            continue;
        uint64_t alignment = KRM_MAX(section->sh_addralign, 1);
        if (alignment & (alignment - 1) || alignment > MAX_ALIGNMENT)
            return krm_damaged("a section's alignment is not a power of two up to 2 MiB");
        code->image_alignment = KRM_MAX(code->image_alignment, alignment);
        if (code->linked) {
            code->section_offsets[i] = section->sh_addr;
            continue;
        }
        uint64_t offset = code->section_offsets[i] = krm_align_up(code->image_bytes, alignment);
        if (!krm_range_fits(offset, section->sh_size, KRM_MAX_CODE_BYTES))
            return too_large();
        code->image_bytes = offset + section->sh_size;
    }
    return KRM_OK;
}

static krm_status load_sections(krm_code *code, uint64_t symbol_count)
{
    /* A global offset table with a slot for every symbol needs no index of its own. */
    code->got_offset = krm_align_up(code->image_bytes, sizeof(uint64_t));
    code->image_bytes = code->got_offset + symbol_count * sizeof(uint64_t);
    KRM_TRY(allocate_image(code));
    for (size_t i = 0; i < code->section_count; i++) {
        const Elf64_Shdr *section = elf64_getshdr(elf_getscn(code->elf, i));
        if (code->section_offsets[i] != KRM_NOT_LOADED && section->sh_type != SHT_NOBITS)
            KRM_TRY(copy_from_file(code, code->section_offsets[i], section->sh_offset,
                                   section->sh_size));
    }
    return KRM_OK;
}

krm_status krm_build_image(krm_code *code)
{
    code->image_alignment = KRM_ENTRY_ALIGNMENT;
    code->section_offsets = calloc(code->section_count + 1, sizeof *code->section_offsets);
    if (!code->section_offsets)
        return krm_out_of_host_memory();
    uint64_t symbol_count = 0;
    KRM_TRY(place_sections(code, &symbol_count));
    return code->linked ? load_segments(code) : load_sections(code, symbol_count);
}

krm_status krm_build_raw_image(krm_code *code, const void *descriptor, const void *instructions,
                               size_t size)
{
    if (size > KRM_MAX_CODE_BYTES)
        return too_large();
    code->image_alignment = KRM_ENTRY_ALIGNMENT;
    code->image_bytes = KRM_ENTRY_ALIGNMENT + size;
    KRM_TRY(allocate_image(code));
    amdhsa_descriptor *placed = memcpy(code->image, descriptor, sizeof *placed);
    placed->entry_offset = KRM_ENTRY_ALIGNMENT;
    memcpy(code->image + KRM_ENTRY_ALIGNMENT, instructions, size);
    return KRM_OK;
}
