/* Decides whether a file is a code object for this chip.
 * Source: LLVM AMDGPUUsage.rst, "ELF Code Object" and "Generic Processor Versioning". */
#include <string.h>

#include "loader/internal.h"

#define OS_ABI_AMDHSA 64

/* The fields of e_flags. */
#define MACHINE(flags) ((flags) & 0xFF)
#define XNACK(flags) ((flags) >> 8 & 3)
#define SRAMECC(flags) ((flags) >> 10 & 3)
#define GENERIC_VERSION(flags) ((flags) >> 24)
enum feature { ABSENT, ANY, OFF, ON };

/* Each chip of the table has been in its generic target since this version. */
#define FIRST_GENERIC_VERSION 1u

krm_status krm_read_header(const char *file, size_t size, Elf64_Ehdr *out)
{
    if (size < SELFMAG || memcmp(file, ELFMAG, SELFMAG) != 0)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "this is not a code object: it has no ELF header; compile the kernel with "
                        "krm cc");
    if (size < sizeof *out)
        return krm_damaged("it is truncated within its header");
    memcpy(out, file, sizeof *out);
    if (out->e_machine != EM_AMDGPU || out->e_ident[EI_CLASS] != ELFCLASS64 ||
        out->e_ident[EI_DATA] != ELFDATA2LSB || out->e_ident[EI_OSABI] != OS_ABI_AMDHSA)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "this ELF file is not an AMD GPU code object (machine %u, OS ABI %u); "
                        "compile the kernel with krm cc",
                        out->e_machine, out->e_ident[EI_OSABI]);
    if (out->e_type != ET_DYN && out->e_type != ET_REL)
        return krm_damaged("its ELF type is %u", out->e_type);
    if (!krm_range_fits(out->e_shoff, out->e_shnum * sizeof(Elf64_Shdr), size))
        return krm_damaged("it is truncated at %zu bytes, before its section table ends", size);
    /* libelf reads tables in place. */
    if (out->e_shoff % 8 || out->e_phoff % 8)
        return krm_damaged("its tables are misaligned");
    return KRM_OK;
}

krm_status krm_check_version(const Elf64_Ehdr *header)
{
    unsigned version = krm_object_version(header);
    if (version != 5 && version != 6)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object is version %u; compile it with -mcode-object-version=5 "
                        "or 6",
                        version);
    return KRM_OK;
}

typedef enum mismatch { NONE, CHIP, VERSION, WANTS_XNACK, WRONG_SRAMECC } mismatch;

static mismatch mismatch_of(uint32_t flags, const krm_chip *chip)
{
    bool generic = chip->generic_machine && MACHINE(flags) == chip->generic_machine;
    if (!generic && MACHINE(flags) != chip->elf_machine)
        return CHIP;
    if (generic && GENERIC_VERSION(flags) < FIRST_GENERIC_VERSION)
        return VERSION;
    if (XNACK(flags) == ON)
        return WANTS_XNACK;
    return SRAMECC(flags) == (chip->sramecc ? OFF : ON) ? WRONG_SRAMECC : NONE;
}

unsigned krm_target_rank(uint32_t flags, const krm_chip *chip)
{
    mismatch found = mismatch_of(flags, chip);
    if (found != NONE)
        return found != CHIP;
    return 2u + 3u * (MACHINE(flags) == chip->elf_machine) + (XNACK(flags) > ANY) +
           (SRAMECC(flags) > ANY);
}

krm_status krm_check_target(uint32_t flags, const char *target, const krm_chip *chip)
{
    switch (mismatch_of(flags, chip)) {
    case CHIP:
        return krm_fail(
            KRM_ERR_BAD_CODE,
            "the code object is for %s and this GPU is %s; compile it with krm cc --chip %s",
            target, chip->name, chip->name);
    case VERSION:
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object is for version %u of the generic target %s, and %s needs "
                        "%u or later; compile it with LLVM 22",
                        GENERIC_VERSION(flags), target, chip->name, FIRST_GENERIC_VERSION);
    case WANTS_XNACK:
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object needs xnack on, and Kermes runs with it off; compile it "
                        "with krm cc --chip %s",
                        chip->name);
    case WRONG_SRAMECC:
        return krm_fail(KRM_ERR_BAD_CODE,
                        "the code object needs sramecc %s, and %s has it %s; compile it with "
                        "krm cc --chip %s",
                        chip->sramecc ? "off" : "on", chip->name, chip->sramecc ? "on" : "off",
                        chip->name);
    case NONE:
        break;
    }
    return KRM_OK;
}
