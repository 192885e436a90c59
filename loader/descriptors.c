/* Joins each kernel to its descriptor, and checks that this chip can run it.
 * Source: LLVM AMDGPUUsage.rst, "Kernel Descriptor". */
#include <stdlib.h>
#include <string.h>

#include "base/registers.h"
#include "base/util.h"
#include "loader/internal.h"

/* What the command processor owns: priority, privilege, debugging and the trap handler. */
#define RSRC1_MUST_BE_ZERO (3u << 10 | RSRC1_PRIV | 1u << 22 | 3u << 24)
#define RSRC2_MUST_BE_ZERO (RSRC2_TRAP_PRESENT | 3u << 13)
#define MAX_RDNA_VGPRS 256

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

    uint32_t preloaded = krm_preload_count(descriptor),
             first_preloaded = krm_preload_start(descriptor);
    if (preloaded && first_preloaded + preloaded > krm_div_up(program->argument_bytes, 4))
        return krm_damaged("kernel \"%.200s\" preloads more than its arguments", program->name);

    const uint32_t pairs = AMDHSA_DISPATCH_POINTER | AMDHSA_QUEUE_POINTER | AMDHSA_KERNARG_POINTER |
                           AMDHSA_DISPATCH_ID | AMDHSA_FLAT_SCRATCH_BASE;
    uint32_t needed = 4 * !!(properties & AMDHSA_SCRATCH_DESCRIPTOR) +
                      2 * (uint32_t)__builtin_popcount(properties & pairs) +
                      !!(properties & AMDHSA_PRIVATE_SIZE) + preloaded;
    uint32_t declared = RSRC2_USER_SGPRS(descriptor->rsrc2);
    if (declared < needed || declared > COMPUTE_USER_DATA_COUNT)
        return krm_damaged("kernel \"%.200s\" declares %u user SGPRs, fills %u and may have %u",
                           program->name, declared, needed, COMPUTE_USER_DATA_COUNT);
    return KRM_OK;
}

static krm_status check_descriptor(const krm_program *program, const krm_chip *chip)
{
    const amdhsa_descriptor *descriptor = &program->descriptor;
    KRM_TRY(check_user_sgprs(program, chip));
    if (descriptor->rsrc1 & RSRC1_MUST_BE_ZERO || descriptor->rsrc2 & RSRC2_MUST_BE_ZERO)
        return krm_damaged("the descriptor of \"%.200s\" sets bits that must be zero",
                           program->name);
    if (!chip->has_wave32 && (krm_wave_size(program) == 32 || krm_cus_per_block(program) > 1))
        return krm_damaged("kernel \"%.200s\" asks for wave32 or WGP mode, which %s does not have",
                           program->name, chip->name);
    if (chip->has_wave32 && krm_vgpr_count(chip, program) > MAX_RDNA_VGPRS)
        return krm_damaged("kernel \"%.200s\" asks for %u VGPRs and %s has %u", program->name,
                           krm_vgpr_count(chip, program), chip->name, MAX_RDNA_VGPRS);
    if (program->argument_bytes > KRM_MAX_ARGUMENT_BYTES)
        return krm_fail(KRM_ERR_UNSUPPORTED,
                        "kernel \"%.200s\" takes %u bytes of arguments and the limit is %u; pass "
                        "large data through a pointer",
                        program->name, program->argument_bytes, KRM_MAX_ARGUMENT_BYTES);
    if (descriptor->lds_bytes > chip->lds_bytes)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "kernel \"%.200s\" declares %u bytes of shared memory (LDS) and %s has %u; "
                        "use smaller tiles",
                        program->name, descriptor->lds_bytes, chip->name, chip->lds_bytes);
    return KRM_OK;
}

