/* Describes one code object: what its metadata says, and what the loader makes of it.
 * Source: LLVM AMDGPUUsage.rst, "ELF Code Object" and "Code Object V5 Metadata". */
#include <stdlib.h>
#include <string.h>

#include "base/registers.h"
#include "base/util.h"
#include "tools/inspect/inspect.h"

/* By the low byte of e_flags: those that are not in the chip table, and that LLVM 22 decodes. */
static const char *const other_processors[256] = {
    [0x28] = "gfx801",          [0x29] = "gfx802",          [0x2A] = "gfx803",
    [0x2B] = "gfx810",          [0x2C] = "gfx900",          [0x2D] = "gfx902",
    [0x2E] = "gfx904",          [0x2F] = "gfx906",          [0x30] = "gfx908",
    [0x31] = "gfx909",          [0x32] = "gfx90c",          [0x33] = "gfx1010",
    [0x34] = "gfx1011",         [0x35] = "gfx1012",         [0x3C] = "gfx805",
    [0x42] = "gfx1013",         [0x49] = "gfx1250",         [0x51] = "gfx9-generic",
    [0x52] = "gfx10-1-generic", [0x53] = "gfx10-3-generic", [0x54] = "gfx11-generic",
    [0x59] = "gfx12-generic",   [0x5A] = "gfx1251",         [0x5F] = "gfx9-4-generic",
};

const krm_chip *inspect_find_chip(const char *name, const Elf64_Ehdr *header)
{
    /* Core versions from 9.0.0 to 15.15.15. */
    for (uint32_t digits = 0x900; digits < 0x1000; digits++) {
        const krm_chip *chip =
            krm_chip_find(KRM_GC_VERSION(digits >> 8, digits >> 4 & 15, digits & 15));
        if (chip && (name ? !strcmp(name, chip->name) : krm_target_rank(header->e_flags, chip)))
            return chip;
    }
    return NULL;
}

/* A limit is one that would, alone, allow no more blocks than all of them do. */
static json_t *occupancy_limits(const inspected *object, const krm_program *program,
                                uint32_t threads, uint32_t blocks)
{
    const amdhsa_descriptor *real = &program->descriptor;
    const uint32_t vgpr_bits = RSRC1_VGPR_BLOCKS(UINT32_MAX),
                   sgpr_bits = RSRC1_SGPR_BLOCKS(UINT32_MAX) * (vgpr_bits + 1);
    const struct {
        const char *name;
        uint32_t rsrc1, lds_bytes;
    } needs[] = {
        {"vgprs", real->rsrc1 & vgpr_bits, 0},
        {"sgprs", real->rsrc1 & sgpr_bits, 0},
        {"lds", 0, real->lds_bytes + object->options->shared_bytes},
    };
    krm_program least = *program;
    least.descriptor.rsrc1 &= ~(vgpr_bits | sgpr_bits);
    least.descriptor.lds_bytes = 0;
    json_t *limits = json_array();
    if (krm_resident_blocks(object->chip, &least, threads, 0) == blocks) {
        if (krm_waves_per_simd(object->chip, program, threads, blocks) <
            object->chip->waves_per_simd)
            json_array_append_new(limits, json_string("block size"));
        return limits;
    }
    for (size_t i = 0; i < KRM_COUNT(needs); i++) {
        krm_program alone = least;
        alone.descriptor.rsrc1 |= needs[i].rsrc1;
        if (krm_resident_blocks(object->chip, &alone, threads, needs[i].lds_bytes) == blocks)
            json_array_append_new(limits, json_string(needs[i].name));
    }
    return limits;
}

static json_t *describe_occupancy(const inspected *object, const krm_program *program)
{
    const krm_chip *chip = object->chip;
    uint32_t threads = object->options->threads ? object->options->threads : program->max_threads;
    uint32_t shared = object->options->shared_bytes;
    if (!threads)
        return NULL;
    bool too_many = threads > program->max_threads;
    bool fits = !too_many && shared <= chip->lds_bytes - program->descriptor.lds_bytes;
    uint32_t blocks = fits ? krm_resident_blocks(chip, program, threads, shared) : 0;
    return json_pack("{ss si si si so}", "chip", chip->name, "threads", threads, "waves_per_simd",
                     krm_waves_per_simd(chip, program, threads, blocks), "max_waves_per_simd",
                     chip->waves_per_simd, "limited_by",
                     fits ? occupancy_limits(object, program, threads, blocks)
                          : json_pack("[s]", too_many ? "block size" : "lds"));
}

typedef struct field {
    const char *key, *source;
} field;

static json_t *pick(const json_t *from, const field *fields, size_t count)
{
    json_t *picked = json_object();
    for (size_t i = 0; i < count; i++) {
        json_t *value = json_object_get(from, fields[i].source);
        json_object_set(picked, fields[i].key, value ? value : json_null());
    }
    return picked;
}

