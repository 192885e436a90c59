/* A kernel's effects as the loader accepts them, with the note's reasons. */
#include <string.h>

#include "base/util.h"
#include "tools/inspect/inspect.h"

/* docs/effects.md has a row for each. */
static const struct {
    const char *reason, *explanation;
} explanations[] = {
    {"loaded-pointer", "it follows a pointer that it loads from memory; pass the pointer as an "
                       "argument, or in a structure passed by value"},
    {"integer-pointer",
     "it makes a pointer from an integer; pass a pointer, and add offsets to the pointer itself"},
    {"pointer-difference",
     "it computes an offset from addresses; pass a count or an index instead"},
    {"constant-written", "it writes to a constant or to its arguments; write to a copy"},
    {"indirect-call", "it calls through a pointer that it did not choose itself; switch among "
                      "functions, or use a constant table"},
    {"external-call", "it calls a function that is weak or defined elsewhere; define it in the "
                      "same source, without `weak`"},
    {"mismatched-call", "it calls a kernel, or a function through another type; call it as it is "
                        "defined"},
    {"assembly", "its assembly may touch memory, or registers that it does not declare; use "
                 "builtins for that"},
    {"instruction", "it uses an operation whose accesses are not modelled; use ordinary accesses"},
    {"too-complex", "the proof ran out of steps; split the kernel or its module"},
    {"no-note", "it was not compiled from source or IR by Kermes; use `krm cc`"},
    {"newer-note", "a later release of Kermes compiled it; upgrade, or compile it again"},
    {"stale-note", "it was linked, stripped or edited after the proof; compile it as one source"},
    {"not-loadable", "Kermes cannot load this object"},
    {"volatile", "it makes a volatile access to global memory"},
    {"fence", "it has a fence that reaches beyond its workgroup"},
    {"ordered-atomic", "it has an acquiring or releasing atomic that reaches beyond its workgroup"},
    {"flag", "it loads, stores or exchanges a value coherently, as if it were a flag"},
    {"polling", "an atomic's result decides a branch in a loop, so it may be waiting"},
    {"clock", "it reads a clock"},
    {"message", "it sends a message or an interrupt"},
    {"print", "it prints"},
};

void inspect_read_proofs(inspected *object)
{
    object->proofs = json_object();
    for (krm_note note = {0};
         krm_next_note(object->file.elf, KRM_NOTE_OWNER, KRM_NOTE_EFFECTS, &note);) {
        msgpack_unpacked unpacked;
        msgpack_unpacked_init(&unpacked);
        msgpack_object_array entries = krm_note_entries(&note, &unpacked);
        const msgpack_object *version = krm_note_fields(&unpacked.data, 1);
        object->has_newer_note |= version && version->type == MSGPACK_OBJECT_POSITIVE_INTEGER &&
                                  version->via.u64 > KRM_NOTE_VERSION;
        for (uint32_t i = 0; i < entries.size; i++) {
            json_t *entry = inspect_from_msgpack(&entries.ptr[i]);
            const char *name = json_string_value(json_array_get(entry, KRM_ENTRY_NAME));
            if (!json_object_get(object->proofs, name))
                json_object_set(object->proofs, name, entry);
            json_decref(entry);
        }
        msgpack_unpacked_destroy(&unpacked);
    }
}

/* NULL if there is no such text. */
static const char *field_text(const json_t *finding, size_t field)
{
    const char *text = json_string_value(json_array_get(finding, field));
    return text && *text ? text : NULL;
}

static json_t *explain(const json_t *finding, const char *otherwise)
{
    const char *reason = field_text(finding, KRM_FINDING_REASON), *explanation = NULL;
    reason = reason ? reason : otherwise;
    for (size_t i = 0; i < KRM_COUNT(explanations); i++)
        if (!strcmp(reason, explanations[i].reason))
            explanation = explanations[i].explanation;
    json_int_t line = json_integer_value(json_array_get(finding, KRM_FINDING_LINE));
    return json_pack("{ss ss ss? ss? so?}", "reason", reason, "explanation",
                     explanation ? explanation : "this release does not know that reason",
                     "subject", field_text(finding, KRM_FINDING_SUBJECT), "file",
                     field_text(finding, KRM_FINDING_FILE), "line",
                     line ? json_integer(line) : NULL);
}

static json_t *with_access(json_t *use, uint32_t access)
{
    json_object_set_new(use, "reads", json_boolean(access & KRM_EFFECT_READS));
    json_object_set_new(use, "writes", json_boolean(access & KRM_EFFECT_WRITES));
    return use;
}

static json_t *describe_pointers(const krm_effects *effects, const json_t *arguments)
{
    json_t *pointers = json_array();
    size_t index = 0;
    for (uint32_t i = 0; i < effects->pointer_count; i++) {
        json_int_t offset = effects->pointers[i].offset;
        while (index + 1 < json_array_size(arguments) &&
               number_at(json_array_get(arguments, index + 1), "offset") <= offset)
            index++;
        json_t *use = json_pack("{sI sI}", "argument", (json_int_t)index, "offset", offset);
        json_array_append_new(pointers, with_access(use, effects->pointers[i].access));
    }
    return pointers;
}

/* The loader keeps the note's order. */
static json_t *describe_globals(const krm_effects *effects, const json_t *uses)
{
    json_t *globals = json_array();
    for (uint32_t i = 0; i < effects->global_count; i++) {
        json_t *use =
            json_pack("{ss? sI}", "name", field_text(json_array_get(uses, i), KRM_USE_TARGET),
                      "size", (json_int_t)effects->globals[i].size);
        json_array_append_new(globals, with_access(use, effects->globals[i].access));
    }
    return globals;
}

json_t *inspect_effects(const inspected *object, const krm_program *program, const char *name,
                        const json_t *arguments)
{
    const krm_effects *effects = program ? &program->effects : &(krm_effects){0};
    const json_t *entry = json_object_get(object->proofs, name);
    const char *otherwise = entry                    ? (program ? "stale-note" : "not-loadable")
                            : object->has_newer_note ? "newer-note"
                                                     : "no-note";
    return json_pack(
        "{sb sb so so so? so?}", "known", effects->known, "observable", effects->observable,
        "pointers", describe_pointers(effects, arguments), "globals",
        describe_globals(effects, json_array_get(entry, KRM_ENTRY_GLOBALS)), "why_unknown",
        effects->known ? NULL : explain(json_array_get(entry, KRM_ENTRY_UNKNOWN), otherwise),
        "why_observable",
        effects->observable ? explain(json_array_get(entry, KRM_ENTRY_OBSERVABLE), otherwise)
                            : NULL);
}
