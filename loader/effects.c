/* Reads the note of base/effects_note.h. A kernel runs correctly without it, so an entry that is
 * damaged, or was made for other code, is passed over rather than refused. */
#include <stdlib.h>
#include <string.h>

#include "base/effects_note.h"
#include "loader/internal.h"

typedef struct reader {
    krm_code *code;
    uint64_t address;
    int64_t allowance; /* of bytes to check, lest a small file ask for any amount of work */
    uint32_t all_code; /* its checksum, or 0 until that is needed */
    size_t section;    /* of the last kernel: an unlinked object may have one for each, in order */
} reader;

/* The caller frees it. */
static char *name_in(const msgpack_object *text)
{
    bool named = text->type == MSGPACK_OBJECT_STR && text->via.str.size;
    return named ? strndup(text->via.str.ptr, text->via.str.size) : NULL;
}

static bool checksum_kernel(reader *r, const krm_program *program, uint32_t bytes, uint32_t *crc)
{
    const krm_code *code = r->code;
    uint64_t entry =
        program->descriptor_address - r->address + (uint64_t)program->descriptor.entry_offset;
    for (size_t tried = 0; tried < code->section_count && --r->allowance >= 0; tried++) {
        Elf_Scn *section = elf_getscn(code->elf, r->section);
        uint64_t start = code->section_offsets[r->section];
        if (start <= entry && entry - start < elf64_getshdr(section)->sh_size)
            return (r->allowance -= bytes) >= 0 &&
                   krm_checksum_code(section, entry - start, bytes, crc);
        r->section = (r->section + 1) % code->section_count;
    }
    return false;
}

static bool is_sealed(reader *r, const krm_program *program, const msgpack_object *field)
{
    const krm_code *code = r->code;
    krm_seal seal;
    if (field->type != MSGPACK_OBJECT_BIN || field->via.bin.size != sizeof seal)
        return false;
    memcpy(&seal, field->via.bin.ptr, sizeof seal);
    if (seal.bytes == KRM_SEAL_ALL_CODE) {
        if (!r->all_code && (r->allowance -= (int64_t)code->file_bytes) >= 0)
            r->all_code = krm_checksum_all_code(code->elf);
        return r->all_code && seal.crc == r->all_code;
    }
    uint32_t crc = 0;
    return seal.bytes && checksum_kernel(r, program, seal.bytes, &crc) && crc == seal.crc;
}

/* Returns what is used, or NULL. */
static const msgpack_object *read_use(const msgpack_object *use, uint32_t *access)
{
    const msgpack_object *fields = krm_note_fields(use, KRM_USE_FIELDS);
    if (!fields || fields[KRM_USE_ACCESS].type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
        fields[KRM_USE_ACCESS].via.u64 - 1 >= (KRM_EFFECT_READS | KRM_EFFECT_WRITES))
        return NULL;
    *access = (uint32_t)fields[KRM_USE_ACCESS].via.u64;
    return &fields[KRM_USE_TARGET];
}

/* Pointers and arguments are both in order of offset. */
static bool read_pointers(const krm_program *program, msgpack_object_array uses, krm_effects *out)
{
    const krm_argument *argument = program->explicit_arguments,
                       *end = argument + program->explicit_count;
    out->pointers = calloc(uses.size + 1, sizeof *out->pointers);
    for (; out->pointers && out->pointer_count < uses.size; out->pointer_count++) {
        krm_pointer_effect *pointer = &out->pointers[out->pointer_count];
        const msgpack_object *offset = read_use(&uses.ptr[out->pointer_count], &pointer->access);
        if (!offset || offset->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
            return false;
        while (argument < end &&
               !krm_range_fits(offset->via.u64 - argument->offset, 8, argument->size))
            argument++;
        if (argument == end)
            return false;
        pointer->offset = (uint32_t)offset->via.u64;
    }
    return out->pointers;
}

static bool read_globals(const reader *r, msgpack_object_array uses, krm_effects *out)
{
    out->globals = uses.size ? calloc(uses.size, sizeof *out->globals) : NULL;
    for (; out->globals && out->global_count < uses.size; out->global_count++) {
        krm_global_effect *effect = &out->globals[out->global_count];
        const msgpack_object *target = read_use(&uses.ptr[out->global_count], &effect->access);
        char *name = target ? name_in(target) : NULL;
        const krm_global *global = name ? krm_find_global(r->code, name) : NULL;
        free(name);
        /* Files that were linked may each have a variable of that name. */
        if (!global || !global->size || krm_has_namesake(r->code, global))
            return false;
        effect->address = r->address + global->offset;
        effect->size = global->size;
    }
    return out->global_count == uses.size;
}

static void read_entry(reader *r, const msgpack_object *entry)
{
    const msgpack_object *fields = krm_note_fields(entry, KRM_ENTRY_FIELDS);
    char *name = fields ? name_in(&fields[KRM_ENTRY_NAME]) : NULL;
    krm_program *program = name ? krm_code_find(r->code, name) : NULL;
    free(name);
    if (!program || program->effects.known || !is_sealed(r, program, &fields[KRM_ENTRY_SEAL]))
        return;
    const msgpack_object *pointers = &fields[KRM_ENTRY_POINTERS],
                         *globals = &fields[KRM_ENTRY_GLOBALS];
    krm_effects effects = {.observable = fields[KRM_ENTRY_OBSERVABLE].type != MSGPACK_OBJECT_NIL};
    effects.known = fields[KRM_ENTRY_UNKNOWN].type == MSGPACK_OBJECT_NIL &&
                    pointers->type == MSGPACK_OBJECT_ARRAY &&
                    globals->type == MSGPACK_OBJECT_ARRAY &&
                    read_pointers(program, pointers->via.array, &effects) &&
                    read_globals(r, globals->via.array, &effects);
    if (!effects.known) {
        free(effects.pointers);
        free(effects.globals);
        effects = (krm_effects){.observable = effects.observable};
    }
    program->effects = effects;
}

void krm_read_effects(krm_code *code, uint64_t address)
{
    reader r = {code, address, .allowance = 4 * (int64_t)code->file_bytes};
    for (krm_note note = {0}; krm_next_note(code->elf, KRM_NOTE_OWNER, KRM_NOTE_EFFECTS, &note);) {
        msgpack_unpacked unpacked;
        msgpack_unpacked_init(&unpacked);
        msgpack_object_array entries = krm_note_entries(&note, &unpacked);
        for (uint32_t i = 0; i < entries.size; i++)
            read_entry(&r, &entries.ptr[i]);
        msgpack_unpacked_destroy(&unpacked);
    }
}