static json_t *describe_kernel(const inspected *object, const json_t *metadata)
{
    static const field kernel_fields[] = {
        {"name", ".name"},
        {"wave_size", ".wavefront_size"},
        {"max_threads", ".max_flat_workgroup_size"},
        {"vgprs", ".vgpr_count"},
        {"agprs", ".agpr_count"},
        {"sgprs", ".sgpr_count"},
        {"vgpr_spills", ".vgpr_spill_count"},
        {"sgpr_spills", ".sgpr_spill_count"},
        {"lds_bytes", ".group_segment_fixed_size"},
        {"scratch_bytes", ".private_segment_fixed_size"},
        {"dynamic_stack", ".uses_dynamic_stack"},
        {"argument_bytes", ".kernarg_segment_size"},
    };
    static const field argument_fields[] = {
        {"name", ".name"}, {"kind", ".value_kind"}, {"offset", ".offset"}, {"size", ".size"}};
    json_t *kernel = pick(metadata, kernel_fields, KRM_COUNT(kernel_fields));
    json_t *arguments = json_array(), *argument;
    size_t i;
    json_array_foreach (json_object_get(metadata, ".args"), i, argument)
        json_array_append_new(arguments,
                              pick(argument, argument_fields, KRM_COUNT(argument_fields)));
    const char *name = text_at(kernel, "name");
    const krm_program *program =
        object->loaded.programs ? krm_code_find(&object->loaded, name) : NULL;
    json_t *occupancy = program ? describe_occupancy(object, program) : NULL;
    json_object_set_new(kernel, "arguments", arguments);
    json_object_set_new(kernel, "effects", inspect_effects(object, program, name, arguments));
    json_object_set_new(kernel, "occupancy", occupancy ? occupancy : json_null());
    return kernel;
}

/* What the metadata would say, as far as the descriptor tells. */
static json_t *metadata_from(const krm_chip *chip, const krm_program *program)
{
    const amdhsa_descriptor *descriptor = &program->descriptor;
    return json_pack(
        "{so si si si sI sI si}", ".name", inspect_string(program->name, strlen(program->name)),
        ".wavefront_size", krm_wave_size(program), ".max_flat_workgroup_size", program->max_threads,
        ".vgpr_count", krm_vgpr_count(chip, program), ".group_segment_fixed_size",
        (json_int_t)descriptor->lds_bytes, ".private_segment_fixed_size",
        (json_int_t)descriptor->private_bytes, ".kernarg_segment_size", program->argument_bytes);
}

/* Returns the target, or NULL. */
static json_t *read_metadata(const inspected *object, json_t *kernels)
{
    json_t *target = NULL;
    for (krm_note note = {0};
         krm_next_note(object->file.elf, AMDHSA_NOTE_OWNER, AMDHSA_NOTE_METADATA, &note);) {
        msgpack_unpacked unpacked;
        msgpack_unpacked_init(&unpacked);
        msgpack_unpack_next(&unpacked, note.body, note.size, NULL);
        json_t *root = inspect_from_msgpack(&unpacked.data);
        const char *dashes = strstr(text_at(root, "amdhsa.target"), "--");
        if (dashes && !target)
            target = json_string(dashes + 2);
        json_array_extend(kernels, json_object_get(root, "amdhsa.kernels"));
        json_decref(root);
        msgpack_unpacked_destroy(&unpacked);
    }
    for (size_t i = 0; i < object->loaded.program_count; i++)
        if (!object->loaded.programs[i].has_metadata)
            json_array_append_new(kernels,
                                  metadata_from(object->chip, &object->loaded.programs[i]));
    return target;
}

static char *copy_of(krm_slice contents)
{
    char *copy = malloc(contents.size + 1);
    return copy ? memcpy(copy, contents.data, contents.size) : NULL;
}

static krm_status load(inspected *object, krm_slice contents)
{
    if (!object->chip)
        return krm_fail(KRM_ERR_UNSUPPORTED, "it drives only " KRM_CHIP_NAMES);
    char *copy = copy_of(contents);
    if (!copy)
        return krm_out_of_host_memory();
    KRM_TRY(krm_code_parse(copy, contents.size, object->chip, &object->loaded));
    return krm_code_place(&object->loaded, object->chip, 0);
}

krm_status inspect_open(inspected *object, krm_slice contents, json_t **out_description)
{
    Elf64_Ehdr header;
    object->file = (krm_code){.file = copy_of(contents), .file_bytes = contents.size};
    if (!object->file.file)
        return krm_out_of_host_memory();
    KRM_TRY(krm_open_elf(&object->file, &header));
    const krm_chip *suited = inspect_find_chip(NULL, &header);
    object->chip = object->options->chip ? object->options->chip : suited;
    object->processor = other_processors[header.e_flags & 0xFF];
    if (suited && !object->processor)
        object->processor = suited->name;
    json_t *refusal = NULL;
    if (load(object, contents)) {
        refusal = inspect_string(krm_last_error(), strlen(krm_last_error()));
        krm_code_finish(&object->loaded);
    }
    inspect_read_proofs(object);

    json_t *all = json_array(), *kernels = json_array(), *metadata;
    json_t *target = read_metadata(object, all);
    const char *wanted = object->options->kernel;
    size_t i;
    json_array_foreach (all, i, metadata)
        if (!wanted || !strcmp(wanted, text_at(metadata, ".name")))
            json_array_append_new(kernels, describe_kernel(object, metadata));
    json_decref(all);
    *out_description =
        json_pack("{so? si sb so? so}", "target", target ? target : json_string(object->processor),
                  "version", krm_object_version(&header), "linked", header.e_type == ET_DYN,
                  "why_not_loadable", refusal, "kernels", kernels);
    return KRM_OK;
}

void inspect_close(inspected *object)
{
    krm_code_finish(&object->file);
    krm_code_finish(&object->loaded);
    json_decref(object->proofs);
}
