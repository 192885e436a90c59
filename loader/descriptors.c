/* Joins each kernel of the metadata to its descriptor, and checks that this chip can run it.
 * Source: LLVM AMDGPUUsage.rst, "Kernel Descriptor". */
#include <stdlib.h>
#include <string.h>

#include "base/registers.h"
#include "base/util.h"
#include "loader/internal.h"

#define MAX_USER_SGPRS 16

static int by_name(const void *a, const void *b)
{
    return strcmp(((const krm_program *)a)->name, ((const krm_program *)b)->name);
}

static int by_symbol(const void *a, const void *b)
{
    return strcmp(((const krm_program *)a)->symbol, ((const krm_program *)b)->symbol);
}

krm_program *krm_code_find(const krm_code *code, const char *name)
{
    krm_program key = {.name = (char *)name};
    return bsearch(&key, code->programs, code->program_count, sizeof key, by_name);
}

static krm_status check_user_sgprs(const krm_program *program, const krm_chip *chip)
{
    const amdhsa_descriptor *descriptor = &program->descriptor;
    uint32_t properties = descriptor->properties;
    if ((chip->architected_scratch &&
         properties & (AMDHSA_SCRATCH_DESCRIPTOR | AMDHSA_FLAT_SCRATCH_BASE)) ||
        (!chip->preloads_arguments && descriptor->preload))
        return krm_damaged("kernel \"%.200s\" asks for user SGPRs that %s does not have",
                           program->name, chip->name);

    uint32_t preloaded = descriptor->preload & 0x7F, first_preloaded = descriptor->preload >> 7;
    if (preloaded && first_preloaded + preloaded > krm_div_up(program->argument_bytes, 4))
        return krm_damaged("kernel \"%.200s\" preloads more than its arguments", program->name);

    const uint32_t pairs = AMDHSA_DISPATCH_POINTER | AMDHSA_QUEUE_POINTER | AMDHSA_KERNARG_POINTER |
                           AMDHSA_DISPATCH_ID | AMDHSA_FLAT_SCRATCH_BASE;
    uint32_t needed = 4 * !!(properties & AMDHSA_SCRATCH_DESCRIPTOR) +
                      2 * (uint32_t)__builtin_popcount(properties & pairs) +
                      !!(properties & AMDHSA_PRIVATE_SIZE) + preloaded;
    uint32_t declared = RSRC2_USER_SGPRS(descriptor->rsrc2);
    if (declared < needed || declared > MAX_USER_SGPRS)
        return krm_damaged("kernel \"%.200s\" declares %u user SGPRs, fills %u and may have %u",
                           program->name, declared, needed, MAX_USER_SGPRS);
    return KRM_OK;
}

static krm_status check_descriptor(const krm_program *program, const krm_chip *chip)
{
    const amdhsa_descriptor *descriptor = &program->descriptor;
    KRM_TRY(check_user_sgprs(program, chip));
    if (descriptor->lds_bytes > chip->lds_bytes)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "kernel \"%.200s\" declares %u bytes of shared memory (LDS) and %s has %u; "
                        "use smaller tiles",
                        program->name, descriptor->lds_bytes, chip->name, chip->lds_bytes);
    return KRM_OK;
}

static krm_status read_descriptor(krm_code *code, krm_program *program, uint64_t offset,
                                  uint64_t address)
{
    if (!krm_range_fits(offset, sizeof program->descriptor, code->image_bytes))
        return krm_damaged("the descriptor of \"%.200s\" lies outside it", program->name);
    memcpy(&program->descriptor, code->image + offset, sizeof program->descriptor);
    program->descriptor_address = address + offset;
    uint64_t entry = offset + (uint64_t)program->descriptor.entry_offset;
    if (entry >= code->image_bytes || entry % 256)
        return krm_damaged("kernel \"%.200s\" has a bad entry point", program->name);
    return KRM_OK;
}

static krm_status read_symbol_table(krm_code *code, size_t section, uint64_t address)
{
    krm_symbols symbols;
    KRM_TRY(krm_read_symbols(code, section, &symbols));
    for (size_t i = 0; i < symbols.count; i++) {
        krm_program key = {.symbol = (char *)krm_symbol_name(code, &symbols, &symbols.table[i])};
        krm_program *program =
            bsearch(&key, code->programs, code->program_count, sizeof key, by_symbol);
        if (program)
            KRM_TRY(read_descriptor(code, program, krm_symbol_offset(code, &symbols.table[i]),
                                    address));
    }
    return KRM_OK;
}

krm_status krm_read_descriptors(krm_code *code, const krm_chip *chip, uint64_t address)
{
    qsort(code->programs, code->program_count, sizeof *code->programs, by_symbol);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(code->elf, section));) {
        uint32_t type = elf64_getshdr(section)->sh_type;
        if (type == SHT_SYMTAB || type == SHT_DYNSYM)
            KRM_TRY(read_symbol_table(code, elf_ndxscn(section), address));
    }

    /* A weak kernel, such as a template's, has a note from every file that was linked. The twins
     * share the descriptor that the search above gave to one of them. */
    for (size_t i = 0; i < code->program_count; i++) {
        krm_program *program = &code->programs[i];
        const krm_program *twin =
            bsearch(program, code->programs, code->program_count, sizeof *program, by_symbol);
        if (!twin->descriptor_address)
            return krm_damaged("kernel \"%.200s\" has no descriptor", program->name);
        program->descriptor = twin->descriptor;
        program->descriptor_address = twin->descriptor_address;
        KRM_TRY(check_descriptor(program, chip));
    }
    qsort(code->programs, code->program_count, sizeof *code->programs, by_name);
    return KRM_OK;
}