static krm_status describe_packed_arguments(krm_program *program)
{
    uint32_t bytes = program->descriptor.kernarg_bytes;
    if (!bytes && program->descriptor.properties & AMDHSA_KERNARG_POINTER)
        return krm_fail(KRM_ERR_BAD_CODE,
                        "kernel \"%.200s\" takes arguments, and neither metadata nor its "
                        "descriptor gives their size; set .amdhsa_kernarg_size",
                        program->name);
    program->explicit_arguments = malloc(sizeof *program->explicit_arguments);
    if (!program->explicit_arguments)
        return krm_out_of_host_memory();
    *program->explicit_arguments = (krm_argument){.size = bytes};
    program->explicit_count = bytes != 0;
    program->argument_bytes = program->explicit_bytes = bytes;
    return KRM_OK;
}

static krm_status read_descriptor(const krm_code *code, const krm_chip *chip, uint64_t address,
                                  krm_program *program)
{
    const krm_global *symbol = krm_find_global(code, program->symbol);
    if (!symbol)
        return krm_damaged("kernel \"%.200s\" has no descriptor", program->name);
    uint64_t offset = symbol->offset;
    if (!krm_range_fits(offset, sizeof program->descriptor, code->image_bytes) ||
        offset % sizeof program->descriptor)
        return krm_damaged("the descriptor of \"%.200s\" is misplaced", program->name);
    memcpy(&program->descriptor, code->image + offset, sizeof program->descriptor);
    program->descriptor_address = address + offset;
    uint64_t entry = offset + (uint64_t)program->descriptor.entry_offset;
    if (entry >= code->image_bytes || entry % KRM_ENTRY_ALIGNMENT)
        return krm_damaged("kernel \"%.200s\" has a bad entry point", program->name);
    if (!program->has_metadata)
        KRM_TRY(describe_packed_arguments(program));
    KRM_TRY(check_descriptor(program, chip));

    /* A block whose registers do not fit would never start. */
    uint32_t fitting = krm_resident_waves(chip, program) * krm_wave_size(program);
    program->max_threads = KRM_MIN(program->max_threads, KRM_MIN(fitting, KRM_MAX_BLOCK_THREADS));
    return KRM_OK;
}

/* The length of the kernel's name if `symbol` is a descriptor's; otherwise 0. */
static size_t kernel_name_length(const char *symbol)
{
    const char *suffix = strrchr(symbol, '.');
    return suffix && !strcmp(suffix, KRM_DESCRIPTOR_SUFFIX) ? (size_t)(suffix - symbol) : 0;
}

static krm_status add_kernels_without_metadata(krm_code *code)
{
    size_t described = code->program_count, descriptors = 0, name_bytes = 0;
    for (size_t i = 0; i < code->global_count; i++) {
        size_t length = kernel_name_length(code->globals[i].name);
        descriptors += length != 0;
        name_bytes += length;
    }
    /* Symbols can share their text, so a small file could ask for any amount of it. */
    if (name_bytes > 16 * code->file_bytes)
        return krm_damaged("its kernels' names are far longer than it is");
    KRM_TRY(krm_reserve_programs(code, descriptors));
    qsort(code->programs, described, sizeof *code->programs, by_symbol);
    for (size_t i = 0; i < code->global_count; i++) {
        const krm_program key = {.symbol = (char *)code->globals[i].name};
        size_t length = kernel_name_length(key.symbol);
        if (!length || bsearch(&key, code->programs, described, sizeof key, by_symbol))
            continue;
        krm_program *program = &code->programs[code->program_count++];
        program->name = strndup(key.symbol, length);
        program->symbol = strdup(key.symbol);
        program->max_threads = KRM_MAX_BLOCK_THREADS;
        if (!program->name || !program->symbol)
            return krm_out_of_host_memory();
    }
    return KRM_OK;
}

krm_status krm_read_descriptors(krm_code *code, const krm_chip *chip, uint64_t address)
{
    KRM_TRY(add_kernels_without_metadata(code));
    for (size_t i = 0; i < code->program_count; i++)
        KRM_TRY(read_descriptor(code, chip, address, &code->programs[i]));
    qsort(code->programs, code->program_count, sizeof *code->programs, by_name);
    return KRM_OK;
}
