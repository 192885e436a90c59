#include "tests/fuzz/loaded.h"

#include "base/util.h"
#include "tests/fuzz/fuzz.h"

#define ADDRESS 0x7F1200000000ull

const krm_chip *chip_for(const uint8_t *data, size_t size)
{
    static const uint32_t versions[] = {
        KRM_GC_VERSION(11, 0, 0), KRM_GC_VERSION(10, 3, 0), KRM_GC_VERSION(12, 0, 1),
        KRM_GC_VERSION(9, 4, 2),  KRM_GC_VERSION(9, 4, 3),  KRM_GC_VERSION(9, 5, 0),
    };
    Elf64_Ehdr header = {0};
    memcpy(&header, data, KRM_MIN(size, sizeof header));
    for (size_t i = 0; i < KRM_COUNT(versions); i++)
        if (krm_target_rank(header.e_flags, krm_chip_find(versions[i])))
            return krm_chip_find(versions[i]);
    return krm_chip_find(versions[0]);
}

static bool lies_in_image(const krm_code *code, uint64_t address, uint64_t size)
{
    return krm_range_fits(address - ADDRESS, size, code->image_bytes);
}

static void check_arguments(const krm_program *program)
{
    require(program->explicit_bytes <= program->argument_bytes);
    require(program->argument_bytes <= KRM_MAX_ARGUMENT_BYTES);
    for (uint32_t i = 0; i < program->explicit_count; i++) {
        const krm_argument *each = &program->explicit_arguments[i];
        require(krm_range_fits(each->offset, each->size, program->explicit_bytes));
    }
    for (uint32_t i = 0; i < program->hidden_count; i++) {
        const krm_argument *each = &program->hidden_arguments[i];
        require(krm_range_fits(each->offset, each->size, program->argument_bytes));
        require(krm_range_fits(each->source, each->size, sizeof(krm_hidden_values)));
    }
}

static void check_effects(const krm_code *code, const krm_program *program)
{
    const krm_effects *effects = &program->effects;
    const uint32_t both = KRM_EFFECT_READS | KRM_EFFECT_WRITES;
    require(effects->known || (!effects->pointer_count && !effects->global_count));
    for (uint32_t i = 0; i < effects->pointer_count; i++) {
        const krm_pointer_effect *each = &effects->pointers[i];
        require(each->access && each->access <= both);
        require(krm_range_fits(each->offset, sizeof(uint64_t), program->explicit_bytes));
    }
    for (uint32_t i = 0; i < effects->global_count; i++) {
        const krm_global_effect *each = &effects->globals[i];
        require(each->access && each->access <= both);
        require(each->size && lies_in_image(code, each->address, each->size));
    }
}

static void check_program(const krm_code *code, const krm_chip *chip, const krm_program *program)
{
    const amdhsa_descriptor *descriptor = &program->descriptor;
    require(krm_code_find(code, program->name));
    require(lies_in_image(code, program->descriptor_address, sizeof *descriptor));
    require(
        lies_in_image(code, program->descriptor_address + (uint64_t)descriptor->entry_offset, 1));
    require(descriptor->lds_bytes <= chip->lds_bytes);
    require(program->max_threads <= KRM_MAX_BLOCK_THREADS);
    require(!program->max_threads || krm_resident_blocks(chip, program, program->max_threads, 0));
    check_arguments(program);
    check_effects(code, program);
}

void load_and_check(const void *data, size_t size, const krm_chip *chip)
{
    krm_code code;
    krm_set_error("%s", "");
    if (krm_code_parse(copy_of(data, size), size, chip, &code) ||
        krm_code_place(&code, chip, ADDRESS)) {
        require(*krm_last_error());
    } else {
        for (size_t i = 0; i < code.program_count; i++)
            check_program(&code, chip, &code.programs[i]);
        for (size_t i = 0; i < code.global_count; i++) {
            const krm_global *global;
            if (!krm_code_global(&code, code.globals[i].name, &global))
                require(lies_in_image(&code, ADDRESS + global->offset, global->size));
        }
    }
    krm_code_finish(&code);
}
